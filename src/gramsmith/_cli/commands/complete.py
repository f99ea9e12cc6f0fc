"""`gramsmith complete`: predict a kernel's missing entries."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from gramsmith import _io
from gramsmith._cli.common import in_flags
from gramsmith._cli.delivery import LARGE_TO_WRITE, MATRIX_HELP, NOT_WRITTEN, Delivery, OutputFlags, repair_record
from gramsmith._cli.files import ReadingFlags
from gramsmith._cli.flags import Subset, flag
from gramsmith._cli.problem import OF_COMPLETE, MatrixArgument, ProblemFlags
from gramsmith._cli.proxy_files import ProxyFlags
from gramsmith._display import summary_of
from gramsmith._errors import InputError, warn
from gramsmith._results import details_of

if TYPE_CHECKING:
    from gramsmith._kernels.factored import FactoredKernel

_FIGURES = ("method", "rank", "ridge", "scale", "gamma", "heldout_rmse", "heldout_reliable")
_flag = partial(flag, panel="The prediction")


def complete(
    source: MatrixArgument,
    output: Path | None = flag("--output -o OUT", MATRIX_HELP),
    method: str = _flag(
        "NAME",
        "auto (the default) chooses on held-out entries. low_rank fits a factor model, sdp takes the largest "
        "determinant, spectral fills with zero and clips.",
        default="auto",
    ),
    rank: int | None = _flag("R", "The most columns of the factor model. Default: chosen."),
    ridge: float | None = _flag("X", "The factor model's penalty. Default: chosen."),
    scale: str = _flag("NAME", "Model the entries (linear), their log, or auto.", default="auto"),
    absent: str | None = _flag(
        "WHAT",
        "What a pair that is not listed is: unknown (the default), zero, or small if a search tool such as BLAST "
        "omitted weak pairs.",
    ),
    distances: bool = _flag("--distances", "The input holds distances d, not similarities."),
    decay: str | None = _flag("NAME", "For distances: gaussian, exp(-gamma d^2), the default; or laplacian."),
    gamma: float | None = _flag("X", "For distances. By default the median becomes 1/e."),
    seed: int = _flag("N", "Seeds the held-out entries.", default=0, show_default=True, min=0),
    *,
    side: ProxyFlags,
    problem: Annotated[ProblemFlags, OF_COMPLETE],
    extra: OutputFlags,
    reading: Annotated[ReadingFlags, Subset(without=("absent",))],
) -> None:
    """Predict the missing entries of a kernel, so that the whole is valid.

    An empty cell, or a pair that a list leaves out, is a gap. Zero is a value. Fixed entries, bounds, constraints and
    a certificate need the method sdp. For tens of thousands of objects, ask for `--factor` in place of `-o`.

    ```
    gramsmith complete gaps.csv -o full.csv --report r.html
    gramsmith complete hits.m8 -o k.csv --absent small --symmetrize max
    gramsmith complete alignments.csv -o full.csv --proxy kmers.csv
    ```
    """
    from gramsmith._complete.api import complete as predict
    from gramsmith._inputs import check_choice

    if output is None and extra.factor is None and extra.save is None:
        raise InputError("Say where the result goes: -o FILE for the matrix, --factor FILE or --save FILE.npz.")
    if decay is not None:
        check_choice(decay, "--decay", ("gaussian", "laplacian"))
    if absent is not None:  # the reader supplies the zeros, so that `verify` can do the same
        check_choice(absent, "--absent", ("unknown", "zero", "small"))
        reading = replace(reading, absent="zero" if absent == "zero" else "unknown")
    absent = "small" if absent == "small" else "unknown"
    if extra.certificate is not None and (method != "sdp" or absent != "unknown" or decay or distances):
        raise InputError(
            "--certificate needs --method sdp, without --absent small or --distances. The other results are "
            "predictions, not the nearest matrix to the file. `gramsmith check` confirms that they are valid."
        )
    delivery = Delivery(source, output, problem, extra, reading, side.files(source, *problem.files()))
    beside, its_notes = side.read(reading)
    delivery.file.notes += its_notes
    options, n = delivery.options, delivery.file.values.shape[0]
    if output is not None:
        _require_room_for_matrix(n)
    with delivery.saving_infeasibility():
        result = predict(
            delivery.file.matrix, method=method, rank=rank, ridge=ridge, scale=scale, absent=absent,
            distances=decay or distances, gamma=gamma, random_state=seed, progress=True, **beside, **options.given(),
        )  # fmt: skip
    repair, completed, summary = result.repair, details_of(result), summary_of(result)
    delivery.write(result, repair, factor=partial(write_factor, completed.kernel))

    notes = [*delivery.file.notes, *map(in_flags, summary.notes)]
    notes += [] if repair is None or repair.feasible else [NOT_WRITTEN]
    record = {"n": n, "n_observed": completed.n_pairs} | {name: getattr(result, name) for name in _FIGURES}
    record |= {"repair": repair and repair_record(repair), "notes": notes}
    delivery.finish(replace(summary, notes=notes), record, repair)


def write_factor(kernel: "FactoredKernel", path: Path) -> None:
    objects = list(range(kernel.n) if kernel.labels is None else kernel.labels)
    features = {f"f{k + 1}": column for k, column in enumerate(kernel.factor.T)}
    _io.write_table(path, {"object": objects, **features, "residual_diagonal": kernel.residual})


def _require_room_for_matrix(n: int) -> None:
    from gramsmith._io.limits import MAX_DENSE_ENTRIES
    from gramsmith._memory import require_memory

    remedy = "Write --factor FILE or --save FILE.npz in place of -o."
    if n * n > MAX_DENSE_ENTRIES:
        raise InputError(f"The completed matrix would have {n * n:,} entries, too many for a file. {remedy}")
    require_memory(2 * 8.0 * n * n, f"Writing a {n:,} by {n:,} matrix", remedy)
    if n > LARGE_TO_WRITE:
        warn(
            f"The matrix will take {8 * n * n / 1e9:.1f} GB, and over twice that as text. --factor FILE is far smaller."
        )
