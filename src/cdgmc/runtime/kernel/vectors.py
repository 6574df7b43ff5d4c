"""A Numba type for 64 floats at once, so that the kernel reads as if it handled a single row.

Arithmetic is elementwise and becomes the processor's vector instructions. A comparison gives a
mask: an int64 with a bit for each row.
"""

import operator
from collections.abc import Callable
from functools import wraps
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_cast, models, overload, register_model

from cdgmc.runtime.kernel.masks import WIDTH

ALL = -1  # the mask of every row

Vector = Any
Table = Any  # a NumPy array or record, as Numba sees it

_DOUBLES, _FLOATS = ir.VectorType(ir.DoubleType(), WIDTH), ir.VectorType(ir.FloatType(), WIDTH)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Vector")


_VECTOR, _ARRAY, _INTEGER = _VectorType(), types.Array, types.intp
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _DOUBLES))


def _spread(builder: Any, scalar: Any) -> Any:
    vector = ir.Constant(ir.VectorType(scalar.type, WIDTH), ir.Undefined)
    first = builder.insert_element(vector, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, vector, ir.VectorType(ir.IntType(32), WIDTH)(None))


@lower_cast(types.Number, _VectorType)
def _from_number(context: Any, builder: Any, kind: Any, _: Any, number: Any) -> Any:
    """A plain number counts as the same value in every row."""
    return _spread(builder, context.cast(builder, number, kind, types.float64))


def _intrinsic(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a Numba function of these types from one that writes its LLVM code.

    That one takes the builder and then the arguments, an array as the address of its data.
    """

    def define(write: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            arguments = list(values)
            if parameters[0] is _ARRAY:
                array = context.make_array(signature.args[0])(context, builder, values[0])
                arguments[0] = array.data
            return write(builder, *arguments)

        @wraps(write)  # Numba looks up the names of the parameters
        def typed(_: Any, first: Any, *others: Any) -> Any:
            kinds = (first if kind is _ARRAY else kind for kind in parameters)
            return result(*kinds), generate

        return intrinsic(typed)

    return define


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    kind = ir.FunctionType(_DOUBLES, [_DOUBLES] * len(vectors))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
    return builder.call(function, vectors)


def _next_up(builder: Any, values: Any, bits: int) -> Any:
    kind = values.type
    integers = ir.VectorType(ir.IntType(bits), WIDTH)
    pattern = builder.bitcast(builder.fadd(values, kind(None)), integers)  # -0.0 becomes 0.0
    step = builder.or_(builder.ashr(pattern, integers([bits - 1] * WIDTH)), integers([1] * WIDTH))
    below_infinity = builder.fcmp_ordered("<", values, kind([float("inf")] * WIDTH))
    return builder.select(below_infinity, builder.bitcast(builder.add(pattern, step), kind), values)


_unary, _binary = _intrinsic(_VECTOR, _VECTOR), _intrinsic(_VECTOR, _VECTOR, _VECTOR)

splat = _unary(lambda _, x: x)
magnitude = _unary(lambda b, x: _call(b, "fabs", x))
floor = _unary(lambda b, x: _call(b, "floor", x))
ceil = _unary(lambda b, x: _call(b, "ceil", x))
rint = _unary(lambda b, x: _call(b, "rint", x))
fma = _intrinsic(_VECTOR, _VECTOR, _VECTOR, _VECTOR)(lambda b, x, y, z: _call(b, "fma", x, y, z))
larger = _binary(lambda b, x, y: b.select(b.fcmp_ordered(">", y, x), y, x))
smaller = _binary(lambda b, x, y: b.select(b.fcmp_ordered("<", y, x), y, x))
to_float32 = _unary(lambda b, x: b.fpext(b.fptrunc(x, _FLOATS), _DOUBLES))
next_float64 = _unary(lambda b, x: _next_up(b, x, 64))
next_float32 = _unary(lambda b, x: b.fpext(_next_up(b, b.fptrunc(x, _FLOATS), 32), _DOUBLES))


@_intrinsic(_VECTOR, types.int64, _VECTOR, _VECTOR)
def select(builder: Any, mask: Any, chosen: Any, other: Any) -> Any:
    return builder.select(builder.bitcast(mask, ir.VectorType(ir.IntType(1), WIDTH)), chosen, other)


def _block(builder: Any, array: Any, index: Any) -> Any:
    return builder.gep(builder.bitcast(array, _DOUBLES.as_pointer()), [index])


@_intrinsic(_VECTOR, _ARRAY, _INTEGER)
def load(builder: Any, array: Any, index: Any) -> Any:
    """Block number `index` of a contiguous float64 array."""
    return builder.load(_block(builder, array, index), align=8)


@_intrinsic(types.none, _ARRAY, _INTEGER, _VECTOR)
def store(builder: Any, array: Any, index: Any, vector: Any) -> None:
    builder.store(vector, _block(builder, array, index), align=8)


def _copy_column(builder: Any, first: Any, width: Any, count: Any, buffer: Any, read: bool) -> None:
    """Copy between a column of row-major cells and a vector in memory."""
    cell = first.type.pointee
    with builder.if_else(builder.icmp_signed("==", count, count.type(WIDTH))) as (full, partial):
        for branch, size, parts in ((full, 8, count.type(WIDTH // 8)), (partial, 1, count)):
            with branch, cgutils.for_range(builder, parts) as loop:
                # Few cells at a time, so that their offsets stay in registers.
                piece = builder.bitcast(buffer, ir.VectorType(cell, size).as_pointer())
                piece = builder.gep(piece, [loop.index])
                top = builder.gep(
                    first, [builder.mul(builder.mul(loop.index, width), width.type(size))]
                )
                values = piece.type.pointee(None) if read else builder.load(piece)
                for row in map(width.type, range(size)):
                    address = builder.gep(top, [builder.mul(row, width)])
                    if read:
                        values = builder.insert_element(values, builder.load(address), row)
                    else:
                        builder.store(builder.extract_element(values, row), address)
                if read:
                    builder.store(values, piece)


@_intrinsic(_VECTOR, _ARRAY, _INTEGER, _INTEGER, _INTEGER)
def gather(builder: Any, array: Any, position: Any, width: Any, count: Any) -> Any:
    """One column of `count` rows. The other elements repeat the first row."""
    first = builder.gep(array, [position])
    buffer = cgutils.alloca_once_value(builder, _spread(builder, builder.load(first)))
    _copy_column(builder, first, width, count, buffer, read=True)
    return builder.fpext(builder.load(buffer), _DOUBLES)


@_intrinsic(types.none, _ARRAY, _INTEGER, _INTEGER, _INTEGER, _VECTOR)
def scatter(builder: Any, array: Any, position: Any, width: Any, count: Any, vector: Any) -> None:
    first = builder.gep(array, [position])
    cells = builder.fptrunc(vector, ir.VectorType(first.type.pointee, WIDTH))
    buffer = cgutils.alloca_once_value(builder, cells)
    _copy_column(builder, first, width, count, buffer, read=False)


@_intrinsic(types.voidptr, _INTEGER)
def pointer(builder: Any, address: Any) -> Any:
    """An integer address as a pointer, for `numba.carray`."""
    return builder.inttoptr(address, cgutils.voidptr_t)


def _define(operation: Any, result: Any, write: Callable[[Any, Any, Any], Any]) -> None:
    apply = _intrinsic(result, _VECTOR, _VECTOR)(write)
    overload(operation, jit_options={"forceinline": True})(
        lambda x, y: (lambda x, y: apply(x, y)) if _VECTOR in (x, y) else None
    )


def _comparison(symbol: str) -> Callable[[Any, Any, Any], Any]:
    compare = ir.IRBuilder.fcmp_unordered if symbol == "!=" else ir.IRBuilder.fcmp_ordered
    return lambda b, x, y: b.bitcast(compare(b, symbol, x, y), ir.IntType(WIDTH))


_define(operator.add, _VECTOR, lambda b, x, y: b.fadd(x, y))
_define(operator.sub, _VECTOR, lambda b, x, y: b.fsub(x, y))
_define(operator.mul, _VECTOR, lambda b, x, y: b.fmul(x, y))
_define(operator.truediv, _VECTOR, lambda b, x, y: b.fdiv(x, y))
_define(operator.lt, types.int64, _comparison("<"))
_define(operator.le, types.int64, _comparison("<="))
_define(operator.gt, types.int64, _comparison(">"))
_define(operator.ge, types.int64, _comparison(">="))
_define(operator.eq, types.int64, _comparison("=="))
_define(operator.ne, types.int64, _comparison("!="))
