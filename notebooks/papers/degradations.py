"""Known kinds of damage, to check that an embedding hears them, and synthetic clips to try it on."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import signal

from mixlab.io.audio import Audio, load_audio
from mixlab.io.errors import InputError, require_choice

# From mild to strong: signal-to-noise ratio in dB, clipping level in dB below the peak, and cut-off in Hz.
DEGRADATIONS = {"noise": (20, 0), "clipping": (20, 40), "low-pass": (2000, 500)}
_UNITS = {"noise": "dB SNR", "clipping": "dB below peak", "low-pass": "Hz"}
_DEMO_RATE = 16_000


def degrade(clip: Any, kind: str, amount: float, *, seed: int = 0) -> Audio:
    """Damage a clip and restore its RMS level, so that level alone cannot tell the two apart.

    Parameters
    ----------
    clip
        Anything that `load_audio` takes; it is mixed to mono.
    kind : {"noise", "clipping", "low-pass"}
        White noise, hard clipping, or an eighth-order Butterworth filter.
    amount : float
        The signal-to-noise ratio in dB, the clipping level in dB below the peak, or the cut-off in Hz.
    seed : int
        Seed of the noise.
    """
    require_choice("the degradation", kind, tuple(DEGRADATIONS))
    samples, rate = load_audio(clip, mono=True)
    level = np.sqrt(np.mean(samples.astype(float) ** 2))
    if kind == "noise":
        damaged = samples + np.random.default_rng(seed).standard_normal(len(samples)) * level * 10 ** (-amount / 20)
    elif kind == "clipping":
        ceiling = np.abs(samples).max() * 10 ** (-amount / 20)
        damaged = np.clip(samples, -ceiling, ceiling)
    elif 0 < amount < rate / 2:
        damaged = signal.sosfilt(signal.butter(8, amount, fs=rate, output="sos"), samples)
    else:
        raise InputError(f"the cut-off must lie between 0 and {rate / 2:g} Hz, not at {amount}")
    gain = level / np.sqrt(np.mean(damaged.astype(float) ** 2)) if level else 0.0
    return Audio((damaged * gain).astype(np.float32), rate)


def degraded_sets(
    clips: Mapping[str, Any], *, n_clips: int | None = None, seconds: float = 10.0, seed: int = 0
) -> dict[str, dict[str, Audio]]:
    """Split named clips into two random halves, and damage the second in each of the `DEGRADATIONS`.

    Each half has `n_clips` clips, of which the first `seconds` are kept, in mono at 16 kHz. The result maps
    ``"reference"``, ``"other half"`` and labels such as ``"noise 20 dB SNR"`` to named clips.
    """
    names = [str(name) for name in np.random.default_rng(seed).permutation(list(clips))]
    size = min(n_clips or len(names), len(names) // 2)

    def start_of(name: str) -> Audio:
        samples, rate = load_audio(clips[name], rate=_DEMO_RATE, mono=True)
        return Audio(samples[: round(seconds * rate)].copy(), rate)

    reference, half = ({name: start_of(name) for name in names[first::2][:size]} for first in (0, 1))
    sets = {"reference": reference, "other half": half}
    for kind, amounts in DEGRADATIONS.items():
        for amount in amounts:
            sets[f"{kind} {amount} {_UNITS[kind]}"] = {
                name: degrade(clip, kind, amount, seed=seed + i) for i, (name, clip) in enumerate(half.items())
            }
    return sets


def demo_clips(n_clips: int, *, seed: int = 0) -> dict[str, Audio]:
    """Synthetic plucked tones over a faint hiss, half a second each, of random pitch, brightness and decay."""
    rng = np.random.default_rng(seed)
    time = np.arange(_DEMO_RATE // 2) / _DEMO_RATE
    harmonics = np.arange(1, 16)[:, None]
    clips = {}
    for number in range(n_clips):
        pitch, slope, decay = rng.uniform([110, 0.8, 2], [440, 1.6, 10])
        tone = (np.sin(2 * np.pi * pitch * harmonics * time) / harmonics**slope).sum(axis=0) * np.exp(-decay * time)
        samples = 0.2 * tone + 0.001 * rng.standard_normal(len(time))
        clips[f"tone-{number}"] = Audio(samples.astype(np.float32), _DEMO_RATE)
    return clips


def band_levels(samples: np.ndarray, rate: int) -> np.ndarray:
    """A stand-in embedder that needs no model: frames of the level, in bels, of 12 bands from 100 Hz up."""
    frames = np.pad(samples, (0, -len(samples) % 512)).reshape(-1, 512) * np.hanning(512)
    edges = np.geomspace(100, rate / 2, 13)[:-1] * 512 / rate
    return np.log10(np.add.reduceat(np.abs(np.fft.rfft(frames)) ** 2, edges.astype(int), axis=1) + 1e-6)
