import os
import tarfile
from pathlib import Path

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

matplotlib.use("Agg")
settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data, which holds data/ and cases/."""
    folder = os.environ.get("MIXLAB_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs outside data: set MIXLAB_TEST_DATA")
    return Path(folder)


@pytest.fixture(scope="session", autouse=True)
def _session_cache(tmp_path_factory):
    """Keep fixtures that outlive one test away from the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MIXLAB_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _fresh_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MIXLAB_CACHE", str(tmp_path / "mixlab-cache"))


@pytest.fixture(scope="session")
def hub_model():
    """Return a small real model's id once it is at hand; skip where it cannot be downloaded."""
    from mixlab.io.errors import ModelError
    from mixlab.models.loading import model_revision

    def require(model):
        try:
            model_revision(model)
        except ModelError as error:
            if os.environ.get("CI"):
                raise
            pytest.skip(str(error))
        return model

    return require


@pytest.fixture(scope="session")
def demo(_session_cache, tmp_path_factory):
    """What `demo_run` returns. It takes half a minute to make, so all tests share it and none may change it."""
    from mixlab.demo import demo_run

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MIXLAB_CACHE", str(tmp_path_factory.mktemp("demo")))
        return demo_run()


@pytest.fixture
def cached_demo(demo, _fresh_cache):
    """Put the shared demo into this test's cache folder, where `demo_run` finds it."""
    benchmarks = Path(os.environ["MIXLAB_CACHE"], "benchmarks")
    benchmarks.mkdir(parents=True)
    (benchmarks / demo.dataset.parent.name).symlink_to(demo.dataset.parent)


@pytest.fixture(scope="session")
def cmi(shared, tmp_path_factory):
    """CMI-Bench's real files, unpacked: results/SYSTEM/ and questions/."""
    folder = tmp_path_factory.mktemp("cmi")
    with tarfile.open(shared / "data/cmi/cmi.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def pytest_collection_modifyitems(items):
    """Start with the files that take minutes, so that no worker is left with one of them at the end."""
    items.sort(key=lambda item: item.path.name not in ("test_notebooks_in_a_kernel.py", "test_docs.py"))
