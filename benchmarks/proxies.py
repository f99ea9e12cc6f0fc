"""Proxies, adaptive buying, intervals and `combine`, beside the proxy alone. See docs/performance/proxies.md."""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.preprocessing import scale
from sklearn.svm import SVC

import gramsmith as gs
from benchmarks.harness import DATA, has_data, peak_bytes, print_table
from benchmarks.workloads import hide
from gramsmith.estimators import KernelApproximator

SEEDS = range(3)
_INTERVALS = "90% interval covers", "worst quartile", "width / constant"


def _kernels():
    for name in ("scop", "leaf", "bace", "digits"):
        saved = dict(np.load(DATA / "kernels" / f"{name}.npz"))
        yield name, saved["K"].astype(float), np.load(DATA / "kernels/proxies" / f"{name}.npz")["P"], saved


def _accuracy(kernel, saved):
    svm, folds = SVC(kernel="precomputed", C=3), PredefinedSplit(saved["fold"])
    return 100 * cross_val_score(svm, kernel, saved["y"], cv=folds).mean()


def _nearest(similarity, k=10):
    return np.argsort(np.diag(np.full(len(similarity), np.inf)) - similarity, axis=1)[:, :k]


def _recall(neighbors, similarity):
    """The percentage of the ten nearest that are among these."""
    bar = np.take_along_axis(similarity, _nearest(similarity)[:, -1:], 1)
    return 10 * np.minimum((np.take_along_axis(similarity, neighbors, 1) >= bar).sum(axis=1), 10).mean()


def _rmse(errors):
    return float(np.sqrt(np.mean(errors**2)))


def _intervals(result, K, gaps):
    i, j = np.nonzero(np.triu(gaps, 1))
    (low, high), entries = result.interval(i, j), result.entries(i, j)
    covers = (low <= K[i, j]) & (K[i, j] <= high)
    quartiles = np.searchsorted(np.quantile(entries, [0.25, 0.5, 0.75]), entries)
    worst = min(covers[quartiles == quartile].mean() for quartile in range(4))
    return 100 * covers.mean(), 100 * worst, np.mean(high - low) / 2 / np.quantile(np.abs(entries - K[i, j]), 0.9)


def _approximate(K, **keywords):
    """The result, and the pairs that it did not pay for."""
    gaps = np.ones(K.shape, bool)

    def kernel(i, j):
        gaps[i, j] = gaps[j, i] = False
        return K[i, j]

    return gs.approximate_kernel(np.arange(len(K)), kernel, batch=True, **keywords), gaps


def _mean(measure):
    return np.mean([measure(seed) for seed in SEEDS], axis=0).tolist()


def adaptive():
    """A tenth of the pairs, with the proxy and without."""

    def measure(K, proxy, saved, seed):
        start = time.process_time()
        a, gaps = _approximate(K, proxy=proxy, random_state=seed)
        seconds, error = time.process_time() - start, np.linalg.norm(a.matrix - K) / np.linalg.norm(K)
        return _accuracy(a.matrix, saved), _recall(a.neighbors(10)[0], K), error, *_intervals(a, K, gaps), seconds

    def rows():
        for name, K, P, saved in _kernels():
            yield name, "all pairs", _accuracy(gs.nearest_psd(K).matrix, saved), *[""] * 6
            yield name, "proxy alone", _accuracy(P, saved), _recall(_nearest(P), K), *[""] * 5
            yield name, "landmarks", *_mean(partial(measure, K, None, saved))
            yield name, "adaptive", *_mean(partial(measure, K, P, saved))

    if has_data():
        print_table(("kernel", "from", "SVM", "ten nearest", "relative error", *_INTERVALS, "CPU seconds"), rows())


def completion():
    """A tenth of the pairs at random. The proxy alone is its best cubic fit to the observed entries."""

    def measure(K, proxy, saved, seed):
        given, start = hide(K, 0.1, seed), time.process_time()
        with warnings.catch_warnings(action="ignore", category=gs.DataWarning):
            c, gaps = gs.complete(given, proxy=proxy), np.isnan(given)
        seconds = time.process_time() - start
        return _rmse((c.matrix - K)[gaps]), _accuracy(c.matrix, saved), *_intervals(c, K, gaps), seconds

    def alone(K, P, seed):
        gaps = np.isnan(hide(K, 0.1, seed))
        known = np.triu(~gaps, 1)
        return _rmse(np.polynomial.Polynomial.fit(P[known], K[known], 3)(P[gaps]) - K[gaps])

    def rows():
        for name, K, P, saved in _kernels():
            order = np.random.default_rng(0).permutation(len(K))
            yield name, "alone", _mean(partial(alone, K, P)), _accuracy(P, saved), *[""] * 4
            for kind, proxy in (("none", None), ("shuffled", P[np.ix_(order, order)]), ("given", P)):
                yield name, kind, *_mean(partial(measure, K, proxy, saved))

    if has_data():
        print_table(("kernel", "proxy", "RMSE", "SVM", *_INTERVALS, "CPU seconds"), rows())


def new_objects():
    """Five folds of scop. Each test protein pays for a tenth of its pairs with the training proteins."""

    def measure(K, proxy, saved, seed):
        scores, y = [], saved["y"]
        for train, test in PredefinedSplit(saved["fold"]).split():
            model = KernelApproximator(lambda i, j: K[i, j], batch=True, proxy=proxy, random_state=seed)
            old, new = model.fit_transform(train), model.transform(test)
            scores.append(SVC(kernel="precomputed", C=3).fit(old @ old.T, y[train]).score(new @ old.T, y[test]))
        return 100 * np.mean(scores)

    if has_data():
        _, K, P, saved = next(_kernels())
        row = _accuracy(K, saved), _accuracy(P, saved), *(_mean(partial(measure, K, side, saved)) for side in (None, P))
        print_table(("all pairs", "proxy alone", "landmarks", "adaptive"), [row])


def _warping_distances(series):
    """Dynamic time warping without a band, of each series with all later ones at once."""
    distances = np.zeros((len(series),) * 2)
    for i, a in enumerate(series[:-1]):
        costs = (a[:, None, None] - series[i + 1 :].T) ** 2
        totals = np.cumsum(costs[0], axis=0)
        for row in costs[1:]:
            sums = np.cumsum(row, axis=0)
            totals[1:] = np.minimum(totals[1:], totals[:-1])
            totals = sums + np.minimum.accumulate(totals + row - sums, axis=0)
        distances[i, i + 1 :] = np.sqrt(totals[-1])
    return distances + distances.T


def warping():
    """The ten nearest of 1,096 series under time warping, from a tenth of the pairs."""

    def measure(features, seed):
        return _recall(_approximate(D, distances=True, features=features, random_state=seed)[0].neighbors(10)[0], -D)

    if has_data():
        series = np.load(DATA / "kernels/italy.npz")["series"].astype(float)
        D, closeness = _warping_distances(series), -cdist(series, series)
        row = _recall(_nearest(closeness), -D), *(_mean(partial(measure, features)) for features in (None, series))
        print_table(("Euclidean alone", "landmarks", "adaptive"), [row])


def large():
    """20,000 points in 400 clusters under a city-block distance, a noisy copy as features, and 0.5% of the pairs."""
    rng, n = np.random.default_rng(0), 20_000
    points = rng.normal(size=(400, 16))[rng.integers(400, size=n)] + 0.6 * rng.normal(size=(n, 16))
    copy, D = points + 0.4 * rng.normal(size=points.shape), cdist(points[:500], points, "cityblock")

    def recall(neighbors):
        return 100 * np.mean(np.take_along_axis(D, neighbors[:500], 1) <= np.sort(D)[:, 10:11])

    def rows():
        yield "features alone", recall(np.argsort(cdist(copy[:500], copy))[:, 1:11]), "", "", ""
        for features in (None, copy):
            call = partial(
                gs.approximate_kernel, points, lambda a, b: np.abs(a - b).sum(axis=1), batch=True, budget=0.005,
                distances="laplacian", features=features,
            )  # fmt: skip
            start, a = time.process_time(), call()
            seconds = time.process_time() - start
            yield a.strategy, recall(a.neighbors(10)[0]), a.relative_error, seconds, peak_bytes(call) / 1e9

    print_table(("from", "ten nearest", "estimated error", "CPU seconds", "GB"), rows())


def cohorts():
    """Two cohorts of wheat share 20 lines and no marker. One's yields are predicted from the other's, by GBLUP."""

    def measure(seed):
        rng = np.random.default_rng(seed)
        lines, halves = rng.permutation(599), np.array_split(rng.permutation(markers.shape[1]), 2)
        old, new, kernels = lines[:310], lines[310:], []
        for cohort, half in zip((old, lines[290:]), halves, strict=True):
            Z = markers[np.ix_(cohort, half)]
            kernels.append(pd.DataFrame(Z @ Z.T / len(half), cohort, cohort))

        def score(K):
            predicted = K.loc[new, old].to_numpy() @ np.linalg.solve(K.loc[old, old] + np.eye(310), yields[old])
            return np.mean([np.corrcoef(p, y)[0, 1] for p, y in zip(predicted.T, yields[new].T, strict=True)])

        combined = [gs.combine(kernels, proxy=proxy).matrix for proxy in (None, pedigree)]
        return [score(K) for K in (pd.DataFrame(markers @ markers.T / markers.shape[1]), pedigree, *combined)]

    if has_data():
        wheat = np.load(DATA / "genetics/wheat.npz")
        markers, yields, pedigree = (
            scale(wheat["markers"].astype(float)),
            wheat["yields"],
            pd.DataFrame(wheat["pedigree"]),
        )
        print_table(("every marker on every line", "pedigree alone", "combine", "with the pedigree"), [_mean(measure)])


def views():
    """Gaussian kernels of three views of 500 digits, nine in ten of which lack one view."""

    def measure(seed):
        rng, errors = np.random.default_rng(seed), []
        lacking = np.where(rng.random(500) < 0.9, rng.integers(3, size=500), -1)
        given = [np.where((lacking == v) | (lacking == v)[:, None], np.nan, K) for v, K in enumerate(whole)]
        m = gs.combine(given)
        for K, part, made, estimate in zip(whole, given, m.views, m.heldout_rmse, strict=True):
            gaps = np.isnan(part) & ~np.eye(500, dtype=bool)
            errors.append([_rmse((np.nanmean(part) - K)[gaps]), _rmse((made - K)[gaps]), estimate])
        return errors

    if has_data():
        names, tables = ("pix", "fac", "fou"), np.load(DATA / "views/mfeat.npz")
        whole = [rbf_kernel(scale(tables[name].astype(float))) for name in names]
        rows = ((name, *row) for name, row in zip(names, _mean(measure), strict=True))
        print_table(("view", "RMSE of the view's mean", "of combine", "heldout_rmse"), rows)


TABLES = [adaptive, completion, new_objects, warping, large, cohorts, views]
