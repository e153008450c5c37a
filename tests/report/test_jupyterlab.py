"""The start-here notebook and its explorer, in real JupyterLab in a real browser."""

import os
import secrets
import socket
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from mixlab.io.audio import write_audio
from tests.card_rows import random_benchmark, write_rows
from tests.report.browser import launch, needs_browser

pytestmark = pytest.mark.slow


@pytest.fixture
def lab(tmp_path):
    """The URL of the start-here notebook, set to a newcomer's own files."""
    dataset, perfect = random_benchmark(16)
    for number, row in enumerate(dataset):
        write_audio(tmp_path / f"{number}.wav", 0.1 * np.sin(np.arange(16_000) + number), 16_000)
        row["audio"] = row["sources"][0]["stem"] = f"{number}.wav"
    for name, rows in {"scenes": dataset, "perfect": perfect, "guessing": random_benchmark(16, seed=1)[1]}.items():
        write_rows(tmp_path / f"{name}.jsonl", rows)
    notebook = nbformat.read(Path(__file__).parents[2] / "notebooks/start-here.ipynb", as_version=4)
    assert len(notebook.cells) <= 10
    notebook.cells[1].source += '\nbenchmark, options = "scenes.jsonl", {"judge": "exact"}'
    notebook.cells[1].source += '\nreplies = ["guessing.jsonl", "perfect.jsonl"]'
    nbformat.write(notebook, tmp_path / "start-here.ipynb")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    token = secrets.token_hex()
    options = [f"--port={port}", "--ip=127.0.0.1", "--no-browser", "--allow-root", "--expose-app-in-browser"]
    offline = ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    offline += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    folders = {name: str(tmp_path / ".jupyter") for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR")}
    command = [sys.executable, "-m", "jupyterlab", *options, *offline]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | folders | {"JUPYTER_TOKEN": token}) as server:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/lab/tree/start-here.ipynb?token={token}"
        finally:
            server.terminate()


@needs_browser
def test_a_newcomer_gets_a_verdict_a_scene_to_play_and_a_figure(lab, tmp_path):
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        browser = launch(playwright)
        page = browser.new_page(viewport={"width": 1400, "height": 4000})
        page.goto(lab)
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'",
            timeout=120_000,
        )
        page.evaluate("window.jupyterapp.commands.execute('notebook:run-all-cells')")
        expect(page.locator(".jp-RenderedHTML table").first).to_contain_text("It listened")
        expect(page.get_by_text("No located errors.")).to_be_visible()
        page.get_by_label("System").select_option("guessing")
        expect(page.get_by_role("heading", name="Located errors")).to_be_visible()
        page.get_by_label("Error", exact=True).select_option("split")
        expect(page.get_by_text("No scene has an error of this kind.")).to_be_visible()
        page.get_by_label("Error", exact=True).select_option("omitted")
        players = page.locator("audio")
        expect(players).to_have_count(2)  # the mixture and a stem
        assert players.last.evaluate("async audio => { await audio.play(); return audio.duration }") == pytest.approx(1)
        expect(page.locator(".jp-RenderedImage img")).to_have_count(1)
        expect(page.locator(".jp-OutputArea").get_by_text("Open my-report/report.html")).to_be_visible()
        page.screenshot(path=tmp_path / "lab.png")
        browser.close()
    assert (tmp_path / "my-report/scores.pdf").exists()
