"""Read a table's columns inside kernels, where they lie in the user's memory, whatever their strides.

Python describes each column as a *source*: its address, stride and item size. Binning, row hashing and prediction
then read a range of rows (`read_column`, `read_levels`) or chosen rows (`gather_rows`).
"""

from typing import Annotated, Any

import numpy as np
from numba import float32, float64, int32, uint8

from fastgb.runtime.compiler import inline, kernel, routine
from fastgb.runtime.spans import as_span, prefetch, span_at
from fastgb.runtime.structs import CACHE_LINE, Array, Doubles, Ints, Longs, Struct, address_of
from fastgb.runtime.vectors import astype, full, load, store, with_lane
from fastgb.tables import Matrix, Table

Sources = Annotated[Array, np.int64, 2]  # [column][one of the fields below], in bytes
_ADDRESS, _STRIDE, _ITEM_SIZE = range(3)
COLUMNS_READ_TOGETHER = 4
_ROWS_GATHERED_TOGETHER = 32  # few enough that their cache lines stay to serve all the columns


def sources_of(table: Table, columns: Array) -> Array:
    """The `Sources` of some columns of a `Matrix` or of `Columns`. The caller keeps the table alive."""
    if not isinstance(table, Matrix):
        arrays = map(table.column, columns.tolist())
        fields = [(address_of(array), array.strides[0], array.itemsize) for array in arrays]
        return np.array(fields, np.int64).reshape(-1, 3)
    values = table.values
    sources = np.empty((len(columns), 3), np.int64)
    sources[:] = address_of(values), values.strides[0], values.itemsize
    sources[:, _ADDRESS] += columns * values.strides[1]
    return sources


@inline
def _cell(address: int, stride: int, row: int, dtype: Any) -> Any:
    return span_at(address + row * stride, dtype, 1)[0]


@inline
def _read_range(address: int, stride: int, count: int, dtype: Any, out: Doubles) -> None:
    row = 0
    while row + 4 <= count:
        cells = full(0, dtype, 4)
        for lane in range(4):
            cells = with_lane(cells, lane, _cell(address, stride, row + lane, dtype))
        store(out, row, astype(cells, float64))
        row += 4
    while row < count:
        out[row] = _cell(address, stride, row, dtype)
        row += 1


@routine
def read_column(source: Longs, first: int, count: int, out: Doubles) -> None:
    """Copy `count` floats from row `first` on to `out[row]`, in a loop of its own so that its cache misses overlap."""
    stride = source[_STRIDE]
    address = source[_ADDRESS] + first * stride
    if source[_ITEM_SIZE] == 8:
        _read_range(address, stride, count, float64, out)
    else:
        _read_range(address, stride, count, float32, out)


@inline
def _read_four_ranges(address: int, stride: int, count: int, dtype: Any, size: int, out: Doubles) -> None:
    """From four columns that lie side by side, to `out[column][row]` with `size` rows a column."""
    for row in range(0, count, 4):
        rows = (
            load(span_at(address + row * stride, dtype, 4), 0, 4),
            load(span_at(address + min(row + 1, count - 1) * stride, dtype, 4), 0, 4),
            load(span_at(address + min(row + 2, count - 1) * stride, dtype, 4), 0, 4),
            load(span_at(address + min(row + 3, count - 1) * stride, dtype, 4), 0, 4),
        )
        for lane in range(4):  # the cache line that later columns will need
            prefetch(span_at(address + (row + lane) * stride, uint8, 0), CACHE_LINE)
        for column in range(4):
            cells = rows[0]
            for lane in range(4):
                cells = with_lane(cells, lane, rows[lane][column])
            store(out, column * size + row, astype(cells, float64))


@routine
def read_columns(sources: Sources, index: int, first: int, count: int, out: Doubles) -> int:
    """Like `read_column` for `sources[index]`, and the next three too if they lie beside it. Return how many it read.

    Each column has a quarter of `out`. In a matrix that lies row by row, one load then serves four cells.
    """
    source = sources[index]
    stride, item_size = source[_STRIDE], source[_ITEM_SIZE]
    for offset in range(1, COLUMNS_READ_TOGETHER):
        other = sources[min(index + offset, len(sources) - 1)]
        is_alike = other[_STRIDE] == stride and other[_ITEM_SIZE] == item_size
        if not is_alike or other[_ADDRESS] != source[_ADDRESS] + offset * item_size:
            read_column(source, first, count, out)
            return 1
    address = source[_ADDRESS] + first * stride
    if item_size == 8:
        _read_four_ranges(address, stride, count, float64, len(out) >> 2, out)
    else:
        _read_four_ranges(address, stride, count, float32, len(out) >> 2, out)
    return COLUMNS_READ_TOGETHER


@inline
def read_levels(source: Longs, first: int, count: int, out: Ints) -> None:
    """Like `read_column`, for level codes. They are int32, or float64 in prediction's buffers."""
    address, stride = source[_ADDRESS], source[_STRIDE]
    for row in range(count):
        if source[_ITEM_SIZE] == 8:
            out[row] = _cell(address, stride, first + row, float64)
        else:
            out[row] = _cell(address, stride, first + row, int32)


class _Gathering(Struct):
    sources: Sources
    rows: Longs
    out_item_size: int
    out: Annotated[Array, np.uint8, 2]  # [column][place in `rows`], as the bytes of float32 or float64


@inline
def _copy_rows(source: Longs, dtype: Any, rows: Longs, first: int, out: Any) -> None:
    address, stride = source[_ADDRESS], source[_STRIDE]
    for place in range(first, min(first + _ROWS_GATHERED_TOGETHER, len(rows))):
        out[place] = _cell(address, stride, rows[place], dtype)


@kernel
def _gather(gathering: _Gathering) -> None:
    """Fill `out` with the cells of `rows` in each source."""
    rows = gathering.rows
    for first in range(0, len(rows), _ROWS_GATHERED_TOGETHER):
        for column in range(len(gathering.sources)):
            source, out = gathering.sources[column], gathering.out[column]
            if gathering.out_item_size == 4:
                _copy_rows(source, float32, rows, first, as_span(out, float32))
            elif source[_ITEM_SIZE] == 4:
                _copy_rows(source, float32, rows, first, as_span(out, float64))
            else:
                _copy_rows(source, float64, rows, first, as_span(out, float64))


def gather_rows(table: Table, columns: Array, rows: Array) -> Array:
    """The chosen cells as [column][row]. They are float32 if all the columns are, which sorts twice as fast."""
    sources = sources_of(table, columns)
    dtype = np.float64 if sources[:, _ITEM_SIZE].max() == 8 else np.float32
    out = np.empty((len(columns), len(rows)), dtype)
    _gather(_Gathering(sources=sources, rows=rows, out_item_size=out.itemsize, out=out.view(np.uint8)))
    return out
