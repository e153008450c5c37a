import numpy as np
import pytest
import soundfile

from mixlab.distances import embed_audio as embedding
from mixlab.distances.embed_audio import embed_audio
from mixlab.distances.frechet import fad
from mixlab.distances.from_audio import audio_distances
from mixlab.distances.kernel import kad
from mixlab.io.audio import list_audio, write_audio
from mixlab.io.errors import InputError, MixlabWarning, ModelError
from mixlab.io.files import cache_folder
from mixlab.models.encoders import encoder_frames, load_encoder
from mixlab.stats.bootstrap import Bootstrap
from notebooks.papers.degradations import band_levels, degrade, degraded_sets, demo_clips

pytestmark = pytest.mark.slow

KINDS = ["whisper", "wav2vec2", "ast", "clap", "clap-fused"]
SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}


def sweep(seconds, rate=16_000):
    time = np.arange(round(seconds * rate)) / rate
    return 0.3 * np.sin(2 * np.pi * (200 * time + 50 * time**2)), rate


def tiny_parts(kind):
    """A randomly initialised model, with the task head that published checkpoints carry, and its extractor."""
    import transformers as t

    if kind == "whisper":
        heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 2, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
        config = t.WhisperConfig(d_model=16, encoder_layers=2, decoder_layers=1, **heads)
        return t.WhisperForConditionalGeneration(config), t.WhisperFeatureExtractor()
    if kind == "wav2vec2":
        return t.Wav2Vec2ForCTC(t.Wav2Vec2Config(conv_dim=[4] * 7, **SMALL)), t.Wav2Vec2FeatureExtractor()
    if kind == "ast":
        return t.ASTForAudioClassification(t.ASTConfig(**SMALL)), t.ASTFeatureExtractor()
    audio = {"patch_embeds_hidden_size": 8, "hidden_size": 64, "depths": [1] * 4, "num_attention_heads": [1] * 4}
    audio["enable_fusion"] = kind == "clap-fused"
    config = t.ClapConfig(text_config={"vocab_size": 9, **SMALL}, audio_config=audio, projection_dim=16)
    return t.ClapModel(config), t.ClapFeatureExtractor()


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    import torch

    root = tmp_path_factory.mktemp("encoders")

    def folder(kind):
        if not (root / kind).exists():
            torch.manual_seed(0)
            for part in tiny_parts(kind):
                part.save_pretrained(root / kind)
        return str(root / kind)

    return folder


@pytest.fixture
def folder(tmp_path):
    for name, clip in demo_clips(3).items():
        write_audio(tmp_path / "set" / f"{name}.wav", *clip)
    return tmp_path / "set"


def counting():
    def embedder(samples, rate):
        embedder.calls += 1
        return band_levels(samples, rate)

    embedder.calls = 0
    return embedder


@pytest.mark.filterwarnings("ignore:At least one mel filter")
@pytest.mark.parametrize("kind", KINDS)
def test_frames_repeat_exactly_and_do_not_depend_on_the_batch(tiny, kind):
    clips, encoder = [sweep(25), sweep(1.3), sweep(0.005)], load_encoder(tiny(kind))
    batched = list(encoder_frames(clips, encoder, batch_size=4))
    np.testing.assert_array_equal(next(encoder_frames(clips, encoder, batch_size=4)).values, batched[0].values)
    for together, alone in zip(batched, encoder_frames(clips, encoder, batch_size=1), strict=True):
        np.testing.assert_allclose(together.values, alone.values, atol=1e-4)
    long, short, blip = batched
    assert list(np.unique(long.window)) == [0, 1, 2] and (np.diff(long.times) > 0).all()
    assert len(short.values) == {"whisper": 65, "wav2vec2": 64, "ast": 13}.get(kind, 1)
    assert short.times.max() < 1.3 and blip.values.shape == (1, 16)


@pytest.mark.filterwarnings("ignore:At least one mel filter")
@pytest.mark.parametrize("kind", KINDS[:4])
def test_a_beep_at_35_seconds_is_heard(tiny, kind):
    quiet = np.zeros(40 * 16_000)
    beep = quiet.copy()
    beep[35 * 16_000 : 36 * 16_000] = sweep(1)[0]
    vectors = embed_audio([(quiet, 16_000), (beep, 16_000)], model=tiny(kind)).vectors
    assert list(np.abs(vectors[:4] - vectors[4:]).max(axis=1) > 1e-5) == [False, False, False, True]


@pytest.mark.parametrize("kind", KINDS[:3])
def test_every_layer_on_request(tiny, kind):
    encoder = load_encoder(tiny(kind))
    layers, last = (next(encoder_frames([sweep(1)], encoder, all_layers=flag)).values for flag in (True, False))
    assert layers.shape == (3, *last.shape) and not np.allclose(layers[0], layers[1], atol=1e-7)
    np.testing.assert_array_equal(layers[-1], last)


def test_ast_columns_follow_time(tiny):
    quiet = np.zeros(5 * 16_000)
    beep = quiet.copy()
    beep[3 * 16_000 : 3 * 16_000 + 800] = 0.5 * sweep(0.05)[0]
    before, after = encoder_frames([(quiet, 16_000), (beep, 16_000)], load_encoder(tiny("ast")), all_layers=True)
    changed = after.times[np.abs(after.values[0] - before.values[0]).max(axis=1) > 1e-6]
    assert len(changed) and np.abs(changed - 3.025).max() < 0.12


def test_real_whisper_is_the_mean_of_its_unpadded_frames(hub_model):
    import torch
    import transformers

    model = hub_model("openai/whisper-tiny")
    samples, rate = sweep(2)
    inputs = transformers.AutoFeatureExtractor.from_pretrained(model)(samples, sampling_rate=rate, return_tensors="pt")
    with torch.no_grad():
        states = transformers.WhisperModel.from_pretrained(model).encoder(inputs["input_features"]).last_hidden_state
    vector = embed_audio([(samples, rate)], model=model, device="cpu").vectors[0]
    np.testing.assert_allclose(vector, states[0, :100].mean(axis=0), atol=1e-3)
    assert np.abs(vector - states[0].mean(axis=0).numpy()).max() > 0.5


def test_unusable_models_and_windows_are_refused(tiny, tmp_path):
    import transformers

    with pytest.raises(InputError, match=r"windows of 0\.1 to 30 s"):
        embed_audio([sweep(40)], model=tiny("whisper"), window_seconds=40)
    transformers.BertConfig().save_pretrained(tmp_path / "text")
    with pytest.raises(ModelError, match="is a bert model"):
        embed_audio([sweep(1)], model=str(tmp_path / "text"))
    network, extractor = tiny_parts("wav2vec2")
    network.config.num_hidden_layers = 3
    for part in (network, extractor):
        part.save_pretrained(tmp_path / "partial")
    with pytest.raises(ModelError, match=r"lacks \d+ of its weights"):
        embed_audio([sweep(1)], model=str(tmp_path / "partial"))
    for result, cause in ((np.zeros((1, 2, 3)), "must return a vector"), (np.array([np.nan]), "not finite")):
        with pytest.raises(ModelError, match=cause):
            embed_audio([sweep(1)], model=lambda samples, rate, result=result: result)


def test_formats_rates_and_channels_give_one_embedding(tmp_path):
    for name, rate, channels in (
        ("a.wav", 16_000, 1),
        ("b.flac", 96_000, 6),
        ("c.ogg", 22_050, 2),
        ("d.mp3", 44_100, 2),
    ):
        write_audio(tmp_path / name, np.tile(sweep(2, rate)[0][:, None], channels), rate)

    def length_and_pitch(samples, rate):
        power = np.abs(np.fft.rfft(samples)) ** 2
        return [len(samples) / rate, np.average(np.fft.rfftfreq(len(samples), 1 / rate), weights=power)]

    np.testing.assert_allclose(embed_audio(tmp_path, model=length_and_pitch).vectors, [[2, 300]] * 4, rtol=0.02)


def test_pooling():
    frames, windows, clip = (
        embed_audio([sweep(1.024)], model=band_levels, window_seconds=0.6, pooling=pooling).vectors
        for pooling in ("frame", "window", "clip")
    )
    np.testing.assert_allclose(windows, frames.reshape(2, 16, 12).mean(axis=1), atol=1e-5)
    np.testing.assert_allclose(clip[0], frames.mean(axis=0), atol=1e-5)


def test_the_cache_follows_content_name_and_settings(folder):
    embedder = counting()

    def new_calls(**options):
        before = embedder.calls
        embed_audio(folder, model=embedder, **{"cache_name": "v1", **options})
        return embedder.calls - before

    assert (new_calls(), new_calls()) == (3, 0)
    (folder / "tone-0.wav").rename(folder / "renamed.wav")
    assert new_calls() == 0
    write_audio(folder / "tone-1.wav", *sweep(0.5))  # the same name and size
    assert new_calls() == 1
    for path in cache_folder().rglob("*.npy"):
        path.write_bytes(path.read_bytes()[:-4])
    assert new_calls() == 3
    assert [new_calls(cache_name="v2"), new_calls(pooling="frame"), new_calls(rate=12_000)] == [3, 3, 3]
    assert [new_calls(cache_name=None), new_calls(cache_name=None)] == [3, 3]


def test_a_warm_cache_loads_no_model_until_the_revision_changes(tiny, folder, monkeypatch):
    first = embed_audio(folder, model=tiny("wav2vec2"))
    monkeypatch.setattr(embedding, "load_encoder", lambda *_, **__: 1 / 0)
    np.testing.assert_array_equal(embed_audio(folder, model=tiny("wav2vec2")).vectors, first.vectors)
    monkeypatch.setattr(embedding, "model_revision", lambda model: "newer")
    with pytest.raises(ZeroDivisionError):
        embed_audio(folder, model=tiny("wav2vec2"))


def test_an_interrupted_run_resumes(folder):
    embedder = counting()

    def interrupted(samples, rate):
        if embedder.calls == 2:
            raise KeyboardInterrupt
        return embedder(samples, rate)

    with pytest.raises(KeyboardInterrupt):
        embed_audio(folder, model=interrupted, cache_name="v1", batch_size=1)
    assert len(embed_audio(folder, model=embedder, cache_name="v1").names) == embedder.calls == 3


def test_bad_files_are_named_before_any_work_and_skipped_only_on_request(folder):
    (folder / "empty.wav").touch()
    (folder / "text.mp3").write_text("not audio")
    soundfile.write(folder / "z.wav", [0, np.inf], 8000, "FLOAT")
    embedder, named = counting(), r"empty\.wav: .*text\.mp3: .*z\.wav: .*not finite"
    with pytest.raises(InputError, match=named):
        embed_audio(folder, model=embedder)
    assert embedder.calls == 0
    with pytest.warns(MixlabWarning, match=f"left out 3 of 6 clips: .*{named}"):
        embeddings = embed_audio(folder, model=embedder, skip_bad=True)
    assert len(embeddings.skipped) == 3 and embeddings.names == ("tone-0.wav", "tone-1.wav", "tone-2.wav")


def test_sets_from_different_embedders_are_refused(folder):
    with pytest.raises(InputError, match="was embedded with"):
        kad(embed_audio(folder, model=band_levels), embed_audio(folder, model=band_levels, pooling="frame"))


def test_degradations_have_their_stated_size():
    clean, rate = sweep(2)
    noisy = degrade((clean, rate), "noise", 20).samples
    assert np.corrcoef(clean, noisy)[0, 1] ** 2 == pytest.approx(100 / 101, abs=1e-3)
    clipped = degrade((clean, rate), "clipping", 20 * np.log10(2)).samples
    assert np.mean(np.abs(clipped) == clipped.max()) == pytest.approx(2 / 3, abs=0.01)
    spectrum = np.abs(np.fft.rfft(degrade((noisy, rate), "low-pass", 1000).samples * np.hanning(len(noisy))))
    assert spectrum[4000:].mean() < 0.01 * spectrum[1200:1600].mean()
    assert [noisy.std(), clipped.std()] == pytest.approx([clean.std()] * 2, rel=1e-3)


def test_both_distances_rise_with_damage_to_real_speech(shared):
    sets = degraded_sets({path.name: path for path in list_audio(shared / "data/recordings/speech")}, seconds=3)
    reference = embed_audio(sets.pop("reference"), model=band_levels)
    table = audio_distances(reference, sets, model=band_levels, permutations=0, bootstrap=Bootstrap(0)).table
    for metric in ("kad", "fad"):
        half, *damaged = table[metric]
        assert half < min(damaged) and (np.diff(np.reshape(damaged, (3, 2))) > 0).all()
    assert table["fad"][0] == fad(reference, embed_audio(sets["other half"], model=band_levels))
