import numpy as np
import pandas as pd
import pytest

from mixlab.display.markup import format_score, with_intervals


@pytest.mark.parametrize(
    ("numbers", "style", "text"),
    [
        ((0.6154, 0.54, 0.69), {}, "0.615 [0.540, 0.690]"),
        ((0.6154, 0.54, 0.69), {"unit": "%"}, "61.5% [54.0%, 69.0%]"),
        ((0.021, -0.004, 0.05), {"unit": "points"}, "+2.1 points [-0.4, +5.0]"),
        ((0.021, -0.004, 0.05), {"signed": True}, "+0.021 [-0.004, +0.050]"),
        ((0.6154, 0.54, np.nan), {"digits": 2}, "0.62"),
        ((np.nan, 0.54, 0.69), {}, "–"),
        ((None,), {}, "–"),
    ],
)
def test_a_score_is_shown_with_its_interval(numbers, style, text):
    assert format_score(*numbers, **style) == text


def test_a_table_may_lack_bounds_or_rows():
    table = pd.DataFrame({"score": pd.array([0.5, None], dtype="Float64")}, index=[3, 3])
    assert with_intervals(table).tolist() == ["0.500", "–"]
    assert with_intervals(table.iloc[:0]).empty
