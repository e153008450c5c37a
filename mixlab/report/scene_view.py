"""One scene in JupyterLab: timelines, cards side by side, located errors, spectrogram and player."""

import base64
import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import soundfile
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.signal import spectrogram

from mixlab.cards.diagnosis import Diagnosis
from mixlab.cards.scene_detail import SceneDetail
from mixlab.io.audio import Audio, load_audio
from mixlab.io.errors import InputError
from mixlab.io.files import PathLike, valid_text
from mixlab.io.markup import in_words
from mixlab.report.style import PALETTE, paper_style
from mixlab.running.assessment import Assessment

MAX_SECONDS = 120  # of audio embedded in a notebook
_SIDE_COLOURS = {"reference": "#555555", "prediction": PALETTE[0]}
_CELL = "padding:2px 8px;text-align:left;vertical-align:top;border-bottom:1px solid #8884"


@dataclass(frozen=True, repr=False)
class SceneView:
    """What `view_scene` returns. It shows itself as the last line of a cell; ``html`` is the same page as text."""

    detail: SceneDetail
    html: str

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return f"Scene {self.detail.eid}, {self.detail.system}\n{self.detail.errors.to_string(index=False)}"


def view_scene(
    diagnosis: Diagnosis | Assessment,
    eid: str | None = None,
    system: str | None = None,
    *,
    audio: PathLike | None = None,
) -> SceneView:
    """Show what a system said about one scene, beside the reference.

    Parameters
    ----------
    diagnosis : Result or Diagnosis
        From `evaluate` on scenes, or from `diagnose`.
    eid : str, optional
        The scene; by default the system's worst.
    system : str, optional
        May be left out when there is only one.
    audio : path-like, optional
        The scene's audio file, or the folder that holds it. By default the dataset's ``audio`` path is tried,
        relative to the dataset. Without audio there is no spectrogram and no player.

    Returns
    -------
    SceneView
        All model text in it is escaped.
    """
    diagnosis = as_diagnosis(diagnosis, "view_scene")
    detail = diagnosis.scene(diagnosis.worst_scenes(system, 1)["eid"].iloc[0] if eid is None else eid, system)
    path = _audio_path(detail, audio)
    clip = _opening(path) if path else None
    stems = {name: _opening(stem) for name, stem in detail.stems.items() if os.path.isfile(stem)}
    parts = [
        f"<h3>{escape(detail.eid)} <small>{escape(detail.system)}</small></h3>",
        _picture(detail, clip),
        *(_player(name, sound) for name, sound in [*([("mixture", clip)] if clip else []), *stems.items()]),
        _errors(detail.errors),
        *(
            _card(rows, detail.errors)
            for _, rows in detail.cards.groupby(["modality", "source", "answer"], sort=False, dropna=False)
        ),
    ]
    # The classes stop Jupyter from typesetting what stands between dollar signs in a model's answer.
    return SceneView(detail, f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>')


def as_diagnosis(given: object, function: str) -> Diagnosis:
    """The diagnosis that a view of scenes needs, or one message that says how to get it."""
    if isinstance(given, Assessment):
        if given.about["family"] != "scenes":
            raise InputError(
                f"{function} shows scenes, and {given.benchmark} has {given.about['unit']}; "
                "see result.items, or the searchable list in the report.html of result.save(folder)"
            )
        given = given.details
    if not isinstance(given, Diagnosis):
        raise InputError(
            f"{function} takes what evaluate or diagnose returns, not a {type(given).__name__}; "
            f"call {function}(mixlab.evaluate(scenes, replies=predictions))"
        )
    return given


def _audio_path(detail: SceneDetail, audio: PathLike | None) -> str | None:
    if audio is None:
        return detail.audio if detail.audio and os.path.isfile(detail.audio) else None
    if not os.path.isdir(audio):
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


def plot_timelines(events: pd.DataFrame, ax: Axes) -> Axes:
    """A lane for each source: the reference in grey, and below it the answer in blue."""
    lanes = list(events.groupby(["side", "label"], sort=False))
    for place, ((side, _), rows) in enumerate(lanes):
        bars = list(zip(rows["start"], rows["end"] - rows["start"], strict=True))
        ax.broken_barh(bars, (place - 0.35, 0.7), color=_SIDE_COLOURS[side], linewidth=0.5)
    labels = [f"{label[:30]} ({'answer' if side == 'prediction' else side})" for (side, label), _ in lanes]
    ax.set_yticks(range(len(lanes)), [valid_text(label) for label in labels])
    ax.set(ylim=(max(len(lanes), 1) - 0.4, -0.6), xlabel="time (s)")
    ax.grid(axis="x")
    return ax


@paper_style()
def _picture(detail: SceneDetail, clip: Audio | None) -> str:
    heights = [*([1.4] if clip else []), min(0.3 + 0.2 * detail.events.groupby(["side", "label"]).ngroups, 12)]
    figure = Figure(figsize=(8, sum(heights) + 0.4))
    axes = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    if clip:
        window = min(1024, len(clip.samples))
        hz, _, power = spectrogram(clip.samples, clip.rate, "hann", window, window // 2)
        decibels = 10 * np.log10(power + 1e-20)
        extent = (0, len(clip.samples) / clip.rate, 0, hz[-1] / 1000)
        axes[0].imshow(decibels, "magma", aspect="auto", origin="lower", extent=extent, vmin=decibels.max() - 80)
        axes[0].set(ylabel="kHz", ylim=(0, min(extent[-1], 12)))
    plot_timelines(detail.events, axes[-1]).set_xlim(0, detail.duration)
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=120)
    return (
        f'<img alt="Reference and predicted timelines" style="max-width:100%" src="{_data_url("image/png", content)}">'
    )


def _table(header: Sequence[str], rows: Sequence[Sequence[Any]], widths: Sequence[int]) -> str:
    def line(tag: str, cells: Sequence[Any]) -> str:
        texts = ("" if pd.isna(cell) else escape(str(cell)) for cell in cells)
        return "".join(
            f'<{tag} style="{_CELL};width:{w}%">{text}</{tag}>' for text, w in zip(texts, widths, strict=True)
        )

    body = "".join(f"<tr>{line('td', row)}</tr>" for row in rows)
    style = "border-collapse:collapse;table-layout:fixed;width:100%;max-width:960px;margin:0 0 1em;font-size:12px"
    return f'<table style="{style}"><tr>{line("th", header)}</tr>{body}</table>'


def _errors(errors: pd.DataFrame) -> str:
    if errors.empty:
        return "<p>No located errors.</p>"
    details = {
        "mistimed": lambda row: f"up to {row.size:.1f} s off",
        "misbound": lambda row: f"{in_words(row.field)} fits {row.other_source} better, by {row.size:.2f}",
    }
    rows = [
        (r.kind, r.reference, r.prediction, details[r.kind](r) if r.kind in details else "")
        for r in errors.itertuples()
    ]
    return "<h4>Located errors</h4>" + _table(("kind", "reference", "answer", ""), rows, (16, 22, 22, 40))


def _card(rows: pd.DataFrame, errors: pd.DataFrame) -> str:
    source, answer = rows["source"].iloc[0], rows["answer"].iloc[0]
    misbound = set(errors.loc[(errors["kind"] == "misbound") & (errors["reference"] == source), "field"])
    cells = [
        (in_words(row.field), row.reference, row.prediction, _mark(row.score, row.field in misbound))
        for row in rows.itertuples()
        if row.reference or row.prediction
    ]
    sides = (
        "no reference card" if pd.isna(source) else "reference",
        "no matched card" if pd.isna(answer) else f"answer: {answer}",
    )
    title = f"<h4>{escape(str(answer if pd.isna(source) else source))}</h4>"
    return title + _table(("field", *sides, "score"), cells, (16, 36, 36, 12))


def _mark(score: float | None, is_misbound: bool) -> str:
    return "" if pd.isna(score) else f"{score:.2f}{' misbound' if is_misbound else ''}"
