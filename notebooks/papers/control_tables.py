"""The table and the figure that the command ``controls`` writes."""

from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure
from mixlab.running.control_table import Controls

from mixlab.display.manifest import save_figure, save_table
from mixlab.display.markup import in_words, with_intervals
from mixlab.display.plots import add_legend, plot_intervals
from mixlab.display.style import PAGE_INCHES, paper_style, system_colours
from mixlab.io.files import PathLike
from mixlab.running.conditions import CONDITIONS

# (modality, metric) of what is shown first: Stage 1, both stages, a measured field, and for questions accuracy.
HEADLINES = (("all", "segment_f1"), ("all", "end_to_end"), ("speech", "median_f0_hz"), ("all", "accuracy"))
_AXIS = {"original": "own audio", "swap": "other audio", "stem": "isolated stem", "rotated": "rotated options"}


def _selected(table: pd.DataFrame) -> pd.DataFrame:
    rows = pd.DataFrame(HEADLINES, columns=["modality", "metric"]).merge(table)
    names = [
        in_words(metric) + ("" if modality == "all" else f" ({in_words(modality)})")
        for modality, metric in zip(rows["modality"], rows["metric"], strict=True)
    ]
    return rows.assign(measure=names)


def _condition_label(condition: str) -> str:
    return _AXIS.get(condition, condition.replace("-", " "))


def controls_table(table: pd.DataFrame) -> pd.DataFrame:
    """The layout for reading: a row per measure, system and condition, with intervals in brackets."""
    rows = _selected(table)
    differences = with_intervals(rows, "difference", "difference_low", "difference_high")
    shown = rows[["measure", "system", "condition"]].assign(
        n=rows["n_clusters"], score=with_intervals(rows), deaf=rows["deaf"]
    )
    shown = shown.assign(difference=differences.where(rows["versus"].notna(), ""), versus=rows["versus"].fillna(""))
    return shown.assign(incomplete=rows["n_incomplete"]) if rows["n_incomplete"].any() else shown


@paper_style()
def controls_figure(table: pd.DataFrame) -> Figure:
    """Scores and paired differences for each of `HEADLINES`, the (modality, metric) pairs that the table has."""
    rows = _selected(table)
    colours, present = system_colours(table["system"]), list(dict.fromkeys(table["condition"]))
    conditions = list(dict.fromkeys([*(name for name in CONDITIONS if name in present), *present]))
    rows = rows.assign(condition=rows["condition"].map(_condition_label))
    layout: dict[str, Any] = {"rows": "condition", "order": list(map(_condition_label, conditions))}
    layout |= {"series": "system", "colours": colours}
    measures = list(rows.groupby("measure", sort=False))
    shape = (1, 2) if len(measures) == 1 else (2, len(measures))
    height = shape[0] * (0.55 + len(conditions) * max(0.2, 0.08 * len(colours))) + 0.35
    figure, axes = plt.subplots(*shape, figsize=(PAGE_INCHES, height), sharey=True)
    for (measure, measured), (score_ax, difference_ax) in zip(measures, axes.reshape(2, -1).T, strict=True):
        plot_intervals(measured, score_ax, baseline="deaf", **layout).set_xlabel(str(measure))
        plot_intervals(measured, difference_ax, value="difference", line=0, **layout).set_xlabel("paired difference")
        difference_ax.locator_params(axis="x", steps=[1, 2, 5, 10])  # signed labels such as -0.175 would collide
    add_legend(figure, colours, baseline="deaf")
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
