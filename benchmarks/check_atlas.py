"""Test the atlas's every `deaf` and every weak `listens` again, from the raw replies and with none of mixlab's code.

    python benchmarks/check_atlas.py ATLAS_FOLDER [reports/atlas/who-listens.recomputed.csv]

Replies are shuffled among the items that share a prompt. The parsers and scores are plainer than mixlab's on purpose,
so the drops agree only roughly. It exits with 1 if a `deaf` system listens here, at 5% over all of them together, if a
`listens` has a p-value above 0.05 here, or if it cannot check one.
"""

import csv
import json
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

LEVEL = 0.05
WEAK = 1e-3  # a listens with a larger p-value is checked
CMI_FILES = {
    **{"key": "GS_key", "genre": "GTZAN", "instrument": "Nsynth_instrument", "pitch": "Nsynth_pitch"},
    **{"vocal-technique": "VocalSet_tech", "beats": "gtzan_beat", "downbeats": "gtzan_downbeat", "lyrics": "DSing"},
    **{"ballroom-beats": "ballroom_beat", "ballroom-downbeats": "ballroom_downbeat", "arousal": "EMO_arousal"},
    **{"technique": "Guzheng_Tech", "tags": "MTT", "mtg-top50": "MTG_top50tags", "mtg-genre": "MTG_genre"},
    **{"mtg-instrument": "MTG_instrument", "mtg-emotion": "MTG_emotion", "musiccaps": "MusicCaps", "sdd": "SDD"},
}
NUMBER = r"-?\d+(?:\.\d+)?"


class Item(NamedTuple):
    part: str  # tested alone too
    prompt: str
    clip: str  # repeated trials on one clip move together
    reply: str
    key: str


Scorer = Callable[[list[str], list[str]], np.ndarray]  # replies and keys -> the score of each pairing


def lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line.strip()]


def letter(reply: str) -> str:
    """The last capital that stands alone, a leading small one, or else the clip that the reply names first."""
    if found := re.findall(r"(?<![A-Za-z])([A-D])(?![A-Za-z]| [a-z])", reply) or re.findall(r"^([a-d])(?:\.|$)", reply):
        return str(found[-1]).upper()
    return {"first": "A", "second": "B"}.get(next(iter(re.findall("first|second", reply)), ""), "")


def sonicbench(folder: Path, _task: str, system: str) -> Iterator[Item]:
    for path in sorted((folder / "sonicbench-replies/Results" / system).glob("*.jsonl")):
        for row in lines(path):
            # Only counting has its options in the prompt, and there the smaller number is more often the key.
            counts = [int(count) for count in re.findall(r"'[AB]' for (\d+)", row["prompt"])]
            prompt = path.stem + str(counts == sorted(counts))
            yield Item(
                path.stem.split("_")[0], prompt, row["audio_path"], letter(str(row["prediction"])), row["reference"]
            )


def sakura(folder: Path, track: str, system: str) -> Iterator[Item]:
    questions = {row["id"]: row for row in lines(folder / "sakura-replies" / track / "questions_as_asked.jsonl")}
    for row in lines(folder / "sakura-replies" / track / f"{system}.jsonl"):
        asked = questions[row["id"]]
        if reply := letter(row["raw_model_outputs"][0]):
            yield Item("", asked["question"] + asked["choices"], asked["audio_path"], reply, asked["true_letter"])


def muse(folder: Path, _task: str, system: str) -> Iterator[Item]:
    """Goes by the authors' own reading of each reply, and their key."""
    model, mode = system.split()
    for path in sorted((folder / "muse-replies").glob(f"*_{model}_CHAT_{mode}_*.log")):
        task = path.name.split(f"_{model}_")[0]
        for trial in path.read_text(encoding="utf-8").split("--- Question ")[1:]:
            read, marked = (re.search(f"{label}: (.*)", trial) for label in ("Parsed Final Answer", "Evaluation"))
            if read and marked and (marked[1].startswith("Correct") or "expected=" in marked[1]):
                key = marked[1].partition("expected=")[2].removesuffix(")") or read[1]
                yield Item(task, task, " ".join(re.findall(r"[^/]+\.wav", trial)[:2]), read[1], key)


def cmi(folder: Path, task: str, system: str) -> Iterator[Item]:
    text = (folder / "cmi-replies" / system / f"{system}_{CMI_FILES[task]}.jsonl").read_text(encoding="utf-8")
    for row in json.loads(text):
        yield Item("", row["question"], row["audioid"], str(row["response"]), str(row["correct_answer"]))


def same(replies: list[str], keys: list[str]) -> np.ndarray:
    return np.equal.outer(np.array(replies, dtype=object), np.array(keys, dtype=object)).astype(float)


def first_label(replies: list[str], keys: list[str]) -> np.ndarray:
    """Whether the key is the first of the task's labels that the reply names."""
    replies, keys = ([re.sub(r"[-_ ]+", " ", text.lower()) for text in texts] for texts in (replies, keys))
    labels = "|".join(re.escape(key).replace(r"\ ", " ?") for key in sorted(set(keys), key=len, reverse=True))
    named = [next(iter(re.findall(rf"\b(?:{labels})\b", reply)), "") for reply in replies]
    return same(*([text.replace(" ", "") for text in texts] for texts in (named, keys)))


def same_key(replies: list[str], keys: list[str]) -> np.ndarray:
    def read(text: str) -> str:
        found = re.search(r"\b([a-g])([b#]?) ?(maj|min)", text.lower().replace(" flat", "b").replace(" sharp", "#"))
        return (
            f"{('c d ef g a b'.index(found[1]) + {'b': -1, '#': 1}.get(found[2], 0)) % 12}{found[3]}" if found else ""
        )

    return same(list(map(read, replies)), list(map(read, keys)))


def correlation(replies: list[str], keys: list[str]) -> np.ndarray:
    """The mean over true pairings is Spearman's correlation of the first numbers, with unread replies in the middle."""

    def ranks(texts: list[str]) -> np.ndarray:
        values = np.array([float(next(iter(re.findall(NUMBER, text)), "nan")) for text in texts])
        centred = (values[:, None] > values).sum(axis=1) - (values[:, None] < values).sum(axis=1)
        return np.asarray(centred / (centred.std() or 1))

    return np.outer(ranks(replies), ranks(keys))


def beat_f(replies: list[str], keys: list[str]) -> np.ndarray:
    """The F-measure of times within 70 ms, on a grid of 10 ms over the first minute."""

    def grids(texts: list[str]) -> tuple[np.ndarray, np.ndarray]:
        beats = np.zeros((len(texts), 6000), dtype=np.float32)
        for row, text in zip(beats, texts, strict=True):
            row[[round(time * 100) for time in map(float, re.findall(NUMBER, text)) if 0 <= time < 59.9]] = 1
        return beats, np.array([np.convolve(row, np.ones(15), "same") > 0 for row in beats], dtype=np.float32)

    (said, near_said), (true, near_true) = grids(replies), grids(keys)
    hits = np.minimum(said @ near_true.T, near_said @ true.T)
    return np.asarray(2 * hits / np.add.outer(said.sum(axis=1), true.sum(axis=1)).clip(1))


def word_f(replies: list[str], keys: list[str]) -> np.ndarray:
    """The F-measure of the sets of words, among those that some key has."""
    said, true = ([set(re.findall("[a-z]+", text.lower())) for text in texts] for texts in (replies, keys))
    words = sorted(set().union(*said) & set().union(*true))
    a, b = (np.array([[word in text for word in words] for text in texts], dtype=np.float32) for texts in (said, true))
    return np.asarray(2 * a @ b.T / np.add.outer(a.sum(axis=1), list(map(len, true))).clip(1).astype(np.float32))


def scorer_of(benchmark: str, task: str) -> Scorer:
    if benchmark != "CMI-Bench":
        return same
    scorers: dict[str, Scorer] = {"key": same_key, "pitch": correlation, "arousal": correlation}
    scorers |= dict.fromkeys(("genre", "instrument", "vocal-technique"), first_label)
    return beat_f if "beats" in task else scorers.get(task, word_f)


def squares(items: list[Item], score: Scorer) -> dict[str, list[np.ndarray]]:
    """For each part and prompt, the mean score of every clip's replies against every clip's key."""
    groups: dict[tuple[str, str], dict[str, list[Item]]] = defaultdict(lambda: defaultdict(list))
    for item in items:
        groups[item.part, item.prompt][item.clip].append(item)
    parts = defaultdict(list)
    for (part, _), clips in groups.items():
        if len(clips) > 1:
            replies = [item.reply for trials in clips.values() for item in trials]
            scores = score(replies, [trials[0].key for trials in clips.values()])
            sizes = np.array([len(trials) for trials in clips.values()])
            parts[part].append(np.add.reduceat(scores, sizes.cumsum() - sizes) / sizes[:, None])
    return parts


def permutation_test(blocks: list[np.ndarray], rounds: int = 2_000) -> tuple[float, float]:
    """The drop, and the share of shuffles that score as well as the true pairing. A small share is measured again."""
    rng, own, shuffled = np.random.default_rng(0), sum(map(np.trace, blocks)), np.zeros(rounds)
    for block in blocks:
        places = np.arange(len(block))
        for totals in shuffled.reshape(-1, 500):
            totals += block[rng.permuted(np.tile(places, (500, 1)), axis=1), places].sum(axis=1, dtype=float)
    p = (1 + (shuffled >= own - 1e-4).sum()) / (1 + rounds)
    if p < 0.002 and rounds == 2_000:
        return permutation_test(blocks, 50_000)
    others = sum((block.sum() - np.trace(block)) / (len(block) - 1) for block in blocks)
    return float((own - others) / sum(map(len, blocks))), float(p)


def listening(items: list[Item], score: Scorer) -> tuple[float, float, str]:
    """The drop on all items, and the least p-value with its place. All items get half of the level, as do the parts."""
    parts = squares(items, score)
    drop, p = permutation_test([block for blocks in parts.values() for block in blocks])
    if len(parts) == 1:
        return drop, p, "all"
    tests = [(2 * len(parts) * permutation_test(blocks)[1], part) for part, blocks in parts.items()]
    p, where = min([(2 * p, "all"), *tests])
    return drop, min(p, 1.0), where


def main(folder: str, table: str = "reports/atlas/who-listens.recomputed.csv") -> int:
    readers = {"SonicBench": sonicbench, "SAKURA": sakura, "MUSE": muse, "CMI-Bench": cmi}
    with open(table, encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    deaf = [row for row in rows if row["verdict"] == "deaf"]
    weak = [row for row in rows if row["verdict"] == "listens" and float(row["listens_p"]) > WEAK]
    n_faults = 0
    for row in deaf + weak:
        benchmark, task, system, verdict = (row[name] for name in ("benchmark", "task", "system", "verdict"))
        label = f"{verdict:8}{benchmark} {task}, {system}"
        items = list(readers[benchmark](Path(folder), task, system)) if benchmark in readers else []
        if not items:
            n_faults += 1
            print(f"{label}: NOT CHECKED, for want of replies")
            continue
        drop, p, where = listening(items, scorer_of(benchmark, task))
        is_wrong = p <= LEVEL / len(deaf) if verdict == "deaf" else p > LEVEL
        n_faults += is_wrong
        figures = f"drop {drop:+.3f} (atlas {float(row['drop']):+.3f}), p = {p:.2g} on {where}"
        print(f"{label:60}{figures}{'  CONTRADICTION' * is_wrong}", flush=True)
    print(f"{len(deaf)} deaf and {len(weak)} weak listens: {n_faults} contradicted or not checked.")
    return int(n_faults > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if 2 <= len(sys.argv) <= 3 else __doc__)
