"""Telling opposites apart. A sentence encoder cannot: "fade in" and "fade out" are near neighbours to it."""

import re

from mixlab.cards.text import remembered, scale_form

# Each axis lists its poles; the words of one pole agree with each other and contradict those of any other.
_AXES = {
    "fade": (r"fad(?:e|es|ed|ing)? ?ins?", r"fad(?:e|es|ed|ing)? ?(?:outs?|away)"),
    "contour": (r"ris(?:e|es|ing)|ascend(?:s|ing)?", r"fall(?:s|ing)?|descend(?:s|ing)?"),
    "fidelity": (r"(?:low|lo|poor) (?:fi|fidelity|quality)", r"(?:high|hi|good) (?:fi|fidelity|quality)"),
    "space": (r"dry|anechoic|(?:no|without) reverb\w*", r"(?<!no )(?<!without )reverb\w*|echo(?:ey|y|ing)"),
    "drive": (r"(?:no |not |without |un)distort\w+", r"(?<!no )(?<!not )(?<!without )distort\w+"),
    "body": (r"thin|tinny", r"bass heavy|boomy"),
    "edge": (r"muffled|dull", r"harsh|bright|crisp"),
    "noise": (
        r"(?:low|little|no|minimal|quiet) (?:background )?noise|noiseless|noise free",
        r"(?:high|heavy|much|loud|strong) (?:background )?noise|noisy",
    ),
    "occurrence": (r"single event|once", r"intermittent(?:ly)?|sporadic", r"continuous(?:ly)?"),
    "intelligibility": (r"(?<!not )intelligible", r"unintelligible|not intelligible|(?:degraded|poor|low) intellig\w+"),
    "channel": (r"(?:clean|good) channel", r"(?:poor|bad|noisy) channel"),
    "feeling": (r"happy|joyful|cheerful", r"sad|sadness|unhappy"),
    "arousal": (r"calm(?:ly|ness)?|relaxed", r"angry|stressed|tense|tension|excited"),
    "pace": (r"slow(?:ly)?", r"fast|rapid(?:ly)?|quick(?:ly)?"),
    "level": (r"quiet(?:ly)?|soft(?:ly)?|faint(?:ly)?", r"loud(?:ly)?"),
    "pitch": (
        r"low (?:pitch(?:ed)?|frequency|voice)|deep|^low$",
        r"high (?:pitch(?:ed)?|frequency|voice)|shrill|^high$",
    ),
    "density": (r"sparse|minimalist", r"dense|layered|complex"),
    "change": (r"static", r"evolving"),
    "distance": (r"near|nearby", r"far|distant"),
    "colour": (r"warm", r"cold"),
}
_POLES = {axis: [re.compile(rf"\b(?:{words})\b") for words in poles] for axis, poles in _AXES.items()}
_NEGATED = re.compile(r"^(?:(?:no|not|non|without) |non|un|in|ir|ar?(?=rhyth|tonal))")
_HIGH = re.compile(r"\bhigh\b")

FINGERPRINTED = (_AXES, _NEGATED.pattern, _HIGH.pattern)


@remembered
def _poles_in(text: str) -> dict[str, int]:
    """The pole that a text takes on each axis. One that takes two, such as "rising and falling", takes none."""
    words = scale_form(text)
    found = {axis: [n for n, pole in enumerate(poles) if pole.search(words)] for axis, poles in _POLES.items()}
    return {axis: poles[0] for axis, poles in found.items() if len(poles) == 1}


def contradict(a: str, b: str) -> bool:
    """Whether two texts take different poles of one axis, or one is the other negated or with "high" for "low"."""
    poles = _poles_in(b)
    if any(poles.get(axis, pole) != pole for axis, pole in _poles_in(a).items()):
        return True
    shorter, longer = sorted((scale_form(a), scale_form(b)), key=len)
    return shorter != longer and shorter in (_NEGATED.sub("", longer), _HIGH.sub("low", longer))


def share_a_subject(a: str, b: str) -> bool:
    """Whether both texts say something besides their poles, and neither is the other negated."""
    rests = [scale_form(a), scale_form(b)]
    for pole in (pole for poles in _POLES.values() for pole in poles):
        rests = [pole.sub("", rest).strip() for rest in rests]
    return all(rests) and not any(rest.startswith(("no ", "not ", "non ", "without ")) for rest in rests)
