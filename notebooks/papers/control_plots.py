"""The controls notebook's items: scores under each control, and a reference system's by type of source and SNR."""

from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from mixlab import InputError, Result, save_figure, save_table
from mixlab.cards.tally import unfolded
from mixlab.display.markup import in_words, with_intervals
from mixlab.display.plots import add_legend, plot_intervals
from mixlab.display.style import COLUMN_INCHES, PAGE_INCHES, paper_style, system_colours
from mixlab.io.files import PathLike
from mixlab.result.figures import plot_snr
from mixlab.result.summary import size_of
from mixlab.running.conditions import CONDITIONS

from .notes import caveats_of, verdicts_of

# (modality, metric) of what is shown first: Stage 1, both stages, a measured field, and for questions accuracy.
HEADLINES = (("all", "segment_f1"), ("all", "end_to_end"), ("speech", "median_f0_hz"), ("all", "accuracy"))
_AXIS = {"original": "own audio", "swap": "other audio", "stem": "isolated stem", "rotated": "rotated options"}


def scores_by_condition(result: Result) -> pd.DataFrame:
    """Every metric with the system's own audio and under each control, by ``modality`` and ``metric``."""
    if "control_metrics" not in result.tables:
        raise InputError("these replies hold no run under a control; mixlab run --battery makes them")
    controlled = result.tables["control_metrics"]
    original = result.metrics.assign(condition="original").filter(controlled.columns)
    table = pd.concat([original, controlled], ignore_index=True).dropna(subset="score")
    order = list(dict.fromkeys(table["system"]))
    return unfolded(table.sort_values("system", key=lambda names: names.map(order.index), kind="stable"))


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
    return shown.assign(difference=differences.where(rows["versus"].notna(), ""), versus=rows["versus"].fillna(""))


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


def save_controls(out: PathLike, item_id: str, result: Result, *, note: str = "") -> pd.DataFrame:
    """Write the table and the figure into a report folder, and return the table as shown."""
    table, provenance = scores_by_condition(result), result.provenance
    note = " ".join(filter(None, [f"{size_of(result)}.", result.about["note"], note, caveats_of(result)]))
    caption = "Scores under each control, with 95% intervals, and their paired differences."
    basis = "Differences are from the system's own audio"
    basis += ", and for stems from given sources." if (table["versus"] == "given-sources").any() else "."
    figure = controls_figure(table)
    save_figure(out, item_id, figure, provenance=provenance, caption=caption, note=f"{basis} {note}")
    shown, caption = controls_table(table), f"{caption} {verdicts_of(result)} {note}"
    return save_table(out, item_id, table, provenance=provenance, caption=caption, shown=shown)


@paper_style()
def save_detection(out: PathLike, item_id: str, result: Result, *, note: str = "") -> pd.DataFrame:
    """Write segment F1 by type of source, and for built scenes ``ITEM-by-snr``: what was found at each SNR."""
    provenance, note = result.provenance, f"{note} {caveats_of(result)}".strip()
    if "snr" in result.tables:
        caption = "The share of a source's time that is found, by its level against the rest, with 95% intervals."
        figure, ax = plt.subplots(figsize=(COLUMN_INCHES, 2.3))
        plot_snr(result, ax)
        save_figure(out, f"{item_id}-by-snr", figure, provenance=provenance, caption=caption, note=note)
        save_table(out, f"{item_id}-by-snr", result.tables["snr"], provenance=provenance, caption=f"{caption} {note}")
    table = result.metrics[result.metrics["metric"].astype(str).str.endswith("segment_f1")]
    shown = pd.DataFrame({"system": table["system"], "measure": table["metric"].astype(str).map(in_words)})
    shown = shown.assign(n=table["n_clusters"], score=with_intervals(table), **table[["deaf", "beats_deaf"]])
    caption = f"Segment F1 with 95% intervals, beside the deaf score. {note}"
    return save_table(out, item_id, table, provenance=provenance, caption=caption, shown=shown)
