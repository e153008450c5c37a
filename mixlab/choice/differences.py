"""Why our reading of a reply differs from the benchmark's official one, or from the letter that its file records."""

import re
from typing import Any

import numpy as np
import pandas as pd

from mixlab.choice.choices import explain_choice
from mixlab.choice.records import RECORDS
from mixlab.choice.table import plain
from mixlab.io.cells import LETTERS
from mixlab.io.errors import warn
from mixlab.io.thinking import without_thinking
from mixlab.stats.bootstrap import Bootstrap, ratio
from mixlab.stats.comparisons import compare
from mixlab.stats.summary import score_rows, summarize

_RUN = ["system", "condition"]
_MANY_LETTERS = 0.1  # of a system's replies

_OUR_REASONS = {
    "letter": "the reply gives this letter",
    "text": "the reply gives this option's text",
    "mention": "the reply's prose names this option alone",
    "no option": "the reply has no option's letter or text",
    "no such letter": "the reply gives a letter that no option has",
    "several options": "the reply names several options",
    "declined": "the reply declines or doubts",
    "letter or note": "the letter is also another option's text",
    "letter and text disagree": "the reply's letter and text are different options",
    "only thinking": "the reply ends while still reasoning",
    "withdrawn": "the reply withdraws its answer",
    "empty": "the reply is empty",
    "second reader": "the second reader found this option",
}


def rule_tables(ours: pd.DataFrame, official: pd.DataFrame, bootstrap: Bootstrap) -> dict[str, pd.DataFrame]:
    """Both accuracies, and the replies that the two rules read differently, by cause.

    `ours` and `official` are ``Grades.items`` of the same replies, in the same order. An ``effect`` is official minus
    ours, and a system's effects add up to the gap between its scores.
    """
    ours, official = ours.reset_index(drop=True), official.reset_index(drop=True)
    # Each question weighs the same, however often it was asked.
    n_questions = ours.groupby("system")["id"].transform("nunique")
    weight = 1 / (n_questions * ours.groupby(["system", "id"])["id"].transform("size"))
    items = ours[["system", "id", "reply"]].assign(
        key=ours["answer_text"],
        our_choice=_chosen(ours),
        official_choice=_chosen(official),
        effect=weight * (official["correct"].astype(int) - ours["correct"].astype(int)),
    )
    is_different = (items["our_choice"] != items["official_choice"]) | (items["effect"] != 0)
    pairs = zip(ours[is_different].to_dict("records"), official[is_different].to_dict("records"), strict=True)
    items = items[is_different].assign(cause=[_cause(*pair) for pair in pairs])
    return {
        "official": beside(_accuracy(ours), _accuracy(official), "official", bootstrap),
        "official_causes": cause_table(items),
        "official_differences": items.sort_values(["system", "cause"], kind="stable", ignore_index=True),
    }


def _accuracy(items: pd.DataFrame) -> pd.DataFrame:
    means = items.groupby(["system", "id", "clip"], sort=False, as_index=False)["correct"].mean()
    return score_rows(means, {"accuracy": means["correct"]})


def beside(ours: pd.DataFrame, theirs: pd.DataFrame, name: str, bootstrap: Bootstrap) -> pd.DataFrame:
    """From two score tables of the same replies, ``ours``, `name` and their ``difference`` by system and metric."""
    both = pd.concat([ours.assign(condition="ours"), theirs.assign(condition=name)], ignore_index=True)
    both = both[both["metric"].isin({*ours["metric"]} & {*theirs["metric"]})].astype({"metric": object})
    keys = ["system", "metric"]
    table = both[keys].drop_duplicates()
    for side, rows in summarize(both, bootstrap=bootstrap).groupby("condition", sort=False):
        names = {"score": side, "low": f"{side}_low", "high": f"{side}_high"}
        table = table.merge(rows[[*keys, *names]].rename(columns=names))
    gaps = compare(both, between="condition", baseline="ours", bootstrap=bootstrap)
    table = table.merge(gaps[[*keys, "difference", "low", "high"]], how="left")
    return table.sort_values(keys, kind="stable", ignore_index=True)


def item_values(scores: pd.DataFrame, metric: str, items: pd.DataFrame) -> np.ndarray:
    """A metric's value for each ``system`` and ``id`` of `items`."""
    rows = scores[scores["metric"] == metric].astype({"system": str, "item": str})
    sums = rows.groupby(["system", "item"])[["numerator", "denominator"]].sum()
    return ratio(*sums.reindex(pd.MultiIndex.from_frame(items[["system", "id"]])).to_numpy(dtype=float).T)


def cause_table(items: pd.DataFrame) -> pd.DataFrame:
    """A row per system and cause, the commonest first: ``n`` replies and, where they have one, their ``effect``."""
    effect = {"effect": ("effect", "sum")} if "effect" in items else {}
    causes = items.groupby(["system", "cause"], as_index=False).agg(n=("id", "size"), **effect)
    return causes.sort_values(["system", "n"], ascending=[True, False], ignore_index=True)


def harness_tables(
    answers: pd.DataFrame, scores: pd.DataFrame, metric: str, bootstrap: Bootstrap
) -> dict[str, pd.DataFrame]:
    """Our score beside the one that another harness logged, on the items for which it logged one."""
    if "harness_score" not in answers or answers["harness_score"].isna().all():
        return {}
    logged = answers[answers["harness_score"].notna()].astype({"harness_score": float})
    items = logged.groupby(["system", "id"], as_index=False, sort=False).agg(
        clip=("clip", "first"), reply=("reply", "first"), harness=("harness_score", "mean")
    )
    items.insert(4, "ours", item_values(scores, metric, items))
    ours, theirs = (score_rows(items, {metric: items[side]}) for side in ("ours", "harness"))
    differing = items[(items["ours"] - items["harness"]).abs() > 1e-6].drop(columns="clip").reset_index(drop=True)
    return {"harness": beside(ours, theirs, "harness", bootstrap), "harness_differences": differing}


def _chosen(items: pd.DataFrame) -> pd.Series:
    """The chosen option's text, so that the repeats of an option are one choice."""
    pairs = zip(items["options"], items["choice"], strict=True)
    return pd.Series([plain(options[choice]) if choice >= 0 else "" for options, choice in pairs], items.index, object)


def _cause(ours: dict[str, Any], official: dict[str, Any]) -> str:
    if plain(ours["answer_text"]) != plain(official["answer_text"]):
        return "the file of replies has another key, and the official scorer uses that"
    if ours["reply"] != official["reply"]:
        return "the official scorer reads the answer that the file's authors extracted, not the raw reply"
    if ours["choice"] < 0:
        return f"the official rule takes an option, though {_OUR_REASONS.get(ours['how'], ours['how'])}"
    if without_thinking(ours["reply"]) != ours["reply"] and _wants_words(official["how"]):
        return "the official rule also counts the words of the model's thinking"
    if official["choice"] >= 0:
        return "the official rule takes another option than the one that the reply settles on"
    if not _wants_words(official["how"]):
        wording = "writes its letter in a form" if ours["how"] == "letter" else "names its option in words"
        return f"the reply {wording} that the official rule does not read"
    said, wanted = (set(re.findall(r"\w+", text.lower())) for text in (ours["reply"], ours["options"][ours["choice"]]))
    if wanted <= said:
        return "the reply also has a word of another option, which the official rule forbids"
    if ours["how"] == "letter":
        return "the reply gives a letter, and the official rule wants the option's words"
    return "the reply rewords its option, and the official rule wants every word"


def _wants_words(rule: str) -> bool:
    return rule in RECORDS and RECORDS[rule].official_wants_words


def warn_of_letters(items: pd.DataFrame) -> None:
    """Say so where a system answers in letters and is graded by an official rule that cannot read one."""
    rules = [rule for rule in items["how"].unique() if _wants_words(rule)]
    for (system, condition), replies in items[items["how"].isin(rules)].groupby(_RUN, sort=False):
        unread = replies[replies["choice"] < 0]
        n_letters = sum(map(_is_letter_without_words, unread["reply"], unread["options"]))
        if n_letters >= _MANY_LETTERS * len(replies):
            record = RECORDS[replies["how"].iloc[0]]
            warn(
                f"{system} ({condition}): {n_letters} of {len(replies)} replies give a letter, but the official rule "
                f"of {record.title} wants the option's words and marks them wrong. Use the default rule, or run the "
                "model with mixlab evaluate --rule official, which asks for the words"
            )


def _is_letter_without_words(reply: str, options: tuple[str, ...]) -> bool:
    choice, how = explain_choice(reply, options)
    return choice is not None and how == "letter" and plain(options[choice]).casefold() not in reply.casefold()


def reading_differences(items: pd.DataFrame) -> pd.DataFrame:
    """The rows of `Grades.items` whose ``file_letter`` is not our choice, with the evidence on each side.

    ``our_reason`` says how we read the reply, and ``file_letter_is`` what the file's letter is in the reply's text.
    """
    rows = []
    for item in items[items["file_letter"].notna() & (items["status"] != "missing")].to_dict("records"):
        theirs, ours = item["file_letter"].strip().upper(), LETTERS[item["choice"]] if item["choice"] >= 0 else ""
        if theirs != ours:
            row = {"system": item["system"], "id": item["id"], "key": LETTERS[item["answer"]] * (item["answer"] >= 0)}
            row |= {"our_letter": ours, "our_reason": _OUR_REASONS.get(item["how"], item["how"])}
            rows.append(row | {"file_letter": theirs, "file_letter_is": _role_in(item["reply"], theirs)})
    columns = ["system", "id", "key", "our_letter", "our_reason", "file_letter", "file_letter_is"]
    return pd.DataFrame(rows, columns=columns)


def _role_in(reply: str, letter: str) -> str:
    """What a letter is where it occurs. A reading as a choice is looked for first, to be fair to the file."""
    if not letter:
        return "not given"
    mark = re.escape(letter)
    roles = (
        ("the name of a tag around the answer", rf"<{mark}>[^<>]+</(?:{mark}|Conclusion)>|<{mark} \w+>"),
        ("a marked letter", rf"\({mark}\)|<{mark}>|(?:^|>)\s*{mark}\.?\s*(?:$|<)"),
        ("the pronoun I", r"\bI\b" if letter == "I" else None),
        ("the article a", r"\b[Aa] \w" if letter == "A" else None),
        ("a lone capital in prose, such as a note", rf"\b{mark}\b"),
        ("a letter inside a word", rf"(?i){mark}"),
    )
    return next((role for role, pattern in roles if pattern and re.search(pattern, reply)), "not in the reply")
