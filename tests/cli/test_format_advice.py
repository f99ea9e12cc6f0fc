"""The first flag that a refusal of a named format or a list suggests, typed as printed, gives the right values."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

CASES = {
    "a.txt": ("1 1 900 1.5\n2 1 800 0.5\n2 2 900 1\n", [[1.5, 0.5], [0.5, 1]]),
    "ani.txt": ("2\na\nb 80.5\n", [[100, 80.5], [80.5, 100]]),
    "r.txt": ("2\na\nb -0.5\n", [[1, -0.5], [-0.5, 1]]),
    "hits.tsv": ("a\ta\t1e-90\t200\na\tb\t1e-9\t60\nb\tb\t0.0\t150\nb\tb\t1e-40\t150\n", [[200, 60], [60, 150]]),
    "sketches.csv": ("query_name,query_md5,match_name,containment,jaccard\na,9f,b,0.5,0.4\n", [[1, 0.4], [0.4, 1]]),
    "ids.csv": ("my name,hash,other,overlap\na,x,a,1\na,x,b,0.4\nb,y,b,1\n", [[1, 0.4], [0.4, 1]]),
    "weights.csv": ("a,a,2,1\na,b,1,-1\nb,b,2,1\n", [[2, 1], [1, 2]]),
    "twice.csv": ("a,a,1,1\na,b,0.8,3\na,b,0,1\nb,b,1,1\n", [[1, 0.6], [0.6, 1]]),
}


@pytest.mark.parametrize("name", CASES)
def test_the_suggested_flag_reads_the_file(name, cli):
    text, expected = CASES[name]
    Path(name).write_text(text)
    refused = cli("repair", name, "-o", "out.npy")
    assert refused.code == 2
    suggestion = re.search(r"Pass (--\S+ (?:'[^']*'|\S+))", refused.err)[1]
    assert cli("repair", name, "-o", "out.npy", *shlex.split(suggestion)).code == 0
    np.testing.assert_allclose(np.load("out.npy"), expected, atol=1e-9)
