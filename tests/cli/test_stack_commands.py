import numpy as np
import pytest

import gramsmith as gs


@pytest.fixture
def stack(cli):
    upper = np.triu(np.random.default_rng(0).uniform(-1, 1, (9, 5, 5)), 1)
    np.save("in.npy", A := upper + upper.transpose(0, 2, 1) + np.eye(5))
    return A


def test_a_stack_is_repaired_and_verified(cli, stack):
    extra = "--certificate", "c.npz", "--save", "s.npz", "--report", "r.html"
    done = cli("repair", "in.npy", "-o", "out.npy", "--correlation", *extra)
    assert done.code == 0 and "9 optimal" in done.out
    assert np.array_equal(np.load("out.npy"), gs.nearest_correlation(stack).matrix)
    assert cli(*done.out.split("Recheck: gramsmith ")[1].split()).code == 0
    assert cli("verify", "in.npy", "--certificate", "s.npz", "--correlation").code == 0
    assert cli("verify", "in.npy", "out.npy", "--correlation").code == 0
    wrong = cli("verify", "in.npy", "in.npy", "--certificate", "c.npz", "--correlation", "--json")
    assert wrong.code == 1 and wrong.json["valid"] == (np.linalg.eigvalsh(stack)[:, 0] > 0).tolist()


def test_an_archive_with_weights_for_each_member(cli, stack):
    np.savez("in.npz", A=stack[:2], W=(W := 2 + stack[2:4]))
    done = cli("repair", "in.npz:A", "-o", "out.npy", "--weights", "in.npz:W", "--json")
    assert done.json["distance"] == gs.nearest_psd(stack[:2], weights=W).distance.tolist()


def test_a_member_has_a_record_that_verifies_itself(cli, stack):
    pytest.importorskip("openpyxl")
    rs = gs.nearest_psd(stack, keep_diagonal=True, weights=[1, 2, 1, 2, 1])
    rs.report("all.xlsx")
    rs[3].report("one.xlsx")
    assert cli("verify", "one.xlsx").code == 0


def test_exit_codes(cli, stack):
    assert cli("repair", "in.npy", "-o", "out.npy", "--correlation", "--max-iter", 1).code == 4
    np.save("all.npy", np.ones((5, 5)))
    done = cli("repair", "in.npy", "-o", "out.npy", "--fixed", "all.npy", "--certificate", "c.npz")
    assert done.code == 3 and "Member 0" in done.err
    assert cli(*done.err.split("with: gramsmith ")[1].split()).code == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("repair in.npy -o out.csv", "Name a .npy file"), ("repair in.npy -o out.npy --rank 2", "single matrix"),
     ("repair in.npy -o out.npy --diagonal 1", "--diagonal"), ("check in.npy", "take a stack")],
)  # fmt: skip
def test_refusals(cli, stack, arguments, message):
    done = cli(*arguments.split())
    assert done.code == 2 and message in done.err
