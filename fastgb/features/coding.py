"""Turn values into codes, reading the table where it lies. Training and prediction share this."""

from typing import Annotated

import numpy as np
from numba import float32, float64, int32, uint8

from fastgb.kernels.layout import MAX_CODES
from fastgb.runtime.compiler import inline
from fastgb.runtime.spans import span_at
from fastgb.runtime.structs import Array, Bytes, Doubles, Floats, Struct, address_of, aligned
from fastgb.runtime.vectors import Vector, astype, count_ones, full, like, load, store, to_bits, where
from fastgb.tables import Matrix, Table

RUN = 16
FEW_EDGES = 24
ADDRESS, STRIDE, ITEM_SIZE = range(3)


class Edges(Struct):
    """A value's code is 1 plus the number of edges below it."""

    exact: Annotated[Array, np.float64, 2]  # [column][edge], padded with infinity
    rounded: Annotated[Array, np.float32, 2]  # the same, then the last edge of each run of 16


def edges_from(exact: Array) -> Edges:
    rounded = aligned((len(exact), MAX_CODES + RUN), np.float32)
    with np.errstate(over="ignore", under="ignore"):
        rounded[:, :MAX_CODES] = exact
    rounded[:, MAX_CODES:] = rounded[:, RUN - 1 : MAX_CODES : RUN]
    return Edges(exact=exact, rounded=rounded)


Sources = Annotated[Array, np.int64, 2]


def sources_of(table: Table, columns: Array) -> Array:
    """Where each column lies in memory. The caller keeps the table alive."""
    if not isinstance(table, Matrix):
        arrays = map(table.column, columns.tolist())
        return np.array([(address_of(a), a.strides[0], a.itemsize) for a in arrays], np.int64).reshape(-1, 3)
    values, sources = table.values, np.empty((len(columns), 3), np.int64)
    sources[:] = address_of(values), values.strides[0], values.itemsize
    sources[:, ADDRESS] += columns * values.strides[1]
    return sources


@inline
def code_of(value: float, edges: Doubles, first: int, end: int) -> int:
    """One value's code, under the edges from `first` on. The last before `end` is infinity."""
    low, high = first, end - 1
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if edges[middle] < value else (low, middle)
    return low - first + 1 if value == value else 0


@inline
def read_column(source: Array, first: int, count: int, out: Doubles) -> None:
    """A loop of its own, so that many of its cache misses overlap."""
    address, stride = source[ADDRESS] + first * source[STRIDE], source[STRIDE]
    if source[ITEM_SIZE] == 8:
        for row in range(count):
            out[row] = span_at(address + row * stride, float64, 1)[0]
    else:
        for row in range(count):
            out[row] = span_at(address + row * stride, float32, 1)[0]


@inline
def _below(rounded: Floats, at: int, value: Vector) -> int:
    return count_ones(to_bits(load(rounded, at, 8) < value)) + count_ones(to_bits(load(rounded, at + 8, 8) < value))


@inline
def code_values(values: Doubles, count: int, edges: Edges, column: int, out: Bytes) -> None:
    """It may write codes up to the next multiple of 16.

    Few edges are each compared with 16 values. Otherwise two comparisons with 16 float32 edges find a value's bin,
    and since rounding can hide an edge, float64 has the last word.
    """
    exact, rounded = edges.exact[column], edges.rounded[column]
    if exact[FEW_EDGES] == np.inf:
        n_edges = count_ones(to_bits(load(exact, 0, FEW_EDGES) < np.inf))
        for row in range(0, count, 16):
            some = load(values, row, 16)
            codes = where(some == some, like(some, 1), 0)
            for edge in range(n_edges):
                codes += where(some > exact[edge], like(some, 1), 0)
            store(out, row, astype(astype(codes, int32), uint8))
        return
    for row in range(count):
        value = values[row]
        near = full(value, float32, 8)
        below = RUN * _below(rounded, MAX_CODES, near)
        below += _below(rounded, below, near)
        while exact[below] < value:
            below += 1
        out[row] = below + (value == value)
