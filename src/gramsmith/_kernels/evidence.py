"""What is known of the true kernel beside the valid one that stands for it: its neighbours, and intervals."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gramsmith._errors import InputError
from gramsmith._kernels.calibration import FEWEST_HELD, Calibration
from gramsmith._kernels.factored import FactoredKernel
from gramsmith._numerics.linalg import matmul
from gramsmith._schema import stored
from gramsmith._types import Array, Sparse

_NUMBERS_AT_A_TIME = 2**22
_PAIRS_AT_A_TIME = 2**17
_ENOUGH_FOR_A_BOUND = 200  # measured values; if all keep to a bound, a gap is unlikely to break it


@stored("measured", "unrepaired", "groups", "deviations", "is_nonnegative", calibration=Calibration)
@dataclass(frozen=True, eq=False)
class Evidence:
    """Making a kernel valid moves its entries, most of all the largest of an indefinite one. This remembers them."""

    measured: Array | Sparse | None = None  # a mask of `unrepaired`; or the values themselves, beside a thin kernel
    unrepaired: Array | None = None  # measured values and predictions, or NaN where the repair filled the gap
    calibration: Calibration | None = None
    groups: Array | None = None  # of the objects, if no pair between them was measured
    deviations: Array | None = None  # evenly spaced quantiles of |measured - mean|, if a proxy links the groups
    is_nonnegative: bool = False

    def neighbors(self, kernel: FactoredKernel, objects: Array, k: int) -> tuple[Array, Array]:
        """`objects` has the kernel's row for each of the user's, some of which may be copies."""
        n = len(objects)
        indices, values = np.empty((n, k), np.intp), np.empty((n, k))
        step = max(1, _NUMBERS_AT_A_TIME // n)
        for start in range(0, n, step):
            span = slice(start, start + step)
            rows = self._rows(kernel, objects[span])
            rows = rows if n == kernel.n else rows[:, objects]
            rows[np.arange(len(rows)), np.arange(n)[span]] = -np.inf
            indices[span], values[span] = largest_of_rows(rows, k)
        return indices, values

    def _rows(self, kernel: FactoredKernel, chosen: Array) -> Array:
        if kernel.dense is not None:
            rows = kernel.dense[chosen]
        else:
            rows = matmul(kernel.factor[chosen], kernel.factor.T)
            rows[np.arange(len(chosen)), chosen] += kernel.residual[chosen]
        if self.measured is not None and self.unrepaired is not None:
            np.copyto(rows, self.unrepaired[chosen], where=self.measured[chosen])
        elif self.measured is not None:
            known = sparse.coo_array(self.measured[chosen])
            rows[known.coords] = known.data
        return rows

    def interval(self, kernel: FactoredKernel, i: Array, j: Array, level: float) -> tuple[Array, Array]:
        """For vectors of positions."""
        low, high = np.empty(len(i)), np.empty(len(i))
        for start in range(0, len(i), _PAIRS_AT_A_TIME):
            span = slice(start, start + _PAIRS_AT_A_TIME)
            low[span], high[span] = self._interval(kernel, i[span], j[span], level)
        return low, high

    def _interval(self, kernel: FactoredKernel, i: Array, j: Array, level: float) -> tuple[Array, Array]:
        entries = kernel.entries(i, j)
        centres, is_gap = self._estimates(entries, i, j)
        widths = np.zeros(len(i))
        if is_gap.any():
            i, j = i[is_gap], j[is_gap]
            found = self._checked_calibration(level).half_widths(i, j, centres[is_gap], level)
            apart = np.zeros(0, np.intp) if self.groups is None else np.flatnonzero(self.groups[i] != self.groups[j])
            if self.deviations is not None:  # nothing like these pairs was held out
                found[apart] = np.quantile(self.deviations, level)
            else:  # and only validity limits them
                lengths = [np.sqrt(kernel.entries(ends[apart], ends[apart])) for ends in (i, j)]
                found[apart] = lengths[0] * lengths[1]
            widths[is_gap] = found
        low = np.maximum(centres - widths, 0.0) if self.is_nonnegative else centres - widths
        return low, np.maximum(centres + widths, low)

    def _estimates(self, entries: Array, i: Array, j: Array) -> tuple[Array, Array]:
        """The values before the repair, and which of them were not measured."""
        if self.unrepaired is not None:
            centres = np.where(np.isnan(before := self.unrepaired[i, j]), entries, before)
            return centres, i != j if self.measured is None else ~self.measured[i, j] & (i != j)
        if self.measured is None:
            return entries, i != j
        held = sparse.csr_array(self.measured)
        places = sparse.csr_array((np.arange(1, held.nnz + 1), held.indices, held.indptr), held.shape)[i, j]
        return np.where(places > 0, held.data[places - 1], entries), (places == 0) & (i != j)

    def _checked_calibration(self, level: float) -> Calibration:
        if self.calibration is None:
            raise InputError(
                f"This result has no intervals, since they need at least {FEWEST_HELD} pairs that were held out and "
                'predicted. There are none with few pairs, with method="sdp" or "spectral", or in a file of an earlier '
                "release. entry_range gives the values that validity alone allows."
            )
        if level > self.calibration.highest_level:
            raise InputError(
                f"level={level:g} is more than {len(self.calibration.ratios):,} held-out pairs can vouch for. "
                f"Ask for at most {np.floor(1e4 * self.calibration.highest_level) / 1e4:g}."
            )
        return self.calibration


def are_nonnegative(values: Array) -> bool:
    return len(values) >= _ENOUGH_FOR_A_BOUND and bool(values.min() >= 0)


def largest_of_rows(rows: Array, k: int) -> tuple[Array, Array]:
    """The columns and the values of each row's k largest entries, in descending order."""
    columns = np.sort(np.argpartition(rows, -k, axis=1)[:, -k:], axis=1)
    columns = np.take_along_axis(columns, np.argsort(-np.take_along_axis(rows, columns, 1), 1, kind="stable"), 1)
    return columns, np.take_along_axis(rows, columns, 1)
