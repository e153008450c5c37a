"""The specialists, with a planted tagger, a tiny classifier of the default's class, and the real YAMNet."""

import json

import numpy as np
import pandas as pd
import pytest

import mixlab
from mixlab.io.audio import load_audio, write_audio
from mixlab.io.errors import InputError, ModelError
from mixlab.io.files import write_jsonl
from mixlab.models.tagging import load_tagger
from notebooks.papers.control_plots import save_detection

pytestmark = pytest.mark.slow

RATE = 16_000
CLASSES = {"Speech": 200, "Animal": 3000, "Dog": 3000, "Bark": 3000, "Music": 1000, "Pop music": 0, "Jazz": 1000}
CLASSES |= {"Independent music": 0, "Scary music": 0, "Rain": 5000}


def tagger(samples, rate):
    """Each class is a tone, heard in the middle of the window. Dog is a little likelier than Bark."""
    spectrum = np.abs(np.fft.rfft(samples[6_000:10_000])) / 2_000
    return {
        name: min(1, 10 * spectrum[hz // 4]) * (0.9 if name == "Bark" else 1) * bool(hz) for name, hz in CLASSES.items()
    }


def words(samples, rate):
    return "good morning", "en"


def test_they_say_what_sounds_when_and_measure_it(tmp_path):
    time = np.arange(8 * RATE) / RATE
    spans = {200: (0, 2), 3000: (3, 4), 1000: (5, 8)}
    write_audio(
        tmp_path / "a.wav",
        sum(0.1 * np.sin(2 * np.pi * hz * time) * (a <= time) * (time < b) for hz, (a, b) in spans.items()),
        RATE,
    )
    write_jsonl(tmp_path / "d.jsonl", [{"eid": "a", "audio": "a.wav", "duration": 8, "sources": []}])
    system = mixlab.load_model("specialists", tagger=tagger, speech_model=words)
    (row,) = mixlab.run(tmp_path / "d.jsonl", system).rows["original"]
    assert (
        row["inventory"] == "1. speech | speech | 0.0-2.0\n2. music | music | 5.0-8.0\n3. sound effect | Dog | 3.0-4.0"
    )
    speech, music, dog = (json.loads(card["card"]) for card in row["cards"])
    assert speech["median_f0_hz"][0][2] == pytest.approx(200, abs=2) and "good morning" in speech["descriptive_caption"]
    assert music["genre"] == ["Jazz"] and music["loudness"][0][0] == pytest.approx(-23, abs=0.2)
    assert dog["sounding_object"] == ["dog"]
    with pytest.raises(ModelError, match="a dict of a probability"):
        mixlab.run(tmp_path / "d.jsonl", mixlab.load_model("specialists", tagger=lambda *_: [0.5], speech_model=words))
    with pytest.raises(InputError, match="--tagger is for the specialists"):
        mixlab.load_model(words, tagger=tagger)


def test_a_hub_classifier_gives_each_class_its_own_probability(tmp_path):
    import torch
    import transformers as t

    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    config = t.ASTConfig(**sizes, max_length=100, num_mel_bins=32, id2label=dict(enumerate(CLASSES)))
    network, extractor = (
        t.ASTForAudioClassification(config).eval(),
        t.ASTFeatureExtractor(max_length=100, num_mel_bins=32),
    )
    network.save_pretrained(tmp_path)
    extractor.save_pretrained(tmp_path)
    samples = np.random.default_rng(0).normal(0, 0.1, RATE).astype(np.float32)
    logits = network(**extractor(samples, sampling_rate=RATE, return_tensors="pt")).logits[0]
    assert load_tagger(str(tmp_path))(samples, RATE) == pytest.approx(
        dict(zip(CLASSES, torch.sigmoid(logits).tolist(), strict=True))
    )


@pytest.mark.filterwarnings("ignore::mixlab.io.errors.MixlabWarning")
def test_with_yamnet_they_listen_to_real_recordings_and_a_build_can_detect(shared, tmp_path, monkeypatch):
    pytest.importorskip("ai_edge_litert")
    from benchmarks import yamnet

    monkeypatch.setenv("YAMNET", str(shared / "data/yamnet/yamnet.tflite"))
    recordings = shared / "data/recordings"
    samples, rate = load_audio(sorted((recordings / "sfx/dog_bark").iterdir())[0], mono=True)
    assert yamnet.detect(samples, rate, "Bark") and not yamnet.detect(samples, rate, "Chainsaw")
    mixlab.build(tmp_path, 30, recordings=recordings, rate=RATE, workers=1)
    system = mixlab.load_model("specialists", tagger=yamnet.yamnet, speech_model=words, revision="test")
    result = mixlab.evaluate(tmp_path, system, judge="exact")
    summary = result.summary.iloc[0]
    assert summary["verdict"] == "listens" and summary["score"] > summary["deaf"]

    save_detection(tmp_path / "report", "mine/specialists", result)
    saved = pd.read_csv(tmp_path / "report/mine/specialists.recomputed.csv", index_col="metric")
    assert len(saved) == 4 and saved.loc["segment_f1", "score"] == pytest.approx(summary["score"], abs=1e-6)
    curve = pd.read_csv(tmp_path / "report/mine/specialists-by-snr.recomputed.csv").query("modality == 'all'")
    assert curve["score"].iloc[0] < curve["score"].iloc[-1]
