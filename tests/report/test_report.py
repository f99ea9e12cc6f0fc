import base64
import hashlib
import io
import re
import shlex
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from gramsmith._cli import main
from gramsmith._report.heat_svg import png
from gramsmith._report.ordering import grouped_order, is_ordered

COMMANDS = {"check": [], "repair": ["-o", "out.csv"], "complete": ["-o", "out.csv", "--method", "sdp"]}


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.source, self.tags, self.attributes, self.text = source, set(), [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data

    def commands(self):
        return [shlex.split(Page(block).text)[1:] for block in re.findall("<pre>(.*?)</pre>", self.source)]


@pytest.fixture
def report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(command, matrix, *flags, labels=None):
        pd.DataFrame(matrix, labels, labels).to_csv("in.csv", header=bool(labels), index=bool(labels))
        assert main([command, "in.csv", "--report", "r.html", *COMMANDS[command], *flags]) in (0, 1)
        return Page(Path("r.html").read_text(encoding="utf-8"))

    return make


def faulty(n):
    A = np.triu(np.random.default_rng(0).uniform(-1, 1, (n, n)), 1)
    A[0, -1] = np.nan
    return A + A.T + np.eye(n)


@pytest.mark.parametrize("n", [5, 45])
@pytest.mark.parametrize("command", COMMANDS)
def test_a_page_is_self_contained_needs_no_matplotlib_and_keeps_labels_text(report, monkeypatch, command, n):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    labels = ["<script>x", '"><img src=x>', "</title>&lt;", *(f"row {k}" for k in range(3, n))]
    page = report(command, faulty(n), labels=labels)
    assert not page.tags & {"script", "img", "link", "iframe", "a"}
    assert all(value.startswith("data:image/png") for name, value in page.attributes if name in ("href", "src"))
    assert all(label in page.text for label in labels[: 3 if n == 5 else 1])


def test_a_repairs_page_has_the_right_figures_and_commands_that_work(report):
    page = report(
        "repair", [[1, 1, 0], [1, 1, 1], [0, 1, 1]], "--correlation", "--certificate", "c.npz", labels=[*"abc"]
    )
    for words in ("at least 0.5277", "-0.414", "a, c: 0.157", hashlib.sha256(Path("in.csv").read_bytes()).hexdigest()):
        assert words in page.text
    recheck, reproduce = page.commands()
    assert recheck[0] == "verify" and main(recheck) == 0
    assert main(reproduce) == 0 and Path("r.html").read_text(encoding="utf-8") == page.source


def test_a_page_claims_no_proof_that_the_solver_did_not_reach(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("in.npy", np.nan_to_num(faulty(30)))
    assert main(["repair", "in.npy", "-o", "out.npy", "--correlation", "--max-iter", "1", "--report", "r.html"]) == 4
    assert "not proven to be the nearest" in Page(Path("r.html").read_text(encoding="utf-8")).text


@pytest.mark.parametrize("matrix", [[[2.0]], np.zeros((2, 2)), np.eye(50), 1e-135 * faulty(4), 1e135 * faulty(4)])
@pytest.mark.parametrize("command", ["check", "repair"])
def test_degenerate_matrices_are_drawn_without_nan(report, command, matrix):
    drawn = re.sub(r'href="[^"]*"', "", report(command, matrix).source)
    assert not re.search(r"\b(nan|inf)\b", drawn)


def test_a_large_page_stays_small(report):
    n = 700
    page = report("check", np.nan_to_num(faulty(n)).round(2))
    pictures = [value.split(",")[1] for name, value in page.attributes if name == "href"]
    assert {Image.open(io.BytesIO(base64.b64decode(picture))).size for picture in pictures} == {(500, 500)}
    assert len(page.source) < 1_000_000


def test_pillow_reads_our_png():
    rng = np.random.default_rng(0)
    levels, palette = rng.integers(0, 128, (7, 11), np.uint8), rng.integers(0, 256, (128, 3), np.uint8)
    np.testing.assert_array_equal(Image.open(io.BytesIO(png(levels, palette))).convert("RGB"), palette[levels])


def test_shuffled_groups_are_brought_together():
    groups = np.random.default_rng(0).permutation(np.arange(300) % 4)
    K = 0.6 * (groups[:, None] == groups) + 0.4 * np.eye(300)
    order = grouped_order(K)
    assert np.count_nonzero(np.diff(groups[order])) == 3
    assert is_ordered(K[np.ix_(order, order)]) and not is_ordered(K)


@pytest.mark.parametrize(
    ("flags", "subjects"),
    [
        (["complete"], ["no (observed )?pair", "groups\\b.*groups", "gaps are not random"]),
        (["repair", "--max-iter", "2"], ["no (observed )?pair|nothing is known", "max_iter|limit of iterations"]),
    ],
)
def test_each_note_appears_once(tmp_path, monkeypatch, flags, subjects):
    monkeypatch.chdir(tmp_path)
    k = np.arange(40)
    known = np.random.default_rng(0).random((40, 40)) < 0.3
    known = ((known | known.T) & ((k < 20) == (k < 20)[:, None]) & (k != 5) & (k != 5)[:, None]) | np.eye(
        40, dtype=bool
    )
    np.save("in.npy", np.where(known, 0.5 + 0.5 * np.exp(-0.05 * abs(k - k[:, None])), np.nan))
    main([*flags, "in.npy", "-o", "out.npy", "--report", "r.html"])
    sentences = re.findall("<(?:p|span)>([^<]*)", Path("r.html").read_text(encoding="utf-8").lower())
    assert [sum(bool(re.search(subject, text)) for text in sentences) for subject in subjects] == [1] * len(subjects)
