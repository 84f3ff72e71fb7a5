"""Arrays as kernels see them: a pointer and a shape.

A span has no strides, no negative indices and no reference count. `span[i]` is an element, or a row of a table.
With NUMBA_BOUNDSCHECK=1 every access is checked, vector loads and stores too.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from fastgb.runtime import numba_internals
from fastgb.runtime.lowering import INT32, WORD, Operation, call_llvm, define, primitive, to_word, widened


class SpanType(types.Type):
    def __init__(self, dtype: Any, ndim: int = 1) -> None:
        self.dtype, self.ndim = dtype, ndim
        super().__init__(f"Span({dtype}, {ndim})")


@register_model(SpanType)
class _SpanModel(models.PrimitiveModel):
    def __init__(self, manager: Any, span: SpanType) -> None:
        pointer = manager.lookup(span.dtype).get_data_type().as_pointer()
        super().__init__(manager, span, ir.LiteralStructType([pointer] + [WORD] * span.ndim))


def make_span(context: Any, builder: Any, span: SpanType, start: Any, *shape: Any) -> Any:
    pointer_type = context.get_value_type(span).elements[0]
    return numba_internals.pack_struct(builder, [builder.bitcast(start, pointer_type), *shape])


def locate(builder: Any, context: Any, span: Any, index: Any, count: Any = None, stride: Any = None) -> Any:
    """The address of `count` items (one by default) from `index` on."""
    if numba_internals.checks_bounds():
        end = builder.add(index, count or WORD(1))
        before = builder.icmp_signed("<", index, WORD(0))
        with builder.if_then(builder.or_(before, builder.icmp_signed(">", end, builder.extract_value(span, 1)))):
            numba_internals.return_out_of_bounds(context, builder)
    return builder.gep(builder.extract_value(span, 0), [builder.mul(index, stride) if stride else index])


def _get_item(span: SpanType, index: Any) -> Operation:
    item = SpanType(span.dtype, span.ndim - 1) if span.ndim > 1 else widened(span.dtype)

    def emit(context: Any, builder: Any, value: Any, at: Any) -> Any:
        shape, stride = [builder.extract_value(value, axis + 1) for axis in range(1, span.ndim)], None
        for length in shape:
            stride = builder.mul(stride, length) if stride else length
        address = locate(builder, context, value, to_word(context, builder, at, index), stride=stride)
        if shape:
            return make_span(context, builder, item, address, *shape)
        element = numba_internals.load_element(context, builder, span.dtype, address)
        return context.cast(builder, element, span.dtype, item)

    return item, emit


def _set_item(span: SpanType, index: Any, item: Any) -> Operation:
    def emit(context: Any, builder: Any, value: Any, at: Any, new: Any) -> None:
        address = locate(builder, context, value, to_word(context, builder, at, index))
        numba_internals.store_element(
            context, builder, span.dtype, context.cast(builder, new, item, span.dtype), address
        )

    return (types.void, emit) if span.ndim == 1 else None


define(operator.getitem, _get_item, SpanType, types.Integer)
define(operator.setitem, _set_item, SpanType, types.Integer, types.Type)
define(len, lambda _: (types.int64, lambda context, builder, value: builder.extract_value(value, 1)), SpanType)


@primitive
def skip(span: SpanType, count: Any) -> Operation:
    """What NumPy writes as `span[count:]`."""

    def emit(context: Any, builder: Any, value: Any, skipped: Any) -> Any:
        skipped = to_word(context, builder, skipped, count)
        start = locate(builder, context, value, skipped, WORD(0))
        return make_span(context, builder, span, start, builder.sub(builder.extract_value(value, 1), skipped))

    return span, emit


@primitive
def first_of(span: SpanType, count: Any) -> Operation:
    """What NumPy writes as `span[:count]`."""

    def emit(context: Any, builder: Any, value: Any, kept: Any) -> Any:
        kept = to_word(context, builder, kept, count)
        return make_span(context, builder, span, locate(builder, context, value, WORD(0), kept), kept)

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
    """A small span of zeros that lasts until the kernel returns."""
    span, size = SpanType(dtype.dtype), length.literal_value

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        memory = numba_internals.stack_memory(builder, context.get_data_type(span.dtype), size)
        memory.align = 64
        numba_internals.memset(builder, memory, WORD(size * span.dtype.bitwidth // 8), 0)
        return make_span(context, builder, span, memory, WORD(size))

    return span, emit


@primitive
def address(span: SpanType) -> Operation:
    return types.int64, lambda _, builder, value: builder.ptrtoint(builder.extract_value(value, 0), WORD)


@primitive
def as_span(source: SpanType, dtype: Any) -> Operation:
    """The same memory as elements of another type."""
    span = SpanType(dtype.dtype)

    def emit(context: Any, builder: Any, value: Any, _: Any) -> Any:
        bits = builder.mul(builder.extract_value(value, 1), WORD(source.dtype.bitwidth))
        length = builder.udiv(bits, WORD(span.dtype.bitwidth))
        return make_span(context, builder, span, builder.extract_value(value, 0), length)

    return span, emit


@primitive
def prefetch(span: SpanType, index: Any) -> Operation:
    """Ask for an element's cache line. Any index is safe."""

    def emit(context: Any, builder: Any, value: Any, at: Any) -> None:
        address = builder.gep(builder.extract_value(value, 0), [to_word(context, builder, at, index)])
        intent = INT32(0), INT32(2), INT32(1)  # to read, into the second-level cache, as data
        arguments = builder.bitcast(address, numba_internals.BYTE_POINTER), *intent
        call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), *arguments)

    return types.void, emit


@primitive
def copy(source: SpanType, target: SpanType, count: Any) -> Operation:
    """Copy the first `count` elements. The spans may overlap."""

    def emit(context: Any, builder: Any, origin: Any, destination: Any, n: Any) -> None:
        ends = [locate(builder, context, span, WORD(0), n) for span in (destination, origin)]
        numba_internals.memmove(builder, *ends, n, source.dtype.bitwidth // 8)

    return (types.void, emit) if source == target else None


@primitive
def clear(span: SpanType, count: Any) -> Operation:
    """Zero the first `count` elements."""

    def emit(context: Any, builder: Any, value: Any, n: Any) -> None:
        size = builder.mul(n, WORD(numba_internals.size_of(context, span.dtype)))
        numba_internals.memset(builder, locate(builder, context, value, WORD(0), n), size, 0)

    return types.void, emit
