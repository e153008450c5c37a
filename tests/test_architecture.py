import ast
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import mixlab

ROOT = Path(__file__).parents[1]
# Imports point down this list. Packages on one line do not import each other, but for `TOOLKIT_NEEDS`.
LAYERS = (
    ("cli",),
    ("report", "demo", "sonic", "scenes", "audits", "graders", "distances", "listening"),
    ("evaluation",),
    ("choice", "open", "cards", "result"),
    ("verdict",),
    ("running",),
    ("replies", "text"),
    ("models", "stats", "display"),
    ("catalog",),
    ("io",),
)
TOOLKIT_NEEDS = {"demo": {"scenes"}, "sonic": {"scenes"}, "scenes": {"distances"}, "report": {"sonic"}}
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
    depth = {package: number for number, layer in enumerate(LAYERS) for package in layer}
    for path in MODULES:
        package = path.relative_to(ROOT / "mixlab").parts[0].removesuffix(".py")
        for parts in imported(ast.walk(ast.parse(path.read_text()))):
            if parts[0] == "mixlab" and parts[1] not in ("_version", package, *TOOLKIT_NEEDS.get(package, ())):
                assert depth[parts[1]] > depth[package], f"{path} imports {parts}"


def test_saved_choices_load_no_other_family_and_no_toolkit(tmp_path):
    (tmp_path / "log.csv").write_text("id,question,A,B,answer,reply\n1,Which drum?,snare,kick,B,kick\n")
    code = "import sys, mixlab; mixlab.evaluate('log.csv', replies='log.csv', out='o'); print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True, cwd=tmp_path)
    packages = {name.split(".")[1] for name in done.stdout.split() if name.startswith("mixlab.")}
    assert "choice" in packages and not packages & {"open", "cards", *LAYERS[1]}


def test_no_code_filters_mixlab_s_warnings():
    for path in MODULES:
        assert not re.search(r"(filterwarnings|catch_warnings)\(.*MixlabWarning", path.read_text()), path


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
