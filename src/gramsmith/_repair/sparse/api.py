"""`nearest_sparse`."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from gramsmith._memory import require_memory
from gramsmith._numerics import banded
from gramsmith._progress import Report, reporter
from gramsmith._repair.problem.control import Control
from gramsmith._repair.problem.margin import FOR_SCIPY, HEADROOM
from gramsmith._repair.problem.options import RepairOptions
from gramsmith._repair.sparse.bands import Band, Layout, joined
from gramsmith._repair.sparse.proof import DEFAULT_TOL, SparseCertificate, judged
from gramsmith._repair.sparse.result import SparseRepair, SparseRepaired
from gramsmith._repair.sparse.solver import BandRepair, bytes_needed
from gramsmith._repair.sparse.statement import stated
from gramsmith._results import Status
from gramsmith._types import Array, MatrixLike, Sparse

_TOGETHER = 64, 2048  # components of fewer rows than the first are solved together, up to the second


def nearest_sparse(
    A: MatrixLike,
    *,
    symmetrize: str | None = None,
    tol: float = DEFAULT_TOL,
    max_iter: int | None = None,
    max_time: float | None = None,
    progress: bool | Report = False,
) -> SparseRepair:
    """The nearest positive semidefinite matrix with the same zeros and the same diagonal, with a proof.

    It suits a matrix whose zeros are values, such as linkage disequilibrium in a window. Each connected component is
    put in a narrow band, and no n by n array is formed. A component that is already definite stays as it is. Recheck
    the result with ``verify(A, r.matrix, r.certificate)``.

    Parameters
    ----------
    A : (n, n) sparse matrix, array, table or result
        What a sparse matrix does not store stays zero, as do the zeros of a dense one. A stored zero may move. A
        single triangle is mirrored. The diagonal must be positive, but in rows that are all zero.
    symmetrize, tol, progress
        As in `nearest_psd`.
    max_iter, max_time : optional
        Limits over all components. The matrix is then still valid, and there is a `ConvergenceWarning`.

    Returns
    -------
    SparseRepair
        With a sparse `matrix`, `status`, `distance`, `lower_bound`, `certificate` and `changes()`.

    Raises
    ------
    InputError
        If an entry is unknown, the diagonal is missing, or the narrowest band found does not fit in memory.

    Examples
    --------
    >>> import gramsmith as gs
    >>> from scipy import sparse
    >>> r = gs.nearest_sparse(sparse.csr_array([[1, 1, 0], [1, 1, 1], [0, 1, 1]]))
    >>> r.status, r.matrix.toarray().round(3).tolist()
    ('optimal', [[1.0, 0.707, 0.0], [0.707, 1.0, 0.707], [0.0, 0.707, 1.0]])
    """
    options = RepairOptions(symmetrize=symmetrize, tol=tol, max_iter=max_iter, max_time=max_time)
    return repair_sparse(A, options, progress)


def repair_sparse(A: MatrixLike, options: RepairOptions, progress: bool | Report) -> SparseRepair:
    control = options.control()
    values, labels = stated(A, options.symmetrize, options.unit_diagonal)
    layout = Layout.of(values)
    widest = int(layout.widths.max())
    require_memory(
        bytes_needed(layout.sizes, layout.widths),
        f"The narrowest band found for this pattern is {widest:,} wide, and repairing it",
        "Drop the weak entries between distant rows, or split the matrix.",
    )
    with reporter(progress) as control.report:
        X, V = _solved(values, layout, control)
    found, status = judged(values, labels, X, certificate := SparseCertificate(V), control.tol), Status.OPTIMAL
    if not found.optimal:
        quality = "valid, but not shown to be the nearest" if found.valid else "NOT valid"
        status = control.warn_unfinished(f"the matrix is {quality}. {found.reasons[0]}", "Try a larger tol.")
    details = SparseRepaired(X, values.data.copy(), labels, control.tol, len(layout.sizes), widest)
    return SparseRepair(status, found.valid, found.distance, found.lower_bound, certificate, control.n_iter, details)


def _solved(A: Sparse, layout: Layout, control: Control) -> tuple[Sparse, Array]:
    """Each part closes its own share of the gap. They share the columns of V, since no entry joins two of them."""
    X, factors = A.copy(), []
    for band in _parts(A, layout):
        part = BandRepair(band, HEADROOM * _margin(band), control)
        part.solve()
        i, j = band.objects[band.i], band.objects[band.j]
        X[i, j] = X[j, i] = part.values
        factors.append((band.objects, part.dual_factor()))
    shape = A.shape[0], max((factor.shape[1] for _, factor in factors), default=0)
    require_memory(12.0 * shape[0] * shape[1], "The certificate", "Repair the widest components by themselves.")
    V = np.zeros(shape, np.result_type(np.float32, *{factor.dtype for _, factor in factors if factor.size}))
    for objects, factor in factors:
        V[objects, : factor.shape[1]] = factor
    return sparse.csr_array(X), V


def _margin(band: Band) -> float:
    """On the correlation scale, where a valid matrix has no eigenvalue above the entries in a row."""
    return FOR_SCIPY * min(2 * band.width + 1, len(band.objects))


def _parts(A: Sparse, layout: Layout) -> Iterator[Band]:
    """The components that need repair."""
    small: list[Band] = []
    rows = 0
    for band in layout.bands(A):
        if not band.values.any() or banded.is_definite(band.diagonals(), -_margin(band)):
            continue
        if len(band.objects) >= _TOGETHER[0]:
            yield band
            continue
        small.append(band)
        if (rows := rows + len(band.objects)) >= _TOGETHER[1]:
            yield joined(small)
            small, rows = [], 0
    if small:
        yield joined(small)
