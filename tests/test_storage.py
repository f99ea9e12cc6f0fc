import datetime as dt
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from dateutil import tz
from scipy import sparse

import gramsmith as gs
from gramsmith._storage import load_state, save_state

FIXTURES = Path(__file__).parent / "fixtures" / "format1"
A = np.array([[1, 0.9, 0.7], [0.9, 1, -0.6], [0.7, -0.6, 1]])
HOURS = pd.date_range("2021-10-31", periods=3, freq="h", tz="UTC")  # the first two are both 2 o'clock in Paris


@pytest.mark.parametrize(
    "labels",
    [
        pd.Index(["NA", "007", "é"], name="asset"),
        pd.Index([5, 3, 9]),
        pd.Index([1, "a", 2.5]),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)], names=["desk", "book"]),
        pd.date_range("2020-01-01", periods=3, tz="Europe/Paris"),
        pytest.param(
            HOURS.tz_convert("dateutil/Europe/Paris"),
            marks=pytest.mark.skipif(pd.__version__ < "3", reason="pandas 2 cannot use the zones of dateutil 4"),
        ),
        HOURS.tz_convert(dt.timezone(dt.timedelta(hours=-3), "CET")),
        pd.Index([HOURS[0], HOURS[1].tz_convert("Asia/Tokyo"), "total"]),
        pd.Index([dt.date(2020, 1, day) for day in (1, 2, 3)]),
        pd.interval_range(HOURS[0], periods=3),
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


@pytest.mark.parametrize("name", [path.name for path in sorted(FIXTURES.glob("*.npz")) if "expected" not in path.name])
def test_no_flipped_byte_changes_a_file_in_silence(name, tmp_path):
    whole, path, rng = (FIXTURES / name).read_bytes(), tmp_path / name, np.random.default_rng(0)
    expected = pickle.dumps(load_state(FIXTURES / name))
    # Half of the flips fall in the directory at the end, which no checksum covers.
    places = np.concatenate([rng.integers(len(whole), size=8), rng.integers(whole.index(b"PK\1\2"), len(whole), 8)])
    for place in places:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ rng.integers(1, 256)]) + whole[place + 1 :])
        try:
            assert pickle.dumps(load_state(path)) == expected
        except gs.InputError as error:
            assert "damaged" in str(error)


def test_a_damaged_shape_is_noticed(tmp_path):
    save_state(path := tmp_path / "state.npz", "kind", {"values": np.arange(9000.0)})
    path.write_bytes(path.read_bytes().replace(b"(9000,)", b"(1000,)"))
    with pytest.raises(gs.InputError, match="damaged"):
        load_state(path)


@pytest.mark.parametrize(
    "labels",
    [
        HOURS.tz_convert(tz.tzoffset("IST", 19800)),
        HOURS.tz_convert(tz.tzutc()),
        HOURS.tz_convert(tz.tzlocal()),
        pd.CategoricalIndex(HOURS.tz_convert("Europe/Paris")),
        pd.Index(HOURS.tz_convert("Europe/Paris").to_pydatetime(), dtype=object),
    ],
)
def test_times_keep_their_moment_and_their_clock(labels, tmp_path):
    save_state(tmp_path / "state.npz", "kind", {"labels": labels})
    assert [t.isoformat() for t in load_state(tmp_path / "state.npz")[1]["labels"]] == [t.isoformat() for t in labels]


@pytest.mark.parametrize("zone", ["Mars/Olympus", "tzfile('/usr/share/zoneinfo/Mars/Olympus')", "tzoffset('x', 60)"])
def test_an_unknown_zone_costs_only_itself(zone, tmp_path):
    state = {"dict": [["labels", {"index": [{"array": "moments"}, None, zone]}]]}
    header = np.frombuffer(json.dumps({"format": 1, "kind": "kind", "state": state}).encode(), np.uint8)
    np.savez(tmp_path / "state.npz", header=header, moments=HOURS.tz_convert(None).to_numpy())
    with pytest.warns(gs.DataWarning, match="same moments in UTC"):
        assert load_state(tmp_path / "state.npz")[1]["labels"].equals(HOURS)
