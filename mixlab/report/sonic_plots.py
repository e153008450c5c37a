"""Plots of psychometric curves and probes. They compute no statistic and save no file."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator, PercentFormatter

from mixlab.display.plots import plot_intervals, short
from mixlab.display.style import BASELINE_COLOUR, PALETTE, paper_style

GREY = "#888888"


def plot_accuracy_rows(table: pd.DataFrame, ax: Axes, **layout: Any) -> Axes:
    """`plot_intervals` of each ``accuracy``, in percent, with a line at chance."""
    plot_intervals(table, ax, value="accuracy", line=0.5, **layout)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return ax


@paper_style()
def plot_accuracy_grid(grid: pd.DataFrame, ax: Axes, *, marked: pd.DataFrame | None = None) -> Axes:
    """Draw a wide table of accuracies in percent, white at chance. Cells that are true in `marked` are bold."""
    values = grid.to_numpy(dtype=float)
    ax.imshow(values, cmap="RdBu", vmin=0, vmax=1, aspect="auto")
    for (row, column), value in np.ndenumerate(values):
        if not np.isnan(value):
            weight = "bold" if marked is not None and marked.iat[row, column] else "normal"
            colour = "white" if abs(value - 0.5) > 0.3 else "black"
            style: dict[str, Any] = {"ha": "center", "va": "center", "size": 6, "in_layout": False}
            ax.text(column, row, f"{100 * value:.0f}", color=colour, weight=weight, **style)
    ax.set_yticks(range(len(grid)), map(short, grid.index))
    turned: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(grid.shape[1]), [short(name) for name in grid])
    for label in ax.get_xticklabels():
        label.set(**({} if label.get_text().isdecimal() else turned))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    return ax


@paper_style()
def plot_psychometric(
    levels: pd.DataFrame, fitted: pd.DataFrame, thresholds: pd.DataFrame, ax: Axes, *, colours: Mapping[str, Any]
) -> Axes:
    """Draw the three tables of `psychometric` for one attribute and task; a diamond marks each threshold."""
    ticks = np.unique(levels["difference"])
    for place, (system, colour) in enumerate(colours.items()):
        points, line, fit = (table[table["system"] == system] for table in (levels, fitted, thresholds))
        ax.plot(line["difference"], line["accuracy"], color=colour, linewidth=1.1, label=system)
        ax.plot(points["difference"], points["accuracy"], "o", color=colour, markersize=2.5, clip_on=False)
        ax.vlines(points["difference"], points["low"], points["high"], color=colour, linewidth=0.6, alpha=0.5)
        fit = fit[fit["threshold"].notna()]
        height = [0.2 * (len(colours) - place) / (len(colours) + 1)] * len(fit)  # under the curves, a row each
        ax.plot(fit["threshold"], height, "D", color=colour, markersize=3, zorder=4)
        bounds = (fit[name].clip(ticks[0], ticks[-1]) for name in ("low", "high"))
        ax.hlines(height, *bounds, color=colour, linewidth=1)
    ax.axhline(0.75, color=GREY, linewidth=0.6, linestyle=":")
    ax.axhline(0.5, color=BASELINE_COLOUR, linewidth=0.6)
    ax.set_xscale("log")
    ticks = ticks[:: 1 + len(ticks) // 8]
    ax.set_xticks(ticks, [f"{tick:.3g}" if tick >= 1 else f"{tick:.2g}" for tick in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set(ylim=(0, 1.02), xlabel=f"difference ({levels['unit'].iloc[0]})")
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return ax


@paper_style()
def plot_end_to_end(table: pd.DataFrame, ax: Axes) -> Axes:
    """For one encoder, system and task, join each attribute's ``end_to_end`` accuracy to its ``probe``'s."""
    y = np.arange(len(table))
    ax.hlines(y, table["end_to_end"], table["probe"], color=GREY, linewidth=1)
    ax.scatter(table["probe"], y, s=22, color=PALETTE[0], zorder=3, label="probe on the encoder's last layer")
    ax.scatter(table["end_to_end"], y, s=12, color=PALETTE[5], marker="s", zorder=4, label="whole model")
    ax.axvline(0.5, color=BASELINE_COLOUR, linewidth=0.6)
    ax.set_yticks(y, table["attribute"])
    ax.set(ylim=(len(table) - 0.4, -0.6), xlim=(-0.02, 1.02))
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="y")
    return ax
