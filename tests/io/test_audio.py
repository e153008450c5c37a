import io
from types import SimpleNamespace

import av
import numpy as np
import pytest
import soundfile

from mixlab.io import audio
from mixlab.io.audio import audio_info, list_audio, load_audio, plain_format, write_audio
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


def encoded(path, codec, *, piped=False, **options):
    """`stereo` as FFmpeg writes it. Into a pipe it cannot go back to put the length in the header."""
    with open(path, "wb") as file:
        target = SimpleNamespace(write=file.write, name=str(path)) if piped else file
        with av.open(target, "w", options=options) as container:
            frame = av.AudioFrame.from_ndarray(stereo().astype("f4").reshape(1, -1), format="flt", layout="stereo")
            frame.rate, frame.pts = 32_000, 0
            stream = container.add_stream(codec, rate=32_000)
            container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def assert_whole(path):
    samples, rate = load_audio(path)
    assert rate == 32_000 and len(samples) == pytest.approx(64_000, abs=3_000)
    assert np.abs(np.fft.rfft(samples[-40_000:-8_000], axis=0)).argmax(axis=0).tolist() == [440, 1000]
    assert audio_info(path) == (len(samples), 32_000, 2)
    assert len(load_audio(path.read_bytes()).samples) == len(samples)


@pytest.mark.parametrize(
    ("name", "codec", "piped"),
    [("a.m4a", "aac", False), ("a.m4a", "alac", False), ("a.flac", "flac", True), ("a.wav", "pcm_s16le", True)],
)
def test_m4a_and_piped_files_are_read_whole(tmp_path, name, codec, piped):
    assert_whole(encoded(tmp_path / name, codec, piped=piped))


def test_an_mp3_without_a_length_header_is_read_whole(tmp_path):
    file = io.BytesIO()
    samples = stereo()
    samples[:4000] += 0.4 * np.random.default_rng(0).uniform(-1, 1, (4000, 2))  # so that the first frames are large
    soundfile.write(file, samples, 32_000, format="MP3", bitrate_mode="VARIABLE", compression_level=0.4)
    with av.open(io.BytesIO(file.getvalue())) as container:
        (tmp_path / "a.mp3").write_bytes(b"".join(map(bytes, container.demux())))
    assert soundfile.info(tmp_path / "a.mp3").frames < 50_000
    assert_whole(tmp_path / "a.mp3")
    assert plain_format((tmp_path / "a.mp3").read_bytes()) is None
    assert plain_format(file.getvalue()) == ("MP3", "MPEG_LAYER_III")


def test_joined_mp3_files_are_read_whole_at_the_first_rate(tmp_path):
    write_audio(tmp_path / "a.mp3", stereo(), 32_000)
    write_audio(tmp_path / "b.mp3", stereo(22_050)[:, 0], 22_050)
    samples, rate = load_audio((tmp_path / "a.mp3").read_bytes() + (tmp_path / "b.mp3").read_bytes())
    assert rate == 32_000 and len(samples) == pytest.approx(128_000, abs=4_000)
    assert np.abs(np.fft.rfft(samples[-40_000:-8_000], axis=0)).argmax(axis=0).tolist() == [440, 440]


def test_an_mp3_beside_an_appledouble_file_is_read(tmp_path):
    write_audio(tmp_path / "a.mp3", stereo(), 32_000)
    (tmp_path / "._a.mp3").write_bytes(b"\0\5\x16\7\0\2\0\0Mac OS X".ljust(4096, b"\0"))
    assert_whole(tmp_path / "a.mp3")


@pytest.mark.parametrize("size", [0, 1_000_000_000, 2_000_000_000, 0xFFFFFFFF])
def test_a_placeholder_for_a_wav_files_size_is_passed_over(tmp_path, size):
    write_audio(tmp_path / "a.wav", stereo(), 32_000)
    data = (tmp_path / "a.wav").read_bytes()
    (tmp_path / "a.wav").write_bytes(data[:40] + size.to_bytes(4, "little") + data[44:])
    assert_whole(tmp_path / "a.wav")


def test_a_cut_m4a_file_and_a_playlist_are_refused(tmp_path):
    path = encoded(tmp_path / "a.m4a", "aac")
    (tmp_path / "list.m4a").write_text("ffconcat version 1.0\nfile a.m4a\n")
    (tmp_path / "cut.m4a").write_bytes(path.read_bytes()[:9000])
    for name in ("list.m4a", "cut.m4a"):
        with pytest.raises(InputError, match=f"{name}: not readable"):
            load_audio(tmp_path / name)
