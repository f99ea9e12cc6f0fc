"""Cross-validation for pairs."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator

from gramsmith._errors import InputError
from gramsmith._inputs import check_choice, check_integer
from gramsmith._learn.pairs.objects import Pairs, split_columns
from gramsmith._learn.pairs.splits import SETTINGS, split_pairs
from gramsmith._numerics.seeds import as_generator
from gramsmith._types import Array, RandomState


class PairSplit(BaseCrossValidator):  # type: ignore[misc]
    """Folds of pairs whose test side is new in the way that your predictions will be.

    Parameters
    ----------
    setting : "known", "new_row", "new_col" or "both_new"
        Which objects of a test pair are absent from the training pairs: neither, the first, the second or both.
        The others are present, and a repeated pair stays in one fold. Pairs that would break this are not tested.
        With "both_new", pairs that share one object with the test block are on neither side.
    n_splits : int
    random_state : int, Generator or None
        Deals the pairs or the objects into folds.

    Examples
    --------
    >>> pairs = [(drug, target) for drug in "abcd" for target in "xy"]
    >>> [len(test) for train, test in PairSplit("new_row", n_splits=2).split(pairs)]
    [4, 4]
    """

    def __init__(self, setting: str, n_splits: int = 5, *, random_state: RandomState = 0) -> None:
        check_choice(setting, "setting", SETTINGS)
        self.setting = setting
        self.n_splits = check_integer(n_splits, "n_splits", minimum=2)
        self.random_state = random_state

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        """The number of folds."""
        return self.n_splits

    def split(self, X: Pairs, y: object = None, groups: object = None) -> Iterator[tuple[Array, Array]]:
        """Yield the positions of the training and the test pairs among `X`, of shape (m, 2).

        Raises `InputError` if there are too few objects or pairs to put some on both sides of every fold.
        """
        rows, columns = (pd.factorize(ids, sort=True, use_na_sentinel=False)[0] for ids in split_columns(X))
        folds = list(split_pairs(rows, columns, self.setting, self.n_splits, as_generator(self.random_state)))
        for k, (train, test) in enumerate(folds):
            if not (train.any() and test.any()):
                raise InputError(
                    f"Fold {k} of {self.n_splits} has no {'test' if train.any() else 'training'} pair that suits the "
                    f"setting {self.setting!r}. Use fewer folds, another random_state or another setting."
                )
        for train, test in folds:
            yield np.flatnonzero(train), np.flatnonzero(test)
