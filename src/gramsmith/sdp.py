"""Semidefinite programs in standard form, and the reductions to them in section 3 of Graepel (2002).

This module is for study and for exchange with other solvers. To repair or complete a matrix, `gramsmith.nearest_psd`
is far quicker than the general form.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gramsmith import _inputs
from gramsmith._conic import Conic
from gramsmith._errors import ConvergenceWarning, InputError, warn
from gramsmith._numerics import linalg
from gramsmith._repair.problem.definition import round_off
from gramsmith._repair.problem.options import Constraints, RepairOptions
from gramsmith._repair.problem.statement import state_problem
from gramsmith._results import Status
from gramsmith._standard_form import StandardForm, as_block, as_finite, as_list
from gramsmith._storage import atomic_path
from gramsmith._types import Array, MatrixLike, PathLike

__all__ = ["Program", "Solution", "from_completion", "from_lp", "from_qcqp"]

_Recover = Callable[[list[Array], float], tuple[Any, float]]  # from the blocks and <C, X> to `x` and `value`
_Quadratic = tuple[MatrixLike | None, MatrixLike, float]


@dataclass(frozen=True, eq=False)
class Solution:
    """What `Program.solve` found.

    Attributes
    ----------
    status : Status
        "optimal", "infeasible", "unbounded", or with a `ConvergenceWarning` "max_iter", "max_time" or "stalled".
    value : float
        The objective of the problem that was reduced: infinite if it is infeasible or unbounded.
    x : array, DataFrame or None
        The variable of that problem, or for a program given directly, `blocks`.
    blocks : list of arrays, or None
        The blocks of X. A diagonal block is a vector.
    multipliers : (m,) array or None
        The dual y, for which ``C - sum_k y_k A_k`` is semidefinite.
    """

    status: Status
    value: float
    x: Any
    blocks: list[Array] | None
    multipliers: Array | None


class Program:
    """Minimise ``<C, X>`` subject to ``<A_k, X> = b_k``, over positive semidefinite, block-diagonal X.

    Parameters
    ----------
    objective : sequence
        The blocks of C: square matrices, dense or sparse, of which the symmetric part counts. A vector stands for a
        diagonal block, which is to say non-negative variables.
    constraints : sequence of (blocks, b)
        The blocks of each A_k, in the same shapes. None is a block of zeros.

    Attributes
    ----------
    block_sizes : tuple of int
        Negative for a diagonal block, as in the SDPA format.
    n_constraints : int

    Examples
    --------
    The least eigenvalue of C is the least ``<C, X>`` with ``trace(X) = 1``.

    >>> from gramsmith.sdp import Program
    >>> round(Program([[[2, 1], [1, 2]]], [([[[1, 0], [0, 1]]], 1)]).solve().value, 6)
    1.0
    """

    def __init__(self, objective: Sequence[Any], constraints: Iterable[tuple[Sequence[Any], float]] = ()) -> None:
        blocks = [as_block(block, "The objective") for block in as_list(objective, "The objective")]
        form = StandardForm([block.shape[0] * (1 if block.ndim == 2 else -1) for block in blocks])
        c = form.flattened(blocks, "The objective").toarray().ravel()
        for k, pair in enumerate(constraints):
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise InputError(f"constraints must be a sequence of pairs (blocks, b), and item {k} is not a pair.")
            value = _inputs.check_number(pair[1], f"The value of constraint {k}")
            form.require(form.flattened(pair[0], f"Constraint {k}"), value)
        self._adopt(form, c, lambda blocks, value: (blocks, value))

    def _adopt(self, form: StandardForm, c: Array, recover: _Recover) -> "Program":
        self._form, self._c, self._recover = form, c, recover
        self._A, self._b = form.equations()
        self.block_sizes, self.n_constraints = tuple(form.sizes), len(self._b)
        return self

    def __repr__(self) -> str:
        return f"<Program: blocks of sizes {_inputs.list_names(self.block_sizes)}; {self.n_constraints:,} constraints>"

    def solve(self, *, tol: float = 1e-8, max_iter: int = 200, max_time: float | None = None) -> Solution:
        """Solve with Clarabel, which comes with the extra `sdp`, and check its answer against the program as stated.

        "optimal" means that the relative errors of the equations, the cones and the value are within ten times `tol`.
        An answer that fails is sought again with other settings. `max_iter` limits each try, and `max_time` them all.
        """
        max_iter, tol = _inputs.check_integer(max_iter, "max_iter", minimum=1), _inputs.check_positive(tol, "tol")
        seconds = np.inf if max_time is None else _inputs.check_number(max_time, "max_time", minimum=0)
        status, entries, multipliers, error = Conic(self._form, self._A, self._b, self._c).solve(tol, max_iter, seconds)
        if status in ("infeasible", "unbounded"):
            return Solution(status, np.inf if status == "infeasible" else -np.inf, None, None, None)
        if status != "optimal":
            found = f"a relative error of about {error:.1g}" if np.isfinite(error) else "no answer"
            remedy = "Raise tol, or restate the program" if status == "stalled" else f"Raise {status}"
            warn(f'The solve ended "{status}", with {found}. {remedy}.', ConvergenceWarning)
        blocks = self._form.blocks(entries)
        x, value = self._recover(blocks, float(self._c @ entries))
        return Solution(status, value, x, blocks, multipliers)

    def write_sdpa(self, path: PathLike) -> None:
        """Write the program in the sparse SDPA format (.dat-s), with every number exact.

        That format's dual is to maximise ``<F_0, Y>`` with ``<F_k, Y> = c_k``. So F_0 is -C, F_k is A_k, Y is X, and
        a solver of the file reports minus this program's ``<C, X>``.
        """
        form = self._form
        if not self.n_constraints:
            raise InputError("The SDPA format needs at least one constraint, and this program has none.")
        table = sparse.coo_array(sparse.vstack([sparse.csr_array(-self._c[None]), self._A]))
        table.eliminate_zeros()
        matrix, at = table.coords
        values = table.data / np.where(form.rows[at] == form.columns[at], 1, 2)
        columns = (matrix, form.owners[at] + 1, form.rows[at] + 1, form.columns[at] + 1, values)
        header = ([self.n_constraints], [len(form.sizes)], form.sizes, self._b.tolist())
        with atomic_path(path) as scratch, open(scratch, "w", encoding="ascii", newline="\n") as file:
            for lines in header, zip(*(column.tolist() for column in columns), strict=True):
                file.writelines(" ".join(map(repr, line)) + "\n" for line in lines)


def from_lp(c: MatrixLike, A: MatrixLike | None = None, b: MatrixLike | None = None) -> Program:
    """The linear program: minimise ``c'x`` subject to ``A x = b`` and ``x >= 0``. It is one diagonal block.

    Examples
    --------
    >>> from gramsmith.sdp import from_lp
    >>> from_lp([1, 2], [[1, 1]], [3]).solve().x.round(6).tolist()
    [3.0, 0.0]
    """
    costs = as_finite(c, "c", (None,))
    form = StandardForm([-len(costs)])
    form.require_linear(A, b, len(costs))
    return _program(form, costs, lambda blocks, value: (blocks[0], value))


def from_qcqp(
    objective: _Quadratic,
    constraints: Iterable[_Quadratic] = (),
    *,
    A: MatrixLike | None = None,
    b: MatrixLike | None = None,
) -> Program:
    """The convex program: minimise ``f_0(x)`` subject to ``f_i(x) <= 0``, ``A x = b`` and ``x >= 0``.

    Each f is a triple ``(Q, q, c)`` that means ``x'Qx - q'x - c``, with the paper's signs and a semidefinite Q (None
    for zero). With ``Q = R'R``, it becomes the block ``[[I, Rx], [x'R', q'x + c]]``, to whose corner the objective
    alone adds the variable t that is minimised.

    Examples
    --------
    >>> from gramsmith.sdp import from_qcqp
    >>> disc = ([[1, 0], [0, 1]], [0, 0], 2)
    >>> from_qcqp((None, [1, 1], 0), [disc]).solve().x.round(4).tolist()
    [1.0, 1.0]
    """
    functions = [_as_quadratic(objective, "The objective", None)]
    n = len(functions[0][1])
    functions += [_as_quadratic(triple, f"Constraint {k}", n) for k, triple in enumerate(constraints)]
    form = StandardForm([-n, *(len(R) + 1 for R, _, _ in functions)])
    form.require_linear(A, b, n)
    corners = [form.require_schur(k, form.widened(R)) for k, (R, _, _) in enumerate(functions, start=1)]
    excesses = [corner - form.widened(q[None]) for corner, (_, q, _) in zip(corners, functions, strict=True)]
    for excess, (_, _, c) in zip(excesses[1:], functions[1:], strict=True):
        form.require(excess, c)
    # The free t is eliminated: it is the objective's corner, less q'x + c.
    return _program(form, excesses[0].toarray().ravel(), lambda blocks, value: (blocks[0], value - functions[0][2]))


def from_completion(
    A: MatrixLike,
    *,
    unit_diagonal: bool = False,
    weights: MatrixLike | None = None,
    fixed: MatrixLike | None = None,
    lower: MatrixLike | None = None,
    upper: MatrixLike | None = None,
    constraints: Constraints | None = None,
    keep_diagonal: bool = False,
    standardize: bool = False,
    min_eigenvalue: float | None = None,
    symmetrize: str | None = None,
) -> Program:
    """The problem of `gramsmith.nearest_psd`, whose keywords these are, in Schur form.

    The paper bounds the squared distance by one block ``[[I, r], [r', t]]``, where r lists ``W o (X - A)``. That
    block has O(n^4) entries, so it is split into a block ``[[1, r_k], [r_k, t_k]]`` for each weighted entry, and the
    sum of the t_k is minimised. They follow the block ``X - min_eigenvalue I`` and precede the slacks of any bounds.

    The solution's `x` is X and its `value` the squared distance. Where unknown entries leave many minimisers, `x` is
    any of them.

    Examples
    --------
    >>> from gramsmith.sdp import from_completion
    >>> round(from_completion([[1, 2], [2, 1]]).solve().value, 6)
    1.0
    """
    options = RepairOptions(
        weights=weights, fixed=fixed, lower=lower, upper=upper, constraints=constraints, keep_diagonal=keep_diagonal,
        standardize=standardize, min_eigenvalue=min_eigenvalue, symmetrize=symmetrize, unit_diagonal=unit_diagonal,
    )  # fmt: skip
    problem = state_problem(A, options).problem
    n, floor = problem.n, problem.floor * np.eye(problem.n)
    j, i = np.tril_indices(n)  # the order in which `StandardForm` holds a block
    low, high, target = ((side - floor)[i, j] for side in (*problem.box.dense(), problem.target))
    w, held = problem.weights[i, j] * np.where(i == j, 1, np.sqrt(2)), low == high
    weighted = np.flatnonzero(w)
    bounds = [(np.flatnonzero(np.isfinite(side) & ~held), side, sign) for side, sign in ((low, -1), (high, 1))]
    n_slacks = sum(len(entries) for entries, _, _ in bounds)

    form = StandardForm([n, *[2] * len(weighted), *([-n_slacks] if n_slacks else [])])
    form.require(form.picking(np.flatnonzero(held)), low[held])
    slack = form.starts[1 + len(weighted)]
    for entries, side, sign in bounds:
        form.require(form.picking(entries) + sign * form.picking(slack + np.arange(len(entries))), side[entries])
        slack += len(entries)
    if (equalities := problem.equalities) is not None:
        operator = equalities.operator[:, i * n + j] @ sparse.diags_array(np.where(i == j, 1.0, 2.0))
        form.require(form.widened(operator), equalities.values - equalities.apply(floor))
    ones = form.starts[1] + 3 * np.arange(len(weighted))  # each is followed by its r_k and its t_k
    form.require(form.picking(ones), 1.0)
    form.require(form.picking(ones + 1) - form.picking(weighted, w[weighted]), -(w * target)[weighted])
    c = np.zeros(form.starts[-1])
    c[ones + 2] = 1
    return _program(form, c, lambda blocks, value: (_inputs.with_labels(blocks[0] + floor, problem.labels), value))


def _program(form: StandardForm, c: Array, recover: _Recover) -> Program:
    return Program.__new__(Program)._adopt(form, c, recover)


def _as_quadratic(triple: object, name: str, n: int | None) -> tuple[Array, Array, float]:
    """R, q and c of the function x'R'Rx - q'x - c."""
    if not isinstance(triple, tuple | list) or len(triple) != 3:
        raise InputError(f"{name} must be a triple (Q, q, c), which means x'Qx - q'x - c.")
    q, c = as_finite(triple[1], f"{name}'s q", (n,)), _inputs.check_number(triple[2], f"{name}'s c")
    if triple[0] is None:
        return np.zeros((0, len(q))), q, c
    Q = as_finite(_inputs.as_real(triple[0], f"{name}'s Q", unstored=0.0), f"{name}'s Q", (len(q), len(q)))
    root = np.sqrt(np.where(Q.diagonal() != 0, np.abs(Q.diagonal()), np.abs(Q).max() or 1.0))
    values, vectors = linalg.eigh((Q + Q.T) / 2 / np.outer(root, root))
    if values[0] < -round_off(len(q)):
        least = linalg.eigvalsh((Q + Q.T) / 2)[0]
        raise InputError(f"{name} is not convex: Q has the eigenvalue {least:.3g}. Give a positive semidefinite Q.")
    kept = values > round_off(len(q))
    return (vectors[:, kept] * np.sqrt(values[kept])).T * root, q, c
