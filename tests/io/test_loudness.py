import numpy as np
import pandas as pd
import pytest

from mixlab.io.audio import load_audio
from mixlab.io.errors import InputError
from mixlab.io.loudness import integrated_loudness, loudness_gain


def tone(seconds, amplitude=0.1):
    return amplitude * np.sin(2 * np.pi * 1000 * np.arange(round(seconds * 16_000)) / 16_000)


@pytest.mark.parametrize("seconds", [0.01, 0.1, 0.25, 0.4, 3])
def test_short_clips_are_repeated_not_padded(seconds):
    assert integrated_loudness(tone(seconds), 16_000) == pytest.approx(-23.08, abs=0.02)


def test_silence_and_low_rates_are_refused_by_name():
    with pytest.raises(InputError, match=r"^dog: .*silent"):
        loudness_gain(np.zeros(16_000), 16_000, -23, name="dog")
    with pytest.raises(InputError, match=r"^dog: .*at least 8,000 Hz"):
        integrated_loudness(tone(1), 2000, name="dog")
    assert integrated_loudness(np.zeros(16_000), 16_000, allow_silence=True) == -np.inf


def test_the_gain_holds_when_blocks_cross_the_absolute_gate():
    samples = np.r_[tone(2, 7e-4), tone(2, 3.5e-4)]  # -66 and -72 LUFS
    gain = loudness_gain(samples, 16_000, -23)
    assert integrated_loudness(samples * gain, 16_000) == pytest.approx(-23, abs=0.01)


def test_compliance_signals(shared):
    folder = shared / "data" / "loudness"
    for row in pd.read_csv(folder / "expected.csv").itertuples():
        assert integrated_loudness(*load_audio(folder / row.file)) == pytest.approx(row.integrated_lufs, abs=0.1)
