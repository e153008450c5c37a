"""Each benchmark's own way of reading a reply, flaws included, for comparison with published scores."""

import re
from collections.abc import Callable, Sequence

from mixlab.io.cells import LETTERS
from mixlab.io.errors import InputError, warn

# (reply, options, the key's text) -> a position, or None
Rule = Callable[[str, Sequence[str], str], int | None]

_WHY_NONE = {
    "mmau-pro": "MMAU-Pro's rule needs the nvidia/NV-Embed-v2 embedder, whose code mixlab does not run",
    "hummusqa": "HumMusQA's rule needs Gemini to map replies to letters",
    "musictheorybench": "MusicTheoryBench's own rule is not known to mixlab",
    "wildscore": "WildScore's own rule is not known to mixlab",
}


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
    """The last ``[[X]]``, the last letter after a cue, the earliest letter marked as an option, or quoted text."""
    letters = LETTERS[: len(options)]
    cue = r"(?i:answer is|answer:|choose|select|choice is)[\s:]{0,9}\(?"
    for pattern in (rf"\[\[([{letters}])\]\]", rf"{cue}([{letters}])\b"):
        if found := re.findall(pattern, reply):
            return letters.index(found[-1])
    marked = (i for i, letter in enumerate(letters) if re.search(rf"(?i:option) {letter}\b|\({letter}\)", reply))
    return next(marked, _first_quoted(reply, options))


def sonicbench(reply: str, _options: Sequence[str], _key: str) -> int | None:
    """After any thinking, a lone letter in either case, or the one free-standing capital that is no article."""
    text = re.split("(?i)</think>", reply)[-1]
    lone = re.sub(r"[\W_]+", "", text).upper()
    found = {lone} if lone in ("A", "B") else set(re.findall(r"\b(?:A\b(?! +[a-z])|B\b)", text, re.ASCII))
    return "AB".index(found.pop()) if len(found) == 1 else None


def _first_quoted(text: str, options: Sequence[str]) -> int | None:
    return next((i for i, option in enumerate(options) if option.lower() in text.lower()), None)


RULES: dict[str, Rule] = {
    "mmau": mmau,
    "mmar": mmau,
    "muchomusic": muchomusic,
    "rul-muchomusic": rul_muchomusic,
    "sonicbench": sonicbench,
}


def official_rule(benchmark: str) -> Rule:
    """The rule of a recognised benchmark."""
    if benchmark not in RULES:
        cause = _WHY_NONE.get(benchmark, "the questions are of no recognised benchmark, so they have no official rule")
        raise InputError(f"{cause}; use the default rule, or name one of {', '.join(RULES)}")
    if benchmark == "sonicbench":
        warn("SonicBench publishes no scorer; its rule here is a reconstruction that accepts letters only")
    return RULES[benchmark]
