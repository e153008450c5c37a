"""Why our reading of a reply differs from the letter that its file records."""

import re

import pandas as pd

from mixlab.io.cells import LETTERS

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
}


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
