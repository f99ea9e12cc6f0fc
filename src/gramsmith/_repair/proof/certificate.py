"""Lower bounds on the distance, and proofs of infeasibility, by weak duality.

For a semidefinite S and any y, put G = S + sum_k y_k M_k. Every feasible X has <S, X - floor I> >= 0, so

    1/2 ||W o (X - A)||^2  >=  min over the box of (1/2 ||W o (X - A)||^2 - <G, X>)  +  floor tr S  +  y'b,

and the minimum is taken entry by entry. With W = 0, a positive right-hand side shows that no X is feasible.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from gramsmith._numerics import linalg
from gramsmith._numerics.definite import is_definite, is_thin_product
from gramsmith._numerics.linalg import EPS, diagonal_of
from gramsmith._repair.problem.definition import Problem, round_off, row_blocks
from gramsmith._repair.problem.scaling import Scaling
from gramsmith._schema import Key, Stored, stored
from gramsmith._types import Array

# A direction counts as forced to zero only if it holds this share of the proof's largest eigenvalue, since the
# proof's round-off is divided by that share.
_FORCED_SHARE = 1e-3
_FORCED_VARIANCE = 1e-7  # or if the proof, at its worst, leaves it less than this on the correlation scale
_CANCELLED = 1e-10  # a proof of infeasibility trusts the equalities' numbers to this share, and no further
_FADED = 1e-100  # of the largest row of a dual


@stored("dual", "multipliers", "unrounded", "lift", face=Key(holds=()))
@dataclass(frozen=True, eq=False, repr=False)
class Certificate(Stored):
    """The evidence that `verify` rechecks. Its rows are in the order of the input's rows.

    Attributes
    ----------
    dual : (n, n) array
        G = S + sum_k y_k M_k, where S is positive semidefinite.
    multipliers : (k,) array
        y, one for each of the `constraints`.
    face : Certificate or None
        Where the constraints force a singular matrix, the proof of that: its S is orthogonal to every feasible
        X - floor I. This certificate's own S then needs to be semidefinite only on the remaining directions.
    unrounded : (n, n) array or None
        With `decimals`, the solution before it was rounded. The result is its rounding, or nearer to the input.
    lift : float
        With `decimals`, how far the eigenvalue floor was raised so that rounding kept the matrix valid.
    """

    _kind = "certificate"

    dual: Array
    multipliers: Array
    face: "Certificate | None" = None
    unrounded: Array | None = None
    lift: float = 0.0

    def __repr__(self) -> str:
        return f"<Certificate: dual of shape {np.shape(self.dual)}, {np.size(self.multipliers)} multipliers>"


class InvalidCertificate(Exception):
    """The certificate proves nothing; the message says why."""


def empty_certificate(problem: Problem) -> Certificate:
    """The proof that no distance is below that of the nearest matrix in the box."""
    return Certificate(np.zeros((problem.n, problem.n)), np.zeros(len(problem.equalities or ())))


def unscaled(certificate: Certificate, scaling: Scaling) -> Certificate:
    """A certificate of the scaled problem, in the units of the one that it was made from."""
    G, y = scaling.unscale_dual(certificate.dual, certificate.multipliers)
    return replace(certificate, dual=G, multipliers=y)


def is_semidefinite(S: Array, allowance: Array) -> bool:
    """Whether S + diag(allowance) is positive semidefinite, its zero rows apart."""
    positive = S.diagonal() + allowance > 0
    if np.count_nonzero(positive) < len(S):
        if S[~positive].any():
            return False
        S, allowance = S[np.ix_(positive, positive)], allowance[positive]
    return is_definite(S, allowance)


def slack_of(problem: Problem, certificate: Certificate) -> Array:
    """The matrix S."""
    if problem.equalities is None:
        return certificate.dual
    return np.asarray(certificate.dual - problem.equalities.adjoint(certificate.multipliers))


def certify(problem: Problem, slack: Array, multipliers: Array | None, variances: Array) -> Certificate:
    """Make a certificate of a solver's nearly feasible dual, whose `slack` is semidefinite (off the null space).

    G is cut to zero where it pulls an unweighted entry towards infinity, or towards a bound that a matrix with these
    `variances` cannot touch. The diagonal then rises until S is semidefinite again.
    """
    y = np.zeros(len(problem.equalities or ())) if multipliers is None else np.asarray(multipliers, np.float64)
    G = np.asarray(slack, np.float64)
    if problem.equalities is not None:
        G = G + problem.equalities.adjoint(y)
    if problem.unknown is not None:
        lower, upper = problem.box.dense()
        unbounded = np.where(G > 0, upper, -lower) > 2 * np.outer(*[np.sqrt(np.abs(variances))] * 2)
        G = np.where(unbounded & problem.unknown, 0.0, G)
    elif problem.equalities is None and problem.null_space is None:
        # Eigenvectors of a sparse matrix decay so far that a square may underflow while the rest of its row does not.
        kept = G.diagonal() >= _FADED * G.diagonal().max()
        return Certificate(G if kept.all() else G * np.outer(kept, kept), y)
    certificate = Certificate(G if G is not slack else G.copy(), y)
    S = slack_of(problem, certificate)
    involved = np.flatnonzero(S.any(axis=0) | G.any(axis=0) | (problem.null_space is not None))
    if len(involved):
        spectrum = linalg.eigvalsh(off_null_space(S, problem.null_space)[np.ix_(involved, involved)])
        noise = 16 * EPS * max(np.abs(spectrum).max(), np.abs(G).max())
        diagonal_of(certificate.dual)[involved] += max(0.0, noise - spectrum[0])
    return certificate


def off_null_space(S: Array, null_space: Array | None) -> Array:
    """P S P, where P projects out the orthonormal columns of `null_space`."""
    if null_space is None:
        return S
    SN = linalg.matmul(S, null_space)
    half = SN - linalg.matmul(null_space, linalg.matmul(null_space.T, SN)) / 2
    return np.asarray(S - linalg.symmetric_product(half, null_space))


@np.errstate(all="ignore")  # a forged dual may overflow, and a value that is not finite proves nothing
def dual_value(problem: Problem, certificate: Certificate, unit: float = 1.0, *, weighted: bool = True) -> float:
    """The right-hand side above, less its own round-off, in units of `unit` squared. It trusts that S is valid."""
    G, y = certificate.dual, certificate.multipliers
    value = size = 0.0
    minimiser_diagonal, is_even = np.empty(problem.n), weighted and problem.is_unweighted
    for rows in row_blocks(problem.n):
        g, a, w = G[rows], problem.target[rows], problem.weights[rows] if weighted else 0.0
        x = a + g if is_even else a + g / w / w
        if problem.row_weights is None or not weighted:
            np.copyto(x, a, where=g == 0)
        on_diagonal = diagonal_of(x[:, rows])
        if problem.box.is_diagonal:
            np.minimum(np.maximum(on_diagonal, problem.box.lower[rows]), problem.box.upper[rows], out=on_diagonal)
        else:
            np.clip(x, *problem.box.dense(rows), out=x)
        if not linalg.is_finite(x):
            return -np.inf
        minimiser_diagonal[rows] = on_diagonal
        residual, product = (x - a) / unit if is_even else (x - a) * w / unit, (g / unit) * (x / unit)
        value += linalg.inner(residual, residual) / 2 - float(np.add.reduce(product, None))
        size += linalg.absolute_sum(product)
    slack_diagonal = G.diagonal()
    if problem.equalities is not None:
        slack_diagonal = slack_diagonal - problem.equalities.adjoint(y).diagonal()
        terms = (y / unit) * (problem.equalities.values / unit)
        value, size = value + terms.sum(), size + np.abs(terms).sum()
    slack_diagonal = slack_diagonal / unit
    if problem.floor:
        value += (problem.floor / unit) * slack_diagonal.sum()
        minimiser_diagonal = np.maximum(np.abs(minimiser_diagonal), problem.floor)
    # S passes as semidefinite when it is so to round-off, which is worth this much in the bound.
    tolerated = linalg.absolute_sum(slack_diagonal * (minimiser_diagonal / unit))
    value -= 4 * EPS * size + round_off(problem.n) * tolerated
    return float(value) if math.isfinite(value) else -np.inf


def lower_bounds(problem: Problem, certificate: Certificate) -> tuple[float, float]:
    """What the certificate proves of the distance: for the problem, and for its floor raised by `lift`.

    Raises `InvalidCertificate`.
    """
    _require_well_formed(problem, certificate)
    S = slack_of(problem, certificate)
    unit = problem.target_norm or float(np.max(problem.weights.diagonal() * problem.magnitudes)) or 1.0
    value = dual_value(problem, certificate, unit)
    if not math.isfinite(value):
        raise InvalidCertificate("The certificate's dual is not zero on an entry that is unknown and unbounded.")
    if certificate.face is None:
        _require_semidefinite(S)
    else:
        null_space, variance = _forced_directions(problem, certificate.face)
        root = np.sqrt(problem.magnitudes)
        balanced = S * np.outer(root / unit, root / unit)
        allowance = np.full(problem.n, round_off(problem.n) * np.abs(balanced).max())
        balanced_null_space = linalg.qr(null_space * root[:, None])[0]
        _require_semidefinite(off_null_space(balanced, balanced_null_space), allowance)
        # Data that is singular to round-off counts as singular. Any variance beyond that is charged for.
        excess = max(0.0, variance - round_off(problem.n) * null_space.shape[1] / _FORCED_SHARE)
        value -= allowance.sum() + _leak(balanced, balanced_null_space, excess)
        S = off_null_space(S, null_space)
    lifted = value + (certificate.lift / unit) * (S.trace() / unit) if certificate.lift else value
    return unit * math.sqrt(2 * max(value, 0.0)), unit * math.sqrt(2 * max(lifted, 0.0))


def require_infeasibility(problem: Problem, certificate: Certificate) -> None:
    """Raise `InvalidCertificate` unless it proves that no matrix meets the constraints."""
    _require_well_formed(problem, certificate)
    if (problem.box.lower > problem.box.upper).any():
        return
    S, root = slack_of(problem, certificate), np.sqrt(problem.magnitudes)
    allowance, margin = round_off(problem.n) * np.abs(S.diagonal()), 0.0
    if (equalities := problem.equalities) is not None and certificate.multipliers.any():
        # Where the M_k must cancel, S is left with their round-off, which a dominant diagonal outweighs.
        y = np.abs(certificate.multipliers)
        noise = _CANCELLED * np.asarray(abs(equalities.operator).T @ y).reshape(S.shape)
        allowance += noise.diagonal() + 2 * linalg.matmul(np.where(np.abs(S) <= noise, np.abs(S), 0.0), root) / root
        margin = 3 * _CANCELLED * float(y @ equalities.sizes(problem.magnitudes))
    if certificate.face is None:
        _require_semidefinite(S, allowance)
    else:
        balanced = S * np.outer(root, root)
        null_space, variance = _forced_directions(problem, certificate.face)
        null_space = linalg.qr(null_space * root[:, None])[0]
        allowance = np.full(problem.n, (allowance * root**2).max() + _CANCELLED * linalg.norm(balanced))
        _require_semidefinite(off_null_space(balanced, null_space), allowance)
        margin += allowance.sum() + _leak(balanced, null_space, variance)
    if not dual_value(problem, certificate, weighted=False) > margin:
        raise InvalidCertificate("The certificate does not show that the constraints contradict each other.")


def _leak(S: Array, null_space: Array, variance: float) -> float:
    """How negative <S, X> can be if X keeps this variance on the null space, and so covariances of its root."""
    return 2 * float(np.sqrt(variance * len(S))) * linalg.norm(linalg.matmul(S, null_space))


def forced_null_space(problem: Problem, face: Certificate) -> Array:
    """Orthonormal vectors that, by this proof, every feasible X - floor I maps to zero. Raises `InvalidCertificate`."""
    return _forced_directions(problem, face)[0]


def _forced_directions(problem: Problem, face: Certificate) -> tuple[Array, float]:
    """The forced null space, and the most variance that the proof's round-off leaves it, on the correlation scale."""
    _require_well_formed(problem, face)
    S, caps = slack_of(problem, face), problem.box.diagonal()[1]
    root = np.sqrt(np.maximum(problem.magnitudes, np.where(np.isfinite(caps) & (face.dual.diagonal() > 0), caps, 0.0)))
    _require_semidefinite(S)
    rows = np.flatnonzero(S.diagonal())
    values, vectors = linalg.eigh(S[np.ix_(rows, rows)] * np.outer(root[rows], root[rows]))
    noise, shortfall = round_off(problem.n) * values.sum(), -dual_value(problem, face, weighted=False)
    if not (noise > 0 and shortfall <= 3 * noise):
        raise InvalidCertificate("The certificate does not show that the constraints force a singular matrix.")
    forced = values > min(_FORCED_SHARE * values[-1], max(noise, shortfall) / _FORCED_VARIANCE)
    null_space = np.zeros((problem.n, np.count_nonzero(forced)))
    null_space[rows] = linalg.qr(vectors[:, forced] / root[rows, None])[0]
    return null_space, float(max(noise, shortfall) / values[forced][0])


def _require_semidefinite(S: Array, allowance: Array | None = None) -> None:
    if allowance is None and is_thin_product(S, round_off(len(S))):
        return
    if not is_semidefinite(S, round_off(len(S)) * np.abs(S.diagonal()) if allowance is None else allowance):
        raise InvalidCertificate("The certificate's dual matrix is not positive semidefinite.")


def _require_well_formed(problem: Problem, certificate: Certificate) -> None:
    shapes = {"dual": (problem.n, problem.n), "multipliers": (len(problem.equalities or ()),)}
    for name, shape in shapes.items():
        part = getattr(certificate, name, None)
        if not (isinstance(part, np.ndarray) and part.dtype == np.float64 and part.shape == shape):
            raise InvalidCertificate(f"The certificate is for another problem: its {name} must be {shape} floats.")
        if not linalg.is_finite(part):
            raise InvalidCertificate(f"The certificate's {name} is not finite.")
    if not linalg.is_symmetric(certificate.dual):
        raise InvalidCertificate("The certificate's dual matrix is not symmetric.")
