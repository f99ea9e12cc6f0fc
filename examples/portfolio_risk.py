"""From prices with gaps to an estimate, stress scenarios, simulated losses, and the record for a reviewer.

The prices are synthetic: twelve shares in three sectors, of which two list late and all miss a few days. Run it with
`python examples/portfolio_risk.py`. It needs the extra "excel", and writes stress.html and stress.xlsx.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import gramsmith as gs

SECTORS = {name: tuple(f"{name} {k}" for k in range(1, 5)) for name in ("bank", "energy", "tech")}
BANKS, ENERGY, TECH = SECTORS.values()
SCENARIOS = {
    "banking crisis": {(BANKS, BANKS): 0.9},
    "everything falls": {(BANKS, ENERGY): 0.75, (BANKS, TECH): 0.65},
    "the hedge fails": {("bank 1", "tech 1"): -0.3, (BANKS, BANKS): 0.8},
    "too much at once": {("bank 1", "energy 1"): 0.9, ("energy 1", "tech 1"): 0.9, ("bank 1", "tech 1"): 0.0},
}


def prices_with_gaps(rng: np.random.Generator, days: int = 750) -> pd.DataFrame:
    market, sectors = rng.normal(size=(days, 1)), np.repeat(rng.normal(size=(days, 3)), 4, axis=1)
    moves = rng.uniform(0.006, 0.012, 12) * (market + 0.7 * sectors + rng.normal(size=(days, 12)))
    prices = pd.DataFrame(100 * np.cumprod(1 + moves, axis=0), columns=[*BANKS, *ENERGY, *TECH])
    prices.iloc[: days // 2, -2:] = np.nan
    return prices.mask(rng.random(prices.shape) < 0.02)


def main(folder: Path = Path(), draws: int = 200_000) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    estimate = gs.estimate_covariance(prices_with_gaps(rng), prices=True)
    holdings = pd.Series(1e6, estimate.matrix.index)
    holdings["tech 1"] = -2e6
    exposures = holdings * np.sqrt(np.diag(estimate.matrix))  # each position's own daily standard deviation

    # The last scenario contradicts itself. A warning says so, and the others are still solved.
    results = gs.stress(estimate.correlation, scenarios=SCENARIOS)
    print(results)

    matrices = {"today": estimate.correlation} | {name: r.matrix for name, r in results.items() if r.feasible}
    shocks, risks = rng.normal(size=(draws, len(exposures))), {}
    for name, matrix in matrices.items():
        losses = -shocks @ (np.linalg.cholesky(matrix).T @ exposures.to_numpy())
        risks[name] = np.sqrt(exposures @ matrix @ exposures), np.quantile(losses, 0.99)
    table = pd.DataFrame.from_dict(risks, "index", columns=["standard deviation", "99% value at risk"])
    print(f"\n{table.round()}")

    # The late listings' correlations rest on half the history. Had they been unknown, how far could they move the risk?
    doubtful = estimate.correlation.copy()
    doubtful.loc[list(TECH[2:]), [*BANKS, *ENERGY]] = doubtful.loc[[*BANKS, *ENERGY], list(TECH[2:])] = np.nan
    print(f"\n{gs.variance_range(doubtful, exposures)}")

    results.report(folder / "stress.html")
    results.report(folder / "stress.xlsx")
    print(f"\nTo recheck the record: gramsmith verify {folder / 'stress.xlsx'}")
    return table


if __name__ == "__main__":
    main()
