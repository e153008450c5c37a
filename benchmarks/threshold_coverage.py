"""Check the psychometric fit on simulated observers of known threshold.

    python benchmarks/threshold_coverage.py [--repeats 200]

An observer hears the difference plus Gaussian noise, and sometimes guesses. Its curve is not of the fitted family.
"""

import argparse

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from mixlab.sonic.curves import fit_curve

LEVELS = 2.0 ** np.arange(-3, 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=200)
    repeats, rng, rows = parser.parse_args().repeats, np.random.default_rng(0), []
    for n in (20, 100):
        for lapse in (0.0, 0.08):
            truth = ndtri((0.75 - lapse) / (1 - 2 * lapse))
            p = lapse + (1 - 2 * lapse) * ndtr(LEVELS)
            fits = pd.DataFrame(fit_curve(LEVELS, rng.binomial(n, p), np.full(len(p), n)) for _ in range(repeats))
            low, high = fits["threshold_low"], fits["threshold_high"]
            covered = ((low <= truth) & (truth <= high)).mean()
            rows.append((n, lapse, fits["threshold"].median() / truth, covered, (high / low).median()))
    columns = ["items a level", "lapse", "median / truth", "coverage", "median high / low"]
    print(pd.DataFrame(rows, columns=columns).round(3).to_string(index=False))


if __name__ == "__main__":
    main()
