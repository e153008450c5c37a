"""Finding the labels of a closed vocabulary in English text, and whether each is asserted or denied."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from mixlab.io.errors import InputError, excerpt

Vocabulary: TypeAlias = Iterable[str] | Mapping[str, Iterable[str]]

MAX_LABEL_CHARS = 500

_SAME = (
    "drums|drum kit|drum set|drumming|drummer",
    "vocals|voice|singing|singer|vocalist",
    "synthesizer|synthesiser|synth",
    "saxophone|sax",
    "violin|fiddle|violinist",
    "cello|violoncello|cellist",
    "piano|pianist",
    "guitar|guitarist",
    "double bass|upright bass|contrabass",
    "bass guitar|electric bass",
    "rnb|r&b|rhythm and blues",
    "rock and roll|rock n roll",
    "drum and bass|drum n bass|dnb",
    "4/4|common time|four four",
    "3/4|three four",
    "6/8|six eight",
)
# Phrases that would otherwise be taken for two labels, or for the wrong one.
_KINDS = {"bass": "bass guitar|bassline", "drums": "bass drum|kick drum", "clarinet": "bass clarinet"}
_NOT_PLURAL = {"blues", "news"}

_TOKEN = re.compile(r"\d+(?:\.\d+)+|[\u3040-\u30ff\u4e00-\u9fff]|[^\W_\u3040-\u30ff\u4e00-\u9fff]+#?\d*|[.,;:!?()/\n|]")
_ACCENT = re.compile(r"[\u0300-\u036f]")
_ACCIDENTAL = re.compile(r"\b([A-G]|[b-g])[ -]?(?:([Ss]harp|♯)|[Ff]lat|♭)(?![a-z])")
_SHORT_NOT = re.compile(r"(?<=\w)n['’]t\b|(?<=\bcan)not\b|(?:(?<=\bdo)|(?<=\bdoes)|(?<=\bis)|(?<=\bare))nt\b")

SENTENCE_ENDS = frozenset(".;!?\n|")
_CUES = frozenset(
    ("no", "not", "without", "never", "neither", "nor", "none", "lack", "lacks", "lacking", "absence", "devoid")
) | {"except", "excluding", "unlike", "sans"}
_PAIRED_CUES = {("rather", "than"), ("instead", "of"), ("free", "of"), ("other", "than"), ("opposed", "to")}
_PAIRED_CUES |= {("free", "from")}
_NO_CUES = {("not", "only"), ("not", "just"), ("no", "doubt"), ("without", "doubt"), ("not", "sure"), ("none", "other")}
_NO_CUES |= {("not", "unlike"), ("never", "ending"), ("no", "it"), ("no", "this"), ("no", "that")}
_NEGATIVES = frozenset(["no", "not", "nothing", "none", "without"])
_TURNS = frozenset(
    ("but", "just", "only", "however", "though", "although", "yet", "instead", "while", "whereas", "then", "because")
) | {"so", "with"}
_NEW_CLAUSE = frozenset(["a", "an", "the", "it", "its", "there", "this", "i", "they"])
_DENIED_AFTER = re.compile(
    r"(?:(?:is|are|was|were|seems?|appears?|to|be|do|does|can|ca|completely|entirely|notably|also|both|[:(?]) )*"
    r"(?:absent|missing|inaudible|not (?:be |clearly )?"
    r"(?:present|heard|audible|used|there|included|featured|detected|appear|found|in the mix))\b"
    r"|(?:[:(?|]|, (?:present|detected) :) (?:no|none|false|null|n / a)(?: [.,;()\n|]|$)|: 0(?: [,;\n]|$)"
    r"|(?:(?:is|are) not playing|no)(?: [.;\n|]|$)"
)
_DENYING_HEADING = re.compile(
    r"\b(?:absent|missing|not (?:present|heard|audible|detected|used|found|contain|include))\b"
)


class Mention(NamedTuple):
    """A label, the tokens from `start` up to `stop` that name it, and whether the text denies it."""

    label: str
    start: int
    stop: int
    denied: bool


class Lexicon(NamedTuple):
    """Each spelling's label, and the beginnings of all spellings. A spelling is its tokens run together."""

    labels: tuple[str, ...]
    label_of: dict[str, str]
    prefixes: frozenset[str]


def tokens_of(text: str) -> list[str]:
    """Words and punctuation, without case, accents, hyphens and underscores."""
    text = text.replace("\\n", "\n")  # a line break as JSON writes it
    text = _ACCIDENTAL.sub(lambda note: note[1] + ("#" if note[2] else "b"), text)
    text = _ACCENT.sub("", unicodedata.normalize("NFKD", text)).casefold()
    text = _SHORT_NOT.sub(" not", text).replace("-free", " absent")
    return _TOKEN.findall(text.replace("&", " and ").replace("—", ",").replace("⁄", "/"))


def spelling_of(text: str) -> str:
    """``Hip-Hop``, ``hip hop`` and ``hiphop`` are spelled alike."""
    return "".join(tokens_of(text.strip())).strip(".")


def lexicon_of(vocabulary: Vocabulary) -> Lexicon:
    """Prepare a vocabulary. A label's own name comes first, then given synonyms, plurals, and our synonyms."""
    if isinstance(vocabulary, str):
        raise InputError(f"the vocabulary must be a list of labels, not the text {excerpt(vocabulary)}")
    try:
        if getattr(vocabulary, "ndim", 1) != 1:  # a table would give its column names
            raise TypeError
        given = vocabulary if isinstance(vocabulary, Mapping) else dict.fromkeys(vocabulary, ())
        return _lexicon(
            tuple((label, (own,) if isinstance(own, str) else tuple(own or ())) for label, own in given.items())
        )
    except TypeError:
        cause = f"the vocabulary must list labels, or map each to its synonyms, not {excerpt(vocabulary)}"
        raise InputError(cause) from None


@lru_cache(maxsize=64)
def _lexicon(entries: tuple[tuple[str, tuple[str, ...]], ...]) -> Lexicon:
    if not entries:
        raise InputError("the vocabulary is empty")
    label_of: dict[str, str] = {}
    for label, name in [*((label, label) for label, _ in entries), *((k, name) for k, own in entries for name in own)]:
        if not isinstance(name, str) or len(name) > MAX_LABEL_CHARS or not (spelling := spelling_of(name)):
            raise InputError(f"a label is text of up to {MAX_LABEL_CHARS} characters with a word, not {excerpt(name)}")
        if label_of.setdefault(spelling, label) != label:
            raise InputError(f"{excerpt(name)} would stand for both {excerpt(label_of[spelling])} and {excerpt(label)}")
    _add_plurals(label_of)
    for names in _SAME:
        spellings = [spelling_of(name) for name in names.split("|")]
        if len(owners := {label_of[spelling] for spelling in spellings if spelling in label_of}) == 1:
            label_of = dict.fromkeys(spellings, owners.pop()) | label_of
    for head, names in _KINDS.items():
        if head in label_of:
            label_of = dict.fromkeys(map(spelling_of, names.split("|")), label_of[head]) | label_of
    _add_plurals(label_of)
    prefixes = frozenset(spelling[:end] for spelling in label_of for end in range(1, len(spelling) + 1))
    return Lexicon(tuple(label for label, _ in entries), label_of, prefixes)


def _add_plurals(label_of: dict[str, str]) -> None:
    for spelling, label in list(label_of.items()):
        if len(spelling) > 2 and spelling not in _NOT_PLURAL:
            if spelling.endswith(("ss", "us", "x", "ch", "sh")):
                label_of.setdefault(spelling + "es", label)
            else:
                label_of.setdefault(spelling[:-1] if spelling.endswith("s") else spelling + "s", label)


def find_mentions(tokens: list[str], lexicon: Lexicon) -> list[Mention]:
    """The longest label at each place, from left to right, in time linear in the text."""
    mentions: list[Mention] = []
    in_list = _in_or_list(tokens)
    listed_as_absent = _under_denying_heading(tokens)
    exceptions = _exceptions_to_denials(tokens)
    position, denying, has_denied = 0, False, False
    while position < len(tokens):
        token, following = tokens[position], tokens[position + 1] if position + 1 < len(tokens) else "."
        label, stop = _longest(tokens, position, lexicon)
        if label is not None:
            is_denied = denying or listed_as_absent[position] or tokens[max(position - 1, 0)] == "non"
            mentions.append(Mention(label, position, stop, is_denied))
            has_denied = denying
            # A denial runs on through a list, and no further: "no drums in this rock song".
            denying = denying and stop < len(tokens) and (in_list[stop] or tokens[stop] in ("and", "/"))
        elif position in exceptions or (token, following) == ("a", "doubt"):
            denying = False
        elif (token, following) in _NO_CUES:
            stop += 1
        elif (token, following) in _PAIRED_CUES:
            denying, has_denied, stop = True, False, stop + 1
        elif token in _CUES:
            denying, has_denied = True, False
        elif (
            token in SENTENCE_ENDS
            or token in _TURNS
            or token == ")"
            or (token == "," and not in_list[position])
            or (token == "and" and (following in _NEW_CLAUSE or not has_denied))
        ):
            denying = False
        position = stop
    return _with_later_denials(mentions, tokens)


def _longest(tokens: list[str], start: int, lexicon: Lexicon) -> tuple[str | None, int]:
    found: tuple[str | None, int] = None, start + 1
    spelling = ""
    for position in range(start, len(tokens)):
        spelling += tokens[position]
        if spelling not in lexicon.prefixes:
            break
        if spelling in lexicon.label_of:
            found = lexicon.label_of[spelling], position + 1
    following = tokens[start + 1] if start + 1 < len(tokens) else "."
    is_article = tokens[start] == "a" and found[1] == start + 1 and following.isalpha()
    return (None, start + 1) if is_article and following not in ("and", "or", "is", "major", "minor") else found


def _exceptions_to_denials(tokens: list[str]) -> set[int]:
    """Where "except" and its like follow a negative, and so assert: "no instruments other than piano"."""
    places, is_negative = set(), False
    for position, token in enumerate(tokens):
        pair = " ".join(tokens[position : position + 2])
        if token in _NEGATIVES:
            is_negative = True
        elif token in SENTENCE_ENDS or token in _TURNS:
            is_negative = False
        elif is_negative and (token in ("except", "besides") or pair in ("other than", "apart from", "aside from")):
            places.add(position)
    return places


def _in_or_list(tokens: list[str]) -> list[bool]:
    """Whether "or" lies ahead in the same clause: "no drums, bass or piano" denies three, "no drums, piano" one."""
    ahead, is_ahead = [], False
    for token in reversed(tokens):
        if token in ("or", "nor"):
            is_ahead = True
        elif token in SENTENCE_ENDS or token in _TURNS or token in _CUES or token in ("it", "there", "i", "is", "and"):
            is_ahead = False
        ahead.append(is_ahead)
    return ahead[::-1]


def _under_denying_heading(tokens: list[str]) -> list[bool]:
    """What follows "Absent:" or "Not heard:", on the same line or as a list of lines below it."""
    under, is_under, is_inline = [], False, False
    for position, token in enumerate(tokens):
        before = tokens[max(position - 2, 0) : position]
        if token == ":":
            is_under = bool(_DENYING_HEADING.search(" ".join(before)))
            is_inline = tokens[position + 1 : position + 2] != ["\n"]
        elif token == "\n" and before == [":", "\n"]:
            pass  # Markdown leaves an empty line between a heading and its list
        elif (token == "\n" and (is_inline or before[-1:] == ["\n"])) or (token in (".", ";") and is_inline):
            is_under = False
        under.append(is_under)
    return under


def _with_later_denials(mentions: list[Mention], tokens: list[str]) -> list[Mention]:
    """Apply "drums: no" and "drums and bass are absent"."""
    reaches_back = joined = False
    for number in reversed(range(len(mentions))):
        mention = mentions[number]
        between = tokens[mention.stop : mentions[number + 1].start] if reaches_back else []
        between = [token for token in between if token != "the"]
        if between and (between in (["and"], ["or"], [",", "and"], [",", "or"]) or (joined and between == [","])):
            joined = True
        else:
            denial = _DENIED_AFTER.match(" ".join(tokens[mention.stop : mention.stop + 8]))
            # A singular verb has one subject: "there is piano and the flute is absent".
            reaches_back, joined = bool(denial) and tokens[mention.stop] in ("are", "were", "do"), False
            if not denial:
                continue
        mentions[number] = mention._replace(denied=True)
    return mentions
