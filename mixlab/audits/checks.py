"""The checks of a benchmark's health. Each returns findings: a status, and a sentence with the evidence."""

from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import chi2

from mixlab.audits.contamination import cutoff_gap, ngram_overlap
from mixlab.audits.leaks import MIN_VERDICT_CLIPS, Audit
from mixlab.audits.perceptual_index import MIN_CHECK_ACCURACY
from mixlab.choice import records as catalog
from mixlab.choice.choices import read_choice
from mixlab.choice.loading import question_problems
from mixlab.choice.table import plain, right_options
from mixlab.display.markup import format_score
from mixlab.io.cells import LETTERS
from mixlab.io.errors import InputError, some_ids
from mixlab.io.files import PathLike
from mixlab.result.result import Result
from mixlab.stats.agreement import grader_agreement
from mixlab.stats.bootstrap import Bootstrap
from mixlab.stats.comparisons import clusters_needed, holm

ALPHA = 0.05
MAX_MISREAD = 0.01  # of plain replies whose meaning is known
MIN_KAPPA = 0.8
MIN_OVERLAP = 0.5  # of a question's word runs


_VERDICT_STATUS = {"listens": "ok", "deaf": "problem", "undecided": "unclear"}
_PHRASINGS = ("{text}", "({letter}) {text}", "The answer is {text}.", "Answer: {letter}")


class Finding(NamedTuple):
    """One result of one check. The status is ``problem``, ``ok``, ``unclear`` or ``not run``."""

    check: str
    status: str
    finding: str


def _status(is_problem: object) -> str:
    return "problem" if is_problem else "ok"


def check_blind(audit: Audit) -> list[Finding]:
    """Blind baselines, and the perceptual index if a model took part."""
    status = "unclear" if audit.verdict.startswith("No verdict") else _status(audit.methods["leaks"].any())
    findings = [Finding("blind baselines", status, audit.verdict)]
    if (model := audit.settings["model"]) is None:
        return [*findings, Finding("perceptual index", "not run", "Needs a text-only model.")]
    index, row = audit.items["perceptual_index"].dropna(), audit.methods.set_index("method").loc[model]
    lowest = some_ids(list(audit.leakiest(3)["id"]))
    is_sound = audit.settings["check_accuracy"] >= MIN_CHECK_ACCURACY and status != "unclear"
    text = (
        f"Mean {index.mean():.3f} under {model}, where a guess gives {1 - row['chance']:.3f}; "
        f"{(index < 0.5).mean():.1%} of questions are below 0.5, the lowest being {lowest}."
    )
    return [*findings, Finding("perceptual index", _status(row["leaks"]) if is_sound else "unclear", text)]


def check_keys(questions: pd.DataFrame) -> list[Finding]:
    """A chi-squared test of the key's position, among the questions with each number of options."""
    rows = questions[(questions["answer"] >= 0) & ~questions["shuffled"]]
    if rows.empty:
        return [Finding("key balance", "not run", "The file gives the options no order.")]
    statistic, freedom = 0.0, 0
    for size, own in rows.groupby(rows["options"].map(len)):
        if (expected := len(own) / size) >= 5:
            statistic += ((np.bincount(own["answer"], minlength=size) - expected) ** 2 / expected).sum()
            freedom += size - 1
    shares = rows["answer"].value_counts(normalize=True).sort_index().head(6)
    text = "The key is " + ", ".join(f"{LETTERS[place]} in {share:.1%}" for place, share in shares.items())
    if not freedom:
        return [Finding("key balance", "unclear", f"{text}; too few questions to test.")]
    p = chi2.sf(statistic, freedom)
    return [Finding("key balance", _status(p < ALPHA), f"{text} (p = {p:.2g} against an even spread).")]


def check_duplicates(questions: pd.DataFrame) -> list[Finding]:
    """Faulty questions, and questions asked twice of one clip. The same text about another clip is no fault."""
    problems = question_problems(questions).groupby("problem", sort=False)["id"]
    faults = [f"{problem} in {len(ids)} ({some_ids(list(ids))})" for problem, ids in problems]
    texts = pd.DataFrame(
        {
            "question": questions["question"].map(plain).str.casefold(),
            "options": [frozenset(plain(option).casefold() for option in own) for own in questions["options"]],
            # Without audio paths a clip is only the question's own id, and a repeat cannot be told from a template.
            "clip": questions["clip"].where(questions["clip"] != questions["id"], ""),
        }
    )
    repeats = texts.duplicated()
    certain, doubtful = repeats & (texts["clip"] != ""), repeats & (texts["clip"] == "")
    shared = texts.duplicated(["question", "options"]) & ~repeats
    text = f"{certain.sum()} questions repeat another's text, options and clip"
    text += f" ({some_ids(list(questions['id'][certain]))})" * bool(certain.any())
    text += f"; {shared.sum()} repeat its text and options about another clip"
    text += f"; {doubtful.sum()} repeat them and name no clip ({some_ids(list(questions['id'][doubtful]))})" * bool(
        doubtful.any()
    )
    return [
        Finding("faulty questions", _status(faults), f"Found: {'; '.join(faults) or 'none'}."),
        Finding("duplicates", "problem" if certain.any() else "unclear" if doubtful.any() else "ok", text + "."),
    ]


def check_controls(result: Result | None) -> list[Finding]:
    """Each system's verdict, and its accuracy under every control that was run."""
    findings = []
    for row in result.summary.to_dict("records") if result else ():
        controls = [
            control
            for control in cast(Result, result).controls.to_dict("records")
            if control["system"] == row["system"]
        ]
        if row["swap"] or controls:
            text = " ".join([f"{row['system']}: {row['reason']}", *map(_under, controls)])
            findings.append(Finding("controls", _VERDICT_STATUS[row["verdict"]], text))
    needs = "Needs replies under the original audio and under swapped audio, or to questions that share a prompt."
    return findings or [Finding("controls", "not run", needs)]


def _under(control: Mapping[str, Any]) -> str:
    change = format_score(control["difference"], control["low"], control["high"], unit="points")
    return f"Under {control['condition']} it scores {control['score']:.1%}: {change}."


def check_grader(questions: pd.DataFrame, rule: str) -> list[Finding]:
    """Give each reading rule every option of every question in a few plain phrasings, and count its mistakes."""
    keyed = questions[questions["answer"] >= 0]
    benchmark = keyed["benchmark"].iloc[0]
    readers: dict[str, Any] = {"tolerant": lambda reply, options, _key: read_choice(reply, options)}
    for name in {benchmark, rule} & catalog.RULES.keys():
        readers[name] = catalog.official_rule(name)
    findings = []
    for name, read in sorted(readers.items()):
        outcomes = []
        for options, answer, key in keyed[["options", "answer", "answer_text"]].itertuples(index=False):
            right = right_options(options, answer)
            for place, option in enumerate(options):
                for phrasing in _PHRASINGS:
                    reply = phrasing.format(letter=LETTERS[place], text=option)
                    outcomes.append((phrasing, place in right, read(reply, options, key) in right))
        table = pd.DataFrame(outcomes, columns=["phrasing", "is_right", "credited"])
        refused = 1 - table[table["is_right"]].groupby("phrasing", sort=False)["credited"].mean()
        credited = table["credited"][~table["is_right"]].mean()
        worst = refused.idxmax().format(letter="B", text="piano")
        text = f"The {name} rule refuses {refused.mean():.1%} of right replies in four plain phrasings"
        text += f' ({refused.max():.1%} of those like "{worst}")' * bool(refused.max())
        is_faulty = max(refused.mean(), credited) > MAX_MISREAD
        findings.append(
            Finding("grader validity", _status(is_faulty), f"{text} and credits {credited:.1%} of wrong ones.")
        )
    return findings


def check_people(result: Result | None, people: pd.DataFrame | None, bootstrap: Bootstrap) -> list[Finding]:
    """Does the grading agree with people's? `people` has ``id``, ``correct`` and, for several runs, their names."""
    if result is None or people is None:
        return [Finding("agreement with people", "not run", "Needs replies, and people's marks of some of them.")]
    keys = [name for name in ("system", "condition", "id") if name in people]
    answers = result._in_full("agreement with people").joined.answers
    both = people.merge(answers[[*keys, "correct", "clip"]], on=keys, suffixes=("_people", ""))
    if len(both) != len(people) or both.duplicated(keys).any():
        raise InputError("each of the people's marks must name exactly one reply, by id, system and condition")
    table = grader_agreement(both["correct_people"], both["correct"], clusters=both["clip"], bootstrap=bootstrap)
    (_, accuracy, *_), (_, kappa, low, high, *_) = table.itertuples(index=False)
    text = f"On {len(both):,} replies, accuracy {accuracy:.1%} and kappa {format_score(kappa, low, high, digits=2)}."
    return [Finding("agreement with people", "unclear" if np.isnan(kappa) else _status(kappa < MIN_KAPPA), text)]


def check_corpus(questions: pd.DataFrame, corpus: PathLike | None) -> list[Finding]:
    """Questions of which at least half stands in the corpus."""
    if corpus is None:
        return [Finding("contamination: overlap", "not run", "Needs a corpus.")]
    table = ngram_overlap(questions, corpus).dropna(subset="overlap")
    found = table["id"][table["overlap"] >= MIN_OVERLAP]
    text = f"{len(found):,} of the {len(table):,} questions long enough to search for have half of their 8-word runs "
    text += "in the corpus" + f" ({some_ids(list(found))})" * bool(len(found))
    return [Finding("contamination: overlap", _status(len(found)) if len(table) else "unclear", text + ".")]


def check_cutoff(result: Result | None, dates: Mapping[str, Any], cutoff: Any, bootstrap: Bootstrap) -> list[Finding]:
    """Is a system better on what was published before its cut-off?"""
    if result is None or cutoff is None:
        return [Finding("contamination: cut-off", "not run", "Needs replies, the questions' dates and a cut-off.")]
    scores = result.scores.query("metric == 'accuracy'")
    table = cutoff_gap(scores, dates, cutoff, bootstrap=bootstrap)
    return [
        Finding(
            "contamination: cut-off",
            _status(row["difference"] > 0 and p < ALPHA) if row["n_clusters"] >= MIN_VERDICT_CLIPS else "unclear",
            f"{row['system']} scores {row['before']:.1%} on {row['n_before']:,} earlier questions and "
            f"{row['after']:.1%} on {row['n_after']:,} later: "
            f"{format_score(row['difference'], row['low'], row['high'], unit='points')}.",
        )
        for row, p in zip(table.to_dict("records"), holm(table["p"].fillna(1).to_numpy()), strict=True)
    ]


def order_finding(result: Mapping[str, Any], model: str, has_control: bool) -> Finding:
    """One of the two order tests, which share the level between them."""
    text = (
        f"{model} prefers the published order of {result['order']} to {result['preferred']:.0%} of shuffles "
        f"(chance 50%, n = {result['n']}, p = {result['p']:.2g})."
    )
    if result["p"] < ALPHA / 2 and not has_control:
        return Finding("contamination: order", "unclear", f"{text} The order may just be natural; add a control model.")
    return Finding("contamination: order", _status(result["p"] < ALPHA / 2), text)


def check_power(questions: pd.DataFrame, result: Result | None, difference: float) -> list[Finding]:
    """The gap in accuracy that this many clips detect four times in five."""
    sizes = questions["clip"][questions["answer"] >= 0].value_counts()
    # Two unrelated systems near 50%, whose answers about one clip stand or fall together.
    detectable = (ndtri(1 - ALPHA / 2) + ndtri(0.8)) * np.sqrt(0.5 * (sizes**2).sum()) / sizes.sum()
    basis = "for unrelated systems near 50% accuracy"
    if result is not None and len(scores := result.scores.query("metric == 'accuracy'")):
        measured = clusters_needed(scores, difference)["detectable"].dropna()
        if len(measured):
            detectable, basis = measured.median(), "judging by these replies"
    needed = int(np.ceil(len(sizes) * (detectable / difference) ** 2))
    text = (
        f"{sizes.sum():,} questions on {len(sizes):,} clips detect a gap of {100 * detectable:.1f} points with 80% "
        f"power, {basis}; {100 * difference:g} points take about {needed:,} clips."
    )
    return [Finding("statistical power", _status(detectable > difference), text)]
