"""`estimate_covariance`."""

import numpy as np

from gramsmith._display import counted
from gramsmith._errors import warn
from gramsmith._estimate.fit import fit
from gramsmith._estimate.observations import as_observations
from gramsmith._estimate.result import CovarianceEstimate, Estimated
from gramsmith._inputs import check_flag, entry_name, first_entry
from gramsmith._memory import require_memory
from gramsmith._numerics import linalg
from gramsmith._progress import Report, reporter
from gramsmith._types import Array, Labels, MatrixLike

_TOKEN_VARIANCE = 1e-3  # of a constant series, as a share of the least of the others
_SCIPY_CONDITION = 1e-6 / linalg.EPS  # beyond it SciPy's distributions call a matrix singular
_MATRICES, _TABLES = 40, 8  # peak memory, in n by n matrices and in copies of the data


def estimate_covariance(
    data: MatrixLike, *, prices: bool = False, progress: bool | Report = False
) -> CovarianceEstimate:
    """A covariance matrix that is safe to invert, from observations with gaps.

    A Gaussian model is fitted to every known value by expectation-maximisation. The eigenvalues of its correlations
    are then replaced by the variances of held-out rows along the eigenvectors. There is nothing to tune, and nothing
    is random. There may be more series than rows, and pairs that are never known together.

    Parameters
    ----------
    data : (rows, n) array, masked array or table
        A row for each observation and a column for each series. NaN is unknown.
    prices : bool
        The values are prices: estimate from the simple returns between consecutive rows. Rows that are labelled by
        dates are first put in order. A return next to an unknown price is unknown.
    progress : bool or function
        Draw progress on a terminal, or call ``progress(stage, done, total, detail)``.

    Returns
    -------
    CovarianceEstimate
        With `matrix`, `correlation`, `mean` and `n_overlap`.

    Raises
    ------
    InputError
        If a series has fewer than two values, a price is not positive, or the work does not fit in memory.

    Warns
    -----
    DataWarning
        For a series that is constant or very short, and for values that look like prices.

    Examples
    --------
    >>> import numpy as np, gramsmith as gs
    >>> data = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], size=1000)
    >>> data[:600, 1] = np.nan
    >>> e = gs.estimate_covariance(data)
    >>> e.correlation.round(1).tolist(), e.n_overlap.tolist()
    ([[1.0, 0.8], [0.8, 1.0]], [[1000, 400], [400, 400]])
    """
    values, labels, varies, doubts = as_observations(data, prices := check_flag(prices, "prices"))
    T, n = values.shape
    require_memory(
        8.0 * n * (_MATRICES * n + _TABLES * T),
        f"Estimating the covariance of {n:,} series from {counted(T, 'row')}",
        "Use fewer series. If the series are the rows, transpose the table.",
    )
    for doubt in doubts:
        warn(doubt)
    mean, deviation, correlation = np.nanmax(values, axis=0), np.zeros(n), np.eye(n)
    Z = values[:, varies] - mean[varies]
    Z -= (centre := np.nanmean(Z, axis=0))
    Z /= (unit := np.nanstd(Z, axis=0))
    with reporter(progress) as report:
        found = fit(Z[~np.isnan(Z).all(axis=1)], report)
    mean[varies] += centre + unit * found.mean
    deviation[varies], correlation[np.ix_(varies, varies)] = unit * found.deviation, found.correlation
    deviation[~varies] = np.sqrt(_TOKEN_VARIANCE) * deviation[varies].min()

    overlap, spectrum = linalg.gram(1.0 - np.isnan(values).T).astype(np.int64), linalg.eigvalsh(correlation)
    condition = float(spectrum[-1] / spectrum[0])
    notes = _notes(overlap, labels, found.floored, _too_unlike(correlation, deviation, condition))
    return CovarianceEstimate(
        T, condition, Estimated(mean, deviation, correlation, overlap, labels, prices, doubts, notes)
    )


def _too_unlike(correlation: Array, deviation: Array, condition: float) -> bool:
    shares = deviation / deviation.max()
    if condition < _SCIPY_CONDITION * shares.min() ** 2:
        return False
    spectrum = linalg.eigvalsh(correlation * np.outer(shares, shares))
    return bool(spectrum[-1] >= _SCIPY_CONDITION * spectrum[0])


def _notes(overlap: Array, labels: Labels, floored: bool, too_unlike: bool) -> list[str]:
    notes = []
    if (apart := overlap == 0).any():
        notes.append(
            f"{counted(int(apart.sum()) // 2, 'pair is', 'pairs are')} never known together, such as "
            f"{entry_name(*first_entry(apart), labels)}. Their correlation is what the other series imply."
        )
    if floored:
        notes.append(
            "Some series are all but exact combinations of others, as a total or a copy is. The least eigenvalues were "
            "raised, so the risk of such a combination is overstated."
        )
    if too_unlike:
        notes.append(
            "The variances lie so far apart that SciPy will call the covariance singular. Work with the correlations, "
            "or give the series like units."
        )
    return notes
