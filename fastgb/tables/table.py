"""The three forms in which a table leaves this layer. They may share the user's memory: never write to them."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np


def as_floats(values: np.ndarray) -> np.ndarray:
    """Native aligned floats: float32 if that is exact for the dtype, and no copy if they already are."""
    dtype = np.float32 if values.itemsize <= (4 if values.dtype.kind == "f" else 2) else np.float64
    return values.astype(dtype, copy=not values.flags.aligned)


class Table(ABC):
    n_rows: int
    n_columns: int

    @abstractmethod
    def column(self, j: int) -> np.ndarray:
        """One column as a 1-D array of any stride."""

    @abstractmethod
    def take(self, rows: np.ndarray | slice) -> "Table":
        """Some of the rows, as a table of the same kind."""


class Matrix(Table):
    """A 2-D float32 or float64 array with any strides."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values
        self.n_rows, self.n_columns = values.shape

    def column(self, j: int) -> np.ndarray:
        return self.values[:, j]

    def take(self, rows: np.ndarray | slice) -> "Matrix":
        return Matrix(self.values[rows])


class Columns(Table):
    """An array a column: float32 or float64 with NaN for missing, or int32 level codes."""

    def __init__(self, arrays: list[np.ndarray]) -> None:
        self.arrays = arrays
        self.n_rows, self.n_columns = len(arrays[0]), len(arrays)

    def column(self, j: int) -> np.ndarray:
        return self.arrays[j]

    def take(self, rows: np.ndarray | slice) -> "Columns":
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
        return self.by_column[:, j : j + 1].toarray().ravel()

    def take(self, rows: np.ndarray | slice) -> "Sparse":
        return Sparse(self.matrix[rows])
