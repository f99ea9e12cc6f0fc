"""From a file to a matrix."""

from typing import Any

import numpy as np

from gramsmith._errors import InputError
from gramsmith._io.options import ReadOptions
from gramsmith._io.records import MatrixFile


def read_file(path: Any, options: ReadOptions, *, square: bool = True, correlation: bool = False) -> MatrixFile:
    import pandas as pd

    try:
        if str(path).endswith(".npy"):
            return MatrixFile(np.load(path, allow_pickle=False))
        cells = pd.read_csv(path, header=None, dtype=str, keep_default_na=False).to_numpy()
        try:
            return MatrixFile(np.where(cells == "", "nan", cells).astype(float))
        except ValueError:
            values = np.where(cells[1:, 1:] == "", "nan", cells[1:, 1:]).astype(float)
            return MatrixFile(values, pd.Index(cells[1:, 0]), pd.Index(cells[0, 1:]))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}.") from error


def read_companion(path: Any, options: ReadOptions, *, square: bool = True, vector: bool = False) -> MatrixFile:
    return read_file(path, options, square=square)


def read_matrix(path: Any, **options: Any) -> Any:
    return read_file(path, ReadOptions(**options)).matrix
