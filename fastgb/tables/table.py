"""The forms in which a table leaves this layer. They may share the user's memory: never write to them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

_FEW_CELLS = 2**22  # a stream this small is kept whole, which spares a pass for each column
_CELLS_AT_ONCE = 2**24  # a larger array is converted in parts, between which Ctrl-C is heard


def as_floats(values: np.ndarray) -> np.ndarray:
    """Native aligned floats: float32 if that is exact for the dtype, and no copy if they already are."""
    fits_float32 = values.itemsize <= 2 or (values.itemsize == 4 and values.dtype.kind == "f")
    dtype = np.float32 if fits_float32 else np.float64
    if values.size <= _CELLS_AT_ONCE or values.dtype == dtype:
        return values.astype(dtype, copy=not values.flags.aligned)
    out = np.empty_like(values, dtype)
    step = max(1, len(values) * _CELLS_AT_ONCE // values.size)
    for first in range(0, len(values), step):
        out[first : first + step] = values[first : first + step]
    return out


class Table(ABC):
    """`[row][column]`, as numbers: what `Schema` gives to binning and to prediction."""

    n_rows: int
    n_columns: int

    @abstractmethod
    def column(self, j: int) -> np.ndarray:
        """One column as a 1-D array of any stride."""

    @abstractmethod
    def take(self, rows: np.ndarray | slice) -> Table:
        """Some of the rows, as a table of the same kind."""

    def columns(self, positions: Iterable[int]) -> list[np.ndarray]:
        """Several columns at once, which costs a stream only one pass."""
        return list(map(self.column, positions))

    def batches(self) -> Iterator[tuple[slice, Table]]:
        """Each batch: its range of rows, and a table of them that is in memory. Only a stream has several."""
        yield slice(0, self.n_rows), self

    def map(self, function: Callable[..., np.ndarray], **by_row: np.ndarray | None) -> np.ndarray:
        """Join the results of `function(batch, **by_row)`, which has a row for each row. `by_row` is cut alike."""
        return function(self, **by_row)


class Matrix(Table):
    """A 2-D float32 or float64 array with any strides."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self.n_rows, self.n_columns = values.shape

    def column(self, j: int) -> np.ndarray:
        return self.values[:, j]

    def take(self, rows: np.ndarray | slice) -> Matrix:
        return Matrix(self.values[rows])


class Columns(Table):
    """An array a column: float32 or float64 with NaN for missing, or int32 level codes."""

    def __init__(self, arrays: list[np.ndarray]) -> None:
        self.arrays = arrays
        self.n_rows, self.n_columns = len(arrays[0]), len(arrays)

    def column(self, j: int) -> np.ndarray:
        return self.arrays[j]

    def take(self, rows: np.ndarray | slice) -> Columns:
        return Columns([array[rows] for array in self.arrays])


class Sparse(Table):
    """A float32 or float64 CSR matrix with sorted indices and no duplicates. An absent entry is zero."""

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix
        self.n_rows, self.n_columns = matrix.shape

    @cached_property
    def by_column(self) -> Any:
        return self.matrix.tocsc()  # a column of the CSR itself would cost a pass over every entry

    def column(self, j: int) -> np.ndarray:
        matrix = self.by_column
        entries = slice(*matrix.indptr[j : j + 2])  # SciPy's own slicing takes ten times as long
        out = np.zeros(self.n_rows, matrix.dtype)
        out[matrix.indices[entries]] = matrix.data[entries]
        return out

    def take(self, rows: np.ndarray | slice) -> Sparse:
        return Sparse(self.matrix[rows])


@dataclass(eq=False)
class Streamed(Table):
    """Rows that are read anew, batch by batch, at each use. Columns that are asked for whole are kept."""

    read: Callable[[], Iterator[Table]]  # begins a pass
    n_rows: int
    n_columns: int
    is_sparse: bool
    together: tuple[int, ...]  # columns to fetch in one pass
    folder: Any  # for what is made of the rows, unless that belongs in memory
    _kept: dict[int, np.ndarray] = field(default_factory=dict, init=False)

    def batches(self) -> Iterator[tuple[slice, Table]]:
        first = 0
        for table in self.read():
            yield slice(first, first + table.n_rows), table
            first += table.n_rows

    def map(self, function: Callable[..., np.ndarray], **by_row: np.ndarray | None) -> np.ndarray:
        out = np.empty(0)
        for rows, batch in self.batches():
            arguments = {name: None if values is None else values[rows] for name, values in by_row.items()}
            result = function(batch, **arguments)
            if rows.start == 0:
                out = np.empty((self.n_rows, *result.shape[1:]), result.dtype)
            out[rows] = result
        return out

    def columns(self, positions: Iterable[int]) -> list[np.ndarray]:
        positions = list(positions)
        wanted: dict[int, list[np.ndarray]] = {j: [] for j in positions if j not in self._kept}
        if wanted:
            for table in self.read():
                for j, parts in wanted.items():
                    parts.append(table.column(j).copy())
            for j in list(wanted):
                self._kept.setdefault(j, np.concatenate(wanted.pop(j)))  # another thread may be using its own
        return [self._kept[j] for j in positions]

    def column(self, j: int) -> np.ndarray:
        if j not in self._kept:
            if self.n_rows * self.n_columns <= _FEW_CELLS and not self.is_sparse:
                self.columns(range(self.n_columns))
            else:
                self.columns(self.together if j in self.together else [j])
        return self._kept[j]

    def take(self, rows: np.ndarray | slice) -> Streamed:
        """`rows` must be in rising order, and may repeat."""
        rows = np.arange(*rows.indices(self.n_rows)) if isinstance(rows, slice) else rows
        if len(rows) == self.n_rows and (rows[1:] > rows[:-1]).all():
            return self
        return replace(self, read=partial(self._read_rows, rows), n_rows=len(rows))

    def _read_rows(self, rows: np.ndarray) -> Iterator[Table]:
        for batch_rows, table in self.batches():
            first, end = np.searchsorted(rows, [batch_rows.start, batch_rows.stop])
            if end > first:
                yield table.take(rows[first:end] - batch_rows.start)
