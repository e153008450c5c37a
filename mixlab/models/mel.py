"""The one mel filter bank."""

import numpy as np


def mel_bank(hz: np.ndarray, lowest_hz: float, highest_hz: float, n_bands: int) -> np.ndarray:
    """Triangles of height 1, evenly spaced in mels from one centre to the other, shaped (frequencies, bands)."""
    mels = np.log1p(hz / 700)
    lowest, highest = np.log1p(np.array([lowest_hz, highest_hz]) / 700)
    centres, step = np.linspace(lowest, highest, n_bands, retstep=True)
    return np.asarray(np.maximum(0, 1 - np.abs(mels[:, None] - centres) / step))
