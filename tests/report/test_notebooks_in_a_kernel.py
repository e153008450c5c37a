"""Run All, twice, on every notebook in one real kernel, as under JupyterLab, on small inputs."""

import itertools
import shutil

import nbformat
import pytest
from nbclient import NotebookClient

import mixlab
from mixlab.display.manifest import read_manifest
from mixlab.report import reproduction
from tests.report.notebooks import NOTEBOOKS

pytestmark = pytest.mark.slow


def cells_of(name, given):
    for cell in nbformat.read(NOTEBOOKS / f"{name}.ipynb", 4).cells:
        if cell.cell_type == "code":
            added = "".join(f"\n{key} = {value!r}" for key, value in given.items())
            yield cell.source + (added if "parameters" in cell.metadata.get("tags", []) else "")


def test_every_notebook_shows_its_figures_twice_and_leaves_the_reports_alone(tmp_path, demo, cached_demo, hub_model):
    folder = tmp_path / "notebooks"
    shutil.copytree(NOTEBOOKS / "papers", folder / "papers")
    shutil.copytree(NOTEBOOKS.parent / "reports", tmp_path / "reports")
    before = {path: path.stat().st_mtime_ns for path in (tmp_path / "reports").rglob("*")}
    shutil.copytree(demo.dataset.parent, tmp_path / "bench")
    few, other = tmp_path / "bench/few.jsonl", tmp_path / "bench/other.jsonl"
    for path, whole in ((few, demo.dataset), (other, demo.training)):
        path.write_text("".join(whole.read_text().splitlines(keepends=True)[:10]))
    mixlab.make_stimuli(tmp_path / "pitch", 8, attributes=["pitch"], workers=1)
    probe, chooser = hub_model("google/flan-t5-small"), hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    quick, cards = {"resamples": 50}, {"resamples": 50, "judge_backend": "exact"}
    parameters = {
        "start-here": {},
        "atlas": {},
        "building": {"build_scenes": 4, "ablation_scenes": 3},
        "controls": quick | {"controls_dataset": str(few), "controls_training": str(other)},
        # Named as a user would name a build of their own, which must not pass for real data.
        "diagnosis": cards | {"dataset": str(demo.dataset), "predictions": [str(demo.predictions["listener"])]},
        "graders": quick | {"grader_embedder": "", "grader_dataset": str(few), "grader_rounds": 2},
        "mixcards": cards,
        "questions": quick | {"qa_probe": probe, "qa_chooser": chooser, "qa_repair_sample": 2},
        "realism": quick | {"degradation_clips": 8, "distance_splits": 5, "distance_permutations": 9},
        "sonicbench": quick | {"sonic_demo_items": 20, "sonic_stimuli": str(tmp_path / "pitch")},
    }
    assert set(parameters) == {path.stem for path in NOTEBOOKS.glob("*.ipynb")}
    cells = [
        nbformat.v4.new_code_cell(source, metadata={"run": [name, turn]})
        for (name, given), turn in itertools.product(parameters.items(), (1, 2))
        for source in cells_of(name, given)
    ]
    own = nbformat.v4.new_code_cell("import matplotlib.pyplot as plt\nplt.plot([1, 2]);", metadata={"run": ["own", 1]})
    notebook = nbformat.v4.new_notebook(cells=[*cells, own])
    options = {"kernel_manager_class": reproduction._ThisPython, "resources": {"metadata": {"path": str(folder)}}}
    NotebookClient(notebook, kernel_name="python3", **options).execute()

    def n_shown(name, turn):
        outputs = (output for cell in notebook.cells if cell.metadata.run == [name, turn] for output in cell.outputs)
        return sum("image/png" in output.get("data", {}) for output in outputs)

    items = read_manifest(folder / "output")["items"]
    n_saved = sum(name.endswith(".png") for item in items for name in item["files"])
    first, second = ({name: n_shown(name, turn) for name in parameters} for turn in (1, 2))
    assert first == second and n_shown("own", 1) == 1
    assert sum(first.values()) == n_saved + first["start-here"] and first["start-here"] == 1
    assert {item["id"] for item in items if item["provenance"] == "recomputed"} == {"diagnosis/constant-loudness"}
    expected = {f"mixcards/table-{n}" for n in range(1, 18)} | {f"sonicbench/finding-{n}" for n in range(1, 5)}
    assert expected | {f"mixcards/figure-{n}" for n in (*range(1, 15), 18, 19, 20, 21)} <= {i["id"] for i in items}
    assert {path: path.stat().st_mtime_ns for path in (tmp_path / "reports").rglob("*")} == before
