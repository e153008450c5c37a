"""Programs written against a released mixlab keep working, and what they stored still opens."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("script", ["surface.py", "stored.py"])
def test_released_promise_holds(shared, script):
    check = subprocess.run([sys.executable, shared / "released" / script], capture_output=True, text=True)
    assert check.returncode == 0, check.stdout + check.stderr
