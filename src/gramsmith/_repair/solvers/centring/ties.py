"""Linear algebra on a face of the cone: whether it leaves ties, and whether known entries force it."""

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._numerics.conjugate_gradients import conjugate_gradients
from gramsmith._numerics.linalg import orthogonal_to
from gramsmith._repair.proof.certificate import off_null_space
from gramsmith._types import Array

_MAX_CG_STEPS = 150
_TIE_SIZE = 0.01  # a standard normal matrix has more than this along a given direction 99 times in 100
_STRESS_MARGIN = 1e-5  # of its norm: well above what the projection leaves unresolved


def _vanishing_part(D: Array, mask: Array, basis: Array, reduction: float, N: Array | None = None) -> Array:
    """The projection of D on the symmetric matrices on `mask` that map the orthonormal `basis` into the span of N."""
    basis = basis.astype(D.dtype)
    thin = 2 * basis.shape[1] < len(D)
    P = linalg.gram(basis)

    def apply(G: Array) -> Array:
        half = linalg.matmul(linalg.matmul(G, basis), basis.T) if thin else linalg.matmul(G, P)
        half = orthogonal_to(N, half)
        return np.asarray((half + half.T) * mask)

    return D - conjugate_gradients(apply, apply(D), 1.0, reduction, _MAX_CG_STEPS)


def has_ties(unknown: Array, null_space: Array) -> bool:
    """Whether the unknown entries can move while the matrix keeps this null space. Errs towards True."""
    n, k = null_space.shape
    if np.count_nonzero(unknown) / 2 > n * k:
        return True
    probe = linalg.mirror_lower(np.random.default_rng(0).standard_normal((n, n), dtype=np.float32)) * unknown
    return linalg.norm(_vanishing_part(probe, unknown, null_space, _TIE_SIZE / (4 * linalg.norm(probe)))) > _TIE_SIZE


def is_only_completion(known: Array, F: Array, stress: Array, null_space: Array | None) -> bool:
    """Whether F F' is the one semidefinite matrix with its known entries, given a guess at a dual that shows it.

    A semidefinite S on the known entries with S F = 0 is orthogonal to every completion. If it is definite off the
    range of F and the forced null space, all completions share that range, and only a linear system is left to check.
    """
    basis = linalg.qr(F)[0]
    S = off_null_space(_vanishing_part(stress * known, known, basis, 1e-10, null_space), null_space)
    size, P = linalg.norm(S), linalg.gram(basis if null_space is None else np.hstack([basis, null_space]))
    if size == 0 or linalg.norm(linalg.matmul(S, basis)) > _STRESS_MARGIN**2 * 100 * size:
        return False
    if linalg.cholesky(S + size * P, shift=-_STRESS_MARGIN * size / np.sqrt(len(S))) is None:
        return False
    return _determines(known, basis)


def _determines(known: Array, basis: Array) -> bool:
    """Whether the known entries of V R V' determine R."""

    def apply(R: Array) -> Array:
        image = linalg.matmul(linalg.matmul(basis, R), basis.T) * known
        return linalg.matmul(basis.T, linalg.matmul(image, basis))

    probe = linalg.mirror_lower(np.random.default_rng(0).standard_normal((basis.shape[1],) * 2))
    return linalg.norm(probe - conjugate_gradients(apply, apply(probe), 1.0, 1e-9, _MAX_CG_STEPS)) < _TIE_SIZE
