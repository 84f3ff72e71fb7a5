"""Short cuts for serving the usual inputs. They must give the schema's bits, and leave it the rest and every error.

A call of Python's is a good part of the time for one row, so the common paths make few.
"""

import datetime as dt
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from types import NoneType
from typing import Any

import numpy as np

from fastgb.tables.cells import Cells
from fastgb.tables.column import Column
from fastgb.tables.kinds import FAMILIES, TICKS_A_SECOND
from fastgb.tables.levels import NULL
from fastgb.tables.readers import read_cells
from fastgb.tables.schema import Schema
from fastgb.tables.sources import Source, as_array, open_frame
from fastgb.tables.table import Matrix, Table

_FLOAT_DTYPES = frozenset(map(np.dtype, (np.float32, np.float64)))
_EPOCH = dt.datetime(1970, 1, 1)
_ZONED_EPOCH = _EPOCH.replace(tzinfo=dt.UTC)
_DAY_0 = _EPOCH.date()

# For one column, a function by the type of the cell. It returns None for a cell that it leaves to the schema.
Converters = dict[type, Callable[[Any], Any]]
_NONE_AS_NAN: Converters = {NoneType: lambda _: math.nan}


def read_table(schema: Schema, X: Any) -> Table:
    """As `schema.read`, but quicker for an array of floats."""
    is_plain = type(X) is np.ndarray and X.dtype in _FLOAT_DTYPES and X.ndim == 2 and X.flags.aligned
    if is_plain and X.shape[1] == schema.n_columns and schema.is_all_numbers:
        return Matrix(X)
    return schema.read(X)


def _duration_seconds(duration: dt.timedelta) -> float:
    """Rounded as in `kinds.to_seconds`, which `total_seconds` is not."""
    return duration.days * 86_400 + duration.seconds + duration.microseconds / 10**6


def _datetime_seconds(when: dt.datetime) -> float:
    return _duration_seconds(when - (_EPOCH if when.utcoffset() is None else _ZONED_EPOCH))


def _timestamp_seconds(when: Any) -> float:
    ticks_a_second = TICKS_A_SECOND[when.unit]
    whole, fraction = divmod(int(when.asm8.view(np.int64)), ticks_a_second)
    return whole + fraction / ticks_a_second


_CONVERTERS_BY_FAMILY: dict[str, Converters] = {
    "number": {
        **dict.fromkeys((bool, float, np.bool_, np.int32, np.int64, np.float32, np.float64), float),
        int: lambda cell: float(cell) if abs(cell) < 2**63 else None,
        **_NONE_AS_NAN,
    },
    "datetime": {dt.datetime: _datetime_seconds, dt.date: lambda day: _duration_seconds(day - _DAY_0), **_NONE_AS_NAN},
    "duration": {dt.timedelta: _duration_seconds, **_NONE_AS_NAN},
}


def _converters_of(column: Column) -> Converters:
    if column.levels is not None:
        return _level_converters(column.code_of_level.get, column.levels.dtype)
    family = FAMILIES[column.kind]
    converters = _CONVERTERS_BY_FAMILY[family]
    pandas = sys.modules.get("pandas")
    if pandas and family == "datetime":
        return converters | {pandas.Timestamp: _timestamp_seconds}
    return converters


def _level_converters(code_of: Callable[[Any], int | None], levels_dtype: np.dtype) -> Converters:
    has_numbers = levels_dtype.kind in "biuf"

    def code_of_float(cell: float) -> int | None:
        if cell != cell:  # NaN
            return NULL
        return code_of(cell) if has_numbers and abs(cell) < 2**53 else None  # a larger one may have been rounded

    converters: Converters = {NoneType: lambda _: NULL, float: code_of_float}
    if has_numbers:
        converters[int] = converters[bool] = code_of
    elif levels_dtype.kind == "O":
        converters[str] = code_of
    return converters


def _read_cell(column: Column, cell: Any) -> float:
    """The slow way, as a batch would."""
    objects = np.empty(1, object)
    objects[0] = cell
    cells = Cells(objects) if type(cell) is str else read_cells(objects, f"Column {column.name!r}")
    return column.read(cells)[0]


class RowReader:
    """Reads one row as float64: numbers with NaN for null, and the codes of levels."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._plain_shape = (schema.n_columns,) if schema.is_all_numbers else None  # of an array that needs no reading
        self._converters = [_CONVERTERS_BY_FAMILY["number"]] * schema.n_columns
        for j in schema.special:
            self._converters[j] = _converters_of(schema.column(j))
        # With one name, `itemgetter` would give a cell and not a tuple.
        self._get_by_name = itemgetter(*schema.names) if schema.has_names and schema.n_columns > 1 else None

    def read(self, row: Any, out: np.ndarray) -> None:
        """Fill `out[column]` from an array, a list, a dict, a series or a table of one row."""
        if type(row) is np.ndarray and row.shape == self._plain_shape and row.dtype.kind in "biuf":
            out[:] = row
            return
        cells = self._cells(row)
        if cells is None:
            table = self._schema.read(_as_table(row))
            if table.n_rows != 1:
                raise ValueError(f"predict_one takes one row, but was given {table.n_rows}. Use predict for several.")
            out[:] = table.values if type(table) is Matrix else [table.column(j)[0] for j in range(len(out))]
            return
        values = []
        for cell, converters in zip(cells, self._converters, strict=True):
            convert = converters.get(type(cell))
            values.append(convert(cell) if convert else None)
        j = -1
        for _ in range(values.count(None)):  # the list's own search is quicker than a loop over all columns
            j = values.index(None, j + 1)
            values[j] = _read_cell(self._schema.column(j), cells[j])
        out[:] = values

    def _cells(self, row: Any) -> Sequence[Any] | None:
        """In the order of the columns, or None if the row must be read as a table."""
        if type(row) is dict and self._get_by_name:
            try:
                return self._get_by_name(row)
            except KeyError:
                pass  # `find_columns` names it, below
        pandas = sys.modules.get("pandas")
        names = None
        if isinstance(row, Mapping) and not hasattr(row, "tocsr"):  # SciPy's DOK matrix is a dict too
            names, cells = list(row), list(row.values())
        elif pandas and isinstance(row, pandas.Series):
            names, cells = row.index.tolist(), row.tolist()
        elif isinstance(row, list | tuple):
            cells = list(row)
        elif type(row) is np.ndarray and row.ndim == 1 and (row.dtype.kind in "OUbiu" or row.dtype == np.float64):
            cells = row.tolist()
        else:
            return None
        return [cells[j] for j in self._schema.find_columns(Source((1, len(cells)), names, cells.__getitem__))]


def _as_table(row: Any) -> Any:
    """A row, in a shape that the schema reads as a table."""
    if open_frame(row):
        return row
    array = row if hasattr(row, "tocsr") else as_array(row)
    if array.dtype.names:  # a record, or an array of them
        return array.reshape(1) if array.ndim == 0 else array
    if array.ndim == 0:
        raise TypeError(f"A row must be an array, a list or a dict of cells, not {type(row).__name__}: {row!r:.60}.")
    return array.reshape(1, -1) if array.ndim == 1 else array
