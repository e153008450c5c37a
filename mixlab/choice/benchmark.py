"""Multiple-choice questions as a `Benchmark`. SonicBench is one of these."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import pandas as pd

from mixlab.choice.baselines import deaf_systems
from mixlab.choice.differences import harness_tables, rule_tables
from mixlab.choice.grading import RULES, Grades, graded_items, grades_of, read_choices
from mixlab.choice.likelihood import choosing_by_likelihood
from mixlab.choice.records import RECORDS
from mixlab.choice.replies import REPLY_COLUMNS, read_replies
from mixlab.choice.second_reader import HOW, SecondReader, name_of
from mixlab.choice.table import category_columns, plain
from mixlab.io.cells import LETTERS, text_of
from mixlab.io.errors import InputError, MixlabWarning, require_choice, some_ids, warn
from mixlab.io.files import digest
from mixlab.models.chat import Job
from mixlab.running.asking import Asking, Item, Row, filling, user_says, without_notation
from mixlab.running.benchmark import Benchmark, Family
from mixlab.running.media_files import MediaFiles
from mixlab.running.stimuli import medium_of_all
from mixlab.stats.bootstrap import Bootstrap
from mixlab.stats.summary import score_rows

QUESTION_TEMPLATE = "{question}\n\n{options}\n\nAnswer with the letter of the best option."

_TASK_COLUMNS = ("attribute", "task", "modality")  # a swap stays within these
_READ_COLUMNS = ("choice", "how", "status", "correct", "chance")
_ADDED_COLUMNS = ("kind", "prompt", "reference", "reading", "reading_tolerantly", "grading")


def question_benchmark(
    name: str,
    questions: pd.DataFrame | Callable[[], pd.DataFrame],
    files: MediaFiles,
    *,
    rule: str = "tolerant",
    template: str | None = None,
    reply_columns: Mapping[str, str] | None = None,
    second_reader: SecondReader | None = None,
) -> Benchmark:
    """`questions` is a question table, or a function that gets one for replies that do not carry their own."""
    require_choice("the rule", rule, RULES)
    if second_reader is not None and rule != "tolerant":
        raise InputError("an official rule allows no judge as a second reader; use the default rule")
    items = pd.DataFrame() if callable(questions) else _with_kind(questions)
    record = RECORDS.get(name if items.empty else items["benchmark"].iloc[0] if "benchmark" in items else "")
    own_prompt = record and (record.prompt or (record.official_prompt if rule == "official" else None))
    lists_options = "{options}" in (own_prompt or QUESTION_TEMPLATE)
    if template is not None and not ("{question}" in template and "{options}" in template):
        raise InputError("the template must contain {question} and {options}")
    if template is not None and not lists_options:
        raise InputError(f"--template would have no effect: {record and record.title}'s prompts are sent as they are")
    wording = template or own_prompt or QUESTION_TEMPLATE
    note = f"Replies are read by the {rule} rule" + (f", then by {name_of(second_reader)}." if second_reader else ".")
    wants_likelihood = rule == "official" and record is not None and record.official_by_likelihood

    family = Family(
        "questions",
        ask=partial(_ask, wording),
        read=partial(_read, cache(questions) if callable(questions) else questions, rule, reply_columns, second_reader),
        score=partial(_score, rule),
        deaf=partial(_deaf, rule),
        details=partial(_details, rule),
        files=files,
        show=_show,
        categories=_categories,
        unit="questions",
        medium=medium_of_all(items, record.medium if record else "audio"),
        # An official rule can refuse every right reply, which says nothing about hearing.
        evidence=("accuracy" if rule == "tolerant" else "tolerant_accuracy",),
        offers=frozenset({"options"} if lists_options else ()),
        fingerprint=digest(wording if lists_options else QUESTION_TEMPLATE)[:12],
        tables=partial(_tables, rule),
        as_asked=choosing_by_likelihood if wants_likelihood else lambda system: system,
        about=lambda: {"rule": rule, "note": note},
    )
    return Benchmark(name, items, "choices", "accuracy", family=family)


def question_prompt(question: str, options: Sequence[str], template: str) -> str:
    """Fill ``{question}`` and ``{options}``. Other braces, in the template or in what fills it, stay as they are."""
    lettered = "\n".join(f"({letter}) {option}" for letter, option in zip(LETTERS, options, strict=False))
    return lettered.join(part.replace("{question}", question) for part in template.split("{options}"))


def _with_kind(questions: pd.DataFrame) -> pd.DataFrame:
    questions = questions.rename(columns={name: f"{name}_" for name in _ADDED_COLUMNS})
    tasks = [questions[name].map(text_of) for name in _TASK_COLUMNS if name in questions]
    return questions.assign(kind=list(map("/".join, zip(*tasks, strict=True))) if tasks else "")


def _ask(template: str, item: Item, asking: Asking) -> tuple[list[Row], list[Job]]:
    text, options = asking.question(item), list(item["options"])
    rows, jobs = [], []
    for turn in range(len(options) if asking.needs == "options" else 1):
        shown = options[turn:] + options[:turn]
        request = asking.request(user_says(question_prompt(text, shown, template)), answer_to=[text, shown])
        rows.append({"id": item["id"], **asking.labels, "trial": turn, "options": shown, **_as_released(item)})
        jobs.append(filling(rows[-1], "reply", request))
    return rows, jobs


def _as_released(item: Item) -> Row:
    """Every set in SonicBench's layout has the same ids, so a reply carries its prompt and key, as the authors' do."""
    if item.get("benchmark") != "sonicbench" or not item["audio"] or item["answer"] < 0:
        return {}
    return {"audio_path": item["audio"][0], "prompt": item["question"], "reference": LETTERS[item["answer"]]}


def _read(
    questions: pd.DataFrame | Callable[[], pd.DataFrame],
    rule: str,
    columns: Mapping[str, str] | None,
    second_reader: SecondReader | None,
    source: Any,
) -> pd.DataFrame:
    replies = read_replies(source, columns=columns, prefer_extracted=rule != "tolerant")
    if callable(questions):
        questions = None if all(reply["own"] for reply in replies) else questions()
    answers = as_answers(graded_items(replies, questions, rule, second_reader=second_reader)[0], rule)

    def under(other_rule: str) -> pd.DataFrame:
        """Another rule may read another column of the files, and the key that stands beside it."""
        again = read_replies(source, columns=columns, prefer_extracted=other_rule != "tolerant")
        items = _with_missing(graded_items(again, questions, other_rule)[0])
        if not items["id"].equals(answers["id"]):
            raise InputError("the replies have changed since they were scored; evaluate them again")
        return items

    # Only the comparison of rules needs a second grading, so each row keeps the way to its own.
    return answers.assign(grading=[(under, row) for row in range(len(answers))])


def as_answers(items: pd.DataFrame, rule: str) -> pd.DataFrame:
    """The answers table of graded items. A reading is the chosen option's text, so that it can move to another item."""
    items = _with_kind(_with_missing(items))
    tolerant = items
    if rule != "tolerant":
        with warnings.catch_warnings(action="ignore", category=MixlabWarning):  # the first reading has given them
            tolerant = read_choices(items.drop(columns=list(_READ_COLUMNS)), "tolerant")
    shown = items[["question", "options", *({"notation"} & {*items})]].to_dict("records")
    keys = zip(items["options"], items["answer"], strict=True)
    return items.assign(
        prompt=["\n".join([without_notation(item), *item["options"]]) for item in shown],
        reference=pd.Series([plain(options[key]) if key >= 0 else None for options, key in keys], dtype=object),
        reading=_chosen(items),
        reading_tolerantly=_chosen(tolerant),
        ending=items["ending"].mask(items["ending"].isna() & items["reply"].isna(), "missing"),
    )


def _chosen(items: pd.DataFrame) -> pd.Series:
    choices = zip(items["options"], items["choice"], strict=True)
    return pd.Series([plain(options[choice]) if choice >= 0 else None for options, choice in choices], dtype=object)


def _with_missing(items: pd.DataFrame) -> pd.DataFrame:
    """Where replies carry their own questions, a system owes all that any was asked, or it could skip the hard ones."""
    original = items[items["condition"] == "original"]
    owed, tables = original.drop_duplicates("id"), [items]
    for system, answered in original.groupby("system", sort=False):
        if len(missing := owed[~owed["id"].isin(answered["id"])]):
            warn(f"{system} lacks {len(missing)} replies, which count as wrong: {some_ids(list(missing['id']))}")
            blank = {"reply": None, "ending": None, "choice": -1, "how": "missing", "status": "missing"}
            tables.append(missing.assign(system=system, correct=False, **blank))
    return pd.concat(tables, ignore_index=True)


def _score(rule: str, answers: pd.DataFrame) -> pd.DataFrame:
    """One row per question and metric, so that a question weighs the same however often it was asked."""
    is_keyed = answers["reference"].notna()
    values = {"accuracy": is_keyed & (answers["reading"] == answers["reference"])}
    if rule != "tolerant":
        values["tolerant_accuracy"] = is_keyed & (answers["reading_tolerantly"] == answers["reference"])
    if (answers["how"] == HOW).any():
        values["accuracy_by_rules"] = values["accuracy"] & (answers["how"] != HOW)
    values["unparsed"] = answers["reading_tolerantly"].isna()
    keys = ["system", "condition", "id", "clip"]
    means = answers[keys].assign(**values).groupby(keys, sort=False).mean().reset_index()
    return score_rows(means, {metric: means[metric] for metric in values})


def _deaf(rule: str, answers: pd.DataFrame, seed: int) -> pd.DataFrame:
    scores = deaf_systems(answers.drop_duplicates(["id", "prompt"]), seed=seed)
    return scores if rule == "tolerant" else pd.concat([scores, scores.assign(metric="tolerant_accuracy")])


def _categories(answers: pd.DataFrame) -> list[str]:
    return [name for name in category_columns(answers) if name not in (*REPLY_COLUMNS, *_READ_COLUMNS, *_ADDED_COLUMNS)]


def _details(rule: str, answers: pd.DataFrame, bootstrap: Bootstrap) -> Grades:
    items = answers.drop(columns=list(_ADDED_COLUMNS)).assign(ending=answers["ending"].mask(lambda e: e == "missing"))
    return grades_of(items.reset_index(drop=True), _categories(answers), {"rule": rule}, bootstrap)


def _tables(rule: str, answers: pd.DataFrame, bootstrap: Bootstrap) -> dict[str, pd.DataFrame]:
    """Our score beside another harness's and beside the official one, with the replies on which they differ."""
    tables = harness_tables(answers, _score(rule, answers), "accuracy", bootstrap)
    records = [RECORDS.get(name) for name in answers["benchmark"].unique()]
    if rule in RECORDS or all(record and record.official for record in records):
        under, rows = answers["grading"].iloc[0][0], [row for _, row in answers["grading"]]
        with warnings.catch_warnings(action="ignore", category=MixlabWarning):
            ours = answers if rule == "tolerant" else under("tolerant").iloc[rows]
            official = under("official").iloc[rows] if rule == "tolerant" else answers
        names = {"system": answers["system"].to_numpy(), "condition": "original"}
        tables |= rule_tables(ours.assign(**names), official.assign(**names), bootstrap)
    return tables


def _show(answers: pd.DataFrame) -> pd.DataFrame:
    def lettered(column: str) -> list[str | None]:
        places = zip(answers["options"], answers[column], strict=True)
        return [f"({LETTERS[place]}) {options[place]}" if place >= 0 else None for options, place in places]

    questions = zip(answers["question"], answers["options"], strict=True)
    asked = [question_prompt(text, options, "{question}\n{options}") for text, options in questions]
    return answers.assign(question=asked, reading=lettered("choice"), reference=lettered("answer"))
