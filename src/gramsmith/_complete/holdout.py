"""Which observed entries to hold out, so that predicting them resembles predicting the gaps."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gramsmith._complete.observed import Observed
from gramsmith._types import Array

_FEWEST_PAIRS = 100  # with fewer, a comparison of methods is decided by chance
_MANY_PAIRS = 20_000  # from here a twentieth is held out at a time, not a tenth, which biases the estimate less
_LARGEST_FOLD = 200_000  # pairs; more would add nothing to the estimate
# An RMSE from m errors of kurtosis k has a relative standard error of sqrt(k / m) / 2, here 6.5% at most.
_HELD_PER_KURTOSIS = 60
_USUALLY_HELD = 3000  # errors have heavier tails than the entries, whose kurtosis is all that is known beforehand
_USUAL_FOLDS, _MOST_FOLDS = 4, 8
_FOLD_BUDGET = 10**6  # observed pairs, summed over the folds after the first
_SAMPLED_ROWS = 200
_ALIKE = 0.15  # correlation between two objects' patterns of gaps, beyond chance, that marks them as not random
_BORROWERS_TRIED = 2000
_FEWEST_KEPT = 3  # entries left to an object that borrows another's gaps
_FEWEST_IN_BLOCKS = 30


@dataclass(frozen=True, eq=False)
class Fold:
    hidden: Array  # a mask of the observed entries, the same on both sides of the diagonal
    entries: Array  # where in the observed entries each hidden pair stands, once


@dataclass(frozen=True, eq=False)
class Holdout:
    folds: list[Fold]
    gaps_are_random: bool
    spare: tuple[Fold, ...] = ()  # further folds, for an estimate that turns out to be unsteady

    @property
    def entries(self) -> Array:
        return np.concatenate([fold.entries for fold in self.folds])


def hold_out(observed: Observed, rng: np.random.Generator) -> Holdout | None:
    """Folds in the shape of the gaps, or None if there are too few entries to spare any."""
    if observed.n_pairs < max(_FEWEST_PAIRS, observed.n):
        return None
    is_random = _gaps_look_random(observed, rng)
    masks = [] if is_random else _block_masks(observed, rng)
    folds = []
    n_folds = len(masks) or _folds_wanted(observed)
    for hidden in masks or _random_masks(observed, rng):
        entries = np.flatnonzero(hidden)
        if len(entries):
            folds.append(Fold(hidden, entries[observed.rows[entries] < observed.columns[entries]]))
    return Holdout(folds[:n_folds], is_random, tuple(folds[n_folds:])) if folds else None


def _share_of_a_fold(pairs: int) -> float:
    return min(0.05 if pairs >= _MANY_PAIRS else 0.1, _LARGEST_FOLD / pairs)


def _folds_wanted(observed: Observed) -> int:
    size = _share_of_a_fold(observed.n_pairs) * observed.n_pairs
    kurtosis = _kurtosis(observed.values[:: 1 + observed.n_pairs // _LARGEST_FOLD])
    return int(np.ceil(max(_HELD_PER_KURTOSIS * kurtosis / size, min(_USUALLY_HELD / size, _USUAL_FOLDS))))


def _random_masks(observed: Observed, rng: np.random.Generator) -> list[Array]:
    share, n_folds = _share_of_a_fold(observed.n_pairs), min(_MOST_FOLDS, 1 + _FOLD_BUDGET // observed.n_pairs)
    # The wrapped product of two random odd numbers is a uniform draw that both entries of a pair share.
    keys = rng.integers(2**32, size=observed.n, dtype=np.uint32) | np.uint32(1)
    draws = np.repeat(keys, np.diff(observed.starts))
    draws *= keys[observed.columns]
    draws //= np.uint32(share * 2**32)
    return [draws == k for k in range(n_folds)]


def _kurtosis(values: Array) -> float:
    deviations = values - values.mean()
    if not deviations.any():
        return 1.0
    squares = (deviations / np.abs(deviations).max()) ** 2
    return float(np.mean(squares**2) / np.mean(squares) ** 2)


def _gaps_look_random(observed: Observed, rng: np.random.Generator) -> bool:
    """Whether objects' patterns of gaps are uncorrelated, among all objects and among observed pairs."""
    n, degrees = observed.n, np.diff(observed.starts)
    partial = np.flatnonzero((degrees > 0) & (degrees < n - 1))
    sample = rng.choice(partial, min(_SAMPLED_ROWS, len(partial)), replace=False)
    if len(sample) < 2:
        return True
    partners = observed.columns[observed.starts[sample] + rng.integers(degrees[sample])]
    chosen = np.concatenate([sample, partners])
    pattern = observed.as_sparse()[chosen]
    pattern = sparse.csr_array((np.ones(pattern.nnz, np.float32), pattern.indices, pattern.indptr), pattern.shape)
    shared = (pattern[: len(sample)] @ pattern.T).toarray()

    # Each pair of objects is compared on the n - 2 others.
    linked = pattern[: len(sample)][:, chosen].toarray()
    own, other = (degrees[sample, None] - linked) / (n - 2), (degrees[chosen] - linked) / (n - 2)
    variance = own * (1 - own) * other * (1 - other)
    usable = (variance > 0) & (sample[:, None] != chosen)
    correlations = np.where(usable, (shared / (n - 2) - own * other) / np.sqrt(np.where(usable, variance, 1)), 0)
    among_all, among_pairs = np.hsplit(correlations, 2)
    mean_square = (among_all**2).sum() / max(usable[:, : len(sample)].sum(), 1)
    # By chance, a correlation over n objects has variance 1 / n.
    by_chance = 4 / np.sqrt(n * len(sample))
    return bool(mean_square <= _ALIKE**2 + 2 / n and among_pairs.diagonal().mean() <= _ALIKE / 2 + by_chance)


def _block_masks(observed: Observed, rng: np.random.Generator) -> list[Array]:
    """Folds in which some objects take on the gaps of a neighbour, and so lose whole blocks as it did."""
    losses = []
    for i in rng.permutation(observed.n)[:_BORROWERS_TRIED]:
        if len(own := observed.neighbours(i)):
            lender = rng.choice(own)
            lost = ~np.isin(own, observed.neighbours(lender), assume_unique=True) & (own != lender)
            if lost.any() and len(own) - lost.sum() >= _FEWEST_KEPT:
                losses.append(observed.starts[i] + np.flatnonzero(lost))
    if sum(map(len, losses)) < _FEWEST_IN_BLOCKS:
        return []
    codes = observed.rows.astype(np.int64) * observed.n + observed.columns
    # Errors within an object's row go together, so it is the number of borrowers that steadies the estimate.
    n_folds = min(3, 1 + _FOLD_BUDGET // observed.n_pairs, len(losses))
    masks = []
    for k in range(n_folds):
        borrowed = losses[k::_MOST_FOLDS]
        affordable = np.searchsorted(np.cumsum([len(lost) for lost in borrowed]), 0.1 * observed.n_pairs)
        entries = np.concatenate(borrowed[: max(1, int(affordable))])
        mirrored = observed.columns[entries].astype(np.int64) * observed.n + observed.rows[entries]
        hidden = np.zeros(len(codes), bool)
        hidden[entries] = hidden[np.searchsorted(codes, mirrored)] = True
        masks.append(hidden)
    return masks
