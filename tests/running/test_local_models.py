"""Local models in a run: what is warned of and refused, and two small real models."""

import json
from dataclasses import replace

import pytest

from mixlab.evaluation.asking import run
from mixlab.evaluation.systems import load_model
from mixlab.io.errors import InputError, MixlabWarning, ModelError
from mixlab.models.chat import Reply
from tests.running.benchmarks import write_questions, write_rows, write_scenes

pytestmark = pytest.mark.slow


def test_warns_of_the_top_band_and_of_audio_that_is_cut(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model/config.json").write_text(json.dumps({"model_type": "qwen2_audio"}))
    scenes = write_scenes(tmp_path, 1, seconds=40, rate=24_000)
    with pytest.warns(MixlabWarning) as caught:
        result = run(scenes, replace(load_model(tmp_path / "model"), complete=lambda _: [Reply("no", "complete")]))
    assert result.rows["original"][0]["audio_cut_at"] == 30
    assert ["10 kHz band" in str(caught[0].message), "30 s at most" in str(caught[1].message)] == [True, True]


def test_models_that_cannot_run_here_say_what_to_do(tmp_path):
    with pytest.raises(ModelError, match="vLLM"):
        load_model("moonshotai/Kimi-Audio-7B-Instruct")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "ultravox", "audio_config": {}}))
    with pytest.raises(ModelError, match="ultravox model"):
        load_model(tmp_path)
    with pytest.raises(InputError, match="for the openai back end"):
        load_model(tmp_path, "transformers", base_url="http://127.0.0.1:1/v1")


def test_a_cascade_hands_on_the_words_and_not_the_audio(shared, hub_model, tmp_path):
    questions = write_questions(tmp_path, [["speech/1688-142285-0002.flac"]])
    echo = load_model(lambda prompt, samples, _: f"{samples} {prompt}", transcriber=hub_model("openai/whisper-tiny"))
    rows = run(questions, echo, conditions=["original", "no-audio"], audio_root=shared / "data/recordings").rows
    heard, unheard = (own[0]["reply"].lower() for own in rows.values())
    assert heard.startswith("none ") and "so silly" in heard and unheard.startswith("none which colour?")


def test_a_text_model_answers_from_text_and_says_that_it_hears_nothing(hub_model, tmp_path):
    rows = [
        {"id": key, "question": f"What colour is {thing}?", "options": ["green", "white"], "answer": key}
        for thing, key in (("grass", "green"), ("snow", "white"))
    ]
    questions = write_rows(tmp_path / "q.jsonl", [row | {"audio": "absent.wav"} for row in rows])
    with pytest.warns(MixlabWarning, match="takes text only"):
        result = run(questions, load_model(hub_model("google/flan-t5-base")), max_tokens=8)
    assert [row["reply"].strip("() ")[0] for row in result.rows["original"]] == ["A", "B"]
