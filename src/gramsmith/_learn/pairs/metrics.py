"""How rankings of pairs are usually scored."""

import numpy as np

from gramsmith._types import Array


def concordance_index(y: Array, scores: Array) -> float:
    """The share of couples with different labels that `scores` orders rightly, a tie counting half; NaN if none."""
    from scipy.stats import kendalltau

    couples = len(y) * (len(y) - 1) / 2
    untied = [couples - float((n * (n - 1.0)).sum()) / 2 for n in (np.unique_counts(v).counts for v in (y, scores))]
    if not all(untied):
        return 0.5 if untied[0] else np.nan
    # Somers' D, from Kendall's tau-b, which SciPy computes in n log n.
    tau = kendalltau(y, scores, method="asymptotic" if len(y) > 2 else "auto").statistic
    return float(1 + tau * np.sqrt(untied[1] / untied[0])) / 2


def ranking(y: Array, scores: Array) -> float:
    """The average precision of the rarer of two labels, and otherwise the concordance index."""
    from sklearn.metrics import average_precision_score

    if len(np.unique(y)) != 2:
        return concordance_index(y, scores)
    high = y == y.max()
    return float(
        average_precision_score(high, scores) if high.mean() <= 0.5 else average_precision_score(~high, -scores)
    )
