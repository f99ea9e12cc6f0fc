"""A Numba type that holds the same entry of `WIDTH` matrices in one vector register.

A loop over `Lanes` reads as it would for a single matrix, with `where` in place of each branch. It compiles several
times faster than an innermost loop over the matrices, keeps its sums in registers, and suits any processor, since LLVM
splits a vector that is too wide. Numba's cache does not watch this file: after a change, delete `__pycache__`.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 8

# These exist only in compiled code.
Lanes: TypeAlias = Any  # a number of each matrix; a plain number beside one stands for all lanes
Mask: TypeAlias = Any  # what comparing them gives
Row: TypeAlias = Any  # row[j] is Lanes
Grid: TypeAlias = Any  # grid[i, j] is Lanes, and grid[i] a Row unless the grid is transposed; nothing checks bounds

_INDEX, _LANE = ir.IntType(cgutils.intp_t.width), ir.IntType(32)
_VECTOR, _BITS = ir.VectorType(ir.DoubleType(), WIDTH), ir.VectorType(ir.IntType(1), WIDTH)
_GRID = ir.LiteralStructType([_VECTOR.as_pointer(), _INDEX, _INDEX])  # the first entry, and a stride for each index


class _Register(types.Type):  # type: ignore[misc]
    """A value that LLVM holds as it is."""


_lanes, _mask, _grid = map(_Register, ("Lanes", "Mask", "Grid"))
_row, _pair = types.CPointer(_lanes), types.UniTuple(types.intp, 2)
_HELD_AS = {_lanes: _VECTOR, _mask: _BITS, _grid: _GRID}
register_model(_Register)(lambda manager, kind: models.PrimitiveModel(manager, kind, _HELD_AS[kind]))
_MATCHES = {types.intp: types.Integer, types.float64: types.Number, _pair: types.BaseTuple}


def _define(function: Any, result: Any, parameters: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """Compile `function`, or a new one of this name, for these types as `emit(builder, *arguments)`."""
    if isinstance(name := function, str):

        def function(*_: object) -> None:
            raise TypeError(f"{name} exists only in compiled code.")

    def fits(given: Any, wanted: Any) -> bool:
        return isinstance(given, _MATCHES[wanted]) if wanted in _MATCHES else bool(given == wanted)

    def typed(*given: Any) -> Any:
        given = tuple(kind for kind in given if kind is not None)
        is_match = len(given) == len(parameters) and all(map(fits, given, parameters))
        return result(*parameters) if is_match else None

    type_callable(function)(lambda _: lambda a=None, b=None, c=None, d=None: typed(a, b, c, d))
    lower_builtin(function, *parameters)(lambda _, builder, __, arguments: emit(builder, *arguments))
    return function


def _spread(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(_VECTOR(None), value, _LANE(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_LANE, WIDTH)(None))


def _on_numbers(function: Any, result: Any, emit: Callable[..., Any], *before: Any) -> Any:
    """The same for two last arguments, of which one may be a plain number."""

    def spread_out(builder: Any, *arguments: Any) -> Any:
        return emit(builder, *arguments[:-2], *(_spread(builder, value) for value in arguments[-2:]))

    pairs = [(_lanes, _lanes), (_lanes, types.float64), (types.float64, _lanes)]
    for pair in pairs + [(types.float64, types.float64)] * len(before):
        function = _define(function, result, (*before, *pair), spread_out)
    return function


def _intrinsic(name: str, builder: Any, value: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64"), [value])


def _arithmetic(name: str, builder: Any, a: Any, b: Any) -> Any:
    return getattr(builder, name)(a, b, flags=("contract",))  # multiply-adds may fuse; NaN and order keep their meaning


def _comparison(sign: str, builder: Any, a: Any, b: Any) -> Any:
    return builder.fcmp_ordered(sign, a, b)


def _address(builder: Any, grid: Any, i: Any, j: Any = None) -> Any:
    if j is None:
        i, j = (i, _INDEX(0)) if i.type == _INDEX else cgutils.unpack_tuple(builder, i, 2)
    first, down, across = cgutils.unpack_tuple(builder, grid, 3)
    return builder.gep(first, [builder.add(builder.mul(i, down), builder.mul(j, across))], inbounds=True)


def _slot(builder: Any, row: Any, j: Any, lane: Any) -> Any:
    return builder.gep(builder.bitcast(builder.gep(row, [j]), ir.DoubleType().as_pointer()), [lane])


def _grid_at(builder: Any, address: Any, row: Any, stride: Any) -> Any:
    first = builder.gep(builder.inttoptr(address, _VECTOR.as_pointer()), [builder.mul(row, stride)])
    return cgutils.make_anonymous_struct(builder, [first, stride, _INDEX(1)])


def _transposed(builder: Any, grid: Any) -> Any:
    first, down, across = cgutils.unpack_tuple(builder, grid, 3)
    return cgutils.make_anonymous_struct(builder, [first, across, down])


def _any(builder: Any, mask: Any) -> Any:
    return builder.icmp_unsigned("!=", builder.bitcast(mask, ir.IntType(WIDTH)), ir.IntType(WIDTH)(0))


def _compact(builder: Any) -> None:
    builder.function.attributes.add("optsize")
    builder.function.attributes.add("noinline")


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _operator in getattr(operator, _name), getattr(operator, f"i{_name}"):
        _on_numbers(_operator, _lanes, partial(_arithmetic, _instruction))
for _operator, _sign in {operator.lt: "<", operator.le: "<=", operator.gt: ">", operator.ge: ">="}.items():
    _on_numbers(_operator, _mask, partial(_comparison, _sign))
_define(operator.and_, _mask, (_mask, _mask), ir.IRBuilder.and_)
_define(operator.or_, _mask, (_mask, _mask), ir.IRBuilder.or_)
_define(operator.invert, _mask, (_mask,), lambda builder, mask: builder.xor(mask, _BITS([1] * WIDTH)))
_define(operator.neg, _lanes, (_lanes,), ir.IRBuilder.fneg)
_define(abs, _lanes, (_lanes,), partial(_intrinsic, "fabs"))
_define(operator.getitem, _row, (_grid, types.intp), _address)
_define(operator.getitem, _lanes, (_grid, _pair), lambda builder, *at: builder.load(_address(builder, *at)))
_define(operator.setitem, types.none, (_grid, _pair, _lanes), lambda b, g, at, x: b.store(x, _address(b, g, at)))

# A function that calls compact() is neither unrolled nor inlined, which would slow the compiler and gain nothing.
compact = _define("compact", types.none, (), _compact)
spread = _define("spread", _lanes, (types.float64,), _spread)
sqrt = _define("sqrt", _lanes, (_lanes,), partial(_intrinsic, "sqrt"))
where = _on_numbers("where", _lanes, ir.IRBuilder.select, _mask)
larger = _on_numbers("larger", _lanes, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
any_lane = _define("any_lane", types.boolean, (_mask,), _any)
lane_of = _define("lane_of", types.float64, (_lanes, types.intp), ir.IRBuilder.extract_element)
# get(row, j, lane) and put(row, j, lane, number) reach one matrix's entry.
get = _define("get", types.float64, (_row, types.intp, types.intp), lambda b, *at: b.load(_slot(b, *at)))
put = _define(
    "put", types.none, (_row, types.intp, types.intp, types.float64), lambda b, *at: b.store(at[3], _slot(b, *at[:3]))
)
# grid_at(address, row, stride) is the part of a workspace from this row on.
grid_at = _define("grid_at", _grid, (types.intp,) * 3, _grid_at)
transposed = _define("transposed", _grid, (_grid,), _transposed)
