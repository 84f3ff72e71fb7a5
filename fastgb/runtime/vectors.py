"""Fixed-width vectors for kernels, as generic LLVM IR that compiles for any processor.

Operators work lane by lane, and a scalar on the right stands for a vector of copies. Nothing is fused or reordered,
so results have the same bits on every processor.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from fastgb.runtime import numba_internals
from fastgb.runtime.lowering import INT32, WORD, Operation, call_llvm, define, primitive, to_word, widened
from fastgb.runtime.spans import SpanType, locate

Vector = Any  # for annotations: a vector exists only inside kernels


class VectorType(types.Type):
    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        self.is_real, self.is_signed = isinstance(dtype, types.Float), getattr(dtype, "signed", False)
        self.bits = getattr(dtype, "bitwidth", 1)
        self.suffix = f"v{lanes}{'f' if self.is_real else 'i'}{self.bits}"
        super().__init__(f"Vector({dtype}, {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def _shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(lanes))(list(lanes)))


def _spread(context: Any, builder: Any, value: Any, source: Any, vector: VectorType) -> Any:
    if isinstance(source, VectorType):
        return value
    empty = context.get_value_type(vector)(ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, source, vector.dtype), INT32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(INT32, vector.lanes)(None))


def _compare(builder: Any, vector: VectorType, symbol: str, a: Any, b: Any) -> Any:
    method = "fcmp_ordered" if vector.is_real else "icmp_signed" if vector.is_signed else "icmp_unsigned"
    return getattr(builder, method)(symbol, a, b)


def _binary(keys: Any, emit: Any, gives_mask: bool = False) -> None:
    def rule(vector: VectorType, other: Any) -> Operation:
        if isinstance(other, VectorType) and other != vector:
            return None
        result = VectorType(types.boolean, vector.lanes) if gives_mask else vector
        return result, lambda c, builder, a, b: emit(builder, vector, a, _spread(c, builder, b, other, vector))

    for key in keys:
        define(key, rule, VectorType, types.Type)


def _arithmetic(name: str, signed: str, unsigned: str, real: str) -> None:
    def emit(builder: Any, vector: VectorType, a: Any, b: Any) -> Any:
        return getattr(builder, real if vector.is_real else signed if vector.is_signed else unsigned)(a, b)

    _binary([getattr(operator, f"__{prefix}{name}__") for prefix in ("", "i")], emit)


def _comparison(key: Any, symbol: str) -> None:
    _binary([key], lambda builder, vector, a, b: _compare(builder, vector, symbol, a, b), gives_mask=True)


def _extreme(key: Any, symbol: str) -> None:
    _binary([key], lambda builder, vector, a, b: builder.select(_compare(builder, vector, symbol, a, b), a, b))


def _unary_real(name: str) -> Any:
    def rule(vector: VectorType) -> Operation:
        return vector, lambda _, builder, value: call_llvm(builder, f"llvm.{name}.{vector.suffix}", value.type, value)

    return rule


def _get_lane(vector: VectorType, lane: Any) -> Operation:
    def emit(context: Any, builder: Any, value: Any, index: Any) -> Any:
        return context.cast(builder, builder.extract_element(value, index), vector.dtype, widened(vector.dtype))

    return widened(vector.dtype), emit


_arithmetic("add", "add", "add", "fadd")
_arithmetic("sub", "sub", "sub", "fsub")
_arithmetic("mul", "mul", "mul", "fmul")
_arithmetic("truediv", "sdiv", "udiv", "fdiv")
_arithmetic("and", "and_", "and_", "")
_arithmetic("or", "or_", "or_", "")
_arithmetic("xor", "xor", "xor", "")
_arithmetic("lshift", "shl", "shl", "")
_arithmetic("rshift", "ashr", "lshr", "")
for _name, _symbol in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _comparison(getattr(operator, _name), _symbol)
define(operator.getitem, _get_lane, VectorType, types.Integer)
define(operator.neg, lambda vector: (vector, lambda _, builder, value: builder.fneg(value)), VectorType)
define(abs, _unary_real("fabs"), VectorType)
floor, sqrt = primitive(_unary_real("floor")), primitive(_unary_real("sqrt"))


def minimum(a: Vector, b: Any) -> Vector:
    """Lane by lane, inside kernels."""


def maximum(a: Vector, b: Any) -> Vector:
    """Lane by lane, inside kernels."""


_extreme(minimum, "<")
_extreme(maximum, ">")


def _vector_address(context: Any, builder: Any, span: Any, index: Any, vector: VectorType, count: Any = None) -> Any:
    address = locate(builder, context, span, index, count or WORD(vector.lanes))
    return builder.bitcast(address, context.get_value_type(vector).as_pointer())


@primitive
def load(span: SpanType, index: Any, lanes: Any) -> Operation:
    vector = VectorType(span.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, values: Any, at: Any, _: Any) -> Any:
        at = to_word(context, builder, at, index)
        return builder.load(_vector_address(context, builder, values, at, vector), align=1)

    return vector, emit


@primitive
def store(span: SpanType, index: Any, vector: VectorType) -> Operation:
    def emit(context: Any, builder: Any, values: Any, at: Any, new: Any) -> None:
        at = to_word(context, builder, at, index)
        builder.store(new, _vector_address(context, builder, values, at, vector), align=1)

    return (types.void, emit) if span.dtype == vector.dtype else None


@primitive
def store_first(span: SpanType, index: Any, vector: VectorType, count: Any) -> Operation:
    """Store only the first `count` lanes. It is slow on some processors, so keep it for the end of a loop."""

    def emit(context: Any, builder: Any, values: Any, at: Any, new: Any, n: Any) -> None:
        address = _vector_address(context, builder, values, to_word(context, builder, at, index), vector, n)
        limit = _spread(context, builder, n, count, VectorType(types.int32, vector.lanes))
        mask = builder.icmp_signed("<", limit.type(list(range(vector.lanes))), limit)
        call_llvm(builder, f"llvm.masked.store.{vector.suffix}.p0", ir.VoidType(), new, address, INT32(1), mask)

    return (types.void, emit) if span.dtype == vector.dtype else None


@primitive
def full(value: Any, dtype: Any, lanes: Any) -> Operation:
    vector = VectorType(dtype.dtype, lanes.literal_value)
    return vector, lambda context, builder, scalar, *_: _spread(context, builder, scalar, value, vector)


@primitive
def like(vector: VectorType, value: Any) -> Operation:
    """Copies of `value` in the type of `vector`."""
    return vector, lambda context, builder, _, scalar: _spread(context, builder, scalar, value, vector)


@primitive
def counting(dtype: Any, lanes: Any) -> Operation:
    """0, 1, 2, ..."""
    vector = VectorType(dtype.dtype, lanes.literal_value)
    return vector, lambda context, *_: context.get_value_type(vector)(list(range(vector.lanes)))


@primitive
def with_lane(vector: VectorType, lane: Any, value: Any) -> Operation:
    def emit(context: Any, builder: Any, old: Any, index: Any, new: Any) -> Any:
        return builder.insert_element(old, context.cast(builder, new, value, vector.dtype), index)

    return vector, emit


@primitive
def where(mask: Any, yes: Any, no: Any) -> Operation:
    vector = yes if isinstance(yes, VectorType) else no

    def emit(context: Any, builder: Any, chosen: Any, a: Any, b: Any) -> Any:
        return builder.select(
            chosen, _spread(context, builder, a, yes, vector), _spread(context, builder, b, no, vector)
        )

    return vector, emit


@primitive
def astype(source: VectorType, dtype: Any) -> Operation:
    """Convert each lane. Reals are truncated, and integers count as signed on the way to reals."""
    result = VectorType(dtype.dtype, source.lanes)
    if source.is_real:
        name = "fptosi" if not result.is_real else "fpext" if result.bits > source.bits else "fptrunc"
    elif result.is_real:
        name = "sitofp"
    else:
        name = "trunc" if result.bits <= source.bits else "sext" if source.is_signed else "zext"
    return result, lambda context, builder, value, _: getattr(builder, name)(value, context.get_value_type(result))


@primitive
def view(source: VectorType, dtype: Any) -> Operation:
    """The same bits as lanes of another type."""
    result = VectorType(dtype.dtype, source.lanes * source.bits // dtype.dtype.bitwidth)
    return result, lambda context, builder, value, _: builder.bitcast(value, context.get_value_type(result))


def _every_other(first: int) -> Any:
    def rule(vector: VectorType) -> Operation:
        lanes = range(first, vector.lanes, 2)
        return VectorType(vector.dtype, len(lanes)), lambda _, builder, value: _shuffle(builder, value, value, lanes)

    return rule


evens, odds = primitive(_every_other(0)), primitive(_every_other(1))


@primitive
def interleave(first: VectorType, second: VectorType) -> Operation:
    """The inverse of `evens` and `odds`."""
    lanes = [lane // 2 + lane % 2 * first.lanes for lane in range(2 * first.lanes)]
    return VectorType(first.dtype, len(lanes)), lambda _, builder, a, b: _shuffle(builder, a, b, lanes)


@primitive
def to_bits(mask: VectorType) -> Operation:
    """A mask as an integer, lane 0 lowest."""
    return types.int64, lambda _, builder, value: builder.zext(builder.bitcast(value, ir.IntType(mask.lanes)), WORD)


@primitive
def to_mask(word: Any, lanes: Any) -> Operation:
    mask = VectorType(types.boolean, lanes.literal_value)

    def emit(context: Any, builder: Any, value: Any, _: Any) -> Any:
        return builder.bitcast(builder.trunc(value, ir.IntType(mask.lanes)), context.get_value_type(mask))

    return mask, emit


@primitive
def count_ones(word: Any) -> Operation:
    return types.int64, lambda context, builder, value: builder.ctpop(to_word(context, builder, value, word))


@primitive
def compress(vector: VectorType, chosen: Any) -> Operation:
    """Move those of eight 16-bit lanes whose bits are set to the front. LLVM makes one shuffle of the byte moves."""
    lanes = (lane for bits in range(256) for lane in sorted(range(8), key=lambda lane: not bits >> lane & 1))
    orders, as_bytes = bytes(2 * lane + half for lane in lanes for half in (0, 1)), ir.VectorType(ir.IntType(8), 16)

    def emit(context: Any, builder: Any, value: Any, bits: Any) -> Any:
        table = numba_internals.constant_bytes(context, builder, "orders", orders)
        row = builder.gep(builder.bitcast(table, as_bytes.as_pointer()), [to_word(context, builder, bits, chosen)])
        order, moved = builder.load(row, align=1), (source := builder.bitcast(value, as_bytes))
        for byte in map(INT32, range(16)):
            moved = builder.insert_element(
                moved, builder.extract_element(source, builder.extract_element(order, byte)), byte
            )
        return builder.bitcast(moved, value.type)

    return (vector, emit) if (vector.lanes, vector.bits) == (8, 16) else None


@primitive
def total(vector: VectorType) -> Operation:
    """The sum of integer lanes."""
    name = f"llvm.vector.reduce.add.{vector.suffix}"
    return vector.dtype, lambda _, builder, value: call_llvm(builder, name, value.type.element, value)


@primitive
def largest(vector: VectorType) -> Operation:
    name = f"llvm.vector.reduce.{'fmax' if vector.is_real else 'smax'}.{vector.suffix}"
    return vector.dtype, lambda _, builder, value: call_llvm(builder, name, value.type.element, value)
