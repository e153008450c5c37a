"""Running a notebook's cells in the test's own process, which spares a kernel and its imports."""

import json
import sys
from pathlib import Path
from unittest import mock

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from mixlab.display.manifest import read_manifest
from mixlab.report.parameters import convert, read_parameters, refuse_unknown
from tests.card_rows import quietly

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


def _touch(figure, path, **_options):
    """In place of savefig, which lays a figure out and draws it six times over for its two formats."""
    if isinstance(path, str | Path):
        Path(path).write_bytes(b"a figure")


def run_notebook(name, out, **given):
    """Run it with these parameters, and return the id and provenance of each item that it wrote."""
    path = NOTEBOOKS / f"{name}.ipynb"
    namespace = read_parameters(path)
    refuse_unknown(given, set(namespace))
    namespace |= {key: convert(key, value, namespace[key]) for key, value in given.items()} | {"out": str(out)}
    beside_the_notebooks = mock.patch.object(sys, "path", [str(NOTEBOOKS), *sys.path])
    with quietly(), beside_the_notebooks, mock.patch.object(Figure, "savefig", _touch), mock.patch.object(plt, "show"):
        for number, cell in enumerate(json.loads(path.read_text())["cells"]):
            if cell["cell_type"] == "code" and "parameters" not in cell["metadata"].get("tags", []):
                exec(compile("".join(cell["source"]), f"{path.name}, cell {number}", "exec"), namespace)
                plt.close("all")
    return {(item["id"], item["provenance"]) for item in read_manifest(out)["items"]}
