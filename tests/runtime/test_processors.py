"""Processors and systems other than this one. `python -m platforms` runs the tests on two of them."""

import gc
import struct

import llvmlite.binding as llvm
import pytest

from fastgb import warmup
from fastgb.runtime.compiler import Kernel
from fastgb.runtime.native import ENTRY, Target
from tests.fingerprints import fingerprints
from tests.support import only_x86, run_python

pytestmark = only_x86

# LLVM ends the process if it cannot find a symbol. These are in the libSystem of every Mac.
SYMBOLS_OF_MACOS = {"_bzero", "_memcpy", "_memmove", "_memset", "_memset_pattern16"}
MACH_O_64, ARM_64, SYMBOL_TABLE = 0xFEEDFACF, 0x0100000C, 2
IS_EXTERNAL, KIND = 0x01, 0x0E


@pytest.fixture(scope="module")
def kernels():
    """The warm-up makes every variant of every kernel."""
    warmup.run()
    found = [each for each in gc.get_objects() if type(each) is Kernel]
    return [each for each in found if each.function.__module__.startswith("fastgb.")]


def external_symbols(code):
    """The names that a Mach-O object file for 64-bit ARM defines, and those that it needs."""
    magic, processor, _, _, n_commands = struct.unpack_from("<5I", code)
    assert (magic, processor) == (MACH_O_64, ARM_64)
    at = 32
    for _ in range(n_commands):
        command, size = struct.unpack_from("<2I", code, at)
        if command == SYMBOL_TABLE:
            first_symbol, n_symbols, first_name = struct.unpack_from("<3I", code, at + 8)
        at += size
    defined, needed = set(), set()
    for name_at, flags in struct.iter_unpack("<IB11x", code[first_symbol:][: 16 * n_symbols]):
        if flags & IS_EXTERNAL:
            name = code[first_name + name_at :].split(b"\0")[0].decode()
            (defined if flags & KIND else needed).add(name)
    return defined, needed


def test_the_same_bits_without_avx():
    code = "import runpy; runpy.run_module('tests.fingerprints', run_name='__main__')"
    assert run_python(code, NUMBA_CPU_NAME="x86-64-v2", NUMBA_CPU_FEATURES="").stdout.splitlines() == fingerprints()


def test_every_kernel_compiles_for_avx512(kernels):
    """The code is not run, since this processor may lack the instructions."""
    by_name = {each.name: each for each in kernels}  # one variant of each
    plain, wide = (Target(llvm.get_process_triple(), name, "") for name in ("x86-64-v2", "x86-64-v4"))
    codes = {name: each.compile(wide) for name, each in by_name.items()}
    assert len(codes) > 30
    assert all(codes.values())
    assert codes["code_tile"] != by_name["code_tile"].compile(plain)


def test_every_kernel_compiles_for_apple_silicon_and_needs_only_the_c_library(kernels):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    all_needed = set()
    for each in kernels:
        defined, needed = external_symbols(each.compile(Target("arm64-apple-darwin23.0.0", "apple-m1", "")))
        assert defined == {f"_{ENTRY}"}
        assert needed <= SYMBOLS_OF_MACOS, each.name
        all_needed |= needed
    assert len(kernels) > 50
    assert all_needed
