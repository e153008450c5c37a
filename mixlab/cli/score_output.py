"""Writing and printing scores beside their deaf scores."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from mixlab._version import __version__
from mixlab.cli.options import print_table
from mixlab.display.markup import MISSING, format_score, printable

if TYPE_CHECKING:
    import pandas as pd

    from mixlab.stats.bootstrap import Bootstrap

FORMAT_VERSION = 1


def write_result(
    out: str,
    scores: "pd.DataFrame",
    candidates: "pd.DataFrame",
    settings: dict[str, Any],
    bootstrap: "Bootstrap",
    **tables: "pd.DataFrame",
) -> None:
    """Write the summary with its deaf scores, the classes, the comparisons and further `tables`; print the summary."""
    from mixlab.io.files import write_json
    from mixlab.stats.classes import per_class, summarize_classes
    from mixlab.stats.comparisons import compare
    from mixlab.stats.deaf import FITTED_NOTE, with_deaf

    summary = with_deaf(summarize_classes(scores, bootstrap=bootstrap), scores, candidates, bootstrap=bootstrap)
    if "label" in scores:
        tables["classes"] = per_class(scores, bootstrap=bootstrap)
    for between in ("system", "condition"):
        if scores[between].nunique() > 1:
            tables[f"{between}_comparisons"] = compare(scores, between=between, bootstrap=bootstrap)
    head = {
        "format_version": FORMAT_VERSION,
        "mixlab": __version__,
        "settings": settings,
        "bootstrap": asdict(bootstrap),
        "deaf_note": FITTED_NOTE,
    }
    write_json(out, head | {name: table.to_dict("records") for name, table in {"summary": summary, **tables}.items()})
    rows = [row | {"metric": f"{row['average']} {row['metric']}".strip()} for row in summary.to_dict("records")]
    lines = [("system", "condition", "metric", "score", "recordings", "deaf", "beats deaf")]
    for row in sorted(rows, key=lambda row: (row["system"], row["condition"])):
        names = printable(row["system"]), printable(row["condition"]), row["metric"]
        score = format_score(row["score"], row["low"], row["high"])
        lines.append((*names, score, row["n_clusters"], format_score(row["deaf"]), beats_deaf(row)))
    print_table(lines)
    print_deaf_systems(rows)


def beats_deaf(row: Mapping[Any, Any]) -> str:
    """A table's cell that says whether a score is shown to be better than the deaf score."""
    if not row["deaf_system"]:
        return MISSING
    if row["beats_deaf"]:
        return "yes"
    return "not shown" if row["above_deaf"] > 1e-9 else "no"


def print_deaf_systems(rows: Iterable[Mapping[Any, Any]]) -> None:
    """Name the deaf system behind each metric's deaf score, with the best unfitted one beside it."""
    from mixlab.stats.deaf import FITTED_NOTE

    lines, is_any_fitted = [], False
    for row in rows:
        if row["deaf_system"]:
            best = printable(row["deaf_system"], 100) + (" (fitted)" if row["deaf_fitted"] else "")
            unfitted = f"{row['deaf_unfitted_system']}, {format_score(row['deaf_unfitted'])}"
            unfitted = MISSING if not row["deaf_unfitted_system"] else unfitted if row["deaf_fitted"] else "the same"
            lines.append((row["metric"], format_score(row["deaf"], row["deaf_low"], row["deaf_high"]), best, unfitted))
            is_any_fitted |= row["deaf_fitted"]
    if lines:
        print()
        print_table([("metric", "deaf", "best system that hears nothing", "best unfitted"), *dict.fromkeys(lines)])
    if is_any_fitted:
        print(FITTED_NOTE)
