"""Compiled passes over sparse entries. Factors are row-major float32, padded to a whole number of vectors.

The compiler vectorises a loop of unknown length only in strides of 32 numbers, which leaves most of a rank-20 row to
scalar code. The two inner loops are therefore spelled out in LLVM's portable vector type.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from gramsmith._numerics.compiled import compiled
from gramsmith._types import Array

LANES = 8
_LOOKAHEAD = 12  # entries: about the time that a row takes to arrive from memory
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FAST = ("fast",)


def _inlined(function: Callable[..., Any]) -> Any:
    return intrinsic(function)


def _row(context: Any, builder: Any, kind: Any, matrix: Any, i: Any) -> tuple[Any, Any]:
    """A pointer to the vectors of a row, and their number."""
    array = context.make_array(kind)(context, builder, matrix)
    width = builder.extract_value(array.shape, 1)
    start = builder.gep(array.data, [builder.mul(i, width)])
    return builder.bitcast(start, _VECTOR.as_pointer()), builder.udiv(width, width.type(LANES))


def _load(builder: Any, row: Any, k: Any) -> Any:
    return builder.load(builder.gep(row, [k]), align=4)


def _shuffled(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), LANES), lanes))


@_inlined
def _dot(typing: Any, A: Any, i: Any, B: Any, j: Any) -> Any:
    """A[i] @ B[j]."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (a, count), (b, _) = _row(context, builder, A, *values[:2]), _row(context, builder, B, *values[2:])
        total = cgutils.alloca_once_value(builder, ir.Constant(_VECTOR, [0.0] * LANES))
        with cgutils.for_range(builder, count) as loop:
            product = builder.fmul(_load(builder, a, loop.index), _load(builder, b, loop.index), flags=_FAST)
            builder.store(builder.fadd(builder.load(total), product, flags=_FAST), total)
        sums = builder.load(total)
        for shift in (4, 2, 1):
            sums = builder.fadd(sums, _shuffled(builder, sums, [k ^ shift for k in range(LANES)]), flags=_FAST)
        return builder.extract_element(sums, ir.IntType(32)(0))

    return numba.float32(A, numba.intp, B, numba.intp), generate


@_inlined
def _add_multiple(typing: Any, A: Any, i: Any, B: Any, j: Any, multiple: Any) -> Any:
    """A[i] += multiple * B[j]."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (a, count), (b, _) = _row(context, builder, A, *values[:2]), _row(context, builder, B, *values[2:4])
        first = builder.insert_element(ir.Constant(_VECTOR, [0.0] * LANES), values[4], ir.IntType(32)(0))
        spread = _shuffled(builder, first, [0] * LANES)
        with cgutils.for_range(builder, count) as loop:
            product = builder.fmul(spread, _load(builder, b, loop.index), flags=_FAST)
            total = builder.fadd(_load(builder, a, loop.index), product, flags=_FAST)
            builder.store(total, builder.gep(a, [loop.index]), align=4)
        return context.get_dummy_value()

    return numba.void(A, numba.intp, B, numba.intp, numba.float32), generate


@_inlined
def _prefetch(typing: Any, B: Any, j: Any) -> Any:
    """Start loading B[j] into the cache."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        row, count = _row(context, builder, B, *values)
        word, address = ir.IntType(32), ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [address, word, word, word])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        with cgutils.for_range(builder, count) as loop:
            builder.call(
                prefetch, [builder.bitcast(builder.gep(row, [loop.index]), address), word(0), word(3), word(1)]
            )
        return context.get_dummy_value()

    return numba.void(B, numba.intp), generate


@compiled(fastmath=True)
def residual_pass(
    first: int, last: int, starts: Array, columns: Array, targets: Array, weights: Array, left: Array, right: Array,
    residuals: Array, product: Array,
) -> float:  # fmt: skip
    """For some rows: store R = weights * (targets - left @ right.T), add R @ right, and return the squared error."""
    error, end = 0.0, len(columns) - 1
    for i in range(first, last):
        for k in range(starts[i], starts[i + 1]):
            _prefetch(right, columns[min(k + _LOOKAHEAD, end)])
            difference = targets[k] - _dot(left, i, right, columns[k])
            residuals[k] = residual = weights[k] * difference
            error += residual * difference
            _add_multiple(product, i, right, columns[k], residual)
    return error


@compiled(fastmath=True)
def product_pass(first: int, last: int, starts: Array, columns: Array, values: Array, B: Array, out: Array) -> float:
    """For some rows: add the sparse matrix times B to `out`."""
    end = len(columns) - 1
    for i in range(first, last):
        for k in range(starts[i], starts[i + 1]):
            _prefetch(B, columns[min(k + _LOOKAHEAD, end)])
            _add_multiple(out, i, B, columns[k], values[k])
    return 0.0


def thread_count() -> int:
    """Numba's setting, which honours CPU affinity and the NUMBA_NUM_THREADS that joblib gives its workers."""
    return int(numba.config.NUMBA_NUM_THREADS)
