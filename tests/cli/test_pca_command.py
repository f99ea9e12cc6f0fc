import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gramsmith as gs
from gramsmith.estimators import KernelPCADetector, OnlineKernelPCA

ROWS = np.random.default_rng(0).normal(size=(300, 3)).round(3)
ROWS[200] = 9.0
TABLE = pd.DataFrame(ROWS, columns=["a", "b", "c"])


def expected(rows=ROWS, **settings):
    return np.column_stack(OnlineKernelPCA(**settings).score_and_learn(rows))


def test_a_file_gives_scores_residuals_and_the_odd_row(cli):
    TABLE.to_csv("in.csv", index=False)
    result = cli("pca", "in.csv", "-o", "out.csv", "--n-components", 2, "--gamma", 0.1, "--center", "--json")
    written = pd.read_csv("out.csv", index_col="row")
    assert list(written) == ["pc1", "pc2", "residual"]
    assert written.to_numpy() == pytest.approx(expected(n_components=2, gamma=0.1, center=True))
    assert (result.code, result.json["n_rows"], result.json["largest_residuals"][0]["row"]) == (0, 300, 201)


def test_standard_input_streams_to_standard_output_with_its_labels(cli, monkeypatch):
    text = TABLE.assign(kind=1).rename(index="r{}".format).to_csv()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    result = cli("pca", "-", "--ignore", "kind", "--ignore", 2, "--max-dictionary", 30)
    written = pd.read_csv(io.StringIO(result.out), index_col="row")
    assert written.index[-1] == "r299"
    assert written.to_numpy() == pytest.approx(expected(ROWS[:, 1:], max_dictionary=30))
    assert "Scored 300 rows" in result.err


def test_a_contamination_flags_anomalies(cli):
    TABLE.assign(a=TABLE.a.mask(TABLE.index == 7)).to_csv("in.csv", index=False)
    result = cli("pca", "in.csv", "-o", "out.csv", "--contamination", 0.02, "--skip-bad-rows", "--json").json
    written = pd.read_csv("out.csv", index_col="row").dropna()
    scores, flagged = KernelPCADetector(contamination=0.02).score_and_learn(np.delete(ROWS, 7, axis=0))
    assert written.to_numpy() == pytest.approx(np.column_stack([scores, flagged]))
    assert (result["n_flagged"], result["largest_scores"][0]["row"]) == (flagged.sum(), 201)


def test_a_stream_resumes_where_it_was_saved(cli):
    TABLE[:120].to_csv("first.csv", index=False)
    TABLE[120:].to_csv("second.csv", index=False)
    TABLE[["b", "a", "c"]].to_csv("swapped.csv", index=False)
    assert cli("pca", "first.csv", "--save", "model.npz").code == 0
    assert "--gamma out" in cli("pca", "second.csv", "--resume", "model.npz", "--gamma", 2).err
    assert cli("pca", "swapped.csv", "--resume", "model.npz").code == 2
    assert cli("pca", "second.csv", "-o", "out.csv", "--resume", "model.npz", "--save", "model.npz").code == 0
    assert pd.read_csv("out.csv", index_col="row").to_numpy() == pytest.approx(expected()[120:])
    assert gs.load("model.npz").n_samples_seen_ == 300


def test_a_bad_row_is_named_or_skipped(cli):
    table = TABLE.copy()
    table.loc[[0, 270], "b"] = np.nan
    table[1:].to_csv("late.csv", index=False)
    table.to_csv("in.csv", index=False)
    result = cli("pca", "late.csv", "-o", "out.csv")
    assert result.code == 2
    assert "Line 271 has no number in column 'b'" in result.err
    assert sorted(path.name for path in Path().iterdir()) == ["in.csv", "late.csv"]
    assert len(cli("pca", "late.csv").out.splitlines()) == 270

    assert cli("pca", "in.csv", "-o", "out.csv", "--skip-bad-rows", "--json").json["n_skipped"] == 2
    written = pd.read_csv("out.csv", index_col="row")
    assert list(written.index[written.residual.isna()]) == [1, 271]
    assert written.dropna().to_numpy() == pytest.approx(expected(table.dropna().to_numpy()))


def test_an_interruption_keeps_the_rows_so_far_and_the_model(cli, monkeypatch):
    TABLE.to_csv("in.csv", index=False)
    learn = OnlineKernelPCA.score_and_learn

    def interrupted(model, rows):
        if hasattr(model, "n_samples_seen_"):
            raise KeyboardInterrupt
        return learn(model, rows)

    monkeypatch.setattr(OnlineKernelPCA, "score_and_learn", interrupted)
    assert cli("pca", "in.csv", "-o", "out.csv", "--save", "model.npz").code == 130
    assert 0 < len(pd.read_csv("out.csv")) == gs.load("model.npz").n_samples_seen_ < 300


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--kernel", "precomputed"], "--kernel must be one of"),
        (["--n-components", 0], "--n-components must be"),
        (["--window", 100], "takes no --window"),
        (["--contamination", 0.1, "--center"], "takes no --center"),
        (["--contamination", 5], "at most 0.5"),
        (["--from-row", 11], "no row after the first 10"),
        (["--ignore", "d"], "'a', 'b', 'c'"),
        (["-o", "out.npy"], ".csv or .tsv"),
        (["-o", "in.csv"], "is an input"),
        (["--save", "in.csv"], "is an input"),
        (["--resume", "absent.npz"], "Cannot read"),
    ],
)
def test_mistakes_are_explained(cli, arguments, message):
    TABLE[:10].to_csv("in.csv", index=False)
    result = cli("pca", "in.csv", *arguments)
    assert result.code == 2
    assert message in result.err
