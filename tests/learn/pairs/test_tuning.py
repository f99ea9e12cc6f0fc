"""Folds, leave-one-out formulas and the choices made from them."""

import numpy as np
import pytest

import gramsmith as gs
from benchmarks import pairs as benchmark
from gramsmith._learn.pairs.metrics import concordance_index
from gramsmith.estimators import PairSplit, PairwiseClassifier, PairwiseRegressor


@pytest.mark.parametrize("setting", ["known", "new_row", "new_col", "both_new"])
@pytest.mark.parametrize("seed", range(3))
def test_folds_imitate_their_setting(planted, setting, seed):
    pairs = planted(seed, shape=(30, 25), m=120).pairs
    named = [(f"d{i}", j) for i, j in pairs]
    splitter, tested = PairSplit(setting, n_splits=3, random_state=seed), []
    for train, test in splitter.split(named):
        assert (np.isin(pairs[test, 0], pairs[train, 0]) == (setting in ("known", "new_col"))).all()
        assert (np.isin(pairs[test, 1], pairs[train, 1]) == (setting in ("known", "new_row"))).all()
        assert not {named[k] for k in train} & {named[k] for k in test}
        tested += list(test)
    assert len(set(tested)) == len(tested) > (25 if setting == "both_new" else 95)
    assert tested == [k for _, test in splitter.split(named) for k in test]


def test_impossible_folds_are_refused():
    with pytest.raises(gs.InputError, match="at least 5 row objects, and there are 2"):
        next(PairSplit("new_row").split(np.argwhere(np.ones((2, 9)))))
    with pytest.raises(gs.InputError, match="no test pair"):
        next(PairSplit("known", 2).split([(0, 0), (1, 1)]))
    with pytest.raises(gs.InputError, match="setting must be"):
        PairSplit("cold")


@pytest.mark.parametrize("setting", ["known", "new_row", "new_col"])
def test_leave_one_out_matches_refitting(planted, setting):
    case, rng = planted(shape=(7, 6), dimensions=(4, 3)), np.random.default_rng(0)
    y = (case.X[:, :3] @ case.Y.T).ravel() + 0.1 * rng.normal(size=42)
    weights = np.outer(rng.uniform(1, 2, 7), rng.uniform(1, 2, 6)).ravel()
    model = PairwiseRegressor(**case.kernels, penalty="frobenius", setting=setting).fit(case.grid, y, weights)
    K, centred = np.kron(*case.kernels.values()), y - np.average(y, weights=weights)
    groups = {"known": np.arange(42), "new_row": case.grid[:, 0], "new_col": case.grid[:, 1]}[setting]
    for _, alpha, loss in model.cv_results_.itertuples(index=False):
        errors = centred.copy()
        for out in groups == np.unique(groups)[:, None]:
            system = K[~out][:, ~out] + np.diag(alpha / weights[~out])
            errors[out] -= K[out][:, ~out] @ np.linalg.solve(system, centred[~out])
        assert loss == pytest.approx(np.average(errors**2, weights=weights), rel=1e-7)


def test_auto_finds_low_rank_and_an_alpha_near_the_best(planted):
    case = planted(shape=(40, 40), dimensions=(20, 20), m=1500)
    train, test = slice(400), slice(400, None)

    def error(**options):
        model = PairwiseRegressor(**case.kernels, **options).fit(case.pairs[train], case.y[train])
        return np.mean((model.predict(case.pairs[test]) - case.y[test]) ** 2), model

    chosen, model = error()
    assert model.penalty_ == "trace"
    assert chosen < 1.1 * min(error(penalty="trace", alpha=model.alpha_ * k)[0] for k in (0.25, 0.5, 2, 4))
    assert set(error(alpha=1.0)[1].cv_results_["alpha"]) == {1.0}


def test_the_setting_decides_how_far_identity_is_trusted():
    rng = np.random.default_rng(0)
    points, pairs = rng.random(30), np.argwhere(rng.random((30, 8)) < 0.9)
    kernels = {"row_kernel": np.exp(-np.abs(points[:, None] - points)), "col_kernel": np.ones((8, 8))}
    y = rng.normal(size=30)[pairs[:, 0]] + 0.05 * rng.normal(size=len(pairs))  # unrelated to the similarities
    known, new = (
        PairwiseRegressor(**kernels, penalty="frobenius", setting=s).fit(pairs, y) for s in ("known", "new_row")
    )
    assert new.alpha_ > 1000 * known.alpha_


@pytest.mark.filterwarnings("ignore:One class is so rare")
def test_tuning_a_classifier_with_one_positive(planted):
    case = planted(m=40)
    model = PairwiseClassifier(**case.kernels).fit(case.pairs, np.arange(40) == 0)
    assert model.predict_proba(case.pairs)[:, 1].mean() == pytest.approx(1 / 40, rel=1e-4)


def test_concordance_index_counts_couples():
    y, scores = np.random.default_rng(0).integers(0, 5, (2, 60))
    ordered = np.sign(scores[:, None] - scores)[y[:, None] > y]
    assert concordance_index(y, scores) == pytest.approx((ordered.mean() + 1) / 2)
    assert concordance_index(y, 0 * y) == 0.5
    assert concordance_index(np.arange(2), np.arange(2)) == pytest.approx(1)
    assert np.isnan(concordance_index(0 * y, scores))


def test_ridge_reproduces_the_reference_on_davis(data):
    trains, test = benchmark.deepdta_masks()
    runs = [
        benchmark.evaluate(*benchmark.dataset("davis"), train, test, penalty="frobenius", alpha=0.125)
        for train in trains
    ]
    assert np.mean([run[:2] for run in runs], axis=0) == pytest.approx([0.889, 0.261], abs=5e-4)


def test_defaults_match_the_reference_for_known_objects_on_davis(data):
    train, tests = benchmark.split("davis")
    assert benchmark.evaluate(*benchmark.dataset("davis"), train, tests["known"])[0] >= 0.844 - 0.005


@pytest.mark.parametrize(("unit", "stronger"), [(1e12, "frobenius"), (1e-12, "trace")])
def test_the_elastic_path_follows_its_stronger_term(planted, unit, stronger):
    data = planted()
    elastic, pure = (
        PairwiseRegressor(**data.kernels, penalty=name).fit(data.pairs, unit * data.y) for name in ("elastic", stronger)
    )
    assert elastic.alpha_ / 2 == pytest.approx(pure.alpha_, rel=0.5, abs=0)
    assert elastic.cv_results_["loss"].min() == pytest.approx(pure.cv_results_["loss"].min(), rel=0.05, abs=0)


def test_a_class_that_cannot_be_held_out_is_not_tuned_on(planted):
    data = planted()
    one_row = data.pairs[:, 0] == 4
    for y, setting in ((np.arange(len(data.y)) == 8, "known"), (one_row, "new_row")):
        with pytest.warns(gs.DataWarning, match="One class is so rare"):
            model = PairwiseClassifier(**data.kernels, setting=setting).fit(data.pairs, y)
        assert model.predict_proba(data.grid).min() > 1e-6
    assert PairwiseClassifier(**data.kernels, penalty="frobenius").fit(data.pairs, one_row).alpha_ > 0


def test_auto_weighs_two_steps_on_full_grids_and_interactions(planted):
    case = planted(m=60)
    whole = (case.X[:, :3] @ case.Y[:, :3].T).ravel()
    model = PairwiseRegressor(**case.kernels, setting="new_row", alpha=0.5)
    for pairs, y, is_tried in ((case.grid, whole, True), (case.pairs, case.y > 3, True), (case.pairs, case.y, False)):
        assert ("two_step" in set(model.fit(pairs, y).cv_results_["penalty"])) == is_tried


def test_auto_keeps_up_with_two_steps_for_new_drugs(data):
    auto, steps = (next(benchmark.fold_scores("gpcr", "new_row", penalty))[0] for penalty in ("auto", "two_step"))
    assert auto >= steps - 0.015
