"""Which graders notice which errors."""

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mixlab.display.markup import in_words, with_intervals
from mixlab.display.plots import add_legend, plot_intervals
from mixlab.display.style import PAGE_INCHES, paper_style, system_colours

_IN_WORDS = {
    **{"bleu": "BLEU-4", "rouge_l": "ROUGE-L", "meteor": "METEOR", "embedding": "embedding cosine"},
    "cider_d": "CIDEr-D",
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
    in_own_figure = ax is None
    named = table.assign(metric=table["metric"].map(_label))
    series = "family" if "family" in table else None
    ax = plot_intervals(named, ax, rows="metric", value="noticed", series=series, line=0.5)
    if in_own_figure:
        ax.set_xlabel("share ranked below the sound answer")
    ax.set_xticks([0, 0.5, 1], ["0", "0.5", "1"])
    ax.set_xlim(0, 1.03)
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
