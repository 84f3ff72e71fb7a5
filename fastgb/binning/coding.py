"""Turn values into codes under given edges. Training (`filling.py`, `sparse.py`) and prediction share this.

A value's code is 1 plus the number of edges below it, or 0 if it is missing. A column of few edges is compared with
all of them. In any other, a value's *bucket* says how many edges are surely below it, and the next four are compared.
Buckets widen with the distance from where the edges are densest, as the bits of a float do, so that few hold over
three edges however skewed the column is. A binary search finishes those that do.
"""

from typing import Annotated, Any

import numpy as np
from numba import float32, float64, int32, int64, uint8, uint32

from fastgb.kernels.bins import MAX_CODES
from fastgb.runtime.compiler import inline, routine
from fastgb.runtime.spans import skip
from fastgb.runtime.structs import Array, Bytes, Doubles, Struct
from fastgb.runtime.vectors import Vector, astype, count_ones, full, load, minimum, store, to_bits, view, where

_FEW_EDGES = 15  # with the infinity after them, they fill a vector of 16
_BUCKETS = 1024  # more would hold fewer edges each, and take more of the cache
_BUCKETS_A_SIDE = _BUCKETS // 2  # of the centre
_WINDOW = 12  # edges whose width measures their density
_WINDOW_SPACING = 4  # edges from the start of one window to the next
_WINDOW_WIDTH = 0.4  # of the densest window, once scaled
_BITS_OF_ONE = 0x3F800000  # as a float32
# A bucket's distance from the centre is: (bits of float32(|value - centre| * factor + 1) - bits of 1) >> shift.
_SCALE = np.dtype([("centre", np.float64), ("factor", np.float32), ("shift", np.int32)])


class Edges(Struct):
    """Several columns' edges, with the tables that find a value's place among them."""

    exact: Annotated[Array, np.float64, 2]  # [column][edge], padded with infinity
    firsts: Annotated[Array, np.float64, 2]  # the first 16 again, since rows so far apart crowd a few cache sets
    scales: Annotated[Array, _SCALE]  # [column]
    n_below: Annotated[Array, np.uint8, 2]  # [column][bucket]: so many edges are surely below its values


def _fit_buckets(edges: Array) -> tuple[Array, Array]:
    """Each column's scale, and the bucket of each of `edges[column][edge]` by the very arithmetic of `_buckets`."""
    columns = np.arange(len(edges))
    widths = edges[:, _WINDOW::_WINDOW_SPACING] - edges[:, :-_WINDOW:_WINDOW_SPACING]
    widths = np.fmin(widths, np.inf)  # a window within the padding gives NaN
    densest = widths.argmin(axis=1)

    scales = np.empty(len(edges), _SCALE)
    scales["centre"] = edges[columns, _WINDOW_SPACING * densest + _WINDOW // 2].clip(-1e300, 1e300)  # finite
    scales["factor"] = (_WINDOW_WIDTH / widths[columns, densest]).clip(1e-37, 1e37)  # finite and not 0 as a float32
    offsets = (edges - scales["centre"][:, None]).astype(np.float32)
    distances = (abs(offsets) * scales["factor"][:, None] + np.float32(1)).view(np.int32) - _BITS_OF_ONE
    farthest = distances.max(axis=1, where=np.isfinite(offsets), initial=0)
    scales["shift"] = np.frexp(farthest // _BUCKETS_A_SIDE)[1]  # the least that gives the farthest edge a bucket

    distances = np.minimum(distances >> scales["shift"][:, None], _BUCKETS_A_SIDE - 1)
    return scales, np.where(offsets < 0, ~distances, distances) + _BUCKETS_A_SIDE


def edges_from(exact: Array) -> Edges:
    """Prepare `exact[column][edge]`, which is padded with infinity to MAX_CODES, for coding."""
    scales = np.zeros(len(exact), _SCALE)
    n_below = np.zeros((len(exact), _BUCKETS), np.uint8)
    bucketed = np.flatnonzero(exact[:, _FEW_EDGES] < np.inf)
    if len(bucketed):
        with np.errstate(all="ignore"):
            scales[bucketed], buckets = _fit_buckets(exact[bucketed])
        # The count k holds for the buckets after that of edge k - 1, up to that of edge k.
        counts = np.minimum(np.arange(MAX_CODES + 1), MAX_CODES - 4).astype(np.uint8)  # four are read from there
        n_buckets = np.diff(buckets, prepend=-1, append=_BUCKETS - 1)
        n_below[bucketed] = np.tile(counts, len(bucketed)).repeat(n_buckets.ravel()).reshape(-1, _BUCKETS)
    return Edges(exact=exact, firsts=exact[:, : _FEW_EDGES + 1].copy(), scales=scales, n_below=n_below)


@inline
def search_sorted(values: Doubles, first: int, end: int, limit: float) -> int:
    """The first place from `first` on whose value is not below `limit`, or else `end`."""
    low, high = first, end
    while low < high:
        middle = (low + high) >> 1
        if values[middle] < limit:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def code_by_search(value: float, edges: Doubles, first: int, end: int) -> int:
    """One value's code under `edges[first:end]`, whose last is infinity. It needs no `Edges`."""
    n_below = search_sorted(edges, first, end - 1, value) - first
    return n_below + 1 if value == value else 0


@inline
def _buckets(values: Vector, scale: Any) -> Vector:
    """Each value's bucket, as an int32. They never fall as values rise. NaN may have any."""
    offsets = astype(values - scale.centre, float32)
    bits = view(abs(offsets) * scale.factor + 1, uint32)
    distances = minimum((bits - _BITS_OF_ONE) >> scale.shift, _BUCKETS_A_SIDE - 1)
    signs = view(offsets, int32) >> 31  # all ones below the centre, where `^` then mirrors the distance
    return (view(distances, int32) ^ signs) + _BUCKETS_A_SIDE


@inline
def code_value(value: float, edges: Edges, column: int) -> int:
    firsts = edges.firsts[column]
    if firsts[_FEW_EDGES] == np.inf:
        n_below = count_ones(to_bits(load(firsts, 0, 16) < value))
    else:
        exact = edges.exact[column]
        bucket = _buckets(full(value, float64, 1), edges.scales[column])[0]
        n_below = edges.n_below[column][bucket]
        n_more = count_ones(to_bits(load(exact, n_below, 4) < value))
        if n_more < 4:
            n_below += n_more
        else:
            n_below = search_sorted(exact, n_below, MAX_CODES - 1, value)
    return n_below + 1 if value == value else 0


@routine
def _code_by_comparing(values: Doubles, count: int, exact: Doubles, out: Bytes) -> None:
    n_edges = count_ones(to_bits(load(exact, 0, 16) < np.inf))
    for row in range(0, count, 16):
        cells = load(values, row, 16)
        codes = astype(cells == cells, int64)
        for edge in range(n_edges):
            codes += astype(cells > exact[edge], int64)
        store(out, row, astype(codes | codes >> 32, uint8))  # using the high half keeps the cast out of the loop


@routine
def _code_by_bucket(values: Doubles, count: int, exact: Doubles, scale: Any, n_below: Bytes, out: Bytes) -> None:
    """In three passes, since a processor overlaps short chains of loads far better than long ones."""
    # Look up the edges below each value's bucket. Buckets leave the vector two to a word.
    for row in range(0, count, 8):
        words = view(_buckets(load(values, row, 8), scale), int64)
        for word in range(4):
            out[row + 2 * word] = n_below[words[word] & 0xFFFFFFFF]
            out[row + 2 * word + 1] = n_below[words[word] >> 32]

    # Add those of the next four edges that are below it, with no branch unless some value passes all four.
    for row in range(0, count, 8):
        eight_values = skip(values, row)
        counts = skip(out, row)
        any_passed = 0
        for place in range(8):
            passed = to_bits(load(exact, counts[place], 4) < eight_values[place])
            counts[place] += count_ones(passed)
            any_passed |= passed
        if any_passed == 0b1111:
            for place in range(8):
                if exact[counts[place]] < eight_values[place]:
                    counts[place] = search_sorted(exact, counts[place], MAX_CODES - 1, eight_values[place])

    # Turn counts into codes.
    for row in range(0, count, 16):
        cells = load(values, row, 16)
        store(out, row, where(cells == cells, load(out, row, 16) + 1, 0))


@inline
def code_values(values: Doubles, count: int, edges: Edges, column: int, out: Bytes) -> None:
    """Write the codes of `values[row]` to `out[row]`. Both need room for `count` rounded up to 16."""
    if edges.firsts[column][_FEW_EDGES] == np.inf:
        _code_by_comparing(values, count, edges.firsts[column], out)
    else:
        _code_by_bucket(values, count, edges.exact[column], edges.scales[column], edges.n_below[column], out)
