"""Points that come as rows of kernel values, with a column for each point of the stream so far."""

from dataclasses import dataclass

import numpy as np

from gramsmith._errors import InputError
from gramsmith._inputs import aligned, as_real, axes_of, round_off_of, symmetrized, unwrapped
from gramsmith._inputs.labels import is_default_index, require_unique
from gramsmith._inputs.symmetry import ASK_FOR_REPAIR
from gramsmith._kernels.functions import INDEFINITE, Points, indefinite
from gramsmith._numerics.linalg import cholesky
from gramsmith._schema import stored
from gramsmith._types import Array, Labels, MatrixLike

_CONSTANT_DIAGONAL = 1e-6  # the relative spread that single precision leaves on a normalised kernel's diagonal
_SCREENED_TOGETHER = 256  # points, which keeps the screening linear in their number


@stored("labels", "diagonal_range")
@dataclass(frozen=True)
class Precomputed:
    """What a stream of kernel rows has shown of its points. K holds the checked numbers of a `table` of such rows."""

    labels: Labels = None
    diagonal_range: tuple[float, float] = (np.inf, -np.inf)

    def after(self, table: MatrixLike, K: Array, n_seen: int, owner: str) -> tuple["Precomputed", Points]:
        """The stream with a further batch, and the batch's points."""
        labels = _labels_after(self.labels, *axes_of(table)) if n_seen == 0 or self.labels is not None else None
        K = _in_order(K, axes_of(table)[1], labels, n_seen, len(K), owner)
        names = None if labels is None else labels[n_seen:]
        own = symmetrized(K[:, n_seen:], "X", names, round_off=round_off_of(table), remedy=ASK_FOR_REPAIR)
        _screen(K, own)
        diagonal, (low, high) = own.diagonal().copy(), self.diagonal_range
        return Precomputed(labels, (min(low, diagonal.min()), max(high, diagonal.max()))), Points(K, diagonal)

    def query(self, table: MatrixLike, K: Array, diagonal: MatrixLike | None, n_seen: int, owner: str) -> Points:
        """Points to score, with the k(x, x) that is given, or else with that of training if it was constant."""
        rows, columns = axes_of(table)
        K = _in_order(K, columns, self.labels, n_seen, 0, owner)
        if diagonal is None:
            low, high = self.diagonal_range
            low = low if n_seen > 1 else 1.0  # one value is no sign of a constant, unless it is the usual one
            return Points(K, np.full(len(K), high) if abs(high - low) <= _CONSTANT_DIAGONAL * high else None)
        given = unwrapped(diagonal)
        squares = aligned(as_real(given, "diagonal"), _names(axes_of(given)[0]), rows, "The labels of diagonal")
        if squares.shape not in ((), (len(K),)):
            raise InputError(f"diagonal has shape {squares.shape}. Give one k(x, x) for each of the {len(K)} rows.")
        return Points(K, np.broadcast_to(squares, len(K)))


def _names(axis: Labels) -> Labels:
    """A batch's default numbers start at zero wherever it stands in the stream, so they name nothing."""
    return None if axis is None or is_default_index(axis) else axis


def _labels_after(earlier: Labels, new: Labels, columns: Labels) -> Labels:
    """The labels of the points learnt so far and then of a batch; None if the batch has none."""
    if new is None or columns is None:
        return None
    if is_default_index(new):  # then the columns name the batch's points, if anything does
        n_new = len(new)
        if earlier is not None:
            new = columns[~columns.isin(earlier)]
        elif not columns.isin(new).all():
            new = columns
        if len(new) != n_new:
            return None
    labels = new if earlier is None else earlier.append(new)
    require_unique(labels, "The row labels of X")
    return labels


def _in_order(K: Array, columns: Labels, labels: Labels, n_seen: int, n_new: int, owner: str) -> Array:
    K = aligned(K, _names(columns), labels, "The column labels of X", axis=1)
    if K.shape[1] != n_seen + n_new:
        raise InputError(
            f"X has {K.shape[1]} features, but {owner} is expecting {n_seen + n_new} features as input: precomputed "
            f"rows need a column for each of the {n_seen} points learnt so far"
            + (f", then one for each of the {n_new} new points." if n_new else ".")
        )
    return K


def _screen(rows: Array, own: Array) -> None:
    """Look for indefiniteness in the new points' own matrix, since an update sees only the model's directions."""
    diagonal = own.diagonal()
    if (impossible := (diagonal <= 0) & rows.any(axis=1)).any():
        raise indefinite(int(np.argmax(impossible)))
    shift = np.where(diagonal > 0, INDEFINITE * diagonal, 1.0)

    def is_definite(start: int, stop: int) -> bool:
        return cholesky(own[start:stop, start:stop], shift=shift[start:stop]) is not None

    for start in range(0, len(own), _SCREENED_TOGETHER):
        if not is_definite(start, start + _SCREENED_TOGETHER):
            raise indefinite(next(row for row in range(start, len(own)) if not is_definite(start, row + 1)))
