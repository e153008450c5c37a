"""What a sound effect's name tells a deaf system about its card.

A card is scored only once its name has matched, and the Stage 2 prompt shows that name. A system that says "rain" and
then describes rain would gain over one card for all effects, without hearing.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mixlab.cards.deaf_cards import fit_field
from mixlab.cards.fields import score_fields
from mixlab.cards.judging import Verdicts
from mixlab.cards.matching import FieldScores, MatchedCard
from mixlab.cards.reduce import reduce_field
from mixlab.cards.schema import FIELDS

MIN_CLASS_CARDS = 3  # in the other folds, for a class to get a card of its own

_TAG_ECHOES = ("{name}", "{first_word}", "{last_word}", "{name}, {constant}")
_ECHOES = {
    "sounding_object": _TAG_ECHOES,
    "sounding_action": _TAG_ECHOES,
    # A short caption keeps its whole score only at four words.
    "short_caption": ("{name} sound is heard", "the sound of {name}", "sound of {name}", "{name} sound"),
    "descriptive_caption": (
        "{name}",
        "A {name} sound can be heard.",
        "The recording has the sound of {name}.",
        "The sound of {name}. {constant}",
    ),
}
_ECHO_SAMPLE = 200  # cards on which the judge chooses among the echoes


class Answer(NamedTuple):
    """Another answer to one field of one card."""

    value: Any
    score: float


# field -> position among the cards -> its other answer
Alternatives = dict[str, dict[int, Answer]]


def improved(
    cards: Sequence[MatchedCard], scores: Sequence[FieldScores], alternatives: Alternatives
) -> tuple[list[MatchedCard], list[FieldScores]]:
    """The cards and their scores, with each field's alternatives taken if together they score higher."""
    cards, scores = list(cards), list(scores)
    for field, answers in alternatives.items():
        if sum(answer.score - (scores[row][field] or 0.0) for row, answer in answers.items()) > 0:
            for row, answer in answers.items():
                cards[row] = cards[row]._replace(predicted=cards[row].predicted | {field: answer.value})
                scores[row] = scores[row] | {field: answer.score}
    return cards, scores


def class_constants(
    cards: Sequence[MatchedCard], scores: Sequence[FieldScores], folds: np.ndarray, verdicts: Verdicts
) -> Alternatives:
    """The best constant for each class of effects, fitted on the other folds. `folds` has one entry a scene."""
    classes = defaultdict(list)
    for row, card in enumerate(cards):
        if card.modality == "sfx":
            classes[card.reference_label].append(row)
    alternatives = {}
    for field in FIELDS["sfx"]:
        values: dict[int, Any] = {}
        for members in classes.values():
            rows = [row for row in members if scores[row].get(field) is not None]
            if len(rows) > MIN_CLASS_CARDS:
                used_folds, card_folds = np.unique(folds[[cards[row].scene for row in rows]], return_inverse=True)
                references = [cards[row].reference[field] for row in rows]
                best = fit_field(field, references, card_folds, len(used_folds), None)
                n_training = len(rows) - np.bincount(card_folds)
                values |= {
                    row: best[fold]
                    for row, fold in zip(rows, card_folds, strict=True)
                    if n_training[fold] >= MIN_CLASS_CARDS
                }
        alternatives[field] = _scored(field, cards, values, verdicts)
    return alternatives


def echoes(
    cards: Sequence[MatchedCard], scores: Sequence[FieldScores], names: dict[int, str], verdicts: Verdicts
) -> Alternatives:
    """For each field that can hold the name, the wording that scores best. `names` is keyed by position."""
    alternatives = {}
    for field, wordings in _ECHOES.items():
        rows = [row for row in names if scores[row].get(field) is not None]
        sample = rows[:: len(rows) // _ECHO_SAMPLE + 1]
        trials = {wording: _echo(field, wording, cards, sample, names, verdicts) for wording in wordings}
        best = max(wordings, key=lambda wording: sum(answer.score for answer in trials[wording].values()))
        alternatives[field] = _echo(field, best, cards, rows, names, verdicts)
    return alternatives


def _echo(
    field: str, wording: str, cards: Sequence[MatchedCard], rows: list[int], names: dict[int, str], verdicts: Verdicts
) -> dict[int, Answer]:
    values = {}
    for row in rows:
        words, constant = names[row].lower().split() or [""], cards[row].predicted[field] or ""
        constant = constant if isinstance(constant, str) else ", ".join(constant)
        text = wording.format(name=" ".join(words), first_word=words[0], last_word=words[-1], constant=constant)
        values[row] = reduce_field(field, text)
    return _scored(field, cards, values, verdicts)


def _scored(field: str, cards: Sequence[MatchedCard], values: dict[int, Any], verdicts: Verdicts) -> dict[int, Answer]:
    scores = score_fields([(field, cards[row].reference[field], value) for row, value in values.items()], verdicts)
    pairs = zip(values.items(), scores, strict=True)
    return {row: Answer(value, score) for (row, value), score in pairs if score is not None}
