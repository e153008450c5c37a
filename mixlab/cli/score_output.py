"""Writing and printing a score table, for the commands that grade open answers and event tables."""

from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from mixlab._version import __version__
from mixlab.cli.options import print_table
from mixlab.io.markup import format_score, printable

if TYPE_CHECKING:
    import pandas as pd

    from mixlab.stats.bootstrap import Bootstrap

FORMAT_VERSION = 1


def write_result(
    out: str, scores: "pd.DataFrame", settings: dict[str, Any], bootstrap: "Bootstrap", **tables: "pd.DataFrame"
) -> None:
    """Write the summary, the classes, the paired comparisons and any further `tables` as JSON; print the summary."""
    from mixlab.io.files import write_json
    from mixlab.stats.classes import per_class, summarize_classes
    from mixlab.stats.comparisons import compare

    summary = summarize_classes(scores, bootstrap=bootstrap)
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
    }
    write_json(out, head | {name: table.to_dict("records") for name, table in {"summary": summary, **tables}.items()})
    rows = [
        (printable(row.system), printable(row.condition), f"{row.average} {row.metric}".strip(), format_score(*bounds))
        for row, bounds in zip(summary.itertuples(), summary[["score", "low", "high"]].to_numpy(), strict=True)
    ]
    print_table([("system", "condition", "metric", "score"), *sorted(rows, key=lambda row: row[:2])])
