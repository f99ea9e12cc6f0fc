"""`gramsmith demo xor`: the experiment of Graepel's paper, as a table and as its figures."""

from pathlib import Path

from gramsmith._cli.common import finish
from gramsmith._cli.demo import xor_experiment
from gramsmith._cli.demo.xor_experiment import MEASURES, METHODS, N_TEST, N_TRAINING, Experiment, Results
from gramsmith._cli.outputs import Output, Outputs
from gramsmith._display import Summary, Table
from gramsmith._progress import reporter

_FIGURES = ("task", "test_error", "costs")
_TITLES = {"sdp": "Completion by semidefinite programming:", "spectral": "Spectral truncation (zero fill and clip):"}


def demo_xor(figures: Path | None, seed: int) -> None:
    files = {name: Output(f"figure {k}", figures and figures / f"xor_{name}.png") for k, name in enumerate(_FIGURES, 1)}
    outputs = Outputs([], **files)
    experiment, n_masks = Experiment.drawn(seed), xor_experiment.N_MASKS
    with reporter(True) as report:
        results = experiment.run(xor_experiment.FRACTIONS, n_masks, report)
    if figures is not None:
        from gramsmith._cli.demo.xor_figures import draw_costs, draw_task, draw_test_error

        drawn = draw_task(experiment), draw_test_error(results), draw_costs(results)
        with outputs.staged() as stage:
            for name, figure in zip(_FIGURES, drawn, strict=True):
                figure.savefig(stage(name), dpi=110, format="png")

    full = results.full
    summary = Summary(
        f"XOR with the kernel (x'z)^2 and a hard-margin SVM: {N_TRAINING} training and {N_TEST:,} test points",
        facts=[
            ("full kernel", f"test error {full['test_error']:.3f}, {full['support_vectors']} support vectors"),
            ("each row", f"the mean of {n_masks} masks that keep a fraction d of the pairs, with its standard error"),
            *outputs.facts(),
        ],
        tables=[table(results, method) for method in METHODS],
    )
    record = {"seed": seed, "masks": n_masks, "full": full, "results": _records(results)}
    finish(summary, record | {"figures": list(filter(None, outputs.paths().values()))})


def table(results: Results, method: str) -> Table:
    def column(measure: str, form: str) -> list[str]:
        pairs = zip(results.mean(method, measure), results.standard_error(method, measure), strict=True)
        return [form.format(*pair) for pair in pairs]

    columns = {
        "d": [f"{d:.1f}" for d in results.fractions],
        "test error": column("test_error", "{:.3f} +- {:.3f}"),
        "support vectors": column("support_vectors", "{:4.1f} +- {:.1f}"),
        "kernel error": column("kernel_error", "{:.1e}"),
        "seconds": column("seconds", "{:.4f}"),
    }
    return Table(_TITLES[method], list(columns), list(zip(*columns.values(), strict=True)))


def _records(results: Results) -> list[dict[str, object]]:
    return [
        {"method": method, "d": d}
        | {measure: results.mean(method, measure)[row] for measure in MEASURES}
        | {f"{measure}_standard_error": results.standard_error(method, measure)[row] for measure in MEASURES}
        for method in METHODS
        for row, d in enumerate(results.fractions)
    ]
