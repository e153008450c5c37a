"""The README of a report folder."""

import re
from pathlib import Path
from typing import Any

from mixlab.io.files import read_text, write_text
from mixlab.io.markup import PROVENANCES, escape_markdown

_MAX_SHOWN_LINES = 45
_KEY = """Every item says where its numbers come from:

{provenances}
- **unavailable**: it needs data that is absent; the entry names the parameter that would supply it.

`mixlab reproduce` writes this page and `manifest.json`, which records parameters, seeds, input hashes and versions.
"""
_DOCUMENTS = {
    "mixcards": (
        "*MixCards: Evaluating Structured Descriptions of Multi-Source Sound Scenes* (Sridhar et al., 2026). "
        "Our copy of the paper lacks Figures 15-17, the numbers behind its other figures, and some rows of its tables."
    ),
    "chapter": "A chapter on benchmarks of music understanding.",
    "sonicbench": "SonicBench (Sun et al.), a benchmark of physical perception.",
}


def item_order(item: dict[str, Any]) -> list[Any]:
    """Sort by document, the papers' first, tables before figures, and table-2 before table-10."""
    document, name = item["id"].split("/")
    kind = next((n for n, word in enumerate(("table", "figure")) if name.startswith(word)), 2)
    papers_first = [*_DOCUMENTS, document].index(document)
    return [papers_first, document, kind, re.sub(r"\d+", lambda number: number[0].zfill(4), name), item["provenance"]]


def write_index(out: Path, items: list[dict[str, Any]]) -> None:
    """Show every item with its provenance and caption."""
    provenances = "\n".join(f"- **{name}**: {meaning}." for name, meaning in PROVENANCES.items())
    parts = ["# Reports\n"]
    # What real data shows comes before what the demo shows.
    findings = sorted((item for item in items if "finding" in item), key=lambda item: item["provenance"] == "demo")
    if findings:
        parts += ["## Main findings\n", "".join(map(_finding, findings)), "## Contents\n"]
    documents = list(dict.fromkeys(item["id"].split("/")[0] for item in items))
    parts += [" · ".join(f"[{name}](#{name})" for name in documents) + "\n", _KEY.format(provenances=provenances)]
    for document in documents:
        parts.append(f"## {document}\n" + (f"\n{_DOCUMENTS[document]}\n" if document in _DOCUMENTS else ""))
        parts.extend(_section(out, item) for item in items if item["id"].startswith(f"{document}/"))
    write_text(out / "README.md", "\n".join(parts))


def _finding(item: dict[str, Any]) -> str:
    anchor = f"{item['id'].replace('/', '')}-{item['provenance']}"
    return f"- {escape_markdown(item['finding'])} ([{item['provenance']}](#{anchor}))\n"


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
