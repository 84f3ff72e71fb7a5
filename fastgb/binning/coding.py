"""Turn values into codes, reading the table where it lies. Training and prediction share this."""

from typing import Annotated, Any

import numpy as np
from numba import float32, float64, int32, int64, uint8, uint32

from fastgb.kernels.bins import MAX_CODES
from fastgb.runtime.compiler import inline, routine
from fastgb.runtime.spans import skip, span_at
from fastgb.runtime.structs import Array, Bytes, Doubles, Struct, address_of
from fastgb.runtime.vectors import (
    Vector,
    astype,
    count_ones,
    full,
    load,
    minimum,
    store,
    to_bits,
    view,
    where,
    with_lane,
)
from fastgb.tables import Matrix, Table

FEW_EDGES = 15
_WINDOW = 12  # edges whose width measures their density
BUCKETS = 1024
_ONE = 0x3F800000  # as a float32
ADDRESS, STRIDE, ITEM_SIZE = range(3)
_SCALE = np.dtype([("centre", np.float64), ("factor", np.float32), ("shift", np.int32)])


class Edges(Struct):
    """A value's code is 1 plus the number of edges below it.

    Its bucket says where to start counting. Buckets widen with the distance from where the edges are densest, as the
    bits of a float do, so that few hold over three edges however skewed the column is.
    """

    exact: Annotated[Array, np.float64, 2]  # [column][edge], padded with infinity
    firsts: Annotated[Array, np.float64, 2]  # the first 16 again, since rows so far apart crowd a few cache sets
    scales: Annotated[Array, _SCALE]
    before: Annotated[Array, np.uint8, 2]  # [column][bucket]: so many edges are surely below its values


def _buckets_of_edges(edges: Array) -> tuple[Array, Array]:
    """Each column's scale, and each edge's bucket by the very arithmetic of `_buckets`."""
    scales, columns = np.empty(len(edges), _SCALE), np.arange(len(edges))
    widths = np.fmin(edges[:, _WINDOW::4] - edges[:, :-_WINDOW:4], np.inf)
    densest = widths.argmin(axis=1)
    scales["centre"] = edges[columns, 4 * densest + _WINDOW // 2].clip(-1e300, 1e300)
    scales["factor"] = (0.4 / widths[columns, densest]).clip(1e-37, 1e37)
    offsets = (edges - scales["centre"][:, None]).astype(np.float32)
    distances = (abs(offsets) * scales["factor"][:, None] + np.float32(1)).view(np.int32) - _ONE
    farthest = distances.max(axis=1, where=np.isfinite(offsets), initial=0)
    scales["shift"] = np.frexp(farthest // (BUCKETS // 2))[1]
    distances = np.minimum(distances >> scales["shift"][:, None], BUCKETS // 2 - 1)
    return scales, np.where(offsets < 0, ~distances, distances) + BUCKETS // 2


def edges_from(exact: Array) -> Edges:
    scales, before = np.zeros(len(exact), _SCALE), np.zeros((len(exact), BUCKETS), np.uint8)
    if len(many := np.flatnonzero(exact[:, FEW_EDGES] < np.inf)):
        with np.errstate(all="ignore"):
            scales[many], buckets = _buckets_of_edges(exact[many])
        counts = np.minimum(np.arange(MAX_CODES + 1), MAX_CODES - 4).astype(np.uint8)  # four are read at once
        lengths = np.diff(buckets, prepend=-1, append=BUCKETS - 1)
        before[many] = np.tile(counts, len(many)).repeat(lengths.ravel()).reshape(-1, BUCKETS)
    return Edges(exact=exact, firsts=exact[:, :16].copy(), scales=scales, before=before)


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
def _read(address: int, stride: int, count: int, dtype: Any, out: Doubles) -> None:
    row = 0
    while row + 4 <= count:
        some = full(0, dtype, 4)
        for lane in range(4):
            some = with_lane(some, lane, span_at(address + (row + lane) * stride, dtype, 1)[0])
        store(out, row, astype(some, float64))
        row += 4
    while row < count:
        out[row] = span_at(address + row * stride, dtype, 1)[0]
        row += 1


@routine
def read_column(source: Array, first: int, count: int, out: Doubles) -> None:
    """A loop of its own, so that many of its cache misses overlap."""
    address, stride = source[ADDRESS] + first * source[STRIDE], source[STRIDE]
    if source[ITEM_SIZE] == 8:
        _read(address, stride, count, float64, out)
    else:
        _read(address, stride, count, float32, out)


@inline
def _buckets(values: Vector, scale: Any) -> Vector:
    """They never fall as values rise. NaN may have any."""
    offsets = astype(values - scale.centre, float32)
    distances = minimum((view(abs(offsets) * scale.factor + 1, uint32) - _ONE) >> scale.shift, BUCKETS // 2 - 1)
    return (view(distances, int32) ^ view(offsets, int32) >> 31) + BUCKETS // 2


@inline
def _count_below(value: float, exact: Doubles, known: int) -> int:
    more = count_ones(to_bits(load(exact, known, 4) < value))
    if more == 4:
        return known + code_of(value, exact, known, MAX_CODES) - 1
    return known + more


@inline
def code_value(value: float, edges: Edges, column: int) -> int:
    firsts = edges.firsts[column]
    if firsts[FEW_EDGES] == np.inf:
        return (value == value) + count_ones(to_bits(load(firsts, 0, 16) < value))
    exact = edges.exact[column]
    bucket = _buckets(full(value, float64, 1), edges.scales[column])[0]
    return _count_below(value, exact, edges.before[column][bucket]) + 1 if value == value else 0


@routine
def _code_by_comparing(values: Doubles, count: int, exact: Doubles, out: Bytes) -> None:
    n_edges = count_ones(to_bits(load(exact, 0, 16) < np.inf))
    for row in range(0, count, 16):
        some = load(values, row, 16)
        codes = astype(some == some, int64)
        for edge in range(n_edges):
            codes += astype(some > exact[edge], int64)
        store(out, row, astype(codes | codes >> 32, uint8))  # using the high half keeps the cast out of the loop


@routine
def _code_by_bucket(values: Doubles, count: int, exact: Doubles, scale: Any, before: Bytes, out: Bytes) -> None:
    """In passes, since a processor overlaps short chains of loads far better than long ones."""
    for row in range(0, count, 8):
        buckets = view(_buckets(load(values, row, 8), scale), int64)
        for pair in range(4):
            out[row + 2 * pair] = before[buckets[pair] & 0xFFFFFFFF]
            out[row + 2 * pair + 1] = before[buckets[pair] >> 32]
    for row in range(0, count, 8):
        part, codes, passed = skip(values, row), skip(out, row), 0
        for lane in range(8):  # with no branch, and again if some value passed all four of its edges
            below = to_bits(load(exact, codes[lane], 4) < part[lane])
            codes[lane], passed = codes[lane] + count_ones(below), passed | below
        for lane in range(8 if passed == 15 else 0):
            if exact[codes[lane]] < part[lane]:
                codes[lane] += code_of(part[lane], exact, codes[lane], MAX_CODES) - 1
    for row in range(0, count, 16):
        some = load(values, row, 16)
        store(out, row, where(some == some, load(out, row, 16) + 1, 0))


@inline
def code_values(values: Doubles, count: int, edges: Edges, column: int, out: Bytes) -> None:
    """It reads values, and writes codes, up to the next multiple of 16."""
    if edges.firsts[column][FEW_EDGES] == np.inf:
        _code_by_comparing(values, count, edges.firsts[column], out)
    else:
        _code_by_bucket(values, count, edges.exact[column], edges.scales[column], edges.before[column], out)
