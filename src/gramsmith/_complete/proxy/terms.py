"""What the row model takes from a proxy: terms to regress on, and a kernel of how alike two objects are to it.

Stored models hold coefficients of these terms, so their number, order and meaning must never change.
"""

import numpy as np

from gramsmith._complete.proxy.inputs import SideData
from gramsmith._complete.proxy.views import Proxy
from gramsmith._numerics.linalg import gram, matmul, row_squares
from gramsmith._types import Array

_BENDS = (0.15, 0.5, 0.85, 0.98)  # quantiles of the proxy at which its relation to the kernel may change slope
_CLOSE, _VERY_CLOSE = 1.0, 2.5  # standard deviations above what two objects' means lead one to expect
TERMS_A_VIEW = 7 + len(_BENDS)


def with_nearest_on_diagonal(A: Array) -> Array:
    """In place. An object's similarity to itself is unlike its other entries, so the largest of those stands in."""
    np.fill_diagonal(A, -np.inf)
    np.fill_diagonal(A, A.max(axis=1))
    return A


def distances_from(products: Array, squares: Array, other_squares: Array) -> Array:
    return np.asarray(np.sqrt(np.maximum(squares[:, None] + other_squares - 2 * products, 0.0)))


class _View:
    """One similarity's terms. Its statistics are those of the kernel's own objects."""

    def __init__(self, A: Array) -> None:
        self._least, self._range = A.min(), np.ptp(A) or 1.0
        unit = (A - self._least) / self._range
        self._mean, self._spread = unit.mean(), unit.std() or 1.0
        z = self._standardized(A)
        self._bends = np.quantile(z[:: 1 + len(z) // 256], _BENDS).astype(np.float32)
        self._column_means, self._contrast_spread = z.mean(axis=0), 1.0
        self._contrast_spread = float(self.contrast(A).std()) or 1.0
        self.own_contrast = self.contrast(A)

    def _standardized(self, rows: Array) -> Array:
        unit = np.clip((rows - self._least) / self._range, 0.0, 1.0)
        return np.asarray((unit - self._mean) / self._spread, np.float32)

    def contrast(self, rows: Array) -> Array:
        """What is left of the proxy beyond the means of its rows and columns."""
        z = self._standardized(rows) - self._column_means
        return np.asarray((z - z.mean(axis=1, keepdims=True)) / self._contrast_spread)

    def write_terms(self, rows: Array, out: Array) -> None:
        z, contrast, n = self._standardized(rows), self.contrast(rows), rows.shape[1]
        out[0], out[1] = z, z * z
        # Positive values may be exponentials, as the kernel's may.
        out[2] = np.log(np.clip(rows / self._least, 1.0, 1 + self._range / self._least)) if self._least > 0 else 0.0
        out[3], out[4] = np.maximum(contrast - _CLOSE, 0), np.maximum(contrast - _VERY_CLOSE, 0)
        # Two objects that resemble the same others are alike, even where their own proxy value is noisy.
        out[5] = matmul(contrast, self.own_contrast.T) / n
        out[6] = matmul(out[3], np.maximum(self.own_contrast - _CLOSE, 0).T) / n
        for term, bend in zip(out[7:], self._bends, strict=True):
            np.maximum(z - bend, 0, out=term)


class Terms:
    """Gives the terms, of shape (terms, objects, n), and the kinship, of shape (objects, n), of old or new objects."""

    def __init__(self, proxy: Proxy) -> None:
        self._proxy = proxy
        self._views = [_View(A) for A in self._own_rows()]
        self._profiles = np.hstack([view.own_contrast for view in self._views])
        self._squares = row_squares(self._profiles)
        distances = distances_from(gram(self._profiles), self._squares, self._squares)
        np.fill_diagonal(distances, 0.0)
        self._width = float(distances.mean()) or 1.0
        self.kinship: Array = np.exp(-distances / self._width)

    def _own_rows(self) -> list[Array]:
        return [with_nearest_on_diagonal(A) for A in self._proxy.views(self._proxy.data)]

    def of_own(self) -> Array:
        terms = self._stacked(self._own_rows())
        for start in range(0, len(terms), TERMS_A_VIEW):
            for term in terms[start + 5 : start + 7]:
                with_nearest_on_diagonal(term)
        return terms

    def of_new(self, new: SideData) -> tuple[Array, Array]:
        rows = self._proxy.views(new)
        profiles = np.hstack([view.contrast(part) for view, part in zip(self._views, rows, strict=True)])
        distances = distances_from(matmul(profiles, self._profiles.T), row_squares(profiles), self._squares)
        return self._stacked(rows), np.exp(-distances / self._width)

    def _stacked(self, rows: list[Array]) -> Array:
        terms = np.empty((len(rows), TERMS_A_VIEW, *rows[0].shape), np.float32)
        for view, part, out in zip(self._views, rows, terms, strict=True):
            view.write_terms(part, out)
        return terms.reshape(-1, *rows[0].shape)
