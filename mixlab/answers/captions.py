"""Captions against reference captions: BLEU (sacrebleu), ROUGE-L (rouge-score), METEOR (NLTK) and any other grader."""

import functools
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from mixlab.answers.pairing import Answers, as_answers, reference_error
from mixlab.io.cells import list_of, text_of
from mixlab.io.errors import InputError, warn
from mixlab.io.progress import progress
from mixlab.io.thinking import without_thinking
from mixlab.questions.table import score_rows

MAX_CAPTION_WORDS = 5_000  # ROUGE-L and METEOR take the product of the two lengths

# Maps each item's references and its caption to a value (NaN for a failure), or to several named lists of values.
Grader: TypeAlias = Callable[[Sequence[Sequence[str]], Sequence[str]], Any]

_WORD = re.compile(r"[^\W_]+")


def words_of(text: str) -> list[str]:
    """Lower-case words without punctuation, which all three word metrics share."""
    text = unicodedata.normalize("NFKC", text).lower()
    if text.isascii():
        return _WORD.findall(text)
    # Scripts such as Devanagari write vowels as marks, which a pattern's word characters leave out.
    kept = [" "]
    for char in text:
        kept.append(char if char.isalnum() or (kept[-1] != " " and unicodedata.category(char)[0] == "M") else " ")
    return "".join(kept).split()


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
        metric.sentence_score(" ".join(words_of(caption)), [" ".join(words_of(text)) for text in own]).score
        for own, caption in _pairs(references, captions, "BLEU")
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
    tokenizer = SimpleNamespace(tokenize=lambda text: [stem(w) if len(w) > 3 else w for w in words_of(text)])
    scorer = RougeScorer(["rougeL"], tokenizer=tokenizer)
    return [scorer.score_multi(own, caption)["rougeL"] for own, caption in _pairs(references, captions, "ROUGE-L")]


def meteor(references: Sequence[Sequence[str]], captions: Sequence[str]) -> list[float]:
    """METEOR on exact words and stems. The synonym stage, which would need WordNet downloaded, is left out."""
    from nltk.translate.meteor_score import meteor_score

    stages = {"stemmer": SimpleNamespace(stem=stemmer()), "wordnet": SimpleNamespace(synsets=lambda _: [])}
    return [
        meteor_score(list(map(words_of, own)), words_of(caption), **stages)
        for own, caption in _pairs(references, captions, "METEOR")
    ]


def _pairs(references: Sequence[Sequence[str]], captions: Sequence[str], name: str) -> Any:
    return progress(list(zip(references, captions, strict=True)), name, unit="caption")


WORD_METRICS: dict[str, Grader] = {grader.__name__: grader for grader in (bleu, rouge_l, rouge_l_recall, meteor)}


def similarity_grader(encode: Callable[[Sequence[str]], np.ndarray], max_tokens: int) -> Grader:
    """The cosine to the nearest reference, from an encoder of unit vectors. An empty caption scores 0."""

    def embedding(references: Sequence[Sequence[str]], captions: Sequence[str]) -> list[float]:
        texts = list(dict.fromkeys([*captions, *(text for own in references for text in own)]))
        if n_long := sum(len(re.findall(r"\w+|\S", text)) > max_tokens for text in texts):
            warn(f"at least {n_long} text(s) are longer than the {max_tokens} tokens that the embedding reads")
        vector = dict(zip(texts, np.asarray(encode(texts), dtype=float), strict=True))
        return [
            min(max(float(vector[caption] @ vector[text]) for text in own), 1.0) if caption else 0.0
            for own, caption in zip(references, captions, strict=True)
        ]

    return embedding


def caption_of(reply: Any) -> str:
    """A reply as a caption, without its thinking."""
    return without_thinking(" ".join(map(text_of, reply)) if isinstance(reply, list) else text_of(reply)).strip()


def grade_captions(answers: Answers, graders: Mapping[str, Grader]) -> pd.DataFrame:
    """The score table of some graders by name; see `mixlab.score_captions`."""
    answers = as_answers(answers)
    captions, references = list(map(caption_of, answers["reply"])), []
    for position, cell in enumerate(answers["reference"]):
        listed = list_of(cell)
        own = [text.strip() for text in ([text_of(cell)] if listed is None else listed) if words_of(text)]
        if not own:
            raise reference_error(answers, position, "the reference caption is empty")
        if any(len(words_of(text)) > MAX_CAPTION_WORDS for text in (captions[position], *own)):
            cause = f"the caption or its reference is longer than the limit of {MAX_CAPTION_WORDS:,} words"
            raise reference_error(answers, position, cause)
        references.append(own)
    metrics = {}
    for name, grader in graders.items():
        result = grader(references, captions)
        for metric, values in (result if isinstance(result, Mapping) else {name: result}).items():
            if len(values) != len(captions):
                raise InputError(f"the grader {metric} gave {len(values)} values for {len(captions)} captions")
            metrics[metric] = pd.Series(list(values), dtype=float)
        if n_failed := metrics[metric].isna().sum():
            warn(f"{name} failed on {n_failed} of {len(captions)} captions, which are left out of its scores")
    return score_rows(answers, metrics)
