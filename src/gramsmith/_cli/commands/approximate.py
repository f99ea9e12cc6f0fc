"""`gramsmith approximate`: an expensive kernel from a budget of its pairs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from inspect import getmodule
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gramsmith import _io
from gramsmith._cli.common import ExitCode
from gramsmith._cli.files import OUTPUT_FORMAT, OUTPUT_HELP, ReadingFlags
from gramsmith._cli.flags import flag, given
from gramsmith._cli.outputs import TABLE_FORMATS, Output, Outputs
from gramsmith._cli.proxy_files import ProxyFlags
from gramsmith._display import summary_of
from gramsmith._errors import InputError, import_extra, warn
from gramsmith._results import details_of

if TYPE_CHECKING:
    from gramsmith._budget.evaluate.workers import Executor
    from gramsmith._budget.result import Approximation

_ITEMS_HELP = (
    "Text with an item on each line, FASTA, JSON or JSON Lines, a column of a CSV (--column), or a table whose rows of "
    "numbers are the items; gzip too, and - for standard input."
)
_FIGURES = ("strategy", "scale", "gamma", "n_evaluations", "n_cached", "heldout_rmse", "relative_error", "landmarks")
_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class _Keywords:
    """The flags that `approximate_kernel` takes as they are."""

    batch: bool = flag("--batch", "The kernel takes two equally long sequences of items.")
    batch_size: int | None = flag("N", "With --batch, the most pairs in one call.")
    normalize: bool = flag("--normalize", "Scale raw scores to a unit diagonal.")
    gamma: float | None = flag("X", "For distances. By default the median becomes 1/e.")
    strategy: str = flag(
        "NAME",
        "auto (the default), landmarks, pivoted_cholesky, entries, or adaptive, as with a proxy.",
        "Method",
        default="auto",
    )
    scale: str = flag("NAME", "auto (the default), linear or log.", "Method", default="auto")
    max_landmarks: int | None = flag("N", "Use no more than these.", "Method")
    target_error: float | None = flag("X", "Stop at this estimated relative error.", "Method")
    cache: Path | None = flag("FILE", "Keep evaluated pairs here; the same command then resumes.", "Running")
    kernel_id: str | None = flag("TEXT", "What the cache knows the kernel by, if not its code.", "Running")
    n_jobs: int | None = flag("--n-jobs -j N", "Local processes; -1 is all cores.", "Running")


def approximate(
    *,
    source: Annotated[str, typer.Argument(metavar="ITEMS", help=_ITEMS_HELP, show_default=False)],
    kernel: str = flag("MODULE:FUNCTION", "The similarity of two items. FILE.py:FUNCTION works too.", default=...),
    output: Path | None = flag("--output -o OUT", f"Where to write the matrix. {OUTPUT_HELP} - is standard output."),
    factor: Path | None = flag("OUT", "Where to write the features, a row an item."),
    save: Path | None = flag("FILE.npz", "Store the result for gramsmith.load."),
    neighbors: Path | None = flag("FILE", "Where to write a table of each item's most similar others."),
    n_neighbors: int = flag("K", "How many of those.", default=10, show_default=True, min=1),
    budget: str = flag(
        "AMOUNT", "A share of all pairs, as 0.1 (the default) or 10%, or a number of calls.", default="0.1"
    ),
    column: str | None = flag("NAME", "The column that holds the items.", "Items"),
    id_column: str | None = flag("NAME", "The column that labels them.", "Items"),
    items_as: str | None = flag("KIND", "lines, fasta, json or rows, whatever the suffix.", "Items"),
    distances: bool = flag("--distances", "The function gives distances d, not similarities."),
    decay: str | None = flag("NAME", "For distances: gaussian, exp(-gamma d^2), the default; or laplacian."),
    keywords: _Keywords,
    side: ProxyFlags,
    seed: int = flag("", "Chooses the pairs.", "Method", default=0, show_default=True, min=0),
    scheduler: str | None = flag("ADDRESS", "Evaluate on this Dask cluster, as tcp://host:8786.", "Running"),
    output_format: str | None = OUTPUT_FORMAT,
    reading: ReadingFlags,
) -> None:
    """Approximate an expensive kernel from a budget of its pairs.

    The kernel is your Python function. The result is a valid kernel with an estimate of its error. Exit code 4 means
    that the budget ended before --target-error was met; the result is still written.

    ```
    gramsmith approximate seqs.fasta --kernel align:score --normalize -o K.csv
    gramsmith approximate mols.csv --column smiles --kernel k.py:f --cache pairs.db -j 8 --save K.npz
    gramsmith approximate series.csv --kernel warp:dtw --distances --features series.csv --neighbors near.csv
    ```
    """
    from gramsmith._budget.api import approximate_kernel
    from gramsmith._cli.kernel_import import imported_kernel
    from gramsmith._inputs import check_choice
    from gramsmith._io import read_items
    from gramsmith._memory import require_memory

    if output is None and factor is None and save is None and neighbors is None:
        raise InputError("Say where the result goes: -o for the matrix, --factor for features, or --save for both.")
    location = kernel.rpartition(":")[0]
    outputs = Outputs(
        [source, location if location.endswith(".py") else None, *side.files(source)],
        keywords.cache,
        output=Output("matrix", output, pipes=True, format=output_format),
        factor=Output("factor", factor, pipes=True, format=output_format),
        save=Output("result", save),
        neighbors=Output("neighbours", neighbors, formats=TABLE_FORMATS),
    )
    if decay is not None:
        check_choice(decay, "--decay", ("gaussian", "laplacian"))
    if scheduler is not None and keywords.n_jobs is not None:
        raise InputError("--scheduler and --n-jobs both say where to evaluate. Leave one out.")
    allowed = _parse_budget(budget)
    items = read_items(source, reading.options(), items_as, column, id_column)
    beside, notes = side.read(reading)
    for note in notes:
        warn(note)
    if neighbors is not None and len(items) < 2:
        raise InputError("--neighbors needs at least two items.")
    if output is not None:
        require_memory(8.0 * len(items) ** 2, f"The matrix of {len(items):,} items", "Use --factor or --save, not -o.")

    # What the kernel prints must not mix with a matrix or JSON on standard output.
    with (
        redirect_stdout(sys.stderr),
        imported_kernel(kernel, by_value=scheduler is not None) as function,
        _dask_client(scheduler) as client,
    ):
        # Which file a module's name stands for is known only now. The function may come from a second one.
        outputs.spare(getattr(home, "__file__", None) for home in (sys.modules.get(location), getmodule(function)))
        result = approximate_kernel(
            items, function, budget=allowed, executor=client, random_state=seed, progress=True,
            distances=decay or distances, **given(keywords), **beside,
        )  # fmt: skip
    outputs.write(
        save=result.save,
        neighbors=lambda path: _write_neighbors(result, min(n_neighbors, len(items) - 1), path),
        output=lambda path: _io.write_matrix(path, result.matrix, format=output_format),
        factor=lambda path: _io.write_matrix(path, result.factor, format=output_format),
    )

    record = {"n": len(items), **{name: getattr(result, name) for name in _FIGURES}}
    record |= {"failures": [failure._asdict() for failure in result.failures]}
    code = ExitCode.DONE if details_of(result).built.meets(keywords.target_error) else ExitCode.NOT_CONVERGED
    outputs.finish(summary_of(result), record, code)


def _write_neighbors(result: "Approximation", k: int, path: Path) -> None:
    import numpy as np

    (indices, values), labels = result.neighbors(k), details_of(result).labels
    names = np.arange(len(indices)) if labels is None else np.asarray(labels)
    table = {"item": names.repeat(k), "neighbor": names[indices.ravel()], "similarity": values.ravel()}
    _io.write_table(path, table)


def _parse_budget(text: str) -> float | int:
    plain = text.strip().replace("_", "")
    try:
        if plain.isdigit():
            return int(plain)
        amount = float(plain.removesuffix("%"))
    except ValueError:
        raise InputError(f"--budget must be a share, as 0.1 or 10%, or a number of calls, not {text!r}.") from None
    if plain.endswith("%"):
        return amount / 100
    return int(amount) if amount > 1 and amount.is_integer() else amount


@contextmanager
def _dask_client(address: str | None) -> Iterator["Executor | None"]:
    if address is None:
        yield None
        return
    if not address.strip():
        raise InputError("--scheduler is empty. Give the scheduler's address, as tcp://host:8786.")
    distributed = import_extra("distributed", "dask", "--scheduler")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}. Check that it is running.") from error
    with client:
        yield client
