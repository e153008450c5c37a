"""The README of a report folder."""

import re
from pathlib import Path
from typing import Any

from mixlab.io.files import read_text, write_text
from mixlab.report.items import PROVENANCES
from mixlab.report.markup import escape_markdown

_MAX_SHOWN_LINES = 45
_OPENING = """# Reports

Written by `mixlab reproduce`; do not edit. Each item says where its numbers come from:

{provenances}

`manifest.json` records the parameters, input hashes and versions behind each item.
"""


def item_order(item: dict[str, Any]) -> list[Any]:
    """Sort by document, tables before figures, and table-2 before table-10."""
    document, name = item["id"].split("/")
    kind = next((n for n, word in enumerate(("table", "figure")) if name.startswith(word)), 2)
    return [document, kind, re.sub(r"\d+", lambda number: number[0].zfill(4), name), item["provenance"]]


def write_index(out: Path, items: list[dict[str, Any]]) -> None:
    """Show every item with its provenance and caption."""
    provenances = "\n".join(f"- **{name}**: {meaning}." for name, meaning in PROVENANCES.items())
    parts = [_OPENING.format(provenances=provenances)]
    documents = list(dict.fromkeys(item["id"].split("/")[0] for item in items))
    parts.append("Contents: " + ", ".join(f"[{name}](#{name})" for name in documents) + ".\n")
    for document in documents:
        parts.append(f"## {document}\n")
        parts.extend(_section(out, item) for item in items if item["id"].startswith(f"{document}/"))
    write_text(out / "README.md", "\n".join(parts))


def _section(out: Path, item: dict[str, Any]) -> str:
    lines = [f"### {item['id']} ({item['provenance']})", escape_markdown(item["caption"])]
    by_suffix = {Path(name).suffix[1:]: name for name in item["files"]}
    if "png" in by_suffix:
        lines.append(f"![{item['id']}]({by_suffix['png']})")
    elif "md" in by_suffix:
        table = read_text(out / by_suffix["md"]).split("\n\n")[0]
        lines.append(table if table.count("\n") <= _MAX_SHOWN_LINES else "Too long to show here.")
    if by_suffix:
        lines.append(" · ".join(f"[{suffix.upper()}]({name})" for suffix, name in by_suffix.items()))
    return "\n\n".join(lines) + "\n"
