import itertools
import json

import pytest

from benchmarks.judge_calibration import best_threshold, halves, labelled_pairs, match_rates
from mixlab import MixlabWarning, Question, load_judge
from mixlab.cards.judges.embedding import NAME_THRESHOLD
from mixlab.cards.vocabulary import AXES
from mixlab.models.sentences import DEFAULT_MODEL
from tests.card_rows import read_rows, score

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def judge(hub_model):
    hub_model(DEFAULT_MODEL)
    return load_judge("embedding")


def tags(judge, field, reference, predicted):
    verdict = judge([Question("tags", field, tuple(reference), tuple(predicted))])[0]
    return verdict["ref_exact"], verdict["ref_partial"]


def test_no_two_tags_of_one_axis_match(judge):
    for field, axes in AXES.items():
        for a, b in (pair for axis in axes.values() for pair in itertools.permutations(axis, 2)):
            assert tags(judge, field, [a], [b]) == (0, 0), (a, b)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("low background noise", "high background noise"),
        ("low background noise", "high noise"),
        ("fade in", "fade out"),
        ("fade in", "fading out"),
        ("high-pitched", "low-pitched"),
        ("distorted", "undistorted"),
        ("highly intelligible", "unintelligible"),
        ("rhythmic", "not rhythmic"),
    ],
)
def test_opposites_match_as_neither_tags_nor_names(judge, a, b):
    assert tags(judge, "sound_descriptors", [a], [b]) == (0, 0)
    assert judge([Question("pair", None, a.replace(" ", "-"), b.replace(" ", "-"))])[0]["similarity"] < 0.5


def test_a_caption_that_contradicts_scores_below_a_paraphrase(judge):
    reference = "A piano melody fades in over low background noise."
    captions = [
        reference,
        "Piano music fades in, with little noise behind it.",
        reference.replace("fades in", "fades out"),
    ]
    same, paraphrase, opposite = (
        v["correctness"] for v in judge([Question("caption", "descriptive_caption", reference, c) for c in captions])
    )
    assert 1 == same >= paraphrase > 0.5 > opposite


def test_tags_are_exact_partial_or_unmatched_and_used_once(judge):
    assert tags(judge, "sounding_object", ["car", "guitar", "rain"], ["automobile", "electric guitar", "sneeze"]) == (
        1,
        1,
    )
    assert tags(judge, "sounding_object", ["dog"], ["dog", "dogs", "big dog"]) == (1, 0)
    assert tags(judge, "mood", ["amazement"], ["wonder"]) == (1, 0)


def test_names_pair_by_meaning(judge):
    names = [("laugh", "giggling"), ("loud-bang", "soft-bang"), ("applause", "running-water")]
    assert [v["similarity"] >= 0.5 for v in judge([Question("pair", None, *pair) for pair in names])] == [
        True,
        True,
        False,
    ]


def test_each_string_is_embedded_once_across_runs(judge, tmp_path):
    questions = [Question("pair", None, "dog", "cat"), Question("tags", "sounding_object", ("dog",), ("cat", "owl"))]
    runs = [
        load_judge("embedding", store=tmp_path / "s.jsonl")(asked) for asked in (questions[:1], questions, questions)
    ]
    assert runs[1] == runs[2] and runs[0] == runs[1][:1]
    assert sorted(row["request"]["text"] for row in read_rows(tmp_path / "s.jsonl")) == ["cat", "dog", "owl"]


def test_the_shipped_threshold_is_the_calibrated_one(judge, shared):
    calibration, held_out = halves(labelled_pairs(shared / "data/audioset/tag_to_ucs.json"), 0)
    assert best_threshold(calibration) == NAME_THRESHOLD
    verdicts = judge(
        [Question("pair", None, *pair) for pair in zip(held_out["subcategory"], held_out["tag"], strict=True)]
    )
    matched = held_out.assign(matched=[verdict["similarity"] >= 0.5 for verdict in verdicts])["matched"]
    assert match_rates(held_out, matched)["balanced_accuracy"] >= 0.85


def test_real_cards_shown_as_successes_outscore_those_shown_as_failures(judge, shared):
    folder, means = shared / "data/mixcardbench-sample", {}
    for path in (folder / "predictions").iterdir():
        with pytest.warns(MixlabWarning) as warned:
            cards = score(folder / "scenes_raw.jsonl", path, judge=judge).per_card
        assert any("cannot rank models" in str(warning.message) for warning in warned)
        means |= dict(zip(cards["eid"], cards.iloc[:, 4:].mean(axis=1), strict=True))
    shown = [json.loads(line) for line in (folder / "shown_scores.jsonl").read_text().splitlines()]
    high, low = ([means[row["eid"]] for row in shown if row["shown_as"] == kind] for kind in ("success", "failure"))
    assert len(high) == len(low) == 6 and min(high) > max(low)
