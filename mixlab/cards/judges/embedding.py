"""The default judge: a small sentence encoder, with rules for what it cannot see."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.optimize import linear_sum_assignment

from mixlab.cards.judges import opposites
from mixlab.cards.judging import CAPTION_MARKS, Judge, Question, Verdict
from mixlab.cards.text import scale_form
from mixlab.cards.vocabulary import AXES, MOOD_SYNONYMS, VOCABULARIES
from mixlab.io.errors import warn
from mixlab.io.files import PathLike, digest
from mixlab.models.loading import model_revision
from mixlab.models.sentences import DEFAULT_MODEL, sentence_encoder

NAME_THRESHOLD = 0.37  # the cosine that counts as similarity 0.5; from benchmarks/judge_calibration.py
# The rest are our choice: there are no labelled tags or captions to calibrate them on.
PARTIAL_TAG_COSINE = 0.55
EXACT_TAG_COSINE = 0.80
CAPTION_COSINES = (0.20, 0.90)  # marks run from 0 to 1 between these
CONTRADICTION_FACTOR = 0.4  # keeps anything that contradicts the reference below a match

_VOCABULARIES = {field: {scale_form(tag) for tag in tags} for field, tags in VOCABULARIES.items()}


def name_text(name: str) -> str:
    """The words to embed for a class form or a tag."""
    words = scale_form(name)
    return MOOD_SYNONYMS.get(words, words)


def embedding_judge(model: str = DEFAULT_MODEL, *, store: PathLike | None = None) -> Judge:
    """Judge by cosine similarity. Embeddings are stored as they arrive, and verdicts follow from them alone."""
    if model != DEFAULT_MODEL:
        warn(f"the embedding judge's thresholds were set for {DEFAULT_MODEL}, and may not suit {model}")
    encode = sentence_encoder(model, store=store)
    vectors: dict[str, np.ndarray] = {}

    def answer(questions: Sequence[Question]) -> list[Verdict]:
        texts = {text for question in questions for text in _texts(question)}
        new = sorted(text for text in texts if text not in vectors)
        vectors.update(zip(new, encode(new), strict=True))
        tag_match = functools.cache(functools.partial(_tag_match, vectors))
        return [
            _align([[tag_match(q.field, r, p) for p in q.prediction] for r in q.reference])
            if q.kind == "tags"
            else _compare(vectors, q)
            for q in questions
        ]

    rules = [NAME_THRESHOLD, PARTIAL_TAG_COSINE, EXACT_TAG_COSINE, CAPTION_COSINES, CONTRADICTION_FACTOR]
    info = {
        "judge_model": model,
        "judge_backend": "embedding",
        "revision": model_revision(model),
        "prompt_version": "embedding-1",
        "prompt_fingerprint": digest([rules, opposites.FINGERPRINTED])[:12],
    }
    return Judge(answer, info, is_free=True)


def _texts(question: Question) -> list[str]:
    if question.kind == "caption":
        return [question.reference, question.prediction]
    names = (question.reference, question.prediction)
    return [name_text(name) for name in (names if question.kind == "pair" else (*names[0], *names[1]))]


def _cosine(vectors: Mapping[str, np.ndarray], a: str, b: str) -> float:
    # Rounded, because the last digits depend on which texts shared a batch.
    return 1.0 if a == b else round(float(vectors[a] @ vectors[b]), 4)


def _compare(vectors: Mapping[str, np.ndarray], question: Question) -> Verdict:
    a, b = _texts(question)
    cosine = _cosine(vectors, a, b)
    # "Loud bang" and "soft bang" are still one source; "fade in" and "fade out" have nothing else to share.
    if question.kind == "pair":
        similarity = float(np.interp(cosine, (0, NAME_THRESHOLD, 1), (0, 0.5, 1)))
        only_opposites = opposites.contradict(a, b) and not opposites.share_a_subject(a, b)
        return {"similarity": similarity * (CONTRADICTION_FACTOR if only_opposites else 1)}
    low, high = CAPTION_COSINES
    mark = min(max((cosine - low) / (high - low), 0.0), 1.0)
    return dict.fromkeys(CAPTION_MARKS, mark * (CONTRADICTION_FACTOR if opposites.contradict(a, b) else 1))


def _tag_match(vectors: Mapping[str, np.ndarray], field: str, reference: str, prediction: str) -> float:
    """1 for an exact match, 0.5 for a partial one, 0 for none."""
    a, b = name_text(reference), name_text(prediction)
    if a.replace(" ", "") == b.replace(" ", ""):
        return 1.0
    both_listed = {a, b} <= _VOCABULARIES.get(field, set())
    if not (a and b) or opposites.contradict(a, b) or (both_listed and field in AXES):
        return 0.0
    shorter, longer = sorted((set(a.replace("/", " ").split()), set(b.replace("/", " ").split())), key=len)
    if shorter < longer:  # "guitar" and "electric guitar": wider and narrower, however close
        return 0.5
    cosine = _cosine(vectors, a, b)
    return 1.0 if cosine >= EXACT_TAG_COSINE and not both_listed else 0.5 if cosine >= PARTIAL_TAG_COSINE else 0.0


def _align(matches: list[list[float]]) -> Verdict:
    """Use each tag once. One exact match outweighs two partial ones."""
    table = np.array(matches)
    chosen = table[linear_sum_assignment(table**2, maximize=True)].tolist()
    exact, partial = chosen.count(1.0), chosen.count(0.5)
    return {"ref_exact": exact, "ref_partial": partial, "pred_exact": exact, "pred_partial": partial}
