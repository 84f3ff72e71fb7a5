"""Compiled kernels on disk, one object file each, for `compiler.py`.

An entry is used only by the sources, compiler and processor that made it. The folder's name stands for the processor
and the installation, and the file's for the kernel. The file begins with a digest of the sources and of its own code.
"""

import functools
import hashlib
import os
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import llvmlite
import numba

from fastgb.runtime import native, numba_internals

PACKAGE = Path(__file__).resolve().parent.parent
_DIGEST_SIZE = hashlib.sha256().digest_size


def _digest_of(path: Path) -> bytes:
    try:
        return hashlib.sha256(path.read_bytes()).digest()
    except OSError:  # an upgrade has removed it
        return b""


def _read_sources() -> dict[Path, bytes]:
    """A digest of every file, since a constant from any of them can be compiled into a kernel."""
    return {path: _digest_of(path) for path in sorted(PACKAGE.rglob("*.py"))}


# Read on import: by a kernel's first use, an upgrade may have replaced the files that this process is running.
_SOURCES = _read_sources()
_KEY = hashlib.sha256(f"{numba.__version__} {llvmlite.__version__}".encode() + b"".join(_SOURCES.values())).digest()


def covers(source: str) -> bool:
    """Whether a file is one of fastgb's, as it was on import. A module that loads on first use may be newer."""
    path = Path(source).resolve()
    return _SOURCES.get(path) == _digest_of(path)


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@functools.cache
def folders() -> list[Path]:
    """Where compiled kernels are looked for. They are written to the first folder that allows it."""
    variant = repr((str(PACKAGE), native.host(), sys.version_info[:2], numba_internals.checks_bounds()))
    name = f"fastgb-{_short_hash(variant)}"
    chosen, users = numba_internals.cache_folders()
    return [Path(chosen, name)] if chosen else [PACKAGE / "__pycache__" / name, Path(users, name)]


@functools.cache
def _explain_the_wait() -> None:
    """Once in a process."""
    print("fastgb: compiling kernels for this processor; later runs load them from a cache.", file=sys.stderr)


def _with_digest(code: bytes) -> bytes:
    """The code after a digest, which exposes both a stale file and a damaged one."""
    return hashlib.sha256(_KEY + code).digest() + code


def _store(name: str, code: bytes) -> None:
    for folder in folders():
        draft = folder / uuid.uuid4().hex  # other processes may be filling the cache too
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(_with_digest(code))
            os.replace(draft, folder / name)
            return
        with suppress(OSError):
            draft.unlink()


def cached(name: str, variant: str, compile_: Callable[[], bytes]) -> bytes:
    """A kernel's object file: from the cache, or compiled and put there. `variant` tells namesakes apart."""
    name = f"{name}-{_short_hash(variant)}"
    for folder in folders():
        with suppress(OSError):
            stored = (folder / name).read_bytes()
            code = stored[_DIGEST_SIZE:]
            if stored == _with_digest(code):
                return code
    _explain_the_wait()
    code = compile_()
    if _read_sources() == _SOURCES:  # after an upgrade, the entries are the new version's to write
        _store(name, code)
    return code
