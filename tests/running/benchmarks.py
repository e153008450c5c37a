"""Tiny benchmarks of tones, in which an item's pitch tells which it is."""

import json

import numpy as np
import soundfile

RATE = 16_000


def write_tone(path, hz, seconds=0.5, rate=RATE, channels=1, subtype=None):
    tone = 0.2 * np.sin(2 * np.pi * hz * np.arange(round(seconds * rate)) / rate)
    soundfile.write(path, np.tile(tone[:, None], channels), rate, subtype)


def pitch_of(samples, rate):
    """The frequency of a tone, or "silence" or "noise"."""
    spectrum = np.abs(np.fft.rfft(np.reshape(samples, (len(samples), -1))[:, 0])) ** 2
    if not spectrum.any():
        return "silence"
    return round(spectrum.argmax() * rate / len(samples)) if spectrum.max() > 0.3 * spectrum.sum() else "noise"


def read_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_scenes(folder, n, seconds=1.0, rate=RATE):
    """Scene i is a tone of 200 + 10 i Hz, with speech and a beep, whose stems are 1,000 and 2,000 Hz higher."""
    rows = []
    for i in range(n):
        for name, offset in (("mix", 0), ("speech", 1000), ("beep", 2000)):
            write_tone(folder / f"{name}{i}.wav", 200 + 10 * i + offset, seconds, rate)
        sources = [
            {"type": "speech", "label": "Male speech", "spans": [speech_span(200 + 10 * i)], "stem": f"speech{i}.wav"},
            {"type": "sfx", "label": "Beep", "spans": [[0.0, 0.3]], "stem": f"beep{i}.wav"},
        ]
        loud = {"loudness": {"label": "Loud", "index": 4}}
        cards = {"speech": loud, "sfx": [{"class": "Beep", **loud}]}
        rows.append({"eid": f"s{i}", "audio": f"mix{i}.wav", "duration": seconds, "sources": sources, "cards": cards})
    return write_rows(folder / "scenes.jsonl", rows)


def speech_span(hz):
    start = hz // 10 % 8 / 10
    return [start, round(start + 0.2, 1)]


def describe(prompt, hz):
    """A perfect answer about the scene with this pitch."""
    if "inventory" not in prompt:
        return '{"loudness": [[-18, "Loud"]]}'
    start, end = speech_span(hz) if isinstance(hz, int) else (0.0, 0.2)
    return f"1. speech | a man | {start}-{end}\n2. sound effect | beep | 0-0.1\n3. sound effect | Beep | 0.1-0.3"


def write_questions(folder, media):
    """A question for each list of files. For a number n, n questions on tones of 200 + 10 i Hz, keyed by i."""
    if isinstance(media, int):
        for i in range(media):
            write_tone(folder / f"tone{i}.wav", 200 + 10 * i)
        media = [[f"tone{i}.wav"] for i in range(media)]
    options = ["red", "green", "blue"]
    rows = [
        {"id": f"q{i}", "question": "Which colour?", "options": options, "answer": options[i % 3], "audio": files}
        for i, files in enumerate(media)
    ]
    return write_rows(folder / "questions.jsonl", rows)


def colour_of(hz):
    return ["red", "green", "blue"][(hz - 200) // 10 % 3] if isinstance(hz, int) else "red"
