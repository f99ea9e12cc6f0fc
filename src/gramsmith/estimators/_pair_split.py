"""Cross-validation for pairs."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.model_selection import BaseCrossValidator

from gramsmith._display import percent
from gramsmith._errors import InputError, warn
from gramsmith._inputs import check_choice, check_flag, check_integer
from gramsmith._learn.pairs.objects import Pairs, split_columns
from gramsmith._learn.pairs.splits import SETTINGS, mirrors, split_pairs
from gramsmith._numerics.seeds import as_generator
from gramsmith._types import Array, RandomState

_FEWEST_MIRRORS = 20  # fewer can agree by chance
_RELATED = 0.6  # the correlation of mirrored labels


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
    symmetric : bool
        The pairs come from one set of objects. (a, b) then stays in the fold of (b, a), and a new object is absent
        from both sides of the training pairs. Without it, mirrored pairs that cross a split give a `DataWarning`.

    Examples
    --------
    >>> pairs = [(drug, target) for drug in "abcd" for target in "xy"]
    >>> [len(test) for train, test in PairSplit("new_row", n_splits=2).split(pairs)]
    [4, 4]
    """

    def __init__(
        self, setting: str, n_splits: int = 5, *, random_state: RandomState = 0, symmetric: bool = False
    ) -> None:
        check_choice(setting, "setting", SETTINGS)
        self.setting = setting
        self.n_splits = check_integer(n_splits, "n_splits", minimum=2)
        self.random_state = random_state
        self.symmetric = check_flag(symmetric, "symmetric")

    def get_n_splits(self, X: object = None, y: object = None, groups: object = None) -> int:
        """The number of folds."""
        return self.n_splits

    def split(self, X: Pairs, y: object = None, groups: object = None) -> Iterator[tuple[Array, Array]]:
        """Yield the positions of the training and the test pairs among `X`, of shape (m, 2).

        Raises `InputError` if there are too few objects or pairs to put some on both sides of every fold.
        """
        ids, rng = split_columns(X), as_generator(self.random_state)
        both = np.concatenate(ids, dtype=None if ids[0].dtype == ids[1].dtype else object)
        shared, names = pd.factorize(both, sort=self.symmetric, use_na_sentinel=False)
        own = (pd.factorize(side, sort=True, use_na_sentinel=False)[0] for side in ids)
        rows, columns = np.split(shared, 2) if self.symmetric else own
        folds = list(split_pairs(rows, columns, self.setting, self.n_splits, rng, symmetric=self.symmetric))
        for k, (train, test) in enumerate(folds):
            if not (train.any() and test.any()):
                raise InputError(
                    f"Fold {k} of {self.n_splits} has no {'test' if train.any() else 'training'} pair that suits the "
                    f"setting {self.setting!r}. Use fewer folds, another random_state or another setting."
                )
        if not self.symmetric:
            _warn_of_mirrors(shared, names, y, folds)
        for train, test in folds:
            yield np.flatnonzero(train), np.flatnonzero(test)


def _warn_of_mirrors(codes: Array, names: Array, y: object, folds: list[tuple[Array, Array]]) -> None:
    rows, columns = np.split(codes, 2)
    mirror = mirrors(rows, columns)
    crossing = sum(np.count_nonzero(test & (mirror >= 0) & train[mirror]) for train, test in folds)
    if crossing and _are_from_one_set(rows, columns, mirror, names, y):
        share = crossing / sum(np.count_nonzero(test) for _, test in folds)
        warn(
            f"{percent(share)} of the test pairs (a, b) have their mirror (b, a) among the training pairs, which "
            'flatters the score. For pairs from one set, give the model symmetry="symmetric" or "antisymmetric", and '
            "split with PairSplit(..., symmetric=True)."
        )


def _are_from_one_set(rows: Array, columns: Array, mirror: Array, names: Array, y: object) -> bool:
    """Drug 3 with target 5 is no mirror of drug 5 with target 3. Labels tell best, then names, then the pattern."""
    paired = np.flatnonzero(mirror >= 0)
    if y is not None and np.size(labels := np.ravel(np.asarray(y))) == len(rows):
        values = labels.astype(float) if labels.dtype.kind in "biuf" else pd.factorize(labels)[0]
        if len(paired) >= _FEWEST_MIRRORS and np.ptp(values[paired]) > 0 and np.ptp(values[mirror[paired]]) > 0:
            return bool(abs(np.corrcoef(values[paired], values[mirror[paired]])[0, 1]) > _RELATED)
    if not all(str(name).removesuffix(".0").isdecimal() for name in names):
        return True
    density = len(np.unique(rows * len(names) + columns)) / len(np.unique(rows)) / len(np.unique(columns))
    return len(paired) >= max(_FEWEST_MIRRORS, (1 + density) / 2 * int(np.count_nonzero(rows != columns)))
