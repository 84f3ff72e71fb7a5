"""A 64-bit hash of each row's values, by which equal rows find each other.

It is a sum over the cells to which a zero adds nothing, so a matrix has the same hashes dense or sparse.
"""

import zlib

import numpy as np
from numba import float64, int64, uint64

from fastgb.binning.coding import Sources, read_column, sources_of
from fastgb.kernels.bins import BINNING_TILE, padded
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.hashing import random_words
from fastgb.runtime.program import Program, Stage
from fastgb.runtime.spans import on_stack
from fastgb.runtime.structs import Array, Doubles, Longs, Struct
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.runtime.vectors import Vector, full, load, store, view, where
from fastgb.tables import Columns, Sparse, Table

_MISSING = 0x7FF8 << 48  # the bits of one NaN, which stands for all


class _DenseRows(Struct):
    sources: Sources
    factors: Longs  # [column]: an odd number, which makes one value hash differently in each column
    n_rows: int
    hashes: Longs  # padded to whole tiles


class _SparseRows(Struct):
    starts: Longs
    factors: Longs  # [entry]: that of its column
    values: Doubles
    hashes: Longs


@inline
def _hash_cells(values: Vector, factor: int) -> Vector:
    bits = view(where(values == values, view(values + 0.0, int64), _MISSING), uint64)  # -0.0 becomes 0.0
    mixed = (bits ^ bits >> 32) * factor
    mixed = (mixed ^ mixed >> 29) * 0x2545F4914F6CDD1D
    return view(mixed ^ mixed >> 32, int64)


@kernel
def _hash_tile(job: _DenseRows, tile: int) -> int:
    first = tile * BINNING_TILE
    count = min(BINNING_TILE, job.n_rows - first)
    values = on_stack(float64, BINNING_TILE)
    for column in range(len(job.sources)):
        read_column(job.sources[column], first, count, values)
        for row in range(0, count, 8):
            cells = _hash_cells(load(values, row, 8), job.factors[column])
            store(job.hashes, first + row, load(job.hashes, first + row, 8) + cells)
    return count * len(job.sources)


@kernel
def _hash_entries(job: _SparseRows) -> None:
    for row in range(len(job.hashes)):
        for entry in range(job.starts[row], job.starts[row + 1]):
            job.hashes[row] += _hash_cells(full(job.values[entry], float64, 1), job.factors[entry])[0]


def _factors(columns: Array) -> Array:
    return (random_words(columns + 1, 0) | np.uint64(1)).view(np.int64)


def hash_rows(table: Table, threads: ThreadPool) -> Array:
    """A uint64 for each row of a table that is in memory."""
    if isinstance(table, Sparse):
        entries = _SparseRows(
            starts=table.matrix.indptr.astype(np.int64),
            factors=_factors(table.matrix.indices),
            values=np.ascontiguousarray(table.matrix.data, np.float64),
            hashes=np.zeros(table.n_rows, np.int64),
        )
        _hash_entries(entries)
        return entries.hashes.view(np.uint64)
    if isinstance(table, Columns):  # level codes are read as floats, and float32 tells 2**24 of them apart
        table = Columns([_as_floats(each) for each in table.arrays])
    columns = np.arange(table.n_columns)
    cells = _DenseRows(
        sources=sources_of(table, columns),
        factors=_factors(columns),
        n_rows=table.n_rows,
        hashes=np.zeros(padded(table.n_rows), np.int64),
    )
    threads.run(Program(Stage(padded(table.n_rows) // BINNING_TILE, (_hash_tile, cells))))
    return cells.hashes[: table.n_rows].view(np.uint64)


def _as_floats(column: Array) -> Array:
    if column.dtype.kind == "f":
        return column
    return column.astype(np.float32 if column.max(initial=0) <= 2**24 else np.float64)


def hash_values(values: Array) -> Array:
    """A uint64 for each label or offset."""
    if values.dtype == object:
        texts = (text.encode(errors="surrogatepass") for text in values)
        words = np.fromiter(map(zlib.crc32, texts), np.uint64, len(values))
    elif values.dtype.kind in "mM":
        words = values.view(np.int64)
    else:
        words = (values.astype(np.float64) + 0.0).view(np.uint64)
    return random_words(words, 1)


def with_values(hashes: Array, values: Array) -> Array:
    """The hashes of the same rows with one more column, such as their labels."""
    return random_words(hashes + hash_values(values), 2)
