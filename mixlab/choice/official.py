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


def muse(reply: str, options: Sequence[str], _key: str) -> int | None:
    """The stock phrase that comes last, in any case. One that is no whole sentence needs its letter, as "A. Major"."""
    ends = {}
    for position, option in enumerate(options):
        letter = "" if option.endswith(".") else rf"{LETTERS[position]}\.\s*"
        phrase = r"\s+".join(map(re.escape, option.removesuffix(".").split()))
        if option == "No, the key stays the same.":  # the one phrase that has a second wording
            phrase += r"|No,?\s*(?:a\s*)?key\s*modulation\s*does(?:\s*not|n't)\s*occur"
        for match in re.finditer(rf"\b{letter}(?:{phrase})(?!\w)", reply, re.IGNORECASE):
            ends[match.end()] = position
    return ends[max(ends)] if ends else None


def musica(reply: str, options: Sequence[str], _key: str) -> int | None:
    """A capital that ends the reply; else the last letter in brackets, the last between spaces, or the last text."""
    letters = LETTERS[: len(options)]
    if (last := re.findall(r"[a-zA-Z()]", reply)[-1:]) and last[0] in letters:
        return letters.index(last[0])
    text = " " + reply.strip(",.!?:;'\n ") + " "
    searches = [[text.rfind(form.format(letter)) for letter in letters] for form in ("({})", " {} ")]
    if len(text.split()) > 5:
        searches.append([text.lower().rfind(option.lower()) for option in options])
    return next((places.index(max(places)) for places in searches if max(places) >= 0), None)


def lone_letter(reply: str, options: Sequence[str], _key: str) -> int | None:
    """A reply that is one letter and nothing else."""
    letters = list(LETTERS[: len(options)])
    return letters.index(reply.strip().upper()) if reply.strip().upper() in letters else None


def _first_quoted(text: str, options: Sequence[str]) -> int | None:
    return next((i for i, option in enumerate(options) if option.lower() in text.lower()), None)
