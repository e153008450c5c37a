"""A mixed model of ratings, with crossed listeners and items, and its pairwise contrasts."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, optimize, sparse
from scipy.special import stdtr, stdtrit

from mixlab.io.errors import InputError, warn
from mixlab.stats.comparisons import holm

# statsmodels holds crossed effects in dense matrices, and its time grows with the cube of their number.
MAX_RANDOM_EFFECTS = 2_000
MAX_DESIGN_CELLS = 30_000_000
MAX_CONDITIONS = 200
CONTRAST_COLUMNS = (
    "a",
    "b",
    "difference",
    "low",
    "high",
    "standard_error",
    "df",
    "p",
    "p_holm",
    "model_standard_error",
)
_LOG_RATIO_LIMIT = 12.0
_MAX_SEARCHES = 3
_TERMS = ("listener", "item", "item:condition", "listener:condition", "listener:item")


def fit_rating_model(ratings: pd.DataFrame, confidence: float = 0.95) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Fit ``rating ~ condition`` by REML, and return its contrasts and its variance components.

    Listeners, items and their interactions with each other and with the condition are random effects. Without the
    interactions, a condition that suits these few listeners or items would seem better in general.
    """
    codes, conditions = pd.factorize(ratings["condition"])
    if len(conditions) > MAX_CONDITIONS:
        raise InputError(f"{len(conditions):,} conditions are past the model's limit of {MAX_CONDITIONS}")
    unit = ratings["rating"].std()  # the optimiser's tolerances suit values near 1
    values, design = ratings["rating"].to_numpy() / unit, np.eye(len(conditions))[codes]
    terms = _random_terms(ratings)
    variances, residual = _reml(values, design, terms)
    weights, covariance = _generalised_least_squares(design, terms, variances, residual)
    means = weights.T @ values
    a, b = np.array(list(combinations(range(len(conditions)), 2))).T
    covariances = [covariance, *_clustered_covariances(ratings, codes, weights * (values - means[codes])[:, None])]
    model_error, *clustered = (
        unit * np.sqrt(np.maximum(matrix[a, a] + matrix[b, b] - 2 * matrix[a, b], 0)) for matrix in covariances
    )
    # The model gives all conditions one variance, which is too much for a hidden reference and too little for an
    # erratic system. Its own error serves only where a pair's ratings show no spread at all.
    error = np.max(clustered, axis=0)
    error = np.where(error > 1e-4 * model_error, error, model_error)
    difference, freedom = unit * (means[a] - means[b]), _degrees_of_freedom(ratings, codes, a, b)
    margin, p = stdtrit(freedom, (1 + confidence) / 2) * error, 2 * stdtr(freedom, -np.abs(difference) / error)
    contrasts = pd.DataFrame({"a": conditions[a], "b": conditions[b], "difference": difference})
    contrasts = contrasts.assign(low=difference - margin, high=difference + margin, standard_error=error, df=freedom)
    contrasts = contrasts.assign(p=p, p_holm=np.nan, model_standard_error=model_error)
    if (tested := ~np.isnan(p)).any():
        contrasts.loc[tested, "p_holm"] = holm(np.asarray(p[tested]))
    components = pd.DataFrame({"term": [*terms, "residual"], "variance": unit**2 * np.r_[variances, residual]})
    return contrasts, components


def _random_terms(ratings: pd.DataFrame) -> dict[str, np.ndarray]:
    """Each term's level for every rating, without the terms that the design cannot tell from another."""
    seen = [np.arange(len(ratings)), pd.factorize(ratings["condition"])[0], np.zeros(len(ratings), dtype=int)]
    terms, too_large = {}, []
    room = min(MAX_RANDOM_EFFECTS, MAX_DESIGN_CELLS // len(ratings))
    for name in _TERMS:
        levels = ratings.groupby(name.split(":"), sort=False).ngroup().to_numpy()
        if any(np.array_equal(levels, other) for other in seen):
            continue
        seen.append(levels)
        if levels.max() < room:
            terms[name], room = levels, room - levels.max() - 1
        else:
            too_large.append(name)
    if too_large:
        warn(
            f"the mixed model leaves out {', '.join(too_large)}, which would take it past its size limit; "
            "the contrasts' clustered errors still allow for them"
        )
    return terms


def _indicators(levels: np.ndarray) -> Any:
    return sparse.csr_array((np.ones(len(levels)), (np.arange(len(levels)), levels)))


def _reml(values: np.ndarray, design: np.ndarray, terms: dict[str, np.ndarray]) -> tuple[np.ndarray, float]:
    from statsmodels.regression.mixed_linear_model import MixedLM, MixedLMParams, VCSpec

    spread = values - design @ (design.T @ values / design.sum(axis=0))
    if not terms:
        return np.zeros(0), float(spread @ spread / (len(values) - design.shape[1]))
    matrices = [_indicators(levels).toarray() for levels in terms.values()]
    labels = [[list(map(str, range(matrix.shape[1])))] for matrix in matrices]
    model = MixedLM(
        values, design, np.zeros(len(values)), exog_vc=VCSpec(list(terms), labels, [[matrix] for matrix in matrices])
    )
    model.reml, model.cov_pen, model.fe_pen = True, None, None  # as MixedLM.fit sets them
    no_covariance = np.zeros((0, 0))

    def deviance(logs: np.ndarray) -> tuple[float, np.ndarray]:
        ratios = np.exp(logs)
        fixed = model.get_fe_params(no_covariance, ratios)[0]
        params = MixedLMParams.from_components(fixed, no_covariance, vcomp=ratios)
        return -model.loglike(params, profile_fe=False), -model.score_full(params, calc_fe=False)[2] * ratios

    # MixedLM.fit can stop far from the optimum, or fail, when a variance nears zero. A bounded search over the
    # logarithms of the variances, relative to the residual's, does neither.
    bounds = [(-_LOG_RATIO_LIMIT, _LOG_RATIO_LIMIT)] * len(terms)
    start = np.zeros(len(terms))
    for _ in range(_MAX_SEARCHES):
        optimum = optimize.minimize(deviance, start, jac=True, bounds=bounds, options={"gtol": 1e-3})
        # Near zero the logarithm flattens the slope, which can hide that a variance wants to grow.
        start = np.maximum(optimum.x, np.log(0.01))
        slopes = np.where(optimum.x < start, np.minimum(optimum.jac, 0) * np.exp(start - optimum.x), optimum.jac)
        if np.abs(slopes[optimum.x < _LOG_RATIO_LIMIT]).max(initial=0) < 0.1:
            break
    else:
        raise InputError("the mixed model did not converge; leave it out with --no-model (mixed_model=False)")
    ratios = np.exp(optimum.x)
    residual = float(model.get_scale(model.get_fe_params(no_covariance, ratios)[0], no_covariance, ratios))
    return ratios * residual, residual


def _generalised_least_squares(
    design: np.ndarray, terms: dict[str, np.ndarray], variances: np.ndarray, residual: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each rating's weight in each condition's mean, and the means' covariance, by Woodbury's identity."""
    whitened = design
    if terms:
        parts = [
            _indicators(levels) * np.sqrt(v / residual) for levels, v in zip(terms.values(), variances, strict=True)
        ]
        effects = sparse.hstack(parts, format="csr")
        inner = (effects.T @ effects).toarray() + np.eye(effects.shape[1])
        whitened = design - effects @ linalg.cho_solve(linalg.cho_factor(inner), effects.T @ design)
    inverse = np.linalg.inv(design.T @ whitened)
    return whitened @ inverse, residual * inverse


def _clustered_covariances(ratings: pd.DataFrame, codes: np.ndarray, influence: np.ndarray) -> list[np.ndarray]:
    """Sandwich covariances clustered by listener, by item, and by both (Cameron, Gelbach and Miller's sum)."""
    parts = []
    for names in (["listener"], ["item"], ["listener", "item"]):
        clusters = ratings.groupby(names).ngroup()
        sizes = clusters.groupby(codes).nunique().to_numpy()  # each condition's mean uses up one of its clusters
        sums = _indicators(clusters.to_numpy()).T @ influence * np.sqrt(sizes / np.maximum(sizes - 1, 1))
        parts.append(sums.T @ sums)
    return [parts[0], parts[1], parts[0] + parts[1] - parts[2]]


def _degrees_of_freedom(ratings: pd.DataFrame, codes: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """One less than the listeners or the items of either condition, whichever are fewest. statsmodels uses infinity."""
    fewest = ratings.groupby(codes)[["listener", "item"]].nunique().min(axis=1).to_numpy()
    freedom = np.minimum(fewest[a], fewest[b]) - 1.0
    return np.where(freedom > 0, freedom, np.nan)
