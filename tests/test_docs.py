"""The docs' examples run, their commands parse, and their links lead somewhere."""

import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import mixlab
from mixlab.cli.main import build_parser
from tests.card_rows import quietly

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@each_page
def test_python_examples_run(page, tmp_path, monkeypatch, request):
    if any("demo_run(" in code for code in blocks(page, "python")):
        request.getfixturevalue("cached_demo")
    monkeypatch.chdir(tmp_path)
    namespace = {}
    with quietly():
        for code in blocks(page, "python"):
            exec(compile(code, page.name, "exec"), namespace)
    plt.close("all")
    # Examples that need a model or outside data are marked no-run; their names must still exist.
    for code in blocks(page, "python no-run"):
        compile(code, page.name, "exec")
        assert set(re.findall(r"\bmixlab\.(\w+)\(", code)) <= set(mixlab.__all__)


@each_page
def test_commands_parse(page):
    parser = build_parser()
    for code in blocks(page, "sh"):
        for line in code.replace("\\\n", " ").splitlines():
            if line.startswith("mixlab "):
                parser.parse_args(shlex.split(line, comments=True)[1:])


@each_page
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?://)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def test_every_page_and_public_name_is_listed():
    readme, api = (ROOT / "README.md").read_text(), (ROOT / "docs/api.md").read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
    assert [name for name in mixlab.__all__ if f"`{name}`" not in api] == []
