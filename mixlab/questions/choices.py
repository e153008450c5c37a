"""Which option a reply chooses. A reply that does not settle on one chooses none."""

import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence, Sized
from functools import lru_cache
from typing import NamedTuple

from mixlab.io import limits
from mixlab.io.cells import LETTERS
from mixlab.io.errors import InputError
from mixlab.io.thinking import without_thinking
from mixlab.questions.table import plain


class Reading(NamedTuple):
    """An option's position, or None, and why: ``letter``, ``text``, ``mention``, or what stood in the way."""

    choice: int | None
    how: str


_SEVERAL = Reading(None, "several options")
_STATEMENT_CHARS = 1_000  # read after a cue, beyond the longest option
_MAX_STATEMENTS = 50  # from the end of a reply

_ANSWER_TAG = r"<(?:answer|final_answer|final|conclusion|response)>"
_SHORT_TAG = re.compile(r"<([A-Z])>([^<>]{0,300})</(?:\1|Conclusion)>|<([A-Z]) \3>")
_TAGGED_LETTER = re.compile(r"<[A-Za-z][\w ]{2,40}>\s?([A-Z])\s?</[\w ]{1,40}>\s*$")  # whatever the last tag's name
_CONCLUDING = re.compile(r"(?:^|[.!?]\s+|\n)(?:Therefore|Thus|Hence|So|In conclusion)\b")
_CUE = re.compile(
    rf"(?P<tag>{_ANSWER_TAG}|<\|begin_of_box\|>|\\boxed\{{|(?=\[\[\w\]\]))"
    r"|\b(?:answer|(?:correct|best|right|final|my|closest|likely|appropriate|suitable|accurate) (?:option|choice))"
    r"(?: to (?:the|this|your) question| here)?[*_\"' ]{0,4}"
    r"(?:[:=]|- |\n|,? ?(?:therefore,? )?(?:is|(?:would|should|must|will|seems to|appears to) be)\b)"
    r"|\b(?:i|i'd|i'll|we)(?: would| will)? (?:choose|pick|select|go with)\b"
    r"|\bchange my answer to\b|答案[是为:]",
    re.IGNORECASE,
)
# What, just before a cue, makes it announce something other than the reply's own answer.
_DISOWNING = re.compile(
    r"(?:\b(?:wrong|incorrect|tempting|alternative|least|less|(?:second|next)(?:[ -]most)?)[ -](?:(?:best|likely) )?"
    r"|(?:(?:\bnot|n't) (?:think|believe|sure)|\bi doubt|\bwhether|\bmight (?:think|say))"
    r"(?: that| if)? the (?:correct )?"
    r"|\bif (?:it|this|there|the \w+) (?:were|had)\b[^.\n]* the (?:correct )?)\Z",
    re.IGNORECASE,
)
_CORRECTION = re.compile(
    r"\b(?:no,? wait|wait,? no|wait(?=, \(?\w\)?\.?$)|actually|correction|on second thoughts?|i meant?"
    r"|(?:no|sorry)(?=[,.] it should be))\b[\s,.:!-]{0,5}(?:it is|it's|it should be)?",
    re.IGNORECASE,
)
_NO_ANSWER = re.compile(r"[\s:\"']*(?:unknown|uncertain|undetermined|none)[\"']?(?:\.|\n|$)", re.IGNORECASE)
_VERDICT = re.compile(r"(?<![\w-])\(?([A-Z])\)? is (?:the )?(?:correct|right|best|answer)\b")
_FILLER = re.compile(
    r"(?:[^\w(\[<+\-−#]|_|-(?!\d)|\b(?:clearly|probably|definitely|most likely|likely|therefore|actually)\b)*", re.I
)
_LETTER = re.compile(
    r"(?P<word>(?i:option|choice|letter)[\s:*\"']+)?(?P<open>[(\[<]{1,2} ?)?(?P<letter>[A-Za-z])"
    r"(?![\w#♯♭]|['-]\w|\.\w\.|:(?:maj|min|h?dim|sus|aug|7))(?P<close> ?[)\]>]{1,2}|[.:](?=\s|$))?"
)
_MARKED_LETTER = re.compile(
    r"(?<!\w)[(\[<]([A-Z])[)\]>]|\b(?i:option|choice|letter) [\"']?([A-Z])\b|(?<![\w(])([A-Z])\)"
)
_BARE_LETTER = re.compile(
    r"(?:\n|[.:!] |\w\w, |\b(?:it's|be|think|say|so|is) )[\"']?([A-Z])[\"'.!]*$"
    r"|\b(?:is|as) ([A-Z])(?=[.,] | \()|(?<!\w)[\"']([A-Z])[\"'](?!\w)|\b(?i:clip|segment) ([A-Z])\b"
    r"|\b(?:could|might|may) be ([A-Z])(?=,? (?:but|or)\b)"
)
_NOTE_OPTION = re.compile(r"[A-G](?:[#b♯♭m]{0,2}(?:$|[\d:/,])|[#b♯♭]?[ -](?i:maj|min|sharp|flat))")
_AFTER_A_LETTER = re.compile(r" *(?:$|[^\w\s]|\n|(?:because|since|as|is|for|or|and|if|seems)\b)")
_NOTE_NAME = re.compile(
    r"[ -](?:major|minor|sharp|flat|natural|chord|note|dominant|diminished|augmented"
    r"|ionian|dorian|phrygian|lydian|mixolydian|aeolian|locrian)\b",
    re.IGNORECASE,
)
_JOINER = re.compile(
    r"[\s\"',;.]*(?P<word>(?:\(?or|and|vs\.?|/|&),?\s*(?:(?:maybe|perhaps|possibly|less likely),? )?)?[\"']?", re.I
)
_SENTENCE_END = re.compile(r"[.!?](?:\s|$)|\n")
_REFUSAL = re.compile(
    r"\b(?:cannot|can't|can not|unable|not able|impossible|not possible|not sure|unsure|unclear|hard to (?:say|tell)"
    r"|(?:don't|do not) (?:know|have)|no audio|none of the|whether|please (?:provide|upload|share))\b",
    re.IGNORECASE,
)
_DEAF_NO = re.compile(
    r"no\W{1,3}(?:sorry\W{1,3})?i(?: cannot| can't| can not|(?: am|'m) (?:unable|not able) to) "
    r"(?:hear|listen to|access|process) (?:the |any |this |your )?(?:audio|clips?|recordings?)\b",
    re.IGNORECASE,
)
_WEIGHING = re.compile(r"(?i:option|choice) \(?[A-Z]\)? (?:says|states|suggests|claims|mentions|refers)\b")
_DENIAL_BEFORE = re.compile(
    r"(?:\b(?:not|no|never|neither|nor|without|than|unlike|except|instead of|rules? out|eliminate|i doubt)|n't)"
    r"(?: (?:a|an|the|be|any|is|from|in|of|like|sounds?|seem|to|really|very|option|contain|have|hear|think|it|it's"
    r"|answer))*"
    r"(?: \w+ or(?: an?| the)?)? ?[\"'(]?$|\bnon-$",
    re.IGNORECASE,
)
_DENIAL_AFTER = re.compile(
    r"[\"')]? ?(?:(?:is|are|was|seems|can be) (?:not|wrong|incorrect|unlikely|absent|ruled out)"
    r"|does(?: not|n't) (?:fit|match))\b| ?isn't\b",
    re.IGNORECASE,
)
_TOKEN = re.compile(r"(?:(?<![\w)])[-−+])?\d+(?:[.,:/]\d+)*|[\u3040-\u9fff]|[^\W\d_\u3040-\u9fff]+[#♯♭+]*")
_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
_EVERYDAY_WORDS = {"yes", "no", "none", "one", "both", "neither", "all", "other", "same", "it", "not", "true", "right"}
_TIDY = str.maketrans({"’": "'", "‘": "'", "“": '"', "”": '"', "*": None, "`": None, "\r": None})


def read_choice(reply: str | None, options: Sequence[str]) -> int | None:
    """Find the option that a reply chooses.

    Thinking blocks are skipped. The last explicit answer wins; without one, the reply must name a single option,
    by letter or by text. Nothing is guessed.

    Parameters
    ----------
    reply : str or None
        The model's raw text.
    options : sequence of str
        The options in the order in which they were shown, without their letters.

    Returns
    -------
    int or None
        The option's position, from 0.

    Examples
    --------
    >>> read_choice("Answer: A. No, wait. Answer: (b) Kick drum", ["snare", "kick drum"])
    1
    """
    return explain_choice(reply, options).choice


def explain_choice(reply: str | None, options: Sequence[str]) -> Reading:
    """`read_choice` with its reason."""
    if isinstance(options, str | Mapping | set) or not isinstance(options, Sized) or len(options) > len(LETTERS):
        raise InputError(f"options must be a list of at most {len(LETTERS)} texts")
    if not isinstance(reply, str) or not reply.strip():
        return Reading(None, "empty")
    if len(reply) > limits.MAX_ANSWER_CHARS:
        raise InputError(f"a reply is longer than the limit of {limits.MAX_ANSWER_CHARS:,} characters")
    shown = tuple(map(str, options))
    if len(whole := plain(reply)) > 1 and whole in (texts := [plain(option) for option in shown]):
        return Reading(texts.index(whole), "text")
    tidy, text = tuple(_tidied(option) for option in shown), _tidied(_after_thinking(reply))
    if not text:
        return Reading(None, "only thinking")
    return _read(_TAGGED_LETTER.sub(r"<answer>\1</answer>", _SHORT_TAG.sub(_as_answer_tag, text)), tidy)


def _as_answer_tag(tag: re.Match[str]) -> str:
    """Models shorten ``<Conclusion>B</Conclusion>`` to ``<C>B</C>``, where C is no choice."""
    return f"<answer>{(tag[2] or '').strip() or tag[1] or tag[3]}</answer>"


def _read(text: str, tidy: Sequence[str]) -> Reading:
    withdrawn = set()
    for statement, is_firm in _statements(text, _STATEMENT_CHARS + max(map(len, tidy), default=0)):
        if (denial := re.match(r"\W*not\b", statement, re.IGNORECASE)) and not _opening(statement, tidy):
            withdrawn.add((_opening(statement[denial.end() :], tidy) or _SEVERAL).choice)
            if instead := re.match(r"[^.\n]*?\b(?:but|it is|it's)\b", statement):
                statement = statement[instead.end() :]
            else:
                continue
        reading = _opening(statement, tidy)
        if reading is None and is_firm:
            if _NO_ANSWER.match(statement):
                return Reading(None, "declined")
            reading = _named(_SENTENCE_END.split(statement.lstrip(" :\n"), maxsplit=1)[0], tidy)
        if reading:
            return Reading(None, "withdrawn") if reading.choice in withdrawn - {None} else reading
    if _DEAF_NO.match(text):
        return Reading(None, "declined")
    if _WEIGHING.match(text):  # reasoning that starts at the first option has chosen only if it concludes
        return _concluded(text, tidy) or Reading(None, "no option")
    reading = _opening(text, tidy) or _concluded(text, tidy) or _named(text, tidy) or Reading(None, "no option")
    return Reading(None, "withdrawn") if reading.choice in withdrawn - {None} else reading


def _concluded(text: str, options: Sequence[str]) -> Reading | None:
    """Reasoning names many options on its way; a sentence that begins with "Therefore" names the chosen one."""
    starts = [cue.end() for cue in _CONCLUDING.finditer(text)]
    return _named(text[starts[-1] :], options) if starts else None


@lru_cache(maxsize=256)
def _tidied(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).translate(_TIDY)
    return re.sub(r"[^\S\n]+", " ", re.sub(r"\\(?:text|textbf|mathrm|mathbf)\{", "", text)).strip()


def _after_thinking(reply: str) -> str:
    """The text outside thinking blocks. An answer tag ends a block that the model forgot to close."""
    text = without_thinking(reply)
    if not text.strip() and (tags := [*re.finditer(_ANSWER_TAG, reply, re.IGNORECASE)]):
        return without_thinking(reply[tags[-1].start() :])
    return text


def _statements(text: str, length: int) -> Iterator[tuple[str, bool]]:
    """What follows each announcement of an answer, last first, and whether it surely is one."""
    cues = [*_CUE.finditer(text)][-_MAX_STATEMENTS:]
    owned = [cue for cue in cues if cue["tag"] or not _DISOWNING.search(text, max(0, cue.start() - 100), cue.start())]
    starts = [(cue.end(), True, cue["tag"]) for cue in owned]
    starts += [(cue.end(), False, None) for cue in _CORRECTION.finditer(text)]
    starts += [(verdict.start(), True, None) for verdict in _VERDICT.finditer(text)]
    for start, is_firm, tag in sorted(starts, key=lambda entry: -entry[0])[:_MAX_STATEMENTS]:
        statement = text[start : start + length]
        yield statement.partition("}" if tag and tag[0] == "\\" else "</")[0], is_firm


@lru_cache(maxsize=256)
def _words(text: str) -> tuple[str, ...]:
    return tuple(word.casefold() for word in _TOKEN.findall(text))


def _one_of(matches: list[int], options: Sequence[str], how: str) -> Reading:
    """Repeats of one text are one option."""
    return Reading(matches[0], how) if len({plain(options[i]) for i in matches}) == 1 else _SEVERAL


def _leading_text(text: str, options: Sequence[str]) -> tuple[list[int], int]:
    """The longest options with which `text` begins, and where they end."""
    tokens = list(_TOKEN.finditer(text[: 2 * max(map(len, options), default=0) + 40]))
    words = tuple(token[0].casefold() for token in tokens)
    lengths = [len(own) if (own := _words(option)) == words[: len(own)] else 0 for option in options]
    if not (longest := max(lengths, default=0)):
        return [], 0
    matches = [i for i, length in enumerate(lengths) if length == longest]
    exact = [i for i in matches if text.lstrip("\"' ").startswith(plain(options[i]))]  # Cm is not CM
    return exact or matches, tokens[longest - 1].end()


def _opening(text: str, options: Sequence[str]) -> Reading | None:
    """The option with which `text` begins, unless a second one is offered beside it."""
    first = _first_option(text, options, may_run_on=False)
    if first is None:
        return None
    reading, rest = first
    if reading.choice is None:
        return reading
    if _DENIAL_AFTER.match(rest):
        return None
    joiner = _JOINER.match(rest)
    assert joiner is not None
    second = _first_option(rest[joiner.end() :], options, may_run_on=bool(joiner["word"]))
    if second and second[0].choice is not None and plain(options[second[0].choice]) != plain(options[reading.choice]):
        is_dismissed = not joiner["word"] and re.match(r" (?:is|would|does|has|was)\b", second[1])
        if not is_dismissed and not _DENIAL_AFTER.match(second[1]):
            return _SEVERAL
    return reading


def _first_option(text: str, options: Sequence[str], *, may_run_on: bool) -> tuple[Reading, str] | None:
    filler = _FILLER.match(text)
    bare = text[filler.end() :] if filler else text
    matches, end = max(_leading_text(text, options), _leading_text(bare, options), key=lambda found: bool(found[0]))
    rest = (text if _leading_text(text, options)[0] else bare)[end:]
    letter = _leading_letter(bare)
    if letter:
        position = LETTERS.index(letter["letter"].upper())
        is_marked = letter["word"] or letter["open"] or ")" in (letter["close"] or "")
        after = bare[letter.end() :]
        # An option can itself begin with a letter: "A woman", "C:maj", or the note D.
        if not matches or (is_marked and len(rest) >= len(after)):
            return _lettered(position, after, options)
        if len(_words(options[matches[0]])) == 1 and position < len(options) and position not in matches:
            is_same_case = options[matches[0]].startswith(letter["letter"])
            if position in _leading_text(after, options)[0] or (letter["letter"].isupper() and not is_same_case):
                return _lettered(position, after, options)
            if letter["letter"].isupper() or not is_same_case:
                return Reading(None, "letter or note"), rest
    if matches:
        is_everyday = set(_words(options[matches[0]])) <= _EVERYDAY_WORDS or len(options[matches[0]]) == 1
        if re.match(r" *(?:$|[^\w\s'?-]|\n|' |'$|- |(?:or|and|because)\b)", rest) or (may_run_on and not is_everyday):
            return _one_of(matches, options, "text"), rest
    whole = _without_article(tuple(map(_as_digits, _words(bare[:_STATEMENT_CHARS]))))
    alike = [i for i, option in enumerate(options) if whole == _without_article(tuple(map(_as_digits, _words(option))))]
    return (_one_of(alike, options, "text"), "") if alike and whole else None


def _leading_letter(text: str) -> re.Match[str] | None:
    """A letter that stands for an option, and is not the article, the pronoun or the name of a key."""
    letter = _LETTER.match(text)
    if letter is None or letter["word"] or letter["close"]:
        return letter
    rest = text[letter.end() :]
    if _NOTE_NAME.match(rest) or letter["open"]:
        return None
    if letter["letter"].islower() or letter["letter"] in "AI":
        return letter if _AFTER_A_LETTER.match(rest) and not re.match(r" ?[\"']\w", rest) else None
    return letter


def _lettered(position: int, after: str, options: Sequence[str]) -> tuple[Reading, str]:
    if position >= len(options):
        return Reading(None, "no such letter"), after
    is_continued = re.match(r" ?(?:or|and|/|,) ?", after)
    matches, end = ([], 0) if is_continued else _leading_text(after.partition("\n")[0], options)
    if position in matches:
        return Reading(position, "letter"), after[end:]
    if matches and re.match(r"[\"')]*(?:[.,!]|\s*$|\n)", after[end:]):
        return Reading(None, "letter and text disagree"), after
    return Reading(position, "letter"), after


def _as_digits(word: str) -> str:
    return str(_NUMBERS.index(word)) if word in _NUMBERS else word


def _without_article(words: tuple[str, ...]) -> tuple[str, ...]:
    has_article = len(words) > 1 and words[0] in ("a", "an", "the") and not words[1][0].isdigit()
    is_chord = has_article and words[0] == "a" and (_NOTE_NAME.match(f" {words[1]}") or len(words[1]) < 3)
    return words[1:] if has_article and not is_chord and words[1] not in ("maj", "min", "dim", "sus", "aug") else words


def _is_denied(text: str, start: int, end: int) -> bool:
    return bool(_DENIAL_BEFORE.search(text[max(0, start - 50) : start]) or _DENIAL_AFTER.match(text, end))


def _named(text: str, options: Sequence[str]) -> Reading | None:
    """The one option that prose names without denying it: by a marked letter or, failing that, by its text."""
    marks = [*_MARKED_LETTER.finditer(text)]
    if tuple(options) == tuple(LETTERS[: len(options)]) or not any(map(_NOTE_OPTION.match, options)):
        marks = sorted([*marks, *_BARE_LETTER.finditer(text)], key=re.Match.start)
    letters = LETTERS[: len(options)]
    kept = [mark for mark in marks if mark[mark.lastindex or 0] in letters and not _is_denied(text, *mark.span())]
    # "The sound that cannot be heard is (D)" declines nothing.
    since = (
        kept[-1].start()
        if kept and re.search(r"\b(?:is|likely|guess|corresponds to|aligns with):? ?$", text[: kept[-1].start()][-20:])
        else 0
    )
    if _REFUSAL.search(text, since) and not any(
        _REFUSAL.search(option) and plain(option).casefold() in text.casefold() for option in options
    ):
        return Reading(None, "declined")
    positions = [LETTERS.index(mark[mark.lastindex or 0]) for mark in kept]
    if len(set(positions)) == 1:
        return _lettered(positions[-1], text[kept[-1].end() : kept[-1].end() + _STATEMENT_CHARS], options)[0]
    if positions:
        return _SEVERAL
    mentioned = _mentions(text, options)
    return _one_of(mentioned, options, "mention") if mentioned else None


def _mentions(text: str, options: Sequence[str]) -> list[int]:
    """Options whose words stand in `text`, other than inside a longer option."""
    starting: dict[str, list[tuple[tuple[str, ...], int]]] = {}
    for position, option in enumerate(options):
        own = _without_article(_words(option))
        is_letter = len(own) == 1 and len(own[0]) == 1 and own[0].isascii() and own[0].isalpha()
        if own and not is_letter and not (len(own) == 1 and own[0] in _EVERYDAY_WORDS):
            starting.setdefault(own[0], []).append((own, position))
    tokens = list(_TOKEN.finditer(text))
    words = tuple(token[0].casefold() for token in tokens)
    found, covered, is_stated = set(), 0, False
    for start, word in enumerate(words):
        fitting = [(len(own), i) for own, i in starting.get(word, ()) if words[start : start + len(own)] == own]
        if fitting and (end := start + max(fitting)[0]) > covered:
            covered = end
            if not _is_denied(text, tokens[start].start(), tokens[end - 1].end()):
                is_stated |= not text.startswith("?", tokens[end - 1].end()) or "?" in options[max(fitting)[1]]
                found |= {position for length, position in fitting if start + length == end}
    return sorted(found) if is_stated or len(found) > 1 else []  # "Is it a piano?" chooses nothing
