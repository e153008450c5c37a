import copy

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

import mixlab
from mixlab import InputError, MixlabWarning
from mixlab.cards.dataset import load_scenes
from mixlab.cards.detection import match_events_optimally, segment_mask
from mixlab.cards.judges.embedding import name_text, tag_match
from mixlab.cards.quirks import match_events_greedily, unite_as_written
from mixlab.cli.main import main
from tests.card_rows import (
    QUICK,
    evaluate,
    prediction,
    profile,
    quietly,
    random_benchmark,
    scene,
    score,
    source,
    write_rows,
)


def one_scene(reference, predicted, **options):
    return score([scene("a", *reference)], [prediction("a", *predicted)], **options).results


spans = st.lists(st.tuples(st.integers(0, 60), st.integers(0, 6)), max_size=8).map(
    lambda pairs: unite_as_written([(start / 10, (start + length) / 10) for start, length in pairs])
)


@given(spans, spans)
def test_optimal_matching_equals_scipys_on_integer_time(reference, predicted):
    tenths = [np.rint(np.reshape(side, (-1, 2)) * 10) for side in (reference, predicted)]
    close = np.abs(tenths[0][:, None] - tenths[1][None]).max(axis=2, initial=0) <= 10
    best = (maximum_bipartite_matching(csr_array(close)) >= 0).sum() if close.size else 0
    assert match_events_greedily(reference, predicted, 1.0) <= match_events_optimally(reference, predicted, 1.0) == best


@given(spans)
def test_segments_equal_those_on_an_integer_grid(events):
    expected = {n for start, end in events for n in range(round(start * 10), min(round(end * 10), 50))}
    assert segment_mask(events, 50) == sum(1 << n for n in expected)


@pytest.mark.parametrize(
    ("reference", "predicted", "official", "exact"),
    [
        ([(2.0, 2.1), (3.4, 3.5)], [(2.6, 2.7), (1.2, 1.3)], 0.5, 1),  # closest first misses a valid pair
        ([(1.2, 5)], [(2.2, 5)], 0, 1),  # exactly on the collar
        ([(0, 8)], [(0, 5)], 0, 0),  # the collar holds for offsets too, however long the event
        ([(1, 4), (3, 6)], [(1, 6)], 1, 1),  # one source's overlaps are merged
    ],
)
def test_event_rules(reference, predicted, official, exact):
    results = one_scene([source("dog", *reference)], [source("dog", *predicted)])
    assert results["stage1"]["event"]["sfx"]["f1"] == official
    assert results["strict"]["exact_event"]["sfx"]["f1"] == exact


def test_a_class_never_predicted_and_a_scene_without_sources_both_count():
    assert (
        one_scene([source("dog", (0, 1)), source("bell", (2, 3))], [source("dog", (0, 1))])["stage1"]["event"]["sfx"][
            "recall"
        ]
        == 0.5
    )
    assert one_scene([], [source("bell", (2, 3))])["stage1"]["event"]["sfx"] == {
        **dict.fromkeys(["precision", "recall", "f1", "tp", "fn"], 0),
        "fp": 1,
    }


def test_float_error_does_not_move_a_segment():
    assert one_scene([source("dog", (0.3, 0.5))], [source("dog", (0.31, 0.5))])["stage1"]["segment"]["sfx"]["f1"] == 1


def test_withholding_raises_the_official_score_but_not_the_end_to_end_one():
    reference = [source("dog", (0, 1), loudness="Loud"), source("bell", (2, 3), loudness="Very loud")]
    full = one_scene(reference, [reference[0], source("bell", (2, 3), loudness="Very quiet")])
    withheld = one_scene(reference, reference[:1])
    invented = one_scene(reference, [reference[0], source("owl", (5, 6))])
    assert [r["stage2"]["sfx"]["card_score"] for r in (full, withheld, invented)] == pytest.approx([0.6, 1, 1])
    assert [r["strict"]["end_to_end"]["sfx"] for r in (full, withheld, invented)] == pytest.approx([0.6, 0.5, 1 / 3])


def test_one_right_band_scores_one_only_officially():
    results = one_scene(
        [source("music", (0, 9), frequency_profile=profile(3))],
        [source("music", (0, 9), frequency_profile={"125": "medium"})],
    )
    assert results["stage2"]["music"]["card_score"] == 1
    assert results["strict"]["end_to_end"]["music"] == pytest.approx(0.1)


def test_raw_and_reduced_references_score_alike_and_verbs_are_stemmed_once():
    raw = {"loudness": [[-20, "Loud"]], "sounding_action": ["Closing"], "plurality": "one"}
    answer = [source("door", (0, 1), loudness="Medium", sounding_action=["closed"], plurality="one")]
    results = [
        one_scene([source("door", (0, 1), **card)], answer)["stage2"] for card in (raw, mixlab.read_card(raw, "sfx"))
    ]
    assert results[0] == results[1]
    assert results[0]["sfx"]["fields"]["sounding_action"] == {"score": 1, "n": 1}


def test_every_score_has_an_interval_that_summarize_reproduces():
    dataset, _ = random_benchmark(40)
    result = score(dataset, random_benchmark(40, seed=1)[1])
    again = mixlab.summarize(result.scores, "modality", bootstrap=QUICK).drop(columns="condition")
    pd.testing.assert_frame_equal(again, result.summary[list(again)])
    numbers = pd.json_normalize({key: result.results[key] for key in ("stage1", "stage2", "strict")}).iloc[0]
    bounds = pd.json_normalize(result.results["intervals"]).iloc[0]
    for name, value in numbers.dropna().items():
        if name.rpartition(".")[2] in ("precision", "recall", "f1", "score", "card_score"):
            assert bounds[name][0] <= value <= bounds[name][1], name
    assert result.results["deaf"]["stage1"]["segment"]["music"]["f1"]["deaf"] > 0
    assert result.per_card["loudness"].mean() == pytest.approx(
        result.scores.query("metric == 'loudness'").pipe(lambda t: t["numerator"].sum() / t["denominator"].sum())
    )


def test_oddities_are_scored_as_officially_and_counted():
    dog = source("dog", (0, 1))
    rows = [prediction("a"), prediction("a", dog, dog | {"type": "ambience"}), prediction("a/", dog)]
    with pytest.warns(MixlabWarning) as warned:
        results = score([scene("a", dog), scene("b", dog)], rows).results
    assert results["warnings"] == dict.fromkeys(
        ["duplicate_predictions", "unknown_scenes", "unknown_types", "missing_predictions"], 1
    )
    assert len(warned) == 4 and warned[0].filename.endswith("card_rows.py")
    assert (results["n_scenes_without_prediction"], results["stage1"]["event"]["sfx"]["recall"]) == (1, 0.5)


def test_reference_effects_under_other_keys_are_not_dropped_in_silence():
    dog = source("dog", (0, 1), loudness="Loud")
    row = scene("a", dog) | {"sources": prediction("a", dog)["sources"]}  # "name" where "label" belongs
    with pytest.warns(MixlabWarning, match="no sound-effect card's 'class' is the 'label'"):
        assert score([row], [prediction("a", dog)]).results["stage2"]["sfx"]["card_score"] is None


@pytest.mark.parametrize(
    ("a", "b", "match"),
    [
        ("distorted", "no distortion", 0),
        ("room reverb", "no reverb", 0),
        ("low rumble", "high rumble", 0),
        ("clear", "-", 0),
        ("dry", "no reverb", 1),
        ("distorted", "distortion", 1),
    ],
)
def test_opposite_or_empty_tags_never_match_however_near_they_are_embedded(a, b, match):
    a, b = name_text(a), name_text(b)
    assert tag_match("perceived_audio_quality", a, b, cosine=1) == tag_match("manner", b, a, cosine=1) == match


def test_the_official_reading_warns_of_what_the_tolerant_one_would_mend():
    dataset = [scene("a", source("music", (2, 7), loudness="Loud"))]
    rows = [
        {"eid": "a", "inventory": "- music | piano | 0:02-0:07", "cards": [{"type": "music", "card": "Loudness: Loud"}]}
    ]
    with pytest.warns(MixlabWarning, match=r"2 answer\(s\) would be read differently"):
        assert score(dataset, rows).results["strict"]["end_to_end"]["all"] == 0
    tolerant = score(dataset, rows, reading="tolerant").results
    assert tolerant["strict"]["end_to_end"]["all"] == tolerant["stage1"]["event"]["all"]["f1"] == 1


@pytest.mark.parametrize(
    ("row", "kind"),
    [
        ({"cards": [{"type": "music", "name": "music", "loudness": "Loud"}]}, "misnamed_keys"),
        ({"sources": [{"type": "sfx", "name": "dog", "segments": [[0, 1]]}]}, "misnamed_keys"),
        ({"sources": [{"type": "sfx", "label": "dog", "spans": [[0, 1]]}]}, "misnamed_keys"),
        ({"sources": [{"type": "sfx", "name": "dog", "spans": [[0, 1000]]}]}, "spans_outside_scene"),
    ],
)
def test_a_row_in_another_shape_does_not_pass_for_a_bad_answer(row, kind):
    with pytest.warns(MixlabWarning):
        assert score([scene("a", source("dog", (0, 1)))], [{"eid": "a", **row}]).results["warnings"] == {kind: 1}


def test_null_columns_and_half_an_emoji_do_no_harm(tmp_path):
    listed = [{"type": "sfx", "name": name, "spans": [[0, 1]]} for name in ("dog", "\ud83d", "😀", "\\ud83d")]
    row = {"eid": "a", "sources": None, "predicted_sources": listed, "inventory": "", "spans_from_card_field": None}
    result = evaluate([scene("a", source("dog", (0, 1)))], write_rows(tmp_path / "p.jsonl", [row]), rule="tolerant")
    assert set(result.tables["errors"]["prediction"]) == {"\ufffd", "😀", "\\ud83d"}


def test_one_degenerate_answer_is_blank_and_counted():
    row = {"eid": "a", "cards": [{"type": "music", "card": "{" * 10**6}]}
    with pytest.warns(MixlabWarning, match="1 answer.s. past the limits"):
        assert (
            score([scene("a", source("music", (0, 1), loudness="Loud"))], [row]).results["stage2"]["music"][
                "card_score"
            ]
            == 0
        )


def test_the_per_clip_layout_and_other_letter_case_are_read():
    dataset = [scene("a", source("dog", (0, 1), loudness="Loud"))]
    card = {"source_type": "sound effect", "source_name": "dog", "card": {"loudness": "Loud"}}
    row = {"EID": "a", "predicted_sources": [{"Type": "sfx", "Name": "dog", "Spans": [["0", "1,0"]]}], "cards": [card]}
    assert score(dataset, pd.DataFrame([row])).results["strict"]["end_to_end"]["all"] == 1


@pytest.mark.parametrize(
    "span", [[1, float("nan")], ["inf", 2], [1], [1, 2, 3], [1, None], [True, 2], "soon", [1, 10**400]]
)
def test_a_malformed_span_names_file_line_and_cause(tmp_path, span):
    dataset, rows = random_benchmark(3)
    rows = copy.deepcopy(rows)
    rows[1]["sources"][0]["spans"].append(span)
    for reading in ("official", "tolerant"):
        with pytest.raises(InputError, match=r"p\.jsonl, line 2: malformed span"):
            score(dataset, write_rows(tmp_path / "p.jsonl", rows), reading=reading)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"duration": 10_000}, "'duration' must be seconds"),
        ({"cards": "{oops"}, "not valid JSON"),
        ({"cards": {"music": {"loudness": {"label": "Loud", "index": 40}}}}, "off its scale"),
        ({"eid": None}, "no 'eid'"),
    ],
)
def test_a_broken_dataset_row_is_refused(change, message):
    with pytest.raises(InputError, match=f"row 1: .*{message}"):
        score([scene("a") | change], [prediction("a")])


@pytest.fixture
def files(tmp_path):
    dataset, rows = random_benchmark(12)
    return str(write_rows(tmp_path / "d.jsonl", dataset)), str(write_rows(tmp_path / "p.jsonl", rows))


def command(dataset, predictions, out, *more):
    return main(
        [
            "score",
            "--dataset",
            dataset,
            "--predictions",
            predictions,
            "--out",
            str(out),
            "--judge-backend",
            "exact",
            *more,
        ]
    )


@pytest.mark.parametrize("order", [(1, 0), (0, 0), (1, 1)])
def test_swapped_files_give_one_message(files, tmp_path, capsys, order):
    assert command(*(files[n] for n in order), tmp_path / "r.json") == 1
    error = capsys.readouterr().err
    assert error.count("\n") == 1 and "line 1" in error and "swapped" in error
    assert not (tmp_path / "r.json").exists()


def test_the_command_prints_scores_beside_the_deaf_ones_and_spares_its_inputs(files, tmp_path, capsys):
    assert command(*files, tmp_path / "new" / "r.json", "--resamples", "100", "--interval", "bca") == 0
    printed = capsys.readouterr().out
    assert "1.000 [1.000, 1.000]" in printed and "deaf" in printed and "not comparable" in printed
    assert command(*files, files[1]) == 1
    with quietly():
        assert score(*files).results["n_scenes_without_prediction"] == 0


def test_scenes_that_went_through_datasets_read_as_from_json_lines(shared, tmp_path, monkeypatch):
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    folder = shared / "data/mixcardbench-sample"
    for name, path in (("scenes", folder / "scenes_raw.jsonl"), ("rows", min((folder / "predictions").iterdir()))):
        loaded = datasets.Dataset.from_json(str(path), cache_dir=str(tmp_path / "cache"))
        loaded.to_parquet(tmp_path / f"{name}.parquet")
    scenes = load_scenes(folder / "scenes_raw.jsonl")[0]
    assert load_scenes(tmp_path / "scenes.parquet")[0] == scenes
    assert load_scenes(pd.read_parquet(tmp_path / "scenes.parquet"))[0] == scenes
    with pytest.warns(MixlabWarning):
        parquet, lines = (score(folder / "scenes_raw.jsonl", rows) for rows in (tmp_path / "rows.parquet", path))
    assert parquet._matching.predictions == lines._matching.predictions
