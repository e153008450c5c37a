"""Figures of a built benchmark. Each takes a table of `scene_tables` and axes."""

import textwrap
from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from mixlab.cards.vocabulary import BAND_LEVELS, BANDS_HZ, MODALITIES
from mixlab.display.plots import short
from mixlab.display.style import BASELINE_COLOUR, PALETTE, paper_style

NAMES = {"speech": "Speech", "music": "Music", "sfx": "Sound effects", "background": "Background (left out)"}
_COLOURS = {**dict(zip(MODALITIES, PALETTE, strict=False)), "background": "#999999"}


def _lanes(ax: Axes, lanes: Sequence[tuple[str, str, Sequence[Sequence[float]]]], duration: float) -> None:
    """A row for each label, kind and spans."""
    for row, (_, kind, spans) in enumerate(lanes):
        ax.broken_barh([(start, end - start) for start, end in spans], (row - 0.35, 0.7), color=_COLOURS[kind])
    ax.set_yticks(range(len(lanes)), [short(label, 30) for label, _, _ in lanes])
    ax.set(xlim=(0, duration), ylim=(len(lanes) - 0.5, -0.5), xlabel="Time (s)")
    ax.grid(axis="x")


@paper_style()
def plot_scene(sources: pd.DataFrame, ax: Axes, cards_ax: Axes, *, duration: float = 10.0) -> None:
    """When each source of `example_scene` sounds, and the first card of each type."""
    _lanes(ax, list(sources[["label", "modality", "spans"]].itertuples(index=False)), duration)
    cards_ax.set_axis_off()
    for column, source in enumerate(sources.drop_duplicates("modality").itertuples()):
        lines = (textwrap.fill(line, 44, subsequent_indent="   ", max_lines=4) for line in source.lines)
        box = {"boxstyle": "round,pad=0.5", "facecolor": "white", "edgecolor": _COLOURS[source.modality]}
        x = column / 3 + 0.01
        cards_ax.text(x, 1, short(source.label, 30), weight="bold", va="top", color=_COLOURS[source.modality])
        cards_ax.text(x, 0.85, "\n".join(lines), va="top", fontsize=6.5, bbox=box, linespacing=1.35)


@paper_style()
def plot_stages(stages: pd.DataFrame, ax: Axes) -> None:
    """Boxes at their ``row`` and ``column``, with an arrow to each box of the next column."""
    for box in stages.itertuples():
        title, _, body = box.text.partition("\n")
        ax.bar(box.column, 0.84, 0.82, box.row - 0.42, facecolor="#eef4f9", edgecolor=PALETTE[0], linewidth=0.8)
        ax.text(box.column, box.row - 0.1, title, ha="center", va="bottom", weight="bold", fontsize=7.5)
        ax.text(box.column, box.row - 0.04, body, ha="center", va="top", fontsize=6.5)
        for row in stages.loc[stages["column"] == box.column + 1, "row"]:
            arrow = {"arrowstyle": "->", "color": BASELINE_COLOUR, "shrinkA": 0, "shrinkB": 0}
            ax.annotate("", (box.column + 0.59, row), (box.column + 0.41, box.row), arrowprops=arrow)
    ax.set(xlim=(-0.45, stages["column"].max() + 0.45), ylim=(stages["row"].max() + 0.5, -0.5))
    ax.set_axis_off()


@paper_style()
def plot_dropped_parents(events: pd.DataFrame, before_ax: Axes, after_ax: Axes, *, duration: float = 10.0) -> None:
    """One clip's events before and after repeated parents are dropped, on the same rows."""
    groups = list(events.groupby(["kind", "label"]))
    for ax, title in ((before_ax, "Before"), (after_ax, "After")):
        shown = [(label, kind, rows if ax is before_ax else rows[rows["kept"]]) for (kind, label), rows in groups]
        _lanes(ax, [(label, kind, rows[["start", "end"]].to_numpy()) for label, kind, rows in shown], duration)
        ax.set_title(f"{title}: {events['clip'].iloc[0]}")
    after_ax.tick_params(labelleft=False)


@paper_style()
def plot_onsets(levels: pd.DataFrame, ax: Axes) -> None:
    """The RMS level of `onset_example`, with its events shaded."""
    ax.plot(levels["seconds"], levels["level_db"], color=BASELINE_COLOUR, linewidth=0.7, label="RMS level")
    in_event, colour = levels["in_event"].astype(bool), _COLOURS["sfx"]
    ax.fill_between(levels["seconds"], -90, 0, in_event, color=colour, alpha=0.3, linewidth=0, label="single events")
    ax.set(ylim=(-90, 0), xlabel="Time (s)", ylabel="dBFS")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1))


@paper_style()
def plot_histogram(bins: pd.DataFrame, ax: Axes, *, edges: Sequence[float] = (), labels: Sequence[str] = ()) -> None:
    """Each modality's `histogram`, with a scale's `edges` and `labels` above it."""
    for modality, rows in bins.groupby("modality", sort=False):
        limits = [*rows["low"], rows["high"].iloc[-1]]
        ax.stairs(rows["share"], limits, color=_COLOURS[modality], label=NAMES[modality], linewidth=1.2)
        ax.stairs(rows["share"], limits, color=_COLOURS[modality], fill=True, alpha=0.12)
    low, high = bins["low"].min(), bins["high"].max()
    for edge in edges:
        ax.axvline(edge, color="#888888", linewidth=0.6, linestyle="--")
    if labels:
        centres = (np.array([low, *edges]) + np.array([*edges, high])) / 2
        top = ax.secondary_xaxis("top")
        top.set_xticks(centres, [label.replace(" ", "\n").replace("-", "-\n") for label in labels])
        top.tick_params(length=0)
    ax.set_xlim(low, high)
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


@paper_style()
def plot_polyphony(table: pd.DataFrame, ax: Axes) -> None:
    """Shares of scenes by number of ``sources``: bars for ``built`` and marks for ``published``."""
    ax.bar(table["sources"], table["built"], color="#999999", label="built")
    ax.plot(table["sources"], table["published"], "D", color=BASELINE_COLOUR, markersize=3, label="published")
    ax.set(xticks=table["sources"], xlabel="Sources in a scene", ylabel="Scenes")
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.legend()


@paper_style()
def plot_class_counts(counts: pd.DataFrame, ax: Axes) -> None:
    """One panel of `class_counts`."""
    ax.barh(range(len(counts)), counts["count"], color=_COLOURS["sfx"])
    ax.set_yticks(range(len(counts)), [short(name, 24) for name in counts["class"]], fontsize=6)
    ax.set_ylim(max(len(counts), 10) - 0.4, -0.6)
    ax.xaxis.set_major_locator(MaxNLocator(3, integer=True))


@paper_style()
def plot_band_levels(shares: pd.DataFrame, ax: Axes) -> None:
    """One modality's `band_level_shares`, stacked from the lowest level up."""
    wide = shares.pivot(index="band", columns="level", values="share").reindex(index=BANDS_HZ, columns=BAND_LEVELS)
    bottoms = wide.cumsum(axis=1) - wide
    for level, colour in zip(BAND_LEVELS, colormaps["viridis"](np.linspace(0, 1, len(BAND_LEVELS))), strict=True):
        ax.bar(range(len(BANDS_HZ)), wide[level], 0.9, bottoms[level], color=colour, label=level)
    ax.set_xticks(range(len(BANDS_HZ)), BANDS_HZ, rotation=90)
    ax.set(xlabel="Band (Hz)", ylim=(0, 1))
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
