"""The evidence on whether the right audio helps: from a run on swapped audio, or from saved replies dealt out anew."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mixlab.io.errors import hypothetically
from mixlab.running.benchmark import Benchmark
from mixlab.running.dealing import Block, Entry, deal, is_about_as_long
from mixlab.stats.bootstrap import ratio
from mixlab.stats.deaf import LOWER_IS_BETTER
from mixlab.stats.permutation import Drop, measure_drop, pair_blocks

NO_REPLY = ("failed", "refused", "empty", "missing")
_LARGEST_BLOCK = 6  # recordings; each reply is then scored six times, for a variance 20% above the least possible
_LARGEST_UNIT = 8  # recordings linked by their swaps that count as one


class Evidence(NamedTuple):
    """One swap of one system, and what it rests on."""

    kind: str  # "free swap" or "swap run"
    metrics: list[str]  # all that were scored
    # A metric -> the ``blocks`` and the ``unsampled`` of `measure_drop`, turned so that higher is better.
    sums: Callable[[str], tuple[list[np.ndarray], np.ndarray | None]]
    n_items: int
    n_recordings: int
    n_covered: int  # the items that it stands for: more than `n_items` where those are a random sample
    n_unanswered: int  # left out, because a reply failed, was refused or went unread
    length_gap: float  # between partners, as a share of the longer clip, on average; 0 where lengths are unknown
    n_unfair: int = 0  # left out, because the partner had another task or length, or was the same recording
    is_sample: bool = False

    def drop(self, metric: str, alpha: float, seed: int) -> Drop:
        """What a metric loses under the swap, with bounds that each err with probability `alpha`."""
        blocks, unsampled = self.sums(metric)
        return measure_drop(blocks, self.n_recordings, alpha=alpha, seed=seed, unsampled=unsampled)


def by_item(answers: pd.DataFrame, scores: pd.DataFrame) -> pd.DataFrame:
    """One run's first answer to each item, indexed by id, with whether it ``is_answered``."""
    unread = scores.loc[(scores["metric"] == "unparsed") & (scores["numerator"] > 0), "item"]
    lost = answers.loc[answers["ending"].isin(NO_REPLY), "id"]
    first = answers.drop_duplicates("id").sort_values("id", kind="stable")
    return first.assign(is_answered=~first["id"].isin({*unread, *lost})).set_index(first["id"].to_numpy())


def plan_free_swap(benchmark: Benchmark, items: pd.DataFrame, seed: int) -> list[Block]:
    """Blocks of positions in `items`, a table from `by_item`, among which the answered ones can be dealt."""
    is_shared = items["prompt"].map(items[items["is_answered"]].groupby("prompt")["clip"].nunique()) > 1
    positions = np.flatnonzero(items["is_answered"] & is_shared)
    dealt = items.iloc[positions]
    kinds = zip(dealt["prompt"], dealt["kind"], strict=True)
    entries = list(map(Entry, kinds, dealt["clip"], dealt["seconds"]))
    affordable = benchmark.family.max_dealt // max(len(entries), 1)
    size = max(2, min(_LARGEST_BLOCK, dealt["clip"].nunique() // 4, affordable))
    return [positions[block] for block in deal(entries, size, seed)]


def free_swap(benchmark: Benchmark, items: pd.DataFrame, blocks: list[Block], seed: int) -> Evidence:
    """Score every reply of a block against every reference of it. Past the family's limit, a sample of the blocks."""
    n_covered = sum(block.size for block in blocks)
    blocks = [blocks[number] for number in np.random.default_rng(seed).permutation(len(blocks))]
    cells_so_far = np.cumsum([block.size * block.shape[1] for block in blocks])
    blocks = blocks[: max(int(np.searchsorted(cells_so_far, benchmark.family.max_dealt, side="right")), 2)]

    takers = np.concatenate([block.repeat(block.shape[1], axis=1).ravel() for block in blocks])
    givers = np.concatenate([np.tile(block, block.shape[1]).ravel() for block in blocks])
    moved = {name: items[name].to_numpy()[givers] for name in items if name.startswith(("reply", "reading"))}
    ids = np.arange(len(takers)).astype(str).astype(object)
    # True and false pairings are scored in one go, so that a measure which pools its items treats them alike.
    with hypothetically():
        dealt = items.iloc[takers].reset_index(drop=True).assign(id=ids, **moved)
        scores = (benchmark.family.score_swaps or benchmark.family.score)(dealt)

    def squares(metric: str) -> tuple[list[np.ndarray], None]:
        sums = np.split(_item_sums(scores, metric, pd.Index(ids)), cells_so_far[: len(blocks) - 1])
        by_size = defaultdict(list)
        for block, cells in zip(blocks, sums, strict=True):
            size = block.shape[1]
            by_size[size].append(cells.reshape(-1, size, size, 2).sum(axis=0))
        return [np.array(by_size[size]) for size in sorted(by_size)], None

    n_items, n_recordings = sum(block.size for block in blocks), sum(block.shape[1] for block in blocks)
    seconds, is_swap = items["seconds"].to_numpy(dtype=float), takers != givers
    gap = _length_gap(seconds[takers[is_swap]], seconds[givers[is_swap]])
    counts = n_items, n_recordings, n_covered, int((~items["is_answered"]).sum())
    return Evidence("free swap", list(scores["metric"].unique()), squares, *counts, gap)


def swap_run(
    items: pd.DataFrame,
    swapped: pd.DataFrame,
    scores: tuple[pd.DataFrame, pd.DataFrame],
    *,
    is_sample: bool,
) -> Evidence:
    """Set each item's score with its own audio against that with another's. `scores` holds those of both runs."""
    swapped = swapped[(swapped["ending"] != "missing") & swapped.index.isin(items.index)]
    asked = items.loc[swapped.index]
    givers = items.reindex(swapped["audio_from"].to_numpy() if "audio_from" in swapped else [None] * len(swapped))
    is_answered = (asked["is_answered"] & swapped["is_answered"]).to_numpy()
    given_seconds = np.where(givers["id"].notna(), givers["seconds"], swapped["seconds"]).astype(float)
    is_fair = _is_fair(asked, givers, given_seconds)
    counts = is_answered & is_fair
    units = _units(asked["clip"].to_numpy(), givers["clip"].to_numpy())
    # In a sample, what does not count stays in with no difference. It must still stand for the items not sampled.
    kept = np.ones(len(asked), dtype=bool) if is_sample else counts
    rest = items.drop(asked.index)

    def pairs(metric: str) -> tuple[list[np.ndarray], np.ndarray | None]:
        right, wrong = (_item_sums(table, metric, asked.index) for table in scores)
        wrong = np.where(counts[:, None], wrong, right)
        blocks = [pair_blocks(*(_unit_sums(sums[kept], units[kept]) for sums in (right, wrong)))]
        return blocks, _unit_sums(
            _item_sums(scores[0], metric, rest.index), rest["clip"].to_numpy()
        ) if is_sample else None

    n_items = int(counts.sum())
    return Evidence(
        "swap run",
        list(scores[0]["metric"].unique()),
        pairs,
        n_items,
        asked["clip"][counts].nunique(),
        round(n_items * len(items) / max(len(asked), 1)) if is_sample else n_items,
        int((~is_answered).sum()),
        _length_gap(asked["seconds"].to_numpy(dtype=float)[counts], given_seconds[counts]),
        int((is_answered & ~is_fair).sum()),
        is_sample,
    )


def _is_fair(asked: pd.DataFrame, givers: pd.DataFrame, given_seconds: np.ndarray) -> np.ndarray:
    """Where a run does not say whose audio it used, the swap is taken on trust."""
    is_fair = givers["clip"].to_numpy() != asked["clip"].to_numpy()
    is_fair &= givers["kind"].to_numpy() == asked["kind"].to_numpy()
    is_known = givers["id"].notna().to_numpy()
    is_as_long = np.array(list(map(is_about_as_long, asked["seconds"], given_seconds)), dtype=bool)
    return np.asarray((is_fair | ~is_known) & is_as_long)


def _length_gap(own: np.ndarray, given: np.ndarray) -> float:
    gaps = np.nan_to_num(ratio(np.abs(own - given), np.maximum(own, given)))
    return float(gaps.mean()) if len(gaps) else 0.0


def _units(takers: np.ndarray, givers: np.ndarray) -> np.ndarray:
    """Recordings that exchanged their audio are one unit. In a long chain of swaps, each is a unit of its own."""
    givers = np.where(pd.isna(givers), takers, givers)
    codes, names = pd.factorize(np.concatenate([takers, givers]))
    links = coo_array((np.ones(len(takers)), codes.reshape(2, -1)), shape=(len(names), len(names)))
    component = connected_components(links, directed=False)[1]
    is_chain = np.bincount(component)[component] > _LARGEST_UNIT
    return np.asarray(np.where(is_chain, -1 - np.arange(len(names)), component)[codes[: len(takers)]])


def _item_sums(scores: pd.DataFrame, metric: str, ids: pd.Index) -> np.ndarray:
    """Each id's numerator and denominator, with the sign turned where lower is better."""
    rows = scores[scores["metric"] == metric]
    position = ids.get_indexer(rows["item"].astype(str))
    values = rows[["numerator", "denominator"]].to_numpy(dtype=float)[position >= 0]
    sums = np.column_stack([np.bincount(position[position >= 0], column, len(ids)) for column in values.T])
    return np.asarray(sums * [-1 if metric in LOWER_IS_BETTER else 1, 1])


def _unit_sums(sums: np.ndarray, units: np.ndarray) -> np.ndarray:
    codes, names = pd.factorize(units)
    return np.column_stack([np.bincount(codes, column, len(names)) for column in sums.T])
