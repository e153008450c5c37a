"""The default judge and the caption metric ``meaning``, with the real models."""

import itertools
import json

import pandas as pd
import pytest

from benchmarks.caption_agreement import agrees, read_votes
from benchmarks.judge_calibration import matched, written_pairs
from mixlab import MixlabWarning, ModelError, Question, load_judge, score_captions
from mixlab.models import entailment
from mixlab.models.entailment import DEFAULT_ENTAILMENT_MODEL
from mixlab.models.loading import load_pretrained
from mixlab.models.sentences import DEFAULT_MODEL
from mixlab.text.meaning import fluency
from tests.card_rows import prediction, read_rows, scene, score, source

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def store(hub_model, tmp_path_factory):
    hub_model(DEFAULT_MODEL), hub_model(DEFAULT_ENTAILMENT_MODEL)
    return tmp_path_factory.mktemp("judge") / "store.jsonl"


@pytest.fixture(scope="module")
def judge(store):
    return load_judge(store=store)


def test_the_wrong_animal_earns_next_to_nothing(judge):
    pairs = list(itertools.permutations(["dog", "cat", "cow", "pig", "sheep"], 2))
    scenes = [scene(str(n), source(animal, (1, 3))) for n, (animal, _) in enumerate(pairs)]
    answers = [prediction(str(n), source(animal, (1, 3))) for n, (_, animal) in enumerate(pairs)]
    results = score(scenes, answers, judge=judge).results
    assert results["stage1"]["event"]["sfx"]["f1"] == 0
    assert (results["judge"]["judge_backend"], results["judge"]["embedding_model"]) == ("entailment", DEFAULT_MODEL)


def test_held_out_pairs_meet_the_targets(judge):
    pairs = written_pairs().query("half == 'held out'")
    rates = pairs.assign(matched=matched(judge, pairs)).groupby(["relation", "kind"])["matched"].mean()
    assert (rates["true"] >= 0.88).all() and (rates["near miss"] <= 0.07).all()


@pytest.mark.parametrize("vague", ["sound", "some-noise", "something", "a-sound-effect"])
def test_a_name_that_fits_every_source_matches_none(judge, vague):
    verdicts = judge([Question("pair", None, name, vague) for name in ("bell", "hum", "whistle")])
    assert all(verdict["similarity"] < 0.5 for verdict in verdicts)


def test_a_second_run_loads_no_model_and_only_close_pairs_are_checked(judge, store, monkeypatch):
    questions = [Question("pair", None, "gong", name) for name in ("gong", "gong-strike", "tax-return")]
    n_stored = len(read_rows(store))
    first = judge(questions)
    checked = [row["request"]["pair"] for row in read_rows(store)[n_stored:] if "pair" in row["request"]]
    assert [sorted(pair) for pair in checked] == [["The sound of gong strike.", "The sound of gong."]] * 2
    for module in ("sentences", "entailment"):
        monkeypatch.setattr(f"mixlab.models.{module}.load_pretrained", None)
    assert load_judge(store=store)(questions) == first


def test_the_shortcut_gives_the_plain_models_probabilities(store):
    import torch

    pairs = [("A dog barks.", "A hound yaps."), ("Rain falls. " * 50, "It is dry."), ("Wind.", "Wind blows " * 20)]
    tokenizer = load_pretrained("AutoTokenizer", DEFAULT_ENTAILMENT_MODEL)
    plain = load_pretrained("AutoModelForSequenceClassification", DEFAULT_ENTAILMENT_MODEL, dtype="float32").eval()
    columns = [plain.config.label2id[label] for label in entailment.Inference._fields]
    for pair, inference in entailment.reasoner()(pairs).items():
        with torch.inference_mode():
            expected = plain(**tokenizer(*pair, return_tensors="pt")).logits.softmax(dim=1)[0, columns]
        assert list(inference) == pytest.approx(expected.tolist(), abs=1e-4)


def test_a_model_of_another_kind_is_refused(store):
    with pytest.warns(MixlabWarning, match="may not suit"):
        other = load_judge("entailment", DEFAULT_MODEL)
    with pytest.raises(ModelError, match="no entailment model"):
        other([Question("pair", None, "dog", "dogs")])


def test_meaning_puts_a_paraphrase_above_a_contradiction_and_a_fragment(store):
    replies = {
        "same": "A man speaks calmly throughout the clip.",
        "paraphrase": "A relaxed male voice talks the whole time.",
        "fragment": "A man speaks calmly throughout the",
        "contradiction": "A woman speaks calmly throughout the clip.",
        "nothing": "<s>...</s>",
    }
    answers = pd.DataFrame({"reference": replies["same"], "reply": replies.values()})
    marks = score_captions(answers, "meaning")["numerator"].tolist()
    assert marks[0] == 1 and marks[-1] == 0 and all(a > b for a, b in itertools.pairwise(marks))


@pytest.mark.parametrize(
    ("caption", "expected"),
    [
        ("a bell rings and a", 0.5),
        ("A bell rings in the.", 0.5),
        ("waves crash against the in the distance", 0.5),
        ("a dog barks and a dog barks", 2 / 3),
        ("A car passes by", 1),
        ("A bell rings for a while", 1),
        ("A waltz in the key of A.", 1),
        ("The A and E strings ring through an in-ear monitor.", 1),
        ("It is hard to say what the drum is hit with.", 1),
        ("", 1),
    ],
)
def test_fluency(caption, expected):
    assert fluency(caption) == pytest.approx(expected)


def test_votes_are_counted_as_their_authors_count_them(tmp_path):
    clip = {
        "references": list("abcde"),
        "HC": ["a", "b", "", "", [1, -1, 0, 0]],
        "HI": ["a", "wrong", "", "", [1, 1, 1, 1]],
        "HM": None,
        "MM_1": ["x", "y", "", "", [1, 1, -1, 0]],
        "MM_2": ["x", "long", "", "", [-1, -1, -1, 1]],
    }
    (tmp_path / "clotho_eval.json").write_text(json.dumps([clip]))
    votes = read_votes(tmp_path, "clotho")
    assert votes["second_references"].map("".join).tolist() == ["bcde", "abcde", "abcde"]
    by_length = agrees(votes, lambda references, captions: list(map(len, captions)), by_fours=True)
    assert by_length.tolist() == [False, False, True], "the second is a tie"
