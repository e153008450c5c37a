"""Qwen2.5-Omni and Qwen2-Audio with their real configs, processors, tokenizers and weight names."""

import json
import logging
import shutil
from types import SimpleNamespace

import psutil
import pytest
import soundfile
import torch
import transformers as t
from PIL import Image
from safetensors.torch import load_file, save_file

import mixlab
from mixlab.models import local
from mixlab.models.media import open_media
from tests.models.checkpoints import OMNI, QWEN2_AUDIO, TONES, real_files, shrunken, sound
from tests.running.benchmarks import write_rows

pytestmark = pytest.mark.slow
NETWORKS = {OMNI: t.Qwen2_5OmniThinkerForConditionalGeneration, QWEN2_AUDIO: t.Qwen2AudioForConditionalGeneration}


@pytest.fixture(scope="module")
def folders(shared, tmp_path_factory):
    return {name: shrunken(shared, name, tmp_path_factory.mktemp("checkpoint")) for name in NETWORKS}


@pytest.fixture
def given(monkeypatch):
    """The inputs of each call of generate."""
    calls = []
    for network in NETWORKS.values():

        def spy(self, generate=network.generate, **inputs):
            calls.append(inputs)
            return generate(self, **inputs)

        monkeypatch.setattr(network, "generate", spy)
    return calls


def clip(folder, seconds):
    soundfile.write(path := folder / f"{seconds}.wav", sound(TONES["low"], seconds, seed=0), 16_000, "FLOAT")
    return path


def request(*files, system=None):
    turn = {"role": "user", "content": [*map(open_media, files), {"type": "text", "text": "Which?"}]}
    return {"messages": [{"role": "system", "content": system}, turn] if system else [turn], "max_tokens": 1}


def questions(folder, *clips):
    row = {"question": "Which?", "options": ["low", "high"], "answer": "low"}
    return write_rows(folder / "q.jsonl", [row | {"id": n, "audio": audio} for n, audio in enumerate(clips)])


def test_omni_gets_the_features_of_full_padding_without_it_and_loads_in_silence(folders, given, tmp_path, caplog):
    t.logging.warning_once.cache_clear()  # building the checkpoint has used the warnings up
    logging.getLogger("transformers").addHandler(caplog.handler)
    clips = [clip(tmp_path, seconds) for seconds in (2.9999, 0.5)]
    mixlab.load_model(folders[OMNI]).complete([request(path) for path in clips])
    logging.getLogger("transformers").removeHandler(caplog.handler)
    assert not caplog.records
    extractor = t.WhisperFeatureExtractor.from_pretrained(folders[OMNI])
    arrays = [soundfile.read(path)[0] for path in clips]
    whole = extractor(arrays, sampling_rate=16_000, return_attention_mask=True, return_tensors="pt")
    assert whole["input_features"].shape[-1] == 30_000 and given[-1]["input_features"].shape[-1] <= 500
    kept = given[-1]["input_features"].transpose(1, 2)[given[-1]["feature_attention_mask"].bool()]
    assert torch.equal(kept, whole["input_features"].transpose(1, 2)[whole["attention_mask"].bool()])


def test_omni_takes_an_image(folders, given, tmp_path):
    Image.new("RGB", (56, 56)).save(tmp_path / "score.png")
    assert mixlab.load_model(folders[OMNI]).complete([request(tmp_path / "score.png")])[0].status != "failed"
    assert given[-1]["image_grid_thw"].tolist() == [[1, 4, 4]]


@pytest.mark.parametrize(("name", "span"), [(OMNI, "{clip}"), (QWEN2_AUDIO, "Audio {number}: {clip}\n")])
def test_the_prompt_has_a_span_for_each_clip_and_one_system_turn(folders, given, tmp_path, name, span):
    system, tokenizer = mixlab.load_model(folders[name]), t.AutoTokenizer.from_pretrained(folders[name])
    clips = [f"<|audio_bos|>{'<|AUDIO|>' * 25 * seconds}<|audio_eos|>" for seconds in (1, 2)]
    spans = "".join(span.format(number=number, clip=tokens) for number, tokens in enumerate(clips, 1))
    for prompt in (None, "Listen."):
        system.complete([request(clip(tmp_path, 1), clip(tmp_path, 2), system=prompt)])
        assert tokenizer.decode(given[-1]["input_ids"][0]) == (
            f"<|im_start|>system\n{prompt or 'You are a helpful assistant.'}<|im_end|>\n"
            f"<|im_start|>user\n{spans}Which?<|im_end|>\n<|im_start|>assistant\n"
        )


@pytest.mark.filterwarnings("ignore:.* replies, ")
@pytest.mark.parametrize(("name", "too_short"), [(OMNI, 0.02), (QWEN2_AUDIO, 0.06)])
@pytest.mark.parametrize("batch_size", [1, 8])
def test_a_clip_that_is_too_short_fails_alone(folders, tmp_path, name, too_short, batch_size):
    path = questions(tmp_path, *(clip(tmp_path, seconds).name for seconds in (too_short, too_short + 1 / 16_000, 1)))
    rows = mixlab.run(path, mixlab.load_model(folders[name], batch_size=batch_size), max_tokens=1).rows["original"]
    assert ["too short" in row.get("cause", "") for row in rows] == [True, False, False]
    assert [row["status"] == "failed" for row in rows] == [True, False, False]


@pytest.mark.filterwarnings("ignore:.* replies, ")
def test_two_clips_are_not_cut_at_the_limit_of_one_and_a_stored_run_loads_nothing(folders, tmp_path, monkeypatch):
    path = questions(tmp_path, [clip(tmp_path, 20).name] * 2)
    rows = mixlab.run(path, folders[QWEN2_AUDIO], max_tokens=1).rows
    assert "audio_cut_at" not in rows["original"][0] and rows["original"][0]["input_tokens"] > 1000
    monkeypatch.setattr(local, "load_pretrained", None)
    assert mixlab.run(path, folders[QWEN2_AUDIO], max_tokens=1).rows == rows


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("fault", ["a token that is not in the prompt", "one that is", "weights", "template"])
def test_a_checkpoint_that_the_audio_does_not_reach_is_refused(folders, tmp_path, name, fault):
    folder = shutil.copytree(folders[name], tmp_path / "model")
    if fault == "weights":
        weights = load_file(shard := folder / "model-00001-of-00005.safetensors")
        save_file({key: value * ("conv1" not in key) for key, value in weights.items()}, shard)
    elif fault == "template":
        template = "{% for m in messages %}{{ m.content[-1].text }}{% endfor %}"
        (folder / "chat_template.json").write_text(json.dumps({"chat_template": template}))
    else:
        config, wrong = folder / "config.json", "151647" if fault == "one that is" else "151640"
        config.write_text(config.read_text().replace("151646", wrong))
    with pytest.raises(mixlab.ModelError, match=r"not reach|fails on a test clip"):
        mixlab.run(questions(tmp_path, clip(tmp_path, 1).name), folder, max_tokens=1)


@pytest.mark.parametrize(("name", "size"), [(OMNI, "35.7 GB"), (QWEN2_AUDIO, "33.6 GB")])
def test_too_little_memory_is_found_before_the_benchmark_is_fetched(shared, tmp_path, monkeypatch, name, size):
    """Qwen2-Audio's index states 16.8 GB in 16 bits. Omni's states 22.4, of which the Thinker is 8.93e9 weights."""
    monkeypatch.setenv("MIXLAB_OFFLINE", "1")
    monkeypatch.setattr(local, "best_device", lambda: "cpu")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=32e9))
    with pytest.raises(mixlab.ModelError, match=f"need {size} of memory in float32"):
        mixlab.evaluate("sonicbench", real_files(shared, name, tmp_path / "model"))
