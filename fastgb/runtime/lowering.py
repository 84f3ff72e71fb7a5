"""Shorthand for teaching Numba a new operation, as `spans.py`, `vectors.py` and `atomics.py` do.

An operation is written as a rule, which runs while a kernel is compiled. Its parameters have the names of the operands,
but hold their *types*. It returns the result's type and an `emit` function, or None to refuse those types.
`emit(context, builder, *values)` then writes the LLVM IR, from the operands' values in the same order.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin

from fastgb.runtime.numba_internals import declare_function, declare_in_module, no_value

WORD = ir.IntType(64)
WORD_BYTES = 8
INT32 = ir.IntType(32)
Operation = tuple[Any, Callable[..., Any]] | None  # what a rule returns


def define(key: Any, rule: Callable[..., Operation], *patterns: Any) -> None:
    """Let `rule`, a function of the operands' types, say what `key` does to operands that match `patterns`."""

    def signature_of(operands: Any) -> Any:
        matches = len(operands) == len(patterns) and all(map(isinstance, operands, patterns, strict=True))
        operation = rule(*operands) if matches else None
        if operation is None:
            return None
        result_type, _ = operation
        return result_type(*operands)

    declare_function(key, signature_of)

    @lower_builtin(key, *(types.Any if pattern is types.Type else pattern for pattern in patterns))
    def _(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operation = rule(*signature.args)
        assert operation is not None
        _, emit = operation
        result = emit(context, builder, *values)
        return no_value(context) if result is None else result


def primitive(rule: Callable[..., Operation]) -> Callable[..., Any]:
    """Make a function that only kernels can call. `rule` receives the types of its arguments."""

    @functools.wraps(rule)
    def compiled_only(*arguments: Any) -> Any:
        raise TypeError(f"{rule.__name__} exists only inside kernels")

    define(compiled_only, rule, *[types.Type] * len(inspect.signature(rule).parameters))
    return compiled_only


def call_llvm(builder: Any, name: str, result_type: Any, *values: Any) -> Any:
    function_type = ir.FunctionType(result_type, [value.type for value in values])
    return builder.call(declare_in_module(builder.module, function_type, name), values)


def to_word(context: Any, builder: Any, value: Any, source: Any) -> Any:
    return context.cast(builder, value, source, types.int64)


def widened(dtype: Any) -> Any:
    """Integers are read as int64, since Numba makes a float of an unsigned and a signed one."""
    return types.int64 if isinstance(dtype, types.Integer) else dtype
