"""A request as a record, and data as a reply, for systems that are not chat models."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from mixlab.io.cells import LETTERS
from mixlab.io.errors import excerpt
from mixlab.models.chat import Request
from mixlab.models.media import joined, media_of, text_of

_SOURCE_TYPES = {"speech": "speech", "music": "music", "sound effect": "sound effect", "sfx": "sound effect"}


@dataclass(frozen=True, eq=False)
class Query:
    """What a function gets if it has a parameter named ``request``. It may then return data in place of text.

    Attributes
    ----------
    stage : {"inventory", "card", "choice", "open"}
        What is wanted, in that order: a list of sources, each with ``type``, ``name`` and ``spans`` in seconds; a
        dict of a card's fields; one of `options`, or a dict of a score for each; a number, list or dict.
    prompt : str
        The words that a chat model would get.
    samples : ndarray or None
        float32, shaped (frames,) for mono and otherwise (frames, channels). None without audio.
    rate : int or None
        In Hz.
    images : list of Path
        The item's images, such as scores.
    source : dict or None
        For a card: the ``type`` and ``name`` of the source to describe.
    question : str or None
        For a choice: the question without its options. For an open question: the prompt.
    options : list of str
        For a choice: the options, in the order shown.
    """

    stage: str
    prompt: str
    samples: np.ndarray | None = None
    rate: int | None = None
    images: list[Path] = field(default_factory=list)
    source: dict[str, str] | None = None
    question: str | None = None
    options: list[str] = field(default_factory=list)


def as_query(request: Request) -> Query:
    """The record of a request, with its clips decoded and joined."""
    clips, images = media_of(request, "audio"), [Path(image.name) for image in media_of(request, "image")]
    prompt = "\n\n".join(map(text_of, request["messages"]))
    samples, rate = joined(clips) if clips else (None, None)
    if "inventory_of" in request:
        return Query("inventory", prompt, samples, rate, images)
    if "card_of" in request:
        source_type, name = request["card_of"]
        return Query("card", prompt, samples, rate, images, source={"type": source_type, "name": name})
    if "answer_to" in request:
        question, options = request["answer_to"]
        return Query("choice", prompt, samples, rate, images, question=question, options=list(options))
    return Query("open", prompt, samples, rate, images, question=prompt)


def as_text(answer: Any, query: Query) -> str | None:
    """An answer in the form that the prompt asks for, so that it is stored and read like any reply.

    Raises `ValueError`, with what is wanted, if the answer does not suit the stage.
    """
    if answer is None or (isinstance(answer, str) and answer not in query.options):
        return answer
    if query.stage == "choice":
        return _choice(answer, query.options)
    if query.stage == "inventory":
        return _inventory(answer)
    try:
        if query.stage == "open" or isinstance(answer, Mapping):
            return json.dumps(answer, ensure_ascii=False, default=lambda array: array.tolist())
    except (AttributeError, TypeError, ValueError):
        pass
    raise ValueError("a dict of plain values" if query.stage == "card" else "text, a number, a list or a dict")


def _choice(answer: Any, options: list[str]) -> str:
    """A number is refused: among the options 1, 2 and 3, nobody could tell a position from a count."""
    if isinstance(answer, Mapping) and answer and set(answer) <= set(options):
        try:
            scores = {option: float(score) for option, score in answer.items()}
        except (TypeError, ValueError):
            scores = {}
        if scores and not any(map(math.isnan, scores.values())):
            answer = max(scores, key=scores.__getitem__)
    if not isinstance(answer, str):
        raise ValueError("one of request.options, such as request.options[0], or a dict of a score for each")
    return f"({LETTERS[options.index(answer)]}) {answer}"


def _inventory(sources: Any) -> str:
    try:
        if isinstance(sources, Mapping):
            raise TypeError
        records = sources.to_dict("records") if hasattr(sources, "columns") else sources
        lines = [_source_line(source["type"], source["name"], source["spans"]) for source in records]
    except (KeyError, TypeError, ValueError, IndexError):
        example = {"type": "sound effect", "name": "dog", "spans": [(0.5, 2.0)]}
        raise ValueError(
            f"a list of sources like {excerpt(example, 80)}, each of type speech, music or sound effect, "
            "with spans that end after they start"
        ) from None
    return "\n".join(f"{number}. {line}" for number, line in enumerate(filter(None, lines), 1)) or "No sources."


def _source_line(source_type: str, name: str, spans: Iterable[tuple[float, float]]) -> str:
    """Empty for a source that never sounds."""
    times = [(float(start), float(end)) for start, end in spans]
    if not all(-math.inf < start <= end < math.inf for start, end in times):
        raise ValueError
    shown_times = "; ".join(f"{max(0.0, start):.3f}-{end:.3f}" for start, end in times if end > 0)
    shown_name = " ".join(str(name).replace("|", " ").split())
    return shown_times and f"{_SOURCE_TYPES[source_type]} | {shown_name} | {shown_times}"
