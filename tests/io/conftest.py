import warnings

import numpy as np
import pytest

import gramsmith as gs


@pytest.fixture(autouse=True)
def without_notes():
    """Most of these files are untidy on purpose. The tests of their notes ask for them."""
    with warnings.catch_warnings(action="ignore", category=gs.DataWarning):
        yield


@pytest.fixture
def saved(tmp_path):
    """Save text or bytes under a name, and return the path."""

    def save(content, name="matrix.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(saved):
    return lambda content, name="matrix.csv", **options: gs.read_matrix(saved(content, name), **options)


@pytest.fixture
def refusal(read):
    """The message with which a file is refused."""

    def message(content, name="matrix.csv", **options):
        with pytest.raises(gs.InputError) as caught:
            read(content, name, **options)
        return str(caught.value)

    return message


@pytest.fixture
def same():
    """Assert that a matrix has exactly these values and labels."""

    def check(matrix, values, labels=None, columns=None):
        np.testing.assert_array_equal(np.asarray(matrix), np.asarray(values, dtype=float), strict=True)
        if labels is None:
            assert isinstance(matrix, np.ndarray)
        else:
            assert (list(matrix.index), list(matrix.columns)) == (list(labels), list(columns or labels))

    return check
