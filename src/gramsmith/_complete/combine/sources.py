"""The kernels to combine: checked, valid, and placed among all the objects."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from gramsmith._errors import InputError, warn
from gramsmith._inputs import as_symmetric, entry_name, first_entry, list_names, unwrapped
from gramsmith._inputs.labels import find_labels, is_default_index
from gramsmith._numerics.linalg import cholesky, eigh, gram, norm
from gramsmith._types import Array, Index, Labels, MatrixLike

_ROUND_OFF = 1e-10  # of the mean diagonal entry
_WORTH_A_WARNING = 1e-3  # relative change; a file's rounding does less
_FEW_SHARED = 5


@dataclass(frozen=True, eq=False)
class Source:
    name: Hashable
    values: Array
    objects: Array  # its rows' positions among all objects

    def without(self, hidden: Array) -> "Source":
        kept = np.delete(np.arange(len(self.objects)), hidden)
        return Source(self.name, self.values[np.ix_(kept, kept)], self.objects[kept])


def named(kernels: Iterable[MatrixLike] | Mapping[Hashable, MatrixLike]) -> dict[Hashable, MatrixLike]:
    if (
        len(getattr(unwrapped(kernels), "shape", ())) == 2
        or not isinstance(kernels, Iterable)
        or isinstance(kernels, str)
    ):
        raise InputError("kernels must be a list of matrices, or a dict from names to matrices. Pass [K1, K2].")
    found: dict[Hashable, Any] = dict(kernels.items() if isinstance(kernels, Mapping) else enumerate(kernels))
    if not found:
        raise InputError("kernels is empty. Pass at least one matrix.")
    return found


def as_sources(kernels: Mapping[Hashable, MatrixLike], symmetrize: str | None) -> tuple[list[Source], Labels, int]:
    """The sources; and the labels and the number of all their objects, in the order in which they first occur."""
    read = {name: as_symmetric(K, f"kernels[{name!r}]", symmetrize) for name, K in kernels.items()}
    sizes = {len(values) for values, _ in read.values()}
    unlabelled = [name for name, (_, own) in read.items() if own is None]
    are_numbered = all(own is None or is_default_index(own) for _, own in read.values())
    if (unlabelled and not are_numbered) or (are_numbered and len(sizes) > 1 and unlabelled):
        raise InputError(
            f"kernels[{unlabelled[0]!r}] has no labels, so nothing says which objects it covers. Pass DataFrames, or "
            "arrays of one size in which an absent object's row and column are NaN."
        )
    if are_numbered and len(sizes) > 1:
        warn(
            "The kernels are only numbered from 0, so equal numbers are taken to be the same object. Label them if not."
        )
    labels, sources = None, []
    for name, (values, own) in read.items():
        places = np.arange(len(values))
        if own is not None and not unlabelled:
            labels, places = joined(labels, own)
        present = _present(values, f"kernels[{name!r}]", own)
        sources.append(Source(name, valid(values[np.ix_(present, present)], f"kernels[{name!r}]"), places[present]))
    return sources, labels, max(sizes) if labels is None else len(labels)


def joined(labels: Labels, more: Index) -> tuple[Index, Array]:
    """The labels with those that they lack, and where each of `more` then stands."""
    if labels is None:
        return more, np.arange(len(more))
    places = find_labels(more, labels)
    labels = labels.append(more[places < 0]) if (places < 0).any() else labels
    places[places < 0] = np.arange(len(labels) - np.count_nonzero(places < 0), len(labels))
    return labels, places


def _present(values: Array, name: str, labels: Labels) -> Array:
    gaps = np.isnan(values)
    is_present = (~gaps).sum(axis=1) > (~gaps.diagonal() & (len(values) > 1))
    if (stray := gaps & is_present & is_present[:, None]).any():
        raise InputError(
            f"{name} is unknown at {entry_name(*first_entry(stray), labels)}, between two objects that it covers. "
            "Fill its gaps with `complete`, and pass that result."
        )
    if not (values.diagonal()[is_present] > 0).any():
        cause = "no positive diagonal entry" if is_present.any() else "no known pair"
        raise InputError(f"{name} has {cause}. If it holds distances, pass complete(D, distances=True) in its place.")
    return np.flatnonzero(is_present)


def valid(values: Array, name: str | None) -> Array:
    """Without its negative eigenvalues, and with a warning if it has a `name` and that matters."""
    if cholesky(values, shift=_ROUND_OFF * np.abs(values.diagonal()).mean()) is not None:
        return values
    eigenvalues, vectors = eigh(values)
    if (change := norm(np.minimum(eigenvalues, 0)) / norm(eigenvalues)) > _WORTH_A_WARNING and name is not None:
        warn(
            f"{name} is not a valid kernel: its least eigenvalue is {eigenvalues[0]:.3g}. The negative ones are "
            f"dropped, which changes it by {change:.1%}. To choose the repair, pass a result of nearest_psd."
        )
    return gram(vectors * np.sqrt(np.maximum(eigenvalues, 0.0)))


def coverage(sources: list[Source], n: int) -> Array:
    """How many sources have each object."""
    return np.bincount(np.concatenate([source.objects for source in sources]), minlength=n)


def require_linked(sources: list[Source], n: int, labels: Labels) -> None:
    """Without a proxy, only shared objects say how one source's objects relate to another's."""
    if len(absent := np.flatnonzero(coverage(sources, n) == 0)):
        names = list_names(absent if labels is None else labels[absent])
        raise InputError(f"No kernel covers {names}. Leave such objects out, or pass a proxy that places them.")
    members = np.array([np.bincount(source.objects, minlength=n) for source in sources])
    shared = members @ members.T
    for least in (1, _FEW_SHARED):
        count, groups = connected_components(sparse.csr_array(shared >= least), directed=False)
        if count > 1:
            sides = [
                list_names(s.name for s, g in zip(sources, groups == groups[0], strict=True) if g == own)
                for own in (1, 0)
            ]
            if least == 1:
                raise InputError(
                    f"The kernels {sides[0]} share no object with {sides[1]}, so nothing relates the two sets. Check "
                    "that they spell their labels alike, or pass a proxy, such as a pedigree, that links them."
                )
            if (shared < np.minimum.outer(shared.diagonal(), shared.diagonal())).any():
                warn(
                    f"The kernels {sides[0]} share fewer than {least} objects with any of {sides[1]}, so the entries "
                    "between the two sets are little more than guesses. A proxy that covers both would help."
                )
