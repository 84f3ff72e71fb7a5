"""Turn values into codes, reading the table where it lies. Training and prediction share this."""

from typing import Annotated

import numpy as np
from numba import float32, float64

from fastgb.kernels.layout import MAX_CODES
from fastgb.runtime.compiler import inline
from fastgb.runtime.spans import span_at
from fastgb.runtime.structs import Array, Bytes, Doubles, Struct, address_of, aligned
from fastgb.runtime.vectors import count_ones, load, to_bits
from fastgb.tables import Matrix, Table

RUN = 16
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
def code_rows(
    source: Array, edges: Edges, column: int, first: int, count: int, known: Doubles, out: Bytes
) -> tuple[bool, bool]:
    """Code rows of one column. Return whether any was missing, and whether any was not its bin's `known` value.

    Two comparisons of 16 float32 edges find the bin. Rounding can hide an edge, so float64 has the last word.
    """
    exact, rounded = edges.exact[column], edges.rounded[column]
    run_ends, has_runs = load(rounded, MAX_CODES, RUN), exact[RUN - 1] < np.inf
    stride, is_double = source[STRIDE], source[ITEM_SIZE] == 8
    address, any_missing, any_new = source[ADDRESS] + first * stride, False, False
    for row in range(count):
        value = span_at(address, float64, 1)[0] if is_double else span_at(address, float32, 1)[0]
        address += stride
        if value != value:
            out[row], any_missing = 0, True
            continue
        below = RUN * count_ones(to_bits(run_ends < value)) if has_runs else 0
        below += count_ones(to_bits(load(rounded, below, RUN) < value))
        while exact[below] < value:
            below += 1
        out[row] = below + 1
        any_new |= known[below] != value
    return any_missing, any_new
