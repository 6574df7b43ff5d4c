"""A Numba type for 64 floats at once, so that the kernel reads as if it handled a single row.

Arithmetic is elementwise and becomes the processor's vector instructions. A comparison gives a
mask: an int64 with a bit for each lane.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from cdgmc.runtime.kernel.masks import WIDTH

ALL = -1  # the mask of every lane

Lanes = Any
Table = Any  # a NumPy array or record, as Numba sees it

_DOUBLES, _FLOATS = (ir.VectorType(each, WIDTH) for each in (ir.DoubleType(), ir.FloatType()))


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _DOUBLES))


def _spread(builder: Any, scalar: Any) -> Any:
    vector = ir.Constant(ir.VectorType(scalar.type, WIDTH), ir.Undefined)
    first = builder.insert_element(vector, scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, vector, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _lanewise(build: Callable[..., Any], arity: int, result: Any = _LANES) -> Any:
    """An intrinsic on lanes. A plain number counts as the same value in every lane."""

    def typed(*kinds: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            vectors = (
                value
                if kind == _LANES
                else _spread(builder, context.cast(builder, value, kind, types.float64))
                for value, kind in zip(values, kinds, strict=True)
            )
            return build(builder, *vectors)

        return result(*kinds), generate

    signatures: list[Callable[..., Any]] = [
        lambda _, a: typed(a),
        lambda _, a, b: typed(a, b),
        lambda _, a, b, c: typed(a, b, c),
    ]
    return intrinsic(signatures[arity - 1])


def _llvm(name: str, arity: int = 1) -> Any:
    def build(builder: Any, *vectors: Any) -> Any:
        kind = ir.FunctionType(_DOUBLES, [_DOUBLES] * arity)
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
        return builder.call(function, vectors)

    return _lanewise(build, arity)


def _next_up(builder: Any, values: Any, bits: int) -> Any:
    kind = values.type
    integers = ir.VectorType(ir.IntType(bits), WIDTH)
    pattern = builder.bitcast(builder.fadd(values, kind(None)), integers)  # -0.0 becomes 0.0
    step = builder.or_(builder.ashr(pattern, integers([bits - 1] * WIDTH)), integers([1] * WIDTH))
    below_infinity = builder.fcmp_ordered("<", values, kind([float("inf")] * WIDTH))
    return builder.select(below_infinity, builder.bitcast(builder.add(pattern, step), kind), values)


splat = _lanewise(lambda _, a: a, 1)
magnitude, floor, ceil, rint = map(_llvm, ("fabs", "floor", "ceil", "rint"))
fma = _llvm("fma", 3)
larger = _lanewise(lambda b, x, y: b.select(b.fcmp_ordered(">", y, x), y, x), 2)
smaller = _lanewise(lambda b, x, y: b.select(b.fcmp_ordered("<", y, x), y, x), 2)
to_float32 = _lanewise(lambda b, x: b.fpext(b.fptrunc(x, _FLOATS), _DOUBLES), 1)
next_float64 = _lanewise(lambda b, x: _next_up(b, x, 64), 1)
next_float32 = _lanewise(lambda b, x: b.fpext(_next_up(b, b.fptrunc(x, _FLOATS), 32), _DOUBLES), 1)


@intrinsic
def select(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        flags = builder.bitcast(values[0], ir.VectorType(ir.IntType(1), WIDTH))
        return builder.select(flags, values[1], values[2])

    return _LANES(types.int64, _LANES, _LANES), generate


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(
        builder.gep(data, [builder.mul(index, index.type(WIDTH))]), _DOUBLES.as_pointer()
    )


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """Block number `index` of a contiguous float64 array."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=8)

    return _LANES(array, types.intp), generate


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=8)
        return context.get_dummy_value()

    return types.none(array, types.intp, _LANES), generate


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
                for lane in map(width.type, range(size)):
                    address = builder.gep(top, [builder.mul(lane, width)])
                    if read:
                        values = builder.insert_element(values, builder.load(address), lane)
                    else:
                        builder.store(builder.extract_element(values, lane), address)
                if read:
                    builder.store(values, piece)


@intrinsic
def gather(_: Any, array: Any, position: Any, width: Any, count: Any) -> Any:
    """One column of `count` rows. The other lanes repeat the first row."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        first = builder.gep(
            context.make_array(array)(context, builder, values[0]).data, values[1:2]
        )
        buffer = cgutils.alloca_once_value(builder, _spread(builder, builder.load(first)))
        _copy_column(builder, first, values[2], values[3], buffer, True)
        return builder.fpext(builder.load(buffer), _DOUBLES)

    return _LANES(array, types.intp, types.intp, types.intp), generate


@intrinsic
def scatter(_: Any, array: Any, position: Any, width: Any, count: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        first = builder.gep(
            context.make_array(array)(context, builder, values[0]).data, values[1:2]
        )
        cells = builder.fptrunc(values[4], ir.VectorType(first.type.pointee, WIDTH))
        buffer = cgutils.alloca_once_value(builder, cells)
        _copy_column(builder, first, values[2], values[3], buffer, False)
        return context.get_dummy_value()

    return types.none(array, types.intp, types.intp, types.intp, _LANES), generate


@intrinsic
def pointer(_: Any, address: Any) -> Any:
    """An integer address as a pointer, for `numba.carray`."""

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], cgutils.voidptr_t)

    return types.voidptr(types.intp), generate


def _define(operation: Any, build: Callable[..., Any], result: Any) -> None:
    apply = _lanewise(build, 2, result)
    overload(operation, jit_options={"forceinline": True})(
        lambda a, b: (lambda a, b: apply(a, b)) if _LANES in (a, b) else None
    )


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, name)(a, b)


def _comparison(symbol: str) -> Callable[..., Any]:
    def build(builder: Any, a: Any, b: Any) -> Any:
        compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        return builder.bitcast(compare(symbol, a, b), ir.IntType(WIDTH))

    return build


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _arithmetic(_instruction), _LANES)
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    _define(getattr(operator, _name), _comparison(_symbol), types.int64)
