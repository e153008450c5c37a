"""Whisper is the real model. CLAP and PE are tiny stand-ins with random weights: they test the wiring only."""

import numpy as np
import pandas as pd
import pytest

from mixlab.io.audio import Audio, load_audio, write_audio
from mixlab.io.errors import ModelError
from mixlab.models import audio_tools as selecting
from tests.scenes.making import RATE, quick_build, recipes, tone, write_events

SMALL = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
WORDS = {"[PAD]": 0, "[UNK]": 1, "dog": 2, "rain": 3}


def save_stand_in(kind, folder):
    import tokenizers
    import torch
    import transformers as t

    torch.manual_seed(0)
    text = {"vocab_size": 9, "pad_token_id": 0, **SMALL}
    if kind == "clap":
        audio = {"patch_embeds_hidden_size": 8, "hidden_size": 64, "depths": [1] * 4, "num_attention_heads": [1] * 4}
        network = t.ClapModel(t.ClapConfig(text_config=text, audio_config=audio, projection_dim=16))
        extractor = t.ClapFeatureExtractor()
    else:
        text |= dict.fromkeys(("bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"), 1)
        audio = {**SMALL, "head_dim": 8, "dac_config": {"encoder_hidden_size": 2, "codebook_dim": 4}}
        network = t.PeAudioModel(t.PeAudioConfig(text_config=text, audio_config=audio))
        network.text_audio_logit_scale.data.fill_(kind == "pe")
        network.text_audio_logit_bias.data.fill_({"pe": 0, "hears all": -0.8, "hears nothing": -0.9}[kind])
        extractor = t.PeAudioFeatureExtractor()
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(WORDS, unk_token="[UNK]"))
    for part in (network, extractor, t.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="[PAD]")):
        part.save_pretrained(folder)
    return str(folder)


@pytest.mark.parametrize("kind", ["clap", "pe"])
def test_a_ranker_scores_each_text_and_remembers(kind, tmp_path, monkeypatch):
    model, audio = save_stand_in(kind, tmp_path / "model"), Audio(tone(440, 0.05), RATE)
    scores = selecting.ranker(model)(audio, ["dog", "rain"])
    assert scores[0] != scores[1]
    assert selecting.ranker(model)(audio, ["rain", "dog"]) == pytest.approx(scores[::-1], abs=1e-5)
    monkeypatch.setattr(selecting, "load_pretrained", None)
    assert selecting.ranker(model)(audio, ["dog", "rain"]) == scores


@pytest.mark.parametrize(("kind", "spans"), [("hears all", [[0, 1.5]]), ("hears nothing", [])])
def test_a_detector_keeps_frames_over_a_probability_of_three_tenths(kind, spans, tmp_path):
    model = save_stand_in(kind, tmp_path / "model")
    assert selecting.detector(model)(Audio(tone(440, 1.5), RATE), "dog") == spans
    with pytest.raises(ModelError, match="the speech gate needs whisper"):
        selecting.transcriber(model)(Audio(tone(440, 1), RATE))


def test_a_function_that_returns_the_wrong_thing_is_named():
    with pytest.raises(ModelError, match="one finite score"):
        selecting.ranker(lambda *_: [np.nan])(Audio(tone(440, 1), RATE), ["dog"])
    with pytest.raises(ModelError, match="text and a language code"):
        selecting.transcriber(lambda *_: "hi")(Audio(tone(440, 1), RATE))


@pytest.mark.slow
def test_whisper_gates_reject_a_wrong_transcript_and_a_bad_conversion(shared, hub_model, tmp_path):
    speech = shared / "data/recordings/speech"
    silly, account = speech / "1688-142285-0002.flac", speech / "1688-142285-0003.flac"
    rows = [(silly, "you don't mean that you thought me so silly"), (account, "these words were never said")]
    pd.DataFrame(rows, columns=["path", "transcript"]).assign(type="speech").to_csv(tmp_path / "m.csv", index=False)
    for name, source in {
        "good/speech": silly,
        "good/converted": silly,
        "bad/speech": silly,
        "bad/converted": account,
    }.items():
        write_audio(tmp_path / f"originals/{name}.wav", *load_audio(source))
    files = write_events(tmp_path, {clip: [("Speech", 0, 5)] for clip in ("good", "bad", "pool")})
    options = {"recordings": tmp_path / "m.csv", "originals": tmp_path / "originals", **files}
    quick_build(tmp_path / "out", 2, speech_model=hub_model("openai/whisper-tiny"), **options)
    counts = pd.read_csv(tmp_path / "out/filters.csv").groupby("table")["remaining"].agg(list)
    assert (counts["table-5"], counts["utterances"]) == ([3, 3, 3, 3, 3, 3, 2], [2, 2, 2, 2, 1])
    made = {recipe["template"]: recipe["sources"][0] for recipe in recipes(tmp_path / "out")}
    transcript = made["good"]["card"]["transcript"]
    assert transcript["language"] == "en" and "silly" in transcript["segments"][0]["text"]
    assert (made["good"]["origins"]["transcript"], made["pool"]["origins"]["transcript"]) == ("model", "metadata")
