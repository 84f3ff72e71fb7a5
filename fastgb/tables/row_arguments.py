"""What comes beside a table, one value a row: labels, weights, offsets, groups and times.

With `rows`, only those rows are checked and returned. The results may share the user's memory.
"""

import re
from typing import Any

import numpy as np

from fastgb.tables.cells import Cells, is_null
from fastgb.tables.dates import look_like_dates, read_dates
from fastgb.tables.levels import tidy_levels
from fastgb.tables.readers import read_cells
from fastgb.tables.sources import open_vector
from fastgb.tables.text import parse_numbers, show
from fastgb.tables.text_checks import warn_of_respelled_classes


def read_labels(y: Any, n_rows: int, rows: np.ndarray | None = None) -> np.ndarray:
    """Numbers, booleans and times in their own dtype, and text as objects."""
    if y is None:
        raise ValueError("fastgb requires y to be passed, but the target y is None.")
    cells = _read(y, n_rows, "y", rows)
    if cells.values.dtype == object and not cells.categorical:
        warn_of_respelled_classes(set(cells.values.tolist()))
    return _row_values(cells)


def is_categorical(y: Any) -> bool:
    return read_cells(open_vector(y, "y"), "y", np.empty(0, np.intp)).categorical


def read_numbers(values: Any, n_rows: int, name: str, rows: np.ndarray | None = None) -> np.ndarray:
    """Finite float64 numbers."""
    numbers = _row_values(_read(values, n_rows, name, rows))
    if len(numbers) and numbers.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be numbers, but holds {show(numbers)}. Convert it.")
    return np.require(numbers, np.float64, ["C", "A"])


def read_offset(offset: Any, n_rows: int, rows: np.ndarray | None = None) -> np.ndarray:
    """As `read_numbers`, but one number stands for all rows."""
    if np.isscalar(offset) or getattr(offset, "shape", None) == ():
        offset = np.full(n_rows, offset)
    return read_numbers(offset, n_rows, "offset", rows)


def read_keys(values: Any, n_rows: int, name: str, rows: np.ndarray | None = None) -> np.ndarray:
    """Dense int64 ranks from 0: by value, or in the order of an ordered categorical."""
    return _rank(_read(values, n_rows, name, rows), name)[1]


def read_times(values: Any, n_rows: int, rows: np.ndarray | None = None) -> np.ndarray:
    """As `read_keys`, but text is ranked by the time that it means."""
    cells = _read(values, n_rows, "time", rows)
    levels, ranks = _rank(cells, "time")
    if levels.dtype != object or cells.ordered or not len(levels):
        return ranks
    return _ranks_in_time(levels.tolist()).astype(np.int64)[ranks] - 1


def _rank(cells: Cells, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values in order, and each row's rank among them, from 0."""
    cells.require_order(name)
    levels, ranks = cells.rank()
    if not cells.ordered:
        levels, ranks, _ = tidy_levels(levels, ranks)
    return levels, ranks.astype(np.int64) - 1


def _ranks_in_time(texts: list[str]) -> np.ndarray:
    """The rank in time, from 1, of each of some texts that are in alphabetical order."""
    numbers = parse_numbers(texts)
    if numbers:
        return Cells(np.array(numbers)).rank()[1]
    sorts_by_time = _sorts_by_time(texts)
    if look_like_dates(texts):
        try:
            instants = read_dates(texts, "time").instants
        except ValueError:
            if not sorts_by_time:
                raise
        else:
            if not np.isnat(instants).any():
                return Cells(instants).rank()[1]
    if not sorts_by_time:
        raise ValueError(
            f"time holds text such as {show(texts)}, whose alphabetical order may not be its order in time. "
            "Give dates, numbers or an ordered categorical."
        )
    return np.arange(1, len(texts) + 1)


def _sorts_by_time(texts: list[str]) -> bool:
    """Whether all have one shape, with one number as in "week 09" or with the year first as in "2024-Q1"."""
    if len({re.sub("[0-9]", "0", text) for text in texts}) > 1:
        return False
    numbers = re.findall("[0-9]+", texts[0])
    return len(numbers) <= 1 or len(numbers[0]) >= 4


def _read(values: Any, n_rows: int, name: str, rows: np.ndarray | None) -> Cells:
    """One value for each row, none of them missing or infinite."""
    # Junk in the other rows of a list must not decide its dtype.
    column = open_vector(values, name, exact=rows is not None)
    if len(column) != n_rows:
        raise ValueError(f"{name} has {len(column)} values, but X has {n_rows} rows. Pass one value a row.")
    cells = read_cells(column, name, rows)
    is_bad = ~np.isfinite(cells.values) if cells.values.dtype.kind == "f" else is_null(cells.values)
    n_bad = np.count_nonzero(cells.spread(is_bad, True))
    if n_bad:
        raise ValueError(f"{name} is missing, NaN or infinite in {n_bad} row(s). Fill in or drop those rows.")
    return cells


def _row_values(cells: Cells) -> np.ndarray:
    return cells.values if cells.index is None else cells.values[cells.index]
