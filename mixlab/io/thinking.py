"""Separating a model's answer from the thinking around it."""

import re

_NAMES = r"(?:think|thinking|thought|thoughts|reason|reasoning|analysis|scratchpad)"
_TAG = re.compile(rf"<(/?){_NAMES}>|◁(/?)think▷|\[(/?)THINK\]|<\|(?:begin|(end))_of_thought\|>", re.IGNORECASE)


def without_thinking(text: str) -> str:
    """Drop thinking blocks, in linear time.

    A block that is never closed runs to the end. A closing tag with no opening one, which some chat templates
    cause by putting the opening tag in the prompt, drops everything before it.
    """
    kept: list[str] = []
    position, thinking = 0, False
    for tag in _TAG.finditer(text):
        closes = any(tag.groups())
        if not thinking:
            if closes:
                kept.clear()
            else:
                kept.append(text[position : tag.start()])
        position, thinking = tag.end(), not closes
    if not thinking:
        kept.append(text[position:])
    return "\n".join(kept)
