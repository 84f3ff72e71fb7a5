"""Every name that fastgb takes from Numba's private interfaces, which any release of Numba may change.

The other files use only `numba.extending`, the types, and the lowering context's casts and type look-ups. To admit a
new Numba, mend this file, widen the range in pyproject.toml and run `python -m platforms`.
"""

import ctypes
import functools
import pickle
from collections.abc import Callable, Sequence
from typing import Any

from numba import types
from numba.core import (
    cgutils,
    codegen,
    compiler,
    compiler_lock,
    compiler_machinery,
    config,
    ir,
    registry,
    typed_passes,
    untyped_passes,
)
from numba.core.typing import templates
from numba.misc.appdirs import AppDirs

# --- Settings, which Numba reads from its environment variables

compiling = compiler_lock.global_compiler_lock  # held by whichever thread is in Numba or LLVM


def checks_bounds() -> bool:
    return bool(config.BOUNDSCHECK)


def processor() -> tuple[str | None, str]:
    """NUMBA_CPU_NAME, and NUMBA_CPU_FEATURES or else this machine's."""
    return config.CPU_NAME, codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES


def cache_folders() -> tuple[str, str]:
    """NUMBA_CACHE_DIR, which may be empty, and the user's folder for caches."""
    return config.CACHE_DIR, AppDirs("numba", appauthor=False).user_cache_dir


# --- Typing


def common_type(first: Any, second: Any) -> Any:
    return registry.cpu_target.typing_context.unify_pairs(first, second)


def declare_function(key: Any, signature_of: Callable[[Sequence[Any]], Any]) -> None:
    """Type calls to `key`. `signature_of` sees constants as literal types, and gives None for operands it refuses."""

    class Template(templates.AbstractTemplate):
        prefer_literal = True

        def generic(self, operands: Any, keywords: Any) -> Any:
            return signature_of(operands)

    Template.key = key
    templates.infer_global(key, types.Function(Template))


def declare_attributes(owner: type, type_of: Callable[[Any, str], Any]) -> None:
    """Type the attributes of the instances of `owner`. `type_of` gives None for one that does not exist."""

    @templates.infer_getattr
    class Template(templates.AttributeTemplate):
        key = owner

        def generic_resolve(self, instance: Any, name: str) -> Any:
            return type_of(instance, name)


# --- Emitting IR

BYTE_POINTER = cgutils.voidptr_t
declare_in_module = cgutils.get_or_insert_function
stack_memory = cgutils.alloca_once
stack_value = cgutils.alloca_once_value
pack_struct = cgutils.make_anonymous_struct
pack_tuple = cgutils.pack_array
unpack_tuple = cgutils.unpack_tuple
memmove = cgutils.raw_memmove
memset = cgutils.memset


def constant_bytes(context: Any, builder: Any, name: str, content: bytes) -> Any:
    return context.insert_unique_const(builder.module, name, cgutils.make_bytearray(content))


def load_element(context: Any, builder: Any, dtype: Any, address: Any) -> Any:
    return context.unpack_value(builder, dtype, address, align=1)


def store_element(context: Any, builder: Any, dtype: Any, value: Any, address: Any) -> None:
    context.pack_value(builder, dtype, value, address)


def size_of(context: Any, dtype: Any) -> int:
    return context.get_abi_sizeof(context.get_data_type(dtype))


def no_value(context: Any) -> Any:
    return context.get_dummy_value()


def call_by_name(context: Any, builder: Any, function: Any, signature: Any, values: Sequence[Any]) -> Any:
    """Call what `function` stands for inside kernels."""
    return context.get_function(function, signature)(builder, values)


# --- The calling convention: `int32 status = function(result *, exception **, arguments...)`

# Any status above 0 comes with an exception.
RETURNED = 0
OUT_OF_BOUNDS = -1
RETURNED_NONE = -2


class _StoredException(ctypes.Structure):
    _fields_ = (("pickled", ctypes.c_void_p), ("size", ctypes.c_int32))


def return_out_of_bounds(context: Any, builder: Any) -> None:
    """This status means a Python error to Numba. Kernels cannot call Python, so it is free for our use."""
    context.call_conv.return_exc(builder)


def call_at_address(context: Any, builder: Any, address: Any, words: Sequence[Any]) -> None:
    """Call a kernel that takes int64 words. If it fails, the calling function returns the same failure."""
    convention = context.call_conv
    word_types = [types.int64] * len(words)
    callee = builder.inttoptr(address, convention.get_function_type(types.int64, word_types).as_pointer())
    status, _ = convention.call_function(builder, callee, types.int64, word_types, words)
    with builder.if_then(status.is_error, likely=False):
        convention.return_status_propagate(builder, status)


def exception_at(address: int) -> BaseException:
    """What a kernel raised. Numba compiles it into the kernel as a pickle."""
    stored = _StoredException.from_address(address)
    kind, arguments, _ = pickle.loads(ctypes.string_at(stored.pickled, stored.size))
    return kind(*arguments)


# --- From a Python function to IR

OWN_BUILTINS: dict[str, Any] = {}  # by name: what kernels call in place of one of Python's built-in functions


class _Modules:
    """Stands in for Numba's code library, and only collects IR."""

    recorded_timings = None

    def __init__(self) -> None:
        self.codegen = registry.cpu_target.target_context.codegen()
        self.texts: dict[str, None] = {}  # a set that keeps its order
        self._reload_init: set[Any] = set()

    def create_ir_module(self, name: str) -> Any:
        return self.codegen._create_empty_module(name)

    def add_ir_module(self, module: Any) -> None:
        self.texts[str(module)] = None

    def add_linking_library(self, other: Any) -> None:
        if isinstance(other, _Modules):
            self.texts.update(other.texts)
        else:
            self.texts[other.get_llvm_str()] = None


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _ResolveGlobals(compiler_machinery.FunctionPass):
    """Put in our own builtins, and make named integers plain constants.

    Numba would lock `best` to the one value in `best = SOME_INTEGER`, and refuse any later assignment.
    """

    _name = "fastgb_globals"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for statement in block.find_insts(ir.Assign):
                found = statement.value
                if isinstance(found, ir.Global) and found.name in OWN_BUILTINS:
                    found.value = OWN_BUILTINS[found.name]
                elif isinstance(found, ir.Global | ir.FreeVar) and type(found.value) is int:
                    statement.value = ir.Const(found.value, found.loc)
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
            _ResolveGlobals,
            typed_passes.NopythonTypeInference,
            typed_passes.IRLegalization,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            manager.add_pass(stage)
        manager.finalize()
        return [manager]


class Translation:
    """A function as LLVM IR, for one list of argument types."""

    def __init__(self, result: Any) -> None:
        self._result = result
        self.signature = result.signature
        self.symbol: str = result.fndesc.mangled_name
        self.modules: list[str] = list(result.library.texts)  # its own IR, and that of all that it calls

    def call(self, context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        """Emit a call to it from another function. A failure's status is passed on."""
        context.add_linking_libs([self._result.library])
        return context.call_internal(builder, self._result.fndesc, signature, values)


@functools.cache
def translate(function: Callable[..., Any], argument_types: tuple[Any, ...], is_inlined: bool) -> Translation:
    """Type a Python function for these arguments and turn it into IR, which is not yet optimised."""
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model = "numpy"  # a division by zero raises nothing
    flags.nrt = False  # no reference counts
    flags.forceinline = is_inlined
    contexts = registry.cpu_target.typing_context, registry.cpu_target.target_context
    result = compiler.compile_extra(
        *contexts, function, argument_types, None, flags, locals={}, library=_Modules(), pipeline_class=_Pipeline
    )
    return Translation(result)
