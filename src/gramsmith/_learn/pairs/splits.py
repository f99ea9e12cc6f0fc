"""Folds of pairs that imitate each of the four prediction settings."""

from collections.abc import Iterator

import numpy as np

from gramsmith._errors import InputError
from gramsmith._types import Array

# The sides whose objects are new in each setting: 0 for rows, 1 for columns.
_NEW_SIDES = {"known": (), "new_row": (0,), "new_col": (1,), "both_new": (0, 1)}
SETTINGS = tuple(_NEW_SIDES)


def fold_limit(rows: Array, columns: Array, setting: str) -> tuple[int, str]:
    """The most folds that these pairs allow, and what there are that many of."""
    return min((len(np.unique(codes)), things) for things, codes in _groupings(rows, columns, setting))


def split_pairs(
    rows: Array, columns: Array, setting: str, n_splits: int, rng: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """Training and test masks, for pairs given as non-negative codes. Either may be empty."""
    limit, things = fold_limit(rows, columns, setting)
    if limit < n_splits:
        raise InputError(
            f"{n_splits} folds for the setting {setting!r} need at least {n_splits} {things}, and there are {limit}. "
            "Use fewer folds."
        )
    folds = np.array([_deal(codes, n_splits, rng) for _, codes in _groupings(rows, columns, setting)])
    known = [codes for side, codes in enumerate((rows, columns)) if side not in _NEW_SIDES[setting]]
    for k in range(n_splits):
        train, test = (folds != k).all(axis=0), (folds == k).all(axis=0)
        for codes in known:  # an object that should be known, and that no training pair mentions, is not tested
            test &= (np.bincount(codes[train], minlength=codes.max() + 1) > 0)[codes]
        yield train, test


def _groupings(rows: Array, columns: Array, setting: str) -> list[tuple[str, Array]]:
    """What must not be in two folds, and each pair's code for it."""
    if setting == "known":
        return [("distinct pairs", rows.astype(np.int64) * (int(columns.max(initial=0)) + 1) + columns)]
    return [[("row objects", rows), ("column objects", columns)][side] for side in _NEW_SIDES[setting]]


def _deal(groups: Array, n_splits: int, rng: np.random.Generator) -> Array:
    """A fold for each item, the same throughout a group, with the groups shared evenly."""
    distinct, group_of = np.unique(groups, return_inverse=True)
    return np.asarray((rng.permutation(len(distinct)) % n_splits)[group_of])
