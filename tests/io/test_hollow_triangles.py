"""Triangles whose diagonal is blank and whose objects have numbers, or no labels at all."""

import io
import re

import numpy as np
import pytest

import gramsmith as gs

pytestmark = pytest.mark.filterwarnings("ignore::gramsmith.DataWarning")


@pytest.mark.parametrize("n", [3, 4, 7])
@pytest.mark.parametrize("side", ["lower", "upper", "ragged"])
@pytest.mark.parametrize("labels", ["none", "rows", "columns", "both"])
def test_they_are_read_or_the_option_asked_for_reads_them(n, side, labels):
    C = np.corrcoef(np.random.default_rng(n).normal(size=(n, 30))).round(3)
    rows = [[f"{C[i, j]}" if (i < j if side == "upper" else i > j) else "" for j in range(n)] for i in range(n)]
    rows = [row[:i] for i, row in enumerate(rows)] if side == "ragged" else rows
    if labels in ("rows", "both"):
        rows = [[str(i), *row] for i, row in enumerate(rows, 1)]
    if labels in ("columns", "both"):
        rows.insert(0, [""] * (labels == "both") + [str(j + 1) for j in range(n)])
    text, options = "\n".join(map(",".join, rows)) + "\n", {"square": True, "diagonal": 1}
    if (side, labels) == ("ragged", "columns"):
        with pytest.raises(gs.InputError, match="Give every row the same number"):
            gs.read_matrix(io.StringIO(text), **options)
        return
    try:
        found = gs.read_matrix(io.StringIO(text), **options)
    except gs.InputError as error:
        name, value = re.search(r'(labels)="(\w+)"|$', str(error)).groups()
        found = gs.read_matrix(io.StringIO(text), **options, **({name: value} if name else {"triangle": "below"}))
    assert np.asarray(found) == pytest.approx(C)
