"""Fundamental frequency by YIN (de Cheveigné and Kawahara 2002), over all frames at once."""

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

SPEECH_RANGE_HZ = (60.0, 500.0)
WIDE_RANGE_HZ = (50.0, 2000.0)
_RATE = 16_000
_WINDOW, _HOP = 512, 256
_DIP = 0.1  # a period's dip may lie this far above the deepest, which is often at a multiple of the period
_VOICED = 0.25  # the deepest dip of a voiced frame
_MIN_FRAMES = 3
_BLOCK = 2048  # frames at a time, so that long recordings fit in memory


def median_f0(samples: np.ndarray, rate: int, range_hz: tuple[float, float]) -> float | None:
    """The median pitch of a mono signal's voiced frames in Hz, or None if it has fewer than three."""
    samples = soxr.resample(samples, rate, _RATE)
    shortest, longest = int(_RATE / range_hz[1]), int(_RATE / range_hz[0]) + 1
    if len(samples) < _WINDOW + longest:
        return None
    frames = sliding_window_view(samples, _WINDOW + longest)[::_HOP]
    power = np.einsum("ij,ij->i", frames, frames)
    loud = np.flatnonzero(power > power.max() * 1e-3)
    found = [_periods(frames[loud[i : i + _BLOCK]], shortest, longest) for i in range(0, len(loud), _BLOCK)]
    periods = np.concatenate([[], *found])
    return float(_RATE / np.median(periods)) if len(periods) >= _MIN_FRAMES else None


def _periods(frames: np.ndarray, shortest: int, longest: int) -> np.ndarray:
    """The period of each voiced frame, in samples."""
    size = fft.next_fast_len(frames.shape[1], real=True)
    product = fft.irfft(fft.rfft(frames, size) * fft.rfft(frames[:, :_WINDOW], size).conj(), size)[:, : longest + 1]
    energy = np.pad(np.cumsum(frames**2, axis=1), ((0, 0), (1, 0)))
    energy = energy[:, _WINDOW:] - energy[:, : longest + 1]
    difference = np.maximum(energy[:, :1] + energy - 2 * product, 1e-20)  # the paper's equation 7
    normalised = difference * np.arange(longest + 1) / np.cumsum(difference, axis=1)  # equation 8
    before, middle, after = (normalised[:, shortest + k : longest + k] for k in (-1, 0, 1))
    dips = np.where((middle < before) & (middle <= after), middle, np.inf)
    deepest = dips.min(axis=1)
    rows = np.flatnonzero(deepest < _VOICED)
    lag = shortest + np.argmax(dips[rows] <= deepest[rows, None] + _DIP, axis=1)
    left, centre, right = (difference[rows, lag + k] for k in (-1, 0, 1))
    return lag + np.clip(0.5 * (left - right) / np.maximum(left - 2 * centre + right, 1e-20), -1, 1)
