"""Small files that declare or unpack to huge matrices, pickles, and random damage."""

import contextlib
import gzip
import io
import os
import random
import tracemalloc
import warnings
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

import gramsmith as gs
from gramsmith._io import FORMATS, ReadOptions, read_companion, read_observations, read_pairs, stream_rows
from gramsmith._io.options import Reading
from gramsmith._io.table.cells import SEPARATOR, Numbers
from tests.io import printers


def npy_header(shape):
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": shape})
    return file.getvalue()


def zipped(name, content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return file.getvalue()


def far_cell():
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD9000"] = 1
    book.save(file := io.BytesIO())
    return file.getvalue()


HUGE = {
    "npy": lambda: npy_header((10**6, 10**6)),
    "npz": lambda: zipped("K.npy", npy_header((10**6, 10**6))),
    "phylip": lambda: "1000000\nape 0 1\n",
    "libsvm": lambda: "1 0:1 1:1\n1 0:2 999999999:1\n",
    "dense mtx": lambda: "%%MatrixMarket matrix array real general\n1000000 1000000\n1\n",
    "sparse mtx": lambda: "%%MatrixMarket matrix coordinate real general\n2000000000 2000000000 1\n1 1 1\n",
    "mtx entries": lambda: "%%MatrixMarket matrix coordinate real general\n5 5 900000000000\n1 1 1\n",
    "gzip": lambda: gzip.compress(b"0,0,0,0\n" * 2**18) * 500,
    "one wide row": lambda: "1.5," * 50_000 + "1\n" + "1\n" * 50_000,
    "xlsx": far_cell,
    "gzip of short lines": lambda: gzip.compress(b"# a,b\n" * 2**17) * 150,
    "long label": lambda: ",{0},b\n{0},1,0\nb,0,1\n".format("-" + "1" * 10**6 + "x"),
    "long rule": lambda: "|{0},b\n|{0},1,0\nb,0,1\n".format("-" * 10**6 + "x"),
}


@pytest.mark.parametrize("kind", HUGE)
def test_huge_declarations_are_refused_before_allocation(kind, refusal):
    content = HUGE[kind]()
    tracemalloc.start()
    try:
        assert "limit" in refusal(content)
        assert tracemalloc.get_traced_memory()[1] < 50e6
    finally:
        tracemalloc.stop()


def test_an_endless_line_is_refused(refusal):
    assert "line 1 is longer than the limit" in refusal("1," * 2**24)


def test_no_pickle_is_loaded(refusal, tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    np.save(file := io.BytesIO(), np.array([[Trap()]]))
    assert "pickle" in refusal(file.getvalue())
    assert "pickle" in refusal(zipped("K.npy", file.getvalue()))
    assert not (tmp_path / "sprung").exists()


def test_messages_hold_no_terminal_codes(refusal):
    for text in (",a,b\na,1,\x1b[31m\nb,0,1\n", ",a,\x1b[2Jx\na,1,0\nb,0,1\n", "a,\x1b[H,1\na,\x1b[H,2\n"):
        assert "\x1b" not in refusal(text)


SEEDS = [
    b",a,b,c\na,1,0.25,\nb,0.25,1,-0.5\nc,NA,-0.5,1\n",
    b"1;0,25;0\n0,25;1;45%\n0;0,45;1\n",
    b'Title\n"1" "2"\n"1" 1 0.5\n"2" 0.5 1\n',
    b"1\n0.5,1\n0.2,0.3,1\n",
    b",1,2\n1,1,0\n2,0,1\n",
    b"row,column,value,weight\na,a,1,1\na,b,0,2\nb,b,1,1\n",
    b"0 0 1\n0 1 0.5\n1 1 1\n2 2 1\n2 0 3\n",
    b"p\tq\t40.5\t50\t3\t0\t1\t50\t1\t50\t1e-9\t60\nq\tq\t100\t50\t3\t0\t1\t50\t1\t50\t0\t90\n",
    b"3\nape\nbat 1.5\ncat 2 3\n",
    b"1 0:1 1:1 2:0.5\n-1 0:2 1:0.5 2:1\n",
    b'%%MatrixMarket matrix coordinate real symmetric\n% row labels: ["a", "b"]\n2 2 2\n1 1 1\n2 1 0\n',
    b"%%MatrixMarket matrix array real symmetric\n2 2\n1\n0\n1\n",
]
PIECES = [
    *",;\t \n\r\"#:%.-|01a[]()*=!'",
    "",
    "\n\n",
    ",,",
    "NA",
    "inf",
    "-inf",
    "1e999",
    "9" * 5000,
    "1,234",
    "\0",
    "²",
    "٣",
    "\x1c",
]
OPTIONS = [{}] * 12 + [{"format": name} for name in ("long", "blast", "phylip", "libsvm", "mtx", "matrix", "tsv")]
OPTIONS += [{"table": 2}, {"diagonal": 1}, {"triangle": "below"}]
OPTIONS += [{"labels": name} for name in ("both", "rows", "columns", "none")]
OPTIONS += [{"skip_rows": 1}, {"triangle": "upper"}, {"percent": True}, {"sparse": True}, {"duplicates": "mean"}]
OPTIONS += [{"labels_from": "columns"}, {"value_column": 4}, {"decimal_mark": ","}, {"encoding": "utf-16"}]
READERS = [
    *[lambda file, options: gs.read_matrix(file, **options)] * 3,
    lambda file, options: gs.read_matrix(file, square=True, **options),
    lambda file, options: read_pairs(file, ReadOptions(**options)),
    lambda file, options: read_pairs(file, ReadOptions(**options), values=False),
    lambda file, options: read_companion(file, ReadOptions(**options), vector=True).matrix,
    lambda file, options: list(stream_rows(file, ReadOptions(**options))),
    lambda file, options: read_observations(file, ReadOptions(**options)),
]


def fuzz(seeds, rounds, rng):
    """How many damaged files could be read. Any failure but InputError escapes."""
    readable = 0
    for _ in range(rounds):
        content = bytearray(rng.choice(seeds))
        for _ in range(rng.randint(1, 4)):
            at = rng.randrange(len(content) + 1)
            piece = rng.choice([rng.choice(PIECES).encode()] * 4 + [rng.randbytes(1), content[rng.randint(0, at) : at]])
            content[at : at + rng.choice([0, 1, len(piece), len(piece), 5, 30])] = piece
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", gs.DataWarning)
                rng.choice(READERS)(io.BytesIO(content), rng.choice(OPTIONS))
            readable += 1
        except gs.InputError:
            pass
    return readable


@pytest.mark.parametrize("seed", range(len(SEEDS)))
def test_damaged_text_fails_only_with_input_error(seed):
    assert 0 < fuzz(SEEDS[seed : seed + 1], 250, random.Random(seed)) < 250


def samples():
    cases = sorted((Path(__file__).parents[1] / "fixtures" / "cases").iterdir())
    table, every = printers.correlations(["a", "bb", "c"]), printers.OF_ANY_LABELS + printers.OF_ONE_WORD
    return [path.read_bytes() for path in cases] + [printer(table).encode() for printer in every]


def test_damaged_named_formats_fail_only_with_input_error():
    """GRAMSMITH_FUZZ=100 runs a hundred times as many."""
    rounds = 600 * int(os.environ.get("GRAMSMITH_FUZZ", "1"))
    assert 0 < fuzz(samples(), rounds, random.Random(0)) < rounds


@pytest.mark.parametrize("format", FORMATS)
def test_a_file_of_another_format_fails_only_with_input_error(format):
    for content in random.Random(format).sample(samples(), 12):
        with contextlib.suppress(gs.InputError):
            gs.read_matrix(io.BytesIO(content), format=format)


@pytest.mark.parametrize("seed", range(3))
def test_a_piece_repeated_many_times_does_not_hold_up_a_reader(seed):
    """Work that grows with the square of the length would take hours here."""
    rng = random.Random(seed)
    for content in rng.sample(samples(), 8):
        at = rng.randrange(len(content))
        with contextlib.suppress(gs.InputError):
            gs.read_matrix(io.BytesIO(content[:at] + rng.choice(b"1- a.(*").to_bytes() * 10**6 + content[at:]))


def test_endless_comments_are_refused(read, refusal, monkeypatch):
    assert "comments and blank lines" in refusal(gzip.compress(b"# nothing but a comment line\n" * 2**15) * 100)
    monkeypatch.setattr("gramsmith._io.text._MAX_IDLE_LINES", 100)
    assert read("#a,#b,0.5\n#b,#c,0.2\n" * 200).shape == (3, 3)  # ids may start as comments do


@pytest.mark.parametrize("suffix", ["npz", "xlsx", "parquet", "csv.gz"])
def test_damaged_binary_fails_only_with_input_error(suffix, tmp_path):
    gs.write_matrix(path := tmp_path / f"m.{suffix}", pd.DataFrame(np.eye(2), ["a", "b"], ["a", "b"]))
    assert fuzz([path.read_bytes()], 60, random.Random(0)) < 60


def test_bulk_and_single_parsers_agree():
    """pandas must not accept a cell that the tolerant parser refuses, nor read it differently."""
    rng = random.Random(0)
    for _ in range(400):
        cell = "".join(rng.choices([*"0123456789" * 2, *".,-+eEdD% _x", "inf", "nan", "true"], k=rng.randint(1, 5)))
        outcomes = []
        for count in (1, 2_000):
            try:
                text = SEPARATOR.join([cell] + ["0"] * (count - 1))
                outcomes.append(repr(Numbers(Reading("f", ReadOptions())).parse(text, count, str)[0]))
            except gs.InputError:
                outcomes.append("refused")
        assert outcomes[0] == outcomes[1], cell
