import pickle

import numpy as np
import pandas as pd
import pytest

import gramsmith as gs

NAMES = ["HSBC", "Barclays", "Lloyds", "Shell", "BP", "Gold", "Gilts", "Tesco"]
BANKS, OIL = tuple(NAMES[:3]), tuple(NAMES[3:5])
CRASH = {("Gold", "Gilts"): -0.7, (BANKS, BANKS): 0.9, (BANKS, OIL): 0.7}
TRIANGLE = {("HSBC", "Shell"): 0.9, ("Shell", "Gold"): 0.9, ("HSBC", "Gold"): -0.5}


@pytest.fixture
def C():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        rng.normal(size=(30, 2)) @ rng.normal(size=(2, 8)) + rng.normal(size=(30, 8)), columns=NAMES
    ).corr()


def by_hand(C, scenario):
    A, fixed = C.copy(), C > 2
    for (rows, columns), value in scenario.items():
        for i in np.atleast_1d(rows):
            for j in set(np.atleast_1d(columns)) - {i}:
                A.loc[i, j] = A.loc[j, i] = value
                fixed.loc[i, j] = fixed.loc[j, i] = True
    return A, fixed


@pytest.mark.parametrize(
    "keywords", [{}, {"weights": np.arange(1.0, 9)}, {"min_eigenvalue": 0.05}, {"lower": -0.75}, {"decimals": 3}]
)
def test_it_is_the_repair_with_fixed_entries(C, keywords):
    r, (A, fixed) = gs.stress(C, CRASH, **keywords), by_hand(C, CRASH)
    expected = gs.nearest_correlation(A, fixed=fixed, **keywords)
    pd.testing.assert_frame_equal(r.matrix, expected.matrix)
    assert r.status == "optimal" and r.distance == expected.distance > 0.1
    assert r.matrix[fixed].equals(A[fixed])
    assert gs.verify(A, r, r.certificate, fixed=fixed, unit_diagonal=True, **keywords)


def test_it_agrees_with_cvxpy(C):
    cp = pytest.importorskip("cvxpy")
    A, fixed = (table.to_numpy() for table in by_hand(C, CRASH))
    X = cp.Variable(A.shape, PSD=True)
    cp.Problem(cp.Minimize(cp.sum_squares(X - A)), [cp.diag(X) == 1, X[fixed] == A[fixed]]).solve(solver="CLARABEL")
    np.testing.assert_allclose(gs.stress(C, CRASH).matrix, X.value, atol=2e-5)


def test_changes_tell_what_was_asked_from_what_followed(C):
    r = gs.stress(C, CRASH | {("Tesco", "BP"): C.loc["Tesco", "BP"]})
    changes = r.changes()
    asked, followed = (changes[changes.cause == cause] for cause in ("asked", "followed"))
    assert len(asked) == 1 + 3 + 6 + 1 and len(changes) == 28 and list(changes.cause[:11]) == ["asked"] * 11
    assert asked.change.abs().is_monotonic_decreasing and followed.change.abs().is_monotonic_decreasing
    assert all(row.before == C.loc[row.row, row.column] for row in changes.itertuples())
    assert np.sqrt(2 * (followed.change**2).sum()) == pytest.approx(r.distance)
    assert len(r.changes(top=2)) == 13
    assert "Asked for" in repr(r) and "What followed" in repr(r)


def test_keys_by_position_tables_as_values_and_further_fixed_entries(C):
    kept = by_hand(C, {("Tesco", BANKS[1:]): 0})[1]
    block = pd.DataFrame([[0.1, 0.2], [0.3, 0.4]], ["BP", "Shell"], ["Gilts", "Gold"])
    r = gs.stress(C, {(OIL, ("Gold", "Gilts")): block, (0, 1): 0.95}, fixed=kept.iloc[::-1, ::-1])
    assert r.matrix.loc[block.index, block.columns].equals(block) and r.matrix.iloc[0, 1] == 0.95
    assert r.matrix[kept].equals(C[kept]) and r.distance > 0.1
    np.testing.assert_array_equal(gs.stress(C.to_numpy(), {(range(3), range(3)): 0.9}).matrix[0, :3], [1, 0.9, 0.9])


def test_a_label_of_several_levels_is_no_group(C):
    index = pd.MultiIndex.from_product([["x", "y"], range(4)])
    r = gs.stress(C.set_axis(index).set_axis(index, axis=1), {(("x", 0), (("y", 1), ("y", 2))): 0.5})
    assert list(r.matrix.iloc[0, 5:7]) == [0.5, 0.5]


def test_a_key_inside_another_prevails_in_either_order(C):
    inner, outer = {("HSBC", "Lloyds"): 0.7}, {(BANKS, BANKS): 0.8}
    for scenario in (inner | outer, outer | inner):
        assert list(gs.stress(C, scenario).matrix.iloc[0, :3]) == [1, 0.8, 0.7]
    big = (*BANKS[1:], "Shell")
    with pytest.raises(gs.InputError, match=r"\('Barclays', 'Lloyds'\) different values"):
        gs.stress(C, outer | {(big, big): 0.5})
    assert gs.stress(C, outer | {(big, big): 0.5, BANKS[1:]: 0.6}).matrix.iloc[1, 2] == 0.6


@pytest.mark.parametrize(
    ("scenario", "words"),
    [
        ({("HSBC", "Barclay"): 0.5}, "'Barclay'.*Did you mean 'Barclays'"),
        ({(("hsbc", "BP"), "Gold"): 0.5}, "Did you mean 'HSBC'"),
        ({("BP", "Gold"): 0.5, ("Gold", "BP"): 0.4}, "different values"),
        ({("BP", "BP"): 0.5}, "on the diagonal"),
        ({BANKS: 0.5}, "two labels or two tuples"),
        ({("BP", "Gold"): np.nan}, "is nan"),
        ({("BP", "Gold"): "0.5"}, "must be a number"),
        ({(OIL, OIL): [[1, 0.2], [0.3, 1]]}, "asymmetric"),
        ({(OIL, BANKS): [0.2, 0.3]}, "2 by 3"),
        ({((), "BP"): 0.2}, "empty group"),
        ([("BP", "Gold", 0.5)], "maps pairs"),
        (None, "either one scenario"),
    ],
)
def test_a_faulty_scenario_is_named(C, scenario, words):
    with pytest.raises(gs.InputError, match=words):
        gs.stress(C, scenario)


def test_a_covariance_matrix_keeps_its_variances_and_says_how_values_were_read(C):
    sizes = np.outer(*[np.geomspace(0.01, 0.3, 8)] * 2)
    V = C * sizes
    r = gs.stress(V, CRASH, units="correlation", standardize=True)
    np.testing.assert_array_equal(np.diag(r.matrix), np.diag(V))
    np.testing.assert_allclose(r.matrix / sizes, gs.stress(C, CRASH).matrix, atol=1e-6)
    with pytest.warns(gs.DataWarning, match="taken as correlations"):
        assert gs.stress(V, CRASH, standardize=True).matrix.equals(r.matrix)
    with pytest.warns(gs.DataWarning, match="taken as covariances"):
        assert gs.stress(V, {("Gilts", "Tesco"): 0.05}).matrix.loc["Tesco", "Gilts"] == 0.05
    with pytest.raises(gs.InfeasibleError):
        gs.stress(V, CRASH, units="covariance")


def test_an_impossible_scenario_says_how_far_each_value_could_go(C):
    with pytest.raises(gs.InfeasibleError, match=r"\('HSBC', 'Gold'\), set to -0.5, can go from 0.62 to 1") as caught:
        gs.stress(C, TRIANGLE | {("BP", "Tesco"): 0.3})
    error, (A, fixed) = pickle.loads(pickle.dumps(caught.value)), by_hand(C, TRIANGLE | {("BP", "Tesco"): 0.3})
    assert set(error.conflicts) == set(error.ranges) == set(TRIANGLE)
    reach = np.sqrt(0.19 * 0.75)
    assert error.ranges["HSBC", "Shell"] == pytest.approx((-0.45 - reach, -0.45 + reach))
    assert gs.verify(A, None, error.certificate, fixed=fixed, unit_diagonal=True)


@pytest.mark.parametrize("variances", [1.0, np.geomspace(1, 100, 8)])
def test_a_block_moves_as_a_whole(C, variances):
    five, sizes = tuple(NAMES[:5]), np.sqrt(np.outer(variances, variances))
    with pytest.raises(gs.InfeasibleError) as caught:
        gs.stress(C * sizes if np.ndim(variances) else C, {(five, five): -0.4}, units="correlation")
    assert caught.value.ranges[five, five] == pytest.approx((-1 / 4, 1), abs=1e-6)


def test_a_range_keeps_to_the_bounds_and_a_large_block_to_its_own_limit(C, monkeypatch):
    with pytest.raises(gs.InfeasibleError, match=r"can go from -1 to 0\.8"):
        gs.stress(C, {("BP", "Gold"): 0.9}, upper=0.8)
    monkeypatch.setattr("gramsmith._repair.stress.reach._MOST_TIED", 10)
    with pytest.raises(gs.InfeasibleError) as caught:
        gs.stress(C, {(range(8), range(8)): -0.6})
    assert list(caught.value.ranges.values()) == [pytest.approx((-1 / 7, 1), abs=1e-6)]


def test_one_impossible_scenario_does_not_lose_the_others(C, tmp_path):
    with pytest.warns(gs.DataWarning, match="holds 'odd'"):
        results = gs.stress(C, scenarios={"crash": CRASH, "odd": TRIANGLE, "none": {}})
    results.save(tmp_path / "all.npz")
    results["crash"].save(tmp_path / "one.npz")
    assert gs.load(tmp_path / "one.npz").changes().equals(results["crash"].changes())
    for rs in (results, gs.load(tmp_path / "all.npz")):
        table = rs.summary()
        assert list(rs) == list(table.index) and list(table.status) == ["optimal", "infeasible", "optimal"]
        assert rs["crash"].matrix.equals(gs.stress(C, CRASH).matrix) and table.distance["none"] == 0
        largest = rs["crash"].changes(top=1).iloc[-1]
        assert tuple(table.loc["crash", ["row", "column", "largest_change"]]) == (*largest[:2], abs(largest.change))
        assert rs["odd"].ranges["HSBC", "Gold"] == pytest.approx((0.62, 1)) and "impossible" in table.message["odd"]
        with pytest.raises(gs.InfeasibleError):
            _ = rs["odd"].matrix


def test_a_typing_error_is_found_before_any_scenario_is_solved(C):
    with pytest.raises(gs.InputError, match=r"In scenario 'late'.*'Gold'"):
        gs.stress(C, scenarios={"first": CRASH, "late": {("Gould", "BP"): 0}}, progress=lambda *_: pytest.fail())
