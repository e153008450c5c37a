"""Plots of distances and of listeners' ratings."""

import textwrap

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mixlab.io.errors import require_choice
from mixlab.report.style import COLUMN_INCHES, PALETTE, paper_style

_METRIC_LABELS = {"kad": "KAD", "fad": "FAD", "fad_infinity": "FAD at infinite size"}


@paper_style()
def plot_distances(table: pd.DataFrame, metric: str = "kad", *, ax: Axes | None = None) -> Axes:
    """Each candidate's ``"kad"``, ``"fad"`` or ``"fad_infinity"`` with its interval, from `Distances.table`."""
    require_choice("metric", metric, tuple(_METRIC_LABELS))
    ax = _dots(table["candidate"], table[metric], table[f"{metric}_low"], table[f"{metric}_high"], ax)
    ax.axvline(0, color="#888888", linewidth=0.7, zorder=1)
    ax.set_xlabel(f"{_METRIC_LABELS[metric]} (lower is closer)")
    return ax


@paper_style()
def plot_ratings(
    means: pd.DataFrame, *, label: str = "Mean rating", scale: tuple[float, float] | None = None, ax: Axes | None = None
) -> Axes:
    """Each condition's mean with its interval, highest first, from `rating_means`. The axis spans `scale`."""
    means = means.sort_values("mean", ascending=False, kind="stable")
    ax = _dots(means["condition"], means["mean"], means["low"], means["high"], ax)
    ax.set_xlabel(label)
    if scale:
        room = 0.03 * (scale[1] - scale[0])
        ax.set_xlim(scale[0] - room, scale[1] + room)
    return ax


def _dots(names: pd.Series, values: pd.Series, low: pd.Series, high: pd.Series, ax: Axes | None) -> Axes:
    if ax is None:
        _, ax = plt.subplots(figsize=(COLUMN_INCHES, 0.6 + 0.22 * len(names)))
    rows = np.arange(len(names))
    ax.hlines(rows, low, high, color=PALETTE[0], linewidth=1.3)
    ax.plot(values, rows, "o", color=PALETTE[0], markersize=4)
    ax.set_yticks(rows, [textwrap.fill(str(name), 28, max_lines=2) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="x")
    return ax
