"""One scene in JupyterLab: timelines, cards side by side, located errors, spectrogram and player."""

import base64
import io
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import soundfile
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.signal import spectrogram

from mixlab.cards.judge_error import matching_of
from mixlab.cards.scene_detail import SceneDetail, name_in_words, reference_detail, scene_detail
from mixlab.cards.scene_set import SceneSet
from mixlab.cards.schema import Scene
from mixlab.display.markup import in_words
from mixlab.display.plots import short
from mixlab.display.style import PAGE_INCHES, PALETTE, paper_style
from mixlab.io.audio import Audio, load_audio
from mixlab.io.errors import InputError, excerpt
from mixlab.io.files import PathLike, expanded, valid_text
from mixlab.result.result import Result
from mixlab.running.benchmark import Benchmark

MAX_SECONDS = 120  # of audio embedded in a notebook
_SIDE_COLOURS = {"reference": "#555555", "prediction": PALETTE[0]}
_HIGHLIGHT = PALETTE[1]
_CELL = "padding:2px 8px;text-align:left;vertical-align:top;overflow-wrap:anywhere;border-bottom:1px solid #8884"


# What has scenes to show: a benchmark alone, or one with some systems' answers.
Viewable: TypeAlias = Result | Benchmark | PathLike | pd.DataFrame


@dataclass(frozen=True, repr=False)
class SceneView:
    """What `view_scene` returns. It shows itself as the last line of a cell, also in a notebook without a kernel.

    Attributes
    ----------
    detail : SceneDetail
        The scene as tables.
    html : str
        The page as text.
    figure : Figure
        The spectrogram and the timelines, for ``savefig`` or `save_figure`.
    """

    detail: SceneDetail
    html: str
    figure: Figure = field(default_factory=Figure)

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        table = self.detail.errors if self.detail.system else self.detail.events.drop(columns="side")
        return f"Scene {', '.join(filter(None, self.detail[:2]))}\n{table.to_string(index=False)}"


def view_scene(
    diagnosis: Viewable, eid: str | None = None, system: str | None = None, *, audio: PathLike | None = None
) -> SceneView:
    """Show one scene with its spectrogram, spans, stems and cards, and what a system said about it.

    Parameters
    ----------
    diagnosis : Result, Benchmark, path-like or DataFrame
        From `evaluate` on scenes; or a benchmark alone, such as the folder of a build.
    eid : str, optional
        The scene; by default the system's worst, or a benchmark's first.
    system : str, optional
        May be left out when there is only one.
    audio : path-like, optional
        The scene's audio file, or the folder that holds it. By default the dataset's ``audio`` path is tried,
        relative to the dataset. Without audio there is no spectrogram and no player.

    Returns
    -------
    SceneView
        All model text in it is escaped.

    Examples
    --------
    >>> view = mixlab.view_scene(mixlab.demo_run().dataset)
    >>> view.figure.savefig("scene.pdf")
    """
    if isinstance(diagnosis, Result):
        detail = detail_of(diagnosis, eid, system, "view_scene")
    elif system is not None:
        raise InputError("a benchmark alone has no system; give view_scene what evaluate returns")
    elif scene := next((scene for scene in scenes_of(diagnosis, "view_scene") if eid in (None, scene.eid)), None):
        detail = reference_detail(scene)
    else:
        raise InputError(f"the dataset has no scene {excerpt(eid)}")
    return draw_scene(detail, audio)


def draw_scene(detail: SceneDetail, audio: PathLike | None, highlight: str | None = None) -> SceneView:
    """The page of one scene. The errors of the kind `highlight`, and their sources, stand out."""
    path = _audio_path(detail, audio)
    clip = _opening(path) if path else None
    stems = {name: _opening(stem) for name, stem in detail.stems.items() if os.path.isfile(stem)}
    marked = detail.errors[detail.errors["kind"] == highlight]
    labels = {
        label for side in ("reference", "prediction") for cell in marked[side].dropna() for label in cell.split("; ")
    }
    figure = _figure(detail, clip, labels)
    no_audio = "<p>The audio was not found, so there is no spectrogram and no player. Name its folder with audio=.</p>"
    parts = [
        f"<h3>{escape(detail.eid)} <small>{escape(detail.system)}</small></h3>",
        _picture(figure),
        "" if clip else no_audio,
        *(_player(name, sound) for name, sound in [*([("mixture", clip)] if clip else []), *stems.items()]),
        _errors(detail.errors, highlight) if detail.system else "",
        *(
            _card(rows, detail)
            for _, rows in detail.cards.groupby(["modality", "source", "answer"], sort=False, dropna=False)
        ),
    ]
    # The classes stop Jupyter from typesetting what stands between dollar signs in a model's answer.
    return SceneView(detail, f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>', figure)


def detail_of(result: Result, eid: str | None, system: str | None, function: str) -> SceneDetail:
    """One scene of one system as tables; by default its worst."""
    system, matching = matching_of(result, system, function)
    worst, errors = (
        table[table["system"] == system] for table in (result.tables["worst_scenes"], result.tables["errors"])
    )
    eid = worst["eid"].iloc[0] if eid is None else eid
    return scene_detail(matching, eid, system, errors[errors["eid"] == eid].reset_index(drop=True))


def scenes_of(given: object, function: str) -> list[Scene]:
    """A benchmark's scenes, or one message that says how to get them."""
    if isinstance(given, Benchmark) and "reference" in given.items and given.score == "cards":
        return list(given.items["reference"])
    if isinstance(given, str | os.PathLike) and (expanded(given) / "build.json").is_file():
        given = Path(given, "dataset.jsonl")
    if isinstance(given, str | os.PathLike | list) or (isinstance(given, pd.DataFrame) and "eid" in given):
        return SceneSet(given).scenes
    raise InputError(
        f"{function} takes a benchmark, or what evaluate returns, not a {type(given).__name__}; "
        f"call {function}(mixlab.evaluate(scenes, replies=predictions))"
    )


def _audio_path(detail: SceneDetail, audio: PathLike | None) -> str | None:
    if audio is None:
        return detail.audio if detail.audio and os.path.isfile(detail.audio) else None
    audio = expanded(audio)
    if not audio.is_dir():
        return os.fspath(audio)
    for name in (os.path.basename(detail.audio or ""), f"{detail.eid}.wav", f"{detail.eid}.flac"):
        if os.path.isfile(path := os.path.join(audio, name)):
            return path
    raise InputError(f"holds no audio of scene {detail.eid!r}", audio)


def _opening(path: str) -> Audio:
    clip = load_audio(path, mono=True)
    return Audio(clip.samples[: MAX_SECONDS * clip.rate], clip.rate)


def _data_url(media_type: str, content: io.BytesIO) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content.getvalue()).decode()}"


def _player(name: str, clip: Audio) -> str:
    content = io.BytesIO()
    soundfile.write(content, np.clip(clip.samples, -1, 1), clip.rate, format="FLAC")
    player = (
        f'<audio controls style="height:28px;vertical-align:middle" src="{_data_url("audio/flac", content)}"></audio>'
    )
    return f"<div>{player} {escape(name)}</div>"


def plot_timelines(events: pd.DataFrame, ax: Axes, marked: Collection[str] = ()) -> Axes:
    """A lane for each source: the reference in grey, and below it the answer in blue. `marked` ones are shaded."""
    lanes = list(events.groupby(["side", "label"], sort=False))
    has_answers, names = (events["side"] == "prediction").any(), []
    for place, ((side, label), rows) in enumerate(lanes):
        bars = list(zip(rows["start"], rows["end"] - rows["start"], strict=True))
        ax.broken_barh(bars, (place - 0.35, 0.7), color=_SIDE_COLOURS[side], linewidth=0.5)
        if label in marked:
            ax.axhspan(place - 0.5, place + 0.5, color=_HIGHLIGHT, alpha=0.35, linewidth=0, zorder=0)
        whose = f" ({'answer' if side == 'prediction' else side})" if has_answers else ""
        names.append(valid_text(short(name_in_words(label), 30)) + whose)
    ax.set_yticks(range(len(lanes)), names)
    ax.set(ylim=(max(len(lanes), 1) - 0.4, -0.6), xlabel="time (s)")
    ax.grid(axis="x")
    return ax


@paper_style()
def _figure(detail: SceneDetail, clip: Audio | None, marked: Collection[str]) -> Figure:
    heights = [*([1.4] if clip else []), min(0.3 + 0.2 * detail.events.groupby(["side", "label"]).ngroups, 12)]
    figure = Figure(figsize=(PAGE_INCHES, sum(heights) + 0.4))
    axes = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    if clip:
        window = min(1024, len(clip.samples))
        hz, _, power = spectrogram(clip.samples, clip.rate, "hann", window, window // 2)
        decibels = 10 * np.log10(power + 1e-20)
        extent = (0, len(clip.samples) / clip.rate, 0, hz[-1] / 1000)
        axes[0].imshow(decibels, "magma", aspect="auto", origin="lower", extent=extent, vmin=decibels.max() - 80)
        axes[0].set(ylabel="kHz", ylim=(0, min(extent[-1], 12)))
    plot_timelines(detail.events, axes[-1], marked).set_xlim(0, detail.duration)
    return figure


@paper_style()
def _picture(figure: Figure) -> str:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=135)
    return f'<img alt="The timelines of the scene" style="max-width:100%" src="{_data_url("image/png", content)}">'


def _table(
    header: Sequence[str], rows: Sequence[Sequence[Any]], widths: Sequence[int], highlight: object = None
) -> str:
    def line(tag: str, cells: Sequence[Any]) -> str:
        texts = ("" if pd.isna(cell) else escape(str(cell)) for cell in cells)
        return "".join(
            f'<{tag} style="{_CELL};width:{w}%">{text}</{tag}>' for text, w in zip(texts, widths, strict=True)
        )

    shade = f' style="background:{_HIGHLIGHT}55"'
    body = "".join(f"<tr{shade * (row[0] == highlight)}>{line('td', row)}</tr>" for row in rows)
    style = "border-collapse:collapse;table-layout:fixed;width:100%;max-width:960px;margin:0 0 1em;font-size:12px"
    return f'<table style="{style}"><tr>{line("th", header)}</tr>{body}</table>'


def _errors(errors: pd.DataFrame, highlight: str | None) -> str:
    if errors.empty:
        return "<p>No located errors.</p>"
    details = {
        "mistimed": lambda row: f"up to {row.size:.1f} s off",
        "misbound": lambda row: f"{in_words(row.field)} fits {_named(row.other_source)} better, by {row.size:.2f}",
    }
    rows = [
        (row.kind, _named(row.reference), _named(row.prediction), details.get(row.kind, lambda _: "")(row))
        for row in errors.itertuples()
    ]
    return "<h4>Located errors</h4>" + _table(("kind", "reference", "answer", ""), rows, (16, 22, 22, 40), highlight)


def _named(label: Any) -> str:
    return "" if pd.isna(label) else name_in_words(label)


def _card(rows: pd.DataFrame, detail: SceneDetail) -> str:
    source, answer, errors = rows["source"].iloc[0], rows["answer"].iloc[0], detail.errors
    misbound = set(errors.loc[(errors["kind"] == "misbound") & (errors["reference"] == source), "field"])
    cells = [
        (in_words(row.field), row.reference, row.prediction, _mark(row.score, row.field in misbound))
        for row in rows.itertuples()
        if row.reference or row.prediction
    ]
    snr = (
        "" if source not in detail.snr_db else "alone" if (db := detail.snr_db[source]) is None else f"SNR {db:.1f} dB"
    )
    title = f"<h4>{escape(_named(answer if pd.isna(source) else source))} <small>{snr}</small></h4>"
    if not detail.system:
        return title + _table(("field", "reference"), [cell[:2] for cell in cells], (20, 80))
    sides = (
        "no reference card" if pd.isna(source) else "reference",
        "no matched card" if pd.isna(answer) else f"answer: {_named(answer)}",
    )
    return title + _table(("field", *sides, "score"), cells, (16, 36, 36, 12))


def _mark(score: float | None, is_misbound: bool) -> str:
    return "" if pd.isna(score) else f"{score:.2f}{' misbound' if is_misbound else ''}"
