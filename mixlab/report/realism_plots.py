"""Plots of distances and of listeners' ratings."""

import pandas as pd
from matplotlib.axes import Axes

from mixlab.display.plots import plot_intervals
from mixlab.display.style import paper_style
from mixlab.io.errors import require_choice

_METRIC_LABELS = {"kad": "KAD", "fad": "FAD", "fad_infinity": "FAD at infinite size"}


@paper_style()
def plot_distances(table: pd.DataFrame, metric: str = "kad", *, ax: Axes | None = None) -> Axes:
    """Each candidate's ``"kad"``, ``"fad"`` or ``"fad_infinity"`` with its interval, from `Distances.table`."""
    require_choice("metric", metric, tuple(_METRIC_LABELS))
    ax = plot_intervals(table, ax, rows="candidate", value=metric, line=0)
    ax.set_xlabel(f"{_METRIC_LABELS[metric]} (lower is closer)")
    return ax


@paper_style()
def plot_ratings(
    means: pd.DataFrame, *, label: str = "Mean rating", scale: tuple[float, float] | None = None, ax: Axes | None = None
) -> Axes:
    """Each condition's mean with its interval, highest first, from `rating_means`. The axis spans `scale`."""
    means = means.sort_values("mean", ascending=False, kind="stable")
    ax = plot_intervals(means, ax, rows="condition", value="mean")
    ax.set_xlabel(label)
    if scale:
        room = 0.03 * (scale[1] - scale[0])
        ax.set_xlim(scale[0] - room, scale[1] + room)
    return ax
