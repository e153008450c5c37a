"""Check by simulation how often a listening study's intervals hold the truth.

    python benchmarks/listening_coverage.py [--repeats 100]

The scores are random numbers with crossed effects, not anyone's ratings. All conditions have the true mean 0.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

from mixlab.listening.analysis import rating_means
from mixlab.listening.rating_model import fit_rating_model

# Listeners, items, the share of items that a listener rates, and how erratic each condition is.
CASES = {
    "12 listeners, 8 items": (12, 8, 1.0, (1, 1, 1)),
    "each rates half, unequal variances": (14, 10, 0.5, (0.3, 1, 2)),
}


def draw(rng, listeners, items, share, spreads):
    normal, k = rng.standard_normal, len(spreads)
    own = 0.8 * normal((listeners, 1, k)) + 0.8 * normal((1, items, k)) + 1.5 * normal((listeners, items, k))
    scores = (
        normal((listeners, 1, 1)) + 0.7 * normal((1, items, 1)) + 0.6 * normal((listeners, items, 1)) + own * spreads
    )
    index = pd.MultiIndex.from_product(map(range, scores.shape), names=["listener", "item", "condition"])
    rated = rng.permuted(np.tile(np.arange(items) < share * items, (listeners, 1)), axis=1)
    return pd.DataFrame({"rating": scores.ravel()}, index).reset_index()[np.repeat(rated.ravel(), k)]


def simulate(repeats, *design):
    rng, rows = np.random.default_rng(0), []
    for _ in range(repeats):
        ratings = draw(rng, *design).reset_index(drop=True)
        means, (contrasts, _) = rating_means(ratings), fit_rating_model(ratings)
        plain = [stats.ttest_1samp(group, 0).pvalue for _, group in ratings.groupby("condition")["rating"]]
        rows.append(
            {
                "means": np.mean(means["low"] * means["high"] <= 0),
                "means, ratings taken as independent": np.mean(np.array(plain) > 0.05),
                "contrasts": np.mean(contrasts["low"] * contrasts["high"] <= 0),
                "any Holm p < .05": (contrasts["p_holm"] < 0.05).any(),
            }
        )
    return pd.DataFrame(rows).mean()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=100)
    repeats = parser.parse_args().repeats
    warnings.simplefilter("always")  # show every fit that fails to converge
    with threadpool_limits(1):
        print(pd.DataFrame({name: simulate(repeats, *case) for name, case in CASES.items()}).T.round(3).to_string())
