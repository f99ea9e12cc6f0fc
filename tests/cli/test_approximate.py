import gzip
import json
from pathlib import Path

import numpy as np
import pytest

import gramsmith as gs
from tests.budget.kernels import laplacian, points, shared_letters, words

WORDS = words(30)
NAMES = [f"w{k}" for k in range(30)]
KERNEL = ("--kernel", "tests.budget.kernels:shared_letters", "--budget", "50%")
PAIRS = list(zip(NAMES, WORDS, strict=True))
FILES = {
    "items.txt": "\ufeff" + "\r\n".join(WORDS) + "\r\n\r\n",
    "items.jsonl": "\n".join(map(json.dumps, WORDS)),
    "items.json": json.dumps(dict(PAIRS), indent=1),
    "items.fasta.gz": "".join(f">{name} a comment\n{word[:5]}\n{word[5:]}\n" for name, word in PAIRS),
    "items.csv": "ID;note;seq\n" + "".join(f'{name};"a;b";{word}\n' for name, word in PAIRS),
}


@pytest.fixture
def items(cli):
    Path("items.txt").write_text("\n".join(WORDS))
    return "items.txt"


@pytest.mark.parametrize("name", FILES)
def test_each_kind_of_file_gives_the_librarys_result(cli, name):
    content = FILES[name].encode()
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    columns = ("--column", "seq", "--id-column", "id") if name.endswith(".csv") else ()
    outcome = cli("approximate", name, *KERNEL, *columns, "--normalize", "-o", "K.csv")
    assert outcome.code == 0 and "estimated relative error" in outcome.out, outcome.err
    matrix = gs.read_matrix("K.csv")
    assert np.array_equal(matrix, gs.approximate_kernel(WORDS, shared_letters, budget=0.5, normalize=True).matrix)
    assert name in ("items.txt", "items.jsonl") or list(matrix.index) == NAMES


def test_rows_of_numbers_a_factor_and_a_saved_result(cli):
    X = points(40)
    np.savetxt("X.csv", X, delimiter=",")
    kernel = ("--kernel", "tests.budget.kernels:laplacian", "--batch", "--budget", 400, "--seed", 3)
    record = cli("approximate", "X.csv", *kernel, "--factor", "F.npy", "--save", "a.npz", "--json").json
    expected = gs.approximate_kernel(X, laplacian, batch=True, budget=400, random_state=3)
    assert (record["n"], record["n_evaluations"], record["failures"]) == (40, expected.n_evaluations, [])
    assert np.array_equal(np.load("F.npy"), expected.factor) and np.array_equal(
        gs.load("a.npz").matrix, expected.matrix
    )


def test_a_local_module_that_prints_and_fails_and_a_cache(cli, items):
    Path("noisy_kernel.py").write_text(
        f"def k(a, b):\n    print('working')\n    assert (a, b) != {tuple(WORDS[:2])}, 'odd pair'\n    return a == b\n"
    )
    arguments = (
        "approximate",
        items,
        "--kernel",
        "noisy_kernel:k",
        "--budget",
        "1.0",
        "--cache",
        "c.db",
        "-o",
        "K.npy",
    )
    first, second = cli(*arguments, "--json").json, cli(*arguments, "--json").json
    assert (first["n_cached"], second["n_cached"]) == (0, 464)
    assert first["failures"] == [
        {"first": 0, "second": 1, "reason": "raised AssertionError: odd pair (noisy_kernel.py, line 3)"}
    ]
    outcome = cli("approximate", items, *KERNEL, "--cache", "c.db", "-o", "K.npy")
    assert outcome.code == 2 and '--kernel-id "noisy_kernel:k@' in outcome.err


def test_a_missed_target_exits_with_4_and_still_writes(cli, items):
    outcome = cli("approximate", items, *KERNEL, "--target-error", "1e-9", "-o", "-")
    assert outcome.code == 4 and "--target-error" in outcome.err and len(outcome.out.splitlines()) == 30


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--kernel", "shared_letters"), "module:function"),
        (("--kernel", "absent_module:f"), "Cannot import absent_module"),
        (("--kernel", "absent.py:f"), "no such file"),
        (("--kernel", "tests.budget.kernels:absent"), "has no function 'absent'. It defines 'points'"),
        (("--kernel", "math:hypot"), "raised TypeError"),
        (("--budget", "lots"), "--budget must be"),
        (("--budget", "20"), "Raise the budget"),
        (("--strategy", "best"), "must be one of"),
        (("--column", "seq"), "no column called 'seq'"),
        (("--items-as", "fasta"), "line 1 comes before any FASTA header"),
        (("--items-as", "json"), "line 1 is not valid JSON"),
        (("--cache", "K.csv"), "both named"),
        (("--factor", "absent/F.csv"), "does not exist"),
        (("--scheduler", "tcp://127.0.0.1:8786", "-j", 2), "Leave one out"),
    ],
)
def test_mistakes_exit_with_2_and_write_nothing(cli, items, arguments, message):
    outcome = cli("approximate", items, *KERNEL, "-o", "K.csv", *arguments)
    assert outcome.code == 2 and message in outcome.err and not Path("K.csv").exists()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "\n\n", "holds no items"),
        ("a.fa", ">x\nAC\n>x\nGT\n", "line 3: the label 'x' is used twice"),
        ("a.fa", ">x\nAC\n>y\n", "line 3: the record 'y' has no sequence"),
        ("a.csv", "id,seq\nx,AC\ny,GT\n", "--column"),
    ],
)
def test_bad_files_are_named(cli, name, text, message):
    Path(name).write_text(text)
    outcome = cli("approximate", name, *KERNEL, "-o", "K.csv")
    assert outcome.code == 2 and message in outcome.err


def test_a_run_must_have_an_output(cli, items):
    outcome = cli("approximate", items, *KERNEL)
    assert outcome.code == 2 and "Say where the result goes" in outcome.err
