"""`approximate_kernel`."""

import os
from dataclasses import replace

import numpy as np

from gramsmith._budget.evaluate.calls import Kernel
from gramsmith._budget.evaluate.evaluator import Roster, Source, open_evaluator
from gramsmith._budget.evaluate.identity import kernel_name
from gramsmith._budget.evaluate.items import ItemsLike, as_items, first_occurrences
from gramsmith._budget.evaluate.launch import check_workers
from gramsmith._budget.evaluate.workers import Executor
from gramsmith._budget.plan import SCALES, STRATEGIES, Plan, calls_allowed
from gramsmith._budget.record import Approximated
from gramsmith._budget.result import Approximation
from gramsmith._budget.strategies import Run
from gramsmith._errors import ConvergenceWarning, InputError, warn
from gramsmith._inputs import check_choice, check_flag, check_integer, check_positive
from gramsmith._kernels.factored import DENSE_LIMIT
from gramsmith._numerics.seeds import as_seed
from gramsmith._progress import Report, reporter
from gramsmith._types import PathLike, RandomState


def approximate_kernel(
    items: ItemsLike,
    kernel: Kernel,
    *,
    budget: float | int = 0.1,
    batch: bool = False,
    normalize: bool = False,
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
    normalize : bool
        Approximate ``k(x, y) / sqrt(k(x, x) k(y, y))``. The cache holds the raw values either way.
    strategy : {"auto", "landmarks", "pivoted_cholesky", "entries"}
        The whole columns of uniform landmarks; those of randomly pivoted ones, with a warning and a change to uniform
        ones if the kernel proves indefinite; or random entries, completed. "auto" takes uniform landmarks unless a few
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
        With `matrix`, `factor`, `entries`, `transform`, `n_evaluations`, `heldout_rmse` and `relative_error`.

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
    source = _checked_source(kernel, batch, cache, kernel_id, executor, n_jobs)
    held = as_items(items)
    if not len(held):
        raise InputError("items is empty. Pass at least one object.")
    is_dense = len(held) <= DENSE_LIMIT
    _check_model(strategy, scale, max_landmarks, is_dense)
    check_flag(normalize, "normalize")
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
    )
    plan.require_enough(budget)

    with reporter(progress) as report, open_evaluator(source, roster, report) as evaluator:
        if evaluator.cache_holds_only_others:
            warn(
                f"The cache {cache} was made for other items: it knows none of these {plan.n:,} by content, so nothing "
                "in it is used. Their pairs are added beside the old ones."
            )
        built = Run(plan, evaluator, np.bincount(inverse), report).build()
    details = Approximated(
        built, replace(source, executor=None, n_jobs=None),  # the workers may not outlive the run
        kernel_name(kernel), inverse, held.labels, roster.digests, distinct if None in roster.digests else None,
        distinct.subset(built.placer.anchors), evaluator.n_evaluations, evaluator.n_cached, evaluator.failures,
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
    cache: PathLike | None,
    kernel_id: str | None,
    executor: Executor | None,
    n_jobs: int | None,
) -> Source:
    if not callable(kernel):
        raise InputError(
            f"kernel must be a function of two items, not {repr(kernel)[:60]}. For a matrix with gaps, use complete."
        )
    check_flag(batch, "batch")
    if cache is not None and not (isinstance(cache, str | os.PathLike) and os.fspath(cache)):
        raise InputError(f'cache must be the path of a file, such as "pairs.sqlite", not {cache!r}.')
    if kernel_id is not None and not (isinstance(kernel_id, str) and kernel_id):
        raise InputError(f'kernel_id must be text, such as "blosum62-gap11-v2", not {kernel_id!r}.')
    check_workers(executor, n_jobs)
    # The result goes on using the cache, wherever the working directory is by then.
    path = None if cache is None else os.path.abspath(os.path.expanduser(cache))
    return Source(kernel, bool(batch), path, kernel_id, executor, n_jobs)


def _check_model(strategy: str, scale: str, max_landmarks: int | None, is_dense: bool) -> None:
    check_choice(strategy, "strategy", STRATEGIES)
    check_choice(scale, "scale", SCALES)
    if strategy == "entries" and max_landmarks is not None:
        raise InputError('strategy="entries" has no landmarks. Leave max_landmarks out, and set the budget.')
    if scale == "log" and not is_dense:
        raise InputError(
            f'scale="log" gives a kernel of full rank, so it is limited to {DENSE_LIMIT:,} items. Use scale="linear", '
            "or approximate a subset and place the others with transform."
        )
