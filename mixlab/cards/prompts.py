"""What a model is asked about a scene. The MixCard fields and vocabularies are the paper's; the wording is mixlab's."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from mixlab.cards import vocabulary
from mixlab.cards.judges.prompts import official_prompts
from mixlab.io.errors import require_choice
from mixlab.io.files import digest
from mixlab.running.asking import Messages, user_says


class Wording(NamedTuple):
    """``inventory(seconds)`` and ``card(type, name, seconds)`` give messages without the audio."""

    inventory: Callable[[float], Messages]
    card: Callable[[str, str, float], Messages]
    version: str
    fingerprint: str


def _listed(tags: Sequence[str]) -> str:
    return ", ".join(tags)


_QUALITY, _TIME, _CLARITY = (
    {axis: _listed(tags) for axis, tags in vocabulary.AXES[field].items()}
    for field in ("perceived_audio_quality", "temporal_descriptors", "intelligibility")
)
_WORDS = {field: _listed(tags) for field, tags in vocabulary.VOCABULARIES.items()}

_INVENTORY = """This recording is {seconds:g} seconds long. Make an inventory of the sound sources in it.

Write a numbered list and nothing else. Each source gets one line of this form:
<number>. <type> | <short name> | <start>-<end>; <start>-<end>

- The type is speech, music or sound effect.
- Give every stretch in which the source sounds, in seconds, such as 0.4-3.1.
- All talking goes on one speech line. All music, however faint, goes on one music line.
- If one thing makes several noises, it is still one source.
- Skip featureless hiss or hum. Ambience that reveals a place belongs in the list, as a sound effect."""

_CARD = """This recording is {seconds:g} seconds long. Attend to one source in it and ignore the others: {subject}.

Describe that source as one JSON object with the keys below, and write nothing else. Say each thing under one key \
only, and begin each list of tags with the most noticeable.

{fields}"""

_SHARED_FIELDS = {
    "segments": 'the stretches in which it sounds, each as ["MM:SS.mmm", "MM:SS.mmm"]',
    "loudness": f"for each segment [LUFS, label], the label being one of: {_listed(vocabulary.LOUDNESS_LABELS)}",
    "frequency_profile": (
        'for each segment {"bands_label": {band: level}}, with all the bands '
        + _listed([f'"{band}"' for band in vocabulary.BANDS_HZ])
        + f" (in Hz), each level being one of: {_listed(vocabulary.BAND_LEVELS)}"
    ),
    "perceived_audio_quality": (
        f"a list with at most one tag from each of ({_QUALITY['fidelity']}), ({_QUALITY['space']}), "
        f"({_QUALITY['drive']}) and ({_QUALITY['noise']}), and up to two that go together from "
        f"({_QUALITY['frequency balance']})"
    ),
}
_OWN_FIELDS = {
    "speech": {
        "median_f0_hz": "for each segment [start in seconds, end in seconds, median pitch in Hz]",
        "manner": "a list of 2 to 5 tags of your own for the way of speaking, leaving out pitch, channel and emotion",
        "intelligibility": (
            f'{{"words": [...]}} with one of ({_CLARITY["level"]}), then at most one of ({_CLARITY["channel"]})'
        ),
        "emotion": f'{{"words": [...]}} with one of: {_WORDS["emotion"]}',
        "transcript": (
            '{"language": ISO 639-1 code, "segments": [{"start": ..., "end": ..., "text": ...}]}, '
            "with no segments if you cannot make out the words"
        ),
        "short_caption": "2 to 4 words, which may mention pitch but not gender",
        "descriptive_caption": "one sentence on the topic, the sound of the voice and how it unfolds, without gender",
    },
    "music": {
        "music_descriptors": f"a list of 2 to 5 of: {_WORDS['music_descriptors']}",
        "instruments": (
            f"a list of 1 to 6 of: {_WORDS['instruments']}. Name a family only for a section or where you cannot tell "
            "the member, and never both for one sound. An acoustic kit is drums; a programmed beat is drum machine"
        ),
        "genre": "a list of genre names as the Free Music Archive has them, from narrow to broad",
        "mood": f"a list of 1 or 2 of: {_WORDS['mood']}",
        "tempo": (
            f"[BPM, label], the label being one of: {_listed(vocabulary.TEMPO_LABELS)}; "
            'or "no tempo" if there is no beat'
        ),
        "short_caption": "2 to 4 words, in the order adjective, noun, verb",
        "descriptive_caption": (
            "one plain sentence without numbers on mood, style, instruments, pace, level, recording and how it unfolds"
        ),
    },
    "sound effect": {
        "sounding_object": "a list of common nouns for what makes the sound, without proper names",
        "sounding_action": "a list of verbs for what it does",
        "temporal_descriptors": (
            f"a list with one of ({_TIME['occurrence']}), at most one of ({_TIME['loudness dynamics']}) "
            f"and at most one of ({_TIME['timbre dynamics']})"
        ),
        "plurality": (
            'how many such things sound at once: "one" (even if it repeats), "multiple", '
            'or "none" for what cannot be counted, like rain'
        ),
        "sound_descriptors": "a list of 2 to 5 tags of your own for its character, leaving out mood and channel",
        "short_caption": "2 to 4 words, without brands or places",
        "descriptive_caption": "one sentence, without brands or places",
    },
}


def scene_wording(prompts: str) -> Wording:
    """mixlab's wording, or with ``official`` the authors' from their installed package."""
    require_choice("prompts", prompts, ("mixlab", "official"))
    if prompts == "mixlab":
        fingerprint = digest([_INVENTORY, _CARD, _SHARED_FIELDS, _OWN_FIELDS])[:12]
        return Wording(lambda seconds: user_says(_INVENTORY.format(seconds=seconds)), _card, "mixlab-1", fingerprint)
    _, version, fingerprint = official_prompts()  # which says how to install the package, if it is absent
    from mixcards_eval import prompts as theirs

    return Wording(
        lambda _seconds: list(theirs.stage1_messages()),
        lambda kind, name, _seconds: list(theirs.stage2_messages(kind, name)),
        version,
        fingerprint,
    )


def _card(kind: str, name: str, seconds: float) -> Messages:
    subject = f'the sound effect "{name}"' if kind == "sound effect" else f"the {kind}"
    fields = "\n".join(f'"{field}": {text}' for field, text in (_SHARED_FIELDS | _OWN_FIELDS[kind]).items())
    return user_says(_CARD.format(seconds=seconds, subject=subject, fields=fields))
