"""Functions that take the request as a record, and the choice of a back end."""

import json

import numpy as np
import pandas as pd
import pytest

import mixlab
from mixlab import InputError, ModelError, Query, Question, load_judge, load_model
from mixlab.choice import official
from mixlab.choice.choices import read_choice
from mixlab.models.backends import choose_backend
from mixlab.models.queries import as_text
from mixlab.open.music_tasks import read_beats, read_melody
from tests.card_rows import quietly
from tests.running.benchmarks import colour_of, pitch_of, speech_span, write_questions, write_scenes

QUICK = mixlab.Bootstrap(resamples=0)
OPEN = {"messages": [{"role": "user", "content": "List the beats."}], "max_tokens": 9}


def detector(request):
    if request.stage == "card":
        assert request.source in ({"type": "speech", "name": "speech"}, {"type": "sound effect", "name": "beep"})
        return {"loudness": [[np.float32(-18), "Loud"]]}
    hz = pitch_of(request.samples, request.rate)
    if request.stage == "choice":
        assert request.question == "Which colour?"
        return {option: np.float32(option == colour_of(hz)) for option in request.options}
    speech = {"type": "speech", "name": "a|man", "spans": np.array([speech_span(hz)])}
    return [speech, {"type": "sfx", "name": "beep", "spans": [(-1e-9, 0.3)]}, {**speech, "type": "music", "spans": []}]


def test_a_detector_needs_no_word_of_the_prompt(tmp_path):
    scenes, questions = write_scenes(tmp_path, 4), write_questions(tmp_path, 6)
    mixlab.run(scenes, detector, tmp_path / "p.jsonl")
    results = mixlab.score(scenes, tmp_path / "p.jsonl", judge="exact", bootstrap=QUICK).results
    assert results["stage1"]["segment"]["all"]["f1"] == results["stage2"]["sfx"]["card_score"] == 1
    mixlab.run(questions, detector, tmp_path / "r.jsonl", conditions="rotated")
    assert mixlab.evaluate(questions, replies=tmp_path / "r.jsonl", bootstrap=QUICK).summary["score"].tolist() == [1]


@pytest.mark.parametrize("options", [["C", "A", "B"], ["3", "1", "2"], ["a dog", "a dog and a cat", "rain"]])
def test_the_option_returned_is_the_option_read(options):
    query = Query("choice", "", options=options)
    assert [read_choice(as_text(option, query), options) for option in options] == [0, 1, 2]


@pytest.mark.parametrize("rule", [official.mmau, official.muchomusic, official.rul_muchomusic, official.sonicbench])
def test_the_official_rules_read_it_too(rule):
    options = ["rain", "wind"]
    assert [rule(as_text(key, Query("choice", "", options=options)), options, key) for key in options] == [0, 1]


def test_data_for_an_open_question_is_read_back():
    def said(answer):
        return load_model(lambda request: request.stage == "open" and answer, revision="1").complete([OPEN])[0].text

    assert read_beats(said(np.array([5e-05, 0.5, 1.25]))).tolist() == [0.00005, 0.5, 1.25]
    assert read_melody(said([(0.5, np.int64(60)), (1.0, 62)])).tolist() == [[0.5, 60], [1, 62]]
    assert (said(6.5), said("C minor"), json.loads(said(["café"]))) == ("6.5", "C minor", ["café"])


def test_an_inventory_may_be_a_table_or_empty():
    sources = [{"type": "music", "name": "music", "spans": [[1.0, 2.5]]}]
    texts = (as_text(answer, Query("inventory", "")) for answer in (pd.DataFrame(sources), []))
    assert list(map(mixlab.read_inventory, texts)) == [sources, []]


@pytest.mark.parametrize(
    ("about", "answer"),
    [
        ({"answer_to": ["How many?", ["1", "2"]]}, 1),
        ({"answer_to": ["How many?", ["1", "2"]]}, {"1": float("nan"), "2": 0}),
        ({"answer_to": ["How many?", ["1", "2"]]}, {"three": 1}),
        ({"inventory_of": 10}, [{"type": "noise", "name": "x", "spans": [(0, 1)]}]),
        ({"inventory_of": 10}, [{"type": "music", "name": "x", "spans": [(2, 1)]}]),
        ({"inventory_of": 10}, {}),
        ({"card_of": ["music", "music"]}, ["loud"]),
        ({}, object()),
    ],
)
def test_data_that_does_not_suit_the_stage_stops_the_run(about, answer):
    with pytest.raises(ModelError, match="must return"):
        load_model(lambda request: answer, revision="1").complete([OPEN | about])


def test_a_function_is_called_as_its_parameters_ask():
    functions = (
        lambda request, samples, rate: request,
        lambda prompt, samples, rate, request: request.prompt,
        lambda request, threshold=0.5, gap=1: request.question,
        lambda *given: given[0],
    )
    assert {load_model(function).complete([OPEN])[0].text for function in functions} == {"List the beats."}
    with pytest.raises(InputError, match=r"must take \(request\)"):
        load_model(lambda audio: "A")


def test_a_functions_place_needs_no_back_end_in_any_role(tmp_path):
    (tmp_path / "mine.py").write_text("def judge(request):\n    return {'similarity': 0.25}\n")
    place = f"{tmp_path}/mine.py:judge"
    assert load_model(place).identity["backend"] == "python"
    assert load_judge(model=place)([Question("pair", None, "dog", "cat")]) == [{"similarity": 0.25}]
    names = ("pkg.dsp:Model.ask", r"C:\work\dsp.py:f", "dsp.py", "Qwen/Qwen2.5-Omni-7B", r"C:\models")
    assert list(map(choose_backend, names)) == ["python"] * 3 + ["transformers"] * 2
    assert choose_backend("llama3:latest", "http://localhost:11434/v1") == "openai"


def test_a_models_folder_may_begin_with_a_tilde(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    folder = tmp_path / "checkpoint"
    folder.mkdir()
    (folder / "config.json").write_text('{"model_type": "llama"}')
    assert load_model("~/checkpoint").identity == load_model(folder).identity
    cascades = [load_model(detector, transcriber=name).identity for name in ("~/checkpoint", str(folder))]
    assert cascades[0] == cascades[1]
    for backend in ("embedding", "transformers"):
        with quietly():
            assert load_judge(backend, "~/checkpoint").info == load_judge(backend, str(folder)).info
