"""From a matrix to a file."""

from typing import Any

import numpy as np

from gramsmith._inputs import is_frame
from gramsmith._storage import atomic_path


def check_output(path: Any, format: str | None = None) -> None:
    return None


def write_matrix(
    path: Any, M: Any, *, format: str | None = None, decimals: int | None = None, original: Any = None
) -> None:
    import pandas as pd

    with atomic_path(path) as scratch:
        if str(path).endswith(".npy"):
            np.save(scratch, np.asarray(M))
        else:
            digits = None if decimals is None else f"%.{decimals}f"
            pd.DataFrame(M).to_csv(scratch, header=is_frame(M), index=is_frame(M), float_format=digits)
