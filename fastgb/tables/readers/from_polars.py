"""A polars series as `Cells`, through narwhals. That serves any other library that narwhals knows, too."""

import sys
from dataclasses import replace
from typing import Any

import numpy as np

from fastgb.tables.cells import FEW_ROWS, Cells, drop_unused, with_nulls
from fastgb.tables.readers.from_numpy import read_numpy, read_objects

_FEW_POLARS_ROWS = 2048  # up to here Python is quicker, since each call of polars plans a query first


def read_narwhals(series: Any, what: str, narwhals: Any) -> Cells:
    """A narwhals series of any dtype. `narwhals` is the module."""
    dtype = series.dtype
    if dtype.is_float() or dtype in (narwhals.Datetime, narwhals.Date, narwhals.Duration):
        return read_numpy(series.to_numpy(), what)
    if dtype == narwhals.Boolean or (dtype.is_integer() and dtype not in (narwhals.Int128, narwhals.UInt128)):
        if not series.null_count():
            return Cells(series.to_numpy())
        return with_nulls(Cells(series.drop_nulls().to_numpy()), series.is_null().to_numpy())
    if dtype == narwhals.Enum and series.implementation.is_polars():
        return _read_enum(series.to_native())
    categorical = dtype in (narwhals.Categorical, narwhals.Enum)
    is_text = categorical or dtype == narwhals.String
    if is_text and len(series) > _FEW_POLARS_ROWS and series.implementation.is_polars():
        return _read_text(series.to_native(), categorical)
    return replace(read_objects(np.fromiter(series.to_list(), object), what), categorical=categorical)


def _read_text(series: Any, categorical: bool) -> Cells:
    """In polars itself: narwhals has no factorise, and its `replace_strict` is four times as slow."""
    distinct = series.unique().drop_nulls().cast(str)
    index = series.cast(sys.modules["polars"].Enum(distinct)).to_physical().cast(int).fill_null(-1)
    return Cells(distinct.to_numpy(), index.to_numpy(), categorical)


def _read_enum(series: Any) -> Cells:
    """polars sorts an Enum in the order of its categories, and hands it to pandas and Arrow as ordered."""
    categories = series.dtype.categories
    codes = series.to_physical().to_numpy()  # floats with NaN, if there are nulls
    used, index = drop_unused(np.nan_to_num(codes, nan=-1), len(categories))
    if len(used) <= FEW_ROWS:
        values = np.array([categories[i] for i in used.tolist()], object)
    else:
        values = categories.gather(used).to_numpy()
    return Cells(values, index, categorical=True, places=used, declared=categories)
