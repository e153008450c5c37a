"""CPU time of grading 100,000 replies, as a ratio to that of 10,000, measured in one run.

    python benchmarks/grading_scale.py [--cases ids texts answers] [--replies 10000]

The questions and replies are synthetic. The ratio should be at most 12.
"""

import argparse
import random
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import mixlab
from mixlab.io.files import write_jsonl

MAX_RATIO = 12
CASES = {
    "ids": "multiple choice, joined by id",
    "texts": "multiple choice, a shuffled lmms-eval log joined by the questions' text",
    "answers": "labels in CMI-Bench's layout, joined by audio file",
}
SOUNDS = ["piano", "guitar", "violin", "drums", "flute", "trumpet", "organ", "harp", "cello", "banjo", "oboe", "tuba"]


def write_case(folder: Path, case: str, n: int) -> tuple[Path, Path]:
    """Write a benchmark of `n` items and one system's replies."""
    rng = random.Random(0)
    items: list[dict[str, Any]] = []
    replies: list[dict[str, Any]] = []
    for number in range(n):
        options, audio = rng.sample(SOUNDS, 4), f"clips/{number}.wav"
        key, choice = rng.randrange(4), rng.randrange(4)
        question, reply = (
            f"Which sound starts at second {number}?",
            f"I hear {options[choice]}, so the answer is {'ABCD'[choice]}.",
        )
        if case == "answers":
            items.append({"instruction": "Name the sound.", "output": options[key], "audio_path": [f"data/{audio}"]})
            replies.append({"question": "Name the sound.", "response": reply, "correct_answer": options[key]})
            replies[-1]["audioid"] = f"../test/{audio}"
            continue
        items.append({"id": f"q{number}", "question": question, "choices": options, "answer": options[key]})
        items[-1] |= {"audio": audio, "category": options[0]}
        prompt = "\n".join([question, *(f"{letter}. {option}" for letter, option in zip("ABCD", options, strict=True))])
        logged = {"doc_id": number, "input": prompt, "target": "ABCD"[key], "filtered_resps": reply}
        replies.append({"id": f"q{number}", "reply": reply} if case == "ids" else logged)
    rng.shuffle(items)
    paths = folder / f"{case}-{n}-replies.jsonl", folder / f"{case}-{n}-items.jsonl"
    write_jsonl(paths[0], replies)
    write_jsonl(paths[1], items)
    return paths


def cpu_seconds(folder: Path, case: str, n: int) -> float:
    """From the files to the scores with their intervals, and for multiple choice the deaf score and the verdict."""
    replies, items = write_case(folder, case, n)
    start = time.process_time()
    if case == "answers":
        mixlab.summarize(mixlab.score_labels(mixlab.read_answers(replies, items)))
    else:
        mixlab.evaluate(items, replies=replies)
    return time.process_time() - start


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--replies", type=int, default=10_000, help="the smaller size")
    options, ratios = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as name:
        for case in options.cases:
            cpu_seconds(Path(name), case, 200)  # imports are not timed
            small, large = (cpu_seconds(Path(name), case, n) for n in (options.replies, 10 * options.replies))
            ratios.append(large / small)
            print(f"{CASES[case]}: {small:.1f} s and {large:.1f} s, ratio {ratios[-1]:.1f}", flush=True)
    return int(max(ratios) > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(main())
