"""The decorators that own every compiler option: `kernel`, which Python calls, and `inline` and `routine`, its helpers.

Numba turns each function into LLVM IR and stops there (`numba_internals.py`). A kernel and its helpers are then
optimised once, together (`native.py`), and kept on disk (`cache.py`). With no Python wrapper, that takes a fraction of
the time of `numba.njit`. docs/kernels.md says what a kernel may contain.
"""

import ctypes
import functools
import inspect
import os
import time
from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import lower_builtin, type_callable

from fastgb.runtime import cache, native, numba_internals
from fastgb.runtime.lowering import WORD, Operation, primitive, widened
from fastgb.runtime.numba_internals import OUT_OF_BOUNDS, RETURNED, RETURNED_NONE, compiling, translate
from fastgb.runtime.structs import Struct, compiled_type

MAX_ARGUMENTS = 6  # of a kernel: its structs, the task and the thread
KERNEL_NAMES: dict[int, str] = {}  # by address
COMPILE_SECONDS: dict[int, float] = {}  # by address; loading from the cache counts too
# Every kernel is called as `status = kernel(result *, exception **, arguments...)`, and ignores surplus arguments.
_Entry = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * (2 + MAX_ARGUMENTS))
_DISCARDED = ctypes.byref(ctypes.c_int64())  # for a result that nobody reads


if hasattr(os, "register_at_fork"):  # a child must not inherit the lock from a thread that it will not have
    os.register_at_fork(before=compiling.acquire, after_in_parent=compiling.release, after_in_child=compiling.release)


def _scalar_extreme(symbol: str) -> Callable[..., Any]:
    """`min` or `max` of two numbers: the second if `second <symbol> first`, and else the first."""

    def extreme(first_type: Any, second_type: Any) -> Operation:
        common = numba_internals.common_type(*(widened(types.unliteral(each)) for each in (first_type, second_type)))

        def emit(context: Any, builder: Any, first: Any, second: Any) -> Any:
            first = context.cast(builder, first, first_type, common)
            second = context.cast(builder, second, second_type, common)
            compare = builder.fcmp_ordered if isinstance(common, types.Float) else builder.icmp_signed
            return builder.select(compare(symbol, second, first), second, first)

        return common, emit

    return primitive(extreme)


# Numba's `min` and `max` are slow to compile, and stay real calls.
numba_internals.OWN_BUILTINS.update(min=_scalar_extreme("<"), max=_scalar_extreme(">"))


def _expose[Function: Callable[..., Any]](function: Function, is_inlined: bool) -> Function:
    """Teach Numba to type and to emit a call to `function`, which is translated for each call's argument types."""

    @type_callable(function)
    def _(context: Any) -> Any:
        @functools.wraps(function)
        def typer(*arguments: Any) -> Any:
            return translate(function, tuple(map(types.unliteral, arguments)), is_inlined).signature

        return typer

    @lower_builtin(function, types.VarArg(types.Any))
    def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return translate(function, signature.args, is_inlined).call(context, builder, signature, arguments)

    return function


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Make a function callable from kernels, for any argument types. To Python it stays the plain function."""
    return _expose(function, is_inlined=True)


def routine[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `inline`, but a real call, for a hot loop that needs all the registers."""
    return _expose(function, is_inlined=False)


def unrolled(body: Callable[..., None], count: int) -> Callable[..., None]:
    """A function that calls `body(index, ...)` for each index in straight code, where LLVM would keep a loop."""

    def calls(*argument_types: Any) -> Operation:
        def emit(context: Any, builder: Any, *values: Any) -> None:
            signature = types.void(types.int64, *argument_types)
            for index in range(count):
                numba_internals.call_by_name(context, builder, body, signature, [WORD(index), *values])

        return types.void, emit

    signature = inspect.signature(body)
    without_index = list(signature.parameters.values())[1:]
    calls.__signature__ = signature.replace(parameters=without_index)  # type: ignore[attr-defined]
    return primitive(calls)


def _describe(value: Any) -> str:
    """Tell the variants of a kernel apart by what their closures hold."""
    if not inspect.isfunction(value):
        return repr(value)
    held = [_describe(cell.cell_contents) for cell in value.__closure__ or ()]
    return f"{value.__module__}.{value.__qualname__}{held}"


class Kernel:
    """Compiled code that runs without the GIL. It is compiled, or loaded from the cache, on first use.

    Its parameters are structs, then optionally a task number, then optionally the number of the thread that runs it.
    It may return the work that it did, as an int, for the profiler. None counts as 0.
    """

    def __init__(self, function: Callable[..., int | None]) -> None:
        self.function = function
        self.name = function.__name__

    def compile(self, target: native.Target | None = None) -> bytes:
        """An object file for `target`, or for this machine."""
        parameters = inspect.signature(self.function).parameters.values()
        translation = translate(self.function, tuple(compiled_type(each.annotation) for each in parameters), False)
        returned = translation.signature.return_type
        unwrapped = returned.type if isinstance(returned, types.Optional) else returned
        if not isinstance(unwrapped, types.Integer | types.NoneType):
            raise TypeError(f"the kernel {self.name} must return an int or None, not {returned}")
        return native.build(translation.modules, translation.symbol, target or native.host())

    @functools.cached_property
    def address(self) -> int:
        """Where its machine code lies. A kernel from outside the package is compiled anew in each process."""
        with compiling:
            started = time.perf_counter()
            if cache.covers(inspect.getfile(self.function)):
                code = cache.cached(self.name, _describe(self.function), self.compile)
            else:
                code = self.compile()
            address = native.load(code)
            COMPILE_SECONDS[address] = time.perf_counter() - started
        KERNEL_NAMES[address] = self.name.lstrip("_")
        return address

    @functools.cached_property
    def _entry(self) -> Any:
        return _Entry(self.address)

    def __call__(self, *arguments: Struct | int) -> None:
        """Run once on this thread."""
        words = [argument if isinstance(argument, int) else argument.address for argument in arguments]
        padding = [0] * (MAX_ARGUMENTS - len(words))
        exception = ctypes.c_int64()
        status = self._entry(_DISCARDED, ctypes.byref(exception), *words, *padding)
        if status not in (RETURNED, RETURNED_NONE):
            raise failure(self.address, status, exception.value)


class BoundKernel:
    """A kernel's call with its arguments converted once and for all, which takes ctypes a third of the time.

    `run()` returns a status, which is 0 unless the kernel failed. A brief call keeps the GIL, since getting it back
    from a busy thread takes milliseconds.
    """

    def __init__(self, kernel: Kernel, *words: int, is_brief: bool = False) -> None:
        self._address = kernel.address
        self._exception = ctypes.c_int64()
        function_type = ctypes.PYFUNCTYPE if is_brief else ctypes.CFUNCTYPE
        entry = function_type(ctypes.c_int32)(kernel.address)
        entry.argtypes = None  # type: ignore[assignment]
        arguments = map(ctypes.c_void_p.from_param, words)
        self.run = functools.partial(entry, _DISCARDED, ctypes.byref(self._exception), *arguments)

    def error(self, status: int) -> Exception:
        """What to raise for a status that is not 0."""
        return failure(self._address, status, self._exception.value)


def failure(kernel_address: int, status: int, exception_address: int) -> Exception:
    """The error for a kernel that failed, from the status and the exception that it gave back."""
    name = KERNEL_NAMES[kernel_address]
    if status == OUT_OF_BOUNDS:
        return IndexError(f"the kernel {name} reached outside an array")
    return RuntimeError(f"the kernel {name} raised {numba_internals.exception_at(exception_address)!r}")


kernel = Kernel
