"""`estimate_covariance` beside Ledoit and Wolf's shrinkage, and beside a repair of pairwise correlations."""

import numpy as np
import pandas as pd
from sklearn.covariance import LedoitWolf

import gramsmith as gs
from benchmarks.harness import DATA, eigh_seconds, has_data, print_table, timed

YEAR, QUARTER = 252, 63  # trading days


def ftse_returns():
    closes = pd.read_csv(DATA / "returns/ftse100_prices.csv.gz", index_col=0).ffill().to_numpy()
    return np.nan_to_num(closes[1:] / closes[:-1] - 1)


def with_gaps(returns, gaps, rng):
    """ "late": two series in five start late. "random": each value is lost with probability 0.3. Or "none"."""
    (T, n), holed = returns.shape, returns.copy()
    if gaps == "late":
        for series in rng.choice(n, 2 * n // 5, replace=False):
            holed[: rng.integers(30, T - 60), series] = np.nan
    elif gaps == "random":
        holed[rng.random((T, n)) < 0.3] = np.nan
    return holed


def backtest(returns, estimate, gaps):
    """Fit a year, and hold the portfolio of least variance for a quarter.

    Gives its yearly volatility in percent, and the median of realised over predicted volatility.
    """
    rng, variances = np.random.default_rng(0), []
    for today in range(YEAR, len(returns) - QUARTER, (6 if gaps == "random" else 2) * QUARTER):
        S = np.asarray(estimate(with_gaps(returns[today - YEAR : today], gaps, rng)))
        holdings = np.linalg.solve(S, np.ones(len(S)))
        holdings /= holdings.sum()
        variances.append((np.var(returns[today : today + QUARTER] @ holdings), holdings @ S @ holdings))
    realised, predicted = np.transpose(variances)
    return 100 * np.sqrt(YEAR * realised.mean()), np.sqrt(np.median(realised / predicted))


def _ours(data):
    return gs.estimate_covariance(data).matrix


def _ledoit_wolf(data):
    return LedoitWolf().fit(np.nan_to_num(data)).covariance_


def _repaired(data):
    deviation = np.nanstd(data, axis=0)
    return gs.nearest_correlation(pd.DataFrame(data).corr().to_numpy()).matrix * np.outer(deviation, deviation)


METHODS = {"estimate_covariance": _ours, "Ledoit-Wolf, gaps as 0": _ledoit_wolf, "pairwise, repaired": _repaired}


def portfolios():
    """Volatility in percent (and realised over predicted) on the FTSE 100."""
    if has_data():
        returns, kinds = ftse_returns(), ("late", "random", "none")
        rows = (
            [name, *("{:.2f} ({:.3g})".format(*backtest(returns, method, gaps)) for gaps in kinds)]
            for name, method in METHODS.items()
        )
        print_table(("method", "late starts", "random gaps", "no gaps"), rows)


def _simulated(n, T, noise, rng):
    """Rows of a five-factor model, and their covariance."""
    loadings = np.column_stack([rng.uniform(0.5, 1.5, n), rng.normal(0, 0.5, (n, 4))])
    S = loadings @ loadings.T + np.diag(noise * rng.uniform(0.5, 1.5, n) ** 2)
    return rng.normal(size=(T, n)) @ np.linalg.cholesky(S).T, S


def _stein_loss(S, estimate):
    ratios = np.linalg.eigvals(np.linalg.solve(estimate, S)).real
    return float(np.mean(ratios - 1 - np.log(ratios)))


def accuracy():
    """Stein's loss for each series against a known covariance, over three seeds."""

    def row(n, T, noise, gaps):
        losses = []
        for rng in map(np.random.default_rng, range(3)):
            data, S = _simulated(n, T, noise, rng)
            data = with_gaps(data, gaps, rng)
            losses.append([_stein_loss(S, method(data)) for method in (_ours, _ledoit_wolf)])
        return n, T, noise, gaps, *np.mean(losses, axis=0)

    shapes = [(30, 500, 1.0), (30, 500, 0.01), (150, 120, 1.0)]
    rows = (row(*shape, gaps) for shape in shapes for gaps in ("none", "late", "random"))
    print_table(("series", "rows", "noise variance", "gaps", *list(METHODS)[:2]), rows)


def speed():
    """2,000 rows of 500 series."""
    unit, rng = eigh_seconds(500), np.random.default_rng(0)
    data = _simulated(500, 2000, 1.0, rng)[0]
    late = with_gaps(data, "late", rng)
    tables = {
        "none": data,
        "40% of the series start late": late,
        "all start late": np.where(np.arange(2000)[:, None] < rng.integers(0, 1800, 500), np.nan, data),
        "40% start late, and 1% of values are lost": np.where(rng.random(data.shape) < 0.01, np.nan, late),
        "10% of values are lost": np.where(rng.random(data.shape) < 0.1, np.nan, data),
    }

    def row(name, table):
        ours, peer = timed(lambda: _ours(table), repeats=1)[0], timed(lambda: _ledoit_wolf(table))[0]
        return name, ours, round(ours / unit), peer

    print_table(("gaps", "seconds", "eigh", "Ledoit-Wolf, seconds"), (row(*item) for item in tables.items()))


TABLES = (portfolios, accuracy, speed)
