"""What a score is held against: a system that hears nothing, and the system's own answers on other scenes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from mixlab.cards.deaf_cards import fit_field
from mixlab.cards.deaf_inventory import fit_inventories
from mixlab.cards.detection import KINDS
from mixlab.cards.fields import is_scored, measured_score, score_fields
from mixlab.cards.judging import Verdicts
from mixlab.cards.matching import FieldScores, MatchedCard, Matching, Timeline, detect, match_scenes, score_cards
from mixlab.cards.schema import FIELDS, MEASURED_FIELDS, MODALITIES, Card, Prediction, Scene, modality_of
from mixlab.cards.tally import Tally, tally_cards, tally_detection, tally_end_to_end
from mixlab.stats.classes import MEASURES

N_FOLDS = 10
MIN_CLASS_CARDS = 3  # in the other folds, for a class to get a card of its own


@dataclass(frozen=True)
class Deaf:
    """The best constant answers of one dataset, scored out of fold."""

    scene_level: Tally  # Stage 1, and the end-to-end score
    cards: list[MatchedCard]  # every reference card, with its fold's constant card
    scores: list[FieldScores]
    scores_by_class: list[FieldScores]  # the same, with a card for each sound-effect class where that does better
    profiles: list[Any]  # the constant frequency profile behind each of `scores_by_class`
    answers: list[Prediction]  # one for each fold, with the inventory fitted for segments


def assign_folds(scenes: Sequence[Scene], seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each scene's fold, and its place in a random order. Both depend on the ids and not on the row order."""
    eids, position = np.unique([scene.eid for scene in scenes], return_inverse=True)
    place = np.random.default_rng(seed).permutation(len(eids))[position]
    return place % N_FOLDS, place


def fit_deaf(scenes: Sequence[Scene], verdicts: Verdicts, *, judged: bool, seed: int) -> Deaf:
    """Fit and score the deaf baseline. Without `judged`, only what needs no judge: no tags, captions or effects."""
    folds, place = assign_folds(scenes, seed)
    n_folds = int(folds.max()) + 1
    if n_folds == 1:
        return Deaf({}, [], [], [], [], [])
    modalities = MODALITIES if judged else MODALITIES[:2]
    fitted = [fit_inventories(scenes, folds, modality, verdicts) for modality in modalities]
    inventories: dict[str, list[Timeline]] = {
        kind: [{label: spans for own in fitted for label, spans in own[kind][fold].items()} for fold in range(n_folds)]
        for kind in ("segment", "event")
    }
    counts = {kind: detect(scenes, [own[fold] for fold in folds], verdicts)[1] for kind, own in inventories.items()}
    counts["event"][:, :, 0] = counts["segment"][:, :, 0]  # each kind is scored with the answer fitted for it
    scene_level = _for_modalities(tally_detection(counts["event"]), judged)

    constants, unfitted = _fit_cards(scenes, folds, place, verdicts, judged)
    cards = [
        MatchedCard(index, modality, label, label, card, constants[modality][folds[index]])
        for index, scene in enumerate(scenes)
        for (modality, label), card in scene.cards.items()
    ]
    scores = score_cards(cards, verdicts, None if judged else MEASURED_FIELDS)
    for card, own in zip(cards, scores, strict=True):
        for field in unfitted[card.modality]:
            del own[field]
    answers = [
        Prediction(events, {(modality_of(label), label): constants[modality_of(label)][fold] for label in events})
        for fold, events in enumerate(inventories["segment"])
    ]
    if judged:
        scene_level |= tally_end_to_end(match_scenes(scenes, [answers[fold] for fold in folds], verdicts))
        silence = match_scenes(scenes, [Prediction()] * len(scenes), verdicts)
        scene_level |= _best_for_all(scene_level, tally_detection(silence.counts) | tally_end_to_end(silence), folds)
    return Deaf(scene_level, cards, scores, *_by_class(cards, scores, folds, verdicts), answers)


def _best_for_all(answered: Tally, silent: Tally, folds: np.ndarray) -> Tally:
    """The scores over all types, with each fold naming only the types that pay on the other folds.

    The best guess at a rare type drags the pooled score down, so a system that always says "music" would beat the sum.
    """
    choices = np.array(list(product((1, 0), repeat=len(MODALITIES))))
    nothing = np.zeros((2, len(folds)))

    def pooled(metric: str) -> np.ndarray:  # choice, (numerator, denominator), scene
        said, unsaid = (np.array([own.get((m, metric), nothing) for m in MODALITIES]) for own in (answered, silent))
        return np.asarray(np.tensordot(choices, said, 1) + np.tensordot(1 - choices, unsaid, 1))

    tally: Tally = {}
    for goal, metrics in {
        **{f"{kind}_f1": [f"{kind}_{measure}" for measure in MEASURES] for kind in KINDS},
        "end_to_end": ["end_to_end"] if ("all", "end_to_end") in answered else [],
    }.items():
        training = pooled(goal) @ (folds[:, None] != np.arange(folds.max() + 1))
        best = (training[:, 0] / np.maximum(training[:, 1], 1)).argmax(axis=0)[folds]
        tally |= {("all", metric): pooled(metric)[best, :, np.arange(len(folds))].T for metric in metrics}
    return tally


def _by_class(
    cards: list[MatchedCard], scores: list[FieldScores], folds: np.ndarray, verdicts: Verdicts
) -> tuple[list[FieldScores], list[Any]]:
    """A sound effect's card is scored only once its name has matched, and a name alone foretells much of a card.

    A system that always says "rain" and describes rain would gain over one card for all effects, without hearing.
    """
    classes = defaultdict(list)
    for row, card in enumerate(cards):
        if card.modality == "sfx":
            classes[card.reference_label].append(row)
    better = [dict(own) for own in scores]
    profiles = [card.predicted["frequency_profile"] for card in cards]
    for field in FIELDS["sfx"]:
        changed, comparisons = [], []
        for members in classes.values():
            rows = [row for row in members if scores[row].get(field) is not None]
            if len(rows) > MIN_CLASS_CARDS:
                values, own_folds = (
                    [cards[row].reference[field] for row in rows],
                    folds[[cards[row].scene for row in rows]],
                )
                best, held_out = fit_field(field, values, own_folds, N_FOLDS, None), np.bincount(own_folds)
                for row, value, fold in zip(rows, values, own_folds.tolist(), strict=True):
                    if len(rows) - held_out[fold] >= MIN_CLASS_CARDS:
                        changed.append(row)
                        comparisons.append((field, value, best[fold]))
        found = {
            row: new for row, new in zip(changed, score_fields(comparisons, verdicts), strict=True) if new is not None
        }
        if sum(new - (scores[row][field] or 0.0) for row, new in found.items()) > 0:
            for row, new in found.items():
                better[row][field] = new
            if field == "frequency_profile":
                for row, (_, _, constant) in zip(changed, comparisons, strict=True):
                    profiles[row] = constant
    return better, profiles


def _fit_cards(
    scenes: Sequence[Scene], folds: np.ndarray, place: np.ndarray, verdicts: Verdicts, judged: bool
) -> tuple[dict[str, list[Card]], dict[str, set[str]]]:
    """Each modality's constant card per fold, and the fields that only one fold has, which cannot be fitted."""
    n_folds = int(folds.max()) + 1
    constants = {modality: [dict.fromkeys(FIELDS[modality]) for _ in range(n_folds)] for modality in MODALITIES}
    unfitted: dict[str, set[str]] = {modality: set() for modality in MODALITIES}
    shuffled = np.argsort(place, kind="stable").tolist()
    for modality in MODALITIES:
        cards = [(index, card) for index in shuffled for key, card in scenes[index].cards.items() if key[0] == modality]
        for field in FIELDS[modality]:
            given = [(index, card[field]) for index, card in cards if is_scored(field, card[field])]
            if given and (judged or field in MEASURED_FIELDS):
                indices, values = zip(*given, strict=True)
                best = fit_field(field, values, folds[list(indices)], n_folds, verdicts)
                for constant, value in zip(constants[modality], best, strict=True):
                    constant[field] = value
                if None in best:
                    unfitted[modality].add(field)
    return constants, unfitted


def _for_modalities(tally: Tally, with_effects: bool) -> Tally:
    return {key: part for key, part in tally.items() if with_effects or key[0] in ("speech", "music")}


def deaf_on_all_cards(deaf: Deaf, n_scenes: int) -> Tally:
    """The baseline on the whole dataset."""
    return deaf.scene_level | tally_cards(deaf.cards, deaf.scores, n_scenes)


def deaf_on_same_cards(deaf: Deaf, matching: Matching) -> Tally:
    """The baseline on exactly what the system was scored on, so that finding only easy sources earns no gain."""
    n_scenes = len(matching.scenes)
    by_card = {card[:3]: scores for card, scores in zip(deaf.cards, deaf.scores_by_class, strict=True)}
    same = [
        {field: None if own[field] is None else score for field, score in by_card.get(card[:3], {}).items()}
        for card, own in zip(matching.cards, matching.scores, strict=True)
    ]
    # Only the bands that a system gives are scored, so giving only the most predictable one must earn no gain either.
    profiles = {card[:3]: profile for card, profile in zip(deaf.cards, deaf.profiles, strict=True)}
    for card, own in zip(matching.cards, same, strict=True):
        reference, given = card.reference["frequency_profile"], card.predicted["frequency_profile"]
        if given and own.get("frequency_profile") is not None and not reference.keys() <= given.keys():
            shared = {band: level for band, level in reference.items() if band in given} or reference
            own["frequency_profile"] = measured_score("frequency_profile", shared, profiles[card[:3]])
    return deaf.scene_level | tally_cards(matching.cards, same, n_scenes)


def strangers(eids: Sequence[str], rng: np.random.Generator) -> list[int | None]:
    """For each entry another one from a different scene, each used once where that can be done."""
    sizes = Counter(eids)
    if len(sizes) < 2:
        return [None] * len(eids)
    place = dict(zip(sorted(sizes), rng.permutation(len(sizes)).tolist(), strict=True))
    order = sorted(range(len(eids)), key=lambda entry: place[eids[entry]])
    partner: list[int | None] = [None] * len(eids)
    # A scene's entries lie together, so a step as long as the largest scene leaves it.
    step = max(sizes.values())
    for position, entry in enumerate(order):
        while eids[order[(position + step) % len(order)]] == eids[entry]:
            position += 1
        partner[entry] = order[(position + step) % len(order)]
    return partner


def swap_tally(matching: Matching, verdicts: Verdicts, *, judged: bool, seed: int) -> Tally:
    """Score each inventory against another scene, and each matched card against another scene's source."""
    rng = np.random.default_rng(seed)
    scenes = matching.scenes
    partners = strangers([scene.eid for scene in scenes], rng)
    if None in partners:
        return {}
    moved = [matching.predictions[partner or 0].events for partner in partners]
    if not judged:
        moved = [{label: spans for label, spans in events.items() if modality_of(label) != "sfx"} for events in moved]
    tally = _for_modalities(tally_detection(detect(scenes, moved, verdicts)[1]), judged)
    # Cards move among answers of the same name where there are any, since a name alone foretells much of a card.
    uses = Counter((card.modality, card.predicted_label) for card in matching.cards)
    pools = defaultdict(list)
    for card in matching.cards:
        pools[card.modality, card.predicted_label if uses[card.modality, card.predicted_label] > 1 else None].append(
            card
        )
    swapped = []
    for cards in pools.values():
        others = strangers([scenes[card.scene].eid for card in cards], rng)
        swapped += [
            card._replace(predicted=cards[other].predicted)
            for card, other in zip(cards, others, strict=True)
            if other is not None
        ]
    return tally | tally_cards(
        swapped, score_cards(swapped, verdicts, None if judged else MEASURED_FIELDS), len(scenes)
    )
