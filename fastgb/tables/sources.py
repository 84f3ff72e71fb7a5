"""A user's table, opened: its shape, its names and a way to reach each column."""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastgb.tables.alignment import refuse_misaligned
from fastgb.tables.cells import as_array
from fastgb.tables.table import Matrix, Sparse, Table, as_floats


class Source(NamedTuple):
    shape: tuple[int, ...]
    names: list[Any] | None
    column: Callable[[int], Any]  # gives something that `read_cells` takes
    matrix: Any = None  # the whole, if it is a dense or sparse matrix of numbers

    def whole(self, rows: np.ndarray | None) -> Table:
        """`matrix` as a table."""
        matrix = self.matrix
        if isinstance(matrix, np.ndarray):
            matrix = matrix if rows is None else matrix[rows]
            values = as_floats(np.asarray(matrix))
            return Matrix(np.where(matrix.mask, np.nan, values) if hasattr(matrix, "mask") else values)
        from scipy.sparse import csr_array

        if matrix.dtype == bool:  # its duplicates add up to True, so it must lose them before it becomes floats
            matrix = matrix.tocsr(copy=True)
            matrix.sum_duplicates()
        if matrix.format == "coo":  # converting sums the duplicates, which could overflow a small integer
            matrix = type(matrix)((as_floats(matrix.data), matrix.coords), shape=matrix.shape)
        matrix = matrix.tocsr()
        matrix = csr_array((as_floats(matrix.data), matrix.indices, matrix.indptr), shape=matrix.shape)
        matrix = matrix if rows is None else matrix[rows]
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
        return Sparse(matrix)


def count_rows(X: Any) -> int:
    return open_table(X).shape[0]


def open_table(X: Any, exact: bool = False) -> Source:
    """`exact`: some columns are levels, so the integers of a list must not be rounded to floats."""
    if isinstance(X, Source):
        return X
    if not isinstance(X, np.ndarray) and (frame := open_frame(X)):
        return frame
    sparse = (scipy := sys.modules.get("scipy.sparse")) and not isinstance(X, np.ndarray) and scipy.issparse(X)
    array: Any = X if sparse else as_array(X, exact)
    if array.dtype.names and array.ndim == 1:
        return _from_mapping({name: array[name] for name in array.dtype.names})
    if array.ndim == 0:
        raise TypeError(f"X must be an array, a data frame or a sparse matrix, not {type(X).__name__}: {X!r:.60}.")
    if array.ndim != 2:
        raise ValueError(
            f"X must be 2-D, with rows of equal length, but has shape {array.shape}. Reshape your data: "
            "X.reshape(-1, 1) if it is one column, X.reshape(1, -1) if it is one row."
        )
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: X has dtype {array.dtype}. Pass its real part.")
    if sparse:
        return Source(array.shape, None, _refuse_sparse_column, array)
    if isinstance(array, np.matrix):  # whose columns are 2-D
        array = np.asarray(array)
    return Source(array.shape, None, partial(_column_of, array), array if array.dtype.kind in "biuf" else None)


def open_frame(X: Any) -> Source | None:
    """Open a table that has column names. A library that was never imported cannot have made it."""
    pandas, arrow = sys.modules.get("pandas"), sys.modules.get("pyarrow")
    if pandas and isinstance(X, pandas.DataFrame):
        # The private way skips building a Series: 1 microsecond a column instead of 20.
        return Source(X.shape, X.columns.tolist(), getattr(X, "_get_column_array", lambda j: X.iloc[:, j]))
    if arrow and isinstance(X, arrow.Table | arrow.RecordBatch):
        return Source(X.shape, X.column_names, X.column)
    if isinstance(X, Mapping) and not hasattr(X, "tocsr"):  # SciPy's DOK matrix is a dict too
        return _from_mapping(X)
    if not hasattr(type(X), "columns"):
        return None
    import narwhals

    frame = narwhals.from_native(X, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame):
        raise TypeError(f"A {type(X).__name__} cannot be read as it is. Collect it into a data frame in memory.")
    names = frame.columns
    return Source(frame.shape, names, lambda j: frame.get_column(names[j]))


def open_vector(values: Any, what: str, exact: bool = False) -> Any:
    """A list, array, series, one-column frame or column vector, as something that `read_cells` takes."""
    if not isinstance(values, np.ndarray) and (frame := open_frame(values)):
        if frame.shape[1] == 1:
            return frame.column(0)
        shape = frame.shape
    elif hasattr(values, "to_numpy") and (hasattr(values, "isna") or hasattr(values, "is_null")):
        return values
    else:
        array = as_array(values, exact)
        shape = array.shape
        if array.ndim == 1 or shape[1:] == (1,):
            return (np.asarray(array) if isinstance(array, np.matrix) else array).reshape(-1)
    raise ValueError(f"{what} should be a 1d array with one value a row, not {type(values).__name__} of shape {shape}.")


def _from_mapping(X: Mapping[Any, Any]) -> Source:
    columns = [open_vector(values, f"Column {name!r}", exact=True) for name, values in X.items()]
    n_rows = len(columns[0]) if columns else 0
    for name, column in zip(X, columns, strict=True):
        if len(column) != n_rows:
            raise ValueError(f"Column {name!r} has {len(column)} rows, but the first has {n_rows}. Make them equal.")
    refuse_misaligned(X=X)
    return Source((n_rows, len(columns)), list(X), columns.__getitem__)


def _column_of(array: np.ndarray, j: int) -> np.ndarray:
    return array[:, j]


def _refuse_sparse_column(j: int) -> None:
    raise TypeError("A sparse matrix cannot hold categorical or time columns. Pass a dense array or a data frame.")
