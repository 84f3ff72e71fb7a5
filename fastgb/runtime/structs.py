"""Named sets of arrays and numbers that Python and kernels share. A kernel receives a struct as a single pointer.

A struct's memory is a row of 64-bit words, in the order of its fields. A number takes one word, another struct one for
its address, and an array one for its address and one for each length. A kernel sees an array as a span (`spans.py`).
"""

import math
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, dataclass_transform, get_args

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_getattr_generic, lower_setattr_generic, models, register_model
from numpy.typing import DTypeLike, NDArray

from fastgb.runtime import numba_internals
from fastgb.runtime.lowering import WORD, WORD_BYTES
from fastgb.runtime.spans import SpanType, make_span

Array = NDArray[Any]
# A field's annotation gives its dtype and, past one, its number of dimensions.
Bytes = Annotated[Array, np.uint8]
Ints = Annotated[Array, np.int32]
Longs = Annotated[Array, np.int64]
Floats = Annotated[Array, np.float32]
Doubles = Annotated[Array, np.float64]
CACHE_LINE = 64  # bytes


def aligned(shape: int | tuple[int, ...], dtype: DTypeLike, allocate: Callable[..., Array] = np.zeros) -> Array:
    """Zeros that start on a cache line. Pages that are never written cost no memory."""
    size = math.prod((shape,) if isinstance(shape, int) else shape) * np.dtype(dtype).itemsize
    raw = allocate(size + CACHE_LINE, np.uint8)
    first = -address_of(raw) % CACHE_LINE
    return raw[first : first + size].view(dtype).reshape(shape)


def scratch(shape: int | tuple[int, ...], dtype: DTypeLike) -> Array:
    """As `aligned`, but not cleared: for what is written before it is read."""
    return aligned(shape, dtype, np.empty)


def address_of(array: Array) -> int:
    return array.ctypes.data


class StructType(types.Type):
    """The compiler's type for the instances of one subclass of `Struct`."""

    def __init__(self, layout: type[Struct]) -> None:
        self.layout = layout
        super().__init__(f"{layout.__module__}.{layout.__qualname__}")


def compiled_type(annotation: Any) -> Any:
    """The compiler's type for a field or a kernel's parameter. A bool is an int64 there."""
    if annotation is float:
        return types.float64
    if annotation in (int, bool):
        return types.int64
    if isinstance(annotation, type):
        return StructType(annotation)
    _, dtype, *ndim = get_args(annotation)
    return SpanType(numba.from_dtype(np.dtype(dtype)), *ndim)


class _Number:
    """A field that kernels may change too, so its word is the only copy."""

    def __init__(self, offset: int, compiled: Any) -> None:
        self.offset = offset
        self.compiled = compiled
        self.view = "_reals" if compiled == types.float64 else "_words"

    def __get__(self, struct: Any, owner: Any = None) -> Any:
        return struct.__dict__[self.view][self.offset]

    def __set__(self, struct: Any, value: Any) -> None:
        struct.__dict__[self.view][self.offset] = value


class _Reference:
    """A field that holds an array or another struct. Reading it finds the object in the instance's `__dict__`."""

    def __init__(self, offset: int, compiled: Any, name: str, annotation: Any) -> None:
        self.offset = offset
        self.compiled = compiled
        self.name = name
        self.dtype = np.dtype(get_args(annotation)[1]) if isinstance(compiled, SpanType) else None

    def __set__(self, struct: Any, value: Any) -> None:
        if self.dtype is None:
            words = [value.address]
        elif value.dtype == self.dtype and value.ndim == self.compiled.ndim and value.flags.c_contiguous:
            words = [address_of(value), *value.shape]
        else:
            raise TypeError(f"{self.name} must be a contiguous {self.compiled}, not {value.dtype} {value.shape}")
        for offset, word in enumerate(words, self.offset):
            struct._words[offset] = word
        struct.__dict__[self.name] = value


@dataclass_transform(kw_only_default=True)
class Struct:
    """Subclasses list fields as a dataclass does. Python must not replace an array while a kernel uses it."""

    _fields: ClassVar[dict[str, _Number | _Reference]]
    _defaults: ClassVar[dict[str, Any]]
    _size: ClassVar[int]  # in words

    def __init_subclass__(cls) -> None:
        cls._fields = {}
        cls._size = 0
        cls._defaults = {name: vars(cls)[name] for name in cls.__annotations__ if name in vars(cls)}
        for name, annotation in cls.__annotations__.items():
            compiled = compiled_type(annotation)
            if isinstance(compiled, types.Number):
                cls._fields[name] = _Number(cls._size, compiled)
            else:
                cls._fields[name] = _Reference(cls._size, compiled, name, annotation)
            cls._size += 1 + getattr(compiled, "ndim", 0)
            setattr(cls, name, cls._fields[name])

    def __init__(self, **fields: Any) -> None:
        fields = self._defaults | fields
        if fields.keys() != self._fields.keys():
            raise TypeError(f"{type(self).__name__} lacks or does not have {fields.keys() ^ self._fields.keys()}")
        memory = np.zeros(self._size, np.int64)
        self.address = address_of(memory)
        self._words = memory.data
        self._reals = memory.view(np.float64).data
        for name, value in fields.items():
            setattr(self, name, value)

    def __reduce__(self) -> Any:
        """A copy needs addresses of its own."""
        return _rebuild, (type(self), {name: getattr(self, name) for name in self._fields})

    def address_of(self, name: str) -> int:
        """The address of a field's first word."""
        return self.address + WORD_BYTES * self._fields[name].offset


def _rebuild(layout: type[Struct], fields: dict[str, Any]) -> Struct:
    return layout(**fields)


@register_model(StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, struct: StructType) -> None:
        super().__init__(manager, struct, WORD.as_pointer())


def _field_type(struct: StructType, name: str) -> Any:
    return getattr(struct.layout._fields.get(name), "compiled", None)


numba_internals.declare_attributes(StructType, _field_type)


def _field_address(builder: Any, struct: Any, offset: int, value_type: Any) -> Any:
    return builder.bitcast(builder.gep(struct, [WORD(offset)]), value_type.as_pointer())


@lower_getattr_generic(StructType)
def _get_field(context: Any, builder: Any, struct: StructType, value: Any, name: str) -> Any:
    field = struct.layout._fields[name]
    if isinstance(field, _Number):
        return builder.load(_field_address(builder, value, field.offset, context.get_value_type(field.compiled)))

    def load_invariant(offset: int, value_type: ir.Type) -> Any:
        """Load a word that no kernel changes, and tell LLVM so, or each store would force a reload."""
        word = builder.load(_field_address(builder, value, field.offset + offset, value_type))
        word.set_metadata("invariant.load", builder.module.add_metadata([]))
        return word

    if isinstance(field.compiled, StructType):
        return load_invariant(0, WORD.as_pointer())
    shape = [load_invariant(axis + 1, WORD) for axis in range(field.compiled.ndim)]
    return make_span(context, builder, field.compiled, load_invariant(0, numba_internals.BYTE_POINTER), *shape)


@lower_setattr_generic(StructType)
def _set_field(context: Any, builder: Any, signature: Any, values: Any, name: str) -> None:
    field = signature.args[0].layout._fields[name]
    new = context.cast(builder, values[1], signature.args[1], field.compiled)
    builder.store(new, _field_address(builder, values[0], field.offset, new.type))
