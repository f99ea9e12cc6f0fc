"""From a scenario as it is written, with labels and blocks, to the entries that it sets."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gramsmith._errors import InputError
from gramsmith._inputs import aligned, as_real, axes_of, entry_name, list_names, unwrapped
from gramsmith._inputs.labels import position_of
from gramsmith._types import Array, Labels

Scenario = Mapping[Any, Any]
_FORM = 'as in {("a", "b"): 0.9, (("a", "b", "c"), ("d", "e")): 0.5}'


@dataclass(frozen=True, eq=False)
class Demands:
    """The pairs that a scenario sets, as ascending flat positions above the diagonal."""

    places: Array
    values: Array
    sources: Array  # which of the `keys` set each
    keys: list[tuple[Hashable, Hashable]]


class Group(tuple[Hashable, ...]):
    """Labels that messages call by one name."""

    name: str


def key_name(key: tuple[Hashable, Hashable]) -> str:
    def spelled(side: Any) -> str:
        is_bare = isinstance(side, tuple | frozenset | range) and not isinstance(side, Group)
        return f"[{list_names(side)}]" if is_bare else list_names([side.name if isinstance(side, Group) else side])

    return f"({', '.join(map(spelled, key))})"


def plain(side: Hashable) -> Hashable:
    """A group of any type as a tuple, which can be stored."""
    return tuple(side) if isinstance(side, tuple | frozenset | range) else side


def demands_of(scenario: Scenario, variances: Array, labels: Labels) -> Demands:
    """Where keys overlap, one that lies inside the others prevails. No other disagreement is settled."""
    if not hasattr(scenario, "items"):
        raise InputError(f"A scenario maps pairs of labels to values, {_FORM}. This is a {type(scenario).__name__}.")
    n, items = len(variances), list(scenario.items())
    keys, each = [key for key, _ in items], [_entries(key, value, variances, labels) for key, value in items]
    values, sources, rivals = np.full(n * n, np.nan), np.full(n * n, -1, np.int32), np.full(n * n, -1, np.int32)
    for k in sorted(range(len(each)), key=lambda k: -len(each[k][0])):
        places, wanted = each[k]
        earlier = sources[places]
        for other in np.unique(earlier[earlier >= 0]).tolist():
            theirs = earlier == other
            is_inside = len(places) < len(each[other][0]) and np.isin(places, each[other][0]).all()
            rivals[places[theirs & (is_inside | (values[places] != wanted))]] = -1 if is_inside else other
        values[places], sources[places] = wanted, k
    if len(disputed := np.flatnonzero(rivals >= 0)):
        place = int(disputed[0])
        first, second = (key_name(keys[k[place]]) for k in (rivals, sources))
        raise InputError(
            f"{first} and {second} give entry {entry_name(*divmod(place, n), labels)} different values. Drop one, or "
            "add a key for the entries that they share: a key that lies inside another prevails."
        )
    places = np.flatnonzero(sources >= 0)
    return Demands(places, values[places], sources[places], keys)


def _entries(key: Any, value: Any, variances: Array, labels: Labels) -> tuple[Array, Array]:
    n = len(variances)
    if not isinstance(key, tuple) or len(key) != 2:
        hint = " For named scenarios, pass scenarios=." * isinstance(value, Mapping)
        raise InputError(f"A scenario's key is two labels or two tuples of labels, {_FORM}, not {key!r}.{hint}")
    rows, columns = (_objects(side, n, labels) for side in key)
    wanted, (i, j) = _values(value, key, rows, columns, labels), np.meshgrid(rows, columns, indexing="ij")
    if rows.size == columns.size == 1 and i == j and not _is_group(key[0], labels) and wanted != variances[i]:
        raise InputError(
            f"{key_name(key)} is on the diagonal, which a stress keeps. To change a variance, rescale its row and "
            "column first."
        )
    flat, wanted = (np.minimum(i, j) * n + np.maximum(i, j))[i != j], wanted[i != j]
    if (bad := ~np.isfinite(wanted)).any():
        raise InputError(f"The value of {key_name(key)} is {wanted[bad][0]}. Give a number, or leave the entry out.")
    places, first, inverse = np.unique(flat, return_index=True, return_inverse=True)
    if (uneven := ~np.isclose(wanted, wanted[first][inverse], rtol=1e-12, atol=0)).any():
        entry = entry_name(*divmod(int(flat[uneven][0]), n), labels)
        raise InputError(f"The block of {key_name(key)} is asymmetric at {entry}. Give both sides the same value.")
    return places, wanted[first]


def _is_group(side: object, labels: Labels) -> bool:
    """A tuple may also be one label, of several levels."""
    if not isinstance(side, tuple | frozenset | range):
        return False
    could_be_label = labels is not None and (labels.nlevels > 1 or labels.dtype == object)
    return not (could_be_label and side in labels.to_flat_index())  # type: ignore[union-attr]


def _objects(side: Any, n: int, labels: Labels) -> Array:
    members = list(side) if _is_group(side, labels) else [side]
    if not members:
        raise InputError("A scenario's key has an empty group. Name at least one label on each side.")
    return np.array([position_of(member, "A name in the scenario", n, labels) for member in members])


def _values(value: Any, key: Any, rows: Array, columns: Array, labels: Labels) -> Array:
    name, table = f"The value of {key_name(key)}", unwrapped(value)
    if isinstance(value, bool | str) or value is None:
        raise InputError(f"{name} must be a number, not {value!r}.")
    values = as_real(table, name)
    if values.ndim == 2 and labels is not None:
        for axis, (found, wanted) in enumerate(zip(axes_of(table), (rows, columns), strict=True)):
            values = aligned(
                values, found, labels[wanted], f"The labels of {key_name(key)}", axis=axis, allow_others=True
            )
    if values.ndim and values.shape != (len(rows), len(columns)):
        raise InputError(f"{name} has shape {values.shape}. Give one number, or {len(rows)} by {len(columns)} of them.")
    return np.broadcast_to(values, (len(rows), len(columns)))
