"""Deaf answers to scenes that need no reference at all: always-on sources, and the middle of each scale."""

from collections.abc import Sequence
from statistics import median

import numpy as np

from mixlab.cards.deaf_inventory import ConstantCounter
from mixlab.cards.fields import measured_score
from mixlab.cards.matching import Matching
from mixlab.cards.reduce import reduce_field
from mixlab.cards.schema import SCALES, Scene
from mixlab.cards.tally import STAGE1_METRICS, Tally, tally_cards, tally_detection
from mixlab.cards.vocabulary import BANDS_HZ

ALWAYS_ON = "speech and music throughout"
MIDDLE = "the middle of the scale"


def always_on(scenes: Sequence[Scene]) -> Tally:
    """Stage 1 for speech and music from the start to the usual end."""
    throughout = [(0.0, median(scene.duration for scene in scenes))]
    counts = ConstantCounter(scenes).count([{"speech": throughout, "music": throughout}], [0] * len(scenes))
    return without_effects(tally_detection(counts))


def without_effects(tally: Tally) -> Tally:
    """The scores of speech, of music and of all types together."""
    return {key: part for key, part in tally.items() if key[0] != "sfx"}


def middle_on_same_cards(matching: Matching) -> Tally:
    """The middle label of each scale, on the cards that a system was scored on."""
    middle = {field: reduce_field(field, "medium") for field in ("loudness", "tempo")}
    middle["plurality"] = reduce_field("plurality", "one")
    middle["frequency_profile"] = dict.fromkeys(BANDS_HZ, SCALES["frequency_profile"]["medium"])
    scores = [
        {
            field: measured_score(field, value, middle[field])
            for field, value in card.reference.items()
            if field in middle
        }
        for card in matching.cards
    ]
    return tally_cards(matching.cards, scores, len(matching.scenes))


def unfitted_name(metric: str) -> str:
    """Which unfitted system has a metric."""
    return ALWAYS_ON if metric in STAGE1_METRICS else MIDDLE


def better_unfitted(fitted: Tally, unfitted: Tally) -> Tally:
    """The unfitted scores that exceed the fitted ones, as happens on few scenes. Precision and recall follow F1."""
    better = {}
    for modality, metric in unfitted.keys() & fitted.keys():
        goal = (modality, f"{metric.rpartition('_')[0]}_f1" if metric in STAGE1_METRICS else metric)
        if pooled(unfitted[goal]) > pooled(fitted[goal]) + 1e-9:
            better[modality, metric] = unfitted[modality, metric]
    return better


def pooled(part: np.ndarray) -> float:
    """The score of one entry of a tally; NaN if nothing was scored."""
    numerator, denominator = part.sum(axis=1)
    return float(numerator / denominator) if denominator else np.nan
