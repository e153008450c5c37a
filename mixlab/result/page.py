"""A result as one page that needs no other file and no network."""

import base64
import gzip
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from mixlab._version import __version__
from mixlab.display.markup import MISSING, format_score, in_words, with_intervals
from mixlab.result.result import Result
from mixlab.result.summary import interval_name, ranked_table, render, score_name, size_of

MAX_ROWS = 2_000  # of a table on the page; its CSV file has all
MAX_TEXT = 20_000  # characters of one reply on the page
_MAX_CELL = 300  # characters in a table's cell
_FEW_SYSTEMS = 6  # with more, what grows with their number starts folded
_MAX_PLAIN_BYTES = 1_000_000  # of the list of items; a longer one is compressed
_TEXT_COLUMNS = ("system", "id", "question", "reply", "reading", "reference", "ending")
_TITLES = {
    "official": "Score by the official rule",
    "official_causes": "Why the two rules differ",
    "official_differences": "Replies that the two rules mark differently",
    "snr": "Share of a source's time that is found, by its SNR",
    "repetition_test": "The owners' t test",
    "swaps": "Every metric under the swap",
    "control_metrics": "Every metric under each control",
    "chance": "Chance, and replies that could be read",
    "positions": "How often each letter is chosen and is the key",
    "letter_differences": "Replies that the file's authors read as another letter",
    "averages": "Micro and macro averages",
    "classes": "Each class",
    "fields": "Every field beside its deaf score",
    "deaf": "The deaf score on all cards",
    "cards": "Each matched card",
    "errors": "Each located error",
    "bands": "The frequency profile, band by band",
    "references": "Scores against the validated references",
    "judge_error": "Scores corrected for the judge's error",
    "harness": "Score that the other harness logged",
    "harness_differences": "Replies that the other harness marked differently",
}


class Cell(NamedTuple):
    """A cell of a grid: its text, smaller lines below it, and whether it beats the deaf score."""

    text: str
    notes: tuple[str, ...] = ()
    beats_deaf: bool = False


def result_page(result: Result, pictures: Mapping[str, bytes]) -> str:
    """The page, with the PNG `pictures` of `result_figures` inside it."""
    breakdowns = result.breakdowns.groupby("category", sort=False)
    metrics = result.metrics.assign(value=result.metrics["metric"].map(in_words), n=result.metrics["n_clusters"])
    differences = _differences(result.differences)
    best = result.summary["system"].iloc[0]
    return render(
        "result.html",
        result,
        version=__version__,
        size=size_of(result),
        score_name=score_name(result),
        intervals=interval_name(result),
        is_few=len(result.summary) <= _FEW_SYSTEMS,
        max_rows=MAX_ROWS,
        pictures={name: base64.b64encode(content).decode() for name, content in pictures.items()},
        ranked=ranked_table(result),
        swaps=_swaps(result.summary),
        controls=_controls(result.controls),
        metrics=_grid(metrics, result),
        breakdowns={in_words(category): _grid(table, result) for category, table in breakdowns},
        differences=differences,
        against_best=differences[(differences["A"] == best) | (differences["B"] == best)],
        further={
            name: (_TITLES.get(name, in_words(name)), _for_reading(table.head(MAX_ROWS)), len(table))
            for name, table in result.tables.items()
        },
        items=_packed(_item_columns(result)),
    )


def _swaps(summary: pd.DataFrame) -> pd.DataFrame:
    rows = summary[summary["drop"].notna()]
    columns = {"system": rows["system"], "test": rows["swap"], "metric": rows["swap_metric"].map(in_words)}
    columns |= {"n": rows["n_swapped"], "left out": rows["n_left_out"]}
    columns |= {"as it is": rows["unswapped"].map(format_score), "swapped": rows["swapped"].map(format_score)}
    return pd.DataFrame(columns | {"loss": with_intervals(rows, "drop", "drop_low", "drop_high", signed=True)})


def _controls(controls: pd.DataFrame) -> pd.DataFrame:
    shown = controls.filter(["system", "condition", "metric", "n"]).assign(
        score=with_intervals(controls, "score", "", "")
    )
    shown["compared with"] = controls["versus"]
    shown["its score"] = with_intervals(controls, "versus_score", "", "")
    shown["difference"] = with_intervals(controls, "difference", signed=True)
    if "loss" in controls and controls["more_unanswered"].notna().any():
        shown["loss where both are answered"] = with_intervals(controls, "loss", "loss_low", "loss_high", signed=True)
        shown["more unanswered"] = controls["more_unanswered"].map(lambda n: MISSING if pd.isna(n) else f"{n:,.0f}")
    return shown


def _differences(pairs: pd.DataFrame) -> pd.DataFrame:
    columns = {"A": pairs["a"], "B": pairs["b"], "A − B": with_intervals(pairs, "difference", signed=True)}
    if (pairs.get("answered_difference", pairs["difference"]) - pairs["difference"]).abs().max() >= 0.001:
        columns["where both answered"] = with_intervals(pairs, "answered_difference", "", "", signed=True)
    if "drop_difference" in pairs and pairs["drop_difference"].notna().any():
        for title, name in {"with the wrong input": "swapped_difference", "in the drop": "drop_difference"}.items():
            columns[title] = with_intervals(pairs, name, f"{name}_low", f"{name}_high", signed=True)
    return pd.DataFrame(columns | {"Holm p": pairs["p_holm"].map(_p_value), "recordings": pairs["n_clusters"]})


def _p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else format_score(p)


def _grid(table: pd.DataFrame, result: Result) -> list[list[Cell]]:
    """Rows of cells, headings first: each system's score for each ``value``, with the longer side down the page.

    An n or a deaf score that all systems share stands once, in the heading; otherwise it stands in each cell.
    """
    systems = list(result.summary["system"])
    lines = [[Cell(""), *map(Cell, systems)]]
    for value, rows in table.groupby("value", sort=False):
        notes = [rows["n"].map("n = {:,.0f}".format)]
        if rows["deaf"].notna().any():
            notes.append("deaf " + rows["deaf"].map(format_score))
        shared = tuple(note.iloc[0] for note in notes if note.nunique() == 1)
        varying = [note for note in notes if note.nunique() > 1]
        if "verdict" in rows:
            varying.append(rows["verdict"].replace("undecided", ""))
        cells = {}
        for system, text, beats, *cell_notes in zip(
            rows["system"], with_intervals(rows), rows["beats_deaf"].eq(True), *varying, strict=True
        ):
            score, _, interval = text.partition(" ")
            cells[system] = Cell(score, tuple(filter(None, [interval, *cell_notes])), bool(beats))
        lines.append([Cell(str(value), shared), *(cells.get(system, Cell(MISSING)) for system in systems)])
    return lines if len(lines) > len(systems) else [list(line) for line in zip(*lines, strict=True)]


def _for_reading(table: pd.DataFrame) -> pd.DataFrame:
    """Any table, with each estimate and its bounds in one cell."""
    table = table.drop(columns="condition") if set(table.get("condition", ())) == {"original"} else table
    shown = table.copy()
    for name in table:
        prefix = "" if name in ("score", "difference") and f"{name}_low" not in table else f"{name}_"
        if {f"{prefix}low", f"{prefix}high"} <= set(shown):
            shown[name] = with_intervals(table, name, f"{prefix}low", f"{prefix}high")
            shown = shown.drop(columns=[f"{prefix}low", f"{prefix}high"])
    for name in shown:
        if shown[name].dtype.kind == "f":
            shown[name] = shown[name].map(format_score)
        else:
            shown[name] = [MISSING if text is None else _cut(text, _MAX_CELL) for text in _texts(shown[name])]
    return shown.rename(columns=in_words)


def _texts(column: pd.Series) -> list[str | None]:
    return [None if is_missing else str(cell) for cell, is_missing in zip(column, column.isna(), strict=True)]


def _cut(text: str, limit: int) -> str:
    """Keep both ends, since a model that thinks aloud gives its answer last."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]} [… {len(text) - limit:,} more characters in the CSV file …] {text[-limit // 2 :]}"


def _item_columns(result: Result) -> dict[str, Any]:
    """Each column as its distinct texts and a code per row: 36 systems share one copy of each question."""
    items = result.items
    ranks = items["system"].map({system: rank for rank, system in enumerate(result.summary["system"])})
    items = items.assign(place=pd.factorize(items["id"])[0], rank=ranks).sort_values(["place", "rank"], kind="stable")
    columns = {}
    for name in _TEXT_COLUMNS:
        codes, texts = pd.factorize(pd.Series(_texts(items[name]), dtype=object))
        columns[name] = {"texts": [_cut(text, MAX_TEXT) for text in texts], "codes": codes.tolist()}
    scores = items["score"].round(3).astype(object).where(items["score"].abs() < float("inf"), None)
    return {"columns": columns, "scores": scores.tolist(), "lowerIsBetter": result.about["lower_is_better"]}


def _packed(content: Mapping[str, Any]) -> dict[str, str]:
    """JSON that no reply can break out of: without ``<`` nothing closes the script element that holds it."""
    text = json.dumps(content, separators=(",", ":"))
    if len(text) <= _MAX_PLAIN_BYTES:
        return {"encoding": "json", "text": text.replace("<", "\\u003c")}
    return {"encoding": "gzip", "text": base64.b64encode(gzip.compress(text.encode(), 4, mtime=0)).decode()}
