"""The atlas: `evaluate` on every public set of real replies that mixlab knows, with its figure and tables."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from mixlab import Bootstrap, InputError, evaluate, save_figure, save_table
from mixlab.catalog.downloads import files_of
from mixlab.display.markup import in_words
from mixlab.display.plots import short
from mixlab.display.style import BASELINE_COLOUR, PAGE_INCHES, paper_style
from mixlab.evaluation.atlas import PINS
from mixlab.evaluation.catalog import records, sources
from mixlab.io.files import PathLike, expanded
from mixlab.io.progress import progress
from mixlab.report.index import ATLAS
from mixlab.result.summary import VERDICT_COLOURS

from .notes import save_finding

_COLUMNS = (
    *("system", "n", "score", "low", "high", "deaf", "deaf_system", "deaf_unfitted", "deaf_unfitted_system"),
    *("above_deaf", "above_deaf_low", "above_deaf_high", "beats_deaf", "verdict", "n_swapped", "drop"),
    *("drop_low", "drop_high"),
)
_LOWEST_GAIN = -0.4
_MARKERS = {"listens": "o", "undecided": "s", "deaf": "D"}
_CREDIT = (
    "Replies: CMI-Bench (Ma et al.), SonicBench (Sun et al.), MUSE (Carone et al.), and Jain et al. and Lu et al. "
    "for MMAU and MMAR."
)


def evaluate_atlas(folder: PathLike, *, bootstrap: Bootstrap | None = None) -> pd.DataFrame:
    """Evaluate every system on every benchmark and task whose replies are in a folder.

    Parameters
    ----------
    folder : path-like
        What `fetch_atlas` returns, or a folder into which `fetch` has put some of its sets.
    bootstrap : Bootstrap, optional
        The resamples and the seed.

    Returns
    -------
    DataFrame
        The main columns of each result's ``summary``, with ``benchmark``, ``task``, ``metric`` and ``gain``: the share
        of the way from the deaf score to a perfect one.
    """
    rows = []
    for benchmark, task, name, options in progress(list(_studies(expanded(folder))), "Benchmarks", unit="benchmark"):
        result = evaluate(name, bootstrap=bootstrap, **options)
        summary, perfect = result.summary, 0.0 if result.about["lower_is_better"] else 1.0
        about = {"benchmark": benchmark, "task": task, "metric": result.metric}
        gain = (summary["score"] - summary["deaf"]) / (perfect - summary["deaf"])
        rows.append(summary.assign(**about, gain=gain)[[*about, *_COLUMNS, "gain"]])
    if not rows:
        raise InputError(f"holds none of the atlas's sets ({', '.join(PINS)})", folder)
    return pd.concat(rows, ignore_index=True)


def _studies(folder: Path) -> Iterator[tuple[str, str, str, dict[str, Any]]]:
    """The benchmark and task as the atlas names them, then the arguments of `evaluate`."""

    def files(name: str) -> list[Path]:
        return files_of(sources()[name], folder / name)

    for name, sets in (("mmau", ("mmau-replies", "mmau-desta-replies")), ("mmar", ("mmar-replies",))):
        replies = [path for set_name in sets for path in files(set_name) if path.stem != "questions_as_asked"]
        if replies and files(name):
            yield name.upper(), "all", name, {"replies": replies, "data": files(name)[0]}
    if files("muse-replies"):
        yield "MUSE", "all", "muse", {"replies": folder / "muse-replies"}
    if files("sonicbench-replies"):
        yield "SonicBench", "all", "sonicbench", {"replies": folder / "sonicbench-replies/Results"}
    if files("cmi-replies"):
        for name in [record.name for _, record in records()]:
            if name.startswith("cmi/") and name != "cmi/melody":  # no replies to it are pinned
                # The owners' valence file is a copy of their arousal file.
                task = name.removeprefix("cmi/").replace("valence", "valence (in fact arousal)")
                yield "CMI-Bench", task, name, {"replies": folder / "cmi-replies"}


@paper_style()
def atlas_figure(atlas: pd.DataFrame) -> Figure:
    """A row for each benchmark and task, with a dot for each system at its gain over the deaf score."""
    rows = list(atlas.groupby(["benchmark", "task"], sort=False))
    heights = np.array([1.8 if len(systems) > 12 else 1.0 for _, systems in rows])
    centres = heights.cumsum() - heights / 2
    figure, ax = plt.subplots(figsize=(PAGE_INCHES, 1.0 + 0.17 * heights.sum()))
    ax.axvspan(_LOWEST_GAIN - 0.03, 0, color="#f3f3f3", linewidth=0)
    ax.axvline(0, color=BASELINE_COLOUR, linewidth=0.9)
    for (_, systems), centre, height in zip(rows, centres, heights, strict=True):
        ax.axhline(centre + height / 2, color="#dddddd", linewidth=0.4)
        # Neighbours in score take turns in four lanes, so that no dot hides another.
        lanes = (np.arange(len(systems)) % 4 - 1.5) * 0.2 * height
        for system, lane in zip(systems.itertuples(), lanes, strict=True):
            colour, is_cut = VERDICT_COLOURS[system.verdict], system.gain < _LOWEST_GAIN
            dot: dict[str, Any] = {
                "marker": "<" if is_cut else _MARKERS[system.verdict],
                "markersize": 3.6,
                "markeredgewidth": 0.8,
            }
            face = colour if system.beats_deaf is True else "white"
            ax.plot(max(system.gain, _LOWEST_GAIN), centre + lane, color=colour, markerfacecolor=face, **dot)
        first = systems.iloc[0]
        rival = short(first["deaf_system"].partition(", picked")[0], 34)
        deaf = f"{in_words(first['metric'])} {first['deaf']:.3f}: {rival}"
        ax.text(1.01, centre, deaf, transform=ax.get_yaxis_transform(), va="center", fontsize=6, color="#444444")
    ax.text(1.01, -0.5, "The deaf score", transform=ax.get_yaxis_transform(), fontsize=7, weight="bold")
    ax.set_yticks(centres, [benchmark + ("" if task == "all" else f" {task}") for (benchmark, task), _ in rows])
    ax.tick_params(axis="y", length=0)
    ax.set(ylim=(heights.sum(), 0), xlim=(_LOWEST_GAIN - 0.03, max(0.5, atlas["gain"].max() + 0.04)))
    ax.set_xlabel("gain: 0 is the deaf score, 1 is perfect")
    key = [
        Line2D([], [], marker=_MARKERS[verdict], color=colour, label=verdict, linestyle="", markersize=4)
        for verdict, colour in VERDICT_COLOURS.items()
    ]
    hollow: dict[str, Any] = {
        "marker": "o",
        "color": BASELINE_COLOUR,
        "markerfacecolor": "white",
        "linestyle": "",
        "markersize": 4,
    }
    key.append(Line2D([], [], label="hollow: not shown to beat the deaf score", **hollow))
    figure.legend(handles=key, loc="outside upper center", ncols=4, handletextpad=0.1, columnspacing=1.0)
    return figure


def by_task(atlas: pd.DataFrame) -> pd.DataFrame:
    """For each benchmark and task, how many systems listen and how many beat the deaf score."""
    rows = atlas.assign(beats=atlas["beats_deaf"].eq(True), **{v: atlas["verdict"] == v for v in VERDICT_COLOURS})
    groups = rows.sort_values("gain", ascending=False, kind="stable").groupby(["benchmark", "task"], sort=False)
    table = groups.agg(
        metric=("metric", "first"),
        n=("n", "max"),
        systems=("system", "size"),
        listen=("listens", "sum"),
        undecided=("undecided", "sum"),
        deaf=("deaf", "sum"),
        beat_deaf_score=("beats", "sum"),
        best_score=("score", "first"),
    )
    deaf = atlas.groupby(["benchmark", "task"], sort=False).agg(
        deaf_score=("deaf", "first"), deaf_system=("deaf_system", "first")
    )
    return table.reindex(deaf.index).join(deaf).reset_index()


def save_atlas(out: PathLike, atlas: pd.DataFrame) -> pd.DataFrame:
    """Write the figure, its numbers and the counts for each task, and return the counts."""
    caption = "Every system against the best deaf system of its benchmark, coloured by whether it listens."
    note = (
        f"Each verdict is a test of its own at 5%. A triangle lies below {_LOWEST_GAIN}. A deaf system may be fitted "
        f"on the benchmark's other answers, and a score below one says as much of the metric as of the model. {_CREDIT}"
    )
    save_figure(out, ATLAS, atlas_figure(atlas), caption=caption, note=note, provenance="recomputed")
    shown = atlas[["benchmark", "task", "system", "n", "score", "low", "high", "deaf", "verdict"]]
    # Six decimals are the same on every machine.
    save_table(out, ATLAS, atlas.round(6), caption=f"{caption} {_CREDIT}", shown=shown, provenance="recomputed")
    tasks = by_task(atlas).round(6)
    counts, beats = atlas["verdict"].value_counts(), atlas["beats_deaf"].eq(True)
    finding = (
        f"Of {len(atlas)} results on {len(tasks)} tasks, {counts.get('listens', 0)} show listening, "
        f"{counts.get('deaf', 0)} are deaf and {counts.get('undecided', 0)} are undecided; {beats.sum()} beat the deaf "
        f"score. On {(tasks['beat_deaf_score'] == 0).sum()} tasks no system is shown to beat it."
    )
    save_finding(out, ATLAS, finding, provenance="recomputed")
    caption = f"Systems by verdict on each task, and the best score beside the deaf score. {_CREDIT}"
    return save_table(out, "atlas/tasks", tasks, caption=caption, provenance="recomputed")
