"""What is public is typed and complete, and the notebooks and docs use nothing else."""

import ast
import inspect
import json
import os
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest

import mixlab

ROOT = Path(__file__).parents[1]


def examples(path):
    if path.suffix == ".ipynb":
        cells = json.loads(path.read_text())["cells"]
        return "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    return "\n".join(re.findall(r"^```python[^\n]*\n(.*?)^```", path.read_text(), re.DOTALL | re.MULTILINE))


def private_uses(code):
    """The dotted names in `code` that reach past mixlab's public ones."""
    tree, imported = ast.parse(code), {"mixlab": "mixlab"}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            imported |= {alias.asname or alias.name: prefix + alias.name for alias in node.names}
    used = set(imported.values())
    for node in ast.walk(tree):
        first, _, rest = ast.unparse(node).partition(".") if isinstance(node, ast.Attribute) else ("", "", "")
        if first in imported and re.fullmatch(r"[\w.]+", rest):
            used.add(f"{imported[first]}.{rest}")
    return sorted(name for name in used if name.startswith("mixlab.") and not is_public(name))


def is_public(dotted):
    thing = mixlab
    for name in dotted.split(".")[1:]:
        if not inspect.ismodule(thing):
            break
        listed = getattr(thing, "__all__", [member for member in vars(thing) if not member.startswith("_")])
        if name not in (*listed, "__version__"):
            return False
        thing = getattr(thing, name)
    return True


def test_private_uses_are_found():
    code = "from mixlab.io import files\nimport mixlab as m\nm.gone\nmixlab.cards\nmixlab.score"
    assert private_uses(code) == ["mixlab.cards", "mixlab.gone", "mixlab.io.files"]


def test_notebooks_and_docs_use_public_names_only():
    paths = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("notebooks/*.ipynb")]
    assert {path.name: uses for path in paths if (uses := private_uses(examples(path)))} == {}


def classes_in(hint):
    if inspect.isclass(hint) and hint.__module__.startswith("mixlab"):
        yield hint.__name__
    for part in typing.get_args(hint):
        yield from classes_in(part)


def test_the_types_that_public_functions_return_are_public():
    for name in mixlab.__all__:
        if inspect.isfunction(function := inspect.unwrap(getattr(mixlab, name))):
            hint = function.__annotations__["return"]
            hint = vars(sys.modules[function.__module__]).get(hint) if isinstance(hint, str) else hint
            assert set(classes_in(hint)) <= set(mixlab.__all__), name


def test_mypy_sees_every_public_name_with_its_type_from_outside(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "site").mkdir()
    (tmp_path / "site/mixlab").symlink_to(ROOT / "mixlab")
    lines = ["import mixlab", *(f"reveal_type(mixlab.{name})" for name in mixlab.__all__), "mixlab.Bootstrap('many')"]
    (tmp_path / "user.py").write_text("\n".join(lines))
    # Reading NumPy's and matplotlib's types would take a minute, and says nothing about ours.
    options = ["--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent", "--cache-dir", os.devnull]
    command = [sys.executable, "-m", "mypy", *options, "--no-implicit-reexport", "user.py"]
    check = subprocess.run(command, cwd=tmp_path, env=os.environ | {"MYPYPATH": "site"}, capture_output=True, text=True)
    revealed = dict(zip(mixlab.__all__, re.findall(r'Revealed type is "(.*)"', check.stdout), strict=True))
    assert [name for name, kind in revealed.items() if kind == "Any"] == []
    assert re.findall(r"user.py:(\d+): error", check.stdout) == [str(len(lines))], check.stdout
