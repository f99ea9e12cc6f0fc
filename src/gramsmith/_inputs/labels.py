"""Labels: how they are named in messages, attached to results, and matched between two inputs."""

import difflib
import numbers
from collections.abc import Hashable, Iterable

import numpy as np
from scipy import sparse

from gramsmith._errors import InputError, in_words, warn
from gramsmith._types import Array, DataFrame, Index, Labels, Series, Sparse

NAMES_SHOWN = 5


def label_of(position: int, labels: Labels) -> Hashable:
    """An object's label as a plain Python value, or its position."""
    label = position if labels is None else labels[position]
    plain: Hashable = label.item() if isinstance(label, np.generic) else label
    return plain


def entry_name(i: int, j: int, labels: Labels = None) -> str:
    return f"({label_of(i, labels)!r}, {label_of(j, labels)!r})"


def list_names(names: Iterable[object]) -> str:
    """The first few of some labels or positions, for a message."""
    plain = [name.item() if isinstance(name, np.generic) else name for name in names]
    more = f" and {len(plain) - NAMES_SHOWN} more" if len(plain) > NAMES_SHOWN else ""
    return ", ".join(map(repr, plain[:NAMES_SHOWN])) + more


def with_labels(values: Array, labels: Labels, columns: Index | range | None = None) -> Array | DataFrame | Series:
    """`values` as a DataFrame or a Series if there are labels; the columns default to the rows' labels."""
    if labels is None:
        return values
    import pandas as pd

    if values.ndim == 1:
        return pd.Series(values, index=labels)
    return pd.DataFrame(values, index=labels, columns=labels if columns is None else columns, copy=False)


def features_with_labels(features: Array, labels: Labels) -> Array | DataFrame:
    """The same for a row an object, whose columns are only numbered."""
    return with_labels(features, labels, range(features.shape[1]))


def _is_run_of_numbers(index: Index) -> bool:
    return type(index).__name__ == "RangeIndex"


def is_default_index(index: Index) -> bool:
    """Whether these are the numbers that pandas gives an axis for want of labels."""
    return _is_run_of_numbers(index) and index.start == 0 and index.step == 1


def require_unique(labels: Index, what: str) -> None:
    if not labels.is_unique:
        repeated = list_names(labels[labels.duplicated()].unique())
        raise InputError(f"{what} repeat {repeated}. Give each object its own label.")


def find_labels(wanted: Index, among: Index) -> Array:
    """Where each wanted label stands among distinct ones, or -1."""
    if getattr(among, "is_overlapping", False):  # pandas refuses to search such intervals
        among = among.astype(object)
    searches: list[Array] = [among.get_indexer(wanted)]
    # pandas.read_csv may give row labels as numbers or dates, and gives the same column labels as text.
    if (searches[0] < 0).any() and (texts := among.map(str)).is_unique and (asked := wanted.map(str)).is_unique:
        searches.append(texts.get_indexer(asked))
        # Only an index of dates parses text, and only one of intervals knows what falls in each.
        if wanted.dtype.kind in "mM" or not getattr(wanted, "is_overlapping", True):
            searches.append(np.full(len(wanted), -1))
            places = wanted.get_indexer(among)
            searches[-1][places[places >= 0]] = np.flatnonzero(places >= 0)
    return max(searches, key=lambda found: np.count_nonzero(found >= 0))


def only_counts(found: Index, labels: Index) -> bool:
    """Whether an axis is merely numbered, and its numbers are not these labels."""
    if not is_default_index(found) or labels.nlevels > 1:
        return is_default_index(found)
    if len(found) < len(labels):  # too few for positions, so the same digits as text count too
        return bool(np.count_nonzero(find_labels(labels, found) >= 0) < len(found))
    return not (labels.isin(found).all() or found.isin(labels).all())


def column_labels(columns: Labels, labels: Labels, what: str) -> Labels:
    """The labels of new rows' columns, or None if they are a run of numbers, one an object, that are not the labels."""
    if labels is None or columns is None or not _is_run_of_numbers(columns) or len(columns) != len(labels):
        return columns
    if is_default_index(columns):
        return None if only_counts(columns, labels) else columns
    # As objects, intervals do not claim the numbers that fall in them.
    if (are_labels := find_labels(columns, labels.astype(object)) >= 0).all():
        return columns
    if are_labels.any():
        warn(
            f"{what} are numbered {columns[0]} to {columns[-1]}, and no object is labelled "
            f"{list_names(columns[~are_labels])}, so they were matched by position. Pass a plain array if that is "
            "right, and correct the labels if it is not."
        )
    return None


def aligned(
    values: Array | Sparse,
    found: Labels,
    labels: Labels,
    what: str,
    *,
    axis: int = 0,
    needed: Array | bool = True,
    allow_others: bool = False,
) -> Array | Sparse:
    """`values`, whose `axis` has the labels `found`, in the order of `labels`.

    Where either side has no labels they match by position. A label that is not `needed` may be absent, and its values
    are then unknown.
    """
    if found is None or labels is None or found.equals(labels) or only_counts(found, labels):
        return values
    require_unique(found, what)
    order = find_labels(labels, found)
    lacking, others = labels[(order < 0) & needed], [] if allow_others else found.delete(order[order >= 0])
    if causes := [f"{verb} {list_names(names)}" for verb, names in (("lack", lacking), ("add", others)) if len(names)]:
        raise InputError(
            f"{what} do not match the objects' labels: they {' and '.join(causes)}. "
            "Use the same labels, or pass a plain array to match by position."
        )
    if (order < 0).any():  # position -1 becomes a further row or column, of unknown entries
        shape = np.where(np.arange(values.ndim) == axis, 1, values.shape).tolist()
        if sparse.issparse(values):
            values = sparse.hstack([values, sparse.csr_array(tuple(shape))], format="csr")
        else:
            values = np.concatenate([values, np.full(shape, np.nan)], axis)
    return (values[:, order] if axis else values[order]) if sparse.issparse(values) else values.take(order, axis)


def nearest_labels(key: object, labels: Iterable[Hashable]) -> list[Hashable]:
    """The few labels that a mistyped one may stand for, whatever its case, the likeliest first."""
    spelled = {str(label).casefold(): label.item() if isinstance(label, np.generic) else label for label in labels}
    text = str(key).strip().casefold()
    near = difflib.get_close_matches(text, spelled) + [other for other in spelled if text and text in other]
    return [spelled[other] for other in list(dict.fromkeys(near))[:3]]


def position_of(key: Hashable, name: str, n: int, labels: Labels) -> int:
    """The object that one label or position names. Among labels that are numbers, a number is a label."""
    is_number = isinstance(key, numbers.Integral) and not isinstance(key, bool)
    if labels is not None:
        if isinstance(key, Hashable) and key in labels and isinstance(found := labels.get_loc(key), numbers.Integral):
            return int(found)
        if not is_number or labels.dtype.kind in "iuf":
            near = nearest_labels(key, labels)
            hint = (
                f"Did you mean {in_words(list(map(repr, near)), 'or')}?" if near else f"They are {list_names(labels)}."
            )
            raise InputError(f"{name} is {key!r}, which is not among the matrix's labels. {hint}")
    if not (is_number and isinstance(key, numbers.Integral) and -n <= int(key) < n):
        raise InputError(f"{name} must be a position from 0 to {n - 1}, not {key!r}.")
    return int(key) % n
