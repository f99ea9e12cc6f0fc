"""Folds of pairs that imitate each of the four prediction settings."""

from collections.abc import Iterator

import numpy as np

from gramsmith._errors import InputError
from gramsmith._types import Array

# The sides whose objects are new in each setting: 0 for rows, 1 for columns.
NEW_SIDES = {"known": (), "new_row": (0,), "new_col": (1,), "both_new": (0, 1)}
SETTINGS = tuple(NEW_SIDES)


def fold_limit(rows: Array, columns: Array, setting: str, *, symmetric: bool) -> tuple[int, str]:
    """The most folds that these pairs allow, and what there are that many of."""
    return min((len(np.unique(codes)), things) for things, codes in _groupings(rows, columns, setting, symmetric))


def split_pairs(
    rows: Array, columns: Array, setting: str, n_splits: int, rng: np.random.Generator, *, symmetric: bool
) -> Iterator[tuple[Array, Array]]:
    """Training and test masks, for pairs of non-negative codes, of one set if `symmetric`. Either may be empty."""
    limit, things = fold_limit(rows, columns, setting, symmetric=symmetric)
    if limit < n_splits:
        raise InputError(
            f"{n_splits} folds for the setting {setting!r} need at least {n_splits} {things}, and there are {limit}. "
            "Use fewer folds."
        )
    dealt = [_deal(codes, n_splits, rng) for _, codes in _groupings(rows, columns, setting, symmetric)]
    folds, sides, new = np.reshape(dealt, (-1, len(rows))), np.array([rows, columns]), list(NEW_SIDES[setting])
    for k in range(n_splits):
        train, test = (folds != k).all(axis=0), (folds[new if symmetric and new else ...] == k).all(axis=0)
        for side in {0, 1}.difference(new):
            # An object that should be known, and that no training pair mentions, is not tested.
            mentioned = sides[:, train].ravel() if symmetric else sides[side, train]
            test &= (np.bincount(mentioned, minlength=sides.max() + 1) > 0)[sides[side]]
        yield train, test


def _groupings(rows: Array, columns: Array, setting: str, symmetric: bool) -> list[tuple[str, Array]]:
    """What must not be in two folds, and each pair's code for it; or the codes of both its objects, if of one set."""
    if setting == "known":
        first, second = np.sort([rows, columns], axis=0) if symmetric else (rows, columns)
        return [("distinct pairs", first.astype(np.int64) * (int(second.max(initial=0)) + 1) + second)]
    if symmetric:
        return [("objects", np.r_[rows, columns])]
    return [[("row objects", rows), ("column objects", columns)][side] for side in NEW_SIDES[setting]]


def mirrors(rows: Array, columns: Array) -> Array:
    """The position of each pair's mirror, or -1, for codes that the two sides share. No pair is its own mirror."""
    size = int(max(rows.max(), columns.max())) + 1
    codes, first = np.unique(rows.astype(np.int64) * size + columns, return_index=True)
    place = np.searchsorted(codes, wanted := columns.astype(np.int64) * size + rows) % len(codes)
    return np.where((codes[place] == wanted) & (rows != columns), first[place], -1)


def _deal(groups: Array, n_splits: int, rng: np.random.Generator) -> Array:
    """A fold for each item, the same throughout a group, with the groups shared evenly."""
    distinct, group_of = np.unique(groups, return_inverse=True)
    return np.asarray((rng.permutation(len(distinct)) % n_splits)[group_of])
