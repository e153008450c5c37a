"""Asking an audio chat model for the card fields that are blank, or that only a template supplies."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from mixlab.cards.schema import TEMPLATE_ORIGIN
from mixlab.cards.vocabulary import AXES
from mixlab.io.audio import load_audio
from mixlab.io.errors import InputError, ModelError
from mixlab.io.json_objects import read_object
from mixlab.models.chat import Request, System, ask_all
from mixlab.models.media import open_media
from mixlab.models.store import ReplyStore
from mixlab.running.asking import user_says, with_media
from mixlab.scenes.fields import CAPTIONS, CLOSED, DESCRIBED_FIELDS, MAX_FIELD_CHARS, read_field, split_tags
from mixlab.scenes.ontology import name_key

# Takes a prompt, mono samples and their rate, and returns the model's text.
Annotator = Callable[[str, Any, int], str]
Asker = Callable[[list[tuple[str, Path]]], list[str]]  # prompts, each with its stem -> replies

_MAX_TOKENS = 1_024

_ASKED = {
    "perceived_audio_quality": "how the recording itself sounds",
    "manner": "two to five words for the way of speaking, leaving out pitch and emotion",
    "intelligibility": "how easy the words are to make out",
    "emotion": "the one emotion that the voice conveys",
    "music_descriptors": "two to five words for the music's texture",
    "instruments": "what plays, the most prominent first",
    "genre": "the genre, the narrowest name first",
    "mood": "one or two feelings that the music evokes",
    "sounding_object": "common nouns for what makes the sound",
    "sounding_action": "verbs for what it does",
    "temporal_descriptors": "how the sound unfolds in time",
    "plurality": "how many things sound at once, where none means that they cannot be counted",
    "sound_descriptors": "two to five adjectives for the sound's character",
    "short_caption": "one caption of about four words",
    "descriptive_caption": "one sentence on what is heard and how it sounds",
}
_MOST_TAGS = {"emotion": 1, "plurality": 1, "mood": 2, "intelligibility": 2}
_SUBJECTS = {"speech": "one speaker", "music": "music", "sfx": "one sound effect"}
_EMPTY_WORDS = ("unknown", "n a", "null", "none")


def annotation_prompt(modality: str, label: str, fields: list[str]) -> str:
    """The request for some of a card's fields."""
    lines = [
        f'- "{f}": {_ASKED[f]}' + (f". Choose from: {', '.join(CLOSED[f])}" if f in CLOSED else "") for f in fields
    ]
    subject = _SUBJECTS[modality] + (f", filed under {label!r}" if modality == "sfx" else "")
    return (
        f"This recording holds {subject}, and nothing else. Reply with one JSON object with these keys, each a list of "
        "strings. Give an empty list for what you cannot hear.\n" + "\n".join(lines)
    )


def asker(annotator: Annotator | System) -> Asker:
    """A function is called for each stem. Any other model is asked through the reply store."""
    if isinstance(annotator, System):
        if annotator.hearing.rate == 0:
            raise InputError(f"{annotator.identity['model']} takes text only, so it cannot describe a stem")
        return partial(_ask_system, annotator, ReplyStore(annotator.identity))
    return lambda askings: [annotator(prompt, *load_audio(stem, mono=True)) for prompt, stem in askings]


def _ask_system(system: System, store: ReplyStore, askings: list[tuple[str, Path]]) -> list[str]:
    requests: list[Request] = [
        {"messages": with_media(user_says(prompt), [open_media(stem)]), "max_tokens": _MAX_TOKENS}
        for prompt, stem in askings
    ]
    replies = ask_all(system, requests, store, "Annotating")
    return [reply.text if reply.status in ("complete", "cut off") else "" for reply in replies]


def annotate_record(ask: Asker, out: Path, record: dict[str, Any]) -> None:
    """Write each source's open fields from its stem. The raw reply and the refused tags stay in the record."""
    asked = []
    for source in record["sources"]:
        described = DESCRIBED_FIELDS[source["type"]]
        if fields := [field for field in described if source["origins"][field] in ("unknown", TEMPLATE_ORIGIN)]:
            asked.append((source, fields))
    replies = ask([(annotation_prompt(one["type"], one["label"], fields), out / one["stem"]) for one, fields in asked])
    for (source, fields), reply in zip(asked, replies, strict=True):
        if not isinstance(reply, str):
            raise ModelError(f"an annotator must return text, not {type(reply).__name__}")
        answers = {name_key(str(key)): value for key, value in (read_object(reply) or {}).items()}
        refused = {}
        for field in fields:
            kept, refused[field] = _checked_tags(field, answers.get(name_key(field)))
            if kept:
                source["card"][field], source["origins"][field] = (
                    read_field(field, kept[0] if field in CAPTIONS else kept),
                    "model",
                )
        source["annotation"] = {"reply": reply, "refused": {field: tags for field, tags in refused.items() if tags}}


def _checked_tags(field: str, answer: Any) -> tuple[list[str], list[str]]:
    """The tags that the field's vocabulary and its limits allow, and the others."""
    if field in CAPTIONS:
        texts = [text for text in (answer if isinstance(answer, list) else [answer]) if isinstance(text, str)]
        return [
            text for text in texts if name_key(text) not in ("", *_EMPTY_WORDS) and len(text) <= MAX_FIELD_CHARS
        ], []
    kept: list[str] = []
    refused = []
    for tag in split_tags(answer):
        if name_key(tag) in _EMPTY_WORDS and field != "plurality":
            continue
        try:
            (spelt,) = split_tags(read_field(field, tag))
        except InputError:
            spelt = ""
        axes = (tags for axis, tags in AXES.get(field, {}).items() if axis != "frequency balance" and spelt in tags)
        clashes = any(other in tags for tags in axes for other in kept)
        if spelt and len(spelt) <= 60 and not clashes and len(kept) < _MOST_TAGS.get(field, 6):
            kept.append(spelt)
        else:
            refused.append(tag)
    return kept, refused
