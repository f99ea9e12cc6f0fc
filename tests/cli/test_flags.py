"""The problem's flags reach `RepairOptions`, and come back in a suggested command."""

import shlex
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
import typer

from gramsmith import InputError
from gramsmith._cli.app import app
from gramsmith._cli.problem import ProblemFlags
from gramsmith._repair.problem.options import RepairOptions

M = np.array([[1.0, 2.0], [2.0, 3.0]])
# Each flag, with its argument and what the record must then hold.
FLAGS = {
    "--correlation": ((), {"unit_diagonal": True}),
    "--weights": (("m.csv",), {"weights": M}),
    "--fixed": (("m.csv",), {"fixed": M}),
    "--lower": (("0",), {"lower": 0.0}),
    "--upper": (("m.csv",), {"upper": M}),
    "--constraint": (("m.csv=1", "--constraint", "m.csv=-2"), {"constraints": [(M, 1.0), (M, -2.0)]}),
    "--keep-diagonal": ((), {"keep_diagonal": True}),
    "--standardize": ((), {"standardize": True}),
    "--min-eigenvalue": (("0",), {"min_eigenvalue": 0.0}),
    "--decimals": (("0",), {"decimals": 0}),
    "--symmetrize": (("max",), {"symmetrize": "max"}),
    "--solver": (("admm",), {"solver": "admm"}),
    "--tol": (("0.01",), {"tol": 0.01}),
    "--max-iter": (("7",), {"max_iter": 7}),
    "--max-time": (("0",), {"max_time": 0.0}),
}
# Each command's arguments, and the function that it hands the options to.
COMMANDS = {
    "repair": (("-o", "out.csv"), "gramsmith._repair.run.repair"),
    "complete": (("-o", "out.csv"), "gramsmith._complete.api.complete"),
    "verify": (("m.csv",), "gramsmith._repair.proof.verification.recheck"),
    "range": (("0", "1"), "gramsmith._repair.entry_range.api.find_range"),
}
OFFERED = [
    (name, flag)
    for name in COMMANDS
    for parameter in typer.main.get_command(app).commands[name].params
    for flag in parameter.opts
    if flag in FLAGS
]


def test_every_keyword_has_a_flag_and_a_case():
    assert ["--" + field.name.replace("_", "-") for field in fields(ProblemFlags)] == list(FLAGS)
    assert {name for _, held in FLAGS.values() for name in held} == {field.name for field in fields(RepairOptions)}


@pytest.mark.parametrize(("command", "flag"), OFFERED)
def test_each_flag_reaches_the_record_and_nothing_else_does(cli, monkeypatch, command, flag):
    (arguments, target), (words, expected), received = COMMANDS[command], FLAGS[flag], []

    def record(*positional, **keywords):
        received.extend(value.given() for value in positional if isinstance(value, RepairOptions))
        if not received:  # `complete` takes the record's fields as keywords
            received.append({name: value for name, value in keywords.items() if name in vars(RepairOptions())})
        raise InputError("Enough.")

    np.savetxt("m.csv", M, delimiter=",")
    monkeypatch.setattr(target, record)
    assert "Enough" in cli(command, "m.csv", *arguments, flag, *words).err
    np.testing.assert_equal(received, [expected])


def test_a_suggested_command_repeats_the_problem_and_the_reading_but_not_the_solver(cli):
    Path("in.csv").write_text("1\t2\n2\t1\n")
    repeated = "--lower 0 --min-eigenvalue 0.0 --tol 0.001 --delimiter tab --missing x --missing y --no-percent"
    run = cli("repair", "in.csv", "-o", "out.csv", "--certificate", "c.npz", "--max-iter", 900, *repeated.split())
    recheck = run.out.split("Recheck:")[1].strip()
    assert recheck == f"gramsmith verify in.csv out.csv --certificate c.npz {repeated}"
    assert cli(*shlex.split(recheck)[1:]).code == 0
