"""Fixed-width SIMD vectors for kernels, as generic LLVM IR that compiles for any processor.

Operators work lane by lane (`vector_type.py`), and a scalar on the right stands for a vector of copies. A comparison
gives a mask. Nothing is fused or reordered, so results have the same bits on every processor. A number of `lanes` must
be a constant, and a `dtype` is one of Numba's. `lowering.py` says how to read a `primitive`.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types

from fastgb.runtime import numba_internals
from fastgb.runtime.lowering import INT32, WORD, Operation, call_llvm, primitive, to_word
from fastgb.runtime.spans import SpanType, locate
from fastgb.runtime.vector_type import VectorType, broadcast, define_extreme, intrinsic_rule

Vector = Any  # for annotations: a vector exists only inside kernels

floor = primitive(intrinsic_rule("floor"))
sqrt = primitive(intrinsic_rule("sqrt"))


def minimum(a: Vector, b: Any) -> Vector:
    """Lane by lane. Where either is NaN, it gives `b`."""


def maximum(a: Vector, b: Any) -> Vector:
    """Lane by lane. Where either is NaN, it gives `b`."""


define_extreme(minimum, "<")
define_extreme(maximum, ">")


def _shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(lanes))(list(lanes)))


def _vector_address(context: Any, builder: Any, span: Any, index: Any, vector: VectorType, count: Any = None) -> Any:
    address = locate(context, builder, span, index, count or WORD(vector.lanes))
    return builder.bitcast(address, context.get_value_type(vector).as_pointer())


@primitive
def load(span: SpanType, index: Any, lanes: Any) -> Operation:
    """`span[index : index + lanes]` as a vector. It need not be aligned."""
    vector = VectorType(span.dtype, lanes.literal_value)

    def emit(context: Any, builder: Any, values: Any, at: Any, _: Any) -> Any:
        at = to_word(context, builder, at, index)
        return builder.load(_vector_address(context, builder, values, at, vector), align=1)

    return vector, emit


@primitive
def store(span: SpanType, index: Any, vector: VectorType) -> Operation:
    """Write all lanes from `span[index]` on. The span must have the vector's dtype."""

    def emit(context: Any, builder: Any, values: Any, at: Any, new: Any) -> None:
        at = to_word(context, builder, at, index)
        builder.store(new, _vector_address(context, builder, values, at, vector), align=1)

    return (types.void, emit) if span.dtype == vector.dtype else None


@primitive
def store_first(span: SpanType, index: Any, vector: VectorType, count: Any) -> Operation:
    """Store only the first `count` lanes. It is slow on some processors, so keep it for the end of a loop."""

    def emit(context: Any, builder: Any, values: Any, at: Any, new: Any, n: Any) -> None:
        address = _vector_address(context, builder, values, to_word(context, builder, at, index), vector, n)
        limit = broadcast(context, builder, n, count, VectorType(types.int32, vector.lanes))
        mask = builder.icmp_signed("<", limit.type(list(range(vector.lanes))), limit)
        call_llvm(builder, f"llvm.masked.store.{vector.suffix}.p0", ir.VoidType(), new, address, INT32(1), mask)

    return (types.void, emit) if span.dtype == vector.dtype else None


@primitive
def full(value: Any, dtype: Any, lanes: Any) -> Operation:
    """A vector of copies of `value`."""
    vector = VectorType(dtype.dtype, lanes.literal_value)
    return vector, lambda context, builder, scalar, *_: broadcast(context, builder, scalar, value, vector)


@primitive
def like(vector: VectorType, value: Any) -> Operation:
    """Copies of `value` in the type of `vector`."""
    return vector, lambda context, builder, _, scalar: broadcast(context, builder, scalar, value, vector)


@primitive
def counting(dtype: Any, lanes: Any) -> Operation:
    """0, 1, 2, ..."""
    vector = VectorType(dtype.dtype, lanes.literal_value)
    return vector, lambda context, *_: context.get_value_type(vector)(list(range(vector.lanes)))


@primitive
def with_lane(vector: VectorType, lane: Any, value: Any) -> Operation:
    """A copy of the vector with one lane replaced."""

    def emit(context: Any, builder: Any, old: Any, index: Any, new: Any) -> Any:
        return builder.insert_element(old, context.cast(builder, new, value, vector.dtype), index)

    return vector, emit


@primitive
def where(mask: Any, yes: Any, no: Any) -> Operation:
    """Each lane from `yes` or from `no`, as the mask says. One of the two may be a scalar."""
    vector = yes if isinstance(yes, VectorType) else no

    def emit(context: Any, builder: Any, chosen: Any, a: Any, b: Any) -> Any:
        a, b = broadcast(context, builder, a, yes, vector), broadcast(context, builder, b, no, vector)
        return builder.select(chosen, a, b)

    return vector, emit


def _conversion(source: VectorType, result: VectorType) -> str:
    """The name of LLVM's instruction."""
    is_wider = result.bits > source.bits
    if source.is_real and result.is_real:
        return "fpext" if is_wider else "fptrunc"
    if source.is_real:
        return "fptosi"
    if result.is_real:
        return "sitofp"
    if not is_wider:
        return "trunc"
    return "sext" if source.is_signed else "zext"


@primitive
def astype(source: VectorType, dtype: Any) -> Operation:
    """Convert each lane. Floats are truncated, and integers count as signed on the way to floats."""
    result = VectorType(dtype.dtype, source.lanes)
    name = _conversion(source, result)
    return result, lambda context, builder, value, _: getattr(builder, name)(value, context.get_value_type(result))


@primitive
def view(source: VectorType, dtype: Any) -> Operation:
    """The same bits as lanes of another type."""
    result = VectorType(dtype.dtype, source.lanes * source.bits // dtype.dtype.bitwidth)
    return result, lambda context, builder, value, _: builder.bitcast(value, context.get_value_type(result))


def _every_other(first: int) -> Callable[..., Operation]:
    def rule(vector: VectorType) -> Operation:
        lanes = range(first, vector.lanes, 2)
        return VectorType(vector.dtype, len(lanes)), lambda _, builder, value: _shuffle(builder, value, value, lanes)

    return rule


evens = primitive(_every_other(0))  # lanes 0, 2, 4, ...
odds = primitive(_every_other(1))  # lanes 1, 3, 5, ...


@primitive
def interleave(first: VectorType, second: VectorType) -> Operation:
    """The inverse of `evens` and `odds`."""
    lanes = [start + lane for lane in range(first.lanes) for start in (0, first.lanes)]
    return VectorType(first.dtype, len(lanes)), lambda _, builder, a, b: _shuffle(builder, a, b, lanes)


@primitive
def to_bits(mask: VectorType) -> Operation:
    """A mask as an integer, lane 0 lowest."""
    return types.int64, lambda _, builder, value: builder.zext(builder.bitcast(value, ir.IntType(mask.lanes)), WORD)


@primitive
def to_mask(word: Any, lanes: Any) -> Operation:
    """The inverse of `to_bits`."""
    mask = VectorType(types.boolean, lanes.literal_value)

    def emit(context: Any, builder: Any, value: Any, _: Any) -> Any:
        return builder.bitcast(builder.trunc(value, ir.IntType(mask.lanes)), context.get_value_type(mask))

    return mask, emit


@primitive
def count_ones(word: Any) -> Operation:
    """How many bits of an integer are set."""
    return types.int64, lambda context, builder, value: builder.ctpop(to_word(context, builder, value, word))


def _pick_bytes(builder: Any, source: Any, places: Any) -> Any:
    """Emit `source[places[lane]]` for each lane. LLVM makes one shuffle of these moves."""
    picked = places
    for lane in map(INT32, range(places.type.count)):
        byte = builder.extract_element(source, builder.extract_element(places, lane))
        picked = builder.insert_element(picked, byte, lane)
    return picked


@primitive
def look_up(table: VectorType, places: VectorType) -> Operation:
    """`table[place % 16]` for each place. Both are bytes. A longer table would not be a shuffle on every processor."""
    if (table.lanes, table.bits, places.bits) != (16, 8, 8):
        return None

    def emit(context: Any, builder: Any, entries: Any, chosen: Any) -> Any:
        return _pick_bytes(builder, entries, builder.and_(chosen, chosen.type([15] * places.lanes)))

    return VectorType(table.dtype, places.lanes), emit


def _compression_orders() -> bytes:
    """`[bits][byte]`: for each choice among eight 16-bit lanes, the byte of the source that goes to each place."""
    orders = bytearray()
    for bits in range(256):
        chosen = [lane for lane in range(8) if bits >> lane & 1]
        others = [lane for lane in range(8) if lane not in chosen]
        for lane in chosen + others:
            orders.extend((2 * lane, 2 * lane + 1))
    return bytes(orders)


@primitive
def compress(vector: VectorType, chosen: Any) -> Operation:
    """Of eight 16-bit lanes, move those whose bits are set in `chosen` to the front, in their order."""
    if (vector.lanes, vector.bits) != (8, 16):
        return None
    as_bytes = ir.VectorType(ir.IntType(8), 16)

    def emit(context: Any, builder: Any, value: Any, bits: Any) -> Any:
        table = numba_internals.constant_bytes(context, builder, "orders", _compression_orders())
        row = builder.gep(builder.bitcast(table, as_bytes.as_pointer()), [to_word(context, builder, bits, chosen)])
        order = builder.load(row, align=1)
        return builder.bitcast(_pick_bytes(builder, builder.bitcast(value, as_bytes), order), value.type)

    return vector, emit


@primitive
def total(vector: VectorType) -> Operation:
    """The sum of integer lanes."""
    name = f"llvm.vector.reduce.add.{vector.suffix}"
    return vector.dtype, lambda _, builder, value: call_llvm(builder, name, value.type.element, value)


@primitive
def largest(vector: VectorType) -> Operation:
    """The largest lane. Integers count as signed."""
    name = f"llvm.vector.reduce.{'fmax' if vector.is_real else 'smax'}.{vector.suffix}"
    return vector.dtype, lambda _, builder, value: call_llvm(builder, name, value.type.element, value)
