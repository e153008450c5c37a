"""Accuracy on a multiple-choice benchmark, with what is needed to judge it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mixlab._version import __version__
from mixlab.choice import records as catalog
from mixlab.choice.baselines import deaf_systems
from mixlab.choice.choices import Reading, explain_choice
from mixlab.choice.differences import warn_of_letters
from mixlab.choice.loading import as_questions
from mixlab.choice.replies import REPLY_COLUMNS, Replies, pair_replies, read_replies
from mixlab.choice.second_reader import HOW, SecondReader, name_of, with_second_reading
from mixlab.choice.table import category_columns, chance, plain, right_options, with_one_spelling
from mixlab.io.cells import LETTERS
from mixlab.io.errors import InputError, require_choice, some_ids, warn
from mixlab.io.files import PathLike
from mixlab.io.progress import progress
from mixlab.stats.bootstrap import Bootstrap
from mixlab.stats.comparisons import compare
from mixlab.stats.deaf import FITTED_NOTE, against_deaf
from mixlab.stats.summary import score_rows, summarize

FORMAT_VERSION = 1
RULES = ("tolerant", "official", *catalog.RULES)
MAX_CATEGORY_VALUES = 200  # a column with more is an identifier, and gets no breakdown

_RUN = ["system", "condition"]
_DeafSystems = list[tuple[pd.DataFrame, pd.DataFrame]]  # score tables, each with its candidates


@dataclass(frozen=True)
class Grades:
    """What `grade` returns. Shares run from 0 to 1.

    Attributes
    ----------
    summary : DataFrame
        A row per system and condition: ``n`` questions, ``n_replies`` owed, ``n_unparsed``, ``n_missing``,
        ``n_incomplete`` (recorded as cut off, empty, failed or refused), and
        ``accuracy``, ``chance``, ``above_chance`` and ``instruction_following``, each with ``_low`` and ``_high``.
        ``deaf`` is the accuracy of the best system that hears nothing, with the other columns of docs/deaf.md.
        Where options were rotated, also ``consistency``, ``circular_accuracy`` and ``circular_deaf``.
    items : DataFrame
        A row per reply: the question as shown, ``reply``, ``choice`` (-1 for none), ``how``, ``status``, ``correct``.
    scores : DataFrame
        The score table, a row per question and metric, for `summarize`, `compare` and `rank`.
    breakdowns : DataFrame
        ``accuracy``, ``chance`` and ``deaf`` by ``category`` and ``value``.
    positions : DataFrame
        For each letter, how often it is ``chosen`` and ``keyed`` among parsed replies, and their difference, ``bias``.
    comparisons : DataFrame
        Paired differences in accuracy between systems, and between the conditions of a system.
    settings : dict
        The rule, the columns read, the questions excluded and the bootstrap.
    """

    summary: pd.DataFrame
    items: pd.DataFrame
    scores: pd.DataFrame
    breakdowns: pd.DataFrame
    positions: pd.DataFrame
    comparisons: pd.DataFrame
    settings: dict[str, Any]

    def to_dict(self) -> dict[str, Any]:
        """What ``mixlab grade`` writes. The figures of a lone system also stand at the top level."""
        systems = []
        for row in self.summary.to_dict("records"):
            metrics = [name.removesuffix("_low") for name in row if name.endswith("_low")]
            row["intervals"] = {name: [row.pop(f"{name}_low"), row.pop(f"{name}_high")] for name in metrics}
            for name, table in (("breakdowns", self.breakdowns), ("positions", self.positions)):
                own = table[(table["system"] == row["system"]) & (table["condition"] == row["condition"])]
                row[name] = own.drop(columns=_RUN).to_dict("records")
            systems.append(row)
        return {
            **{"format_version": FORMAT_VERSION, "mixlab": __version__, "deaf_note": FITTED_NOTE},
            **(systems[0] if len(systems) == 1 else {}),
            **{**self.settings, "systems": systems, "comparisons": self.comparisons.to_dict("records")},
        }

    def _repr_html_(self) -> str:
        return str(self.summary.to_html(index=False, float_format="{:.3f}".format))


def grade(
    replies: Replies,
    questions: PathLike | pd.DataFrame | None = None,
    *,
    rule: str = "tolerant",
    reply_columns: Mapping[str, str] | None = None,
    exclude_unkeyed: bool = False,
    second_reader: SecondReader | None = None,
    bootstrap: Bootstrap | None = None,
) -> Grades:
    """Grade replies to multiple-choice questions. Unreadable and missing replies count as wrong.

    Parameters
    ----------
    replies : path-like, list of them, mapping or DataFrame
        Files or folders of replies, a mapping from system names to these, or a table. A row has ``id`` and ``reply``,
        and may have ``system``, ``condition``, ``trial`` and the ``options`` in the order shown.
    questions : path-like or DataFrame, optional
        The benchmark. Not needed where the rows carry their own questions and keys.
    rule : str
        ``"tolerant"`` is `read_choice`. ``"official"`` is the benchmark's own rule; ``"mmau"``, ``"mmar"``,
        ``"muchomusic"``, ``"rul-muchomusic"`` and ``"sonicbench"`` name one for any questions.
    reply_columns : mapping, optional
        Other names for the columns of the replies, such as ``{"reply": "model_prediction"}``.
    exclude_unkeyed : bool
        Leave out, and count, questions whose key is missing or not among the options. Otherwise they are wrong.
    second_reader : callable, str or System, optional
        Reads the replies in which mixlab finds no option or several: a function like `read_choice`, or a chat model
        by name or from `load_model`. ``n_second_read`` counts its readings, and ``accuracy_by_rules`` leaves them out.
    bootstrap : Bootstrap, optional
        How the intervals are drawn. Questions about one clip are resampled together.
    """
    require_choice("the rule", rule, RULES)
    bootstrap = bootstrap or Bootstrap()
    questions = None if questions is None else as_questions(questions)
    read = read_replies(replies, columns=reply_columns, prefer_extracted=rule != "tolerant")
    items, categories, unkeyed = graded_items(
        read, questions, rule, exclude_unkeyed=exclude_unkeyed, second_reader=second_reader
    )
    settings = {
        **{"rule": rule, "reply_columns": sorted({reply["column"] for reply in read}), "unkeyed": unkeyed},
        **{"n_excluded": len(unkeyed) if exclude_unkeyed else 0, "bootstrap": asdict(bootstrap)},
    }
    if second_reader is not None:
        settings["second_reader"] = name_of(second_reader)
    return grades_of(items, categories, settings, bootstrap)


def grades_of(items: pd.DataFrame, categories: list[str], settings: dict[str, Any], bootstrap: Bootstrap) -> Grades:
    """The tables of `grade`, from `graded_items`."""
    scores = _scores(items, categories)
    deaf = _deaf_systems(items, scores, bootstrap.seed)
    breakdowns = _breakdowns(scores, categories, deaf, bootstrap)
    tables = breakdowns, _positions(items, bootstrap), _comparisons(scores, bootstrap)
    return Grades(_with_deaf(_summary(items, scores, bootstrap), deaf, bootstrap), items, scores, *tables, settings)


def graded_items(
    read: list[dict[str, Any]],
    questions: pd.DataFrame | None,
    rule: str,
    *,
    exclude_unkeyed: bool = False,
    second_reader: SecondReader | None = None,
) -> tuple[pd.DataFrame, list[str], list[str]]:
    """``Grades.items`` for what `read_replies` gave, with its category columns and the ids that have no key."""
    if second_reader is not None and rule != "tolerant":
        raise InputError("an official rule allows no second reader; use the default rule")
    paired = pair_replies(read, questions, own_keys=rule != "tolerant")
    items = pd.DataFrame(paired, dtype=object).drop(columns="caption", errors="ignore")
    unkeyed = list(dict.fromkeys(items["id"][items["answer"] < 0])) if len(items) else []
    if items.empty or len(unkeyed) == items["id"].nunique():
        raise InputError("no multiple-choice question has a usable key, so there is nothing to grade")
    if exclude_unkeyed:
        items = items[~items["id"].isin(unkeyed)].reset_index(drop=True)
    elif unkeyed and questions is None:
        warn(f"{len(unkeyed)} question(s) have no usable key and count as wrong: {some_ids(unkeyed)}")
    categories = [name for name in category_columns(items) if name not in REPLY_COLUMNS]
    items = with_one_spelling(items, categories)
    _warn_of_endings(items)
    items = read_choices(items, rule)
    warn_of_letters(items)
    if second_reader is not None:
        items = with_second_reading(items, second_reader)
    return items, categories, unkeyed


def _warn_of_endings(items: pd.DataFrame) -> None:
    for (system, condition), own in items.dropna(subset="ending").groupby(_RUN, sort=False):
        counts = ", ".join(f"{n} {ending}" for ending, n in own["ending"].value_counts().sort_index().items())
        warn(
            f"{system} ({condition}): some replies did not end well ({counts}). One that was cut off is read as far "
            f"as it goes, and the others count as wrong: {some_ids(list(dict.fromkeys(own['id'])))}"
        )


def read_choices(items: pd.DataFrame, rule: str) -> pd.DataFrame:
    """Add what each reply chose under a rule: ``choice``, ``how``, ``status``, ``correct`` and ``chance``."""
    names = {name: name if rule == "official" else rule for name in items["benchmark"].unique()}
    rules = {} if rule == "tolerant" else {key: catalog.official_rule(name) for key, name in names.items()}
    rows = []
    columns = items[["reply", "options", "answer", "answer_text", "benchmark"]]
    for reply, options, answer, key, benchmark in progress(columns.to_numpy(), "Reading replies", unit="reply"):
        if reply is None:
            reading = Reading(None, "missing")
        elif rules:
            reading = Reading(rules[benchmark](reply, options, key), names[benchmark])
        else:
            reading = explain_choice(reply, options)
        status = "missing" if reply is None else "unparsed" if reading.choice is None else "parsed"
        choice = -1 if reading.choice is None else reading.choice
        rows.append((choice, reading.how, status, choice in right_options(options, answer), chance(options, answer)))
    items = items.join(pd.DataFrame(rows, columns=["choice", "how", "status", "correct", "chance"]))
    items = items.astype({"answer": int, "shuffled": bool})
    by_letter = (
        items["shuffled"] & (items["status"] == "parsed") & ~items["how"].isin(["text", "mention", "mmau", "mmar"])
    )
    if by_letter.any():
        warn(
            f"{by_letter.sum()} replies may choose by letter, but the question file has no order of options and the "
            "replies give none. They are read against the order of load_questions; if the model saw another, "
            "add an options column to the replies"
        )
    return items


def _scores(items: pd.DataFrame, categories: list[str]) -> pd.DataFrame:
    """One row per question and metric, so that a question weighs the same however often it was asked."""
    pairs = zip(items["options"], items["choice"], strict=True)
    chosen = [plain(options[choice]) if choice >= 0 else None for options, choice in pairs]
    passes = items.assign(parsed=items["choice"] >= 0, chosen=chosen, order=pd.factorize(items["options"])[0])
    groups = passes.groupby([*_RUN, "id"], sort=False)
    means = groups[["correct", "chance", "parsed"]].mean().reset_index(drop=True)
    metrics = {
        "accuracy": means["correct"],
        "chance": means["chance"],
        "above_chance": means["correct"] - means["chance"],
        "instruction_following": means["parsed"],
    }
    if (items["how"] == HOW).any():
        by_rules = (items["correct"] & (items["how"] != HOW)).groupby(groups.ngroup())
        metrics["accuracy_by_rules"] = by_rules.mean()
    first = groups.head(1).reset_index(drop=True)
    distinct = groups[["order", "chosen"]].nunique().reset_index(drop=True)
    is_rotated = distinct["order"].groupby([first[name] for name in _RUN]).transform("max") > 1
    if is_rotated.any():
        metrics["consistency"] = ((distinct["chosen"] == 1) & (means["parsed"] == 1)).astype(float).where(is_rotated)
        metrics["circular_accuracy"] = (means["correct"] == 1).astype(float).where(is_rotated)
    return score_rows(first, metrics, categories)


def _summary(items: pd.DataFrame, scores: pd.DataFrame, bootstrap: Bootstrap) -> pd.DataFrame:
    flags = items.assign(unparsed=items["status"] == "unparsed", missing=items["status"] == "missing")
    flags["second_read"] = items["how"] == HOW
    summary = flags.groupby(_RUN, sort=False).agg(
        n=("id", "nunique"),
        n_clips=("clip", "nunique"),
        n_replies=("id", "size"),
        n_unparsed=("unparsed", "sum"),
        n_second_read=("second_read", "sum"),
        n_missing=("missing", "sum"),
        n_incomplete=("ending", "count"),
    )
    for metric, rows in summarize(scores, bootstrap=bootstrap).groupby("metric", sort=False):
        names = {"score": metric, "low": f"{metric}_low", "high": f"{metric}_high"}
        summary = summary.join(rows.set_index(_RUN)[list(names)].rename(columns=names))
    return summary.reset_index()


def _deaf_systems(items: pd.DataFrame, scores: pd.DataFrame, seed: int) -> _DeafSystems:
    """The scores of the runs that were shown the same options in the same order, beside their deaf systems."""
    questions: dict[frozenset[Any], pd.DataFrame] = {}
    runs_shown = defaultdict(list)
    for run, rows in items.groupby(_RUN, sort=False):
        shown = frozenset(zip(rows["id"], map(tuple, rows["options"]), rows["answer"], strict=True))
        questions.setdefault(shown, rows)
        runs_shown[shown].append(run)
    accuracy = scores[scores["metric"].isin(["accuracy", "circular_accuracy"])]
    run_of_row = pd.MultiIndex.from_frame(accuracy[_RUN])
    return [
        (accuracy[run_of_row.isin(runs)], deaf_systems(questions[shown], seed=seed))
        for shown, runs in runs_shown.items()
    ]


def _with_deaf(summary: pd.DataFrame, deaf: _DeafSystems, bootstrap: Bootstrap) -> pd.DataFrame:
    table = pd.concat([against_deaf(scores, candidates, bootstrap=bootstrap) for scores, candidates in deaf])
    summary = summary.merge(table[table["metric"] == "accuracy"].drop(columns="metric"), "left", _RUN)
    if "circular_accuracy" in summary:
        circular = table[table["metric"] == "circular_accuracy"].set_index(_RUN)
        summary = summary.join(circular[["deaf", "deaf_system"]].add_prefix("circular_"), on=_RUN)
    return summary


def _by_value(scores: pd.DataFrame, category: str) -> pd.DataFrame:
    rows = scores.explode(category)
    return rows[rows[category].notna() & (rows[category] != "")]


def _breakdowns(scores: pd.DataFrame, categories: list[str], deaf: _DeafSystems, bootstrap: Bootstrap) -> pd.DataFrame:
    """A question with several values of a category counts under each."""
    columns = [*_RUN, "category", "value", "n", "accuracy", "low", "high", "chance", "deaf", "deaf_system"]
    tables = []
    for category in categories:
        rows = _by_value(scores[scores["metric"].isin(["accuracy", "chance"])], category)
        if not 0 < rows[category].nunique() <= MAX_CATEGORY_VALUES:
            continue
        table = summarize(rows[rows["metric"] == "accuracy"], category, bootstrap=bootstrap)
        floor = summarize(rows[rows["metric"] == "chance"], category, bootstrap=Bootstrap(resamples=0))
        estimates_only = replace(bootstrap, resamples=0)
        parts = [
            against_deaf(_by_value(part, category), rivals, category, bootstrap=estimates_only) for part, rivals in deaf
        ]
        table = table.merge(pd.concat(parts), "left", [*_RUN, category, "metric"])
        table = table.rename(columns={category: "value", "score": "accuracy"})
        table = table.assign(category=category, n=table["denominator"].astype(int), chance=floor["score"])
        tables.append(table[columns].sort_values("value", kind="stable", key=lambda values: values.astype(str)))
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)


def _positions(items: pd.DataFrame, bootstrap: Bootstrap) -> pd.DataFrame:
    parsed = items[(items["choice"] >= 0) & (items["answer"] >= 0)]
    columns = [*_RUN, "letter", "chosen", "keyed", "accuracy_when_keyed", "bias", "low", "high"]
    tables = []
    for position in range(max(map(len, parsed["options"]), default=0)):
        chosen, keyed = (parsed[name] == position for name in ("choice", "answer"))
        bias = summarize(score_rows(parsed, {"bias": chosen.astype(int) - keyed}), bootstrap=bootstrap)
        shares = parsed[_RUN].assign(
            chosen=chosen, keyed=keyed, accuracy_when_keyed=np.where(keyed, parsed["correct"], np.nan)
        )
        table = bias.join(shares.groupby(_RUN).mean(), on=_RUN).assign(letter=LETTERS[position], bias=bias["score"])
        tables.append(table[columns])
    return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=columns)


def _comparisons(scores: pd.DataFrame, bootstrap: Bootstrap) -> pd.DataFrame:
    """Differences on the questions that all the compared runs were asked."""
    accuracy = scores[scores["metric"] == "accuracy"]
    tables = []
    for between, within in (_RUN, _RUN[::-1]):
        for label, rows in accuracy.groupby(within, sort=False):
            if (n_runs := rows[between].nunique()) < 2:
                continue
            shared = rows[rows.groupby("item")[between].transform("size") == n_runs]
            n_shared = len(shared) // n_runs
            if len(shared) < len(rows):
                warn(f"the {between}s were asked different questions; they are compared on the {n_shared} they share")
            if n_shared:
                table = compare(shared, between=between, bootstrap=bootstrap).loc[:, "a":]
                tables.append(table.assign(between=between, within=label, n=n_shared))
    empty = pd.DataFrame(columns=["a", "b", "difference", "low", "high", "p", "p_holm", "between", "within", "n"])
    return pd.concat(tables, ignore_index=True) if tables else empty
