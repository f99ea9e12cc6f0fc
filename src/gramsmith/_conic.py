"""A program in standard form, solved by Clarabel and judged by our own residuals.

Clarabel judges a program that it has rescaled and may have decomposed, by norms in which one large entry hides the
rest. So its status is only a hint here, and where its answer fails our checks it is asked again in other ways.
"""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from gramsmith._errors import import_extra
from gramsmith._memory import require_memory
from gramsmith._numerics import linalg
from gramsmith._results import Status
from gramsmith._standard_form import StandardForm
from gramsmith._types import Array, Sparse

_SLACK = 10  # Clarabel holds each residual to tol, and we add up the effects of them all
_TIGHTENING = 1e-3
_NEGLIGIBLE_VALUE = 1e-2  # of the objective's unit: an optimum of zero has no relative error
_DECOMPOSED_FROM = 30  # rows in a block. Below it the chordal decomposition saves little, and it is the frailest part.
_LIMITS = {"MaxIterations": Status.MAX_ITER, "MaxTime": Status.MAX_TIME}


class Units(NamedTuple):
    entries: Array
    equations: Array
    objective: float


class Answer(NamedTuple):
    status: Status
    x: Array
    y: Array
    error: float  # the largest relative one, of the equations, the cone and the value


@dataclass(frozen=True)
class Conic:
    """Minimise c'x subject to A x = b, where x lists the blocks of a semidefinite X as `form` does."""

    form: StandardForm
    A: Sparse
    b: Array
    c: Array

    def solve(self, tol: float, max_iter: int, max_time: float) -> Answer:
        dense = sum((n * (n + 1) // 2) ** 2 for n in self.form.sizes if n > 0)
        require_memory(64.0 * dense, "Clarabel's linear system", "Use a smaller program, or nearest_psd.")
        deadline, units = time.monotonic() + max_time, Units(*self.form.units(self.c))
        best = Answer(Status.STALLED, np.full(len(self.c), np.nan), np.full(len(self.b), np.nan), math.inf)
        for scaling, its_tol, settings in self._attempts(units, tol):
            settings |= {"max_iter": max_iter, "time_limit": max(0.0, deadline - time.monotonic())}
            if (found := self._ask_clarabel(scaling, its_tol, settings)) is None:
                continue
            hint, x, y = found
            if (error := self._error(x, y, units)) <= _SLACK * tol:
                return Answer(Status.OPTIMAL, x, y, error)
            if "PrimalInfeasible" in hint and self._is_descent_ray(x, units, tol):
                # It proves nothing without a feasible point.
                feasibility = replace(self, c=np.zeros_like(self.c))
                point = feasibility.solve(tol, max_iter, max(0.0, deadline - time.monotonic()))
                return point._replace(status=Status.UNBOUNDED) if point.status == Status.OPTIMAL else point
            if "DualInfeasible" in hint and self._is_separating(y, units, tol):
                return Answer(Status.INFEASIBLE, x, y, 0.0)
            if error < best.error:
                best = Answer(Status.STALLED, x, y, error)
            if hint in _LIMITS:
                return best._replace(status=_LIMITS[hint])
        return best

    def _attempts(self, units: Units, tol: float) -> Iterator[tuple[Units, float, dict[str, object]]]:
        whole = {"chordal_decomposition_enable": False}
        if max(self.form.sizes) >= _DECOMPOSED_FROM:
            yield units, tol, {"chordal_decomposition_merge_method": "parent_child"}  # the default one can panic
        as_stated = Units(np.ones_like(units.entries), np.ones_like(units.equations), 1.0)
        for scaling in units, as_stated:
            yield scaling, tol, dict[str, object](whole)
            yield scaling, tol * _TIGHTENING, whole | {"static_regularization_constant": 1e-8 * _TIGHTENING}

    def _ask_clarabel(self, units: Units, tol: float, changes: dict[str, object]) -> tuple[str, Array, Array] | None:
        """Its status, x and y, or None if it breaks down."""
        clarabel = import_extra("clarabel", "sdp", "Solving a semidefinite program")
        settings = clarabel.DefaultSettings()
        tolerances = dict.fromkeys(("tol_gap_abs", "tol_gap_rel", "tol_feas"), tol)
        for name, value in {"verbose": False, **tolerances, **changes}.items():
            setattr(settings, name, value)
        cones = [clarabel.PSDTriangleConeT(n) if n > 0 else clarabel.NonnegativeConeT(-n) for n in self.form.sizes]
        # Its form is the dual of ours: maximise b'y with C - sum y_k A_k in the cone. Its multiplier is X, with the
        # entries off the diagonal times sqrt(2). Its tolerances are absolute below one, hence the units.
        entry_units, m = units.entries / np.sqrt(self._copies), len(self.b)
        A = sparse.csc_matrix(self.A.multiply(entry_units).multiply(1 / units.equations[:, None]).T)
        b, c = self.b / units.equations, self.c * entry_units / units.objective
        try:
            found: Any = clarabel.DefaultSolver(sparse.csc_matrix((m, m)), -b, A, c, cones, settings).solve()
        except BaseException as error:
            if type(error).__name__ != "PanicException":  # Rust's, which has no importable name and is no Exception
                raise
            return None
        x, y = np.array(found.z) * entry_units, np.array(found.x) * units.objective / units.equations
        return (str(found.status), x, y) if np.isfinite(x).all() and np.isfinite(y).all() else None

    @property
    def _copies(self) -> Array:
        """How often each entry stands in its block."""
        return np.where(self.form.rows == self.form.columns, 1.0, 2.0)

    def _negative_part(self, entries: Array) -> Array:
        """What must be added to the blocks to bring them into the cone."""
        parts = []
        for block in self.form.blocks(entries):
            if block.ndim == 1:
                parts.append(np.maximum(-block, 0.0))
            else:
                values, vectors = linalg.eigh(block)
                parts.append(((vectors * np.maximum(-values, 0.0)) @ vectors.T)[np.tril_indices(len(block))])
        return np.concatenate(parts)

    def _error(self, x: Array, y: Array, units: Units) -> float:
        """Each residual beside the terms that make it up, and their effect on the value beside that value."""
        residual, slack = self.b - self.A @ x, self.c - self.A.T @ y
        x_lack = self._negative_part(x / units.entries) * units.entries
        slack_lack = self._negative_part(slack * units.entries / self._copies) * self._copies / units.entries
        equation_terms = abs(self.A) @ np.abs(x) + np.abs(self.b) + units.equations
        slack_terms = (abs(self.A.T) @ np.abs(y) + np.abs(self.c)) * units.entries
        errors = [
            np.max(np.abs(residual) / equation_terms, initial=0.0),
            np.max(np.abs(x_lack) / units.entries) / max(1.0, np.max(np.abs(x) / units.entries)),
        ]
        if self.c.any():  # else any feasible point is optimal
            value = float(self.c @ x)
            doubt = abs(value - self.b @ y) + abs(y @ residual) + abs(x @ slack_lack) + abs(slack @ x_lack)
            errors.append(np.max(np.abs(slack_lack) * units.entries) / max(units.objective, slack_terms.max()))
            errors.append(doubt / max(abs(value), _NEGLIGIBLE_VALUE * units.objective))
        return float(np.max(errors))

    def _is_descent_ray(self, x: Array, units: Units, tol: float) -> bool:
        """Whether x is in the cone, with A x = 0 and c'x < 0, once what is left of A x has been projected away."""
        from scipy.sparse.linalg import lsqr

        A, ray = self.A.multiply(units.entries).multiply(1 / units.equations[:, None]).tocsr(), x / units.entries
        for candidate in ray, ray - lsqr(A, A @ ray, atol=1e-14, btol=1e-14)[0] if len(self.b) else ray:
            inside = candidate + self._negative_part(candidate)
            descent = -(self.c * units.entries / units.objective) @ inside
            if np.max(np.abs(A @ inside), initial=0.0) < _SLACK * tol * descent:
                return True
        return False

    def _is_separating(self, y: Array, units: Units, tol: float) -> bool:
        """Whether b'y > 0 with -sum y_k A_k in the cone, which no feasible X would allow."""
        lack = self._negative_part(-(self.A.T @ y) * units.entries / self._copies)
        return bool(np.max(np.abs(lack)) < _SLACK * tol * (self.b @ y))
