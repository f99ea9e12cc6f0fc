from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gramsmith as gs


@pytest.fixture
def closes(cli):
    returns = np.random.default_rng(0).normal(0, 0.01, (120, 3)) @ [[1, 1, 1], [0, 1, 0], [0, 0, 2]]
    dates = pd.bdate_range("2024-01-01", periods=120, name="Date")
    table = pd.DataFrame(100 * np.cumprod(1 + returns, axis=0), dates, ["ACME", "NA", "007"]).round(3)
    table.iloc[:40, 1] = table.iloc[70, 2] = np.nan
    table.to_csv("closes.csv")
    return table


def test_prices_give_the_covariance_of_their_returns(cli, closes):
    ran = cli("estimate", "closes.csv", "-o", "c.csv", "--prices", "--save", "e.npz", "--report", "r.html", "--json")
    expected = gs.estimate_covariance(closes.pct_change(fill_method=None))
    assert ran.code == 0 and ran.json["warnings"] == [] and ran.json["n_values"] == [119, 79, 117]
    assert ran.json["series"] == ["ACME", "NA", "007"] == list(gs.read_matrix("c.csv").index)
    np.testing.assert_allclose(gs.read_matrix("c.csv"), expected.matrix)
    np.testing.assert_allclose(gs.load("e.npz").mean, ran.json["mean"])
    assert "119 rows of returns" in Path("r.html").read_text(encoding="utf-8")
    assert cli("check", "c.csv").code == 0


def test_the_way_that_the_table_was_saved_does_not_matter(cli, closes):
    expected = gs.estimate_covariance(closes, prices=True).correlation
    closes[::-1].to_csv("newest first.csv", sep=";", decimal=",", date_format="%d.%m.%Y", na_rep="#N/A")
    closes.assign(volume=7).to_excel("closes.xlsx")
    closes.melt(ignore_index=False).dropna().to_csv("long.csv")
    for arguments in (["newest first.csv"], ["closes.xlsx", "--ignore", "volume"], ["long.csv", "--format", "long"]):
        assert cli("estimate", *arguments, "-o", "c.npy", "--prices", "--correlation").code == 0
        np.testing.assert_allclose(np.load("c.npy"), expected)


def test_what_may_be_a_mistake_is_named(cli, closes):
    assert "Pass --prices" in cli("estimate", "closes.csv", "-o", "c.csv").err
    closes.melt(ignore_index=False).dropna().to_csv("long.csv")
    ran = cli("estimate", "long.csv", "-o", "d.csv")
    assert ran.code == 2 and "--format long" in ran.err and not Path("d.csv").exists()
    assert "is an input" in cli("estimate", "closes.csv", "-o", "closes.csv").err
