"""Deaf answers to scenes that need no reference at all: always-on sources, and the middle of each scale."""

from collections.abc import Sequence
from statistics import median

from mixlab.cards.deaf_inventory import ConstantCounter
from mixlab.cards.fields import measured_score
from mixlab.cards.matching import Matching
from mixlab.cards.reduce import reduce_field
from mixlab.cards.schema import SCALES, Scene
from mixlab.cards.tally import Tally, tally_cards, tally_detection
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
