"""The two decorators that own every compiler option: `kernel` and `inline`.

Numba turns each function into LLVM IR and stops there. A kernel and its helpers are then optimised once, together,
with no Python wrapper, which takes a fraction of the time of `numba.njit`.
"""

import ctypes
import functools
import inspect
import os
import time
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from numba import types
from numba.core import compiler, compiler_lock, compiler_machinery, ir, registry, typed_passes, untyped_passes
from numba.extending import lower_builtin, type_callable

from fastgb.runtime import native
from fastgb.runtime.lowering import WORD, Operation, primitive, widened
from fastgb.runtime.structs import Struct, compiled_type

Function = TypeVar("Function", bound=Callable[..., Any])
MAX_ARGUMENTS = 6
RETURNED_NONE = -2  # Numba's status for a bare `return` in a function that returns a number elsewhere
KERNEL_NAMES: dict[int, str] = {}  # by address
COMPILE_SECONDS: dict[int, float] = {}  # by address; loading from the cache counts too
_Entry = ctypes.CFUNCTYPE(ctypes.c_int32, *[ctypes.c_void_p] * (2 + MAX_ARGUMENTS))
_DISCARDED = (ctypes.c_int64 * 2)()  # Numba's convention puts a result and an exception first


if hasattr(os, "register_at_fork"):  # a child must not inherit the lock from a thread that it will not have
    _lock = compiler_lock.global_compiler_lock
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class _Modules:
    """Stands in for Numba's code library, and only collects IR."""

    recorded_timings = None

    def __init__(self) -> None:
        self.codegen = registry.cpu_target.target_context.codegen()
        self.texts: dict[str, None] = {}
        self._reload_init: set[Any] = set()

    def create_ir_module(self, name: str) -> Any:
        return self.codegen._create_empty_module(name)

    def add_ir_module(self, module: Any) -> None:
        self.texts[str(module)] = None

    def add_linking_library(self, other: Any) -> None:
        self.texts.update(other.texts if isinstance(other, _Modules) else {other.get_llvm_str(): None})


def _extreme(symbol: str) -> Callable[..., Any]:
    def extreme(a: Any, b: Any) -> Operation:
        common = registry.cpu_target.typing_context.unify_pairs(*(widened(types.unliteral(each)) for each in (a, b)))

        def emit(context: Any, builder: Any, *values: Any) -> Any:
            first, second = (context.cast(builder, *each, common) for each in zip(values, (a, b), strict=True))
            compare = builder.fcmp_ordered if isinstance(common, types.Float) else builder.icmp_signed
            return builder.select(compare(symbol, second, first), second, first)

        return common, emit

    return primitive(extreme)


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _OwnExtremes(compiler_machinery.FunctionPass):
    """Numba's `min` and `max` are slow to compile, and stay real calls."""

    _name = "fastgb_extremes"
    _OWN: ClassVar = {"min": _extreme("<"), "max": _extreme(">")}

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for statement in block.find_insts(ir.Assign):
                if isinstance(found := statement.value, ir.Global) and found.name in self._OWN:
                    found.value = self._OWN[found.name]
        return True


class _Pipeline(compiler.CompilerBase):
    """Numba's passes, less those for arrays, closures and objects."""

    def define_pipelines(self) -> list[Any]:
        manager = compiler_machinery.PassManager("fastgb")
        for stage in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            untyped_passes.DeadBranchPrune,
            _OwnExtremes,
            typed_passes.NopythonTypeInference,
            typed_passes.IRLegalization,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            manager.add_pass(stage)
        manager.finalize()
        return [manager]


@functools.cache
def _translate(function: Callable[..., Any], argument_types: tuple[Any, ...], inlined: bool) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model, flags.nrt, flags.forceinline = "numpy", False, inlined
    contexts = registry.cpu_target.typing_context, registry.cpu_target.target_context
    return compiler.compile_extra(*contexts, function, argument_types, None, flags, {}, _Modules(), _Pipeline)


def _expose(function: Function, inlined: bool) -> Function:
    @type_callable(function)
    def _(context: Any) -> Any:
        @functools.wraps(function)
        def typer(*arguments: Any) -> Any:
            return _translate(function, tuple(map(types.unliteral, arguments)), inlined).signature

        return typer

    @lower_builtin(function, types.VarArg(types.Any))
    def _(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = _translate(function, signature.args, inlined)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, arguments)

    return function


def inline(function: Function) -> Function:
    """Make a function callable from kernels, for any argument types."""
    return _expose(function, True)


def routine(function: Function) -> Function:
    """Like `inline`, but a real call, for a hot loop that needs all the registers."""
    return _expose(function, False)


def unrolled(body: Callable[..., None], count: int) -> Callable[..., None]:
    """A function that calls `body(index, ...)` for each index in straight code, where LLVM would keep a loop."""

    def calls(*types_: Any) -> Operation:
        def emit(context: Any, builder: Any, *values: Any) -> None:
            signature = types.void(types.int64, *types_)
            for index in range(count):
                context.get_function(body, signature)(builder, [WORD(index), *values])

        return types.void, emit

    signature = inspect.signature(body)
    calls.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])  # type: ignore[attr-defined]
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
        self.function, self.name = function, function.__name__

    def _compile(self) -> bytes:
        parameters = inspect.signature(self.function).parameters.values()
        result = _translate(self.function, tuple(compiled_type(each.annotation) for each in parameters), False)
        returned = result.signature.return_type
        if not isinstance(getattr(returned, "type", returned), types.Integer | types.NoneType):
            raise TypeError(f"the kernel {self.name} must return an int or None, not {returned}")
        return native.build(result.library.texts, result.fndesc.mangled_name)

    @functools.cached_property
    def address(self) -> int:
        with compiler_lock.global_compiler_lock:
            started = time.perf_counter()
            if not self.function.__module__.startswith("fastgb."):  # the cache cannot see edits to other code
                address = native.load(self._compile())
            else:
                address = native.load(native.cached(self.name, _describe(self.function), self._compile))
            COMPILE_SECONDS[address] = time.perf_counter() - started
        KERNEL_NAMES[address] = self.name.lstrip("_")
        return address

    @functools.cached_property
    def _entry(self) -> Any:
        return _Entry(self.address)

    def __call__(self, *arguments: Struct | int) -> None:
        """Run once on this thread."""
        words = [each if isinstance(each, int) else each.address for each in arguments]
        if self._entry(_DISCARDED, _DISCARDED, *words, *[0] * (MAX_ARGUMENTS - len(words))) not in (0, RETURNED_NONE):
            raise IndexError(f"the kernel {self.name} reached outside an array")


kernel = Kernel
