"""A batch of a stream's or a Dask worker's rows, read before `summary.py` has found the schema, and its checksum."""

import zlib
from typing import Any

import numpy as np

from fastgb.tables.cells import Cells
from fastgb.tables.readers import read_cells
from fastgb.tables.sources import Source, open_table
from fastgb.tables.table import Matrix, Sparse


def read_batch(X: Any, rows: np.ndarray | None = None, has_listed: bool = False) -> Source:
    """A matrix, or `Cells` for each column. Any schema reads the result as it would those rows of `X`.

    `has_listed`: the user listed categorical columns, so even a matrix is read column by column.
    """
    source = open_table(X, exact=has_listed)
    if source.matrix is None or has_listed:
        n_rows = source.shape[0] if rows is None else len(rows)
        return batch_of(cells_of(source, rows), source.names, n_rows)
    if isinstance(source.matrix, np.ndarray):
        return source if rows is None else open_table(source.matrix[rows])
    return open_table(matrix_of(source, rows))


def batch_of(columns: list[Cells], names: list[Any] | None, n_rows: int) -> Source:
    return Source((n_rows, len(columns)), names, columns.__getitem__)


def column_titles(batch: Source) -> list[str]:
    return [f"Column {name!r}" for name in batch.names or range(batch.shape[1])]


def cells_of(batch: Source, rows: np.ndarray | None = None) -> list[Cells]:
    return [read_cells(batch.column(j), what, rows) for j, what in enumerate(column_titles(batch))]


def matrix_of(batch: Source, rows: np.ndarray | None = None) -> Any:
    """The floats of a batch that is a matrix: a NumPy array, or a CSR array."""
    table = batch.as_table(rows)
    assert isinstance(table, Matrix | Sparse)
    return table.values if isinstance(table, Matrix) else table.matrix


def checksum(batch: Source) -> int:
    """A CRC-32 of the values, to tell whether a later pass over a stream gives the same rows."""
    if batch.matrix is None:
        return checksum_of(*(cells.spread(_as_numbers(cells.values), 0) for cells in cells_of(batch)))
    matrix = matrix_of(batch)
    return checksum_of(matrix.indptr, matrix.indices, matrix.data) if batch.is_sparse else checksum_of(matrix)


def checksum_of(*arrays: np.ndarray) -> int:
    """A CRC-32 of arrays of numbers, times or text."""
    total = 0
    for array in arrays:
        if array.dtype == object:
            total = zlib.crc32(_encoded("\0".join(array)), total)
        else:
            total = zlib.crc32(_as_numbers(array).ravel("K").view(np.uint8).data, total)
    return total


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _as_numbers(values: np.ndarray) -> np.ndarray:
    if values.dtype == object:
        return np.fromiter(map(zlib.crc32, map(_encoded, values)), np.uint32, len(values))
    return values.view(np.int64) if values.dtype.kind in "mM" else values
