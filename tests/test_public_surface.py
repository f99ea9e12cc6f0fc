"""Whatever is public can never be taken back, so it is all written down in public_surface.txt.

A line may be added there, on purpose. None may be changed or removed. `python -m tests.test_public_surface` prints the
present surface.
"""

import dataclasses
import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np
import typer

import gramsmith as gs
from gramsmith import estimators, sdp
from gramsmith._cli.app import app
from gramsmith._repair.proof.certificate import Certificate

# Users receive these and never build them, so their constructors are private.
RESULTS = tuple(
    value
    for value in (Certificate, *(getattr(gs, name) for name in gs.__all__))
    if inspect.isclass(value) and not issubclass(value, Exception | str)
)


def parameters(name, function):
    for position, p in enumerate(p for p in inspect.signature(function).parameters.values() if p.name != "self"):
        place = {p.KEYWORD_ONLY: "", p.VAR_KEYWORD: "**", p.VAR_POSITIONAL: "*"}.get(p.kind, f"{position}: ")
        yield f"{name}({place}{p.name}{'' if p.default is p.empty else f'={p.default!r}'})"


def members(name, cls):
    if dataclasses.is_dataclass(cls):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(cls) if not field.name.startswith("_"))
    for base in cls.__mro__:
        if base.__module__.startswith("gramsmith"):
            for member in {*vars(base), *inspect.get_annotations(base)}:
                if not member.startswith(("_", "set_")):
                    yield f"{name}.{member}"
                    if inspect.isfunction(method := getattr(cls, member, None)):
                        yield from parameters(f"{name}.{member}", method)


def attributes():
    """What instances gain when they are built or fitted."""
    X = np.random.default_rng(0).normal(size=(12, 3))
    K, pairs, y = X @ X.T, np.argwhere(np.eye(12) + np.eye(12, k=1)), np.arange(23) % 2
    on_pairs = {"row_kernel": K, "col_kernel": K, "penalty": "frobenius", "alpha": 1.0}
    for instance in (
        gs.complete(K, method="spectral"),
        gs.combine([K + np.eye(12), K + 2 * np.eye(12)]),
        gs.approximate_kernel(X, np.dot, budget=1.0),
        gs.check_kernelizable(lambda instances, labels, queries: queries[:, 0]),
        gs.check_kernelizable(lambda instances, labels, queries: queries[:, 0]).counterexample,
        sdp.from_lp([1.0], [[1.0]], [1.0]),
        estimators.KernelCompleter().fit(K),
        estimators.IncompleteCovariance().fit(X),
        estimators.KernelPCADetector().fit(X),
        estimators.KernelApproximator(np.dot, budget=1.0).fit(X),
        estimators.PairwiseRegressor(**on_pairs).fit(pairs, y),
        estimators.PairwiseClassifier(**on_pairs).fit(pairs, y),
    ):
        fitted = [name for name in dir(instance) if name.endswith("_") and name[0] != "_" and hasattr(instance, name)]
        yield from (f"{type(instance).__name__}().{name}" for name in {*vars(instance), *fitted} if name[0] != "_")


def flags(name, command):
    yield name
    for parameter in command.params:
        yield from (f"{name} {flag}" for flag in (*parameter.opts, *parameter.secondary_opts))
    for subname, subcommand in getattr(command, "commands", {}).items():
        yield from flags(f"{name} {subname}", subcommand)


def surface():
    lines = set(flags("$ gramsmith", typer.main.get_command(app))) | set(attributes())
    for module in gs, estimators, sdp:
        for name in module.__all__:
            value, name = getattr(module, name), f"{module.__name__}.{name}"
            lines.add(name)
            if value in RESULTS:
                continue
            if inspect.isclass(value):
                lines.update(members(name, value))
            if not (inspect.isclass(value) and issubclass(value, Exception | str)):
                lines.update(parameters(name, value))
    for cls in RESULTS:
        lines.update(members(cls.__name__, cls))
    return lines


def test_the_surface_is_the_one_written_down():
    pinned = set(Path(__file__).with_name("public_surface.txt").read_text().splitlines())
    assert sorted(pinned - surface()) == [], "removing or changing these breaks users' programs"
    assert sorted(surface() - pinned) == [], "these would be public for ever"


def test_errors_have_one_root():
    for error in gs.InputError, gs.InfeasibleError:
        assert issubclass(error, gs.GramsmithError) and issubclass(error, ValueError)


def test_the_functions_load_nothing_heavier_than_scipy():
    program = (
        "import sys; from gramsmith import *; nearest_correlation([[1, 2], [2, 1]]);"
        "print(*{'pandas', 'sklearn', 'numba', 'rich', 'typer', 'matplotlib', 'distributed'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []


if __name__ == "__main__":
    print(*sorted(surface()), sep="\n")
