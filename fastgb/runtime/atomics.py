"""Atomic access to spans of int64, and calls by address: the primitives (`lowering.py`) that `scheduler.py` needs."""

from typing import Any

from llvmlite import ir
from numba import types

from fastgb.runtime import numba_internals
from fastgb.runtime.lowering import INT32, WORD, WORD_BYTES, Operation, primitive
from fastgb.runtime.spans import SpanType, locate


@primitive
def atomic_add(span: SpanType, index: Any, amount: Any) -> Operation:
    """Add to `span[index]`, and return its value before the addition."""

    def emit(context: Any, builder: Any, words: Any, at: Any, added: Any) -> Any:
        return builder.atomic_rmw("add", locate(context, builder, words, at), added, "seq_cst")

    return types.int64, emit


@primitive
def atomic_load(span: SpanType, index: Any) -> Operation:
    """`span[index]`. Later reads see all that its writer had written before it."""

    def emit(context: Any, builder: Any, words: Any, at: Any) -> Any:
        return builder.load_atomic(locate(context, builder, words, at), "acquire", WORD_BYTES, typ=WORD)

    return types.int64, emit


@primitive
def atomic_store(span: SpanType, index: Any, value: Any) -> Operation:
    """Set `span[index]`, after all earlier writes."""

    def emit(context: Any, builder: Any, words: Any, at: Any, new: Any) -> None:
        builder.store_atomic(new, locate(context, builder, words, at), "release", WORD_BYTES)

    return types.void, emit


@primitive
def call_at(address: Any, arguments: Any) -> Operation:
    """Call `int32 f(int64 *result, ...)` with a tuple of words, and return its status and its result.

    Kernels and the clock have that form. C's calling conventions let a function ignore surplus arguments.
    """

    def emit(context: Any, builder: Any, function: Any, words: Any) -> Any:
        result = numba_internals.stack_value(builder, WORD(0))
        values = [result, *numba_internals.unpack_tuple(builder, words)]
        pointer = builder.inttoptr(function, ir.FunctionType(INT32, [value.type for value in values]).as_pointer())
        status = builder.sext(builder.call(pointer, values), WORD)
        return numba_internals.pack_tuple(builder, [status, builder.load(result)])

    return types.UniTuple(types.int64, 2), emit


@primitive
def call_kernel(address: Any, arguments: Any) -> Operation:
    """Call the kernel at `address` with a tuple of words. If it fails, so does the caller."""

    def emit(context: Any, builder: Any, function: Any, words: Any) -> None:
        numba_internals.call_at_address(context, builder, function, numba_internals.unpack_tuple(builder, words))

    return types.void, emit
