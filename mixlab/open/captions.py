"""Captions against references: BLEU (sacrebleu), ROUGE-L (rouge-score), METEOR (NLTK), CIDEr-D and any other grader."""

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from mixlab.io.cells import list_of, text_of
from mixlab.io.errors import InputError, caveat, some_ids
from mixlab.io.progress import progress
from mixlab.io.thinking import without_thinking
from mixlab.open.pairing import Answers, as_answers, reference_error
from mixlab.stats.summary import score_rows
from mixlab.text.meaning import Grader, warn_of_long_texts
from mixlab.text.normalising import with_numbers_alike, without_preamble, without_special_tokens, words_of

MAX_CAPTION_WORDS = 5_000  # ROUGE-L and METEOR take the product of the two lengths
CIDER_ORDERS = (1, 2, 3, 4)
CIDER_SIGMA = 6.0  # words; the width of its penalty on a difference in length


@functools.cache
def stemmer() -> Callable[[str], str]:
    """Porter's stemmer, remembering its results, since it takes most of the time of ROUGE-L and METEOR."""
    from nltk.stem.porter import PorterStemmer

    return functools.lru_cache(maxsize=1 << 16)(PorterStemmer().stem)


def bleu(references: Sequence[Sequence[str]], captions: Sequence[str]) -> list[float]:
    """Sentence BLEU-4 from 0 to 1, with exponential smoothing and the effective order."""
    from sacrebleu.metrics import BLEU

    metric = BLEU(tokenize="none", effective_order=True)
    scores = (
        metric.sentence_score(" ".join(caption), [" ".join(words) for words in listed]).score
        for listed, caption in _words(references, captions, "BLEU")
    )
    return [min(score / 100, 1.0) for score in scores]


def rouge_l(references: Sequence[Sequence[str]], captions: Sequence[str]) -> list[float]:
    """ROUGE-L's F1 on stems, against the best reference."""
    return [score.fmeasure for score in _rouge(references, captions)]


def rouge_l_recall(references: Sequence[Sequence[str]], captions: Sequence[str]) -> list[float]:
    """The recall that goes with `rouge_l`, which CMI-Bench reports."""
    return [score.recall for score in _rouge(references, captions)]


def _rouge(references: Sequence[Sequence[str]], captions: Sequence[str]) -> list[Any]:
    from rouge_score.rouge_scorer import RougeScorer

    stem = stemmer()  # as in rouge-score's own tokenizer, which would drop every letter outside ASCII
    tokenizer = SimpleNamespace(tokenize=lambda words: [stem(word) if len(word) > 3 else word for word in words])
    scorer = RougeScorer(["rougeL"], tokenizer=tokenizer)
    pairs = _words(references, captions, "ROUGE-L")
    return [scorer.score_multi(listed, caption)["rougeL"] for listed, caption in pairs]


def meteor(references: Sequence[Sequence[str]], captions: Sequence[str]) -> list[float]:
    """METEOR on exact words and stems. The synonym stage, which would need WordNet downloaded, is left out."""
    from nltk.translate.meteor_score import meteor_score

    stages = {"stemmer": SimpleNamespace(stem=stemmer()), "wordnet": SimpleNamespace(synsets=lambda _: [])}
    return [meteor_score(listed, caption, **stages) for listed, caption in _words(references, captions, "METEOR")]


def cider_d(references: Sequence[Sequence[str]], captions: Sequence[str]) -> list[float]:
    """CIDEr-D (Vedantam et al., 2015), from 0 to 10, checked against pycocoevalcap on the same words.

    An n-gram weighs less the more items have it in their references, so a score depends on the whole set. An item
    counts once however many systems or conditions answer it.
    """
    items = {tuple(listed) for listed in references}
    if len(items) == 1:
        raise InputError(
            "CIDEr-D weighs words by how few items have them, so it is 0 for any caption when all items have the same "
            "references; score more items together, or choose another metric"
        )
    n_items_with = Counter(
        gram for listed in items for gram in {gram for text in listed for gram in _ngrams(words_of(text))}
    )

    def weigh(words: list[str]) -> tuple[dict[tuple[str, ...], float], dict[int, float]]:
        counts = Counter(_ngrams(words))
        weights = {gram: count * math.log(len(items) / max(n_items_with[gram], 1)) for gram, count in counts.items()}
        return weights, {n: math.hypot(*(w for gram, w in weights.items() if len(gram) == n)) for n in CIDER_ORDERS}

    scores = []
    for listed, caption in _words(references, captions, "CIDEr-D"):
        caption_weights, caption_norms = weigh(caption)
        total = 0.0
        for reference in listed:
            weights, norms = weigh(reference)
            clipped_cosines = sum(
                min(weight, weights[gram]) * weights[gram] / (caption_norms[len(gram)] * norms[len(gram)])
                for gram, weight in caption_weights.items()
                if weights.get(gram)
            )
            total += clipped_cosines * math.exp(-((len(caption) - len(reference)) ** 2) / (2 * CIDER_SIGMA**2))
        scores.append(10 * total / (len(CIDER_ORDERS) * len(listed)))
    return scores


def _ngrams(words: list[str]) -> list[tuple[str, ...]]:
    return [tuple(words[start : start + n]) for n in CIDER_ORDERS for start in range(len(words) - n + 1)]


def _words(
    references: Sequence[Sequence[str]], captions: Sequence[str], name: str
) -> Iterator[tuple[list[list[str]], list[str]]]:
    """Each item's references and caption as lists of words."""
    for listed, caption in progress(list(zip(references, captions, strict=True)), name, unit="caption"):
        *reference_words, caption_words = with_numbers_alike([words_of(text) for text in (*listed, caption)])
        yield reference_words, caption_words


WORD_METRICS: dict[str, Grader] = {
    grader.__name__: grader for grader in (bleu, rouge_l, rouge_l_recall, meteor, cider_d)
}


def similarity_grader(encode: Callable[[Sequence[str]], np.ndarray], max_tokens: int) -> Grader:
    """The cosine to the nearest reference, from an encoder of unit vectors. An empty caption scores 0."""

    def embedding(references: Sequence[Sequence[str]], captions: Sequence[str]) -> list[float]:
        texts = list(dict.fromkeys([*captions, *(text for own in references for text in own)]))
        warn_of_long_texts(texts, max_tokens, "text(s)")
        vector = dict(zip(texts, np.asarray(encode(texts), dtype=float), strict=True))
        return [
            min(max(float(vector[caption] @ vector[text]) for text in own), 1.0) if caption else 0.0
            for own, caption in zip(references, captions, strict=True)
        ]

    return embedding


def caption_of(reply: Any, references: Sequence[str] = ()) -> str:
    """A reply as a caption, without its thinking, its special tokens and a preamble that the references lack."""
    text = without_thinking(" ".join(map(text_of, reply)) if isinstance(reply, list) else text_of(reply))
    return without_preamble(without_special_tokens(text), "caption", references)


def captions_read(answers: pd.DataFrame, **_settings: Any) -> list[str | None]:
    """Each reply as it is scored; None for one without a word."""
    captions = map(caption_of, answers["reply"], map(_references_in, answers["reference"]))
    return [caption if words_of(caption) else None for caption in captions]


def _references_in(cell: Any) -> list[str]:
    listed = list_of(cell)
    return [text.strip() for text in ([text_of(cell)] if listed is None else listed) if words_of(text)]


def warn_of_cut_replies(answers: pd.DataFrame, positions: Sequence[int], kept: str) -> None:
    """Name each system whose replies at these positions were cut. `kept` says what part of them is scored."""
    for (system, condition), ids in answers.iloc[positions].groupby(["system", "condition"], sort=False)["id"]:
        listed = some_ids(list(map(str, ids.unique())))
        under = "" if condition == "original" else f"under {condition}, "
        caveat(f"{under}{len(ids)} overlong replies were cut, and scored on {kept}: {listed}", str(system))


def grade_captions(answers: Answers, graders: Mapping[str, Grader]) -> pd.DataFrame:
    """The score table of some graders by name; see `mixlab.score_captions`."""
    answers = as_answers(answers)
    captions, references, cut = [], [], []
    for position, (cell, reply) in enumerate(zip(answers["reference"], answers["reply"], strict=True)):
        texts = _references_in(cell)
        if not texts:
            raise reference_error(answers, position, "the reference caption is empty")
        if any(len(words_of(text)) > MAX_CAPTION_WORDS for text in texts):
            cause = f"the reference is longer than the limit of {MAX_CAPTION_WORDS:,} words"
            raise reference_error(answers, position, cause)
        caption = caption_of(reply, texts)
        words = words_of(caption)
        if len(words) > MAX_CAPTION_WORDS:
            caption = " ".join(words[:MAX_CAPTION_WORDS])
            cut.append(position)
        references.append(texts)
        captions.append(caption)
    warn_of_cut_replies(answers, cut, f"their first {MAX_CAPTION_WORDS:,} words")
    metrics = {}
    for name, grader in graders.items():
        result = grader(references, captions)
        for metric, values in (result if isinstance(result, Mapping) else {name: result}).items():
            if len(values) != len(captions):
                raise InputError(f"the grader {metric} gave {len(values)} values for {len(captions)} captions")
            metrics[metric] = pd.Series(list(values), dtype=float)
        if n_failed := metrics[metric].isna().sum():
            caveat(f"{name} failed on {n_failed} of {len(captions)} captions, which are left out of its scores")
    return score_rows(answers, metrics)
