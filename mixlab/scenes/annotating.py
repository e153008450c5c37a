"""Asking an audio chat model for the card fields that nothing else supplies."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from mixlab.cards.vocabulary import AXES
from mixlab.io.audio import load_audio
from mixlab.io.errors import InputError, ModelError
from mixlab.io.json_objects import read_object
from mixlab.scenes.fields import CLOSED, DESCRIBED_FIELDS, read_field, split_tags
from mixlab.scenes.ontology import name_key

# Takes a prompt, mono samples and their rate, and returns the model's text.
Annotator = Callable[[str, Any, int], str]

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
        "short strings. Give an empty list for what you cannot hear.\n" + "\n".join(lines)
    )


def annotate_record(annotator: Annotator, out: Path, record: dict[str, Any]) -> None:
    """Fill each source's blank fields from its stem. The raw reply and the refused tags stay in the record."""
    for source in record["sources"]:
        fields = [field for field in DESCRIBED_FIELDS[source["type"]] if source["card"][field] is None]
        if not fields:
            continue
        prompt = annotation_prompt(source["type"], source["label"], fields)
        reply = annotator(prompt, *load_audio(out / source["stem"], mono=True))
        if not isinstance(reply, str):
            raise ModelError(f"an annotator must return text, not {type(reply).__name__}")
        answers = {name_key(str(key)): value for key, value in (read_object(reply) or {}).items()}
        refused = {}
        for field in fields:
            kept, refused[field] = _checked_tags(field, answers.get(name_key(field)))
            if kept:
                source["card"][field], source["origins"][field] = read_field(field, kept), "model"
        source["annotation"] = {"reply": reply, "refused": {field: tags for field, tags in refused.items() if tags}}


def _checked_tags(field: str, answer: Any) -> tuple[list[str], list[str]]:
    """The tags that the field's vocabulary and its limits allow, and the others."""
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
