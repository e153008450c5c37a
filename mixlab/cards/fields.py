"""Stage 2: the score of one field of one card, from 0 to 1. None means that it is not scored."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from mixlab.cards.judging import CAPTION_MARKS, Question, Verdict, Verdicts, usable
from mixlab.cards.schema import CAPTION_FIELDS, MEASURED_FIELDS, SCALES

PITCH_RANGE_SEMITONES = 4 * 5.1918783199023695  # the error at which pitch scores 0
SHORT_CAPTION_WORDS = 4
BAND_STEPS = len(SCALES["frequency_profile"]) - 1

# A field with its reference value and its predicted value, both reduced.
Comparison = tuple[str, Any, Any]


def score_fields(comparisons: Sequence[Comparison], verdicts: Verdicts) -> list[float | None]:
    """Score each comparison, putting all the questions that they need to the judge at once."""
    scores: list[float | None] = []
    places: dict[tuple[Any, ...], list[int]] = defaultdict(list)  # of each distinct question
    for field, reference, predicted in comparisons:
        if reference is None or predicted is None or field in MEASURED_FIELDS:
            scores.append(measured_score(field, reference, predicted))
            continue
        if field in CAPTION_FIELDS:
            places["caption", field, reference, predicted].append(len(scores))
        else:
            places["tags", field, tuple(reference), tuple(predicted)].append(len(scores))
        scores.append(None)
    questions = list(map(Question._make, places))
    verdicts.ask(questions)
    for question, rows in zip(questions, places.values(), strict=True):
        score = _judged_score(question, verdicts.known[question])
        for row in rows:
            scores[row] = score
    return scores


def is_scored(field: str, reference: Any) -> bool:
    """Whether a reference value can be scored against."""
    return reference is not None and (field != "tempo" or reference["no_tempo"] or reference["index"] is not None)


def measured_score(field: str, reference: Any, predicted: Any) -> float | None:
    """The score where no judge is needed: a measured field, or a side that is blank."""
    if not is_scored(field, reference):
        return None
    if predicted is None:
        return 0.0
    if field == "frequency_profile":
        gaps = [abs(level - predicted[band]) for band, level in reference.items() if band in predicted]
        return 1 - sum(gaps) / (BAND_STEPS * len(gaps)) if gaps else 0.0
    if field == "median_f0_hz":
        return max(0.0, 1 - abs(reference["semitones"] - predicted["semitones"]) / PITCH_RANGE_SEMITONES)
    if field == "tempo" and reference["no_tempo"]:
        return float(predicted["no_tempo"])
    if predicted["index"] is None:
        return 0.0
    return 1 - abs(reference["index"] - predicted["index"]) / (len(SCALES[field]) - 1)


def _judged_score(question: Question, verdict: Verdict | None) -> float | None:
    if verdict is None:
        return None
    if question.kind == "tags":
        recall = _soft_share(verdict, "ref", len(question.reference))
        precision = _soft_share(verdict, "pred", len(question.prediction))
        return 2 * precision * recall / (precision + recall) if precision and recall else 0.0
    total = 0.0
    for name in CAPTION_MARKS:
        if (mark := usable(verdict.get(name))) is None:
            return 0.0
        total += 0.0 if mark < 0 else 1.0 if mark > 1 else mark
    return total / len(CAPTION_MARKS) * (length_factor(question.prediction) if question.field == "short_caption" else 1)


def length_factor(caption: str) -> float:
    """What a short caption keeps of its score: all of it at four words."""
    return max(0.0, 1 - abs(len(caption.split()) - SHORT_CAPTION_WORDS) / SHORT_CAPTION_WORDS)


def _soft_share(verdict: Verdict, side: str, n_tags: int) -> float:
    """The share of one side's tags that are matched, a partial match counting half."""
    if (given := usable(verdict.get(f"{side}_exact"))) is None:
        return 0.0
    exact = min(max(round(given), 0), n_tags)
    partial = min(max(round(usable(verdict.get(f"{side}_partial")) or 0), 0), n_tags - exact)
    return (exact + 0.5 * partial) / n_tags
