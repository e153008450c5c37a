"""Tables as Markdown and LaTeX, with every cell escaped."""

import re

import pandas as pd

MISSING = "–"
_ROWS_A_PAGE = 40  # LaTeX would let the rest of a float run off the page

_MARKDOWN_SPECIAL = re.compile(r"[\\`*|<>&$~]|(?<!\w)_|_(?!\w)|\](?=[(\[])")
_LATEX = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
        **{
            "<": r"\textless{}",
            ">": r"\textgreater{}",
            "|": r"\textbar{}",
            "[": "{[}",
            "]": "{]}",
            "*": "{*}",
        },
        **{"–": "--", "−": "$-$", "≥": r"$\geq$", "≤": r"$\leq$", "Δ": r"$\Delta$", "±": r"$\pm$"},
    }
)


def escape_markdown(text: object) -> str:
    """Make text inert in Markdown, on one line."""
    return _MARKDOWN_SPECIAL.sub(r"\\\g<0>", " ".join(str(text).split()))


def escape_latex(text: object) -> str:
    """Make text inert in LaTeX, on one line."""
    return " ".join(str(text).split()).translate(_LATEX)


def with_intervals(table: pd.DataFrame, score: str = "score", low: str = "low", high: str = "high") -> pd.Series:
    """Each row's score as ``0.615 [0.540, 0.690]``, or alone where it has no interval."""
    cells = []
    for value, lower, upper in table.reindex(columns=[score, low, high]).itertuples(index=False):
        bounds = "" if pd.isna(lower) else f" [{lower:.3f}, {upper:.3f}]"
        cells.append(MISSING if pd.isna(value) else f"{value:.3f}{bounds}")
    return pd.Series(cells, index=table.index, dtype=object)


def _as_text(table: pd.DataFrame) -> list[list[str]]:
    """The header and the rows. A column of whole numbers shows no decimals; any other shows three."""
    columns = []
    for name, column in table.items():
        pattern = "{}"
        if pd.api.types.is_float_dtype(column):
            pattern = "{:.0f}" if (column.dropna() % 1 == 0).all() else "{:.3f}"
        columns.append([str(name), *(MISSING if pd.isna(cell) else pattern.format(cell) for cell in column)])
    return [list(row) for row in zip(*columns, strict=True)]


def _is_numeric(table: pd.DataFrame) -> list[bool]:
    return [pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes]


def to_markdown(table: pd.DataFrame) -> str:
    """A pipe table, without the index."""
    header, *rows = ([escape_markdown(cell) for cell in row] for row in _as_text(table))
    rule = ["--:" if numeric else ":--" for numeric in _is_numeric(table)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *rows))


def to_latex(table: pd.DataFrame, caption: str) -> str:
    """A booktabs table without the index, shrunk if it is wider than the page and continued if it is longer."""
    header, *rows = (" & ".join(map(escape_latex, row)) + r" \\" for row in _as_text(table))
    alignment = "".join("r" if numeric else "l" for numeric in _is_numeric(table))
    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for start in range(0, max(len(rows), 1), _ROWS_A_PAGE):
        title = r"\addtocounter{table}{-1}\caption{(continued)}" if start else rf"\caption{{{escape_latex(caption)}}}"
        lines += [r"\begin{table*}", r"\centering\small", title]
        lines += [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"]
        lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule"]
        lines += [*rows[start : start + _ROWS_A_PAGE], r"\bottomrule", r"\end{tabular}}", r"\end{table*}"]
    return "\n".join(lines) + "\n"
