"""Which graders notice which errors."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mixlab.io.markup import with_intervals
from mixlab.report.plots import add_legend, in_words
from mixlab.report.style import BASELINE_COLOUR, COLUMN_INCHES, PAGE_INCHES, PALETTE, paper_style, system_colours

_IN_WORDS = {
    **{"bleu": "BLEU-4", "rouge_l": "ROUGE-L", "meteor": "METEOR", "embedding": "embedding cosine"},
    **{"reworded": "no error (reworded)", "omitted": "source omitted", "conflated": "sources conflated"},
    "misbound": "attribute swapped",
}


def _label(name: str) -> str:
    return _IN_WORDS.get(name) or in_words(name)


@paper_style()
def plot_sensitivity(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Draw how often each metric ranks the flawed answer lower, with its interval and a line at chance.

    Parameters
    ----------
    table : DataFrame
        A row per ``metric``: one system and condition of `sensitivity` or `swap_test`. A ``family`` gives the colour.
    ax : Axes, optional
        Where to draw. By default a new figure, one column of a paper wide.
    """
    if ax is None:
        ax = plt.subplots(figsize=(COLUMN_INCHES, 0.7 + 0.2 * len(table)))[1]
        ax.set_xlabel("share ranked below the sound answer")
    colours = table["family"].map(system_colours(table["family"])).tolist() if "family" in table else PALETTE[0]
    y = np.arange(len(table))
    ax.axvline(0.5, color=BASELINE_COLOUR, linewidth=0.6, linestyle=":")
    ax.hlines(y, table["noticed_low"], table["noticed_high"], colours, linewidth=1.2)
    ax.scatter(table["noticed"], y, s=14, c=colours, zorder=3, clip_on=False)
    ax.set_yticks(y, list(map(_label, table["metric"])))
    ax.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
    ax.set(xlim=(0, 1.03), ylim=(len(table) - 0.5, -0.5))
    ax.tick_params(axis="y", length=0)
    ax.grid(axis="y")
    return ax


@paper_style()
def planted_figure(summary: pd.DataFrame) -> Figure:
    """A panel for each kind of planted error."""
    panels = summary.groupby("condition", sort=False)
    size = (PAGE_INCHES, 1.0 + 0.17 * summary["metric"].nunique())
    figure, axes = plt.subplots(1, panels.ngroups, figsize=size, sharey=True, squeeze=False)
    for ax, (kind, rows) in zip(axes[0], panels, strict=True):
        plot_sensitivity(rows, ax).set_title(_label(kind))
    figure.supxlabel("share of descriptions scored below a faithful one in other words (0.5 is chance)", fontsize=8)
    add_legend(figure, system_colours(summary["family"]))
    return figure


def kinds_across(summary: pd.DataFrame, value: str) -> pd.DataFrame:
    """A row per metric and a column per kind of error, with intervals where `value` has them."""
    bounds = ("low", "high") if value == "drop" else (f"{value}_low", f"{value}_high")
    cells = summary.assign(cell=with_intervals(summary, value, *bounds))
    cells = cells.assign(metric=cells["metric"].map(_label), condition=cells["condition"].map(_label))
    wide = cells.pivot_table("cell", "metric", "condition", aggfunc="first", sort=False)
    return wide.rename_axis(columns=None).reset_index()
