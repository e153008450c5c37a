"""The perceptual index, the audit and the repair of a benchmark, each given a model by name."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mixlab.audits.leaks import Audit, audit_questions
from mixlab.audits.perceptual_index import Probe, Unordered, check_probe, measure
from mixlab.audits.repair import blind_filter, blind_votes, choose_distractors, load_pools
from mixlab.io.errors import InputError
from mixlab.io.files import PathLike
from mixlab.models.loading import model_revision
from mixlab.models.text_probe import DEFAULT_PROBE, TextProbe
from mixlab.questions.loading import as_questions
from mixlab.stats.bootstrap import Bootstrap
from mixlab.stats.comparisons import compare

Model = str | Path | Probe


def as_probe(model: Model) -> Probe:
    """Accept a model's id or folder wherever a probe is wanted."""
    return TextProbe(str(model)) if isinstance(model, str | Path) else model


def model_name(model: Model) -> str:
    """What a model or a probe is called in tables."""
    return str(model if isinstance(model, str | Path) else getattr(model, "model", getattr(model, "__name__", "probe")))


@functools.lru_cache(maxsize=1)
def _checked_probe(model: str, variant: str, _revision: str) -> Probe:
    """Keep the last model, so that a loop over questions loads and checks it once."""
    probe = TextProbe(model)
    check_probe(probe, model, variant=variant)
    return probe


def perceptual_index(
    question: str,
    correct: str,
    distractors: Sequence[str],
    *,
    model: Model = DEFAULT_PROBE,
    variant: str = "letters",
    options_shown: int | None = None,
    repeats: int = 1,
    seed: int = 0,
) -> float:
    """How much a text-only model prefers the wrong options. A low index means that the question needs no audio.

    Parameters
    ----------
    question, correct, distractors : str, str and sequence of str
        The question, its key and its wrong options, in any order.
    model : str or callable
        A causal or encoder-decoder model's id or folder, which is first checked on questions that text alone
        answers; or a probe such as a `TextProbe`, which is taken as it is.
    variant : {"letters", "text-sum", "text-mean"}
        ``"letters"`` is Zang et al.'s index, from 0 to 1: one minus the normalised probability of the right letter,
        averaged over rotations. Four equally likely options give 0.75. The others are the chapter's odds of the
        distractors' texts against the key's, from summed or per-token log-probabilities; four equal options give 3.
    options_shown : int, optional
        Show at most this many options at once, leaving each distractor out in turn.
    repeats, seed : int
        How often the rotations are made, each time from a new shuffle, and the seed of the shuffles.
    """
    probe = _checked_probe(str(model), variant, model_revision(str(model))) if isinstance(model, str | Path) else model
    texts = [question, correct, *distractors] if isinstance(distractors, Iterable) else [distractors]
    if not all(isinstance(text, str) for text in texts) or not correct.strip():
        raise InputError("the question, the correct answer and each distractor must be text, and the answer not empty")
    item = Unordered(question, correct, distractors)
    row = measure([item], probe, variant=variant, options_shown=options_shown, repeats=repeats, seed=seed)[0]
    return float(row["perceptual_index"])


def audit(
    questions: PathLike | pd.DataFrame,
    *,
    model: Model | None = DEFAULT_PROBE,
    variant: str = "letters",
    options_shown: int | None = None,
    repeats: int = 1,
    seed: int = 0,
    bootstrap: Bootstrap | None = None,
) -> Audit:
    """Find how far above chance one gets without audio, and on which questions.

    Parameters
    ----------
    questions : path-like or DataFrame
        A benchmark's file, or a table from `load_questions`.
    model : str, callable or None
        As for `perceptual_index`, and always checked. With None only the baselines that need no model run.
    variant, options_shown, repeats, seed
        As for `perceptual_index`. The seed also deals the classifier's folds.
    bootstrap : Bootstrap, optional
        How the intervals are drawn. Questions about one clip are resampled together.

    Returns
    -------
    Audit
        ``items``, ``methods``, ``verdict`` and ``leakiest()``.
    """
    table = as_questions(questions)
    probe, name = (None, "") if model is None else (as_probe(model), model_name(model))
    result = audit_questions(
        table,
        probe,
        name,
        variant=variant,
        options_shown=options_shown,
        repeats=repeats,
        seed=seed,
        bootstrap=bootstrap,
    )
    if isinstance(probe, TextProbe):
        result.settings.update(revision=probe.identity["revision"], dtype=probe.dtype, batch_size=probe.batch_size)
    return result


@dataclass(frozen=True)
class Repair:
    """What `repair` returns.

    Attributes
    ----------
    questions : DataFrame
        The repaired question table, for `write_questions`.
    dropped : list of str
        The ids that the blind filter removed.
    effect : DataFrame
        For each method, its accuracy above chance ``before`` and ``after``, and the paired ``difference``
        with ``low`` and ``high``. ``role`` marks the model that chose, whose own gain is flattered.
    """

    questions: pd.DataFrame
    dropped: list[str]
    effect: pd.DataFrame


def repair(
    questions: PathLike | pd.DataFrame,
    pools: PathLike | Mapping[str, Sequence[str]] | None = None,
    *,
    model: Model = DEFAULT_PROBE,
    measure_with: Model,
    filter_with: Sequence[Model] = (),
    threshold: int | None = None,
    n_distractors: int | None = None,
    seed: int = 0,
    bootstrap: Bootstrap | None = None,
) -> Repair:
    """Choose new distractors, drop what blind models still solve, and measure the result with another model.

    Nothing here hears the audio, so a chosen distractor may be true of the clip. Listen before publishing.

    Parameters
    ----------
    questions : path-like or DataFrame
        A benchmark's file, or a table from `load_questions`.
    pools : path-like or mapping, optional
        Candidate distractors by question id, such as RUL-MuChoMusic's ``distractors.json`` or the result of
        `write_candidates`. Without them the options stay.
    model, measure_with : str or callable
        The text model that chooses, and the one that measures, which must take no part in the repair.
    filter_with, threshold
        The models of the blind filter, and how many must solve a question for it to go; see `blind_filter`.
    n_distractors : int, optional
        By default as many as each question has.
    seed, bootstrap
        The seed of every shuffle, and how the intervals are drawn.
    """
    before = as_questions(questions)
    filters = [filter_with] if isinstance(filter_with, str) else list(filter_with)
    if pools is None and not filters:
        raise InputError("a repair needs candidate distractors, models for the blind filter, or both")
    check_roles(measure_with, filters if pools is None else [model, *filters])
    after, effects = before, []
    chooser = None if pools is None else as_probe(model)
    if pools is not None and chooser is not None:
        candidates = pools if isinstance(pools, Mapping) else load_pools(pools)
        check_probe(chooser, model_name(model))
        after = choose_distractors(before, candidates, chooser, n_distractors=n_distractors, seed=seed)
    if filters:
        votes = [_checked_votes(after, other, seed) for other in filters]
        after = blind_filter(after, pd.concat(votes, axis=1), threshold=threshold)
        if not (after["answer"] >= 0).any():
            raise InputError("the blind filter dropped every question; raise its threshold")
    if chooser is not None:
        own = _effect(before, after, chooser, model_name(model), seed, bootstrap)
        effects.append(own[own["role"] == "measured"].assign(role="chose"))
        del chooser  # two large models may not fit in memory together
    effects.insert(0, _effect(before, after, as_probe(measure_with), model_name(measure_with), seed, bootstrap))
    dropped = before["id"][~before["id"].isin(after["id"])].tolist()
    return Repair(after, dropped, pd.concat(effects, ignore_index=True))


def check_roles(measure_with: Model, others: Sequence[Model]) -> None:
    """Refuse to measure a repair with a model that made it."""
    if any(_is_same(measure_with, other) for other in others):
        raise InputError(
            f"{model_name(measure_with)} takes part in the repair, and would flatter it; measure with another"
        )


def _is_same(one: Model, other: Model) -> bool:
    named = all(isinstance(model, str | Path | TextProbe) for model in (one, other))
    return one is other or (named and Path(model_name(one)).resolve() == Path(model_name(other)).resolve())


def _checked_votes(questions: pd.DataFrame, model: Model, seed: int) -> pd.DataFrame:
    probe = as_probe(model)
    check_probe(probe, model_name(model))
    return blind_votes(questions, {model_name(model): probe}, seed=seed)


def _effect(
    before: pd.DataFrame, after: pd.DataFrame, probe: Probe, name: str, seed: int, bootstrap: Bootstrap | None
) -> pd.DataFrame:
    scores = pd.concat(
        audit_questions(table, probe, name, seed=seed, bootstrap=Bootstrap(resamples=0)).scores.assign(condition=label)
        for label, table in (("before", before), ("after", after))
    )
    table = compare(
        scores[scores["metric"] == "above_chance"], between="condition", baseline="before", bootstrap=bootstrap
    )
    table = table.rename(columns={"system": "method", "score_a": "after", "score_b": "before"})
    table["role"] = ["measured" if method == name else "baseline" for method in table["method"]]
    return table[["method", "role", "before", "after", "difference", "low", "high"]]
