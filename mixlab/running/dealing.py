"""Who may be swapped with whom: items of one kind and about one length, from different recordings.

The free swap deals saved replies out among items with one prompt. A swap run deals audio out among items of one task.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median
from typing import NamedTuple

import numpy as np

LENGTH_TOLERANCE = 0.1  # of the longer clip
_MAX_EXCERPTS = 200  # of one recording and kind that are dealt; matching them by length takes their square


class Entry(NamedTuple):
    """Something to deal: what it must share with its partners, its recording, and its seconds (NaN or 0 if unknown)."""

    kind: Hashable
    recording: str
    seconds: float


class _Recording(NamedTuple):
    """Sorted, like recordings lie together, in random order."""

    seconds: float
    contents: list[tuple[int, int]]  # how many entries of each kind it has
    luck: float
    name: str


# Positions of entries: a row for each set that changes places, a column for each recording of the block.
Block = np.ndarray


def is_about_as_long(one: float, other: float) -> bool:
    """Whether a system could not tell two clips by their lengths. Unknown lengths pass."""
    return not (one and other and abs(one - other) > LENGTH_TOLERANCE * max(one, other))


def deal(entries: Sequence[Entry], size: int, seed: int) -> list[Block]:
    """Put recordings into blocks of about `size`, and match their entries. A recording is in one block at most.

    Recordings of exactly one length and with entries of the same kinds make full blocks. Any other is paired with its
    nearest in length, since a wider block would let length alone foretell the answer.
    """
    positions: dict[str, dict[Hashable, list[int]]] = defaultdict(lambda: defaultdict(list))
    for position, entry in enumerate(entries):
        positions[entry.recording][entry.kind].append(position)
    n_recordings = Counter(kind for kinds in positions.values() for kind in kinds)
    rank = {kind: place for place, kind in enumerate(sorted(n_recordings, key=lambda k: (-n_recordings[k], repr(k))))}
    luck = dict(zip(sorted(positions), np.random.default_rng(seed).random(len(positions)), strict=True))

    pools: dict[int, list[_Recording]] = defaultdict(list)
    for recording, kinds in positions.items():
        commonest = min(kinds, key=rank.__getitem__)
        seconds = median(np.nan_to_num([entries[position].seconds for position in kinds[commonest]]))
        contents = sorted((rank[kind], len(kinds[kind])) for kind in kinds)
        pools[rank[commonest]].append(_Recording(seconds, contents, luck[recording], recording))

    blocks = []
    for _, pool in sorted(pools.items()):
        for recordings in _groups(sorted(pool), size):
            if rows := list(_matched(entries, [positions[recording] for recording in recordings])):
                blocks.append(np.array(rows))
    return blocks


def _groups(pool: list[_Recording], size: int) -> Iterator[list[str]]:
    """Split sorted recordings into groups of names."""
    lone = []
    for _, members in groupby(pool, key=lambda recording: recording[:2]):
        equals = list(members)
        if len(equals) == 1:
            lone += equals
            continue
        n_groups = min(math.ceil(len(equals) / size), len(equals) // 2)
        edges = np.linspace(0, len(equals), n_groups + 1).round().astype(int)
        yield from ([recording.name for recording in equals[start:stop]] for start, stop in pairwise(edges))

    n_as_long = Counter(recording.seconds for recording in pool)
    taken: set[str] = set()
    for shorter, longer in sorted(pairwise(lone), key=lambda pair: 1 - (pair[0].seconds or 1) / (pair[1].seconds or 1)):
        # A length that many share may stand for a class, so the odd one out is not paired with another length.
        is_odd_one_out = (
            shorter.seconds != longer.seconds and max(n_as_long[shorter.seconds], n_as_long[longer.seconds]) > 2
        )
        if not is_odd_one_out and not taken & {shorter.name, longer.name}:
            taken |= {shorter.name, longer.name}
            yield [shorter.name, longer.name]


def _matched(entries: Sequence[Entry], recordings: list[dict[Hashable, list[int]]]) -> Iterator[list[int]]:
    """Sets of one entry from each recording, all of one kind and about one length."""
    first, *others = recordings
    for kind, anchors in first.items():
        free = [list(kinds.get(kind, ())[:_MAX_EXCERPTS]) for kinds in others]
        for anchor in anchors[:_MAX_EXCERPTS]:
            if not all(free):
                break
            seconds = entries[anchor].seconds
            nearest = [min(left, key=lambda position: abs(entries[position].seconds - seconds)) for left in free]
            if all(is_about_as_long(seconds, entries[position].seconds) for position in nearest):
                for left, position in zip(free, nearest, strict=True):
                    left.remove(position)
                yield [anchor, *nearest]


def swap_partners(entries: Sequence[Entry], seed: int) -> list[int | None]:
    """For each entry, the one whose audio it gets. Most pairs exchange theirs.

    What cannot be paired borrows from the nearest in length of its kind or, failing that, of any kind. The verdict
    leaves out a swap that is not fair. None means that there is no other recording.
    """
    partners: list[int | None] = [None] * len(entries)
    for block in deal(entries, 2, seed):
        for taker, giver in zip(block.ravel().tolist(), np.roll(block, 1, axis=1).ravel().tolist(), strict=True):
            partners[taker] = giver

    kinds = np.unique([repr(entry.kind) for entry in entries], return_inverse=True)[1]
    recordings = np.unique([entry.recording for entry in entries], return_inverse=True)[1]
    seconds = np.nan_to_num([entry.seconds for entry in entries])
    rng = np.random.default_rng(seed)
    for taker in [position for position, partner in enumerate(partners) if partner is None]:
        is_stranger = recordings != recordings[taker]
        is_alike = is_stranger & (kinds == kinds[taker])
        givers = np.flatnonzero(is_alike if is_alike.any() else is_stranger)
        if len(givers):
            gaps = np.abs(seconds[givers] - seconds[taker])
            partners[taker] = int(rng.choice(givers[gaps == gaps.min()]))
    return partners
