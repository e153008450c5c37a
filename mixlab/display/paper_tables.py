"""A table for reading: in Markdown, in a notebook, and in LaTeX for a paper. Every cell is escaped.

A table's ``attrs["marks"]`` maps (index, column) to ``best`` or ``tied``, and ``attrs["legend"]`` says what they mean.
``attrs["baseline_rows"]`` counts the last rows, which stand under a rule.
"""

import html
from collections.abc import Collection, Hashable, Sequence
from typing import Any, Literal

import pandas as pd

from mixlab.display.markup import MISSING, escape_latex, escape_markdown, in_words, with_intervals

Best = Literal["highest", "lowest"]
Width = Literal["auto", "column", "page"]

_GROUPS = ("benchmark", "metric", "field", "modality", "judge", "category", "value", "condition")
_ESTIMATES = ("score", "difference", "accuracy", "mean", "slope", "rate", "alpha", "estimate", "share")
_ROWS_A_PAGE = 40  # LaTeX would let the rest of a float run off the page
_COLUMN_CHARACTERS = 72  # a wider table would be shrunk by over a fifth to fit one of two columns
_ROWS_IN_A_NOTEBOOK = 100
_HEADERS = {
    **{"a": "A", "b": "B", "score_a": "score of A", "score_b": "score of B", "p_holm": "p (Holm)"},
    **{"n_clusters": "clusters", "n_unparsed": "unread", "n_missing": "missing", "kad": "KAD", "fad": "FAD"},
}
_MARKED = {
    "markdown": {"best": "**{}**", "tied": "{}†"},
    "html": {"best": "<b>{}</b>", "tied": "{}†"},
    "latex": {"best": r"\textbf{{{}}}", "tied": r"{}$^\dagger$"},
}


def best_marks(table: pd.DataFrame, best: Best | None) -> tuple[pd.Series, str]:
    """``best``, ``tied`` or nothing for each row of systems' scores, and a sentence that explains them.

    Without `best` only a ``rank`` column says which way is up. Ties come from the ranks' sets where the table has
    them, since those rest on paired tests, and otherwise from intervals that overlap.
    """
    marks = pd.Series("", table.index, dtype=object)
    if not {"system", "score"} <= set(table) or not (best or "rank" in table):
        return marks, ""
    sign = -1 if best == "lowest" else 1
    merit = sign * table["score"] if best else -table["rank"].astype(float)
    bounds = table.reindex(columns=["low", "high", "rank_low"]).astype(float)
    groups = [table[name].astype(str) for name in _GROUPS if name in table] or [marks.copy()]
    for _, merits in merit.dropna().groupby(groups):
        if len(merits) < 2:
            continue
        top, rivals = bounds.loc[merits.idxmax()], bounds.loc[merits.index]
        overlap = (rivals["low"] <= top["high"]) & (rivals["high"] >= top["low"])
        marks[merits.index[rivals["rank_low"] == 1 if "rank_low" in table else overlap]] = "tied"
        marks[merits.index[merits == merits.max()]] = "best"
    tie = "cannot be told from it" if "rank_low" in table else "has an interval that overlaps the best's"
    legend = "The best is in bold" + (f"; † {tie}." if (marks == "tied").any() else ".")
    return marks, legend if (marks == "best").any() else ""


def with_marks(shown: pd.DataFrame, marks: dict[tuple[Hashable, Hashable], str], legend: str) -> pd.DataFrame:
    """The table, remembering which cells to mark."""
    shown.attrs |= {"marks": {place: mark for place, mark in marks.items() if mark}, "legend": legend}
    return shown


def readable(table: pd.DataFrame, names: Collection[Hashable]) -> pd.DataFrame:
    """Put each interval into its estimate's cell, and spell out the headers among `names`."""
    shown = table.copy()
    if not table.columns.is_unique:
        return shown
    intervals = {name: (f"{name}_low", f"{name}_high") for name in table if name != "rank"}
    # Bare bounds are those of the estimate just before them.
    if "low" in table and (before := table.columns[table.columns.get_loc("low") - 1]) in _ESTIMATES:
        intervals[before] = ("low", "high")
    for name, (low, high) in intervals.items():
        if {name, low, high} <= set(shown) and all(shown[part].dtype.kind == "f" for part in (name, low, high)):
            shown[name] = with_intervals(shown, str(name), low, high)
            shown = shown.drop(columns=[low, high])
    for name in {"metric", "modality", "field"} & set(shown) & set(names):
        shown[name] = shown[name].map(in_words, na_action="ignore")
    for name in filter(_is_p, shown):
        if shown[name].dtype.kind == "f":
            shown[name] = shown[name].map(lambda p: "< 0.001" if p < 0.001 else f"{p:.3f}", na_action="ignore")
    headers = {name: _HEADERS.get(str(name), in_words(name)) for name in shown if name in names}
    marks = {(row, headers.get(name, name)): mark for (row, name), mark in table.attrs.get("marks", {}).items()}
    shown = shown.rename(columns=headers)
    shown.attrs = table.attrs | {"marks": marks}
    return shown


def _is_p(name: Hashable) -> bool:
    return name in ("p", "p_holm", "p_value") or str(name).endswith(("_p", "_p_holm"))


def _as_text(table: pd.DataFrame, markup: str) -> list[list[str]]:
    """The header and the rows, escaped. A column of whole numbers shows no decimals; any other shows three."""
    escape: Any = {"markdown": escape_markdown, "html": html.escape, "latex": escape_latex}[markup]
    marks, columns = table.attrs.get("marks", {}), []
    for name, column in table.items():
        pattern = "{}"
        if column.dtype.kind == "f":
            pattern = "{:.0f}" if (column.dropna() % 1 == 0).all() else "{:.3f}"
        cells = [escape(str(name))]
        for row, cell, is_missing in zip(table.index, column, column.isna(), strict=True):
            text = escape(MISSING if is_missing else pattern.format(cell))
            cells.append(_MARKED[markup].get(marks.get((row, name)), "{}").format(text))
        columns.append(cells)
    return [list(row) for row in zip(*columns, strict=True)]


def _is_numeric(table: pd.DataFrame) -> list[bool]:
    return [dtype.kind in "biuf" for dtype in table.dtypes]


def to_markdown(table: pd.DataFrame) -> str:
    """A pipe table, without the index."""
    header, *rows = _as_text(table, "markdown")
    rule = ["--:" if numeric else ":--" for numeric in _is_numeric(table)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def to_html(table: pd.DataFrame, caption: str) -> str:
    """A table for a notebook, which says so if it is cut. The classes keep Jupyter from typesetting dollar signs."""
    header, *rows = _as_text(table.head(_ROWS_IN_A_NOTEBOOK), "html")
    if len(table) > len(rows):
        caption += f" These are the first {len(rows)} of {len(table):,} rows."
    cells = pd.DataFrame(rows, columns=pd.Index(header, dtype=object), dtype=object)
    grid = cells.to_html(index=False, escape=False, border=0)
    return f'<div class="tex2jax_ignore mathjax_ignore"><p>{html.escape(caption)}</p>{grid}</div>'


def to_latex(
    table: pd.DataFrame, caption: str, *, label: str = "", width: Width = "auto", notes: Sequence[str] = ()
) -> str:
    """A booktabs table without the index, shrunk if it is too wide and continued if it is longer than a page.

    Parameters
    ----------
    table : DataFrame
        The cells, as plain text or numbers.
    caption : str
        Plain text.
    label : str
        The table's label, after ``tab:``.
    width : {"auto", "column", "page"}
        Whether it spans one column of a paper or both.
    notes : sequence of str
        Plain text, such as a result's caveats. Each is a paragraph in small type under the table's last rows.
    """
    header, *rows = (" & ".join(row) + r" \\" for row in _as_text(table, "latex"))
    if n_baselines := table.attrs.get("baseline_rows"):
        rows[-n_baselines] = "\\midrule\n" + rows[-n_baselines]
    alignment = "".join("r" if numeric else "l" for numeric in _is_numeric(table))
    if width == "auto":
        characters = sum(max(map(len, column)) + 2 for column in zip(*_as_text(table, "markdown"), strict=True))
        width = "column" if characters <= _COLUMN_CHARACTERS else "page"
    environment = "table" if width == "column" else "table*"
    first = rf"\caption{{{escape_latex(caption)}}}" + (rf"\label{{tab:{label}}}" if label else "")
    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for start in range(0, max(len(rows), 1), _ROWS_A_PAGE):
        title = r"\addtocounter{table}{-1}\caption{(continued)}" if start else first
        lines += [rf"\begin{{{environment}}}", r"\centering\small", title + r"\smallskip"]
        lines += [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"]
        lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule"]
        lines += [*rows[start : start + _ROWS_A_PAGE], r"\bottomrule", r"\end{tabular}}"]
        if start + _ROWS_A_PAGE >= len(rows):
            lines += [rf"\par\smallskip{{\footnotesize\raggedright {escape_latex(note)}\par}}" for note in notes]
        lines.append(rf"\end{{{environment}}}")
    return "\n".join(lines) + "\n"


def summary_layout(summary: pd.DataFrame, score_name: str = "score") -> pd.DataFrame:
    """A result's summary as a paper prints it: the systems, and under a rule the deaf score."""
    summary = summary.reset_index(drop=True)
    shown = pd.DataFrame({"System": summary["system"], score_name: with_intervals(summary)})
    shown["Verdict"] = summary["verdict"]
    if summary["n"].nunique() > 1:
        shown["n"] = summary["n"].map("{:,}".format)
    compared = summary.dropna(subset="deaf")
    deaf = pd.DataFrame({"System": "Deaf: " + compared["deaf_system"].astype(str)})
    deaf[score_name] = with_intervals(compared, "deaf", "deaf_low", "deaf_high")
    if compared["deaf"].round(3).nunique() > 1:  # the systems answered different items
        shown["Deaf score"] = summary["deaf"]
        deaf = deaf[:0]
    deaf = deaf[:1].reindex(columns=shown.columns, fill_value="")
    shown = pd.concat([shown, deaf], ignore_index=True) if len(deaf) else shown
    shown.attrs["baseline_rows"] = len(deaf)
    marks, legend = best_marks(summary, None)
    return with_marks(shown, {(row, score_name): mark for row, mark in marks.items()}, legend)


class CaptionedTable(pd.DataFrame):
    """A DataFrame that a notebook shows as it was saved. Whatever is derived from it is a plain DataFrame."""

    _metadata = ["page"]  # noqa: RUF012 (pandas' own way to declare an attribute)
    page: str

    def _repr_html_(self) -> str:
        return self.page
