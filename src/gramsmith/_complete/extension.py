"""Rows of new objects, treated as the completion treated its own: the gaps are filled, and the repair is repeated."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gramsmith._complete.model import FactorModel
from gramsmith._complete.observed import Observed, row_sums
from gramsmith._complete.proxy.blend import Blend
from gramsmith._complete.proxy.inputs import SideData
from gramsmith._complete.proxy.thin import FactorPrior
from gramsmith._complete.proxy.views import Proxy
from gramsmith._inputs import as_real
from gramsmith._kernels.factored import FactoredKernel
from gramsmith._numerics.linalg import cholesky, cholesky_solve, eigh, matmul, norm, row_squares
from gramsmith._repair.result import Repaired
from gramsmith._schema import Key, stored
from gramsmith._types import Array, Sparse

_MATERIAL_REPAIR = 1e-7  # relative change above which a repair did more than add its Cholesky margin
_CLIPPED = 1e-7  # of the largest eigenvalue: how near to the floor solvers leave a direction that they removed
_LEAST_NUGGET = 1e-8  # on the correlation scale; eigenvalues below it are the solver's noise
_SAME_VALUE = 1e-6  # relative; it allows for a round trip through single precision
_ROWS_AT_A_TIME = 256  # so that the temporaries stay in cache


@stored(
    "fill", "fingerprints", "groups", "repair_weights", model=FactorModel, survival=Key(optional=True),
    blend=Key(holds=(Blend,), default=None), prior=Key(holds=(FactorPrior,), default=None),
)  # fmt: skip
@dataclass(frozen=True, eq=False)
class Extension:
    """What a completion keeps, beside its kernel, in order to take in new objects."""

    fill: str  # "model", "conditional" (the fill of largest determinant) or "zero"
    fingerprints: Array  # of the training objects' observed rows
    model: FactorModel | None = None
    groups: Array | None = None  # of the training objects, if the model knows nothing between them
    repair_weights: Array | None = None
    survival: float = 1.0  # the share of an observed entry's departure from the model that outlived the repair
    blend: Blend | None = None  # what a proxy adds to a dense model
    prior: FactorPrior | None = None  # and to a thin one

    @property
    def proxy(self) -> Proxy | None:
        return self.blend.rows.proxy if self.blend else self.prior.proxy if self.prior else None


class Extender:
    """Applies an `Extension` to CSR rows of observed kernel entries, and to their side data if it has a proxy."""

    def __init__(self, extension: Extension, kernel: FactoredKernel, repair: Repaired | None) -> None:
        self.extension, self.kernel, self.repair = extension, kernel, repair

    def rows(self, new: Sparse, side: SideData | None) -> Array:
        new_objects, twins = self._twins(new)
        if self.kernel.dense is not None:
            rows = self._within_range(self._filled(new, side))
            rows[new_objects] = self.kernel.values[twins]
        else:
            rows = matmul(self.features(new, side), self.kernel.factor.T)
            rows[new_objects, twins] += self.kernel.residual[twins]
        return rows

    def features(self, new: Sparse, side: SideData | None) -> Array:
        factor, model = self.kernel.factor, self.extension.model
        if self.kernel.dense is not None:
            features = matmul(self.rows(new, side), self._dual_factor)
        elif model is None:
            lengths = row_squares(factor.T)
            features = (new @ factor) / np.where(lengths > 0, lengths, 1.0)
        else:
            features = np.zeros((new.shape[0], factor.shape[1]))
            prior = self.extension.prior
            means = None if prior is None or side is None else prior.means(side)
            for k, (columns, values) in enumerate(_each_row(new)):
                values = self._shared(columns, values)
                if prior is None or means is None:
                    row = model.fold_in(columns, values)[0]
                else:
                    values = values if model.scale.units is None else values / model.scale.units[columns]
                    row = prior.row(means[k], model.factor[columns], model.scale.targets(values))
                features[k, : model.rank] = model.feature_unit * row
        new_objects, twins = self._twins(new)
        features[new_objects] = factor[twins]
        return features

    def _twins(self, new: Sparse) -> tuple[Array, Array]:
        """The rows that repeat a training object's, self-similarity and gaps included; and those objects."""
        known, order = self.extension.fingerprints, self._fingerprint_order
        found = _row_hashes(new.indptr, new.indices, new.data)
        nearest = order[np.searchsorted(known, found, sorter=order) % len(known)]
        matches = np.flatnonzero((known[nearest] == found) & (np.diff(new.indptr) > 0))
        return matches, nearest[matches]

    @cached_property
    def _fingerprint_order(self) -> Array:
        return np.argsort(self.extension.fingerprints, kind="stable")

    def _filled(self, new: Sparse, side: SideData | None) -> Array:
        model, groups, blend = self.extension.model, self.extension.groups, self.extension.blend
        filled = np.zeros(new.shape)
        for row, (columns, values) in zip(filled, _each_row(new), strict=True):
            if model is not None and len(columns):
                row[:] = model.predict_row(columns, self._shared(columns, values))
                if groups is not None:
                    row[~np.isin(groups, groups[columns])] = 0.0
            elif self.extension.fill == "conditional" and 0 < len(columns) < len(row):
                row[:] = self._conditional(columns, values)
            row[columns] = values + (1 - self.extension.survival) * (row[columns] - values)
        if blend is not None and side is not None:
            for start in range(0, len(filled), _ROWS_AT_A_TIME):
                span = slice(start, start + _ROWS_AT_A_TIME)
                known = as_real(new[span], "new_rows")
                counts = np.count_nonzero(~np.isnan(known), axis=1)
                mixed = blend.mixed(filled[span], blend.new_rows(known, side.rows(span)), counts, filled[span] != 0)
                filled[span] = np.where(np.isnan(known), mixed, known)
        return filled

    def _shared(self, columns: Array, values: Array) -> Array:
        """The values as the factor model should see them.

        A copy of a training object meets it at their self-similarity. The model leaves out the part of that which
        the object shares with no other, and would bend the whole row to reach it.
        """
        diagonal, model = self._diagonal[columns], self.extension.model
        assert model is not None
        met = np.flatnonzero(np.abs(values - diagonal) <= _SAME_VALUE * diagonal)
        shared = values.copy()
        shared[met] = np.minimum(values[met], model.predict(columns[met], columns[met]))
        return shared

    @cached_property
    def _diagonal(self) -> Array:
        if self.repair is not None:
            return self.repair.original.diagonal()
        everyone = np.arange(self.kernel.n)
        return np.asarray(self.kernel.entries(everyone, everyone))

    def _conditional(self, columns: Array, values: Array) -> Array:
        """X[:, N] X[N, N]^-1 k[N], which maximises the determinant of the bordered matrix whatever its corner."""
        X, root = self.kernel.values, self._root
        correlations, nugget = X[np.ix_(columns, columns)] / root[columns] / root[columns, None], self._nugget
        while (lower := cholesky(correlations, shift=nugget)) is None:
            nugget *= 100
        return matmul(X[columns].T, cholesky_solve(lower, values / root[columns]) / root[columns])

    @cached_property
    def _root(self) -> Array:
        diagonal = self.kernel.values.diagonal()
        return np.sqrt(np.where(diagonal > 0, diagonal, 1.0))

    @cached_property
    def _nugget(self) -> float:
        """New entries are as noisy as the repair found the old ones, and the noise competes with each direction."""
        assert self.repair is not None
        changes = (self.repair.values - self.repair.original) / self._root / self._root[:, None]
        rank = len(changes) - self._removed_directions.shape[1]
        known = changes[~np.isnan(changes)]
        return max(_LEAST_NUGGET, rank * float(np.mean(np.minimum(known**2, 1.0))) if len(known) else 0.0)

    def _within_range(self, rows: Array) -> Array:
        """Drop what the repair dropped. Raw values of an indefinite kernel mislead a model of the repaired one."""
        removed, weights = self._removed_directions, self._repair_weights
        if removed.size:
            rows -= matmul(matmul(rows * weights, removed), removed.T) / weights
        return rows

    @property
    def _repair_weights(self) -> Array:
        weights = self.extension.repair_weights
        return np.ones(self.kernel.n) if weights is None else weights

    @cached_property
    def _removed_directions(self) -> Array:
        assert self.repair is not None
        X, settings, weights = self.repair.values, self.repair.settings, self._repair_weights
        scaling = np.outer(weights, weights)
        if norm(np.nan_to_num(X - self.repair.original) * scaling) <= _MATERIAL_REPAIR * norm(X * scaling):
            return np.zeros((len(X), 0))
        floor = settings.get("min_eigenvalue") or 0.0
        if settings.get("decimals") is not None:
            floor += 2 * np.sqrt(len(X)) * 10.0 ** -settings["decimals"]  # the rounding, and the lift that absorbs it
        values, vectors = eigh((X - floor * np.eye(len(X))) * scaling, overwrite=True)
        return vectors[:, values <= _CLIPPED * values[-1]]

    @cached_property
    def _dual_factor(self) -> Array:
        """Turns kernel rows into features. The factor's columns are orthogonal on the correlation scale."""
        standardized = self.kernel.factor / self._root[:, None]
        return np.asarray(standardized / row_squares(standardized.T) / self._root[:, None])


def _each_row(new: Sparse) -> list[tuple[Array, Array]]:
    return [(new.indices[a:b], new.data[a:b]) for a, b in zip(new.indptr[:-1], new.indptr[1:], strict=True)]


def fingerprints_of(observed: Observed) -> Array:
    """A hash of each object's observed row, by which it is known when it comes again."""
    own = _entry_hashes(np.arange(observed.n), observed.diagonal)
    own[np.isnan(observed.diagonal)] = 0
    return np.asarray(own + _row_hashes(observed.starts, observed.columns, observed.values))


def _row_hashes(starts: Array, columns: Array, values: Array) -> Array:
    hashes = np.zeros(len(starts) - 1, np.uint64)
    for first in range(0, len(hashes), _ROWS_AT_A_TIME):
        part = starts[first : first + _ROWS_AT_A_TIME + 1]
        entries = slice(part[0], part[-1])
        hashes[first : first + _ROWS_AT_A_TIME] = row_sums(
            _entry_hashes(columns[entries], values[entries]), part - part[0]
        )
    return hashes


def _entry_hashes(columns: Array, values: Array) -> Array:
    # Stored files hold sums of these, so the mixing must never change. Rounding to 30 bits hides the round-off by
    # which a computed kernel differs from its transpose.
    rounded = (values.view(np.uint64) + np.uint64(2**21)) >> np.uint64(22)
    mixed = (columns.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15) + rounded
    for _ in range(2):
        mixed ^= mixed >> np.uint64(32)
        mixed *= np.uint64(0xD6E8FEB86659FD93)
    return np.asarray(mixed)
