"""Reading and writing files, beside pandas."""

import gzip
import io
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import gramsmith as gs
from benchmarks.harness import peak_bytes, print_table, timed

# Each reader runs in a process of its own, whose peak resident memory is the figure. ru_maxrss would inherit ours.
_MEASURE = """
import sys, time, pandas as pd, gramsmith as gs
path = sys.argv[1]
start = time.perf_counter()
{call}
seconds = time.perf_counter() - start
with open("/proc/self/status") as status:
    print(seconds, next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM")))
"""


def _labelled_kernel(n):
    features = np.random.default_rng(0).normal(size=(n, 20))
    names = [f"gene{k}" for k in range(n)]
    correlations = np.corrcoef(features)
    return pd.DataFrame((correlations + correlations.T) / 2, names, names)


def labelled_csv():
    """Target: at most 1.5 times pandas.read_csv, which is told the layout."""
    kernel = _labelled_kernel(2000)

    def rows(path):
        for name, decimals, gaps, style in (
            ("every digit", None, 0, {}),
            ("4 decimals", 4, 0, {}),
            ("4 decimals, half unknown", 4, 0.5, {}),
            ("4 decimals, semicolons and decimal commas", 4, 0, {"sep": ";", "decimal": ","}),
        ):
            gs.write_matrix(path, kernel.mask(np.random.default_rng(1).random(kernel.shape) < gaps), decimals=decimals)
            text = path.read_text().replace("NaN", "")
            path.write_text(text.replace(",", ";").replace(".", ",") if style else text)
            theirs, expected = timed(lambda style=style: pd.read_csv(path, index_col=0, **style))
            ours, found = timed(lambda: gs.read_matrix(path))
            np.testing.assert_allclose(found, expected, rtol=1e-12)
            yield name, round(path.stat().st_size / 1e6), ours, theirs, ours / theirs

    with tempfile.TemporaryDirectory() as folder:
        header = ("2,000 by 2,000", "MB", "read_matrix, s", "pandas.read_csv, s", "ratio")
        print_table(header, rows(Path(folder, "kernel.csv")))


def _write_edges(path, n_objects, n_lines):
    """Distinct pairs, each listed in one direction, in random order."""
    rng, reach = np.random.default_rng(0), n_lines // n_objects
    names = np.array([f"protein{k:07d}" for k in rng.permutation(n_objects)], dtype=object)
    scores = np.array([f"{score:.6f}" for score in rng.random(10_000)], dtype=object)
    steps = 1 + rng.choice(n_objects // 2 - 1, reach, replace=False)
    with open(path, "w") as file:
        for pairs in np.array_split(rng.permutation(n_lines), 100):
            rows, step = np.divmod(pairs, reach)
            cells = zip(
                names[rows], names[(rows + steps[step]) % n_objects], rng.choice(scores, len(rows)), strict=True
            )
            file.write("\n".join(map("\t".join, cells)) + "\n")


def edge_list():
    """Target: 10 million lines within 2 GB. pandas only parses: it neither matches ids nor builds a matrix."""
    if sys.platform != "linux":
        print("Skipped: peak memory is read from /proc.")
        return
    calls = {
        "read_matrix": "assert gs.read_matrix(path).nnz == 20_000_000",
        "pandas.read_csv": "pd.read_csv(path, sep='\\t', header=None)",
    }

    def rows(path):
        for n_objects in (100_000, 1_000_000):
            _write_edges(path, n_objects, 10_000_000)
            for name, call in calls.items():
                command = [sys.executable, "-c", _MEASURE.format(call=call), str(path)]
                seconds, peak = map(float, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.split())
                yield f"{n_objects:,}", name, seconds, peak / 1e9

    with tempfile.TemporaryDirectory() as folder:
        print_table(("objects", "reader", "seconds", "peak GB"), rows(Path(folder, "edges.tsv")))


def formats():
    """Each format, written and read back exactly."""
    kernel = _labelled_kernel(500)

    def rows(folder):
        for name in ("k.npz", "k.parquet", "k.csv", "k.csv.gz", "long.csv", "k.mtx", "k.phy", "k.libsvm", "k.xlsx"):
            path, format = Path(folder, name), "long" if name.startswith("long") else None
            matrix = kernel.to_numpy() if name == "k.libsvm" else kernel
            writing, _ = timed(lambda p=path, m=matrix, f=format: gs.write_matrix(p, m, format=f), repeats=1)
            reading, found = timed(lambda path=path: gs.read_matrix(path), repeats=1)
            np.testing.assert_array_equal(found, kernel)
            yield name, path.stat().st_size / 1e6, writing, reading

    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore", category=gs.DataWarning):
        print_table(("500 by 500", "MB", "write, s", "read, s"), rows(folder))


def refusals():
    """Target: about a second for each, in little memory."""
    label, comments = "-" + "1" * 10**6 + "x", b"".join(b"# remark %d\n" % k for k in range(10**5))
    files = {
        "a label of a million characters": f",{label},b\n{label},1,0\nb,0,1\n".encode(),
        "gzip of 60 million short comments": gzip.compress(b"#\n" * 10**6) * 60,
        "gzip of 8 million distinct comments": gzip.compress(comments) * 80,
        "a header that declares 19 million objects": b"%%MatrixMarket matrix coordinate real general\n"
        b"19000000 19000000 1\n1 1 1\n",
    }

    def refuse(content):
        try:
            gs.read_matrix(io.BytesIO(content))
        except gs.InputError:
            return
        raise AssertionError("The file was read.")

    calls = {name: partial(refuse, content) for name, content in files.items()}
    rows = ((name, timed(call)[0], peak_bytes(call) / 1e6) for name, call in calls.items())
    print_table(("file", "seconds", "peak MB"), rows)


TABLES = [labelled_csv, edge_list, formats, refusals]
