"""The units that kernels count their work in, and the most of each that one thread of this machine does in a second."""

import functools
import timeit

import numpy as np
from numba import float32

from fastgb.runtime.compiler import Kernel, kernel
from fastgb.runtime.structs import Floats, Longs, Struct, aligned
from fastgb.runtime.vectors import full, load, store

UNITS = {"sweep": "adds", "collect": "adds", "scan_nodes": "bins", "scan_level": "bins"}
DEFAULT_UNIT = "rows"

N_CACHED = 512  # rows of codes, or of divisors; with the histogram they fit the first-level cache
N_STREAMED = 2**24  # 128 MB, more than a core's caches hold
N_PASSES, N_TRIALS = 500, 5


class Probe(Struct):
    words: Longs
    histogram: Longs
    reals: Floats
    n_passes: int


@kernel
def add_in_cache(probe: Probe) -> None:
    """Each word holds a row's codes in eight columns."""
    for amount in range(probe.n_passes):
        for row in range(len(probe.words)):
            word = probe.words[row]
            for lane in range(8):
                probe.histogram[(word >> 8 * lane & 255) * 8 + lane] += amount


@kernel
def divide_in_cache(probe: Probe) -> None:
    """Whatever else it takes, the gain of a split takes one division."""
    for _ in range(probe.n_passes):
        for at in range(0, len(probe.reals), 32):
            store(probe.reals, at, full(3, float32, 32) / load(probe.reals, at, 32))


@kernel
def stream_rows(probe: Probe) -> None:
    """The least that is done to a row: eight bytes are read from memory and written back."""
    for at in range(0, len(probe.words), 8):
        store(probe.words, at, load(probe.words, at, 8) + 1)


def _rate(loop: Kernel, words: Longs, work: int) -> float:
    reals = aligned(8 * N_CACHED, np.float32)
    reals[:] = 1.7
    probe = Probe(words=words, histogram=aligned(256 * 8, np.int64), reals=reals, n_passes=N_PASSES)
    return work / min(timeit.repeat(lambda: loop(probe), number=1, repeat=N_TRIALS))


@functools.cache
def measure_limits() -> dict[str, float]:
    codes = np.random.default_rng(0).integers(256, size=8 * N_CACHED, dtype=np.uint8).view(np.int64)
    return {
        "adds": _rate(add_in_cache, codes, 8 * N_CACHED * N_PASSES),
        "bins": _rate(divide_in_cache, codes, 8 * N_CACHED * N_PASSES),
        "rows": _rate(stream_rows, aligned(N_STREAMED, np.int64), N_STREAMED),
    }
