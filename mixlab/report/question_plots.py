"""Plots of multiple-choice accuracies and perceptual indices."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from mixlab.report.style import BASELINE_COLOUR, PALETTE, paper_style, system_colours


@paper_style()
def plot_accuracies(table: pd.DataFrame, ax: Axes, *, label: str = "system", colour: str | None = None) -> Axes:
    """Draw a bar per row, with its interval and a mark at chance.

    Parameters
    ----------
    table : DataFrame
        ``accuracy`` and ``chance`` from 0 to 1, and optionally ``low`` and ``high``.
    ax : Axes
        Where to draw.
    label, colour : str
        The columns that name and colour the bars.
    """
    table = table.reset_index(drop=True)
    bounds = table.reindex(columns=["low", "high"]).astype(float)
    kinds = table[colour] if colour else pd.Series("", table.index)
    for kind, shade in system_colours(kinds).items():
        own = table[kinds == kind]
        ax.barh(own.index, own["accuracy"], height=0.62, color=shade, label=kind or None)
    ax.hlines(table.index, bounds["low"], bounds["high"], color=BASELINE_COLOUR, linewidth=1)
    ax.vlines(table["chance"], table.index - 0.5, table.index + 0.5, BASELINE_COLOUR, ":", label="chance", linewidth=1)
    ends = np.fmax(np.fmax(bounds["high"], table["accuracy"]), table["chance"])
    for row, (accuracy, end) in enumerate(zip(table["accuracy"], ends, strict=True)):
        ax.annotate(f"{100 * accuracy:.1f}", (end, row), (3, 0), textcoords="offset points", va="center", fontsize=7)
    ax.set_yticks(table.index, table[label])
    ax.set(xlim=(0, 1.15 * ends.max()), ylim=(len(table) - 0.5, -0.5), xlabel="Accuracy")
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, borderaxespad=0.1, columnspacing=1, handlelength=1.2)
    return ax


@paper_style()
def plot_index_distributions(items: pd.DataFrame, ax: Axes) -> Axes:
    """Draw the share of each ``benchmark``'s questions at or below each ``perceptual_index``."""
    for name, shade in system_colours(items["benchmark"]).items():
        ax.ecdf(items.loc[items["benchmark"] == name, "perceptual_index"].dropna(), color=shade, label=name)
    ax.set(xlim=(0, 1), xlabel="Perceptual index (low: answerable without audio)", ylabel="Questions at or below")
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.legend(loc="upper left")
    return ax


@paper_style()
def plot_index_agreement(items: pd.DataFrame, ax: Axes) -> Axes:
    """Draw each question's ``perceptual_index`` against its ``released_index``."""
    ax.plot([0, 1], [0, 1], color=BASELINE_COLOUR, linestyle=":", linewidth=1)
    ax.scatter(items["released_index"], items["perceptual_index"], s=6, alpha=0.45, color=PALETTE[0], linewidths=0)
    ax.set(xlim=(0, 1), ylim=(0, 1), aspect="equal", xlabel="Released index", ylabel="Recomputed index")
    return ax
