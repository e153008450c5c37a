"""Which recordings can stand for a template's effect class (MixCards' Figure 9 and Table 7)."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mixlab.io.audio import Audio, load_audio
from mixlab.io.progress import progress
from mixlab.models.audio_tools import Detector, Ranker
from mixlab.scenes.library import Recording, locate
from mixlab.scenes.ontology import Ontology, name_key, synonyms
from mixlab.scenes.templates import Step, unite

KEPT_SHARE, MIN_KEPT = 0.5, 3  # of a class's crops, the best ranked stay
_MIN_CROP_SECONDS = 0.03

Pools = dict[str, list[Recording]]  # a template's class -> its candidates
Categories = Mapping[str, tuple[str, str]]  # a CatID, or a class's name key -> UCS category and subcategory


class Mapped(NamedTuple):
    """Each class's candidates, how they were found, and the counts of Table 7."""

    pools: Pools
    matches: dict[str, str]
    steps: list[Step]
    by_class: Pools  # the whole usable library, by its own labels


def map_classes(
    labels: Iterable[str], effects: Sequence[Recording], ontology: Ontology, ucs: Categories, ucs_map: Categories
) -> Mapped:
    """Find each class's candidates.

    The first rule that finds any wins: the ``same`` class, ``narrower`` ones, the ``ucs`` category, and last the
    ``broader`` class just above, unless that one only groups others. Otherwise the match is ``none``.
    """
    by_label, by_category = defaultdict(list), defaultdict(list)
    for effect in effects:
        names = (effect.ucs, effect.label, Path(effect.path).name.partition("_")[0].partition("-")[0])
        category = next((ucs[name] for name in names if name in ucs), ("", ""))
        if category[0] not in ("AMBIENCE", "ARCHIVED"):
            effect = replace(effect, label=" ".join(category).capitalize()) if effect.label in ucs else effect
            by_label[effect.label].append(effect)
            by_category[category].append(effect)
    ids = {label: ontology.find(label) for label in by_label}
    pools, matches = {}, {}
    for label in sorted(labels):
        wanted = ontology.find(label)
        # A class with several parents, such as Tap under Door and under Impact, need not belong to any one of them.
        parents = ontology.parents.get(wanted, [])
        parent = parents[0] if len(parents) == 1 and parents[0] not in ontology.abstract else None
        found = {
            "same": [by_label[name] for name in ids if _is_same(ontology, label, wanted, name, ids[name])],
            "narrower": [by_label[name] for name in ids if wanted in ontology.ancestors(ids[name])],
            "ucs": [group for category, group in by_category.items() if _in_category(label, category, ucs_map)],
            "broader": [by_label[name] for name in ids if ids[name] == parent],
        }
        matches[label] = next((rule for rule, groups in found.items() if groups), "none")
        pools[label] = [effect for group in found.get(matches[label], ()) for effect in group]
    steps = [
        Step("table-7", "Effect files", len(effects)),
        Step("table-7", "Ambience and archived removed", sum(map(len, by_label.values())) if ucs else None),
        Step("table-7", "Files that template classes map to", count_files(pools)),
    ]
    return Mapped(pools, matches, steps, dict(by_label))


def _is_same(ontology: Ontology, label: str, class_id: str, other: str, other_id: str) -> bool:
    if class_id in ontology.names and other_id in ontology.names:
        return class_id == other_id
    return name_key(label) in synonyms(other) or name_key(other) in synonyms(label)


def _in_category(label: str, category: tuple[str, str], ucs_map: Categories) -> bool:
    for key in synonyms(label):
        if key in ucs_map:
            return ucs_map[key] in (category, (category[0], ""))
    # A subcategory alone, such as Impact, says too little: it needs its category beside it.
    top, sub = map(name_key, category)
    return bool(top) and any(key in (one, f"{one} {sub}") for key in synonyms(label) for one in (top, top.rstrip("s")))


def count_files(pools: Pools) -> int:
    """The number of distinct recordings."""
    return len({effect.path for pool in pools.values() for effect in pool})


def _by_file(pools: Pools) -> dict[str, dict[str, Recording]]:
    asked: dict[str, dict[str, Recording]] = defaultdict(dict)
    for label, pool in pools.items():
        for effect in pool:
            asked[effect.path][label] = effect
    return asked


def detect_events(root: str, pools: Pools, detect: Detector) -> tuple[Pools, int]:
    """Keep the parts of crops in which the class is detected. Also counts the files with any detection."""
    kept: Pools = {label: [] for label in pools}
    detected = set()
    for path, effects in progress(_by_file(pools).items(), "Detecting events"):
        audio = load_audio(locate(root, path), mono=True)
        for label, effect in effects.items():
            spans = unite((float(start), float(end)) for start, end in detect(audio, label))
            if spans:
                detected.add(path)
            inside = ((round(max(a, c), 3), round(min(b, d), 3)) for a, b in effect.events for c, d in spans)
            if crops := tuple(crop for crop in inside if crop[1] - crop[0] >= _MIN_CROP_SECONDS):
                kept[label].append(replace(effect, events=crops))
    return kept, len(detected)


def rank_crops(root: str, pools: Pools, similarity: Ranker) -> Pools:
    """Keep the half of each class's crops, and at least three, that are most similar to its name."""
    scored = defaultdict(list)
    for path, effects in progress(_by_file(pools).items(), "Ranking effects"):
        samples, rate = load_audio(locate(root, path), mono=True)
        for crop in sorted({crop for effect in effects.values() for crop in effect.events}):
            labels = [label for label, effect in effects.items() if crop in effect.events]
            scores = similarity(Audio(samples[int(crop[0] * rate) : int(crop[1] * rate)], rate), labels)
            for label, score in zip(labels, scores, strict=True):
                scored[label].append((-score, path, crop))
    kept = {}
    for label, pool in pools.items():
        n_kept = max(MIN_KEPT, math.ceil(KEPT_SHARE * len(scored[label])))
        best = {(path, crop) for _, path, crop in sorted(scored[label])[:n_kept]}
        narrowed = (replace(e, events=tuple(crop for crop in e.events if (e.path, crop) in best)) for e in pool)
        kept[label] = [effect for effect in narrowed if effect.events]
    return kept
