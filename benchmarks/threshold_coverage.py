"""Check the psychometric fit on simulated observers of known threshold.

    python benchmarks/threshold_coverage.py [--repeats 200]

Both observers lapse 4% of the time. One hears the difference plus Gaussian noise; the other's curve is logistic, which
is not the fitted family.
"""

import argparse
from itertools import product

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, ndtr

from mixlab.sonic.curves import fit_curve

LEVELS = 2.0 ** np.arange(-3, 3)
OBSERVERS = {
    "Gaussian": lambda difference: 0.04 + 0.92 * ndtr(difference),
    "logistic": lambda difference: 0.5 + 0.46 * expit(2 * np.log2(difference / 0.7)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=200)
    repeats, rng, rows = parser.parse_args().repeats, np.random.default_rng(0), []
    for observer, n in product(OBSERVERS, (20, 100)):
        right = OBSERVERS[observer]
        truth = brentq(lambda difference, right=right: right(difference) - 0.75, LEVELS[0], LEVELS[-1])
        counts = rng.binomial(n, right(LEVELS), (repeats, len(LEVELS)))
        fits = pd.DataFrame(fit_curve(LEVELS, own, np.full(len(LEVELS), n)) for own in counts)
        low, high = fits["threshold_low"], fits["threshold_high"]
        covered = ((low <= truth) & (truth <= high)).mean()
        rows.append((observer, n, fits["threshold"].median() / truth, covered, (high / low).median()))
    columns = ["observer", "items a level", "median / truth", "coverage", "median high / low"]
    print(pd.DataFrame(rows, columns=columns).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
