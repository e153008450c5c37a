"""Linear probes on frozen features, one for each attribute, task and layer.

A letter alone cannot be learnt from audio, because its meaning changes with the prompt. So a probe learns what the
keyed option says about the audio, by ridge regression, and answers with the option nearer to its estimate:

- recognition: from a clip's features to its category or class (one-hot), or to its count;
- comparison: from the first clip's features minus the second's, to which of them has more of what is asked for.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet
from statsmodels.stats.proportion import proportion_confint

from mixlab.io.audio import load_audio
from mixlab.io.errors import InputError, warn
from mixlab.io.progress import progress
from mixlab.sonic.attributes import CLASSES
from mixlab.sonic.design import SPLIT_SEED
from mixlab.sonic.layout import split_clips
from mixlab.stats.bootstrap import Bootstrap
from mixlab.stats.comparisons import compare, holm
from mixlab.stats.summary import summarize

PENALTY = 0.1  # for each standardised feature; fixed beforehand, so that nothing is tuned on held-out items
N_SHUFFLES = 20
MIN_TRAINING_ITEMS = 4
MAX_FOLDS = 100
_CONSTANT = 1e-9  # a feature that varies less holds only rounding, which scaling would blow up
_CELL = ["attribute", "task"]


def assign_folds(items: pd.DataFrame, folds: int) -> pd.DataFrame:
    """Keep the items that a probe can use, and add the ``fold`` in which each is held out (-1 for never).

    With `folds` 0 the folder's own split is used, or one with seed 42 if it has none.
    """
    if folds and not 2 <= folds <= MAX_FOLDS:
        raise InputError(f"folds must be 0 or from 2 to {MAX_FOLDS}, not {folds}")
    names_nothing = items["attribute"].isin(CLASSES) & (items["asks"] == "")
    unclear = np.where(
        items["task"] == "comparison", (items["end"] == 0) | names_nothing, items["options"].map(len) != 2
    )
    if unclear.any():
        counts = items[unclear].groupby("attribute", sort=False).size()
        found = ", ".join(f"{name} {count}" for name, count in counts.items())
        warn(f"left out {unclear.sum()} item(s) whose prompt does not say clearly what the key means: {found}")
    if unclear.all():
        raise InputError("no item can be probed")
    cells = [_with_folds(cell, folds) for _, cell in items[~unclear].groupby(_CELL, sort=False)]
    return pd.concat(cells, ignore_index=True)


def _sources(item: Any) -> Sequence[str]:
    """The release names no sources, so only clips with the very same samples can be told to share one."""
    if item.sources:
        return list(item.sources)
    samples, rate = load_audio(item.path)
    return [hashlib.sha256(clip.tobytes()).hexdigest() for clip in split_clips(samples, rate, item.task)]


def _with_folds(cell: pd.DataFrame, folds: int) -> pd.DataFrame:
    from sklearn.model_selection import StratifiedGroupKFold

    name = " ".join(cell.iloc[0][_CELL])
    cell = cell.assign(sources=[_sources(item) for item in cell.itertuples()])
    if not folds and {"train", "eval"} <= set(cell["split"]):
        seen = {source for sources in cell["sources"][cell["split"] == "train"] for source in sources}
        leaks = (cell["split"] == "eval") & ~cell["sources"].map(seen.isdisjoint)
        if leaks.any():
            warn(f"{name}: left out {leaks.sum()} evaluation item(s) that share a source with training items")
        cell = cell[~leaks & (cell["split"] != "")]
        cell = cell.assign(fold=np.where(cell["split"] == "eval", 0, -1))
    else:
        linked = DisjointSet(source for sources in cell["sources"] for source in sources)
        for sources in cell["sources"]:
            linked.merge(sources[0], sources[-1])
        groups = pd.factorize(cell["sources"].map(lambda sources: linked[sources[0]]))[0]
        n_folds = min(folds or 2, groups.max() + 1, cell["key"].value_counts().min())
        fold = np.full(len(cell), -1)
        if n_folds > 1:
            dealer = StratifiedGroupKFold(n_folds, shuffle=True, random_state=SPLIT_SEED)
            for number, (_, held_out) in enumerate(dealer.split(fold, cell["key"], groups)):
                fold[held_out] = number if folds else -number
        cell = cell.assign(fold=fold)
    held = cell["fold"][cell["fold"] >= 0]
    if held.empty or len(cell) - held.value_counts().max() < MIN_TRAINING_ITEMS:
        raise InputError(f"{name}: too few unrelated items to train on {MIN_TRAINING_ITEMS} and hold some out")
    return cell


def _targets(cell: pd.DataFrame) -> np.ndarray:
    """What the options A and B each claim about the audio, shaped (2, items, outputs)."""
    if cell["task"].iloc[0] == "comparison":
        claim = pd.get_dummies(cell["asks"]).to_numpy(dtype=float) * cell[["end"]].to_numpy()
        return np.array([claim, -claim])
    words = np.array(cell["options"].tolist()).T
    if cell["attribute"].iloc[0] == "counting" and np.char.isdecimal(words).all():
        return words.astype(float)[..., None]
    return np.asarray(words[..., None] == np.unique(words), dtype=float)


def _credit(cell: pd.DataFrame, features: np.ndarray, seed: int) -> np.ndarray:
    """Shaped (layers, items, 2): the probe's credit, and the mean credit of probes trained on shuffled labels."""
    from sklearn.linear_model import Ridge

    inputs = features[:, 0].astype(float) - (features[:, 1] if features.shape[1] == 2 else 0)
    targets, is_first = _targets(cell), (cell["key"] == "A").to_numpy()[:, None]
    keyed, other = np.where(is_first, *targets), np.where(is_first, *targets[::-1])
    folds, rng = cell["fold"].to_numpy(), np.random.default_rng(seed)
    credit = np.full((inputs.shape[1], len(cell), 2), np.nan)
    for fold in np.unique(folds[folds >= 0]):
        test = folds == fold
        spread = inputs[~test].std(axis=0)
        scaled = inputs / np.where(spread > _CONSTANT, spread, np.inf)
        labels = np.hstack([keyed[~test], *(rng.permutation(keyed[~test]) for _ in range(N_SHUFFLES))])
        for layer in range(inputs.shape[1]):
            ridge = Ridge(PENALTY * inputs.shape[2]).fit(scaled[~test, layer], labels)
            estimates = ridge.predict(scaled[test, layer]).reshape(test.sum(), 1 + N_SHUFFLES, -1)
            wrong, right = (np.sum((estimates - claim[test, None]) ** 2, axis=2) for claim in (other, keyed))
            won = (1 + np.sign((wrong - right).round(9))) / 2  # a tie, as between two unseen classes, is a guess
            credit[layer, test] = np.column_stack([won[:, 0], won[:, 1:].mean(axis=1)])
    return credit


def probe_scores(items: pd.DataFrame, features: Sequence[np.ndarray], system: str, *, seed: int = 0) -> pd.DataFrame:
    """The score table of held-out items, under the conditions ``probe`` and ``shuffled``, with a ``layer`` column.

    `items` comes from `assign_folds`, and `features` holds an array (clips, layers, features) for each of them.
    """
    from sklearn import config_context
    from threadpoolctl import threadpool_limits

    tables = []
    with threadpool_limits(1), config_context(assume_finite=True, skip_parameter_validation=True):
        for _, cell in progress(items.reset_index(drop=True).groupby(_CELL, sort=False), "Probing"):
            credit = _credit(cell, np.array([features[i] for i in cell.index]), seed)
            rows = cell[_CELL].assign(system=system, item=cell["id"], cluster=cell["sources"].map(sorted).map("+".join))
            for layer, own in enumerate(credit):
                for condition, values in zip(("probe", "shuffled"), own.T, strict=True):
                    tables.append(rows.assign(condition=condition, layer=layer, numerator=values).dropna())
    return pd.concat(tables, ignore_index=True).assign(metric="accuracy", denominator=1.0)


def summarize_probes(scores: pd.DataFrame, bootstrap: Bootstrap) -> pd.DataFrame:
    """A row per system, attribute, task and layer: ``accuracy``, ``low``, ``high``, ``shuffled`` and ``n``."""
    keys = ["system", *_CELL, "layer"]
    cells = [summarize(cell, keys, bootstrap=bootstrap) for _, cell in scores.groupby(_CELL, sort=False)]
    table = pd.concat(cells, ignore_index=True)
    control = table[table["condition"] == "shuffled"].set_index(keys)["score"].rename("shuffled")
    table = table[table["condition"] == "probe"].join(control, on=keys).reset_index(drop=True)
    # A bootstrap of a few items that are all right shows no spread at all.
    low, high = proportion_confint(table["numerator"], table["denominator"], 1 - bootstrap.confidence, method="wilson")
    table = table.assign(low=np.minimum(table["low"], low), high=np.maximum(table["high"], high))
    table = table.assign(accuracy=table["score"], n=table["denominator"].astype(int))
    table["is_last"] = table["layer"] == table.groupby("system")["layer"].transform("max")
    return table[[*keys, "is_last", "n", "accuracy", "low", "high", "shuffled"]]


def against_replies(scores: pd.DataFrame, answers: pd.DataFrame, bootstrap: Bootstrap) -> pd.DataFrame:
    """One encoder's last layer against each system's own answers, paired on the held-out items that it was asked."""
    probe = scores[(scores["condition"] == "probe") & (scores["layer"] == scores["layer"].max())]
    tables = []
    for system, replies in answers[answers["status"] != "missing"].groupby("system", sort=False):
        original = replies[replies["condition"] == "original"]
        if original.empty:
            raise InputError(
                f"{system} has replies only under {', '.join(replies['condition'].unique())}, which do not show what "
                "the whole model hears; give its replies under the original condition"
            )
        correct = original["correct"].astype(float).groupby(original["id"]).mean()
        shared = probe[probe["item"].isin(correct.index)]
        if shared.empty:
            raise InputError(f"{system} has no reply to any item that the probes hold out")
        both = pd.concat([shared, shared.assign(condition="model", numerator=shared["item"].map(correct))])
        table = compare(both, _CELL, between="condition", baseline="model", bootstrap=bootstrap)
        table = table.rename(columns={"system": "encoder", "score_a": "probe", "score_b": "end_to_end"})
        table = table.join(shared.groupby(_CELL).size().rename("n"), on=_CELL)
        tables.append(table.assign(system=system, p_holm=holm(table["p"].fillna(1).to_numpy())))
    columns = ["encoder", "system", *_CELL, "n", "probe", "end_to_end", "difference", "low", "high", "p_holm"]
    return pd.concat(tables, ignore_index=True)[columns]
