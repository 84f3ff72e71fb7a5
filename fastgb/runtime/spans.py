"""Arrays as kernels see them: a pointer and a shape.

A span has no strides, no negative indices and no reference count. `span[i]` is an element, or a row of a table.
With NUMBA_BOUNDSCHECK=1 every access is checked, vector loads and stores too. `lowering.py` explains `primitive`.
"""

import functools
import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from fastgb.runtime import numba_internals
from fastgb.runtime.lowering import INT32, WORD, Operation, call_llvm, define, primitive, to_word, widened

_STACK_ALIGNMENT = 64  # bytes: enough for the widest vector


class SpanType(types.Type):
    """The compiler's type for a span. Its value in IR is `{pointer, length of each axis...}`."""

    def __init__(self, dtype: Any, ndim: int = 1) -> None:
        self.dtype = dtype
        self.ndim = ndim
        super().__init__(f"Span({dtype}, {ndim})")


@register_model(SpanType)
class _SpanModel(models.PrimitiveModel):
    def __init__(self, manager: Any, span: SpanType) -> None:
        pointer = manager.lookup(span.dtype).get_data_type().as_pointer()
        super().__init__(manager, span, ir.LiteralStructType([pointer] + [WORD] * span.ndim))


def _start(builder: Any, span: Any) -> Any:
    return builder.extract_value(span, 0)


def _length(builder: Any, span: Any, axis: int = 0) -> Any:
    return builder.extract_value(span, 1 + axis)


def make_span(context: Any, builder: Any, span: SpanType, start: Any, *shape: Any) -> Any:
    """Emit a span of the type `span`, from a pointer and its lengths."""
    pointer_type = context.get_value_type(span).elements[0]
    return numba_internals.pack_struct(builder, [builder.bitcast(start, pointer_type), *shape])


def locate(context: Any, builder: Any, span: Any, index: Any, count: Any = None, stride: Any = None) -> Any:
    """Emit the address of `count` items (one by default) from `index` on. An item is `stride` elements, if given."""
    if numba_internals.checks_bounds():
        end = builder.add(index, count or WORD(1))
        is_before = builder.icmp_signed("<", index, WORD(0))
        is_after = builder.icmp_signed(">", end, _length(builder, span))
        with builder.if_then(builder.or_(is_before, is_after)):
            numba_internals.return_out_of_bounds(context, builder)
    return builder.gep(_start(builder, span), [builder.mul(index, stride) if stride else index])


def _get_item(span: SpanType, index: Any) -> Operation:
    def emit_element(context: Any, builder: Any, value: Any, at: Any) -> Any:
        address = locate(context, builder, value, to_word(context, builder, at, index))
        element = numba_internals.load_element(context, builder, span.dtype, address)
        return context.cast(builder, element, span.dtype, widened(span.dtype))

    if span.ndim == 1:
        return widened(span.dtype), emit_element
    row = SpanType(span.dtype, span.ndim - 1)

    def emit_row(context: Any, builder: Any, value: Any, at: Any) -> Any:
        shape = [_length(builder, value, axis) for axis in range(1, span.ndim)]
        stride = functools.reduce(builder.mul, shape)
        address = locate(context, builder, value, to_word(context, builder, at, index), stride=stride)
        return make_span(context, builder, row, address, *shape)

    return row, emit_row


def _set_item(span: SpanType, index: Any, item: Any) -> Operation:
    def emit(context: Any, builder: Any, value: Any, at: Any, new: Any) -> None:
        address = locate(context, builder, value, to_word(context, builder, at, index))
        element = context.cast(builder, new, item, span.dtype)
        numba_internals.store_element(context, builder, span.dtype, element, address)

    return (types.void, emit) if span.ndim == 1 else None


def _len(span: SpanType) -> Operation:
    return types.int64, lambda _, builder, value: _length(builder, value)


define(operator.getitem, _get_item, SpanType, types.Integer)
define(operator.setitem, _set_item, SpanType, types.Integer, types.Type)
define(len, _len, SpanType)


@primitive
def skip(span: SpanType, count: Any) -> Operation:
    """What NumPy writes as `span[count:]`."""

    def emit(context: Any, builder: Any, value: Any, skipped: Any) -> Any:
        skipped = to_word(context, builder, skipped, count)
        start = locate(context, builder, value, skipped, WORD(0))
        return make_span(context, builder, span, start, builder.sub(_length(builder, value), skipped))

    return span, emit


@primitive
def first_of(span: SpanType, count: Any) -> Operation:
    """What NumPy writes as `span[:count]`."""

    def emit(context: Any, builder: Any, value: Any, kept: Any) -> Any:
        kept = to_word(context, builder, kept, count)
        return make_span(context, builder, span, locate(context, builder, value, WORD(0), kept), kept)

    return span, emit


@primitive
def span_at(location: Any, dtype: Any, length: Any) -> Operation:
    """Memory known only by its address. Python must keep it alive."""
    span = SpanType(dtype.dtype)

    def emit(context: Any, builder: Any, start: Any, _: Any, size: Any) -> Any:
        return make_span(context, builder, span, builder.inttoptr(start, numba_internals.BYTE_POINTER), size)

    return span, emit


@primitive
def on_stack(dtype: Any, length: Any) -> Operation:
    """A small span of zeros that lasts until its function returns. `length` must be a constant."""
    span = SpanType(dtype.dtype)
    size = length.literal_value

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        memory = numba_internals.stack_memory(builder, context.get_data_type(span.dtype), size)
        memory.align = _STACK_ALIGNMENT
        numba_internals.memset(builder, memory, WORD(size * span.dtype.bitwidth // 8), 0)
        return make_span(context, builder, span, memory, WORD(size))

    return span, emit


@primitive
def address(span: SpanType) -> Operation:
    """The address of the first element, as an int64."""
    return types.int64, lambda _, builder, value: builder.ptrtoint(_start(builder, value), WORD)


@primitive
def as_span(source: SpanType, dtype: Any) -> Operation:
    """The same memory as elements of another type."""
    span = SpanType(dtype.dtype)

    def emit(context: Any, builder: Any, value: Any, _: Any) -> Any:
        bits = builder.mul(_length(builder, value), WORD(source.dtype.bitwidth))
        length = builder.udiv(bits, WORD(span.dtype.bitwidth))
        return make_span(context, builder, span, _start(builder, value), length)

    return span, emit


@primitive
def prefetch(span: SpanType, index: Any) -> Operation:
    """Ask for an element's cache line. Any index is safe."""

    def emit(context: Any, builder: Any, value: Any, at: Any) -> None:
        address = builder.gep(_start(builder, value), [to_word(context, builder, at, index)])
        pointer = builder.bitcast(address, numba_internals.BYTE_POINTER)
        intent = INT32(0), INT32(2), INT32(1)  # to read, into the second-level cache, as data
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, *intent)

    return types.void, emit


@primitive
def copy(source: SpanType, target: SpanType, count: Any) -> Operation:
    """Copy the first `count` elements. The spans may overlap."""

    def emit(context: Any, builder: Any, origin: Any, destination: Any, n: Any) -> None:
        to_address = locate(context, builder, destination, WORD(0), n)
        from_address = locate(context, builder, origin, WORD(0), n)
        numba_internals.memmove(builder, to_address, from_address, n, source.dtype.bitwidth // 8)

    return (types.void, emit) if source == target else None


@primitive
def clear(span: SpanType, count: Any) -> Operation:
    """Zero the first `count` elements."""

    def emit(context: Any, builder: Any, value: Any, n: Any) -> None:
        size = builder.mul(n, WORD(numba_internals.size_of(context, span.dtype)))
        numba_internals.memset(builder, locate(context, builder, value, WORD(0), n), size, 0)

    return types.void, emit
