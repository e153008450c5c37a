"""Stage 1: timelines, and counting segments and events."""

import math
from collections.abc import Iterable, Sequence

from mixlab.cards import quirks
from mixlab.cards.schema import Span
from mixlab.cards.text import class_form

SEGMENT_SECONDS = 0.1
COLLAR_SECONDS = 1.0
KINDS = ("segment", "event", "exact_event")  # the last is ours: optimal matching on exact times

_SLACK = 1e-9  # seconds or segments that only rounding can account for


def label_of(modality: str, name: str) -> str:
    """What a source or a card is known by: its modality, or for a sound effect its class form."""
    return class_form(name) if modality == "sfx" else modality


def timelines(sources: Iterable[tuple[str, str, Sequence[Span]]]) -> dict[str, list[Span]]:
    """Each label's events, sorted and disjoint, from (modality, name, spans). Nameless effects are skipped."""
    gathered: dict[str, list[Span]] = {}
    for modality, name, spans in sources:
        if label := label_of(modality, name):
            gathered.setdefault(label, []).extend((a, b) if a <= b else (b, a) for a, b in spans)
    return {label: quirks.unite_as_written(spans) for label, spans in gathered.items()}


def count_segments(duration: float) -> int:
    """How many 100 ms segments a scene has."""
    return max(1, round(duration / SEGMENT_SECONDS))


def segment_mask(events: Sequence[Span], n_segments: int) -> int:
    """The segments that events occupy, as the bits of an integer."""
    mask = 0
    for start, end in events:
        if end > start:
            first, stop = start / SEGMENT_SECONDS + _SLACK, end / SEGMENT_SECONDS - _SLACK
            if stop > 0 and first < n_segments:
                first_bit, stop_bit = (
                    int(first) if first > 0 else 0,
                    math.ceil(stop) if stop < n_segments else n_segments,
                )
                mask |= (1 << stop_bit) - (1 << first_bit) if stop_bit > first_bit else 0
    return mask


def match_events_optimally(reference: Sequence[Span], predicted: Sequence[Span], collar: float) -> int:
    """The most one-to-one matches whose onsets and offsets both lie within the collar, rounding forgiven.

    Both sides are sorted and disjoint, so an event that is too early for the other side's next one is too early
    for all later ones, and one pass finds the maximum.
    """
    r = p = matches = 0
    limit = collar + _SLACK
    while r < len(reference) and p < len(predicted):
        onset, offset = predicted[p][0] - reference[r][0], predicted[p][1] - reference[r][1]
        if max(onset, offset) > limit:
            r += 1
        elif min(onset, offset) < -limit:
            p += 1
        else:
            r, p, matches = r + 1, p + 1, matches + 1
    return matches


def count_label(reference: Sequence[Span], predicted: Sequence[Span], n_segments: int) -> tuple[int, ...]:
    """Hits, reference size and predicted size for each of `KINDS` in turn. An unpaired label has an empty side."""
    reference_mask, predicted_mask = segment_mask(reference, n_segments), segment_mask(predicted, n_segments)
    both = bool(reference and predicted)
    return (
        *((reference_mask & predicted_mask).bit_count(), reference_mask.bit_count(), predicted_mask.bit_count()),
        *(both and quirks.match_events_greedily(reference, predicted, COLLAR_SECONDS), len(reference), len(predicted)),
        *(both and match_events_optimally(reference, predicted, COLLAR_SECONDS), len(reference), len(predicted)),
    )
