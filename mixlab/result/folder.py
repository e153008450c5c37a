"""The folder of a saved result: ``result.json``, ``report.html``, tables and figures."""

import json
import re
from pathlib import Path

from mixlab.display.markup import escape_markdown
from mixlab.display.paper_tables import readable, summary_layout, to_latex, to_markdown
from mixlab.evaluation.assessment import Assessment
from mixlab.io.errors import InputError
from mixlab.io.files import read_text, write_json, write_text
from mixlab.io.outputs import check_outputs
from mixlab.io.tables import write_csv
from mixlab.result.summary import caption, interval_name, provenance_line, ranked_table, score_name

TABLES = ("summary", "metrics", "breakdowns", "differences", "controls", "items")
# What not every result has. Saving removes these, so that none is left from another result.
_OPTIONAL_TABLES = ("official", "official_causes", "official_differences", "harness", "harness_differences")
_OPTIONAL_FILES = (
    "differences.tex",
    *(f"{figure}.{suffix}" for figure in ("swap", "snr") for suffix in ("png", "pdf")),
    *(f"{table}.csv" for table in (*_OPTIONAL_TABLES, "snr", "repetition_test")),
)
_FILES = ("result.json", "report.html", "summary.md", "summary.tex", "scores.png", "scores.pdf", *_OPTIONAL_FILES)


def result_files(folder: Path) -> list[Path]:
    """The files that saving a result may write. Refuses a folder in which any of them is someone else's."""
    files = [folder / name for name in (*_FILES, *(f"{table}.csv" for table in TABLES))]
    existing = [path for path in files if path.exists()]
    if existing and not _holds_result(folder):
        raise InputError(
            "is not from an earlier result, and saving would replace it; choose another folder", existing[0]
        )
    return files


def _holds_result(folder: Path) -> bool:
    try:
        earlier = json.loads(read_text(folder / "result.json"))
    except (InputError, ValueError):
        return False
    return isinstance(earlier, dict) and {"format_version", "benchmark", "metric", "systems"} <= set(earlier)


def write_result(result: Assessment, folder: Path, *, footer: bool = True) -> None:
    """Write every file. Each table and figure says its provenance."""
    # Scoring alone should not pay for importing matplotlib.
    from mixlab.display.manifest import write_figure
    from mixlab.result.figures import result_figures
    from mixlab.result.page import result_page

    check_outputs(result_files(folder), folders=[folder])
    tables = {name: getattr(result, name) for name in TABLES} | result.tables
    write_json(folder / "result.json", result.to_dict())  # first, because it marks the folder as a result's
    for name in _OPTIONAL_FILES:
        (folder / name).unlink(missing_ok=True)
    for name, table in tables.items():
        write_csv(folder / f"{name}.csv", table.assign(provenance=result.provenance), exact_columns=("id", "clip"))
    ranked, labelled = ranked_table(result), f"{caption(result)} {provenance_line(result)}"
    write_text(folder / "summary.md", f"{to_markdown(ranked)}\n{escape_markdown(labelled)}\n")
    _write_latex(result, folder, labelled)
    pictures = {}
    for name, figure in result_figures(result).items():
        write_figure(
            folder / name, figure, provenance=result.provenance, note=_figure_note(result, name), footer=footer
        )
        pictures[name] = (folder / f"{name}.png").read_bytes()
    write_text(folder / "report.html", result_page(result, pictures))


def _write_latex(result: Assessment, folder: Path, labelled: str) -> None:
    label, name = re.sub(r"[^a-z0-9]+", "-", result.benchmark.lower()).strip("-") or "scores", score_name(result)
    layout = summary_layout(result.summary, name[0].upper() + name[1:])
    write_text(folder / "summary.tex", to_latex(layout, f"{labelled} {layout.attrs['legend']}", label=label))
    if len(result.summary) > 1 and len(result.differences):
        best = result.summary["system"].iloc[0]
        pairs = result.differences[(result.differences[["a", "b"]] == best).any(axis=1)]
        pairs = pairs.filter(["a", "b", "difference", "low", "high", "p_holm"])
        about = f"Paired differences in {name}, A less B, for the best system; p is corrected over all pairs."
        text = to_latex(readable(pairs, set(pairs)), f"{about} {labelled}", label=f"{label}-differences")
        write_text(folder / "differences.tex", text)


def _figure_note(result: Assessment, name: str) -> str:
    if name != "swap":
        return caption(result)
    counts = result.summary.loc[result.summary["drop"].notna(), "n_swapped"]
    swapped = f"{counts.min():,}" + (f" to {counts.max():,}" if counts.nunique() > 1 else "")
    return f"{result.benchmark}: {swapped} {result.about['unit']} swapped, {interval_name(result)}."
