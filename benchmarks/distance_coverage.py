"""Check by simulation how often the intervals of FAD and KAD hold the truth.

    python benchmarks/distance_coverage.py [--repeats 200]

Clips are Gaussian, so the true FAD and KAD have closed forms. Plain FAD's interval aims at FAD's mean at the given
sizes, which comes from the repeats. Beside them stands a naive percentile bootstrap of rows.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from mixlab.distances.comparing import measure_distances
from mixlab.distances.frechet import frechet_distance
from mixlab.distances.kernel import kad
from mixlab.stats.bootstrap import Bootstrap

# Clips, frames a clip, dimensions, decay of the spectrum, and the candidate's shift and scale.
CASES = {
    "equal": (100, 1, 16, 0, 0.0, 1.0),
    "near": (100, 1, 16, 0, 0.2, 1.1),
    "far": (100, 1, 16, 0, 1.0, 1.5),
    "20 clips": (20, 1, 4, 0, 0.5, 1.2),
    "10 similar frames a clip": (40, 10, 8, 0, 0.4, 1.2),
    "40 clips, 128 dimensions": (40, 1, 128, 0.5, 0.3, 1.2),
}


def true_kad(variances, shift, scale, width):
    def mean_kernel(gap, variance):
        return np.prod(width / np.sqrt(width**2 + variance) * np.exp(-(gap**2) / (2 * (width**2 + variance))))

    other = scale**2 * variances
    across = mean_kernel(shift * np.sqrt(variances), variances + other)
    return 100 * (mean_kernel(0, 2 * variances) + mean_kernel(0, 2 * other) - 2 * across)


def draw(rng, clips, frames, spread):
    """Nine tenths of the variance lies between clips."""
    centres, own = rng.standard_normal((clips, 1, len(spread))), rng.standard_normal((clips, frames, len(spread)))
    return (np.sqrt(0.9) * centres + np.sqrt(0.1) * own) * spread


def naive_bounds(rng, x, y, width):
    x, y = (each.reshape(-1, each.shape[-1]) for each in (x, y))
    pairs = [(rng.choice(x, len(x)), rng.choice(y, len(y))) for _ in range(40)]
    return np.quantile([[kad(*pair, bandwidth=width), frechet_distance(*pair)] for pair in pairs], [0, 1], axis=0)


def simulate(repeats, clips, frames, dimensions, decay, shift, scale):
    rng, spread = np.random.default_rng(0), np.arange(1, dimensions + 1) ** -float(decay)
    true_fad = np.sum(spread**2) * (shift**2 + (scale - 1) ** 2)
    rows = []
    for seed in range(repeats):
        x = draw(rng, clips, frames, spread)
        y, twin = (draw(rng, clips, frames, spread) * scale + shift * spread for _ in range(2))
        result = measure_distances(x, {"y": y, "twin": twin}, permutations=19, bootstrap=Bootstrap(24, seed=seed))
        row = result.table.iloc[0].to_dict()
        row["true_kad"] = true_kad(spread**2, shift, scale, row["bandwidth"])
        row["kad_twin_p"], row["fad_twin_p"] = result.differences["p"]
        if seed < max(repeats // 4, 1):  # the extremes of 40 draws bound a 95% interval
            low, high = naive_bounds(rng, x, y, row["bandwidth"])
            row["naive_kad"] = float(low[0] <= row["true_kad"] <= high[0])
            row["naive_fad"] = float(low[1] <= true_fad <= high[1])
        rows.append(row)
    table = pd.DataFrame(rows)

    def covers(name, truth):
        return np.mean((table[f"{name}_low"] <= truth) & (truth <= table[f"{name}_high"]))

    return {
        "KAD": covers("kad", table["true_kad"]),
        "FAD": covers("fad", table["fad"].mean()),
        "FAD inf": covers("fad_infinity", true_fad),
        "naive KAD": table["naive_kad"].mean(),
        "naive FAD": table["naive_fad"].mean(),
        **{f"{name} <= .05": np.mean(table[name] <= 0.05) for name in ("kad_p", "fad_p", "kad_twin_p", "fad_twin_p")},
        "true FAD": true_fad,
        "mean FAD": table["fad"].mean(),
        "mean FAD inf": table["fad_infinity"].mean(),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=200)
    repeats = parser.parse_args().repeats
    warnings.filterwarnings("ignore", "no more samples")
    with threadpool_limits(1):
        results = {name: simulate(repeats, *case) for name, case in CASES.items()}
    print(pd.DataFrame(results).T.round(3).to_string())
