"""A 64-bit hash of each row's values, by which copies find each other and an eval set is known for the training rows.

It is a sum over the row's cells to which a zero adds nothing, so a matrix has the same hashes dense or sparse.
"""

import zlib

import numpy as np
from numba import float64, int64, uint64

from fastgb.binning.strided import Sources, read_column, sources_of
from fastgb.kernels.bins import BINNING_TILE, LANES, padded
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.hashing import random_words
from fastgb.runtime.program import Program, Stage
from fastgb.runtime.spans import on_stack
from fastgb.runtime.structs import Array, Doubles, Longs, Struct
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.runtime.vectors import Vector, full, load, store, view, where
from fastgb.tables import Columns, Sparse, Table

_MISSING = 0x7FF8 << 48  # the bits of one NaN, which stands for all
_MULTIPLIER = 0x2545F4914F6CDD1D  # that of the xorshift* generator, which spreads low bits upwards
_EXACT_IN_FLOAT32 = 2**24  # every whole number up to this
_COLUMN_KEY, _VALUE_KEY, _JOINING_KEY = range(3)  # for `random_words`, so that its uses here are unrelated


class _DenseRows(Struct):
    sources: Sources
    factors: Longs  # [column]: an odd number, which makes one value hash differently in each column
    n_rows: int
    hashes: Longs  # [row], padded to whole tiles; zeros at first


class _SparseRows(Struct):
    starts: Longs  # [row]: its first entry, and last the number of entries
    factors: Longs  # [entry]: that of its column
    values: Doubles  # [entry]
    hashes: Longs  # [row]; zeros at first


@inline
def _hash_cells(values: Vector, factor: int) -> Vector:
    """An int64 for each float64 of one column. Zero gives 0."""
    is_present = values == values
    value_bits = view(values + 0.0, int64)  # -0.0 becomes 0.0
    bits = view(where(is_present, value_bits, _MISSING), uint64)
    mixed = (bits ^ (bits >> 32)) * factor
    mixed = (mixed ^ (mixed >> 29)) * _MULTIPLIER
    return view(mixed ^ (mixed >> 32), int64)


@kernel
def _hash_tile(table: _DenseRows, tile: int) -> int:
    """Add the hash of each cell of one tile to that of its row. Return the number of cells."""
    first = tile * BINNING_TILE
    n_rows = min(BINNING_TILE, table.n_rows - first)
    values = on_stack(float64, BINNING_TILE)
    for column in range(len(table.sources)):
        read_column(table.sources[column], first, n_rows, values)
        for row in range(0, n_rows, LANES):
            cells = _hash_cells(load(values, row, LANES), table.factors[column])
            store(table.hashes, first + row, load(table.hashes, first + row, LANES) + cells)
    return n_rows * len(table.sources)


@kernel
def _hash_entries(table: _SparseRows) -> None:
    """Add the hash of each entry to that of its row."""
    for row in range(len(table.hashes)):
        for entry in range(table.starts[row], table.starts[row + 1]):
            value = full(table.values[entry], float64, 1)  # a vector of one lane
            table.hashes[row] += _hash_cells(value, table.factors[entry])[0]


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
    if isinstance(table, Columns):
        table = Columns([_as_floats(column) for column in table.arrays])
    columns = np.arange(table.n_columns)
    hashes = np.zeros(padded(table.n_rows), np.int64)
    rows = _DenseRows(sources=sources_of(table, columns), factors=_factors(columns), n_rows=table.n_rows, hashes=hashes)
    threads.run(Program(Stage(len(hashes) // BINNING_TILE, (_hash_tile, rows))))
    return hashes[: table.n_rows].view(np.uint64)


def _factors(columns: Array) -> Array:
    return (random_words(columns + 1, _COLUMN_KEY) | np.uint64(1)).view(np.int64)


def _as_floats(column: Array) -> Array:
    """The kernel reads only floats, so level codes become the narrowest that tell them apart."""
    if column.dtype.kind == "f":
        return column
    return column.astype(np.float32 if column.max(initial=0) <= _EXACT_IN_FLOAT32 else np.float64)


def hash_values(values: Array) -> Array:
    """A uint64 for each label, weight or offset."""
    if values.dtype == object:
        texts = (text.encode(errors="surrogatepass") for text in values)
        words = np.fromiter(map(zlib.crc32, texts), np.uint64, len(values))
    elif values.dtype.kind in "mM":
        words = values.view(np.int64)
    else:
        words = (values.astype(np.float64) + 0.0).view(np.uint64)  # -0.0 becomes 0.0
    return random_words(words, _VALUE_KEY)


def with_values(hashes: Array, values: Array) -> Array:
    """The hashes of the same rows with one more column, such as their labels."""
    return random_words(hashes + hash_values(values), _JOINING_KEY)
