"""Having a chat model write candidate distractors."""

import json
import re
from typing import Any

import pandas as pd

from mixlab.audits.repair import MAX_POOL, clean_pool
from mixlab.io.cells import list_of
from mixlab.io.errors import InputError, some_ids, warn
from mixlab.io.files import PathLike
from mixlab.io.thinking import without_thinking
from mixlab.models.chat import Reply, System, ask_all
from mixlab.models.store import ReplyStore

_PER_REQUEST = 12
_TOKENS_PER_REQUEST = 512
_BULLET = re.compile(r"\s*(?:[-*•]|\(?\d{1,3}[.)]|\(?[A-Za-z]\))\s+")


def write_candidates(
    questions: pd.DataFrame, chat: System, *, n: int = 24, store: PathLike | None = None
) -> dict[str, list[str]]:
    """Ask a chat model for wrong answers to each question, as pools for `repair`.

    Parameters
    ----------
    questions : DataFrame
        A question table. Its ``caption``, if it has one, tells the writer what is true of the clip.
    chat : System
        From `load_model`.
    n : int
        Candidates wanted for each question. They are asked for twelve at a time, showing those already written.
    store : path-like, optional
        The reply store from which an interrupted run resumes. By default one in the cache folder.

    Returns
    -------
    dict
        Up to `n` distinct candidates by question id.
    """
    if not 1 <= n <= MAX_POOL // 2:
        raise InputError(f"the number of candidates must be from 1 to {MAX_POOL // 2}, not {n}")
    replies = ReplyStore(chat.identity, store)
    rows = questions[questions["answer"] >= 0].to_dict("records")
    pools: dict[str, list[str]] = {row["id"]: [] for row in rows}
    for _ in range(-(-n // _PER_REQUEST) + 1):  # one spare round makes up for repeats
        waiting = [row for row in rows if len(pools[row["id"]]) < n]
        requests = [_request(row, pools[row["id"]], min(n, _PER_REQUEST)) for row in waiting]
        for row, reply in zip(waiting, ask_all(chat, requests, replies, "Writing candidates"), strict=True):
            written = _candidates(reply)[: MAX_POOL // 2]
            pools[row["id"]] = clean_pool(row["answer_text"], [*pools[row["id"]], *written])[:n]
    if empty := [name for name, pool in pools.items() if not pool]:
        warn(f"{chat.identity['model']} wrote no usable list for {len(empty)} question(s): {some_ids(empty)}")
    return pools


def _request(row: dict[str, Any], written: list[str], count: int) -> dict[str, Any]:
    lines = [
        f"I am setting a listening test. Write {count} wrong answers to the question below.",
        "Each must sound believable to someone who has not heard the clip, be plainly false to someone who has, "
        "and match the right answer in length and style. Do not reword the right answer.",
        *([f"What the clip holds: {row['caption']}"] if row.get("caption") else []),
        f"Question: {row['question']}",
        f"Right answer: {row['answer_text']}",
        *([f"I already have: {json.dumps(written, ensure_ascii=False)}"] if written else []),
        "Reply with a numbered list, one answer a line, and nothing else.",
    ]
    return {"messages": [{"role": "user", "content": "\n".join(lines)}], "max_tokens": _TOKENS_PER_REQUEST}


def _candidates(reply: Reply) -> list[str]:
    """The entries of a list. Prose round it, a refusal and a line that was cut off are no candidates."""
    text = "" if reply.status == "refused" else without_thinking(reply.text)
    if listed := list_of(text.strip().strip("`").removeprefix("json")):
        return listed
    lines = text.split("\n")[: -1 if reply.status == "cut off" else None]
    return [line[bullet.end() :].strip(' *"') for line in lines if (bullet := _BULLET.match(line))]
