"""Each benchmark's own way of reading a reply, flaws included, for comparison with published scores."""

import re
from collections.abc import Callable, Sequence

from mixlab.io.cells import LETTERS

# (reply, options, the key's text) -> a position, or None
Rule = Callable[[str, Sequence[str], str], int | None]


def mmau(reply: str, options: Sequence[str], key: str) -> int | None:
    """The reply holds every word of an option, and no word that only the others have. The key is tried first."""
    said, *words = (set(re.findall(r"\w+", text.lower())) for text in (reply, *options))
    everything = set().union(*words)
    passing = [i for i, own in enumerate(words) if said and own <= said and not said & (everything - own)]
    return next((i for i in passing if options[i] == key), next((i for i in passing if words[i]), None))


def muchomusic(reply: str, options: Sequence[str], _key: str) -> int | None:
    """The one option letter that occurs as a capital, even inside a word; else the first option quoted."""
    text = reply.rpartition("The correct answer is:")[2]
    capitals = [i for i, letter in enumerate(LETTERS[: len(options)]) if letter in text]
    return capitals[0] if len(capitals) == 1 else _first_quoted(text, options)


def rul_muchomusic(reply: str, options: Sequence[str], _key: str) -> int | None:
    """The last ``[[X]]``, the last letter after a cue, the earliest letter marked as an option, or quoted text.

    The owners look for A to E whatever the number of options, and a letter that no option has is wrong. After a cue
    they ignore case, so "the answer is a drum" chooses A.
    """
    letters = LETTERS[: max(5, len(options))]
    named = re.findall(rf"\[\[([{letters}])\]\]", reply)
    named = named or re.findall(rf"(?:answer is|choo?se|select|guess is|I guess) ([{letters}])\b", reply, re.IGNORECASE)
    named = named or sorted(re.findall(rf"(?:[Oo]ption |\((?=.\)))([{letters}])", reply), reverse=True)
    if not named:
        return _first_quoted(reply, options)
    position = letters.find(named[-1].upper())
    return position if 0 <= position < len(options) else None


def sonicbench(reply: str, _options: Sequence[str], _key: str) -> int | None:
    """After any thinking, a lone letter in either case, or the one free-standing capital that is no article."""
    text = re.split("(?i)</think>", reply)[-1]
    lone = re.sub(r"[\W_]+", "", text).upper()
    found = {lone} if lone in ("A", "B") else set(re.findall(r"\b(?:A\b(?! +[a-z])|B\b)", text, re.ASCII))
    return "AB".index(found.pop()) if len(found) == 1 else None


def _first_quoted(text: str, options: Sequence[str]) -> int | None:
    return next((i for i, option in enumerate(options) if option.lower() in text.lower()), None)
