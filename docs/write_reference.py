"""Write reference.md, beside this file, from the docstrings of mixlab's public names."""

import inspect
from pathlib import Path

import mixlab


def entry(name: str) -> str:
    """A name with its parameters, and the first paragraph of its docstring."""
    thing = getattr(mixlab, name)
    summary = " ".join((inspect.getdoc(thing) or "").split("\n\n")[0].split())
    if inspect.isfunction(inspect.unwrap(thing)) and not inspect.isclass(thing):
        parameters = inspect.signature(thing).parameters.values()
        positional = [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]
        name += f"({', '.join(positional + ['...'] * (len(positional) < len(parameters)))})"
    return f"- **`{name}`** {summary}\n"


def reference() -> str:
    """The whole page."""
    opening = (
        "# Reference\n\nEvery public name, from its docstring. Three dots stand for keyword arguments, which\n"
        "`help(mixlab.NAME)` describes. [The API](api.md) groups the names by job.\n\n"
    )
    return opening + "".join(map(entry, sorted(mixlab.__all__, key=str.lower)))


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), encoding="utf-8")
