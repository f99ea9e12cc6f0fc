"""Folds of pairs that imitate each of the four prediction settings."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gramsmith._errors import InputError
from gramsmith._inputs import check_integer
from gramsmith._types import Array

SETTINGS = ("known", "new_row", "new_col", "both_new")


def as_generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    if random_state is not None and not isinstance(random_state, np.random.Generator):
        check_integer(random_state, "random_state")
    return np.random.default_rng(random_state)


def fold_limit(rows: Array, columns: Array, setting: str) -> tuple[int, str]:
    """The most folds that these pairs allow, and what there are that many of."""
    if setting == "known":
        return len(np.unique(_pair_codes(rows, columns))), "distinct pairs"
    counts = {"new_row": (len(np.unique(rows)), "row objects"), "new_col": (len(np.unique(columns)), "column objects")}
    return min(counts.values()) if setting == "both_new" else counts[setting]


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
    if setting == "known":
        folds = [_deal(_pair_codes(rows, columns), n_splits, rng)]
    else:
        sides = {"new_row": [rows], "new_col": [columns], "both_new": [rows, columns]}[setting]
        folds = [_deal(side, n_splits, rng) for side in sides]
    for k in range(n_splits):
        train, test = np.all([f != k for f in folds], axis=0), np.all([f == k for f in folds], axis=0)
        if setting != "both_new":
            train, test = _keep_known(rows, columns, setting, train, test)
        yield train, test


def _keep_known(rows: Array, columns: Array, setting: str, train: Array, test: Array) -> tuple[Array, Array]:
    """Leave out test pairs with an object that should be known and that no training pair mentions."""
    for side in {"known": [rows, columns], "new_row": [columns], "new_col": [rows]}[setting]:
        test = test & (np.bincount(side[train], minlength=side.max() + 1) > 0)[side]
    return train, test


def _pair_codes(rows: Array, columns: Array) -> Array:
    return np.asarray(rows.astype(np.int64) * (int(columns.max(initial=0)) + 1) + columns)


def _deal(groups: Array, n_splits: int, rng: np.random.Generator) -> Array:
    """A fold for each item, the same throughout a group, with the groups shared evenly."""
    distinct, group_of = np.unique(groups, return_inverse=True)
    return np.asarray((rng.permutation(len(distinct)) % n_splits)[group_of])
