"""The types that signatures are written in. The libraries behind them are imported only where they are used."""

import os
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from matplotlib.figure import Figure as Figure
    from pandas import DataFrame as DataFrame
    from pandas import Index as Index
    from pandas import Series as Series
    from scipy.sparse import sparray as Sparse
else:
    DataFrame = Figure = Index = Series = Sparse = Any

Array = NDArray[Any]
Labels: TypeAlias = Index | None
PathLike = str | os.PathLike[str]
RandomState = int | np.random.Generator | np.random.RandomState | None


class Result(Protocol):
    """What `nearest_psd`, `complete` and their like return."""

    @property
    def matrix(self) -> Array | DataFrame: ...


# pandas, polars and xarray tables are array-like.
MatrixLike: TypeAlias = ArrayLike | Sparse | Result
