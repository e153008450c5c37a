"""How often each kind of 95% interval holds the truth, and how wide it is beside the bootstrap's percentiles.

Every run is one group of a single score table, so a case is one call of a public function. The truth is worked out
where that is easy, and otherwise taken from a million clusters.
"""

import argparse
from collections.abc import Callable
from functools import cache, partial

import numpy as np
import pandas as pd

import mixlab
from mixlab.display.paper_tables import to_markdown
from mixlab.stats.bootstrap import intervals, ratio
from mixlab.stats.deaf import against_deaf
from mixlab.stats.summary import ratios

SIZES = (5, 20, 72, 200, 1000)
COVERING, PERCENTILE = mixlab.Bootstrap(resamples=1), mixlab.Bootstrap(1000, "percentile")
POPULATION = (1, 1_000_000)
POLYPHONY = np.array([2563, 967, 688, 401, 178, 57, 22, 5, 3]) / 4884  # the MixCards paper's Table 10

Rng, Shape = np.random.Generator, tuple[int, int]  # runs, clusters
Sides = list[tuple[np.ndarray, np.ndarray | float]]  # a numerator and a denominator for each system
# A case gives a table of low, high and truth.
Case = Callable[[Rng, Shape, mixlab.Bootstrap], pd.DataFrame]


def accuracy(rng: Rng, shape: Shape, p: float) -> Sides:
    return [(rng.random(shape) < p, 1)]


def unequal_clusters(rng: Rng, shape: Shape, a: float = 2, b: float = 2) -> Sides:
    size = np.ceil(rng.lognormal(1.5, 1, shape)).astype(int)
    return [(rng.binomial(size, rng.beta(a, b, shape)), size)]


def graded(rng: Rng, shape: Shape, a: float, b: float, zeros: float = 0) -> Sides:
    return [(rng.beta(a, b, shape) * (rng.random(shape) >= zeros), 1)]


def error_rate(rng: Rng, shape: Shape, sigma: float, mean: float = 0.5) -> Sides:
    words = rng.integers(5, 40, shape)
    return [(rng.poisson(words * rng.lognormal(np.log(mean) - sigma**2 / 2, sigma, shape)), words)]


def paired_accuracies(rng: Rng, shape: Shape, p: float, lost: float, won: float) -> Sides:
    first = rng.random(shape) < p
    return [(first, 1), (np.where(first, rng.random(shape) >= lost, rng.random(shape) < won), 1)]


def paired_clusters(rng: Rng, shape: Shape, lost: float) -> Sides:
    """Ten items to a cluster. The second system loses a share of them that varies much from cluster to cluster."""
    first = rng.binomial(10, rng.beta(4, 2, shape))
    return [(first, 10), (first - rng.binomial(first, rng.beta(2 * lost, 2 * (1 - lost), shape)), 10)]


def paired_grades(rng: Rng, shape: Shape, zeros: float) -> Sides:
    first = rng.beta(5, 4, shape)
    return [(first, 1), (np.clip(first + rng.normal(-0.03, 0.1, shape), 0, 1) * (rng.random(shape) >= zeros), 1)]


def table_of(sides: Sides) -> pd.DataFrame:
    """A score table with a metric for each run."""
    run, cluster = np.indices(sides[0][0].shape).reshape(2, -1)
    parts = [
        pd.DataFrame({"system": side, "metric": run, "cluster": cluster, "numerator": np.ravel(top) * 1.0}).assign(
            denominator=np.broadcast_to(bottom, top.shape).ravel()
        )
        for side, (top, bottom) in enumerate(sides)
    ]
    return pd.concat(parts, ignore_index=True)


def gains(sides: Sides, bootstrap: mixlab.Bootstrap) -> pd.DataFrame:
    """The interval of the first side's gain over the second, which stands for the deaf system."""
    if bootstrap.is_covering:
        table = table_of(sides).assign(
            item=lambda rows: rows["cluster"], metric=lambda rows: rows["metric"].astype(str)
        )
        scores, deaf = (table[table["system"] == side] for side in (0, 1))
        gained = against_deaf(scores, deaf.assign(fitted=False), bootstrap=bootstrap, with_gain=True)
        return gained.filter(like="gain_").rename(columns=lambda name: name.removeprefix("gain_"))

    # mixlab gives a gain no bootstrap interval, so the baseline is drawn here.
    def gain(totals: np.ndarray) -> np.ndarray:
        score, deaf = np.split(ratios(totals), 2, axis=1)
        return ratio(score - deaf, 1 - deaf)

    sums = [top for top, _ in sides] + [np.broadcast_to(bottom, top.shape) for top, bottom in sides]
    _, low, high = intervals(np.vstack(sums).T.astype(float), gain, bootstrap)
    return pd.DataFrame({"low": low, "high": high})


def pooled(draw: Callable[..., Sides], kind: str, **settings: float) -> Case:
    """The case of a score, a difference or a gain."""

    @cache
    def true_scores() -> list[float]:
        population = draw(np.random.default_rng(1), POPULATION, **settings)
        return [np.mean(top) / np.mean(bottom) for top, bottom in population]

    def case(rng: Rng, shape: Shape, bootstrap: mixlab.Bootstrap) -> pd.DataFrame:
        truths, sides = true_scores(), draw(rng, shape, **settings)
        if kind == "score":
            return mixlab.summarize(table_of(sides), bootstrap=bootstrap).assign(truth=truths[0])
        if kind == "difference":
            return mixlab.compare(table_of(sides), bootstrap=bootstrap).assign(truth=truths[0] - truths[1])
        return gains(sides, bootstrap).assign(truth=(truths[0] - truths[1]) / (1 - truths[1]))

    return case


def macro_f1(
    rng: Rng, shape: Shape, bootstrap: mixlab.Bootstrap, classes: int, right: tuple[float, float]
) -> pd.DataFrame:
    """Classes follow Zipf's law. `right` runs from the commonest class to the rarest; the rest is guessed."""
    prior = 1 / np.arange(1, classes + 1)
    prior, known = prior / prior.sum(), np.linspace(*right, classes)
    joint = prior[:, None] * (np.diag(known) + (1 - known)[:, None] * prior)
    truth = np.mean(2 * np.diag(joint) / (joint.sum(axis=0) + joint.sum(axis=1)))
    reference = rng.choice(classes, shape, p=prior)
    answer = np.where(rng.random(shape) < known[reference], reference, rng.choice(classes, shape, p=prior))
    rows = table_of([(reference == answer, 1)] * 2).assign(label=np.ravel([reference, answer]).astype(str))
    rows = rows.assign(system=rows["metric"], metric="f1")
    batches = (batch for _, batch in rows.groupby(rows["system"] // 20))  # a column for each run and class
    table = pd.concat(mixlab.summarize_classes(batch, bootstrap=bootstrap) for batch in batches)
    return table[table["average"] == "macro"].assign(truth=truth)


def ranks(rng: Rng, shape: Shape, bootstrap: mixlab.Bootstrap, step: float) -> pd.DataFrame:
    """Ten systems. A run counts as covered only if all ten ranges hold."""
    sides: Sides = [(rng.random(shape) < 0.5 + step * (4.5 - place), 1) for place in range(10)]
    table = mixlab.rank(table_of(sides), bootstrap=bootstrap)
    table["holds"] = (table["system"] + 1).between(table["rank_low"], table["rank_high"])
    runs = table.assign(places=table["rank_high"] - table["rank_low"] + 1).groupby("metric")
    return pd.DataFrame({"low": 0, "high": runs["places"].mean(), "truth": np.where(runs["holds"].all(), 0, -1)})


def slopes(rng: Rng, shape: Shape, bootstrap: mixlab.Bootstrap, slope: float) -> pd.DataFrame:
    """Recall against polyphony. A slope has no percentiles, so its baseline is statsmodels' clustered error."""
    sources = rng.choice(np.arange(1, 10), shape, p=POLYPHONY)
    recall = 0.6 + slope * sources
    found = rng.binomial(sources, rng.beta(4 * recall, 4 * (1 - recall)))
    if bootstrap.is_covering:
        return mixlab.trend(table_of([(found, sources)]).assign(level=sources.ravel()), "level").assign(truth=slope)
    from statsmodels.regression.linear_model import WLS

    fits = (
        WLS(hits / level, np.vander(level, 2), weights=level).fit(
            cov_type="cluster", cov_kwds={"groups": np.arange(len(level))}, use_t=True
        )
        for hits, level in zip(found, sources, strict=True)
        if np.ptp(level)
    )
    return pd.DataFrame([fit.conf_int()[0] for fit in fits], columns=["low", "high"]).assign(truth=slope)


CASES: dict[str, Case] = {
    "Accuracy 0.5": pooled(accuracy, "score", p=0.5),
    "Accuracy 0.98": pooled(accuracy, "score", p=0.98),
    "Unequal clusters": pooled(unequal_clusters, "score"),
    "The same, near 0.95": pooled(unequal_clusters, "score", a=3.8, b=0.2),
    "Graded score near 0.5": pooled(graded, "score", a=5, b=5),
    "Graded near 0.9, 5% zeros": pooled(graded, "score", a=18, b=2, zeros=0.05),
    "Error rate": pooled(error_rate, "score", sigma=0.6),
    "Error rate, long tail": pooled(error_rate, "score", sigma=1.0),
    "Error rate near 0.1, long tail": pooled(error_rate, "score", sigma=1.0, mean=0.1),
    "Difference of accuracies": pooled(paired_accuracies, "difference", p=0.5, lost=0.3, won=0.2),
    "The same, rarely apart": pooled(paired_accuracies, "difference", p=0.5, lost=0.05, won=0.01),
    "The same, ten items a cluster": pooled(paired_clusters, "difference", lost=0.1),
    "Difference of graded scores": pooled(paired_grades, "difference", zeros=0.03),
    "Gain in accuracy": pooled(paired_accuracies, "gain", p=0.6, lost=0.4, won=0.3),
    "Gain in a graded score": pooled(paired_grades, "gain", zeros=0.03),
    "Macro F1, 10 classes": partial(macro_f1, classes=10, right=(0.5, 0.5)),
    "Macro F1, 50 classes": partial(macro_f1, classes=50, right=(0.5, 0.5)),
    "The same, rare classes hard": partial(macro_f1, classes=50, right=(0.9, 0.1)),
    "Ten ranks, 0.2 points apart": partial(ranks, step=0.002),
    "Ten ranks, 8 points apart": partial(ranks, step=0.08),
    "Slope": partial(slopes, slope=-0.04),
}
SLOWNESS = {name: 4 for name in CASES if name.startswith("Gain")} | {
    name: 10 for name in CASES if name.startswith(("Macro", "The same, rare classes", "Ten"))
}


def measure(
    case: str, n_clusters: int, runs: int, bootstrap: mixlab.Bootstrap = COVERING
) -> tuple[float, float, float]:
    """The coverage and the mean width of the intervals that were given, and the share of runs that got one."""
    table = CASES[case](np.random.default_rng(n_clusters), (runs, n_clusters), bootstrap)
    given = table.dropna(subset=["low", "high"])
    covered = given["truth"].between(given["low"], given["high"])
    return covered.mean(), (given["high"] - given["low"]).mean(), len(given) / len(table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000, help="the slow kinds get a share of these")
    all_runs = parser.parse_args().runs
    rows = []
    for name in CASES:
        runs = all_runs // SLOWNESS.get(name, 1)
        row = {"Kind": name, "Runs": f"{runs:,}"}
        for size in SIZES:
            coverage, width, share = measure(name, size, runs)
            row[f"{size:,}"] = "none" if share == 0 else f"{coverage:.1%}" + "*" * (share < 0.9)
            if size in (20, 1000):
                # The same seed, but the baseline is slow. Its mean width needs fewer runs than a coverage does.
                old_coverage, old_width, _ = measure(name, size, runs if size == 20 else runs // 10, PERCENTILE)
                width = width if size == 20 else measure(name, size, runs // 10)[1]
                row |= {"Percentile, 20": f"{old_coverage:.0%}"} if size == 20 else {}
                row[f"Width, {size:,}"] = f"{width / old_width:.2f}"
        rows.append(row)
    columns = ["Kind", "Runs", *(f"{size:,}" for size in SIZES), "Percentile, 20", "Width, 20", "Width, 1,000"]
    print(to_markdown(pd.DataFrame(rows)[columns]))
