from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from mixlab.io.errors import InputError
from mixlab.stats.bootstrap import Bootstrap
from mixlab.stats.reliability import LEVELS, alpha_with_interval, krippendorff_alpha

# Krippendorff's worked example of four observers and twelve units.
EXAMPLE = pd.DataFrame(
    {
        "A": [1, 2, 3, 3, 2, 1, 4, 1, 2, None, None, None],
        "B": [1, 2, 3, 3, 2, 2, 4, 1, 2, 5, None, 3],
        "C": [None, 3, 3, 3, 2, 3, 4, 2, 2, 5, 1, None],
        "D": [1, 2, 3, 3, 2, 4, 4, 1, 2, 5, 1, None],
    }
)


def by_definition(rows, level):
    units = [unit for unit in ([v for v in row if v is not None] for row in rows) if len(unit) > 1]
    pool = [value for unit in units for value in unit]

    def difference(a, b):
        if a == b or level == "nominal":
            return float(a != b)
        if level == "ordinal":
            return (sum(min(a, b) <= v <= max(a, b) for v in pool) - (pool.count(a) + pool.count(b)) / 2) ** 2
        return ((a - b) / (a + b if level == "ratio" else 1)) ** 2

    def total(values):
        return sum(difference(a, b) for a, b in permutations(values, 2)) / (len(values) - 1)

    assume(len(set(pool)) > 1)
    return 1 - sum(map(total, units)) / total(pool)


def test_the_worked_example():
    alphas = [krippendorff_alpha(EXAMPLE, level=level) for level in LEVELS]
    assert alphas == pytest.approx([0.743, 0.815, 0.849, 0.797], abs=5e-4)


@settings(max_examples=60)
@given(
    st.lists(st.lists(st.none() | st.integers(0, 5), min_size=3, max_size=3), min_size=1, max_size=7),
    st.sampled_from(LEVELS),
)
def test_alpha_matches_its_definition(rows, level):
    assert krippendorff_alpha(rows, level=level) == pytest.approx(by_definition(rows, level), abs=1e-9)


def test_words_are_nominal_and_no_spread_is_undefined():
    words = [["dog", "dog"], ["cat", "cat"]]
    assert krippendorff_alpha(words, level="nominal") == 1
    assert np.isnan(krippendorff_alpha([[3, 3], [3, 3]])) and np.isnan(krippendorff_alpha([[1, None], [None, 2]]))
    with pytest.raises(InputError, match="needs finite numbers"):
        krippendorff_alpha(words)


def test_the_interval_resamples_clusters():
    rng, units, covered = np.random.default_rng(0), np.repeat(np.arange(150), 3), 0
    for _ in range(40):
        values = (rng.standard_normal((150, 1)) + rng.standard_normal((150, 3))).ravel()  # alpha is 0.5
        _, low, high = alpha_with_interval(values, units, bootstrap=Bootstrap(500))
        covered += low < 0.5 < high < low + 0.25
    assert covered >= 35
    doubled = alpha_with_interval(
        np.tile(values, 2), np.r_[units, units + 150], clusters=np.tile(units, 2), bootstrap=Bootstrap(500)
    )
    assert doubled[1:] == pytest.approx((low, high), abs=0.002)
