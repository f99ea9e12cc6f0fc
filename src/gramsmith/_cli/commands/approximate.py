"""`gramsmith approximate`: an expensive kernel from a budget of its pairs."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gramsmith._cli.common import ExitCode, JsonOption, finish
from gramsmith._cli.files import OUTPUT_HELP, OutputFormat, ReadOptions, reads_files
from gramsmith._cli.outputs import check_outputs, staged_outputs
from gramsmith._errors import InputError, import_extra
from gramsmith._results import details_of

if TYPE_CHECKING:
    from gramsmith._budget.result import Approximation

_ITEMS_HELP = (
    "Text with an item on each line, FASTA, JSON or JSON Lines, a column of a CSV (--column), or a table whose rows of "
    "numbers are the items; gzip too, and - for standard input."
)
_FIGURES = ("strategy", "scale", "n_evaluations", "n_cached", "heldout_rmse", "relative_error", "landmarks")
_CONNECT_SECONDS = 10


def _option(flags: str, metavar: str | None, text: str, panel: str | None = None) -> Any:
    return typer.Option(*flags.split(), metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


@reads_files
def approximate(
    source: Annotated[str, typer.Argument(metavar="ITEMS", help=_ITEMS_HELP, show_default=False)],
    kernel: Annotated[
        str, _option("--kernel", "MODULE:FUNCTION", "The similarity of two items. FILE.py:FUNCTION works too.")
    ],
    output: Annotated[
        Path | None, _option("--output -o", "OUT", f"Where to write the matrix. {OUTPUT_HELP} - is standard output.")
    ] = None,
    factor: Annotated[Path | None, _option("--factor", "OUT", "Where to write the features, a row an item.")] = None,
    save: Annotated[Path | None, _option("--save", "FILE.npz", "Store the result for gramsmith.load.")] = None,
    budget: Annotated[
        str, _option("--budget", "AMOUNT", "A share of all pairs, as 0.1 (the default) or 10%, or a number of calls.")
    ] = "0.1",
    batch: Annotated[bool, _option("--batch", None, "The kernel takes two equally long sequences of items.")] = False,
    normalize: Annotated[bool, _option("--normalize", None, "Scale raw scores to a unit diagonal.")] = False,
    column: Annotated[str | None, _option("--column", "NAME", "The column that holds the items.", "Items")] = None,
    id_column: Annotated[str | None, _option("--id-column", "NAME", "The column that labels them.", "Items")] = None,
    items_as: Annotated[
        str | None, _option("--items-as", "KIND", "lines, fasta, json or rows, whatever the suffix.", "Items")
    ] = None,
    strategy: Annotated[
        str, _option("--strategy", "NAME", "auto (the default), landmarks, pivoted_cholesky or entries.", "Method")
    ] = "auto",
    scale: Annotated[str, _option("--scale", "NAME", "auto (the default), linear or log.", "Method")] = "auto",
    max_landmarks: Annotated[int | None, _option("--max-landmarks", "N", "Use no more than these.", "Method")] = None,
    target_error: Annotated[
        float | None, _option("--target-error", "X", "Stop at this estimated relative error.", "Method")
    ] = None,
    seed: Annotated[int, typer.Option("--seed", min=0, help="Chooses the pairs.", rich_help_panel="Method")] = 0,
    cache: Annotated[
        Path | None, _option("--cache", "FILE", "Keep evaluated pairs here; the same command then resumes.", "Running")
    ] = None,
    kernel_id: Annotated[
        str | None, _option("--kernel-id", "TEXT", "What the cache knows the kernel by, if not its code.", "Running")
    ] = None,
    n_jobs: Annotated[int | None, _option("--n-jobs -j", "N", "Local processes; -1 is all cores.", "Running")] = None,
    scheduler: Annotated[
        str | None, _option("--scheduler", "ADDRESS", "Evaluate on this Dask cluster, as tcp://host:8786.", "Running")
    ] = None,
    output_format: OutputFormat = None,
    as_json: JsonOption = False,
    *,
    reading: ReadOptions,
) -> None:
    """Approximate an expensive kernel from a budget of its pairs.

    The kernel is your Python function. The result is a valid kernel with an estimate of its error. Exit code 4 means
    that the budget ended before --target-error was met; the result is still written.

    ```
    gramsmith approximate seqs.fasta --kernel align:score --normalize -o K.csv
    gramsmith approximate mols.csv --column smiles --kernel k.py:f --cache pairs.db -j 8 --save K.npz
    ```
    """
    from gramsmith._budget.api import approximate_kernel
    from gramsmith._cli.kernel_import import imported_kernel, read_items
    from gramsmith._memory import require_memory

    outputs = {"matrix": output, "factor": factor, "result": save}
    _check_destinations(outputs, output_format, cache)
    if scheduler is not None and n_jobs is not None:
        raise InputError("--scheduler and --n-jobs both say where to evaluate. Leave one out.")
    allowed = _parse_budget(budget)
    items = read_items(source, reading, items_as, column, id_column)
    if output is not None:
        require_memory(8.0 * len(items) ** 2, f"The matrix of {len(items):,} items", "Use --factor or --save, not -o.")

    # What the kernel prints must not mix with a matrix or JSON on standard output.
    with (
        redirect_stdout(sys.stderr),
        imported_kernel(kernel, by_value=scheduler is not None) as function,
        _dask_client(scheduler) as client,
    ):
        result = approximate_kernel(
            items,
            function,
            budget=allowed,
            batch=batch,
            normalize=normalize,
            strategy=strategy,
            scale=scale,
            max_landmarks=max_landmarks,
            target_error=target_error,
            cache=cache,
            kernel_id=kernel_id,
            executor=client,
            n_jobs=n_jobs,
            random_state=seed,
            progress=True,
        )
    _write(result, outputs, output_format)

    from gramsmith._display import summary_of

    summary = summary_of(result)
    places = [(f"{name} in", "standard output" if _is_stdout(path) else path) for name, path in outputs.items() if path]
    record = {"n": len(items), **{name: getattr(result, name) for name in _FIGURES}}
    record |= {"failures": [failure._asdict() for failure in result.failures]}
    record |= {"output": output, "factor": factor, "save": save}
    finish(
        replace(summary, facts=[*summary.facts, *places]),
        record,
        as_json=as_json,
        code=ExitCode.DONE if details_of(result).built.meets(target_error) else ExitCode.NOT_CONVERGED,
        to_stderr=any(map(_is_stdout, outputs.values())),
    )


def _is_stdout(path: Path | None) -> bool:
    return str(path) == "-"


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


def _check_destinations(outputs: dict[str, Path | None], output_format: str | None, cache: Path | None) -> None:
    from gramsmith._io import check_output

    if not any(outputs.values()):
        raise InputError("Say where the result goes: -o for the matrix, --factor for features, or --save for both.")
    if _is_stdout(outputs["result"]) or sum(map(_is_stdout, outputs.values())) > 1:
        raise InputError("Standard output takes either the matrix or the factor. Name a file for the rest.")
    for path in filter(None, (outputs["matrix"], outputs["factor"])):
        check_output(path, output_format)
    check_outputs(cache, *(path for path in outputs.values() if not _is_stdout(path)))


def _write(result: "Approximation", outputs: dict[str, Path | None], output_format: str | None) -> None:
    from gramsmith._io import write_matrix

    with staged_outputs() as stage:
        if outputs["result"] is not None:
            result.save(stage(outputs["result"]))
        # Standard output cannot be taken back, so it comes last.
        for name in sorted(("matrix", "factor"), key=lambda name: _is_stdout(outputs[name])):
            if (path := outputs[name]) is not None:
                write_matrix("-" if _is_stdout(path) else stage(path), getattr(result, name), format=output_format)


@contextmanager
def _dask_client(address: str | None) -> Iterator[Any]:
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
