"""Short cuts for serving. They take the usual inputs only, and leave the rest and every error to the schema."""

import datetime as dt
import sys
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from fastgb.tables.cells import Cells, as_array, read_cells
from fastgb.tables.column import FAMILIES, NULL, Column
from fastgb.tables.schema import Schema
from fastgb.tables.sources import Source, open_frame
from fastgb.tables.table import Matrix, Table

_FLOATS = frozenset(map(np.dtype, (np.float32, np.float64)))
_WHOLES = (int, bool, np.int64, np.int32, np.bool_)
_NUMBERS = frozenset((*_WHOLES, float, np.float64, np.float32))
_EPOCH = dt.datetime(1970, 1, 1)
_ZONED_EPOCH = _EPOCH.replace(tzinfo=dt.UTC)
_NAN, _NOTHING = float("nan"), type(None)

Ways = dict[type, Callable[[Any], Any]]  # by a cell's type; a way returns None for a cell that it cannot read


def read_table(schema: Schema, X: Any) -> Table:
    """As `schema.read`."""
    is_plain = type(X) is np.ndarray and X.dtype in _FLOATS and X.ndim == 2 and X.flags.aligned
    return Matrix(X) if is_plain and X.shape[1] == schema.n_columns and schema._all_numbers else schema.read(X)


def _seconds(span: dt.timedelta) -> float:
    return span.days * 86400 + span.seconds + span.microseconds / 10**6


def _instant(when: dt.datetime) -> float:
    return _seconds(when - (_EPOCH if when.utcoffset() is None else _ZONED_EPOCH))


def _stamp(when: Any) -> float:
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[when.unit]
    whole, fraction = divmod(int(when.asm8.view(np.int64)), per_second)
    return whole + fraction / per_second


_NUMBER_WAYS: Ways = dict.fromkeys(_NUMBERS, float) | {_NOTHING: lambda _: _NAN}
_WAYS: dict[str, Ways] = {
    "number": _NUMBER_WAYS | {int: lambda cell: float(cell) if abs(cell) < 2**63 else None},
    "datetime": {dt.datetime: _instant, dt.date: lambda day: _seconds(day - _EPOCH.date()), _NOTHING: lambda _: _NAN},
    "duration": {dt.timedelta: _seconds, _NOTHING: lambda _: _NAN},
}


def _ways_of(column: Column) -> Ways:
    if column.levels is None:
        ways, pandas = _WAYS[FAMILIES[column.kind]], sys.modules.get("pandas")
        return ways | {pandas.Timestamp: _stamp} if pandas and dt.datetime in ways else ways
    known, kind = column.code_of_level.get, column.levels.dtype.kind
    ways = {_NOTHING: lambda _: NULL, float: lambda cell: NULL if cell != cell else None}
    if kind in "biuf":
        ways |= dict.fromkeys((int, bool), known)
        ways[float] = lambda cell: NULL if cell != cell else known(cell) if abs(cell) < 2**53 else None
    return ways | {str: known} if kind == "O" else ways


def _read_cell(column: Column, cell: Any) -> float:
    """As a batch would."""
    cells = np.empty(1, object)
    cells[0] = cell
    return column.read(Cells(cells) if type(cell) is str else read_cells(cells, f"Column {column.name!r}"))[0]


class RowReader:
    """Reads one row as float64: numbers with NaN for null, and the codes of levels."""

    def __init__(self, schema: Schema) -> None:
        self._schema, self._shape = schema, (schema.n_columns,) if schema._all_numbers else None
        self._ways = [_WAYS["number"]] * schema.n_columns
        for j, column in schema._special.items():
            self._ways[j] = _ways_of(column)
        self._by_name = itemgetter(*schema.names) if schema.has_names and schema.n_columns > 1 else None

    def read(self, row: Any, out: np.ndarray) -> None:
        if type(row) is np.ndarray and row.shape == self._shape and row.dtype.kind in "biuf":
            out[:] = row
            return
        cells = self._cells(row)
        if cells is None:
            table = self._schema.read(_as_table(row))
            if table.n_rows != 1:
                raise ValueError(f"predict_one takes one row, but was given {table.n_rows}. Use predict for several.")
            out[:] = table.values if type(table) is Matrix else [table.column(j)[0] for j in range(len(out))]
            return
        values = [
            way(cell) if (way := ways.get(type(cell))) else None for cell, ways in zip(cells, self._ways, strict=True)
        ]
        j = -1
        for _ in range(values.count(None)):
            j = values.index(None, j + 1)
            values[j] = _read_cell(self._schema.column(j), cells[j])
        out[:] = values

    def _cells(self, row: Any) -> Sequence[Any] | None:
        """In the order of the columns, or None if the row must be read as a table."""
        if type(row) is dict and self._by_name:
            try:
                return self._by_name(row)
            except KeyError:
                pass  # named below
        names, pandas = None, sys.modules.get("pandas")
        if isinstance(row, Mapping) and not hasattr(row, "tocsr"):
            names, cells = list(row), list(row.values())
        elif pandas and isinstance(row, pandas.Series):
            names, cells = row.index.tolist(), row.tolist()
        elif isinstance(row, list | tuple):
            cells = list(row)
        elif type(row) is np.ndarray and row.ndim == 1 and (row.dtype.kind in "OUbiu" or row.dtype == np.float64):
            cells = row.tolist()
        else:
            return None
        return [cells[j] for j in self._schema._find_columns(Source((1, len(cells)), names, cells.__getitem__))]


def _as_table(row: Any) -> Any:
    if open_frame(row):
        return row
    array = row if hasattr(row, "tocsr") else as_array(row)
    if array.ndim == 0 and not array.dtype.names:
        raise TypeError(f"A row must be an array, a list or a dict of cells, not {type(row).__name__}: {row!r:.60}.")
    return (
        array.reshape(1)
        if array.ndim == 0
        else array.reshape(1, -1)
        if array.ndim == 1 and not array.dtype.names
        else array
    )
