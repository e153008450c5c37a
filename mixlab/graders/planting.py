"""The three errors that MixCards is meant to locate, planted alike in a scene's cards and in a caption made of them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from mixlab.cards.quirks import unite_as_written
from mixlab.cards.schema import Card, CardKey, Prediction, Scene
from mixlab.io.errors import InputError, require_choice
from mixlab.text.normalising import words_of

KINDS = ("omitted", "conflated", "misbound")
REFERENCES = ("facts", "captions")
MAX_ROUNDS = 1_000

_DOING = ("sounding_action", "manner", "instruments")
_TRAITS = ("sound_descriptors", "emotion", "music_descriptors")
_SWAPPABLE = ("loudness", "perceived_audio_quality", "sounding_action", "sound_descriptors")
# The first wording is the reference's alone, as a model never guesses a reference's phrasing.
_WORDINGS = (
    "The {name} {doing} is {level} and {traits}, in a {quality} recording.",
    "There is {level} {name} {doing}, which sounds {traits} and is {quality}.",
    "We hear {traits} {name} {doing}, {level} and {quality}.",
    "The recording has {quality} {name} that is {level}, {doing} with a {traits} character.",
    "A {level}, {traits} sound comes from the {name} {doing}, and it is {quality}.",
)


def plant_errors(scenes: Sequence[Scene], *, rounds: int, reference: str, seed: int) -> pd.DataFrame:
    """Answers about each scene with two cards or more, a row per round and ``condition``.

    ``faithful`` and ``reworded`` state the same facts in two independently drawn wordings and orders. Each of `KINDS`
    is ``reworded`` with one error, which ``planted`` describes. ``prediction`` holds the same answer as cards.
    """
    require_choice("the reference", reference, REFERENCES)
    if not 1 <= rounds <= MAX_ROUNDS:
        raise InputError(f"rounds must be from 1 to {MAX_ROUNDS:,}, not {rounds}")
    rng, rows = np.random.default_rng(seed), []
    for scene in (scene for scene in scenes if len(scene.cards) > 1):
        written = " ".join(map(scene.caption, scene.cards))
        words = words_of(written)
        facts = _describe(scene.cards, dict.fromkeys(scene.cards, 0), words)
        wordings: list[dict[CardKey, int]] = []
        for number in range(1, rounds + 1):
            # Every second round trades the two wordings, so that a lucky one favours neither side.
            wordings = [_wording(scene, rng), _wording(scene, rng)] if number % 2 else wordings[::-1]
            one, other = wordings
            row = {"system": "planted", "id": f"{scene.eid}/{number}", "clip": scene.eid, "question": ""}
            row |= {
                "reference": facts if reference == "facts" else written,
                "source": "the dataset",
                "place": scene.eid,
            }
            for kind in ("faithful", "reworded", *KINDS):
                answer = Prediction(dict(scene.events), {key: dict(card) for key, card in scene.cards.items()})
                planted = _plant(kind, answer, rng) if kind in KINDS else ("", ())
                if planted is not None:
                    about = {"planted": planted[0], "sources": planted[1]}
                    reply = _describe(answer.cards, one if kind == "faithful" else other, words)
                    rows.append(row | {"condition": kind, "reply": reply, "prediction": answer, **about})
    if not rows:
        raise InputError("planting errors needs a scene with at least two cards")
    return pd.DataFrame(rows)


def _wording(scene: Scene, rng: np.random.Generator) -> dict[CardKey, int]:
    """An order of the sources, and a sentence pattern for each."""
    keys = list(scene.cards)
    return {keys[n]: int(rng.integers(1, len(_WORDINGS))) for n in rng.permutation(len(keys))}


def _plant(kind: str, answer: Prediction, rng: np.random.Generator) -> tuple[str, tuple[str, ...]] | None:
    """Change the answer, and say how and for which sources; None if the scene allows no such error."""
    keys = list(answer.cards)
    keys = [keys[n] for n in rng.permutation(len(keys))]
    if kind == "omitted":
        del answer.cards[keys[0]]
        answer.events.pop(keys[0][1], None)
        return keys[0][1], (keys[0][1],)
    if kind == "conflated":
        kept, lost = sorted(keys, key=lambda key: key[0] != "sfx")[:2]  # two effects, where the scene has them
        card, gone = answer.cards[kept], answer.cards.pop(lost)
        for fields in (_DOING, _TRAITS, ("perceived_audio_quality",)):
            field = next(name for name in fields if name in card)
            card[field] = list(dict.fromkeys([*(card[field] or ()), *_tags(gone, fields)])) or None
        answer.events[kept[1]] = unite_as_written(answer.events.get(kept[1], []) + answer.events.pop(lost[1], []))
        return f"{lost[1]} into {kept[1]}", (kept[1], lost[1])
    swaps = [
        (a, b, field)
        for n, a in enumerate(keys)
        for b in keys[:n]
        for field in _SWAPPABLE
        if _differ(answer.cards[a].get(field), answer.cards[b].get(field))
    ]
    if not swaps:
        return None
    a, b, field = swaps[rng.integers(len(swaps))]
    answer.cards[a][field], answer.cards[b][field] = answer.cards[b][field], answer.cards[a][field]
    return f"{field} of {a[1]} and {b[1]}", (a[1], b[1])


def _differ(one: Any, other: Any) -> bool:
    if not (one and other):
        return False
    return bool(set(one) != set(other) if isinstance(one, list) else one["index"] != other["index"])


def _tags(card: Card, fields: Sequence[str]) -> list[str]:
    return [tag for field in fields for tag in card.get(field) or ()]


def _describe(cards: dict[CardKey, Card], wording: dict[CardKey, int], words: list[str]) -> str:
    """A sentence for each source. `words` are the scene's own captions, which spell out the cards' verb stems."""
    sentences = []
    for (modality, label), pattern in wording.items():
        if (card := cards.get((modality, label))) is None:
            continue
        doing = _tags(card, _DOING)
        if modality == "sfx":
            name = _listed(_tags(card, ["sounding_object"])) or label.replace("-", " ")
            action = _listed([next((w for w in words if w.startswith(v.removesuffix("e"))), v) for v in doing])
        elif modality == "music":
            name, action = f"{_listed(_tags(card, ['genre']))} music", f"played on {_listed(doing) or 'instruments'}"
        else:
            name, action = "voice", f"speaking in a {_listed(doing) or 'plain'} way"
        level = str((card["loudness"] or {}).get("label") or "audible").lower().replace("medium", "moderately loud")
        traits, quality = (_listed(_tags(card, own)) or "plain" for own in (_TRAITS, ["perceived_audio_quality"]))
        sentence = _WORDINGS[pattern].format(name=name, doing=action, level=level, traits=traits, quality=quality)
        sentences.append(" ".join(sentence.split()))
    return " ".join(sentences)


def _listed(tags: list[str]) -> str:
    return ", ".join(tags)
