"""The "did it listen?" table and figure, from `Controls.table`."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from mixlab.evaluation.conditions import CONDITIONS
from mixlab.evaluation.controls import Controls
from mixlab.io.files import PathLike
from mixlab.io.markup import with_intervals
from mixlab.report.manifest import save_figure, save_table
from mixlab.report.plots import add_legend, in_words
from mixlab.report.style import BASELINE_COLOUR, PAGE_INCHES, paper_style, system_colours

# (modality, metric) of what is shown first: Stage 1, both stages, a measured field, and for questions accuracy.
HEADLINES = (("all", "segment_f1"), ("all", "end_to_end"), ("speech", "median_f0_hz"), ("all", "accuracy"))
_AXIS = {"original": "own audio", "swap": "other audio", "stem": "isolated stem", "rotated": "rotated options"}

Headlines = Sequence[tuple[str, str]]


def _selected(table: pd.DataFrame, headlines: Headlines) -> pd.DataFrame:
    rows = pd.DataFrame(headlines, columns=["modality", "metric"]).merge(table)
    names = [
        in_words(metric) + ("" if modality == "all" else f" ({in_words(modality)})")
        for modality, metric in zip(rows["modality"], rows["metric"], strict=True)
    ]
    return rows.assign(measure=names)


def controls_table(table: pd.DataFrame, headlines: Headlines = HEADLINES) -> pd.DataFrame:
    """The layout for reading: a row per measure, system and condition, with intervals in brackets."""
    rows = _selected(table, headlines)
    differences = with_intervals(rows, "difference", "difference_low", "difference_high")
    shown = rows[["measure", "system", "condition"]].assign(
        n=rows["n_clusters"], score=with_intervals(rows), deaf=rows["deaf"]
    )
    shown = shown.assign(difference=differences.where(rows["versus"].notna(), ""), versus=rows["versus"].fillna(""))
    return shown.assign(incomplete=rows["n_incomplete"]) if rows["n_incomplete"].any() else shown


@paper_style()
def plot_controls(
    table: pd.DataFrame,
    ax: Axes,
    *,
    value: str = "score",
    colours: Mapping[str, Any] | None = None,
    conditions: Sequence[str] = (),
) -> Axes:
    """Draw a row for each condition, with a point and an interval for each system.

    Parameters
    ----------
    table : DataFrame
        The rows of ``Controls.table`` for one modality and metric.
    ax : Axes
        Where to draw.
    value : {"score", "difference"}
        Scores get a black dash at the deaf baseline, and differences a line at 0.
    colours : mapping, optional
        A colour for each system, which also fixes their order.
    conditions : sequence of str, optional
        The rows, from the top; by default those of the table.
    """
    colours = colours or system_colours(table["system"])
    conditions = list(conditions or dict.fromkeys(table["condition"]))
    low, high = ("low", "high") if value == "score" else (f"{value}_low", f"{value}_high")
    step = min(0.25, 0.75 / len(colours))
    for place, (system, colour) in enumerate(colours.items()):
        rows = table[(table["system"] == system) & table[value].notna()]
        y = np.array([conditions.index(name) for name in rows["condition"]]) + (place - (len(colours) - 1) / 2) * step
        ax.hlines(y, rows[low], rows[high], color=colour, linewidth=1.2)
        ax.plot(rows[value], y, "osD^vP"[place % 6], markersize=3.2, color=colour, label=system, clip_on=False)
        if value == "score":
            ax.vlines(rows["deaf"], y - step / 2, y + step / 2, color=BASELINE_COLOUR, linewidth=1.3)
    ax.set_yticks(range(len(conditions)), [_AXIS.get(name, name.replace("-", " ")) for name in conditions])
    ax.set_ylim(len(conditions) - 0.5, -0.5)
    ax.set_yticks(np.arange(len(conditions) - 1) + 0.5, minor=True)
    ax.tick_params(axis="y", which="both", length=0)
    ax.grid(axis="y", which="minor")
    if value != "score":
        ax.axvline(0, color=BASELINE_COLOUR, linewidth=0.6)
    return ax


@paper_style()
def controls_figure(table: pd.DataFrame, headlines: Headlines = HEADLINES) -> Figure:
    """Scores and paired differences for each of `headlines`, the (modality, metric) pairs that the table has."""
    rows = _selected(table, headlines)
    colours, present = system_colours(table["system"]), list(dict.fromkeys(table["condition"]))
    conditions = list(dict.fromkeys([*(name for name in CONDITIONS if name in present), *present]))
    measures = list(rows.groupby("measure", sort=False))
    shape = (1, 2) if len(measures) == 1 else (2, len(measures))
    height = shape[0] * (0.55 + len(conditions) * max(0.2, 0.08 * len(colours))) + 0.35
    figure, axes = plt.subplots(*shape, figsize=(PAGE_INCHES, height), sharey=True)
    for (measure, own), pair in zip(measures, axes.reshape(2, -1).T, strict=True):
        for ax, value in zip(pair, ("score", "difference"), strict=True):
            plot_controls(own, ax, value=value, colours=colours, conditions=conditions)
            ax.set_xlabel(str(measure) if value == "score" else "paired difference")
    add_legend(figure, colours, baseline="chance" if "accuracy" in set(rows["metric"]) else "deaf")
    return figure


def save_controls(out: PathLike, item_id: str, controls: Controls, *, note: str = "") -> pd.DataFrame:
    """Write the table and the figure into a report folder, and return the table as shown."""
    table, provenance, note = controls.table, controls.provenance, f"{controls.note} {note}".strip()
    caption = "Scores under each control, with 95% intervals, and their paired differences."
    basis = "Differences are from the system's own audio"
    basis += ", and for stems from given sources." if (table["versus"] == "given-sources").any() else "."
    figure = controls_figure(table)
    save_figure(out, item_id, figure, provenance=provenance, caption=caption, note=f"{basis} {note}")
    shown, caption = controls_table(table), f"{caption} {controls.finding} {note}"
    return save_table(out, item_id, table, provenance=provenance, caption=caption, shown=shown)
