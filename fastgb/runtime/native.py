"""From LLVM modules to callable machine code, and the cache of that code on disk."""

import functools
import hashlib
import os
import sys
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm
import numba
from numba.core import codegen, config
from numba.misc.appdirs import AppDirs

PACKAGE = Path(__file__).resolve().parent.parent
ENTRY = "fastgb_kernel"
_DIGEST_SIZE = hashlib.sha256().digest_size
_engines: list[llvm.ExecutionEngine] = []  # the code lives as long as its engine


def _processor() -> tuple[str, str]:
    features = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return config.CPU_NAME or llvm.get_host_cpu_name(), features


def _machine() -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target, (name, features) = llvm.Target.from_triple(llvm.get_process_triple()), _processor()
    relocation = "static" if target.name.startswith("x86") else "default"  # as Numba's own engine has it
    return target.create_target_machine(name, features, opt=2, reloc=relocation, codemodel="jitdefault", jit=True)


def build(modules: Iterable[str], symbol: str) -> bytes:
    """Link, optimise once, and return an object file in which `symbol` has become the entry."""
    machine = _machine()
    linked, *others = map(llvm.parse_assembly, modules)
    for other in others:
        linked.link_in(other)
    linked.data_layout = str(machine.target_data)
    for value in (*linked.functions, *linked.global_variables):
        if value.name == symbol:
            value.name = ENTRY
        elif not value.is_declaration:
            value.linkage = "internal"
    for function in linked.functions:
        if not function.is_declaration and not any(b"alwaysinline" in each for each in function.attributes):
            function.add_function_attribute("noinline")
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = False  # kernels spell out their vectors
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(linked, passes)
    return machine.emit_object(linked)


def load(code: bytes) -> int:
    """The address of an object file's entry."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    return engine.get_function_address(ENTRY)


@functools.cache
def _sources() -> bytes:
    """Every file that can shape a kernel. So a kernel's constants must come from files that import the runtime."""
    texts = (path.read_bytes() for path in sorted(PACKAGE.rglob("*.py")))
    digest = hashlib.sha256(Path(__file__).read_bytes() + f"{numba.__version__} {llvmlite.__version__}".encode())
    for text in texts:
        if b"fastgb.runtime" in text:
            digest.update(text)
    return digest.digest()


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@functools.cache
def cache_folders() -> list[Path]:
    """Where compiled kernels are looked for. They are written to the first folder that allows it."""
    variant = repr((str(PACKAGE), _processor(), sys.version_info[:2], config.BOUNDSCHECK))
    name = f"fastgb-{_short_hash(variant)}"
    if config.CACHE_DIR:
        return [Path(config.CACHE_DIR, name)]
    return [PACKAGE / "__pycache__" / name, Path(AppDirs("numba", appauthor=False).user_cache_dir, name)]


@functools.cache
def _explain_the_wait() -> None:
    print("fastgb: compiling kernels for this processor; later runs load them from a cache.", file=sys.stderr)


def _sealed(code: bytes) -> bytes:
    """One digest exposes both a stale file and a damaged one."""
    return hashlib.sha256(_sources() + code).digest() + code


def cached(name: str, variant: str, compile_: Callable[[], bytes]) -> bytes:
    """A kernel's object file: from the cache, or compiled and put there."""
    name = f"{name}-{_short_hash(variant)}"
    for folder in cache_folders():
        with suppress(OSError):
            stored = (folder / name).read_bytes()
            if stored == _sealed(stored[_DIGEST_SIZE:]):
                return stored[_DIGEST_SIZE:]
    _explain_the_wait()
    code = compile_()
    for folder in cache_folders():
        draft = folder / uuid.uuid4().hex  # other processes may be filling the cache too
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(_sealed(code))
            os.replace(draft, folder / name)
            break
        with suppress(OSError):
            draft.unlink()
    return code
