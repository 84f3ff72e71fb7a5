"""From LLVM IR to an object file, and from that to callable machine code, for `compiler.py`."""

from collections.abc import Iterable
from typing import NamedTuple

import llvmlite.binding as llvm

from fastgb.runtime import numba_internals

ENTRY = "fastgb_kernel"
_engines: list[llvm.ExecutionEngine] = []  # the code lives as long as its engine


class Target(NamedTuple):
    triple: str
    processor: str
    features: str


def host() -> Target:
    """This machine, or the processor that NUMBA_CPU_NAME and NUMBA_CPU_FEATURES describe."""
    name, features = numba_internals.processor()
    return Target(llvm.get_process_triple(), name or llvm.get_host_cpu_name(), features)


def _machine(target: Target) -> llvm.TargetMachine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    backend = llvm.Target.from_triple(target.triple)
    relocation = "static" if backend.name.startswith("x86") else "default"  # as Numba's own engine has it
    return backend.create_target_machine(
        target.processor, target.features, opt=2, reloc=relocation, codemodel="jitdefault", jit=True
    )


def build(modules: Iterable[str], symbol: str, target: Target) -> bytes:
    """Link modules of IR, optimise once, and return an object file in which `symbol` has become the entry."""
    machine = _machine(target)
    linked, *others = map(llvm.parse_assembly, modules)
    for other in others:
        linked.link_in(other)
    linked.triple = target.triple
    linked.data_layout = str(machine.target_data)
    for value in (*linked.functions, *linked.global_variables):
        if value.name == symbol:
            value.name = ENTRY
        elif not value.is_declaration:
            value.linkage = "internal"  # so that LLVM drops a helper once it is inlined
    for function in linked.functions:
        if not function.is_declaration and not any(b"alwaysinline" in each for each in function.attributes):
            function.add_function_attribute("noinline")
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = False  # kernels spell out their vectors
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(linked, passes)
    return machine.emit_object(linked)


def load(code: bytes) -> int:
    """Load an object file for the life of the process, and return the address of its entry."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(host()))
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    return engine.get_function_address(ENTRY)
