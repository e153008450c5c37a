"""Ways to answer a benchmark with no audio and no language model."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mixlab.io.cells import LETTERS
from mixlab.questions.table import plain, right_options, shuffled

BASELINES = {
    "first_option": "first option",
    "longest_option": "longest option",
    "typical_option": "most typical option",
    "options_classifier": "options-only classifier",
}
N_FOLDS = 5
MIN_CLASSIFIER_GROUPS = 20

_NUMBER = re.compile(r"-?\d{1,15}(?:\.\d{1,15})?")


def blind_baselines(questions: pd.DataFrame, *, seed: int = 0) -> pd.DataFrame:
    """Each baseline's credit, from 0 to 1, on each question. Options that tie share it.

    ``first_option`` is NaN where the order is mixlab's own, ``options_classifier`` where there is too little to
    learn from, and all are NaN for a question without a key.
    """
    options = questions["options"].tolist()
    right = [right_options(own, answer) for own, answer in zip(options, questions["answer"], strict=True)]
    preferences = {
        "first_option": [-np.arange(len(own)) for own in options],
        "longest_option": [_lengths(own) for own in options],
        "typical_option": [_typicality(own) for own in options],
        "options_classifier": _cross_validated(questions, right, seed),
    }
    credit = pd.DataFrame({name: map(_credit, scores, right) for name, scores in preferences.items()}, dtype=float)
    return credit.assign(first_option=credit["first_option"].mask(questions["shuffled"].to_numpy()))


def _credit(scores: np.ndarray, right: list[int]) -> float:
    if not right or np.isnan(scores).any():
        return np.nan
    best = scores >= scores.max() - 1e-9
    return float(best[right].sum() / best.sum())


def _lengths(options: Sequence[str]) -> np.ndarray:
    return np.array([len(option.strip()) for option in options], dtype=float)


def _typicality(options: Sequence[str]) -> np.ndarray:
    """Mean overlap (Jaccard, of character trigrams) with the other options: distractors are often edits of the key."""
    padded = [f" {plain(option).casefold()} " for option in options]
    grams = [{text[i : i + 3] for i in range(max(len(text) - 2, 1))} for text in padded]
    totals = np.array([sum(len(one & other) / len(one | other) for other in grams) for one in grams])
    return (totals - 1) / max(len(options) - 1, 1)


def _features(options: Sequence[str], is_shuffled: bool) -> list[dict[str, float]]:
    """What can be seen of each option beside its neighbours, without the question."""
    lengths, typicality = np.log1p(_lengths(options)), _typicality(options)
    numbers = [float(found[0]) for option in options if (found := _NUMBER.search(option))]
    rows = []
    for position, option in enumerate(options):
        words = set(re.findall(r"\w+", option.casefold()))
        row = {f"word {word}": len(words) ** -0.5 for word in words}
        row |= {"length": lengths[position] - lengths.mean(), "typical": typicality[position] - typicality.mean()}
        row |= {"longest": lengths[position] == lengths.max(), "shortest": lengths[position] == lengths.min()}
        row[f"one of {len(options)}"] = 1
        if not is_shuffled:
            row[f"letter {LETTERS[position]}"] = 1
        if len(numbers) == len(options):
            row |= {"smallest": numbers[position] == min(numbers), "largest": numbers[position] == max(numbers)}
        rows.append({name: float(value) for name, value in row.items()})
    return rows


def _cross_validated(questions: pd.DataFrame, right: list[list[int]], seed: int) -> list[np.ndarray]:
    """Each option's score under a logistic regression that saw no question about the same clip."""
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.linear_model import LogisticRegression
    from threadpoolctl import threadpool_limits

    sizes = questions["options"].map(len).to_numpy()
    scores = np.full(sizes.sum(), np.nan)
    clips = shuffled(list(set(questions["clip"][questions["answer"] >= 0])), "folds", seed)
    if len(clips) >= MIN_CLASSIFIER_GROUPS:
        fold_of = {clip: rank % N_FOLDS for rank, clip in enumerate(clips)}
        folds = np.repeat([fold_of.get(clip, -1) for clip in questions["clip"]], sizes)
        is_keyed = np.repeat(questions["answer"].to_numpy() >= 0, sizes)
        labels = np.array([i in own for own, size in zip(right, sizes, strict=True) for i in range(size)])
        rows = [row for own in map(_features, questions["options"], questions["shuffled"]) for row in own]
        features = DictVectorizer().fit_transform(rows)
        with threadpool_limits(1):
            for fold in range(N_FOLDS):
                train = is_keyed & (folds != fold)
                if not labels[train].all():
                    model = LogisticRegression(max_iter=1_000).fit(features[train], labels[train])
                    scores[folds == fold] = model.decision_function(features[folds == fold])
    return np.split(scores, np.cumsum(sizes)[:-1])
