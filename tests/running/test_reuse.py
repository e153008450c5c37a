"""No reply of an earlier model is reported as the new one's."""

import sys
from functools import partial

import pytest

import mixlab
from mixlab import MixlabWarning, load_model
from mixlab.cli.main import main
from mixlab.io.files import digest
from mixlab.models.store import is_pinned
from tests.running.benchmarks import colour_of, describe, pitch_of, read_rows, write_questions, write_rows, write_scenes
from tests.running.server import audio_server, completion

QUICK = mixlab.Bootstrap(resamples=0)
N = 30


@pytest.fixture
def questions(tmp_path):
    return write_questions(tmp_path, N)


def outcome(questions, model, **options):
    """The score, the requests, and the replies that were reused."""
    result = mixlab.evaluate(questions, model, controls="none", bootstrap=QUICK, **options)
    (spent,) = result.to_dict()["run"]
    return round(result.summary["score"].item(), 2), spent["requests"], spent["reused"]


def hearing(_, samples, rate):
    return colour_of(pitch_of(samples, rate))


class Says:
    def __init__(self, word):
        self.word = word

    def __call__(self, *_):
        return self.word


class Counting:
    """Hears, unless it is given another way to answer, and is interrupted at one call."""

    def __init__(self, stop_at=None, answer=hearing):
        self.n_calls, self.stop_at, self.answer = 0, stop_at, answer

    def __call__(self, *call):
        self.n_calls += 1
        if self.n_calls == self.stop_at:
            raise KeyboardInterrupt
        return self.answer(*call)


@pytest.mark.parametrize(
    "make", [lambda w: lambda *_: w, lambda w: partial(lambda word, *_: word, w), Says, lambda w: Says(w).__call__]
)
def test_functions_never_share_replies(tmp_path, make):
    runs = [mixlab.run(write_questions(tmp_path, 1), make(word)) for word in "ABA"]
    assert [(run.rows["original"][0]["reply"], run.summary["requests"][0]) for run in runs] == [
        *(("A", 1), ("B", 1), ("A", 1))
    ]


def test_a_file_that_the_function_reads_changes(questions, tmp_path):
    weights = tmp_path / "weights.txt"
    model = load_model(lambda *call: weights.read_text() or hearing(*call))
    weights.write_text("red")
    assert outcome(questions, model, out=tmp_path / "out") == (0.33, N, 0)
    weights.write_text("")
    assert outcome(questions, model, out=tmp_path / "out") == (1, N, 0)


def test_a_module_that_the_function_imports_is_edited(questions, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "asks_helper.py").write_text("import edited_helper\ndef ask(*_): return edited_helper.WORD\n")
    command = ["run", "--dataset", str(questions), "--model", f"{tmp_path}/asks_helper.py:ask"]
    for word in ("red", "green"):
        (tmp_path / "edited_helper.py").write_text(f"WORD = {word!r}\n")
        assert main([*command, "--out", str(tmp_path / "r.jsonl")]) == 0
        del sys.modules["edited_helper"]
        assert {row["reply"] for row in read_rows(tmp_path / "r.jsonl")} == {word}


def test_new_weights_behind_a_served_name(questions):
    said = ["red"]
    with audio_server(lambda _: completion(said[0]) if said else None) as (url, _):
        assert outcome(questions, load_model("m", base_url=url)) == (0.33, N, 0)
        said.clear()
        assert outcome(questions, load_model("m", base_url=url)) == (1, N, 0)


def test_replies_that_the_user_vouches_for_are_reused_and_counted(questions, tmp_path):
    by_revision = [outcome(questions, load_model(hearing, revision=name)) for name in "121"]
    assert by_revision == [(1, N, 0), (1, N, 0), (1, 0, N)]
    assert [outcome(questions, hearing, store=tmp_path / "store") for _ in range(2)] == [(1, N, 0), (1, 0, N)]
    assert f"{N} " in next(
        line
        for line in str(mixlab.evaluate(questions, hearing, store=tmp_path / "store", bootstrap=QUICK)).splitlines()
        if "reused" in line
    )


def test_a_function_that_counts_its_calls_resumes_after_an_interrupt_and_only_then(questions):
    model = Counting(stop_at=21)
    with pytest.raises(KeyboardInterrupt):
        outcome(questions, model)
    assert outcome(questions, model) == (1, 10 + 4, 20)  # a fifth of the stored replies are asked again, as a check
    assert outcome(questions, model) == (1, N, 0)


@pytest.mark.parametrize("earlier", [lambda *_: "red", lambda *call: hearing(*call).replace("blue", "red")])
def test_an_edited_function_does_not_finish_the_interrupted_run(questions, earlier):
    with pytest.raises(KeyboardInterrupt):
        outcome(questions, Counting(21, earlier))
    with pytest.warns(MixlabWarning, match="no longer gives the replies"):
        score, _, n_reused = outcome(questions, Counting())
    assert (score, n_reused) == (1, 0)


def test_an_edit_that_shows_only_in_the_cards_is_noticed(tmp_path):
    def saying(label):
        return lambda prompt, samples, rate: describe(prompt, pitch_of(samples, rate)).replace("Loud", label)

    scenes = write_scenes(tmp_path, 8)
    with pytest.raises(KeyboardInterrupt):
        mixlab.run(scenes, Counting(20, saying("Quiet")))
    with pytest.warns(MixlabWarning, match="no longer gives the replies"):
        assert "Quiet" not in str(mixlab.run(scenes, Counting(None, saying("Loud"))).rows)


def test_a_model_that_now_fails_is_not_credited_with_the_interrupted_run(questions):
    with pytest.raises(KeyboardInterrupt):
        outcome(questions, Counting(29))
    with pytest.raises(mixlab.ModelError, match=r"cannot tell whether.*ZeroDivisionError"):
        outcome(questions, Counting(None, lambda *_: 1 / 0))
    assert outcome(questions, Counting())[::2] == (1, 28)


def test_a_function_that_is_mended_after_some_requests_failed_is_asked_everything(questions):
    def model(*call):
        if is_broken and hearing(*call) != "red":
            raise ValueError("a bug")
        return "blue" if is_broken else hearing(*call)

    is_broken = True
    with pytest.warns(MixlabWarning, match="failed"):
        assert outcome(questions, model)[0] == 0
    is_broken = False
    with pytest.warns(MixlabWarning, match="no longer gives the replies"):
        assert outcome(questions, model)[::2] == (1, 0)


def test_a_released_store_with_a_functions_fingerprint_opens_when_it_is_named(questions, tmp_path):
    rows = read_rows(mixlab.run(questions, hearing).store)
    identity = rows[0]["model"] | {"revision": "0123456789ab"}
    released = [row | {"model": identity, "key": digest([digest(identity), row["request"]])} for row in rows]
    assert outcome(questions, hearing, store=write_rows(tmp_path / "old.jsonl", released)) == (1, 0, N)


@pytest.mark.parametrize(
    ("server", "model", "expected"),
    [
        ("api.openai.com/v1", "gpt-audio", True),
        ("eu.api.openai.com/v1", "gpt-audio", True),
        ("generativelanguage.googleapis.com/v1beta/openai", "gemini", True),
        ("us-east1-aiplatform.googleapis.com/v1/projects/p/locations/l/endpoints/openapi", "gemini", True),
        ("dashscope-intl.aliyuncs.com/compatible-mode/v1", "qwen", True),
        ("space.ap-southeast-1.maas.aliyuncs.com/compatible-mode/v1", "qwen", True),
        ("openrouter.ai/api/v1", "a/b", True),
        ("api.mistral.ai/v1", "voxtral-mini-2507", True),
        ("api.mistral.ai/v1", "voxtral-mini-latest", False),
        ("us-east1-aiplatform.googleapis.com/v1/projects/p/locations/l/endpoints/123", "mine", False),
        ("123.cn-hangzhou.pai-eas.aliyuncs.com/api/predict/mine/v1", "mine", False),
        ("api.openai.com-proxy.example/v1", "mine", False),
    ],
)
def test_only_a_providers_own_name_pins_the_weights(server, model, expected):
    assert is_pinned({"backend": "openai", "model": model, "server": f"https://{server}"}) is expected
