"""A source's reference card: what is measured on its stem, what its recordings' metadata say, and what rules add."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mixlab.cards.schema import TEMPLATE_ORIGIN
from mixlab.scenes import tempo
from mixlab.scenes.describing import Measured, measure
from mixlab.scenes.fields import CAPTIONS, DESCRIBED_FIELDS, LabelEdges
from mixlab.scenes.rules import captions

TEMPO_TOLERANCE = 0.04


def make_card(stem: np.ndarray, rate: int, source: Mapping[str, Any], edges: LabelEdges, name: object) -> Measured:
    """The raw card of a recipe's source, from its rendered stem. A field that nothing supplies is None."""
    modality, metadata = source["type"], source["metadata"]
    n_events = source.get("n_events", 0)
    card, origins, spans = measure(stem, rate, modality, edges, name=name, n_events=n_events)
    # The rules see a few faults of balance and drive, so a listener's true tags for the rest would count as wrong.
    if origins["perceived_audio_quality"] == "rule":
        origins["perceived_audio_quality"] = TEMPLATE_ORIGIN
    if modality == "sfx":
        card, origins = {"class": source["label"], **card}, {"class": "metadata", **origins}
    for field in DESCRIBED_FIELDS[modality]:
        if metadata.get(field):
            card[field], origins[field] = metadata[field], "metadata"
        elif field not in card:
            card[field], origins[field] = None, "unknown"
    known, measured = metadata.get("bpm"), card.get("tempo")
    is_right = known and isinstance(measured, list) and abs(measured[0] / known - 1) <= TEMPO_TOLERANCE
    if known and not is_right and spans[-1][1] - spans[0][0] >= tempo.MIN_SECONDS:
        card["tempo"], origins["tempo"] = [round(known), edges.label("tempo", round(known))], "metadata"
    if modality == "speech":
        card["transcript"], origins["transcript"] = _transcript(source)
    written = captions(modality, metadata.get("voice") or source["label"], card, spans, len(stem) / rate, n_events)
    for field in (field for field in CAPTIONS if card[field] is None):
        card[field], origins[field] = written[field], TEMPLATE_ORIGIN
    return Measured(card, origins, spans)


def _transcript(source: Mapping[str, Any]) -> tuple[dict[str, Any] | None, str]:
    """An entry for each utterance. One that was cut short has no text, since its words are not known."""
    pieces = [piece for placement in source["placements"] for piece in placement["pieces"]]
    if not any(piece["text"] for piece in pieces):
        return None, "unknown"
    segments = [{"start": p["at"], "end": round(p["at"] + p["length"], 3), "text": p["text"]} for p in pieces]
    transcript = {"language": source["metadata"]["language"], "segments": segments}
    return transcript, "model" if pieces[0]["folder"] == "originals" else "metadata"
