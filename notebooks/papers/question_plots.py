"""Tables and plots of multiple-choice accuracies and perceptual indices."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from mixlab import Bootstrap, Result
from mixlab.display.markup import with_intervals
from mixlab.display.plots import plot_intervals
from mixlab.display.style import BASELINE_COLOUR, PALETTE, paper_style, system_colours
from mixlab.stats.agreement import correlation


def accuracies(result: Result) -> pd.DataFrame:
    """A row per system: its accuracy beside chance, and how many of its replies are unread or missing."""
    items = result.items
    is_missing = items["how"] == "missing"
    faults = pd.DataFrame({"n_unparsed": items["reading"].isna() & ~is_missing, "n_missing": is_missing})
    shares = result.tables["chance"].pivot(index="system", columns="metric", values="score")
    table = result.summary[["system", "n"]].join(faults.groupby(items["system"]).sum(), on="system")
    table = table.assign(accuracy=result.summary["score"], **result.summary[["low", "high"]])
    return table.join(shares[["chance", "instruction_following"]], on="system")


def accuracies_by_condition(result: Result) -> pd.DataFrame:
    """A row per system and condition. Chance is that of the questions with their own audio."""
    table = accuracies(result).assign(condition="original")
    if "control_metrics" in result.tables:
        controlled = result.tables["control_metrics"].query("metric == 'accuracy'")
        controlled = controlled.rename(columns={"score": "accuracy"}).merge(table[["system", "chance"]])
        table = pd.concat([table, controlled]).sort_values("system", kind="stable", ignore_index=True)
    return table[["condition", "system", "accuracy", "low", "high", "chance"]]


@paper_style()
def plot_accuracies(table: pd.DataFrame, ax: Axes, *, label: str = "system", colour: str | None = None) -> Axes:
    """Draw each accuracy with its interval and its value, and a dash at chance.

    Parameters
    ----------
    table : DataFrame
        ``accuracy`` and ``chance`` from 0 to 1, and optionally ``low`` and ``high``.
    ax : Axes
        Where to draw.
    label, colour : str
        The columns that name and colour the dots.
    """
    table = table.reset_index(drop=True)
    # One system may stand in several rows, so the rows go by number and get their names afterwards.
    numbered = table.assign(number=table.index)
    plot_intervals(numbered, ax, rows="number", value="accuracy", series=colour, baseline="chance")
    ax.set_yticks(table.index, table[label])
    ends = table.reindex(columns=["accuracy", "high", "chance"]).astype(float).max(axis=1)
    for row, (accuracy, end) in enumerate(zip(table["accuracy"], ends, strict=True)):
        ax.annotate(f"{100 * accuracy:.1f}", (end, row), (4, 0), textcoords="offset points", va="center", fontsize=7)
    ax.set(xlim=(0, 1.15 * ends.max()), xlabel="Accuracy")
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.grid(False)
    ax.plot([], [], "|", color=BASELINE_COLOUR, markeredgewidth=1.3, label="chance")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=4, borderaxespad=0.1, columnspacing=1, handletextpad=0)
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
def plot_index_agreement(items: pd.DataFrame, agreement: pd.DataFrame, ax: Axes) -> Axes:
    """Draw each question's ``perceptual_index`` against its ``released_index``, under the ``r`` of `agreement`."""
    ax.plot([0, 1], [0, 1], color=BASELINE_COLOUR, linestyle=":", linewidth=1)
    ax.scatter(items["released_index"], items["perceptual_index"], s=6, alpha=0.45, color=PALETTE[0], linewidths=0)
    ax.set(xlim=(0, 1), ylim=(0, 1), aspect="equal", xlabel="Released index", ylabel="Recomputed index")
    ax.set_title(f"Pearson r = {with_intervals(agreement, 'r').iloc[0]}")
    return ax


def agreement_with_released(items: pd.DataFrame, *, bootstrap: Bootstrap | None = None) -> pd.DataFrame:
    """One row: the means of our index and of ``released_index``, and Pearson's r with its interval over clips."""
    both = items.dropna(subset=["perceptual_index", "released_index"])
    x, y = both["perceptual_index"], both["released_index"]
    r, low, high = correlation(x, y, both["clip"], bootstrap or Bootstrap())[:, None]
    return pd.DataFrame({"n": len(both), "mean": x.mean(), "released_mean": y.mean(), "r": r, "low": low, "high": high})
