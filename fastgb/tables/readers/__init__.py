"""Read one column of NumPy, pandas, Arrow or polars as `Cells`.

No library is imported to ask whether a column is one of its own: one that was never imported cannot have made it.
Everywhere here, `what` names the column in error messages.
"""

import sys
from typing import Any

import numpy as np

from fastgb.tables.cells import Cells
from fastgb.tables.readers.from_arrow import read_arrow
from fastgb.tables.readers.from_numpy import read_numpy
from fastgb.tables.readers.from_pandas import read_pandas
from fastgb.tables.readers.from_polars import read_narwhals


def read_cells(column: Any, what: str, rows: np.ndarray | None = None) -> Cells:
    """Read a 1-D array or any library's column. Rows other than `rows` are never looked at."""
    if isinstance(column, np.ndarray):
        return read_numpy(column if rows is None else column[rows], what)
    if isinstance(column, Cells):
        return column if rows is None else column.take(rows)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(column, pandas.Series | pandas.Index):
        column = column.array
    if pandas and isinstance(column, pandas.api.extensions.ExtensionArray):
        if not isinstance(column.dtype, pandas.ArrowDtype):
            return read_pandas(column if rows is None else column[rows], what, pandas)
        column = column.__arrow_array__()
    arrow = sys.modules.get("pyarrow")
    if arrow and isinstance(column, arrow.Array | arrow.ChunkedArray):
        return read_arrow(column, what, rows, arrow)
    import narwhals

    series = narwhals.from_native(column, series_only=True)
    return read_narwhals(series if rows is None else series[rows], what, narwhals)
