"""The real transformers classes, with tiny random weights, and two small real models."""

import json
from dataclasses import replace

import pytest

from mixlab.evaluation.evaluating import run
from mixlab.evaluation.systems import load_model
from mixlab.io.errors import InputError, MixlabWarning, ModelError
from mixlab.models import local
from mixlab.models.chat import Reply
from tests.running.benchmarks import write_questions, write_rows, write_scenes, write_tone

SPECIAL = ["<end>", "<unk>", "<a>", "<a_in>", "<a_out>", "<i>", "<v>", "<v_in>", "<v_out>"]
TEMPLATE = (
    "{% for m in messages %}{% for p in m['content'] %}"
    "{% if p['type'] == 'audio' %}AUDIO{% else %}{{ p['text'] }}{% endif %} {% endfor %}{% endfor %}"
)
TEXT = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
TEXT |= {"num_attention_heads": 2, "num_key_value_heads": 2, "tie_word_embeddings": False}
WHISPER = {"d_model": 20, "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 16}
FLAMINGO = {"model_type": "audioflamingo3_encoder", "hidden_size": 20, "num_hidden_layers": 1}
FLAMINGO |= {"num_attention_heads": 2, "intermediate_size": 16}


def tokenizer():
    import tokenizers
    import transformers

    words = {word: number for number, word in enumerate([*SPECIAL, *(f"w{n}" for n in range(64 - len(SPECIAL)))])}
    inner = tokenizers.Tokenizer(tokenizers.models.WordLevel(words, unk_token="<unk>"))
    inner.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    roles = ("audio", "audio_bos", "audio_eos", "image", "video", "vision_bos", "vision_eos")
    extra = {f"{role}_token": token for role, token in zip(roles, SPECIAL[2:], strict=True)}
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=inner, eos_token="<end>", pad_token="<end>", unk_token="<unk>", extra_special_tokens=extra
    )


def tiny(family, folder, monkeypatch):
    """Save a family's model as its makers lay it out; for the Omni models that is the whole, not the Thinker."""
    import torch
    import transformers as t

    torch.manual_seed(0)
    extractor, text = t.WhisperFeatureExtractor(feature_size=128), {**TEXT, "model_type": "qwen2"}
    framed = TEMPLATE.replace("AUDIO", "<a_in><a><a_out>")
    if family == "qwen2_audio":
        audio = {**WHISPER, "model_type": "qwen2_audio_encoder"}
        config = t.Qwen2AudioConfig(audio_config=audio, text_config=text, audio_token_index=2)
        network = t.Qwen2AudioForConditionalGeneration(config)
        processor = t.Qwen2AudioProcessor(extractor, tokenizer(), framed)
    elif family == "audioflamingo3":
        config = t.AudioFlamingo3Config(audio_config=FLAMINGO, text_config=text, audio_token_id=2)
        network = t.AudioFlamingo3ForConditionalGeneration(config)
        processor = t.AudioFlamingo3Processor(extractor, tokenizer(), TEMPLATE.replace("AUDIO", "<a>"), "<a>")
    elif family == "musicflamingo":
        ids = {"audio_token_id": 2, "audio_bos_token_id": 3, "audio_eos_token_id": 4}
        config = t.MusicFlamingoConfig(audio_config=dict(FLAMINGO), text_config=text, **ids)
        network = t.MusicFlamingoForConditionalGeneration(config)
        processor = t.MusicFlamingoProcessor(extractor, tokenizer(), TEMPLATE.replace("AUDIO", "<a>"), *SPECIAL[2:5])
    else:
        return tiny_omni(family, folder, monkeypatch, framed)
    network.save_pretrained(folder)
    processor.save_pretrained(folder)
    return network


def tiny_omni(family, folder, monkeypatch, template):
    """The processor is the real class too, but without the image and video parts, which need torchvision."""
    import transformers as t

    name = {"qwen2_5_omni": "Qwen2_5Omni", "qwen3_omni_moe": "Qwen3OmniMoe"}[family]
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 3, 3]}
    text = {**TEXT, "rope_parameters": rope}
    audio, vision = {**WHISPER, "output_dim": 32}, {"depth": 1, "hidden_size": 16, "intermediate_size": 16}
    vision |= {"num_heads": 2, "out_hidden_size": 32}
    ids = {"audio_token_index": 2, "image_token_index": 5, "video_token_index": 6, "audio_end_token_id": 4}
    if family == "qwen3_omni_moe":
        text |= {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 8}
        audio, vision = audio | {"downsample_hidden_size": 4}, vision | {"deepstack_visual_indexes": [0]}
        ids = {name.replace("index", "id"): number for name, number in ids.items()}
    thinker = {"text_config": text, "audio_config": audio, "vision_config": vision, **ids}
    thinker |= {"audio_start_token_id": 3, "vision_start_token_id": 7}
    config = getattr(t, f"{name}Config")(thinker_config=thinker, enable_audio_output=False)
    network = getattr(t, f"{name}ForConditionalGeneration")(config)
    network.save_pretrained(folder)
    kind = getattr(t, f"{name}Processor")
    monkeypatch.setattr(kind, "check_argument_for_proper_class", lambda *_: None)
    processor = kind(None, None, t.WhisperFeatureExtractor(feature_size=128), tokenizer(), template)
    load, versions = local.load_pretrained, local.versions
    monkeypatch.setattr(local, "versions", lambda name: {name: "0"} if name == "torchvision" else versions(name))
    monkeypatch.setattr(local, "load_pretrained", lambda n, *a, **k: processor if "Proc" in n else load(n, *a, **k))
    return network.thinker


@pytest.mark.parametrize("family", ["qwen2_audio", "audioflamingo3", "musicflamingo", "qwen2_5_omni", "qwen3_omni_moe"])
def test_each_family_gets_mono_audio_at_its_rate_and_keeps_to_the_token_limit(family, tmp_path, monkeypatch):
    tiny(family, tmp_path / "model", monkeypatch)
    write_tone(tmp_path / "low.wav", 500, seconds=2, rate=32_000, channels=2)
    write_tone(tmp_path / "high.wav", 3000, seconds=2, rate=16_000)
    questions = write_questions(tmp_path, [["low.wav"], ["high.wav"], ["low.wav", "high.wav"]])
    seen, prepare = [], local._audio_inputs
    monkeypatch.setattr(local, "_audio_inputs", lambda *given: seen.append(prepare(*given)) or seen[-1])
    with pytest.warns(MixlabWarning) as caught:
        model = load_model(tmp_path / "model", batch_size=1)
        result = run(questions, model, conditions=["original", "no-audio"], max_tokens=3)
    assert any("hears in mono, so 1 stereo clip" in str(warning.message) for warning in caught)
    assert result.summary["failed"].tolist() == [0, 0], result.rows
    assert all(1 <= len(row["reply"].split()) <= 3 for row in result.rows["original"])
    assert result.summary["output_tokens"][0] == 9 and result.summary["cut_off"][0] == 3
    low, high, both, none = (int((inputs["input_ids"] == 2).sum()) for inputs in seen[:4])
    assert low == high == (26 if family == "qwen3_omni_moe" else 50)  # two seconds, whatever the file's rate
    assert both >= 2 * low and none == 0
    peaks = [int(inputs["input_features"].reshape(128, -1)[:, 50].argmax()) for inputs in seen[:2]]
    assert peaks == pytest.approx([20, 87], abs=2)  # the mel bins of 500 Hz and 3 kHz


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
