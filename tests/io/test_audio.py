from types import SimpleNamespace

import numpy as np
import pytest
import soundfile

from mixlab.io import audio
from mixlab.io.audio import audio_info, list_audio, load_audio, write_audio
from mixlab.io.errors import InputError


def stereo(rate=32_000, seconds=2):
    time = np.arange(rate * seconds) / rate
    return 0.5 * np.sin(2 * np.pi * time[:, None] * [440, 1000])


def test_every_kind_of_source_gives_the_same_samples(tmp_path):
    path = tmp_path / "clip.wav"
    write_audio(path, stereo(), 32_000)
    pcm = soundfile.read(path, dtype="int16")[0]
    floats = pcm / 32768
    decoder = SimpleNamespace(get_all_samples=lambda: SimpleNamespace(data=floats.T, sample_rate=32_000))
    for source in (
        *(path, str(path), path.read_bytes(), (floats, 32_000), (floats.T, 32_000.0), (pcm, 32_000), decoder),
        {"array": floats.T, "sampling_rate": 32_000, "path": "elsewhere.wav"},
        {"bytes": path.read_bytes(), "path": "elsewhere.wav"},
        {"bytes": None, "path": str(path)},
    ):
        samples, rate = load_audio(source)
        assert rate == 32_000 and samples.dtype == np.float32
        np.testing.assert_array_equal(samples, floats)
    assert audio_info(path) == (64_000, 32_000, 2)


def test_stereo_is_resampled_along_time_and_mixed_only_on_request():
    samples, rate = load_audio((stereo(), 32_000), rate=16_000)
    assert samples.shape == (32_000, 2) and rate == 16_000
    assert list(np.abs(np.fft.rfft(samples, axis=0)).argmax(axis=0) / 2) == [440, 1000]
    np.testing.assert_allclose(load_audio((stereo(), 32_000), mono=True).samples, stereo().mean(axis=1), atol=1e-7)


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3"])
def test_formats_survive_a_round_trip(tmp_path, suffix):
    write_audio(tmp_path / f"é.{suffix}", stereo(), 32_000)
    np.testing.assert_allclose(load_audio(tmp_path / f"é.{suffix}").samples[2000:-2000], stereo()[2000:-2000], atol=0.1)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (np.zeros(100), "must be a path"),
        ({"array": np.zeros(100)}, "the rate must be"),
        ((np.zeros(100), 0), "the rate must be"),
        ((np.zeros(0), 8000), "empty"),
        ((np.zeros((2, 2, 2)), 8000), "shape"),
        ((np.zeros((100, 100)), 8000), "100 channels"),
        (([1, 2, 3], 8000), "not int64"),
        ((np.r_[np.zeros(4000), np.nan], 8000), "not finite.*0.500 s"),
        ((np.zeros(audio.MAX_AUDIO_SECONDS + 1), 1), "too long"),
    ],
)
def test_bad_values_are_refused(source, cause):
    with pytest.raises(InputError, match=f"^clip 7: .*{cause}"):
        load_audio(source, name="clip 7")


def test_bad_files_are_named(tmp_path):
    (tmp_path / "zero.wav").touch()
    (tmp_path / "text.flac").write_text("not audio at all")
    soundfile.write(tmp_path / "header.wav", np.zeros(0), 8000)
    soundfile.write(tmp_path / "nan.wav", [0.0, np.nan], 8000, "FLOAT")
    for name in ("cut.wav", "cut.flac"):
        write_audio(tmp_path / name, stereo(), 32_000)
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:9000])
    causes = {"zero.wav": "empty", "text.flac": "not readable", "header.wav": "empty", "nan.wav": "not finite"}
    for name, cause in {**causes, "cut.wav": "cut off", "cut.flac": "not readable", "no.wav": "no such file"}.items():
        with pytest.raises(InputError, match=f"{name}: .*{cause}"):
            load_audio(tmp_path / name)


def test_writing_refuses_to_clip_and_keeps_the_old_file(tmp_path):
    path = tmp_path / "clip.wav"
    write_audio(path, 4 * stereo(), 32_000, subtype="FLOAT")
    with pytest.raises(InputError, match=r"would clip.*6\.02 dB"):
        write_audio(path, 4 * stereo(), 32_000)
    with pytest.raises(InputError, match="cannot be written"):
        write_audio(tmp_path / "clip.xyz", stereo(), 32_000)
    assert list(tmp_path.iterdir()) == [path]
    assert load_audio(path).samples.max() == pytest.approx(2)
    assert b"PEAK" not in path.read_bytes()[:200]  # that chunk holds the time of writing


def test_listing_is_sorted_recursive_and_skips_hidden_files(tmp_path):
    for name in ("b.WAV", "a/z.mp3", "c.m4a", "._b.wav", ".cache/x.wav", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert [path.relative_to(tmp_path).as_posix() for path in list_audio(tmp_path)] == ["a/z.mp3", "b.WAV", "c.m4a"]
    (tmp_path / "none").mkdir()
    with pytest.raises(InputError, match="holds no audio"):
        list_audio(tmp_path / "none")
