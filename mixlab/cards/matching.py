"""Scoring one system's predictions, scene by scene: pairing sources, counting, and scoring matched cards."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from mixlab.cards.detection import KINDS, count_label, count_segments
from mixlab.cards.fields import score_fields
from mixlab.cards.judging import Question, Verdicts, usable
from mixlab.cards.schema import FIELDS, MODALITIES, Card, Prediction, Scene, Span, modality_of

MATCH_THRESHOLD = 0.5

Timeline = dict[str, list[Span]]


class Pairing(NamedTuple):
    """Which predicted label of a scene stands for which reference label."""

    reference_of: dict[str, str]
    sfx_unscored: bool = False  # the judge failed on one of the scene's pairs


class MatchedCard(NamedTuple):
    """A reference card with the card that answers it."""

    scene: int  # position in the dataset
    modality: str
    reference_label: str
    predicted_label: str
    reference: Card
    predicted: Card


FieldScores = dict[str, float | None]


@dataclass(frozen=True)
class Matching:
    """Everything that scoring found out about one system, before anything is summed."""

    scenes: Sequence[Scene]
    predictions: Sequence[Prediction]
    pairings: list[Pairing]
    counts: np.ndarray  # scene, modality, kind, (hits, reference size, predicted size)
    cards: list[MatchedCard]
    scores: list[FieldScores]  # one for each of `cards`


def match_scenes(scenes: Sequence[Scene], predictions: Sequence[Prediction], verdicts: Verdicts) -> Matching:
    """Run both stages."""
    pairings, counts = detect(scenes, [prediction.events for prediction in predictions], verdicts)
    cards = [
        card
        for index, (scene, prediction, pairing) in enumerate(zip(scenes, predictions, pairings, strict=True))
        for card in _match_cards(index, scene, prediction, pairing)
    ]
    return Matching(scenes, predictions, pairings, counts, cards, score_cards(cards, verdicts))


def effects(labels: Iterable[str]) -> list[str]:
    """The sound effects among some labels, in code-point order."""
    return sorted(label for label in labels if modality_of(label) == "sfx")


def pair_question(reference: str, predicted: str) -> Question:
    """Whether two class forms mean one source."""
    return Question("pair", None, reference, predicted)


def similarity(verdicts: Verdicts, reference: str, predicted: str) -> float | None:
    """The judged similarity of two names from 0 to 1, or None if the judge failed."""
    verdict = verdicts[pair_question(reference, predicted)]
    return None if verdict is None else min(max(usable(verdict.get("similarity")) or 0.0, 0.0), 1.0)


def detect(
    scenes: Sequence[Scene], predicted: Sequence[Timeline], verdicts: Verdicts
) -> tuple[list[Pairing], np.ndarray]:
    """Stage 1: each scene's pairing, and its counts as in `Matching.counts`."""
    names = [(effects(scene.events), effects(events)) for scene, events in zip(scenes, predicted, strict=True)]
    verdicts.ask(pair_question(r, p) for references, guesses in names for p in guesses for r in references)
    pairings, cells, rows = [], [], []
    for index, (scene, events) in enumerate(zip(scenes, predicted, strict=True)):
        paired_effects = pair_effects(*names[index], verdicts)
        reference_of = {label: label for label in events if modality_of(label) != "sfx" and label in scene.events}
        reference_of |= paired_effects or {}
        pairings.append(Pairing(reference_of, paired_effects is None))
        sides = [(label, scene.events.get(reference_of.get(label, ""), []), spans) for label, spans in events.items()]
        sides += [(label, spans, []) for label, spans in scene.events.items() if label not in reference_of.values()]
        n_segments = count_segments(scene.duration)
        for label, reference, guess in sides:
            modality = modality_of(label)
            if modality != "sfx" or paired_effects is not None:
                cells.append(index * len(MODALITIES) + MODALITIES.index(modality))
                rows.append(count_label(reference, guess, n_segments))
    counts = np.zeros((len(scenes) * len(MODALITIES), len(KINDS) * 3), dtype=int)
    np.add.at(counts, np.array(cells, dtype=int), np.array(rows, dtype=int).reshape(-1, counts.shape[1]))
    return pairings, counts.reshape(len(scenes), len(MODALITIES), len(KINDS), 3)


def pair_effects(references: Sequence[str], guesses: Sequence[str], verdicts: Verdicts) -> dict[str, str] | None:
    """Assign over all similarities first and drop weak pairs afterwards, as the official scorer does."""
    if not references or not guesses:
        return {}
    table = [[similarity(verdicts, reference, guess) for reference in references] for guess in guesses]
    if any(None in row for row in table):
        return None
    matrix = np.array(table, dtype=float)
    rows, columns = linear_sum_assignment(matrix, maximize=True)
    return {guesses[p]: references[r] for p, r in zip(rows, columns, strict=True) if matrix[p, r] >= MATCH_THRESHOLD}


def _match_cards(index: int, scene: Scene, prediction: Prediction, pairing: Pairing) -> list[MatchedCard]:
    """Speech and music cards match whatever happened in Stage 1; effects match through its pairs."""
    links = [(label, label, label) for label in ("speech", "music")]
    links += [("sfx", pairing.reference_of[label], label) for label in effects(pairing.reference_of)]
    return [
        MatchedCard(
            index, modality, reference, guess, scene.cards[modality, reference], prediction.cards[modality, guess]
        )
        for modality, reference, guess in links
        if (modality, reference) in scene.cards and (modality, guess) in prediction.cards
    ]


def score_cards(
    cards: Sequence[MatchedCard], verdicts: Verdicts, only: Sequence[str] | None = None
) -> list[FieldScores]:
    """Stage 2: every field of each card, or those in `only`."""
    fields = {m: [field for field in FIELDS[m] if only is None or field in only] for m in MODALITIES}
    comparisons = [(f, card.reference[f], card.predicted[f]) for card in cards for f in fields[card.modality]]
    scores = iter(score_fields(comparisons, verdicts))
    return [{field: next(scores) for field in fields[card.modality]} for card in cards]
