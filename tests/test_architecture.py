import ast
import json
import subprocess
import sys
from pathlib import Path

import pytest

import mixlab

ROOT = Path(__file__).parents[1]
LAYERS = (
    *("cli", "evaluation", "report", "demo", "sonic", "scenes", "audits", "cards", "answers", "questions"),
    *("distances", "listening", "running", "models", "stats", "io"),
)
MODEL_LIBRARIES = {"torch", "transformers", "openai", "vllm"}
MODULES = sorted({*(ROOT / "mixlab").glob("*/**/*.py"), ROOT / "mixlab/demo.py"})


def imported(nodes):
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "use absolute imports"
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_point_down():
    for path in MODULES:
        layer = path.relative_to(ROOT / "mixlab").parts[0].removesuffix(".py")
        for parts in imported(ast.walk(ast.parse(path.read_text()))):
            if parts[0] == "mixlab" and parts[1:2] != ["_version"]:
                assert parts[1:2] and parts[1] in LAYERS[LAYERS.index(layer) :], f"{path} imports {parts}"


def test_only_models_imports_model_libraries_and_only_inside_functions():
    for path in MODULES:
        tree = ast.parse(path.read_text())
        nodes = tree.body if path.relative_to(ROOT / "mixlab").parts[0] == "models" else ast.walk(tree)
        assert not MODEL_LIBRARIES & {parts[0] for parts in imported(nodes)}, path


def test_import_and_help_load_nothing_heavy():
    code = "import sys, mixlab.cli.main as m; m.build_parser().format_help(); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {*MODEL_LIBRARIES, "pandas", "scipy"} & set(loaded.stdout.split())


@pytest.mark.parametrize("name", mixlab.__all__)
def test_public_names_load_and_are_documented(name):
    text = getattr(mixlab, name).__doc__
    assert text and not text.startswith(f"{name}(")  # as dataclasses and named tuples write by themselves


def test_notebooks_have_no_outputs_and_literal_parameters():
    from mixlab.report.parameters import read_parameters

    for path in (ROOT / "notebooks").glob("*.ipynb"):
        assert ("out" in read_parameters(path)) == (path.stem != "start-here")
        assert not any(cell.get("outputs") for cell in json.loads(path.read_text())["cells"]), path
