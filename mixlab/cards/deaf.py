"""What a score is held against: a system that hears nothing, and the system's own answers on other scenes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from statistics import median
from typing import NamedTuple

import numpy as np
import pandas as pd

from mixlab.cards.deaf_cards import fit_field, middle_card
from mixlab.cards.deaf_inventory import fit_inventories
from mixlab.cards.deaf_names import class_constants, echoes, improved
from mixlab.cards.detection import KINDS
from mixlab.cards.fields import is_scored, measured_score, score_fields
from mixlab.cards.judging import NotRecordedError, Verdicts
from mixlab.cards.matching import FieldScores, MatchedCard, Matching, Pairing, Timeline, detect, score_cards
from mixlab.cards.schema import FIELDS, MEASURED_FIELDS, MODALITIES, Card, Prediction, Scene, modality_of
from mixlab.cards.tally import Tally, score_table, tally_cards, tally_detection, tally_end_to_end
from mixlab.io.errors import warn
from mixlab.stats.classes import MEASURES

N_FOLDS = 10

CONSTANT = "the best constant answer"
CONSTANT_WITHOUT_EFFECTS = "the best constant answer without sound effects"
CONSTANT_WITH_NAME = "the best constant card, with what the prompt's name tells"
ALWAYS_ON = "speech and music throughout"
MIDDLE = "the middle of the scale"


@dataclass(frozen=True)
class Deaf:
    """The best constant answers of one dataset, scored out of fold. With one scene there are none."""

    scene_level: Tally  # Stage 1, and the end-to-end score
    cards: Sequence[MatchedCard] = ()  # every reference card, with its fold's constant card
    scores: Sequence[FieldScores] = ()
    # The same, with a card for each sound-effect class where that does better.
    by_class: tuple[Sequence[MatchedCard], Sequence[FieldScores]] = ((), ())
    answers: Sequence[Prediction] = ()  # one for each fold, with the inventory fitted for segments
    unfitted: frozenset[tuple[str, str]] = frozenset()  # the modalities' fields that only one fold has
    verdicts: Verdicts | None = None  # None where the judge was left out
    # Each scene given the next fold's answer, which was fitted with it. Where constants nearly tie, the choice made
    # without a fold is the one that does worst in it, and this errs the other way. Intervals span both.
    in_sample: "Deaf | None" = None


class _Answered(NamedTuple):
    """Constant answers, one for each scene, with how they scored."""

    timelines: dict[str, list[Timeline]]  # those fitted for "segment" F1 and for "event" F1
    detected: dict[str, tuple[list[Pairing], np.ndarray]]
    cards: list[MatchedCard]
    scores: list[FieldScores]


def assign_folds(scenes: Sequence[Scene], seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each scene's fold, and its place in a random order. Both depend on the ids and not on the row order."""
    eids, position = np.unique([scene.eid for scene in scenes], return_inverse=True)
    place = np.random.default_rng(seed).permutation(len(eids))[position]
    return place % N_FOLDS, place


def deaf_systems(
    scenes: Sequence[Scene], verdicts: Verdicts, *, judged: bool, seed: int, matching: Matching | None = None
) -> pd.DataFrame:
    """Deaf systems as candidates for `against_deaf`, with ``modality``.

    They have the Stage 1 scores and, if `judged`, ``end_to_end``. With one system's `matching` they also have the card
    scores, on that system's cards. Without `judged` the judge is asked nothing, and no sound effect is named.
    """
    deaf = fit_deaf(scenes, verdicts, judged=judged, seed=seed, with_cards=matching is not None)
    tallies = {(ALWAYS_ON, "unfitted"): always_on(scenes, verdicts)}
    if matching:
        tallies[MIDDLE, "unfitted"] = middle_on_same_cards(matching)
    for condition, answers in (("fitted", deaf), ("in_sample", deaf.in_sample or deaf)):
        for key, part in (deaf_on_same_cards(answers, matching) if matching else answers.scene_level).items():
            tallies.setdefault((deaf_name(*key, judged=judged), condition), {})[key] = part
    table = score_table(scenes, tallies)
    kind = table["condition"]
    return table.assign(condition="original", fitted=kind != "unfitted", in_sample=kind == "in_sample")


def deaf_name(modality: str, metric: str, *, judged: bool) -> str:
    """The plain name of the fitted deaf system behind one score."""
    if modality == "sfx" and metric in (*FIELDS["sfx"], "card_score", "judged_fields"):
        return CONSTANT_WITH_NAME
    return CONSTANT_WITHOUT_EFFECTS if modality == "all" and not judged else CONSTANT


def always_on(scenes: Sequence[Scene], verdicts: Verdicts) -> Tally:
    """Stage 1 for speech and music from the start to the usual end, which asks nothing of the judge."""
    throughout = [(0.0, median(scene.duration for scene in scenes))]
    counts = detect(scenes, [{"speech": throughout, "music": throughout}] * len(scenes), verdicts)[1]
    return _without_effects(tally_detection(counts))


def middle_on_same_cards(matching: Matching) -> Tally:
    """The middle label of each scale, on the cards that a system was scored on."""
    middle = middle_card()
    scores = [
        {name: measured_score(name, card.reference[name], middle[name]) for name in middle if name in card.reference}
        for card in matching.cards
    ]
    return tally_cards(matching.cards, scores, len(matching.scenes))


def fit_deaf(scenes: Sequence[Scene], verdicts: Verdicts, *, judged: bool, seed: int, with_cards: bool = True) -> Deaf:
    """Fit and score the deaf baseline. Without `judged`, only what needs no judge: no tags, captions or effects.

    Without `with_cards`, only `scene_level` is of use.
    """
    folds, place = assign_folds(scenes, seed)
    n_folds = int(folds.max()) + 1
    if n_folds == 1:
        return Deaf({})
    modalities = MODALITIES if judged else MODALITIES[:2]
    # Effects come first, so that recorded verdicts which lack their names fail early.
    fitted = [fit_inventories(scenes, folds, modality, verdicts) for modality in modalities[::-1]][::-1]
    inventories = {
        kind: [{name: spans for fit in fitted for name, spans in fit[kind][fold].items()} for fold in range(n_folds)]
        for kind in ("segment", "event")
    }
    constants, unfitted = _fit_cards(scenes, folds, place, verdicts, judged) if judged or with_cards else ({}, set())
    held_out = _answer(scenes, inventories, constants, folds, verdicts, judged)
    in_sample = _answer(scenes, inventories, constants, (folds + 1) % n_folds, verdicts, judged, held_out)
    answers = [
        Prediction(events, {(modality_of(label), label): constants[modality_of(label)][fold] for label in events})
        for fold, events in enumerate(inventories["segment"] if constants else [])
    ]
    for card, *both_scores in zip(held_out.cards, held_out.scores, in_sample.scores, strict=True) if unfitted else ():
        for scores in both_scores:
            scores.update({name: None for modality, name in unfitted if modality == card.modality})
    by_class = class_constants(held_out.cards, held_out.scores, folds, verdicts) if with_cards else {}
    deaf, seen = (
        Deaf(
            _scene_level(scenes, answered, given_folds, folds, answers if judged else None),
            answered.cards,
            answered.scores,
            improved(answered.cards, answered.scores, by_class),
            answers,
            frozenset(unfitted),
            verdicts if judged else None,
        )
        for answered, given_folds in ((held_out, folds), (in_sample, (folds + 1) % n_folds))
    )
    return replace(deaf, in_sample=seen)


def _answer(
    scenes: Sequence[Scene],
    inventories: dict[str, list[Timeline]],
    constants: dict[str, list[Card]],
    folds: np.ndarray,
    verdicts: Verdicts,
    judged: bool,
    earlier: _Answered | None = None,
) -> _Answered:
    """Give each scene the answer of its entry in `folds`. What equals an `earlier` answer is not scored again."""
    timelines = {kind: [by_fold[fold] for fold in folds] for kind, by_fold in inventories.items()}
    cards = [
        MatchedCard(index, modality, label, label, card, constants[modality][fold])
        for index, (scene, fold) in enumerate(zip(scenes, folds.tolist(), strict=True) if constants else ())
        for (modality, label), card in scene.cards.items()
    ]
    if earlier is None:
        detected = {kind: detect(scenes, given, verdicts) for kind, given in timelines.items()}
        return _Answered(timelines, detected, cards, score_cards(cards, verdicts, None if judged else MEASURED_FIELDS))
    detected = {}
    for kind, given in timelines.items():
        changed = [index for index, timeline in enumerate(given) if timeline != earlier.timelines[kind][index]]
        pairings, counts = list(earlier.detected[kind][0]), earlier.detected[kind][1].copy()
        new_pairings, counts[changed] = detect([scenes[i] for i in changed], [given[i] for i in changed], verdicts)
        for index, pairing in zip(changed, new_pairings, strict=True):
            pairings[index] = pairing
        detected[kind] = pairings, counts
    scores = list(map(dict, earlier.scores))
    cells = [
        (row, name)
        for row, (card, before) in enumerate(zip(cards, earlier.cards, strict=True))
        for name in scores[row]
        if card.predicted[name] != before.predicted[name]
    ]
    comparisons = [(name, cards[row].reference[name], cards[row].predicted[name]) for row, name in cells]
    for (row, name), score in zip(cells, score_fields(comparisons, verdicts), strict=True):
        scores[row][name] = score
    return _Answered(timelines, detected, cards, scores)


def _scene_level(
    scenes: Sequence[Scene],
    answered: _Answered,
    given_folds: np.ndarray,
    folds: np.ndarray,
    answers: list[Prediction] | None,
) -> Tally:
    """Stage 1 and, given each fold's whole answer, the end-to-end score."""
    pairings, segment_counts = answered.detected["segment"]
    counts = answered.detected["event"][1].copy()
    counts[:, :, 0] = segment_counts[:, :, 0]  # each kind is scored with the answer fitted for it
    silent_counts = counts * [0, 1, 0]
    said, unsaid = tally_detection(counts), tally_detection(silent_counts)
    if answers is None:
        return _without_effects(said | _best_for_all(said, unsaid, folds))
    predictions = [answers[fold] for fold in given_folds]
    matched = [
        row
        for row, card in enumerate(answered.cards)
        if card.reference_label in pairings[card.scene].reference_of.values()
        or (card.modality != "sfx" and (card.modality, card.modality) in predictions[card.scene].cards)
    ]
    cards, scores = ([column[row] for row in matched] for column in (answered.cards, answered.scores))
    said |= tally_end_to_end(Matching(scenes, predictions, pairings, counts, cards, scores))  # type: ignore[arg-type]
    n_scenes = len(scenes)
    unsaid |= tally_end_to_end(Matching(scenes, [Prediction()] * n_scenes, [Pairing({})] * n_scenes, counts, [], []))
    return said | _best_for_all(said, unsaid, folds)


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


def _fit_cards(
    scenes: Sequence[Scene], folds: np.ndarray, place: np.ndarray, verdicts: Verdicts, judged: bool
) -> tuple[dict[str, list[Card]], set[tuple[str, str]]]:
    """Each modality's constant card per fold, and the fields that only one fold has, which cannot be fitted."""
    n_folds = int(folds.max()) + 1
    constants = {modality: [dict.fromkeys(FIELDS[modality]) for _ in range(n_folds)] for modality in MODALITIES}
    unfitted = set()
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
                    unfitted.add((modality, field))
    return constants, unfitted


def _without_effects(tally: Tally) -> Tally:
    return {key: part for key, part in tally.items() if key[0] != "sfx"}


def deaf_on_all_cards(deaf: Deaf, n_scenes: int) -> Tally:
    """The baseline on the whole dataset."""
    return deaf.scene_level | tally_cards(deaf.cards, deaf.scores, n_scenes)


def deaf_on_same_cards(deaf: Deaf, matching: Matching) -> Tally:
    """The baseline on exactly what the system was scored on, so that finding only easy sources earns no gain."""
    if not deaf.cards:
        return deaf.scene_level
    row_of = {card[:3]: row for row, card in enumerate(deaf.cards)}
    cards, scores = [], []
    for card, system_scores in zip(matching.cards, matching.scores, strict=True):
        deaf_card, deaf_scores = (column[row_of[card[:3]]] for column in deaf.by_class)
        same = {name: None if system_scores[name] is None else score for name, score in deaf_scores.items()}
        # Only the bands that a system gives are scored, so giving only the most predictable one must earn no gain.
        reference, given = card.reference["frequency_profile"], card.predicted["frequency_profile"]
        if given and same["frequency_profile"] is not None and not reference.keys() <= given.keys():
            shared = {band: level for band, level in reference.items() if band in given} or reference
            constant = deaf_card.predicted["frequency_profile"]
            same["frequency_profile"] = measured_score("frequency_profile", shared, constant)
        cards.append(deaf_card)
        scores.append(same)
    if deaf.verdicts:
        scores = _with_echo(cards, scores, matching, deaf.verdicts)
    # A field that has no deaf value counts in the card score with the system's own, and so earns no gain.
    for card, same, system_scores in zip(cards, scores, matching.scores, strict=True) if deaf.unfitted else ():
        same.update({name: system_scores[name] for modality, name in deaf.unfitted if modality == card.modality})
    tally = tally_cards(cards, scores, len(matching.scenes))
    return deaf.scene_level | {key: part for key, part in tally.items() if key not in deaf.unfitted}


def _with_echo(
    cards: list[MatchedCard], scores: list[FieldScores], matching: Matching, verdicts: Verdicts
) -> list[FieldScores]:
    names = {
        row: matching.predictions[card.scene].card_names.get(("sfx", card.predicted_label), card.predicted_label)
        for row, card in enumerate(matching.cards)
        if card.modality == "sfx"
    }
    try:
        return improved(cards, scores, echoes(cards, scores, names, verdicts))[1]
    except NotRecordedError:
        warn(
            "the recorded verdicts do not cover the deaf card that repeats a sound effect's name, so a gain on its "
            "object, action or captions may come from the name alone; diagnose with a live judge records them"
        )
        return scores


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
    tally = tally_detection(detect(scenes, moved, verdicts)[1])
    tally = {key: part for key, part in tally.items() if judged or key[0] in ("speech", "music")}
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
