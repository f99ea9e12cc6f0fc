"""All that an approximation holds, and how it is stored without its kernel."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from gramsmith._budget.building import Built
from gramsmith._budget.evaluate.calls import Kernel
from gramsmith._budget.evaluate.evaluator import Failure, Source
from gramsmith._budget.evaluate.identity import kernel_name
from gramsmith._budget.evaluate.items import DIGEST_BYTES, Items, ItemsLike, as_items
from gramsmith._errors import InputError, warn
from gramsmith._kernels.evidence import Evidence
from gramsmith._kernels.factored import FactoredKernel
from gramsmith._results import details_of
from gramsmith._schema import Key, stored
from gramsmith._storage import is_storable
from gramsmith._types import Array, Labels

_NO_DIGEST = bytes(DIGEST_BYTES)


def _packed(digests: list[bytes | None]) -> Array:
    return np.frombuffer(b"".join(key or _NO_DIGEST for key in digests), dtype=np.uint8)


def _unpacked(digests: Array) -> list[bytes | None]:
    return [None if key == _NO_DIGEST else key for key in map(bytes, digests.reshape(-1, DIGEST_BYTES))]


@stored(
    "kernel_name", "inverse", "labels", "n_evaluations", "n_cached",
    inline={"built": Built},
    given=("kernel", "items"),
    batch="source.batch",
    batch_size=Key("source.batch_size", default=None),
    had_proxy=Key(default=False),
    digests=Key(write=_packed, read=_unpacked),
    anchors=Key(
        write=lambda held: held.objects if sparse.issparse(held.objects) or is_storable(held.objects) else None,
        read=as_items,
    ),
    failures=Key(
        write=lambda failures: [[part if is_storable(part) else str(part) for part in pair] for pair in failures],
        read=lambda failures: [Failure(*failure) for failure in failures],
    ),
)  # fmt: skip
@dataclass(eq=False)
class Approximated:
    built: Built
    source: Source
    kernel_name: str
    inverse: Array  # for each of the user's items, its place among the distinct ones
    labels: Labels
    digests: list[bytes | None]
    items: Items | None  # the distinct ones, where some have no digest and are known by being the same object
    anchors: Items | None
    n_evaluations: int
    n_cached: int
    failures: list[Failure]
    had_proxy: bool  # whether or not it was used

    @property
    def evidence(self) -> Evidence:
        completion = self.built.placer.completion
        return self.built.evidence if completion is None else details_of(completion).evidence

    @cached_property
    def kernel(self) -> FactoredKernel:
        return self.built.kernel.with_copies(self.inverse, self.labels)

    @classmethod
    def _restore(
        cls, kernel: Kernel | None, items: ItemsLike | None, batch: bool, batch_size: int | None, **parts: Any
    ) -> Self:
        source = Source(absent_kernel if kernel is None else kernel, batch, batch_size=batch_size)
        self = cls(source=source, items=None, **parts)
        firsts, anchors = np.unique(self.inverse, return_index=True)[1], self.built.placer.anchors
        if items is not None:
            held = _original_items(items, len(self.inverse), firsts, self.digests)
            self.items, self.anchors = held if None in self.digests else None, held.subset(anchors)
        if self.anchors is not None:
            self.anchors.labels = None if self.labels is None else self.labels[firsts[anchors]]
        if kernel is not None:
            _check_kernel(kernel, self.kernel_name)
        return self


def absent_kernel(first: object, second: object) -> None:
    """Stands for the kernel of a result that was loaded without it."""


def _check_kernel(kernel: Kernel, saved_name: str) -> None:
    if not callable(kernel):
        raise InputError(f"kernel must be a function of two items, not {kernel!r}.")
    if kernel_name(kernel).partition(":")[2] != saved_name.partition(":")[2]:
        warn(f"The result was made with the kernel {saved_name}, and is now given {kernel_name(kernel)}.")


def _original_items(items: ItemsLike, n: int, firsts: Array, digests: list[bytes | None]) -> Items:
    given = as_items(items)
    if len(given) != n:
        raise InputError(f"The result was made from {n:,} items, not {len(given):,}. Pass the same items, in order.")
    held = given.subset(firsts)
    for position, (saved, found) in enumerate(zip(digests, held.digests(required=False), strict=True)):
        if found is not None and found != saved:
            raise InputError(f"Item {firsts[position]} is not the one that was saved. Pass the same items, in order.")
    return held
