"""What has been paid for: the diagonal, the columns of landmarks, and scattered pairs."""

import numpy as np
from scipy import sparse

from gramsmith._budget.choices import stream
from gramsmith._budget.evaluate.evaluator import Evaluator
from gramsmith._complete.distances import Decay, decay_for
from gramsmith._errors import InputError, warn
from gramsmith._inputs import list_names
from gramsmith._kernels.evidence import largest_of_rows
from gramsmith._types import Array, Sparse

PAIRS_A_REQUEST = 2**21  # bounds the index arrays of a large block of columns
_NEAREST_LANDMARKS = 8
_RUNS_A_COLUMN = 8  # so the diagonal's values outnumber the failures of several runs


def inverse_or_zero(values: Array) -> Array:
    return np.asarray(np.divide(1.0, values, out=np.zeros_like(values), where=values > 0))


def lengths_of(diagonal: Array, guess: float) -> Array:
    """Lengths in feature space. One that is unknown is taken to be `guess`, and an imaginary one to be zero."""
    return np.where(np.isnan(diagonal), guess, np.sqrt(np.maximum(diagonal, 0.0)))


class Sample:
    """Asks the evaluator for each pair only once. Values are normalised if that was asked for; NaN is unknown."""

    def __init__(self, evaluator: Evaluator, n: int, seed: int, *, normalize: bool, is_distance: bool) -> None:
        self.n, self._evaluator = n, evaluator
        self.landmarks = np.zeros(0, dtype=np.intp)
        self._columns = np.empty((0, n))  # a row for each landmark, with room for more
        self._codes, self._scattered = np.zeros(0, dtype=np.int64), np.zeros(0)
        self._order = np.zeros(0, dtype=np.intp)  # that sorts the codes, unless they have changed since
        self.aimed = self._codes  # scattered pairs that a proxy chose, and that are thus no fair sample
        self.decay: Decay | None = None

        self._mixer = stream(seed, "order")
        order = self._mixed(n, run=1)
        raw = np.empty(n)
        raw[order] = evaluator.evaluate(order, order)
        evaluator.require_mostly_values()
        if is_distance:
            self._self_distances, raw = raw, np.where(np.isnan(raw), np.nan, 1.0)
        self.eligible = raw > 0
        self._check_diagonal(raw, normalize)
        self.typical_length = float(np.sqrt(np.median(raw[self.eligible])))
        lengths = lengths_of(raw, self.typical_length)
        self.divisors = inverse_or_zero(lengths) if normalize else None
        self.diagonal = np.ones(n) if normalize else np.where(self.eligible, raw, lengths**2)
        self.lengths = (lengths > 0).astype(float) if normalize else lengths

    def _check_diagonal(self, raw: Array, normalize: bool) -> None:
        name = self._evaluator.name
        if not self.eligible.any():
            i = int(np.argmax(~np.isnan(raw)))
            raise InputError(
                f"The kernel is not positive for any item with itself: for item {name(i)!r} it is {raw[i]:g}. "
                "If the function gives a distance, pass distances=True."
            )
        if (bad := np.flatnonzero(raw <= 0 if normalize else raw < 0)).size:
            warn(
                f"The kernel of an item with itself is {'not positive' if normalize else 'negative'} for "
                f"{list_names(map(name, bad.tolist()))} (the first has {raw[bad[0]]:g}). The result cannot place "
                "such items, and makes them similar to nothing. Leave them out, or change the kernel."
            )

    def settle_decay(self, kind: str, gamma: float | None) -> None:
        """The pairs so far are distances. They set the rate, and from here on values are similarities."""
        i, j, values = self.scattered()
        self.decay = decay_for(kind, gamma, i, j, values, self._self_distances, self._evaluator.name)
        self._scattered = self.decay(self._scattered)

    def _mixed(self, count: int, run: int) -> Array:
        """An order of evaluation in which bad items that stand together do not look like a broken kernel.

        Short runs stay in sequence, because the cache writes neighbours far faster than scattered pairs.
        """
        run = max(1, run)
        order = (self._mixer.permutation(-(-count // run))[:, None] * run + np.arange(run)).ravel()
        return np.asarray(order[order < count])

    def _evaluate(self, i: Array, j: Array) -> Array:
        """The kernel always sees the earlier item first."""
        values = self._evaluator.evaluate(np.minimum(i, j), np.maximum(i, j))
        if self.decay is not None:
            return self.decay.checked(
                values, lambda k: f"({self._evaluator.name(i[k])!r}, {self._evaluator.name(j[k])!r})"
            )
        return values if self.divisors is None else values * self.divisors[i] * self.divisors[j]

    @property
    def columns(self) -> Array:
        """Of shape (n, landmarks)."""
        return self._columns[: len(self.landmarks)].T

    def reserve(self, count: int) -> None:
        """Make room for this many landmarks in all."""
        if count > len(self._columns):
            held, self._columns = self.columns.T, np.empty((count, self.n))
            self._columns[: len(held)] = held

    def add_landmarks(self, new: Array) -> None:
        old, count = len(self.landmarks), len(new)
        self.reserve(old + count)
        block = self._columns[old : old + count].T
        place = np.full(self.n, -1)
        place[new] = np.arange(count)

        wanted = np.ones((self.n, count), dtype=bool)
        wanted[self.landmarks] = False
        wanted[new] = np.tri(count, k=-1, dtype=bool)
        i, j = np.divmod(self._codes, self.n)
        for row, landmark in ((i, j), (j, i)):
            paid = place[landmark] >= 0
            wanted[row[paid], place[landmark[paid]]] = False
            block[row[paid], place[landmark[paid]]] = self._scattered[paid]
        elsewhere = (place[i] < 0) & (place[j] < 0)
        self._codes, self._scattered = self._codes[elsewhere], self._scattered[elsewhere]
        self._order = self._order[:0]

        order = self._mixed(self.n, run=self.n // (_RUNS_A_COLUMN * max(1, count)))
        step = max(1, PAIRS_A_REQUEST // max(1, count))
        for start in range(0, self.n, step):
            turns, places = np.nonzero(wanted[order[start : start + step]])
            rows = order[start + turns]
            block[rows, places] = self._evaluate(rows, new[places])
        block[self.landmarks] = self._columns[:old, new]
        block[new] = np.where(np.tri(count, dtype=bool), block[new], block[new].T)
        block[new, np.arange(count)] = self.diagonal[new]
        self.landmarks = np.concatenate([self.landmarks, new])

    def add_pairs(self, codes: Array) -> None:
        """Evaluate those of the pairs that are not yet known."""
        codes = np.sort(codes)
        codes = codes[~self.has(codes)]
        codes = codes[self._mixed(len(codes), run=self.n // _RUNS_A_COLUMN)]
        self._scattered = np.concatenate([self._scattered, self._evaluate(*np.divmod(codes, self.n))])
        self._codes = np.concatenate([self._codes, codes])

    def add_aimed_pairs(self, codes: Array) -> None:
        self.aimed = np.append(self.aimed, codes[~self.has(codes)])
        self.add_pairs(codes)

    @property
    def n_scattered(self) -> int:
        return len(self._codes)

    def has(self, codes: Array) -> Array:
        """Whether the evaluator has been asked for these pairs."""
        is_landmark = np.zeros(self.n, dtype=bool)
        is_landmark[self.landmarks] = True
        found: Array = is_landmark[codes // self.n] | is_landmark[codes % self.n]
        return found | (self._codes[self._places(codes)] == codes) if len(self._codes) else found

    def values(self, codes: Array) -> Array:
        """Of scattered pairs that it has been asked for."""
        return self._scattered[self._places(codes)]

    def _places(self, codes: Array) -> Array:
        if len(self._order) != len(self._codes):
            self._order = np.argsort(self._codes)
        return self._order[np.minimum(np.searchsorted(self._codes[self._order], codes), len(self._order) - 1)]

    def measured(self) -> Sparse:
        """The scattered pairs, and those of each object with its nearest landmarks, on both sides of the diagonal."""
        columns, k = np.nan_to_num(self.columns, nan=-np.inf), min(_NEAREST_LANDMARKS, len(self.landmarks))
        places, values = largest_of_rows(columns, k)
        i, j, values = np.repeat(np.arange(self.n), k), self.landmarks[places].ravel(), values.ravel()
        kept = np.flatnonzero((i != j) & np.isfinite(values))
        kept = kept[np.unique(np.minimum(i, j)[kept] * self.n + np.maximum(i, j)[kept], return_index=True)[1]]
        i, j, values = (np.append(own, more[kept]) for own, more in zip(self.scattered(), (i, j, values), strict=True))
        return sparse.csr_array((np.tile(values, 2), (np.append(i, j), np.append(j, i))), shape=(self.n, self.n))

    def unasked_pairs(self) -> Array:
        """The codes of all pairs for which the evaluator has not been asked."""
        unasked = ~np.tri(self.n, dtype=bool)
        unasked[self.landmarks] = unasked[:, self.landmarks] = unasked.flat[self._codes] = False
        return np.flatnonzero(unasked)

    def scattered(self, *, with_aimed: bool = True) -> tuple[Array, Array, Array]:
        """Rows, columns and values of the known pairs outside the landmarks' columns."""
        known = ~np.isnan(self._scattered)
        if not with_aimed:
            known &= ~np.isin(self._codes, self.aimed)
        i, j = np.divmod(self._codes[known], self.n)
        return i, j, self._scattered[known]

    def warn_of_unpaired_items(self) -> None:
        """Of objects whose every pair with another failed or was never drawn."""
        i, j, _ = self.scattered()
        known = ~np.isnan(self.columns)
        known[self.landmarks, np.arange(len(self.landmarks))] = False
        has_pair = np.asarray(known.any(axis=1))
        has_pair[np.concatenate([i, j, self.landmarks[known.any(axis=0)]])] = True
        if self.n > 1 and not has_pair.all():
            names = list_names(map(self._evaluator.name, np.flatnonzero(~has_pair).tolist()))
            warn(f"No pair with another item is known for {names}, so those rows are guesses. Leave such items out.")

    def dense(self) -> Array:
        """All that is known, as a symmetric matrix."""
        known = np.full((self.n, self.n), np.nan)
        known[:, self.landmarks] = self.columns
        known[self.landmarks] = self.columns.T
        i, j, values = self.scattered()
        known[i, j] = known[j, i] = values
        np.fill_diagonal(known, self.diagonal)
        return known
