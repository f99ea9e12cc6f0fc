import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import gramsmith as gs
from gramsmith._storage import atomic_path, load_state, save_state

FIXTURES = Path(__file__).parent / "fixtures" / "format1"
A = np.array([[1, 0.9, 0.7], [0.9, 1, -0.6], [0.7, -0.6, 1]])


@pytest.mark.parametrize(
    "labels",
    [
        pd.Index(["NA", "007", "é"], name="asset"),
        pd.Index([5, 3, 9]),
        pd.Index([1, "a", 2.5]),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)], names=["desk", "book"]),
        pd.date_range("2020-01-01", periods=3, tz="Europe/Paris"),
        pd.period_range("2020-01", periods=3, freq="M"),
    ],
)
def test_a_repair_comes_back_whole(labels, tmp_path):
    frame = pd.DataFrame(A, index=labels, columns=labels)
    r = gs.nearest_correlation(frame, decimals=3)
    r.save(tmp_path / "result")
    back = gs.load(tmp_path / "result")
    pd.testing.assert_frame_equal(back.matrix, r.matrix, check_exact=True, check_freq=False)
    pd.testing.assert_frame_equal(back.changes(), r.changes())
    assert repr(back) == repr(r)
    assert gs.verify(frame, back.matrix, back.certificate, unit_diagonal=True, decimals=3)


def test_format_1_opens():
    r = gs.load(FIXTURES / "repair.npz")
    assert (r.status, r.feasible, r.centred, r.singular) == ("optimal", True, True, True)
    assert list(r.matrix.index) == list("abc") and r.matrix.loc["a", "b"] == 1 and r.matrix.loc["a", "c"] == 0.05
    twins = np.array([[1, 1, 0.7], [1, 1, -0.6], [0.7, -0.6, 1]])
    assert r.distance == pytest.approx(1.3)
    assert gs.verify(twins, r.matrix, r.certificate, unit_diagonal=True, fixed=twins == 1, decimals=3)
    assert gs.verify(A, None, gs.load(FIXTURES / "certificate.npz"), fixed=np.ones((3, 3), bool))


def test_every_kind_of_node_survives(tmp_path):
    state = {
        "plain": [None, True, 2**70, np.inf, "x", b"\0", (1, 2)],
        3: np.float32(0.5),
        "sparse": sparse.eye_array(2),
    }
    save_state(tmp_path / "state.npz", "kind", state)
    kind, back = load_state(tmp_path / "state.npz")
    assert (kind, back["plain"], back[3]) == ("kind", state["plain"], 0.5)
    assert np.array_equal(back["sparse"].toarray(), np.eye(2))


def test_an_object_is_never_pickled(tmp_path):
    with pytest.raises(gs.InputError, match="never pickles"):
        save_state(tmp_path / "state.npz", "kind", {"labels": np.array([object()])})
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ({"format": 99, "kind": "repair", "state": None}, "format version 99"),
        ({"format": 1, "kind": "spaceship", "state": None}, "spaceship"),
        ({"format": 1, "kind": "repair", "state": {"dict": []}}, "damaged"),
        ({}, "not a saved"),
    ],
)
def test_a_foreign_file_is_refused_by_name(header, cause, tmp_path):
    np.savez(tmp_path / "file.npz", header=np.frombuffer(json.dumps(header).encode(), np.uint8))
    with pytest.raises(gs.InputError, match=cause):
        gs.load(tmp_path / "file.npz")


def test_a_damaged_or_absent_file_is_an_input_error(tmp_path):
    whole = (FIXTURES / "repair.npz").read_bytes()
    for content in b"", whole[: len(whole) // 2], whole[:100] + b"\xff" * 50 + whole[150:]:
        (tmp_path / "file.npz").write_bytes(content)
        with pytest.raises(gs.InputError, match="damaged"):
            gs.load(tmp_path / "file.npz")
    with pytest.raises(gs.InputError, match="Cannot read"):
        gs.load(tmp_path / "absent.npz")


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (target := tmp_path / "out.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt), atomic_path(target) as scratch:
        scratch.write_text("new")
        raise KeyboardInterrupt
    assert target.read_text() == "old" and list(tmp_path.iterdir()) == [target]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX links and modes")
def test_a_write_keeps_links_and_permissions(tmp_path):
    (target := tmp_path / "private.csv").write_text("old")
    target.chmod(0o600)
    (link := tmp_path / "link.csv").symlink_to(target)
    with atomic_path(link) as scratch:
        scratch.write_text("new")
    assert link.is_symlink() and target.read_text() == "new" and target.stat().st_mode & 0o777 == 0o600
