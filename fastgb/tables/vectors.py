"""What comes beside a table, one value a row: labels, weights, offsets, groups and times.

With `rows`, only those rows are checked and returned. The results may share the user's memory.
"""

from typing import Any

import numpy as np

from fastgb.tables.cells import Cells, is_null, read_cells
from fastgb.tables.sources import open_vector
from fastgb.tables.text import show, warn_of_respelled_classes


def read_labels(y: Any, n_rows: int, rows: np.ndarray | None = None) -> np.ndarray:
    """Numbers, booleans and times in their own dtype, and text as objects."""
    if y is None:
        raise ValueError("fastgb requires y to be passed, but the target y is None.")
    cells = _read(y, n_rows, "y", rows)
    if cells.values.dtype == object and not cells.categorical:
        warn_of_respelled_classes(set(cells.values.tolist()))
    return _values(cells)


def is_categorical(y: Any) -> bool:
    """Whether the labels have a category dtype."""
    return read_cells(open_vector(y, "y"), "y", np.empty(0, np.intp)).categorical


def read_numbers(values: Any, n_rows: int, name: str, rows: np.ndarray | None = None) -> np.ndarray:
    """Finite float64 numbers."""
    numbers = _values(_read(values, n_rows, name, rows))
    if len(numbers) and numbers.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be numbers, but holds {show(numbers)}. Convert it.")
    return np.require(numbers, np.float64, ["C", "A"])


def read_keys(values: Any, n_rows: int, name: str, rows: np.ndarray | None = None) -> np.ndarray:
    """Dense int64 ranks from 0: by value, or in the order of an ordered categorical."""
    return _read(values, n_rows, name, rows).rank()[1].astype(np.int64) - 1


def _read(values: Any, n_rows: int, name: str, rows: np.ndarray | None) -> Cells:
    # Junk in the other rows of a list must not decide its dtype.
    column = open_vector(values, name, exact=rows is not None)
    if len(column) != n_rows:
        raise ValueError(f"{name} has {len(column)} values, but X has {n_rows} rows. Pass one value a row.")
    cells = read_cells(column, name, rows)
    bad = ~np.isfinite(cells.values) if cells.values.dtype.kind == "f" else is_null(cells.values)
    if count := np.count_nonzero(cells.spread(bad, True)):
        raise ValueError(f"{name} is missing, NaN or infinite in {count} row(s). Fill in or drop those rows.")
    return cells


def _values(cells: Cells) -> np.ndarray:
    return cells.values if cells.index is None else cells.values[cells.index]
