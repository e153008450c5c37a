"""The system's Chromium, for tests of pages."""

import shutil

import pytest

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

needs_browser = pytest.mark.skipif(BROWSER is None, reason="needs Chromium")


def launch(playwright):
    return playwright.chromium.launch(executable_path=BROWSER, args=QUIET)
