"""The units that kernels count their work in, and the most of each that one thread of this machine does in a second.

Each limit is the speed of a small kernel that does only the unavoidable part of that work.
"""

import functools
import timeit

import numpy as np
from numba import float32

from fastgb.runtime.compiler import Kernel, kernel
from fastgb.runtime.structs import Floats, Longs, Struct, aligned
from fastgb.runtime.vectors import full, load, store

UNITS = {  # by kernel
    **dict.fromkeys(("sweep", "collect", "sweep_fine", "build_fine"), "adds"),
    **dict.fromkeys(("scan_nodes", "scan_depth", "refine_nodes"), "bins"),
}
DEFAULT_UNIT = "rows"

N_CACHED = 512  # rows of codes, or of divisors; with the histogram they fit the first-level cache
N_STREAMED = 2**24  # 128 MB, more than a core's caches hold
N_PASSES = 500  # over the cached rows, so that the cost of the call does not count
N_TRIALS = 5  # the fastest counts
N_COLUMNS = 8  # whose codes fill a word
N_CODES = 256
N_DIVISIONS = 32  # at once: several vectors, so that the divider is never idle
N_WORDS = 8  # streamed at once: a cache line


class Probe(Struct):
    words: Longs
    histogram: Longs  # [code][column]
    reals: Floats
    n_passes: int


@kernel
def add_in_cache(probe: Probe) -> None:
    """Each word holds a row's codes in eight columns."""
    for amount in range(probe.n_passes):
        for row in range(len(probe.words)):
            word = probe.words[row]
            for column in range(N_COLUMNS):
                code = (word >> 8 * column) & 0xFF
                probe.histogram[code * N_COLUMNS + column] += amount


@kernel
def divide_in_cache(probe: Probe) -> None:
    """Whatever else it takes, the gain of a split takes one division."""
    for _ in range(probe.n_passes):
        for first in range(0, len(probe.reals), N_DIVISIONS):
            store(probe.reals, first, full(3, float32, N_DIVISIONS) / load(probe.reals, first, N_DIVISIONS))


@kernel
def stream_rows(probe: Probe) -> None:
    """The least that is done to a row: eight bytes are read from memory and written back."""
    for first in range(0, len(probe.words), N_WORDS):
        store(probe.words, first, load(probe.words, first, N_WORDS) + 1)


def _rate(loop: Kernel, words: Longs, work: int) -> float:
    """Units a second, for a loop that does `work` units in a call."""
    reals = aligned(N_COLUMNS * N_CACHED, np.float32)
    reals[:] = 1.7  # any normal number
    probe = Probe(words=words, histogram=aligned(N_CODES * N_COLUMNS, np.int64), reals=reals, n_passes=N_PASSES)
    return work / min(timeit.repeat(lambda: loop(probe), number=1, repeat=N_TRIALS))


@functools.cache
def measure_limits() -> dict[str, float]:
    """The limit for each unit. It is measured once in a process."""
    codes = np.random.default_rng(0).integers(N_CODES, size=N_COLUMNS * N_CACHED, dtype=np.uint8).view(np.int64)
    return {
        "adds": _rate(add_in_cache, codes, N_COLUMNS * N_CACHED * N_PASSES),
        "bins": _rate(divide_in_cache, codes, N_COLUMNS * N_CACHED * N_PASSES),
        "rows": _rate(stream_rows, aligned(N_STREAMED, np.int64), N_STREAMED),
    }
