"""Ways to answer a benchmark with no audio and no language model."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from mixlab.choice.table import chance, plain, right_options
from mixlab.io.cells import LETTERS
from mixlab.stats.deaf import N_FOLDS, fold_numbers
from mixlab.stats.summary import score_rows

BASELINES = {
    "first_option": "first option",
    "longest_option": "longest option",
    "typical_option": "most typical option",
    "options_classifier": "options-only classifier",
}
MIN_CLASSIFIER_GROUPS = 20

_NUMBER = re.compile(r"-?\d{1,15}(?:\.\d{1,15})?")


def deaf_systems(questions: pd.DataFrame, *, seed: int = 0) -> pd.DataFrame:
    """The ``accuracy`` of deaf systems on each question, as candidates for `against_deaf`.

    Where a system has nothing to go on it guesses, and earns a guess's expected credit. A question that was shown in
    several orders has a row for each. It gets their mean, and as ``circular_accuracy`` their least.
    """
    questions = questions.reset_index(drop=True)
    options, answers = questions["options"].tolist(), questions["answer"].tolist()
    right = list(map(right_options, options, answers))
    guess = pd.Series(map(chance, options, answers), dtype=float)
    blind = blind_baselines(questions, seed=seed)
    unfitted = {"a uniform guess": guess}
    for position in range(max(map(len, options))):
        is_right = pd.Series([position in keys for keys in right], dtype=float)
        unfitted[f"always {LETTERS[position]}"] = is_right.where(questions["options"].map(len) > position)
    unfitted |= {"the longest option": blind["longest_option"], "the most typical option": blind["typical_option"]}
    fitted = {
        "the options-only classifier": blind["options_classifier"],
        "the commonest key for each prompt": pd.Series(map(_credit, _key_counts(questions, seed), right), dtype=float),
    }
    tables = []
    for name, credit in (unfitted | fitted).items():
        if name == "a uniform guess" or not np.allclose(credit.fillna(guess), guess):
            credits = credit.fillna(guess).groupby(questions["id"], dropna=False)
            metrics = {"accuracy": credits.transform("mean")}
            if not questions["id"].is_unique:
                metrics["circular_accuracy"] = credits.transform("min")
            rows = score_rows(questions.assign(system=name, condition="original"), metrics)
            tables.append(
                rows.drop_duplicates(["item", "metric"]).assign(fitted=name in fitted, refitted=name in fitted)
            )
    return pd.concat(tables, ignore_index=True)


def blind_baselines(questions: pd.DataFrame, *, seed: int = 0) -> pd.DataFrame:
    """Each baseline's credit, from 0 to 1, on each question. Options that tie share it.

    ``first_option`` is NaN where the order is mixlab's own, ``options_classifier`` where there is too little to
    learn from, and all are NaN for a question without a key.
    """
    options = questions["options"].tolist()
    right = list(map(right_options, options, questions["answer"]))
    preferences = {
        "first_option": [-np.arange(len(shown)) for shown in options],
        "longest_option": list(map(_lengths, options)),
        "typical_option": list(map(_typicality, options)),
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
    numbers = [float(match[0]) for match in map(_NUMBER.search, options) if match]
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


def _wording(text: str) -> str:
    return plain(text).casefold()


def _key_counts(questions: pd.DataFrame, seed: int) -> list[np.ndarray]:
    """How often each option is the key of the same prompt about recordings of other folds.

    A prompt that those folds lack is looked up by its question alone.
    """
    folds = fold_numbers(questions["clip"], seed)
    wordings = questions["question"].map(_wording)
    options = [list(map(_wording, shown)) for shown in questions["options"]]
    counts: dict[Hashable, list[Counter[str]]] = defaultdict(lambda: [Counter() for _ in range(N_FOLDS)])
    for wording, shown, answer, fold in zip(wordings, options, questions["answer"], folds, strict=True):
        for prompt in ((wording, frozenset(shown)), wording) if answer >= 0 else ():
            for other_fold in set(range(N_FOLDS)) - {fold}:
                counts[prompt][other_fold][shown[answer]] += 1
    preferences = []
    for wording, shown, fold in zip(wordings, options, folds, strict=True):
        keys = counts[wording, frozenset(shown)][fold] or counts[wording][fold]
        preferences.append(np.array([keys[option] for option in shown], dtype=float))
    return preferences


def _linked_groups(questions: pd.DataFrame) -> np.ndarray:
    """Number the questions so that those which share a recording, a wording or a set of options share a number."""
    option_sets = questions["options"].map(lambda shown: frozenset(map(_wording, shown)))
    links = [questions["clip"], questions["question"].map(_wording), option_sets]
    positions = np.arange(len(questions))
    firsts = np.concatenate([pd.Series(positions).groupby(pd.factorize(link)[0]).transform("first") for link in links])
    graph = sparse.coo_array((np.ones(len(firsts)), (np.tile(positions, len(links)), firsts)), (len(positions),) * 2)
    components = connected_components(graph, directed=False)[1]
    return questions["id"].astype(str).groupby(components).transform("min").to_numpy()  # whatever the row order


def _cross_validated(questions: pd.DataFrame, right: list[list[int]], seed: int) -> list[np.ndarray]:
    """Each option's score under a logistic regression that saw no question linked to its own."""
    sizes = questions["options"].map(len).to_numpy()
    scores = np.full(sizes.sum(), np.nan)
    is_keyed = questions["answer"].to_numpy() >= 0
    groups = _linked_groups(questions)
    if len(set(groups[is_keyed])) < MIN_CLASSIFIER_GROUPS:  # a few templates link everything, and mark no twins
        groups = questions["clip"].to_numpy()
    if len(set(groups[is_keyed])) >= MIN_CLASSIFIER_GROUPS:
        from sklearn.feature_extraction import DictVectorizer
        from sklearn.linear_model import LogisticRegression
        from threadpoolctl import threadpool_limits

        folds = np.repeat(fold_numbers(groups, seed), sizes)
        labels = np.array([i in keys for keys, size in zip(right, sizes, strict=True) for i in range(size)])
        rows = [row for shown in map(_features, questions["options"], questions["shuffled"]) for row in shown]
        features = DictVectorizer().fit_transform(rows)
        with threadpool_limits(1):
            for fold in range(N_FOLDS):
                train = np.repeat(is_keyed, sizes) & (folds != fold)
                if labels[train].any() and not labels[train].all():
                    model = LogisticRegression(max_iter=1_000).fit(features[train], labels[train])
                    scores[folds == fold] = model.decision_function(features[folds == fold])
    return np.split(scores, np.cumsum(sizes)[:-1])
