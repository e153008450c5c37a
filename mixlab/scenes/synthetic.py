"""The built-in library: synthetic voices, music and effects, each made from its name alone.

The voices babble in vowels and hisses and say no words. Nothing here is a recording.
"""

import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import fft, signal

RATE = 24_000
VERSION = 1
NOISE_SECONDS = 60
N_VOICES, N_UTTERANCES, N_TRACKS, N_TAKES = 24, 5, 36, 8

_VOWELS = np.array([[730, 1090, 2440], [270, 2290, 3010], [530, 1840, 2480], [570, 840, 2410], [300, 870, 2240]])
# genre, instruments, range of BPM (None: no beat)
_STYLES = (
    ("Techno", ("drum machine", "synthesizer"), (122, 138)),
    ("Folk", ("guitar",), (76, 112)),
    ("Ambient", ("synthesizer",), None),
    ("Hip-Hop", ("drum machine", "bass guitar"), (78, 98)),
    ("Rock", ("drum machine", "electric guitar", "bass guitar"), (104, 156)),
    ("Minimalism", ("marimba",), (84, 150)),
)
# Each partial's strength, and the decay per second.
_TIMBRES = {
    "synthesizer": (1 / np.arange(1, 13), 5.0),
    "guitar": (1 / np.arange(1, 9) ** 1.5, 4.0),
    "electric guitar": (1 / np.arange(1, 17) ** 0.6, 3.0),
    "bass guitar": (np.array([1, 0.5, 0.2]), 3.0),
    "marimba": (np.array([1, 0, 0, 0.4, 0, 0, 0, 0, 0, 0.1]), 11.0),
}

Generator = np.random.Generator


def _times(seconds: float) -> np.ndarray:
    return np.arange(round(seconds * RATE)) / RATE


def _noise(rng: Generator, seconds: float, low: float, high: float) -> np.ndarray:
    n = round(seconds * RATE)
    size = fft.next_fast_len(n, real=True)
    hz = fft.rfftfreq(size, 1 / RATE) + 1
    noise = fft.irfft(fft.rfft(rng.standard_normal(size)) / np.sqrt(1 + (low / hz) ** 4 + (hz / high) ** 4), size)[:n]
    return noise / noise.std()


def _tone(hz: np.ndarray, partials: Any = (1.0,)) -> np.ndarray:
    """A tone that follows a frequency curve, read from one cycle of its waveform."""
    below_nyquist = partials[: max(1, int(RATE / 2 / hz.max()))]
    wave = fft.irfft(-2048j * np.array([0, *below_nyquist]), 4096)
    return wave[(np.cumsum(hz) * 4096 / RATE).astype(np.int64) & 4095]


def _ring(rng: Generator, seconds: float, hz: Any, decay: float) -> np.ndarray:
    t = _times(seconds)
    modes = [np.sin(2 * np.pi * f * t) * np.exp(-decay * (1 + 0.3 * k) * t) / (1 + k) for k, f in enumerate(hz)]
    return np.sum(modes, axis=0) + 0.3 * rng.standard_normal(len(t)) * np.exp(-400 * t)


def _arch(sound: np.ndarray, power: float = 0.5) -> np.ndarray:
    return sound * np.sin(np.pi * (np.arange(len(sound)) + 0.5) / len(sound)) ** power


def _decay(sound: np.ndarray, per_second: float) -> np.ndarray:
    return sound * np.exp(-per_second * np.arange(len(sound)) / RATE)


def _repeat(sound: np.ndarray, times: int, period: float) -> np.ndarray:
    return np.tile(np.pad(sound, (0, max(0, round(period * RATE) - len(sound)))), times)


def _wave(seconds: float, hz: float) -> np.ndarray:
    return np.sin(2 * np.pi * hz * _times(seconds))


def _glide(seconds: float, start: float, end: float) -> np.ndarray:
    return start * np.exp(np.log(end / start) / seconds * _times(seconds))


_BUZZ = 1 / np.arange(1, 25)

# class -> object, action, plurality, and the sound, given a generator and the take's size `k` (about 1).
_EFFECTS: dict[str, tuple[str, str, str, Callable[[Generator, float], np.ndarray]]] = {
    "Alarm": ("alarm", "ringing", "one", lambda r, k: _repeat(_tone(_glide(0.25, 700 * k, 1300 * k), _BUZZ), 9, 0.3)),
    "Bark": ("dog", "barking", "one",
             lambda r, k: _repeat(_arch(_tone(_glide(0.2, 520 * k, 260 * k), _BUZZ) + 0.3 * _noise(r, 0.2, 500, 1800)),
                                  3, 0.55 * k)),
    "Beep, bleep": ("device", "beeping", "one", lambda r, k: _repeat(_arch(_wave(0.18, 1900 * k), 0.1), 3, 0.6 * k)),
    "Bell": ("bell", "ringing", "one", lambda r, k: _ring(r, 2.5, np.array([1, 2, 2.4, 3, 4.2, 5.4]) * 420 * k, 1.6)),
    "Chirp, tweet": ("bird", "chirping", "one",
                     lambda r, k: _repeat(_arch(_tone(_glide(0.09, 2800 * k, r.uniform(4200, 6000)))), 6, 0.17 * k)),
    "Clapping": ("hands", "clapping", "one",
                 lambda r, k: _repeat(_decay(_noise(r, 0.12, 900 * k, 3500 * k), 45), 7, 0.3 * k)),
    "Cricket": ("cricket", "chirping", "one",
                lambda r, k: _repeat(_arch(_wave(0.2, 4600 * k) * _wave(0.2, 15) ** 2), 8, 0.4)),
    "Engine": ("engine", "running", "one",
               lambda r, k: _tone(45 * k * (1 + 0.06 * _wave(4, 0.5)), _BUZZ) + 0.2 * _noise(r, 4, 80, 900)),
    "Explosion": ("explosive", "exploding", "one", lambda r, k: _decay(_noise(r, 2, 30, 300 * k), 2.2 * k)),
    "Helicopter": ("helicopter", "flying", "one",
                   lambda r, k: _noise(r, 4, 60, 700 * k) * (0.15 + _wave(4, 6 * k) ** 6)),
    "Knock": ("door", "knocking", "one",
              lambda r, k: _repeat(_ring(r, 0.16, np.array([170, 390, 820]) * k, 32), 3, 0.22 * k)),
    "Rain": ("rain", "falling", "none",
             lambda r, k: _noise(r, 4, 1500 * k, 9000) * (0.5 + 0.3 * np.abs(_noise(r, 4, 20, 200)))),
    "Shatter": ("glass", "breaking", "one",
                lambda r, k: _ring(r, 0.9, r.uniform(2500, 9000, 9), 4) + _decay(_noise(r, 0.9, 3000, 10000), 9 * k)),
    "Siren": ("siren", "wailing", "one", lambda r, k: _tone(850 * k * (1 + 0.3 * _wave(4, 0.5)), (1, 0, 0.3, 0, 0.1))),
    "Tick-tock": ("clock", "ticking", "one",
                  lambda r, k: _repeat(_ring(r, 0.08, np.array([2100, 3700]) * k, 70), 6, 0.5)),
    "Walk, footsteps": ("feet", "walking", "one",
                        lambda r, k: _repeat(_decay(_noise(r, 0.2, 90, 1100 * k), 22), 6, 0.55 * k)),
    "Whoosh, swoosh, swish": ("air", "rushing", "one", lambda r, k: _arch(_noise(r, 0.8 * k, 500 * k, 2500 * k), 3)),
    "Wind": ("wind", "blowing", "none", lambda r, k: _noise(r, 4, 150 * k, 500 * k) * (1 + 0.5 * _wave(4, 0.4 * k))),
}  # fmt: skip


def catalogue() -> Iterator[dict[str, Any]]:
    """The library's manifest rows."""
    for voice in range(N_VOICES):
        label = ("Male speech, man speaking", "Female speech, woman speaking")[voice % 2]
        for take in range(N_UTTERANCES):
            yield {"path": f"speech/{voice}/{take}", "type": "speech", "label": label, "speaker": f"voice {voice}"}
    for track in range(N_TRACKS):
        genre, instruments, _ = _STYLES[track % len(_STYLES)]
        fields = {"genre": genre, "instruments": ";".join(instruments), "bpm": track_bpm(track)}
        yield {"path": f"music/{track}/0", "type": "music", "label": "Music", **fields}
    for label, (thing, action, plurality, _) in _EFFECTS.items():
        fields = {"sounding_object": thing, "sounding_action": action, "plurality": plurality}
        for take in range(N_TAKES):
            yield {"path": f"sfx/{label}/{take}", "type": "sfx", "label": label, **fields}


def synthesize(path: str) -> tuple[np.ndarray, int]:
    """The samples and rate of one row of `catalogue`."""
    kind, name, take = path.split("/")
    rng = np.random.default_rng(zlib.crc32(path.encode()))
    if kind == "background":  # pink noise
        hz = np.fft.rfftfreq(NOISE_SECONDS * RATE, 1 / RATE)
        sound = np.fft.irfft(np.fft.rfft(rng.normal(size=NOISE_SECONDS * RATE)) * (hz >= 20) / np.sqrt(hz + 1))
    elif kind == "speech":
        sound = _utterance(rng, int(name), 0.9 + 0.8 * int(take))
    elif kind == "music":
        sound = _track(rng, int(name))
    else:
        sound = _EFFECTS[name][3](rng, rng.uniform(0.78, 1.28))
    return (0.5 * sound / np.abs(sound).max()).astype(np.float32), RATE


def voice_hz(voice: int) -> float:
    """The pitch around which a voice moves."""
    return (88, 170)[voice % 2] * 1.6 ** (voice / N_VOICES)


def track_bpm(track: int) -> int | None:
    """The tempo of a track, or None if it has no beat."""
    bounds = _STYLES[track % len(_STYLES)][2]
    return bounds and int(np.random.default_rng(track).integers(*bounds))


def _utterance(rng: Generator, voice: int, seconds: float) -> np.ndarray:
    parts: list[np.ndarray] = []
    while (so_far := sum(map(len, parts)) / RATE) < seconds:
        if rng.random() < 0.45:
            parts.append(0.12 * _arch(_noise(rng, rng.uniform(0.04, 0.1), rng.uniform(1500, 5000), 9000)))
        hz = voice_hz(voice) * (1.08 - 0.16 * so_far / seconds) * rng.uniform(0.95, 1.05, 2)
        vowel = _tone(_glide(rng.uniform(0.11, 0.26), *hz), 1 / np.arange(1, 41))
        shaped = 0.15 * vowel
        for formant, strength in zip(_VOWELS[rng.integers(len(_VOWELS))], (1, 1.2, 0.9), strict=True):
            shaped += strength * signal.lfilter(*signal.iirpeak(formant * (1, 1.16)[voice % 2], 7, RATE), vowel)
        parts.append(_arch(shaped / shaped.std()) * rng.uniform(0.6, 1))
        parts.append(np.zeros(round(RATE * rng.choice([0.0, 0.02, 0.12]))))
    return np.concatenate(parts)


def _track(rng: Generator, track: int, seconds: float = 11.0) -> np.ndarray:
    instruments, bpm = _STYLES[track % len(_STYLES)][1], track_bpm(track)
    scale = 110 * 2 ** ((rng.integers(12) + np.array([0, (3, 4)[rng.integers(2)], 7, 12, 14, 19])) / 12)
    t = _times(seconds)
    if bpm is None:
        swells = [1.2 + np.sin(2 * np.pi * rng.uniform(0.05, 0.2) * t + rng.uniform(0, 6)) for _ in range(3)]
        return np.sum([_tone(np.full(len(t), hz), _BUZZ[:6]) * s for hz, s in zip(scale, swells, strict=False)], axis=0)
    # Each voice: a sound for every half beat of a two-bar loop, or None.
    voices: list[list[np.ndarray | None]] = []
    for instrument in instruments:
        if instrument == "drum machine":
            kick, hat = _decay(_tone(_glide(0.2, 130, 45)), 14) * 2, _decay(_noise(rng, 0.06, 6000, 11000), 70) * 0.12
            snare = _decay(_noise(rng, 0.2, 300, 6000), 24) * 0.6 + 0.6 * kick
            voices.append([kick, hat, snare, hat] * 4)
            continue
        partials, decay = _TIMBRES[instrument]
        octave = 0.5 if instrument == "bass guitar" else 2
        notes = [_decay(_tone(_glide(0.8, hz * octave, hz * octave), partials), decay) for hz in scale]
        notes = [note * np.minimum(1, np.arange(len(note))[::-1] / 2000) for note in notes]
        chosen = [notes[i] for i in rng.integers(len(notes), size=16)]
        voices.append(
            [0.6 * n if i % 2 == 0 else 0.15 * n if rng.random() < 0.3 else None for i, n in enumerate(chosen)]
        )
    music = np.zeros(len(t) + RATE)
    for step in range(int(seconds * bpm / 30)):
        at = round(step * 30 / bpm * RATE)
        for sound in (voice[step % 16] for voice in voices):
            if sound is not None:
                music[at : at + len(sound)] += sound
    return music[: len(t)]
