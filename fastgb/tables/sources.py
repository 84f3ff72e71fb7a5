"""A user's table, opened: its shape, its names and a way to reach each column. No cell is read yet."""

import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastgb.tables.table import Matrix, Sparse, Table, as_floats


class Source(NamedTuple):
    shape: tuple[int, ...]  # rows, columns
    names: list[Any] | None
    column: Callable[[int], Any]  # gives something that `read_cells` takes
    matrix: Any = None  # the whole, if it is a dense or sparse matrix of numbers

    @property
    def is_sparse(self) -> bool:
        return self.matrix is not None and not isinstance(self.matrix, np.ndarray)

    def as_table(self, rows: np.ndarray | None) -> Table:
        """The `rows` of `matrix`, or all of them, as floats."""
        if not isinstance(self.matrix, np.ndarray):
            return Sparse(_canonical_csr(self.matrix, rows))
        matrix: Any = self.matrix if rows is None else self.matrix[rows]
        values = as_floats(np.asarray(matrix))
        if hasattr(matrix, "mask"):
            values = np.where(matrix.mask, np.nan, values)
        return Matrix(values)


def _canonical_csr(matrix: Any, rows: np.ndarray | None) -> Any:
    """Floats, with sorted indices and no duplicates. The user's matrix is left as it is."""
    from scipy.sparse import csr_array

    if matrix.dtype == bool:  # its duplicates add up to True, so it must lose them before it becomes floats
        matrix = matrix.tocsr(copy=True)
        matrix.sum_duplicates()
    if matrix.format == "coo":  # converting sums the duplicates, which could overflow a small integer
        matrix = type(matrix)((as_floats(matrix.data), matrix.coords), shape=matrix.shape)
    matrix = matrix.tocsr()
    matrix = csr_array((as_floats(matrix.data), matrix.indices, matrix.indptr), shape=matrix.shape)
    if rows is not None:
        matrix = matrix[rows]
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return matrix


def count_rows(X: Any) -> int:
    return open_table(X).shape[0]


def open_table(X: Any, exact: bool = False) -> Source:
    """Open a frame, a dict of columns, an array, a list of rows or a sparse matrix.

    `exact`: some columns are levels, so the integers of a list must not be rounded to floats.
    """
    if isinstance(X, Source):
        return X
    is_sparse = False
    if not isinstance(X, np.ndarray):
        frame = open_frame(X)
        if frame:
            return frame
        scipy = sys.modules.get("scipy.sparse")
        is_sparse = scipy is not None and scipy.issparse(X)
    array: Any = X if is_sparse else as_array(X, exact)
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
    if is_sparse:
        return Source(array.shape, None, _refuse_sparse_column, array)
    if isinstance(array, np.matrix):  # whose columns are 2-D
        array = np.asarray(array)
    matrix = array if array.dtype.kind in "biuf" else None
    return Source(array.shape, None, partial(_column_of, array), matrix)


def _column_of(array: np.ndarray, j: int) -> np.ndarray:
    """Not a lambda, since the sample in a `Summary` is pickled."""
    return array[:, j]


def open_frame(X: Any) -> Source | None:
    """Open a table that has column names, or return None. A library that was never imported cannot have made it."""
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(X, pandas.DataFrame):
        # The private way skips building a Series: 1 microsecond a column instead of 20.
        return Source(X.shape, X.columns.tolist(), getattr(X, "_get_column_array", lambda j: X.iloc[:, j]))
    arrow = sys.modules.get("pyarrow")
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
    frame = None if isinstance(values, np.ndarray) else open_frame(values)
    if frame:
        if frame.shape[1] == 1:
            return frame.column(0)
        shape = frame.shape
    elif hasattr(values, "to_numpy") and (hasattr(values, "isna") or hasattr(values, "is_null")):
        return values  # a series of pandas, Arrow or polars
    else:
        array = as_array(values, exact)
        shape = array.shape
        if array.ndim == 1 or shape[1:] == (1,):
            return (np.asarray(array) if isinstance(array, np.matrix) else array).reshape(-1)
    raise ValueError(f"{what} should be a 1d array with one value a row, not {type(values).__name__} of shape {shape}.")


def as_frame_if_dict(X: Any) -> Any:
    """A dict's columns as a pandas frame, for libraries that would take its length for its rows. Else `X` as it is."""
    if not isinstance(X, Mapping) or hasattr(X, "tocsr"):  # SciPy's DOK matrix is a dict too
        return X
    import pandas

    source = open_table(X)
    columns = {}
    for j, name in enumerate(X):
        column = source.column(j)
        columns[name] = column.array if isinstance(column, pandas.Series) else np.asarray(column)
    return pandas.DataFrame(columns, copy=False)


def as_array(data: Any, exact: bool = False) -> np.ndarray:
    """Like `np.asanyarray`, but a list's numbers never become text, nor (if `exact`) its integers floats."""
    if not isinstance(data, list | tuple):
        return np.asanyarray(data)
    try:
        array = np.asarray(data, object if exact or _starts_with_text(data) else None)
    except ValueError:  # ragged
        return np.asarray(data, object)
    return np.asarray(data, object) if array.dtype.kind in "SU" else array


def _starts_with_text(data: Any) -> bool:
    """Spares most lists of text a detour through an array as wide as their longest cell."""
    return isinstance(data, str) or (isinstance(data, list | tuple) and any(map(_starts_with_text, data[:1])))


def _from_mapping(X: Mapping[Any, Any]) -> Source:
    columns = [open_vector(values, f"Column {name!r}", exact=True) for name, values in X.items()]
    n_rows = len(columns[0]) if columns else 0
    for name, column in zip(X, columns, strict=True):
        if len(column) != n_rows:
            raise ValueError(f"Column {name!r} has {len(column)} rows, but the first has {n_rows}. Make them equal.")
    refuse_misaligned(X=X)
    return Source((n_rows, len(columns)), list(X), columns.__getitem__)


def _refuse_sparse_column(j: int) -> None:
    raise TypeError("A sparse matrix cannot hold categorical or time columns. Pass a dense array or a data frame.")


def refuse_misaligned(**arguments: Any) -> None:
    """Rows are paired by position, so pandas indexes that hold the same labels in different orders are an error.

    Indexes with different labels, as after one was reset, say nothing of which rows belong together.
    """
    pandas = sys.modules.get("pandas")
    if pandas is None:
        return
    seen: dict[str, Any] = {}
    for name, index in _indexes(arguments, (pandas.Series, pandas.DataFrame)):
        if any(index.equals(other) for other in seen.values()):
            continue
        for other_name, other in seen.items():
            if _is_reordering(index, other):
                raise ValueError(
                    f"The index of {name} holds the same labels as that of {other_name} in another order, but rows "
                    f"are paired by position. Put {name} in the order of {other_name}, as with .reindex(), or pass "
                    "its .to_numpy() if the positions are right."
                )
        seen[name] = index


def _indexes(arguments: dict[str, Any], indexed: tuple[type[Any], ...]) -> Iterator[tuple[str, Any]]:
    """Each pandas index, with the name of what has it. Each column of a dict may have its own."""
    for name, value in arguments.items():
        if isinstance(value, indexed):
            yield name, value.index
        elif isinstance(value, Mapping) and not hasattr(value, "tocsr"):  # SciPy's DOK matrix is a dict too
            for key, column in value.items():
                if isinstance(column, indexed):
                    yield f"{name}[{key!r}]", column.index


def _is_reordering(index: Any, other: Any) -> bool:
    if len(index) != len(other) or index.nlevels != other.nlevels or not len(index):
        return False
    # Numbering the labels of both at once copes with repeats, nulls and labels that cannot be sorted.
    numbers, _ = index.append(other).factorize()
    ours, theirs = np.split(numbers, 2)
    return not np.array_equal(ours, theirs) and np.array_equal(np.sort(ours), np.sort(theirs))
