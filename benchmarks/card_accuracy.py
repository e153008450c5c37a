"""Errors of the measured card fields against independent truth.

Usage: python benchmarks/card_accuracy.py LOUDNESS_FOLDER RECORDINGS_FOLDER [--music TABLE]

The first folder has expected.csv (file, integrated_lufs); the second has notes.csv (path, midi, measured_f0_hz) and a
manifest.csv whose music has a bpm where it is known.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from mixlab.io.audio import load_audio
from mixlab.scenes import synthetic
from mixlab.scenes.describing import describe


def excerpts(audio):
    samples, rate = load_audio(audio, mono=True)
    if len(samples) < 10 * rate:
        return [(samples, rate)]
    return [
        (samples[start * rate : (start + 10) * rate], rate)
        for start in (0, 5, 10)
        if len(samples) >= (start + 9.5) * rate
    ]


def report_tempo(name, truths_and_audio):
    rows = [(bpm, describe(audio, "music")["tempo"]) for bpm, audio in truths_and_audio]
    ratios = np.array([found[0] / bpm if isinstance(found, list) else np.nan for bpm, found in rows])
    exact = np.abs(ratios - 1) <= 0.04
    octave = (np.abs(ratios * 2 - 1) <= 0.04) | (np.abs(ratios / 2 - 1) <= 0.04)
    is_given = np.array([found is not None for _, found in rows])
    counts = f"{exact.sum()} within 4%, {octave.sum()} half or double, {np.isnan(ratios[is_given]).sum()} no tempo"
    print(f"tempo, {name}: of {len(rows)}, {is_given.sum()} given: {counts}")
    print("  misses (true, found):", [row for row, miss in zip(rows, is_given & ~exact, strict=True) if miss])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loudness", type=Path)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--music", type=Path, help="a table of further recordings: path, bpm, source")
    loudness, recordings, music = vars(parser.parse_args()).values()
    for row in pd.read_csv(loudness / "expected.csv").itertuples():
        error = describe(loudness / row.file)["integrated_lufs"] - row.integrated_lufs
        print(f"loudness, {row.file}: {error:+.2f} LU")

    notes = pd.read_csv(recordings / "notes.csv")
    found = np.array(
        [np.median([hz for *_, hz in describe(recordings / path)["median_f0_hz"]]) for path in notes["path"]]
    )
    cents = np.abs(1200 * np.log2(found / (440 * 2 ** ((notes["midi"] - 69) / 12))))
    print(
        f"pitch, {len(notes)} notes against their MIDI key: median {cents.median():.1f} cents, worst {cents.max():.1f}"
    )

    manifest = pd.read_csv(recordings / "manifest.csv")
    known = manifest.dropna(subset="bpm")
    report_tempo(
        "real excerpts", [(row.bpm, part) for row in known.itertuples() for part in excerpts(recordings / row.path)]
    )
    for source, rows in pd.read_csv(music).groupby("source") if music else ():
        report_tempo(
            source, [(row.bpm, part) for row in rows.itertuples() for part in excerpts(music.parent / row.path)]
        )
    tracks = [(synthetic.track_bpm(n), synthetic.synthesize(f"music/{n}/0")) for n in range(synthetic.N_TRACKS)]
    report_tempo("synthetic tracks", [track for track in tracks if track[0]])
    beatless = {
        "synthetic pads": [audio for bpm, audio in tracks if not bpm],
        "rain, waves and fire": [
            recordings / p for p in manifest["path"][manifest["label"].isin(["Rain", "Waves, surf", "Crackle"])]
        ],
        "speech": [recordings / p for p in manifest["path"][manifest["type"] == "speech"]],
    }
    for name, clips in beatless.items():
        tempi = [tempo for clip in clips if (tempo := describe(clip, "music")["tempo"])]
        print(f"no tempo, {name}: of {len(clips)}, {len(tempi)} given, {tempi.count('no tempo')} right")


if __name__ == "__main__":
    main()
