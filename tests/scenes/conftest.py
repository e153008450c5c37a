import pytest

from tests.scenes.making import make_library


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """The manifest of a small library on disk."""
    return make_library(tmp_path_factory.mktemp("library"))
