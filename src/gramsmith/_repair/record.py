"""A repair's problem and proof as the sheets of a workbook, and the way back, so that the record verifies itself."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gramsmith._display import Table
from gramsmith._inputs import label_of, with_labels
from gramsmith._repair.problem.definition import Problem
from gramsmith._repair.problem.options import RepairOptions
from gramsmith._repair.proof.certificate import Certificate
from gramsmith._repair.proof.verification import Verification, recheck
from gramsmith._schema import stored
from gramsmith._types import Array, Labels, MatrixLike, Sparse

# What each sheet holds, for the reader of a record.
MEANINGS = {
    "Scenario": "The values that the scenario asks for. They replace the original's before the distance is measured.",
    "Fixed": "The values at which entries were held. An empty cell was free.",
    "Weights": "What multiplies each change, with any standardisation included. An unknown entry has weight 0.",
    "Lower": "The lower bounds. An empty cell has none.",
    "Upper": "The upper bounds. An empty cell has none.",
    "Constraints": "What each linear constraint must sum to, and its multipliers in the proof.",
    "Coefficients": "What multiplies each entry in those sums.",
    "Exposures": "The portfolio, e, whose variance is e'Xe.",
    "End": "The variance that the result attains, and the bound that the certificate proves no valid matrix to reach.",
    "Certificate": "The dual matrix, which proves the bound, or that no valid matrix exists.",
    "Face": "The part of the proof which shows that the constraints force a singular matrix.",
    "Unrounded": "The solution before it was rounded.",
    "Rounding": "How far the eigenvalue floor was raised, so that rounding left the matrix valid.",
}
_OF_THE_PROBLEM = ("unit_diagonal", "min_eigenvalue", "decimals", "tol")  # the sheets hold the effect of the others


@stored("weights", "fixed", "fixed_values", "lower", "upper", "operator", "values")
@dataclass(frozen=True, eq=False)
class Terms:
    """The weights and constraints of a problem, held in little memory. None means that there are none."""

    weights: Array | None  # a vector w means w w'; None is 1 for each known entry
    fixed: Array  # flat positions, on and above the diagonal
    fixed_values: Array
    lower: Array | None
    upper: Array | None
    operator: Sparse | None  # of the `Equalities`
    values: Array | None

    @classmethod
    def of(cls, problem: Problem) -> "Terms":
        box, W, equalities = problem.box, problem.row_weights, problem.equalities
        if W is None:
            W = None if problem.unknown is not None and (problem.weights == ~problem.unknown).all() else problem.weights
        elif (W == 1).all():
            W = None
        held = box.lower == box.upper
        places = np.flatnonzero(held if box.is_diagonal else np.triu(held))
        lower, upper = (None if (held | np.isinf(side)).all() else side for side in (box.lower, box.upper))
        return cls(
            W, places * (problem.n + 1 if box.is_diagonal else 1), box.lower.ravel()[places], lower, upper,
            *((None, None) if equalities is None else (equalities.operator, equalities.values)),
        )  # fmt: skip


def proof_sheets(terms: Terms, certificate: Certificate, labels: Labels) -> dict[str, Array | Table]:
    n, face = len(certificate.dual), certificate.face
    fixed = np.full((n, n), np.nan)
    fixed.flat[terms.fixed] = fixed.T.flat[terms.fixed] = terms.fixed_values
    sheets: dict[str, Array | Table] = {"Fixed": fixed} if len(terms.fixed) else {}
    if terms.weights is not None:
        sheets["Weights"] = np.outer(terms.weights, terms.weights) if terms.weights.ndim == 1 else terms.weights
    for name, bound in (("Lower", terms.lower), ("Upper", terms.upper)):
        if bound is not None:
            bound = np.where(np.eye(n, dtype=bool), bound, np.nan) if bound.ndim == 1 else bound
            sheets[name] = np.where(np.isfinite(bound) & np.isnan(fixed), bound, np.nan)
    if terms.operator is not None and terms.values is not None:
        multipliers = [proof.multipliers for proof in (certificate, face) if proof is not None]
        columns = ("constraint", "sum", "multiplier", "multiplier of the face")[: 2 + len(multipliers)]
        sheets["Constraints"] = Table(
            "", columns, list(zip(range(len(terms.values)), terms.values, *multipliers, strict=True))
        )
        entries = terms.operator.tocoo()
        rows = [
            (label_of(i, labels), label_of(j, labels), k, value, i, j)
            for k, i, j, value in zip(entries.row, *np.divmod(entries.col, n), entries.data, strict=True)
        ]
        columns = ("row", "column", "constraint", "coefficient", "row from 0", "column from 0")
        sheets["Coefficients"] = Table("", columns, rows, n_labels=2)
    sheets["Certificate"] = certificate.dual
    if face is not None:
        sheets["Face"] = face.dual
    if certificate.unrounded is not None:
        sheets |= {"Unrounded": certificate.unrounded, "Rounding": Table("", ("lift",), [(certificate.lift,)])}
    return sheets


class Claim(NamedTuple):
    """The arguments of `recheck`. Without a matrix the claim is that none exists."""

    original: MatrixLike
    matrix: Array | None
    certificate: Certificate | None
    options: RepairOptions
    words: str = ""  # what it says, if not that the matrix is the nearest

    def verdict(self) -> Verification:
        if self.matrix is None and np.greater(self.options.lower, self.options.upper).any():  # type: ignore[arg-type]
            return Verification(True, True, [], np.inf, np.inf)  # a value is held outside its own bounds
        return recheck(*self[:4])


def restated(
    matrices: Mapping[str, Array],
    tables: Mapping[str, Sequence[Sequence[Any]]],
    settings: Mapping[str, Any],
    labels: Labels,
) -> list[Claim]:
    """What the sheets claim. A table comes without its heading."""
    A = matrices["Original"]
    n, none = len(A), np.full(A.shape, np.nan)
    asked, fixed = matrices.get("Scenario", none), matrices.get("Fixed", none)
    lower = np.fmax(fixed, matrices.get("Lower", none))
    upper = np.fmin(fixed, matrices.get("Upper", none))
    # A scenario is held whatever the sheet of fixed values says, so that the two cannot disagree unnoticed.
    lower, upper = np.fmax(lower, asked), np.fmin(upper, asked)
    options = RepairOptions(
        weights=matrices.get("Weights"), lower=lower, upper=upper,
        **{name: settings[name] for name in _OF_THE_PROBLEM if settings.get(name) is not None},
    )  # fmt: skip
    sums = np.array(tables.get("Constraints", np.zeros((0, 4))), dtype=float)
    if len(sums):
        k, values, i, j = np.array([row[2:] for row in tables["Coefficients"]], dtype=float).reshape(-1, 4).T
        operator = sparse.csr_array((values, (k.astype(int), (i * n + j).astype(int))), (len(sums), n * n))
        options = replace(options, constraints=[(operator[[c]].reshape(n, n), b) for c, b in enumerate(sums[:, 1])])
    face = Certificate(matrices["Face"], sums[:, 3].copy()) if "Face" in matrices else None
    lift = float(tables["Rounding"][0][0]) if "Rounding" in tables else 0.0
    certificate = Certificate(matrices["Certificate"], sums[:, 2].copy(), face, matrices.get("Unrounded"), lift)
    A = with_labels(np.where(np.isnan(asked), A, asked), labels)
    if "End" not in tables:
        return [Claim(A, matrices.get("Result"), certificate, options, "" if "Result" in matrices else "impossible")]
    exposures, (variance, bound, side) = np.array([row[1] for row in tables["Exposures"]], float), tables["End"][0]
    attained, beyond = (
        replace(options, constraints=[*(options.constraints or ()), (np.outer(exposures, exposures), value)])
        for value in (variance, bound)
    )
    face = face and replace(face, multipliers=np.append(face.multipliers, 0.0))
    certificate = replace(certificate, multipliers=np.append(certificate.multipliers, float(side)), face=face)
    return [
        Claim(A, matrices["Result"], None, attained, f"a valid matrix gives {variance:.8g}"),
        Claim(A, None, certificate, beyond, f"none gives {bound:.8g} or {'more' if side > 0 else 'less'}"),
    ]
