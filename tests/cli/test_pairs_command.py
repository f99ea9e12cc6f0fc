import io
import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import cross_val_score

import gramsmith as gs
from gramsmith.estimators import PairSplit, PairwiseRegressor

KERNELS = ("--row-kernel", "drugs.csv", "--col-kernel", "targets.csv", "-o", "model.npz")
RIDGE = ("--penalty", "frobenius", "--alpha", 0.5)


@pytest.fixture
def study(cli):
    """Writes the files, and returns the same fit made in Python, its table of labels, and two further drugs."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(14, 3)), [f"d{i:02}" for i in range(14)])
    Y = pd.DataFrame(rng.normal(size=(9, 3)), [f"t{j}" for j in range(9)])
    drugs, targets = (X @ X.T).iloc[:12, :12], Y @ Y.T
    matrix = (X @ Y.T + rng.normal(size=(14, 9))).iloc[:12].mask(rng.random((12, 9)) < 0.3)
    long = matrix.stack().dropna().rename_axis(["drug", "target"]).rename("value").reset_index()
    for name, frame in {"drugs": drugs, "targets": targets, "matrix": matrix, "new": (X @ X.T).iloc[12:, :12]}.items():
        frame.to_csv(f"{name}.csv")
    long.to_csv("long.csv", index=False)
    model = PairwiseRegressor(row_kernel=drugs, col_kernel=targets, penalty="frobenius", alpha=0.5)
    return model.fit(long[["drug", "target"]], long["value"]), long, (X @ X.T).iloc[12:, :12]


@pytest.mark.parametrize("source", ["long.csv", "matrix.csv", "transposed.csv", "bare.csv"])
def test_every_layout_gives_the_same_model(cli, study, source):
    model, long, _ = study
    matrix = pd.read_csv("matrix.csv", index_col=0)
    matrix.T.iloc[::-1].to_csv("transposed.csv")
    np.savetxt("bare.csv", matrix, delimiter=",")
    fitted = cli("pairs", "fit", source, *KERNELS, *RIDGE, "--folds", 0, "--json").json
    assert (fitted["n_pairs"], fitted["cross_validation"]) == (len(long), None)
    assert ("transposed" in str(fitted["notes"])) == (source == "transposed.csv")
    table = pd.read_csv(io.StringIO(cli("pairs", "predict", "model.npz", "long.csv").out))
    assert list(table["row"]) == list(long["drug"])
    assert_allclose(table["prediction"], model.predict(long[["drug", "target"]]), atol=1e-6)


def test_the_score_is_cross_validated_in_the_named_setting(cli, study):
    model, long, _ = study
    score = cli("pairs", "fit", "long.csv", *KERNELS, *RIDGE, "--setting", "new_row", "--json").json["cross_validation"]
    cv = PairSplit("new_row", random_state=1)
    errors = cross_val_score(model, long[["drug", "target"]], long["value"], cv=cv, scoring="neg_mean_squared_error")
    assert score["mse"] == pytest.approx(-errors.mean())
    assert score["concordance"] > 0.7


def test_new_objects_and_best_partners(cli, study):
    model, _, new = study
    model.save("model.npz")
    pd.DataFrame({"drug": ["d13", "d01"], "target": ["t2", "t2"]}).to_csv("ask.csv", index=False)
    assert "no object called 'd13'" in cli("pairs", "predict", "model.npz", "ask.csv").err
    assert cli("pairs", "predict", "model.npz", "ask.csv", "--row-kernel", "new.csv", "-o", "out.csv").code == 0
    assert_allclose(pd.read_csv("out.csv")["prediction"], model.predict([("d13", "t2"), ("d01", "t2")], row_kernel=new))
    for flags, row, kernels in (((), "d03", {}), (("--row-kernel", "new.csv"), "d12", {"row_kernel": new})):
        table = pd.read_csv(io.StringIO(cli("pairs", "predict", "model.npz", "--top", 2, *flags).out))
        assert list(table.loc[table["row"] == row, "column"]) == list(model.top_partners(row=row, n=2, **kernels).index)


def test_classifier_on_a_saved_completion_and_positions(cli, study):
    model, long, _ = study
    gs.complete(model.row_kernel, method="spectral").save("drugs.npz")
    np.savetxt("targets.txt", model.col_kernel)
    long.assign(target=long["target"].str[1:], value=(long["value"] > 0) * 1).to_csv("classes.csv", index=False)
    files = ("--row-kernel", "drugs.npz", "--col-kernel", "targets.txt", "-o", "model.npz")
    fitted = cli("pairs", "fit", "classes.csv", *files, "--classify")
    assert fitted.code == 0
    assert "area under ROC curve" in fitted.out
    assert "read as positions" in fitted.out
    p = pd.read_csv(io.StringIO(cli("pairs", "predict", "model.npz", "classes.csv").out))["probability"]
    assert ((p > 0.5) == (long["value"] > 0)).mean() > 0.75


def test_stopping_early_has_its_exit_code(cli, study):
    stopped = cli("pairs", "fit", "long.csv", *KERNELS, *RIDGE, "--max-iter", 1, "--folds", 0)
    assert stopped.code == 4
    assert "--max-iter" in stopped.err
    assert gs.load("model.npz").n_iter_ == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("fit", "long.csv", *KERNELS, "--alpha", "big"), "--alpha must be"),
        (("fit", "long.csv", *KERNELS, "--folds", 1), "--folds"),
        (("fit", "long.csv", *KERNELS, "--classify"), "two classes"),
        (("fit", "long.csv", *KERNELS, "-o", "long.csv"), "is an input"),
        (("fit", "new.csv", *KERNELS, "--folds", 0), "no object called 'd12', 'd13'"),
        (("predict", "model.npz"), "--top"),
        (("predict", "drugs.csv", "long.csv"), "not a saved gramsmith"),
    ],
)
def test_mistakes_are_explained(cli, study, arguments, message):
    outcome = cli("pairs", *arguments)
    assert outcome.code == 2
    assert message in outcome.err


def test_yamanishi_files_as_published(cli, data):
    labels, drugs, targets = (data / "pairs" / f"nr_{name}.txt" for name in ("admat_dgc", "simmat_dc", "simmat_dg"))
    command = ("pairs", "fit", labels, "--row-kernel", drugs, "--col-kernel", targets, "-o", "m.npz", "--classify")
    assert '--symmetrize "mean"' in cli(*command).err
    assert cli(*command, "--symmetrize", "mean", "--json").json["cross_validation"]["auc"] > 0.8


def test_the_worked_example_and_its_files(cli, capsys, tmp_path):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "drug_targets.py"))["main"](tmp_path)
    printed = capsys.readouterr().out
    known, new = map(float, re.findall(r"R\^2 for \w+: (\S+)", printed))
    assert known > new > 0.3
    assert cli("pairs", "fit", "affinity.csv", *KERNELS, "--setting", "new_row", "--folds", 0).code == 0
    best = pd.read_csv(
        io.StringIO(cli("pairs", "predict", "model.npz", "--row-kernel", "candidate.csv", "--top", 1).out)
    )
    assert best["column"][0] in printed


def test_top_partners_say_why_a_full_table_has_none(cli, study):
    pd.read_csv("matrix.csv", index_col=0).fillna(0).to_csv("full.csv")
    cli("pairs", "fit", "full.csv", *KERNELS, *RIDGE, "--folds", 0)
    assert "already has a label" in cli("pairs", "predict", "model.npz", "--top", 2).err


def test_a_saved_repair_serves_as_a_kernel(cli, study):
    gs.nearest_psd(study[0].row_kernel).save("drugs.npz")
    fitted = cli("pairs", "fit", "long.csv", "--row-kernel", "drugs.npz", *KERNELS[2:], *RIDGE, "--folds", 0, "--json")
    assert fitted.json["objective"] == pytest.approx(study[0].objective_, rel=1e-4)


def test_pairs_from_one_set_need_one_kernel(cli, study):
    drugs, new = study[0].row_kernel, study[2]
    rng = np.random.default_rng(0)
    matches = pd.DataFrame(rng.choice(drugs.index, (150, 2)), columns=["winner", "loser"]).drop_duplicates()
    matches.assign(won=1).to_csv("matches.csv", index=False)
    Path("next.csv").write_text("row,column\nd12,d03\nd03,d12\nd13,d12\n")
    arguments = ["pairs", "fit", "matches.csv", "--row-kernel", "drugs.csv", "-o", "model.npz", *RIDGE]
    assert "--symmetry" in cli(*arguments).err
    fitted = cli(*arguments, "--symmetry", "antisymmetric", "--classify", "--biases", "--json").json
    assert fitted["cross_validation"]["auc"] < 0.7 and not fitted["warnings"]
    table = pd.read_csv(io.StringIO(cli("pairs", "predict", "model.npz", "next.csv", "--row-kernel", "new.csv").out))
    expected = gs.load("model.npz").predict_proba(table[["row", "column"]], row_kernel=new)[:, 1]
    assert_allclose(table["probability"], expected)
    assert expected[:2].sum() == pytest.approx(1)
    assert "have their mirror" in cli(*arguments, "--col-kernel", "drugs.csv").err


def test_the_other_penalties_and_biases_have_flags(cli, study):
    model, long, _ = study
    Path("mine.py").write_text(
        "class Ridge:\n    def value(self, s): return s @ s / 2\n    def prox(self, s, step): return s / (1 + step)\n"
    )
    pairs, arguments = long[["drug", "target"]], ["pairs", "fit", "long.csv", *KERNELS, "--alpha", 0.5, "--folds", 2]
    assert "the penalty is your own" in cli(*arguments, "--penalty", "mine.py:Ridge").out
    assert_allclose(gs.load("model.npz").predict(pairs), model.predict(pairs), atol=1e-4)
    assert cli(*arguments, "--penalty", "two_step", "--col-alpha", 2, "--biases", "--bias-alpha", "1,3").code == 0
    model.set_params(penalty="two_step", col_alpha=2, biases=True, bias_alpha=(1, 3)).fit(pairs, long["value"])
    assert_allclose(gs.load("model.npz").predict(pairs), model.predict(pairs), atol=1e-4)
