"""Marking a caption by what it means: near the reference, not contradicting it, and neither broken off nor looping.

The constants were chosen on people's votes on Clotho captions; ``benchmarks/caption_agreement.py`` reports the result.
"""

import functools
import itertools
import re
import statistics
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, TypeAlias

from mixlab.io.errors import caveat
from mixlab.models.entailment import MAX_TOKENS, Reasoner
from mixlab.models.sentences import Cosines, TextPair
from mixlab.text.normalising import words_of

# Maps each item's references and its caption to a value (NaN for a failure), or to several named lists of values.
Grader: TypeAlias = Callable[[Sequence[Sequence[str]], Sequence[str]], Any]

COSINES = (0.1, 0.9)  # marks run from 0 to 1 between these
SURE_CONTRADICTION = 0.9  # the model also finds captions contradictory that merely differ, but is less sure of those
CONTRADICTED_MARK = 0.3  # the most that a contradiction earns
ENTAILMENT = 0.5
PARAPHRASE_MARK = 0.7  # the least that a caption earns if it and the reference entail each other
BROKEN_FACTOR = 0.5

_JOINING = "and|or|but|as|while|with|of|from|into|at|is|are|which|followed"
# An article is matched in lower case only, because "A" is also a note.
_ARTICLE = r"(?<![\w'’-])(?<!key of )(?<!note )(?:an?|the)"
_BROKEN = re.compile(
    rf"(?:{_ARTICLE}|\b(?:and|or|but|and then|followed by))\W{{0,3}}$|(?<!\ba )\b(?:{_JOINING})$"
    rf"|{_ARTICLE} (?!while\b)(?:an?|the|in|on|by|{_JOINING})(?![\w-])|\b(?:is|are) (?:and|while|is|are)\b"
)
_FUNCTION_WORDS = frozenset(f"{_JOINING}|a|an|the|in|on|by|to|then|that|being|was|were|it|its|some|someone".split("|"))

FINGERPRINTED = (
    [COSINES, SURE_CONTRADICTION, CONTRADICTED_MARK, ENTAILMENT, PARAPHRASE_MARK, BROKEN_FACTOR],
    _BROKEN.pattern,
    sorted(_FUNCTION_WORDS),
)


def caption_marks(
    pairs: Collection[TextPair],
    cosines: Cosines,
    infer: Reasoner,
    contradict: Callable[[str, str], bool] = lambda reference, caption: False,
) -> dict[TextPair, float]:
    """A mark from 0 to 1 for each pair of a reference and a caption.

    The entailment model is the slow part. It is asked only where it can change a mark, and not where the rule
    `contradict` has found a contradiction already.
    """
    low, high = COSINES
    marks = {pair: min(max((cosine - low) / (high - low), 0.0), 1.0) for pair, cosine in cosines(pairs).items()}
    close = {pair for pair, mark in marks.items() if mark > CONTRADICTED_MARK and pair[0] != pair[1]}
    contradicted = {pair for pair in close if contradict(*pair)}
    entailed = set()
    for pair, inference in infer(close - contradicted).items():
        if inference.contradiction > SURE_CONTRADICTION:
            contradicted.add(pair)
        elif inference.entailment > ENTAILMENT and marks[pair] < PARAPHRASE_MARK:
            entailed.add(pair)
    # Any vague caption follows from the reference, so the reference must follow from the caption too.
    for (caption, reference), inference in infer(pair[::-1] for pair in entailed).items():
        if inference.entailment > ENTAILMENT:
            marks[reference, caption] = PARAPHRASE_MARK
    marks |= dict.fromkeys(contradicted, CONTRADICTED_MARK)
    return {pair: mark * _relative_fluency(*pair) for pair, mark in marks.items()}


@functools.lru_cache(maxsize=1 << 15)
def fluency(text: str) -> float:
    """Above 0 and at most 1: less for an English sentence that breaks off, and for pairs of words that recur."""
    phrases = list(itertools.pairwise(word for word in words_of(text) if word not in _FUNCTION_WORDS))
    share_new = len(set(phrases)) / len(phrases) if phrases else 1.0
    return share_new * (BROKEN_FACTOR if _BROKEN.search(text.strip()) else 1)


def _relative_fluency(reference: str, caption: str) -> float:
    """A caption need not be more fluent than its reference."""
    return 1.0 if fluency(caption) == 1 else min(fluency(caption) / fluency(reference), 1.0)


def meaning_grader(cosines: Cosines, infer: Reasoner) -> Grader:
    """The mean of a caption's marks against each of its references. A caption without a word scores 0."""

    def meaning(references: Sequence[Sequence[str]], captions: Sequence[str]) -> list[float]:
        items = list(zip(references, captions, strict=True))
        pairs = {(reference, caption) for listed, caption in items if words_of(caption) for reference in listed}
        warn_of_long_texts(map(" ".join, pairs), MAX_TOKENS, "pair(s) of a caption and a reference")
        marks = caption_marks(pairs, cosines, infer)
        return [statistics.fmean(marks.get((text, caption), 0.0) for text in listed) for listed, caption in items]

    return meaning


def warn_of_long_texts(texts: Iterable[str], max_tokens: int, what: str) -> None:
    """Say how many texts a model will cut short, counting each word and punctuation mark as one token."""
    if n_long := sum(len(re.findall(r"\w+|\S", text)) > max_tokens for text in texts):
        caveat(f"at least {n_long} {what} are longer than the {max_tokens} tokens that the model reads")
