"""`gramsmith combine`: one kernel from several that each cover some of the objects."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from gramsmith import _io
from gramsmith._cli.commands.complete import write_factor
from gramsmith._cli.delivery import MATRIX_HELP, OutputFlags, provenance, require_room_for_report
from gramsmith._cli.files import ReadingFlags
from gramsmith._cli.flags import Subset, flag
from gramsmith._cli.outputs import TABLE_FORMATS, Output, Outputs
from gramsmith._cli.problem import ProblemFlags
from gramsmith._cli.proxy_files import ProxyFlags
from gramsmith._display import summary_of
from gramsmith._errors import InputError
from gramsmith._results import details_of

_KERNELS_HELP = "Matrices with their objects' labels, in any format that `complete` reads."


def combine(
    sources: Annotated[list[str], typer.Argument(metavar="KERNEL...", help=_KERNELS_HELP, show_default=False)],
    output: Path | None = flag("--output -o OUT", MATRIX_HELP),
    view: list[Path] | None = flag("OUT", "Also write a kernel made whole. Give it once for each, in their order."),
    seed: int = flag("N", "Seeds the held-out objects.", default=0, show_default=True, min=0),
    *,
    side: Annotated[ProxyFlags, Subset(only=("proxy",))],
    problem: Annotated[ProblemFlags, Subset(only=("symmetrize",))],
    extra: Annotated[OutputFlags, Subset(without=("certificate",))],
    reading: ReadingFlags,
) -> None:
    """Join kernels that each cover only some of the objects.

    They may be cohorts with different markers, or views that some samples lack. They must share some objects, unless
    a proxy such as a pedigree links them.

    ```
    gramsmith combine cohort1.csv cohort2.csv --proxy pedigree.csv -o all.csv
    gramsmith combine rna.csv protein.csv --view rna_whole.csv --view protein_whole.csv
    ```
    """
    from gramsmith._complete.combine.api import combine as join
    from gramsmith._inputs import with_labels

    views = view or []
    if output is None and extra.factor is None and extra.save is None and not views:
        raise InputError(
            "Say where the result goes: -o FILE for the matrix, --view FILE, --factor FILE or --save FILE."
        )
    if views and len(views) != len(sources):
        raise InputError(f"Give --view once for each of the {len(sources)} kernels, not {len(views)} in all.")
    if repeated := [name for name in sources if sources.count(name) > 1]:
        raise InputError(f"{repeated[0]} is given twice. Name each kernel once.")
    inputs, names = [*sources, *side.files(*sources)], [f"view_{k + 1}" for k in range(len(views))]
    outputs = Outputs(
        inputs,
        output=Output("matrix", output, pipes=True, format=extra.output_format),
        factor=Output("factor", extra.factor, formats=TABLE_FORMATS),
        save=Output("result", extra.save),
        report=Output("report", extra.report),
        **{
            name: Output("view", path, pipes=True, format=extra.output_format)
            for name, path in zip(names, views, strict=True)
        },
    )
    files = [_io.read_file(name, reading.options()) for name in sources]
    beside, notes = side.read(reading)
    notes = [*(note for file in files for note in file.notes), *notes]
    kernels = {name: file.matrix for name, file in zip(sources, files, strict=True)}
    require_room_for_report(extra.report, max(matrix.shape[0] for matrix in (*kernels.values(), *beside.values())))
    result = join(kernels, symmetrize=problem.symmetrize, random_state=seed, progress=True, **beside)
    details, summary = details_of(result), summary_of(result)

    def write_report(path: Path) -> None:
        from gramsmith import _report

        _report.write_report(path, result, provenance(inputs, notes, ""), name=Path(str(extra.report)))

    matrices = {"output": result.matrix} | {
        name: with_labels(whole, details.labels) for name, whole in zip(names, details.views, strict=False)
    }
    outputs.write(
        save=result.save,
        report=write_report,
        factor=partial(write_factor, details.kernel),
        **{name: partial(_io.write_matrix, M=matrix, format=extra.output_format) for name, matrix in matrices.items()},
    )
    facts = zip(sources, details.sizes, details.shared, details.errors, strict=True)
    listed = [dict(zip(("file", "n", "n_shared", "heldout_rmse"), row, strict=True)) for row in facts]
    record = {
        "n": result.shape[0],
        "kernels": listed,
        "used_proxy": details.used_proxy,
        "notes": [*notes, *summary.notes],
    }
    outputs.finish(replace(summary, notes=[*notes, *summary.notes]), record)
