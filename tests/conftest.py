import pytest

from benchmarks.harness import DATA


@pytest.fixture(scope="session")
def data():
    """The folder of third-party matrices, which the project cannot distribute."""
    if not DATA.is_dir():
        pytest.skip("the real data is absent; set GRAMSMITH_DATA to its folder")
    return DATA
