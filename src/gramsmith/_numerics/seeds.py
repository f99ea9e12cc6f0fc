"""What a `random_state` means."""

import secrets

import numpy as np

from gramsmith._errors import InputError
from gramsmith._types import RandomState


def as_generator(random_state: RandomState) -> np.random.Generator:
    """A seed starts a new generator. A generator is used as it is, and so moves on."""
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31)
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError):
        raise InputError(
            f"random_state must be a whole number of at least 0, a NumPy generator or None, not {random_state!r}."
        ) from None


def as_seed(random_state: RandomState) -> int:
    """One number, for work that draws several streams from it or must be able to resume."""
    if random_state is None:
        return secrets.randbits(32)
    source = random_state if isinstance(random_state, np.random.RandomState) else as_generator(random_state)
    return int(random_state) if isinstance(random_state, int | np.integer) else int.from_bytes(source.bytes(4))
