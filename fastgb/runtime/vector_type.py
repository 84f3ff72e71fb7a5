"""The compiler's type for a SIMD vector, and Python's operators on it. Kernels import `vectors.py`, not this file."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from fastgb.runtime.lowering import INT32, Operation, call_llvm, define, widened

# The IR builder's method for each operator: on signed integers, on unsigned ones, and on floats.
_INSTRUCTIONS = {
    "add": ("add", "add", "fadd"),
    "sub": ("sub", "sub", "fsub"),
    "mul": ("mul", "mul", "fmul"),
    "truediv": ("sdiv", "udiv", "fdiv"),
    "and": ("and_", "and_", None),
    "or": ("or_", "or_", None),
    "xor": ("xor", "xor", None),
    "lshift": ("shl", "shl", None),
    "rshift": ("ashr", "lshr", None),
}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


class VectorType(types.Type):
    """So many lanes of one dtype. A mask is a vector of booleans."""

    def __init__(self, dtype: Any, lanes: int) -> None:
        self.dtype = dtype
        self.lanes = lanes
        self.is_real = isinstance(dtype, types.Float)
        self.is_signed = getattr(dtype, "signed", False)
        self.bits = getattr(dtype, "bitwidth", 1)
        self.suffix = f"v{lanes}{'f' if self.is_real else 'i'}{self.bits}"  # in the names of LLVM's intrinsics
        super().__init__(f"Vector({dtype}, {lanes})")

    def choose(self, signed: Any, unsigned: Any, real: Any) -> Any:
        """The argument that goes with this type's lanes."""
        if self.is_real:
            return real
        return signed if self.is_signed else unsigned


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.lanes))


def broadcast(context: Any, builder: Any, value: Any, value_type: Any, vector: VectorType) -> Any:
    """Emit a vector of copies of a scalar. A vector comes back as it is."""
    if isinstance(value_type, VectorType):
        return value
    empty = context.get_value_type(vector)(ir.Undefined)
    first = builder.insert_element(empty, context.cast(builder, value, value_type, vector.dtype), INT32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(INT32, vector.lanes)(None))


def _define_binary(function: Any, combine: Callable[..., Any], gives_mask: bool = False) -> None:
    """`combine(builder, type, a, b)` emits `function` of two vectors. A scalar on the right is broadcast for it."""

    def rule(vector: VectorType, other: Any) -> Operation:
        if isinstance(other, VectorType) and other != vector:
            return None

        def emit(context: Any, builder: Any, a: Any, b: Any) -> Any:
            return combine(builder, vector, a, broadcast(context, builder, b, other, vector))

        return (VectorType(types.boolean, vector.lanes) if gives_mask else vector), emit

    define(function, rule, VectorType, types.Type)


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, vector, a, b: getattr(builder, vector.choose(*_INSTRUCTIONS[name]))(a, b)


def _comparison(symbol: str) -> Callable[..., Any]:
    def combine(builder: Any, vector: VectorType, a: Any, b: Any) -> Any:
        return vector.choose(builder.icmp_signed, builder.icmp_unsigned, builder.fcmp_ordered)(symbol, a, b)

    return combine


def define_extreme(function: Any, symbol: str) -> None:
    """Make `function(a, b)` give, in each lane, `a` if `a <symbol> b` and else `b`."""
    compare = _comparison(symbol)
    _define_binary(function, lambda builder, vector, a, b: builder.select(compare(builder, vector, a, b), a, b))


def intrinsic_rule(name: str) -> Callable[..., Operation]:
    """The rule for one of LLVM's functions of a vector of floats."""

    def rule(vector: VectorType) -> Operation:
        return vector, lambda _, builder, value: call_llvm(builder, f"llvm.{name}.{vector.suffix}", value.type, value)

    return rule


def _negate(vector: VectorType) -> Operation:
    return vector, lambda _, builder, value: builder.fneg(value)


def _get_lane(vector: VectorType, lane: Any) -> Operation:
    def emit(context: Any, builder: Any, value: Any, index: Any) -> Any:
        return context.cast(builder, builder.extract_element(value, index), vector.dtype, widened(vector.dtype))

    return widened(vector.dtype), emit


for _name in _INSTRUCTIONS:
    _define_binary(getattr(operator, f"__{_name}__"), _arithmetic(_name))
    _define_binary(getattr(operator, f"__i{_name}__"), _arithmetic(_name))
for _name, _symbol in _COMPARISONS.items():
    _define_binary(getattr(operator, _name), _comparison(_symbol), gives_mask=True)
define(operator.getitem, _get_lane, VectorType, types.Integer)
define(operator.neg, _negate, VectorType)
define(abs, intrinsic_rule("fabs"), VectorType)
