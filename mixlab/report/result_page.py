"""A result for people: as text, in a notebook, and as one page."""

from html import escape
from pathlib import Path

import pandas as pd

from mixlab.io.files import write_text
from mixlab.io.markup import with_intervals
from mixlab.io.tables import write_csv
from mixlab.running.assessment import Assessment

TABLES = ("summary", "metrics", "breakdowns", "differences", "controls", "items")


def _ranked(result: Assessment) -> pd.DataFrame:
    summary = result.summary
    shown = summary[["rank", "system", "n"]].assign(**{result.metric: with_intervals(summary)})
    deaf = with_intervals(summary, "deaf", "", "") + " (" + summary["deaf_system"] + ")"
    return shown.assign(deaf=deaf, beats_deaf=summary["beats_deaf"], verdict=summary["verdict"])


def summary_text(result: Assessment) -> str:
    """The ranked table, and a sentence for each system."""
    sentences = [f"{system}: {reason}" for system, reason in result.summary[["system", "reason"]].to_numpy()]
    title = f"{result.benchmark} ({result.provenance}). {result.about['note']}"
    return "\n".join([title, _ranked(result).to_string(index=False), "", *sentences])


def summary_html(result: Assessment) -> str:
    """`summary_text` for a notebook."""
    return f"<pre>{escape(summary_text(result))}</pre>"


def write_report(result: Assessment, folder: Path) -> None:
    """Write the tables and the page."""
    for name in TABLES:
        table = getattr(result, name).assign(provenance=result.provenance)
        write_csv(folder / f"{name}.csv", table, exact_columns=("id", "clip"))
    write_text(folder / "report.html", f"<!doctype html><meta charset='utf-8'>{summary_html(result)}")
