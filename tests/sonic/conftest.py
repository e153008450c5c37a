import pytest

from mixlab.sonic.making import make_stimuli


@pytest.fixture(scope="session")
def stimuli(tmp_path_factory):
    """Every attribute at the default margins: the folder and its items."""
    folder = tmp_path_factory.mktemp("stimuli")
    return folder, make_stimuli(folder, 6, seed=3, workers=1)


@pytest.fixture(scope="session")
def pitches(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pitches")
    return folder, make_stimuli(folder, 24, attributes=["pitch"], margins={"pitch": [1.5, 3, 6]}, workers=1)
