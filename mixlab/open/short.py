"""Short free answers about a score, such as "Grieg" or "F# minor"."""

import re
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd

from mixlab.io.cells import text_of
from mixlab.io.thinking import without_thinking
from mixlab.open.captions import warn_of_cut_replies
from mixlab.open.pairing import reference_error
from mixlab.stats.summary import score_rows
from mixlab.text.normalising import without_special_tokens

MAX_CHARS = 20_000  # of a reference, and of the end of a reply; the similarity takes the product of the two

# A sharp and the stroke of a metre are part of their word, or F# major would equal F major.
_WORD = re.compile(r"[^\W_]+(?:[#/][^\W_]*)*")
_ACCIDENTAL = re.compile(r"\b([a-g])[ -]?(?:(sharp|♯)|flat|♭)")
_ARTICLE = re.compile(r"\b(?:the|an)\b")  # "a" is a note


def score_short_answers(answers: pd.DataFrame) -> pd.DataFrame:
    """``exact``, ``word_f1`` and ``similarity`` of a table from `read_answers`, each from 0 to 1.

    ``similarity`` is 1 minus the edits that turn some part of the reply into the reference, over the reference's
    length. Text before and after that part costs nothing.
    """
    rows, cut = [], []
    for position, (reference, reply) in enumerate(zip(answers["reference"], answers["reply"], strict=True)):
        wanted = _words(text_of(reference))
        if not wanted or len(text_of(reference)) > MAX_CHARS:
            raise reference_error(answers, position, f"a reference needs a word, and at most {MAX_CHARS:,} characters")
        text = _text(reply)
        if len(text) > MAX_CHARS:
            cut.append(position)
        said = _words(text[-MAX_CHARS:])
        n_shared = (Counter(wanted) & Counter(said)).total()
        word_f1 = 2 * n_shared / (len(wanted) + len(said))
        similarity = _partial_similarity(" ".join(wanted), " ".join(said))
        rows.append({"exact": wanted == said, "word_f1": word_f1, "similarity": similarity, "unparsed": not said})
    warn_of_cut_replies(answers, cut, f"their last {MAX_CHARS:,} characters")
    return score_rows(answers, dict(pd.DataFrame(rows, answers.index).items()))


def short_answers_read(answers: pd.DataFrame) -> list[str | None]:
    """The words that are compared; None for no word."""
    return [" ".join(_words(_text(reply)[-MAX_CHARS:])) or None for reply in answers["reply"]]


def _text(reply: object) -> str:
    return without_special_tokens(without_thinking(text_of(reply)))


def _words(text: str) -> list[str]:
    text = unicodedata.normalize("NFKC", text).casefold()
    text = _ACCIDENTAL.sub(lambda note: note[1] + ("#" if note[2] else "b"), text)
    return _WORD.findall(_ARTICLE.sub(" ", text))


def _partial_similarity(reference: str, reply: str) -> float:
    """Levenshtein's table a row at a time, with a free start and end in the reply."""
    letters, places = np.array(list(map(ord, reply))), np.arange(len(reply) + 1)
    edits = np.zeros(len(reply) + 1, dtype=int)
    for row, letter in enumerate(reference, 1):
        without_insertion = np.append(row, np.minimum(edits[1:] + 1, edits[:-1] + (letters != ord(letter))))
        edits = np.minimum.accumulate(without_insertion - places) + places
    return float(1 - edits.min() / len(reference))
