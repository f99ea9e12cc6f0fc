"""`combine`."""

from collections.abc import Hashable, Iterable, Mapping

import numpy as np

from gramsmith._complete.combine.consensus import made_whole, units_of
from gramsmith._complete.combine.result import Combination, Combined
from gramsmith._complete.combine.sources import Source, as_sources, coverage, joined, named, require_linked, valid
from gramsmith._complete.proxy.assessment import assess
from gramsmith._complete.proxy.inputs import SideData, as_proxy
from gramsmith._errors import InputError
from gramsmith._inputs import aligned, as_square
from gramsmith._inputs.labels import only_counts
from gramsmith._memory import require_memory
from gramsmith._numerics.linalg import norm
from gramsmith._numerics.seeds import as_generator
from gramsmith._progress import Report, reporter
from gramsmith._types import Array, Labels, MatrixLike, RandomState

_HIDDEN_SHARE, _FEWEST_HIDDEN = 0.25, 3
_TESTED_PAIRS = 10_000
_MATRICES_A_SOURCE, _WORKING_MATRICES = 4, 8


def combine(
    kernels: Iterable[MatrixLike] | Mapping[Hashable, MatrixLike],
    *,
    proxy: MatrixLike | None = None,
    symmetrize: str | None = None,
    random_state: RandomState = 0,
    progress: bool | Report = False,
) -> Combination:
    """One valid kernel from several that each cover only some of the objects, and each of them made whole.

    The sources may be cohorts that were measured differently, or views that some samples lack. What one does not
    cover is carried over from the others through the objects that they share, and from the proxy.

    Parameters
    ----------
    kernels : list or dict of square tables or results
        Matched by their labels, each in its own units. An object is absent from a kernel if it has no row there, or a
        row of NaN; so arrays of one size need no labels. An indefinite kernel loses its negative eigenvalues.
    proxy : square table, optional
        A cheap similarity of all the objects, such as a pedigree. Its further objects, if it has any, are placed too.
        One that says nothing about the kernels is left out, with a warning.
    symmetrize : {None, "mean", "upper", "lower", "max"}
        What to do with an asymmetric matrix, which is otherwise an error.
    random_state : int, Generator or None
        Seeds the objects that are held out for the error estimate.
    progress : bool or function
        Draw progress on a terminal, or call ``progress(stage, done, total, detail)``.

    Returns
    -------
    Combination
        With `matrix`, `views`, `factor`, `neighbors` and `heldout_rmse`.

    Raises
    ------
    InputError
        If some kernels share no object with the others and no proxy links them, or one has gaps among its own objects.

    Examples
    --------
    >>> import pandas as pd, gramsmith as gs
    >>> first = pd.DataFrame([[1, 0.8], [0.8, 1]], index=["a", "b"], columns=["a", "b"])
    >>> second = pd.DataFrame([[1, 0.5], [0.5, 1]], index=["b", "c"], columns=["b", "c"])
    >>> pedigree = pd.DataFrame([[1, 0.5, 0.25], [0.5, 1, 0.5], [0.25, 0.5, 1]], list("abc"), list("abc"))
    >>> m = gs.combine([first, second], proxy=pedigree)
    >>> list(m.matrix.index), float(m.views[0].loc["a", "b"])
    (['a', 'b', 'c'], 0.8)
    """
    rng = as_generator(random_state)
    sources, labels, n = as_sources(named(kernels), symmetrize)
    prior, all_labels = (None, labels) if proxy is None else _as_prior(proxy, n, labels, symmetrize)
    size = n if prior is None else len(prior)
    needed = 8.0 * size * size * (_MATRICES_A_SOURCE * len(sources) + _WORKING_MATRICES)
    require_memory(needed, f"Combining {len(sources)} kernels on {size:,} objects", "Use fewer, in the proxy too.")
    prior = None if prior is None else _if_useful(prior, sources, rng)
    if prior is None:
        require_linked(sources, n, labels)
    else:
        n, labels = size, all_labels
    counts = coverage(sources, n)
    with reporter(progress) as report:
        errors = _heldout_errors(sources, n, prior, rng, report)
        views, values = made_whole(sources, n, prior, report)
    details = Combined(
        values, views, labels, [source.name for source in sources], isinstance(kernels, Mapping),
        [len(source.objects) for source in sources], [int(np.sum(counts[source.objects] > 1)) for source in sources],
        errors, prior is not None, int(np.sum(counts == 0)),
    )  # fmt: skip
    return Combination(details)


def _as_prior(proxy: MatrixLike, n: int, labels: Labels, symmetrize: str | None) -> tuple[Array, Labels]:
    """The proxy with its diagonal, and the labels with those that it adds."""
    given, own = as_square(proxy, "proxy", unstored=0.0)
    if labels is not None and own is not None and not only_counts(own, labels):
        labels = joined(labels, own)[0]
    values = as_proxy(proxy, n if labels is None else len(labels), labels, symmetrize)
    diagonal = aligned(given.diagonal(), own, labels, "The labels of proxy")
    if not (np.isfinite(diagonal).all() and diagonal.mean() > max(values.mean(), 0.0)):
        raise InputError(
            "proxy must be a similarity with its diagonal, which is larger than its other entries. If it holds "
            "distances, pass complete(D, distances=True) in its place."
        )
    np.fill_diagonal(values, diagonal)
    return values, labels


def _if_useful(prior: Array, sources: list[Source], rng: np.random.Generator) -> Array | None:
    """The proxy as a valid kernel of the sources' common scale."""
    parts = []
    for source, unit in zip(sources, units_of(sources, len(prior)), strict=True):
        size = len(source.objects)
        i, j = np.divmod(rng.choice(size * size, min(size * size, _TESTED_PAIRS), replace=False), size)
        parts.append((source.objects[i[i < j]], source.objects[j[i < j]], source.values[i, j][i < j] / unit))
    i, j, values = map(np.concatenate, zip(*parts, strict=True))
    if len(values) > len(prior) and assess(SideData(prior, None), i, j, values, None).proxy_or_warning() is None:
        return None
    return valid(prior / prior.diagonal().mean(), None)


def _heldout_errors(
    sources: list[Source], n: int, prior: Array | None, rng: np.random.Generator, report: Report
) -> list[float | None]:
    """Each source hides some objects that as many others keep as keep its absent ones; failing that, fewer."""
    whole, counts, hidden = coverage(sources, n), coverage(sources, n), []
    for source in sources:
        absent, spare = np.delete(whole, source.objects), np.zeros(0, np.intp)
        for kept_by in range(int(np.median(absent)), -(prior is not None), -1) if len(absent) else ():
            if _HIDDEN_SHARE * len(spare := np.flatnonzero(counts[source.objects] > kept_by)) >= _FEWEST_HIDDEN:
                break
        size = int(min(_HIDDEN_SHARE * len(spare), _HIDDEN_SHARE / 2 * len(source.objects)))
        hidden.append(rng.choice(spare, size * (size >= _FEWEST_HIDDEN), replace=False))
        counts[source.objects[hidden[-1]]] -= 1
    if not any(map(len, hidden)):
        return [None] * len(sources)
    views = made_whole([source.without(own) for source, own in zip(sources, hidden, strict=True)], n, prior, report)[0]
    errors: list[float | None] = []
    for source, view, own in zip(sources, views, hidden, strict=True):
        misses = view[np.ix_(source.objects[own], source.objects)] - source.values[own]
        misses[np.arange(len(own)), own] = 0.0
        errors.append(float(norm(misses) / np.sqrt(misses.size - len(own))) if len(own) else None)
    return errors
