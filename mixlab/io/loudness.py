"""Integrated loudness (ITU-R BS.1770-4), measured by pyloudnorm."""

import math

import numpy as np

from mixlab.io.audio import load_audio
from mixlab.io.errors import InputError

BLOCK_SECONDS = 0.4  # the standard's gating block; a shorter clip is repeated
MIN_RATE = 8_000  # the weighting filter's shelf lies at 1.5 kHz and is unstable near the Nyquist frequency
MAX_LOUDNESS_CHANNELS = 5  # left, right, centre and two surrounds
_MAX_CORRECTIONS = 8
_TOLERANCE_LU = 0.001


def integrated_loudness(samples: np.ndarray, rate: int, *, name: object = None, allow_silence: bool = False) -> float:
    """Measure a clip's gated loudness, in LUFS.

    A clip under `BLOCK_SECONDS` is repeated until it fills a block, since padding it with silence would lower the
    reading.

    Parameters
    ----------
    samples : ndarray
        Shaped (frames,) or (frames, channels), with full scale at 1.
    rate : int
        In Hz, from 8,000 up.
    name : optional
        What to call the clip in messages.
    allow_silence : bool
        Return minus infinity, instead of refusing, when no block passes the gate at -70 LUFS.
    """
    import pyloudnorm

    samples, rate = load_audio((samples, rate), name=name)
    if rate < MIN_RATE:
        raise InputError(f"loudness needs a rate of at least {MIN_RATE:,} Hz, not {rate:,} Hz", name)
    if samples.shape[1] > MAX_LOUDNESS_CHANNELS:
        raise InputError(f"loudness takes up to {MAX_LOUDNESS_CHANNELS} channels, not {samples.shape[1]}", name)
    repeats = math.ceil(math.ceil(BLOCK_SECONDS * rate) / len(samples))
    lufs = float(pyloudnorm.Meter(rate).integrated_loudness(np.tile(samples.astype(float), (repeats, 1))))
    if math.isfinite(lufs):
        return lufs
    if allow_silence:
        return -math.inf
    raise InputError("the audio is silent (under -70 LUFS throughout), so it has no loudness", name)


def loudness_gain(samples: np.ndarray, rate: int, target: float, *, name: object = None) -> float:
    """The factor that brings a clip to `target` LUFS. The other arguments are those of `integrated_loudness`.

    A gain moves blocks across the gate at -70 LUFS, so the clip is measured again until the reading holds.
    """
    if not -70 < target < math.inf:
        raise InputError(f"the target loudness must lie above -70 LUFS, not at {target}", name)
    samples, rate = load_audio((samples, rate), name=name)
    gain = 1.0
    for _ in range(_MAX_CORRECTIONS):
        shortfall = target - integrated_loudness(samples * gain, rate, name=name)
        gain *= 10 ** (shortfall / 20)
        if abs(shortfall) < _TOLERANCE_LU:
            break
    return gain
