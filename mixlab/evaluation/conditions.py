"""The listening controls: what a model is given in place of an item's own audio."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from mixlab.cards.deaf import strangers
from mixlab.cards.items import Benchmark, Item, Source
from mixlab.io.errors import InputError, require_choice
from mixlab.models.media import IMAGE_SUFFIXES, Media, noise_like, open_media, silence_like

DEAFENING = ("no-audio", "silence", "noise", "swap")
GIVEN_SOURCES = ("given-sources", "stem")
CONDITIONS = ("original", *DEAFENING, "rotated", *GIVEN_SOURCES)


def choose_conditions(wanted: str | Sequence[str], benchmark: Benchmark) -> list[str]:
    """The conditions to run. ``battery`` stands for all that suit the benchmark; one that is named must suit it."""
    chosen: list[str] = []
    for name in [wanted] if isinstance(wanted, str) else wanted:
        require_choice("the condition", name, (*CONDITIONS, "battery"))
        if name == "battery":
            chosen += [condition for condition in CONDITIONS if not _unsuited(condition, benchmark)]
        elif reason := _unsuited(name, benchmark):
            raise InputError(f"the condition {name} {reason}", benchmark.name)
        else:
            chosen.append(name)
    return list(dict.fromkeys(chosen)) or ["original"]


def _unsuited(condition: str, benchmark: Benchmark) -> str | None:
    items = benchmark.items
    if condition in GIVEN_SOURCES and benchmark.kind != "scenes":
        return "is for scenes, and these are questions"
    if condition == "stem" and not all(source.stem for item in items for source in item.sources):
        return "needs one stem for each source, as mixlab build writes them"
    if condition == "rotated" and benchmark.kind != "questions":
        return "is for questions, and these are scenes"
    if condition == "rotated" and any(names_own_options(item) for item in items):
        return "cannot be run: SonicBench's questions say themselves what A and B mean"
    if condition in ("silence", "noise") and any(f.lower().endswith(IMAGE_SUFFIXES) for i in items for f in i.files):
        return "is for audio, and this benchmark has images"
    if condition == "swap" and len({item.clip for item in items}) < 2:
        return "needs at least two clips"
    return None


def names_own_options(item: Item) -> bool:
    """Whether a question's text is the whole prompt."""
    return item.question.get("benchmark") == "sonicbench"


class Stimuli:
    """Each item's media under each condition. A file is checked and fingerprinted once, on first need."""

    def __init__(self, benchmark: Benchmark, seed: int) -> None:
        self._benchmark, self._seed, self._open = benchmark, seed, cache(open_media)
        # Partners come from the whole benchmark, so that a trial with --limit asks what the full run will ask.
        by_files = {(item.clip, item.files): item for item in benchmark.items}
        keys = sorted(by_files)
        partners = strangers([clip for clip, _ in keys], np.random.default_rng(seed))
        self._partner = {key: by_files[keys[n]] for key, n in zip(keys, partners, strict=True) if n is not None}

    def of(self, item: Item, condition: str) -> list[Media]:
        """What goes with the requests about an item."""
        if condition == "no-audio":
            return []
        heard = self.partner(item) if condition == "swap" else item
        media = [self._open(path) for path in self._benchmark.paths(heard)]
        if condition in ("silence", "noise") and not all(part.info for part in media):
            raise InputError(f"the condition {condition} is for audio, and this benchmark has images")
        if condition == "silence":
            return [silence_like(clip) for clip in media]
        return [noise_like(clip, self._seed) for clip in media] if condition == "noise" else media

    def partner(self, item: Item) -> Item:
        """The item whose media this one gets under ``swap``."""
        return self._partner[item.clip, item.files]

    def stem(self, item: Item, source: Source) -> list[Media]:
        """One source alone."""
        return [self._open(self._benchmark.find(str(source.stem), item))]
