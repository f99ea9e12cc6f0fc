"""`approximate_kernel`."""

import os
from dataclasses import replace

import numpy as np

from gramsmith._budget.evaluate.calls import Kernel
from gramsmith._budget.evaluate.evaluator import Roster, Source, open_evaluator
from gramsmith._budget.evaluate.identity import kernel_name
from gramsmith._budget.evaluate.items import Items, ItemsLike, as_items, first_occurrences
from gramsmith._budget.evaluate.launch import check_workers
from gramsmith._budget.evaluate.workers import Executor
from gramsmith._budget.plan import SCALES, STRATEGIES, Plan, calls_allowed
from gramsmith._budget.record import Approximated
from gramsmith._budget.result import Approximation
from gramsmith._budget.strategies import Run
from gramsmith._complete.distances import check_distances
from gramsmith._complete.proxy.inputs import as_side_data
from gramsmith._errors import ConvergenceWarning, InputError, warn
from gramsmith._inputs import check_choice, check_flag, check_integer, check_positive
from gramsmith._kernels.factored import DENSE_LIMIT
from gramsmith._numerics.seeds import as_seed
from gramsmith._progress import Report, reporter
from gramsmith._types import MatrixLike, PathLike, RandomState


def approximate_kernel(
    items: ItemsLike,
    kernel: Kernel,
    *,
    budget: float | int = 0.1,
    batch: bool = False,
    batch_size: int | None = None,
    normalize: bool = False,
    distances: bool | str = False,
    gamma: float | None = None,
    proxy: MatrixLike | None = None,
    features: MatrixLike | None = None,
    strategy: str = "auto",
    scale: str = "auto",
    max_landmarks: int | None = None,
    target_error: float | None = None,
    cache: PathLike | None = None,
    kernel_id: str | None = None,
    executor: Executor | None = None,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
    progress: bool | Report = False,
) -> Approximation:
    """A valid kernel close to the n by n matrix of `kernel` on `items`, from a budget of its entries.

    No pair is evaluated twice, and items of equal content count as one. Up to 3,000 items, the evaluated entries are
    restored and the matrix is repaired; above that, the result is a thin factor on the linear scale.

    Parameters
    ----------
    items : sequence of n objects
        The rows of an array or a sparse matrix are items. So are those of a table, whose index
        labels the result, as a dict's keys do.
    kernel : function
        A symmetric similarity, which need not be semidefinite. A pair on which it raises, or gives no finite number,
        is reported and treated as unknown.
    budget : float or int
        A float is a share of the n (n + 1) / 2 pairs, an int a number of them. It covers the diagonal, validation and
        pairs found in the cache, and is never exceeded.
    batch : bool
        Whether `kernel` takes two equally long sequences and returns a value for each pair ``a[k], b[k]``.
    batch_size : int, optional
        The most pairs in one call of such a kernel, for a service that caps its requests.
    normalize : bool
        Approximate ``k(x, y) / sqrt(k(x, x) k(y, y))``. The cache holds the raw values either way.
    distances : bool or {"gaussian", "laplacian"}
        The function gives distances d, and the kernel is ``exp(-gamma d^2)`` (True, "gaussian") or ``exp(-gamma d)``.
    gamma : float, optional
        By default the median of a few hundred random distances becomes 1/e.
    proxy : (n, n), optional
        A cheap, complete similarity or distance of the items, in any units. It steers the budget to the near pairs. One
        that says nothing about some random pairs is left out, with a warning.
    features : (n, d) array, table or sparse matrix, optional
        A row of numbers for each item, whose distances serve as a proxy without an n by n array.
    strategy : {"auto", "landmarks", "pivoted_cholesky", "entries", "adaptive"}
        The whole columns of uniform landmarks; those of randomly pivoted ones, with a warning and a change to uniform
        ones if the kernel proves indefinite; random entries, completed; or rounds of the pairs that are likely to be
        large or are uncertain. "auto" is "adaptive" with a proxy, and otherwise takes uniform landmarks unless a few
        items dominate the diagonal.
    scale : {"auto", "linear", "log"}
        Model the values or their logarithms. "auto" takes the better predictor.
    max_landmarks : int, optional
        Use no more landmarks than this, whatever the budget buys.
    target_error : float, optional
        Stop once the estimated relative Frobenius error is below this. If the budget ends first, there is a
        `ConvergenceWarning`.
    cache : path, optional
        A SQLite file that keeps each batch as it ends. The same call resumes a run that was killed, and a larger
        budget or more items build on it.
    kernel_id : str, optional
        What the cache knows the kernel by. The default is its module, name, code and `partial` arguments, and not the
        state that it captures or the functions that it calls.
    executor : concurrent.futures.Executor or distributed.Client, optional
        Where to evaluate. The result does not depend on it.
    n_jobs : int, optional
        Evaluate in so many local processes; -1 is one for each core. With an `executor`, its number of workers.
    random_state : int, Generator or None
        Resuming a run needs the same int.
    progress : bool or function
        Draw the calls done and the time left on a terminal, or call ``progress(stage, done, total, detail)``.

    Returns
    -------
    Approximation
        With `matrix`, `factor`, `entries`, `neighbors`, `interval`, `transform`, `n_evaluations` and `relative_error`.

    Raises
    ------
    InputError
        If an argument cannot be used, the budget is too small, the cache is another kernel's, or most calls fail.
    GramsmithError
        If the executor loses its workers.

    Examples
    --------
    >>> import math, gramsmith as gs
    >>> a = gs.approximate_kernel(range(300), lambda x, y: math.exp(-((x - y) / 100) ** 2), budget=0.1)
    >>> a.n_evaluations <= 4515, a.relative_error < 1e-6
    (True, True)
    >>> round(float(a.entries(0, 100)), 4), round(float(a.transform([0.5])[0] @ a.factor[100]), 4)
    (0.3679, 0.3716)
    """
    source = _checked_source(kernel, batch, batch_size, cache, kernel_id, executor, n_jobs)
    held = items if isinstance(items, Items) else as_items(items)
    if not len(held):
        raise InputError("items is empty. Pass at least one object.")
    is_dense = len(held) <= DENSE_LIMIT
    _check_model(strategy, scale, max_landmarks, is_dense, has_proxy=proxy is not None or features is not None)
    kind, gamma = check_distances(distances, gamma)
    if check_flag(normalize, "normalize") and kind is not None:
        raise InputError("normalize is for similarities, and distances give a unit diagonal anyway. Leave it out.")
    side = as_side_data(proxy, features, len(held), held.labels)
    calls = calls_allowed(budget, len(held))

    digests = held.digests(required=cache is not None)
    firsts, inverse = first_occurrences(held.keys(digests))
    distinct = held if len(firsts) == len(held) else held.subset(firsts)
    roster = Roster.of(distinct, [digests[k] for k in firsts], firsts)
    plan = Plan(
        n=len(firsts),
        calls=calls,
        strategy=strategy,
        scale=scale if is_dense else "linear",
        max_landmarks=None if max_landmarks is None else check_integer(max_landmarks, "max_landmarks", minimum=1),
        target_error=None if target_error is None else check_positive(target_error, "target_error"),
        normalize=normalize,
        seed=as_seed(random_state),
        is_dense=is_dense,
        distances=kind,
        gamma=gamma,
    )
    if side is not None and len(firsts) < len(held):
        side = side.rows(firsts).columns(firsts)
    if side is not None or kind is not None:
        plan = plan.with_probe
    plan.require_enough(budget)

    with reporter(progress) as report, open_evaluator(source, roster, report) as evaluator:
        if evaluator.cache_holds_only_others:
            warn(
                f"The cache {cache} was made for other items: it knows none of these {plan.n:,} by content, so nothing "
                "in it is used. Their pairs are added beside the old ones."
            )
        built = Run(plan, evaluator, np.bincount(inverse), side, report).build()
    details = Approximated(
        built, replace(source, executor=None, n_jobs=None),  # the workers may not outlive the run
        kernel_name(kernel), inverse, held.labels, roster.digests, distinct if None in roster.digests else None,
        distinct.subset(built.placer.anchors), evaluator.n_evaluations, evaluator.n_cached, evaluator.failures,
        side is not None,
    )  # fmt: skip
    evaluator.warn_of_failures(" The result's failures lists them all.")
    if not details.built.meets(target_error):
        reached = "unknown" if built.relative_error is None else f"{built.relative_error:.3g}"
        remedy = "No valid kernel is closer" if built.strategy == "exact" else "Raise the budget"
        warn(
            f"After {evaluator.n_evaluations:,} pairs the estimated relative error is {reached}, which does not meet "
            f"target_error={target_error:g}. {remedy}.",
            ConvergenceWarning,
        )
    return Approximation(details)


def _checked_source(
    kernel: Kernel,
    batch: bool,
    batch_size: int | None,
    cache: PathLike | None,
    kernel_id: str | None,
    executor: Executor | None,
    n_jobs: int | None,
) -> Source:
    if not callable(kernel):
        raise InputError(
            f"kernel must be a function of two items, not {repr(kernel)[:60]}. For a matrix with gaps, use complete."
        )
    if batch_size is not None:
        batch_size = check_integer(batch_size, "batch_size", minimum=1)
    if not check_flag(batch, "batch") and batch_size is not None:
        raise InputError("batch_size caps the calls of a kernel that takes batches. Pass batch=True with it.")
    if cache is not None and not (isinstance(cache, str | os.PathLike) and os.fspath(cache)):
        raise InputError(f'cache must be the path of a file, such as "pairs.sqlite", not {cache!r}.')
    if kernel_id is not None and not (isinstance(kernel_id, str) and kernel_id):
        raise InputError(f'kernel_id must be text, such as "blosum62-gap11-v2", not {kernel_id!r}.')
    check_workers(executor, n_jobs)
    # The result goes on using the cache, wherever the working directory is by then.
    path = None if cache is None else os.path.abspath(os.path.expanduser(cache))
    return Source(kernel, bool(batch), path, kernel_id, executor, n_jobs, batch_size)


def _check_model(strategy: str, scale: str, max_landmarks: int | None, is_dense: bool, *, has_proxy: bool) -> None:
    check_choice(strategy, "strategy", STRATEGIES)
    check_choice(scale, "scale", SCALES)
    if has_proxy and strategy in ("landmarks", "pivoted_cholesky"):
        raise InputError(f'strategy="{strategy}" cannot use a proxy or features. Leave the strategy out, or them.')
    strategy = "adaptive" if has_proxy and strategy == "auto" else strategy
    if max_landmarks is not None and (strategy == "entries" or (strategy == "adaptive" and is_dense)):
        raise InputError(f'strategy="{strategy}" has no landmarks. Leave max_landmarks out, and set the budget.')
    if scale == "log" and not is_dense:
        raise InputError(
            f'scale="log" gives a kernel of full rank, so it is limited to {DENSE_LIMIT:,} items. Use scale="linear", '
            "or approximate a subset and place the others with transform."
        )
