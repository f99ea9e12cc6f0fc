"""Predict the affinity of drugs for targets, on made-up data.

Drugs are bit strings and targets are points. A third of the drugs' similarities were never computed, and only a
quarter of the pairs were measured. Run with a folder's name to keep the files for `gramsmith pairs`.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.model_selection import cross_val_score

import gramsmith as gs
from gramsmith.estimators import PairSplit, PairwiseRegressor


def make_study(seed=0):
    """Tanimoto similarities of 61 drugs, Gaussian ones of 40 targets, and every true affinity."""
    rng = np.random.default_rng(seed)
    scaffolds = rng.random((6, 64)) < 0.3
    bits = scaffolds[rng.integers(0, 6, 61)] ^ (rng.random((61, 64)) < 0.05)
    pockets = rng.normal(size=(40, 3))
    drugs, targets = [f"drug{i}" for i in range(61)], [f"target{j}" for j in range(40)]
    affinity = 6 + (bits - bits.mean(axis=0)) @ rng.normal(size=(64, 3)) @ np.tanh(pockets).T / 3
    return (
        pd.DataFrame(1 - cdist(bits, bits, "jaccard"), drugs, drugs),
        pd.DataFrame(np.exp(-cdist(pockets, pockets, "sqeuclidean") / 6), targets, targets),
        pd.DataFrame(affinity, drugs, targets),
    )


def main(folder=None):
    rng = np.random.default_rng(1)
    all_drugs, targets, truth = make_study()
    candidate = all_drugs.iloc[-1:, :-1]  # a drug that is designed only after the model is fitted
    hidden = np.triu(rng.random((60, 60)) < 1 / 3, k=1)
    drugs = gs.complete(all_drugs.iloc[:-1, :-1].mask(hidden | hidden.T))
    measured = truth.iloc[:-1].stack().sample(frac=0.25, random_state=0).rename_axis(["drug", "target"])
    measured += 0.2 * rng.normal(size=len(measured))
    pairs = measured.index.to_frame(index=False)

    for setting in ("known", "new_row"):
        model = PairwiseRegressor(row_kernel=drugs, col_kernel=targets, setting=setting)
        score = cross_val_score(model, pairs, measured, cv=PairSplit(setting, n_splits=3)).mean()
        print(f"R^2 for {setting}: {score:.2f}")

    model.fit(pairs, measured)
    print(f"Chosen for new drugs: the {model.penalty_} penalty, alpha {model.alpha_:.2g}, rank {model.rank_}")
    best = model.top_partners(row="drug60", n=3, row_kernel=candidate)
    print(pd.DataFrame({"predicted": best, "true": truth.loc["drug60", best.index]}).round(2))

    if folder is not None:
        folder.mkdir(parents=True, exist_ok=True)
        measured.rename("affinity").to_csv(folder / "affinity.csv")
        for name, matrix in {"drugs": drugs.matrix, "targets": targets, "candidate": candidate}.items():
            matrix.to_csv(folder / f"{name}.csv")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else None)
