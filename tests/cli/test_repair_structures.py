import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gramsmith as gs
from benchmarks.workloads import noisy_correlation

NAMES = [*"abcdefgh"]
A = pd.DataFrame(np.clip(noisy_correlation(8) * 2, -1, 1), NAMES, NAMES)


@pytest.fixture
def repair(cli):
    A.to_csv("in.csv")
    return lambda flags: cli("repair", "in.csv", "-o", "out.csv", *flags.split())


def test_shrinking_takes_its_target_by_label_and_spares_it(repair, cli):
    target = pd.DataFrame(np.diag(np.arange(1.0, 9)), NAMES, NAMES)
    target.iloc[::-1, ::-1].to_csv("t.csv")
    assert repair("--shrink --target t.csv --json").json["alpha"] == pytest.approx(gs.shrink(A, target).alpha)
    assert repair("--shrink --target t.csv --correlation").code == 0 and (np.diag(gs.read_matrix("out.csv")) == 1).all()
    assert "is an input" in cli("repair", "in.csv", "-o", "t.csv", "--shrink", "--target", "t.csv").err


@pytest.mark.parametrize(("flags", "stricter"), [("--max-condition 10", "9"), ("--rank 4", "3")])
def test_a_certificate_is_rechecked_by_the_command_that_is_printed(repair, cli, flags, stricter):
    ran = repair(f"{flags} --certificate c.npz --report r.html")
    assert ran.code == 0 and ran.out.startswith("The nearest correlation matrix of")
    recheck = shlex.split(ran.out.split("Recheck: gramsmith")[1])
    assert cli(*recheck).code == 0 and cli(*recheck[:-1], stricter).code == 1 and cli(*recheck[:-2]).code == 1


def test_a_local_minimum_is_done_and_says_what_it_is(repair, cli):
    ran = repair("--factors 2 --loadings l.csv --save r.npz")
    assert ran.code == 0 and "(stationary)" in ran.out and "not convex" in " ".join(ran.out.split())
    loadings = pd.read_csv("l.csv", index_col=0)
    assert list(loadings.columns) == ["factor 1", "factor 2"] and list(loadings.index) == NAMES
    np.testing.assert_allclose(loadings, gs.factor_correlation(A, 2).loadings)
    assert cli("verify", "in.csv", "--certificate", "r.npz").code == 2
    assert repair("--factors 2 --max-iter 1").code == 4


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--rank 2 --shrink", "--shrink and --rank ask for different matrices"),
        ("--rank 2 --decimals 3 --lower 0", "--rank cannot be combined with --lower or --decimals"),
        ("--max-condition 5 --weights in.csv", "--max-condition cannot be combined with --weights"),
        ("--factors 2 --certificate c.npz", "--factors has no certificate"),
        ("--factors 9", "9 factors are more than"),
        ("--target in.csv", "--target goes with --shrink"),
        ("--loadings l.csv", "--loadings goes with --rank or --factors"),
    ],
)
def test_what_does_not_go_together_is_refused_by_name(repair, flags, message):
    ran = repair(flags)
    assert ran.code == 2 and message in ran.err and not Path("out.csv").exists()
