"""One column of any library, brought to one form: values, and perhaps an index into them for each row.

Working on the values and spreading the result over the rows means that a text is looked up once, however common it is.
"""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

FEW_ROWS = 16  # up to here, Python is quicker than a library's set-up for finding distinct values


@dataclass(slots=True)
class Cells:
    """Row i holds `values[index[i]]`, or null where the index is -1; without an index, `values[i]`.

    `values` are booleans, numbers, datetime64, timedelta64 or (dtype object) `str`. Each occurs in some row,
    but they may repeat, and NaN and NaT among them are null too.
    """

    values: np.ndarray
    index: np.ndarray | None = None
    categorical: bool = False  # the column had a category dtype
    places: np.ndarray | None = None  # if that is ordered: where `values` stand in it, rising
    declared: Any = None  # and all its levels, used or not: left unread, since a prediction does not need them
    counts: np.ndarray | None = None  # in a tally (`summary.py`), how many rows of the table each row stands for

    @property
    def ordered(self) -> bool:
        return self.places is not None

    def take(self, rows: np.ndarray) -> Cells:
        """The cells of some rows, less the values that those do not hold."""
        if self.index is None:
            return Cells(self.values[rows], categorical=self.categorical)
        used, index = drop_unused(self.index[rows], len(self.values))
        places = None if self.places is None else self.places[used]
        return Cells(self.values[used], index, self.categorical, places, self.declared)

    def spread(self, per_value: np.ndarray, null: float) -> np.ndarray:
        """Turn a result for each value into one for each row. Rows with an index of -1 get `null`."""
        if self.index is None:
            return per_value
        return np.concatenate((per_value, np.array([null], per_value.dtype))).take(self.index)

    def is_empty(self) -> bool:
        """Whether every row is null. The first value nearly always tells."""
        return bool(is_null(self.values[:1]).all() and is_null(self.values).all())

    def rank(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct values in order, and each row's int32 rank among them: from 1, and 0 for null."""
        distinct, index = factorize(self.values)
        present = np.flatnonzero(~is_null(distinct))
        if self.ordered:  # `values` are in order and few, so finding where each came first is cheap
            _, first_places = np.unique(index, return_index=True)
            order = present[np.argsort(first_places[present])]
        elif distinct.dtype == object:  # Python sorts text much faster than NumPy sorts objects
            order = np.array(sorted(range(len(distinct)), key=distinct.tolist().__getitem__), np.intp)
        else:
            order = present[np.argsort(distinct[present])]
        ranks = np.zeros(len(distinct), np.int32)
        ranks[order] = np.arange(1, len(order) + 1)
        return distinct[order], self.spread(ranks[index], 0)

    def require_order(self, what: str) -> None:
        """The chunks of an ordered Arrow column may disagree on the order. It then declares no levels."""
        if self.ordered and self.declared is None:
            raise ValueError(f"{what} has ordered levels that differ between chunks. List them all in every chunk.")


def is_null(values: np.ndarray) -> np.ndarray:
    """A mask of the NaNs and NaTs. Other dtypes have no null."""
    return np.isnan(values) if values.dtype.kind in "fmM" else np.zeros(len(values), bool)


def factorize(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values in any order, and each value's place among them."""
    if values.dtype == object:
        texts, index = factorize_texts(values.tolist())
        return np.array(texts, object), index
    pandas = sys.modules.get("pandas")
    if pandas and values.dtype.kind in "iuf":  # hashing beats sorting
        index, distinct = pandas.factorize(values, use_na_sentinel=False)
        return distinct.astype(values.dtype, copy=False), index
    return np.unique(values, return_inverse=True)


def factorize_texts(texts: list[str]) -> tuple[list[str], np.ndarray]:
    """As `factorize`, in the order of first appearance."""
    places: dict[str, int] = {}
    index = np.array([places.setdefault(text, len(places)) for text in texts], np.intp)
    return list(places), index


def with_nulls(present: Cells, null: np.ndarray) -> Cells:
    """Put back the null rows that were taken out of a column."""
    if not null.any():
        return present
    index = np.full(len(null), -1)
    index[~null] = np.arange(len(present.values)) if present.index is None else present.index
    return Cells(present.values, index)


def drop_unused(index: np.ndarray, n_values: int) -> tuple[np.ndarray, np.ndarray]:
    """Which values `index` uses, and an index into just those."""
    index = index.astype(np.intp, copy=False)
    places = np.full(n_values + 1, -1, np.int32)  # the last is where an index of -1 leads
    places[index] = 0
    used = (places[:-1] == 0).nonzero()[0]
    if len(used) == n_values:
        return used, index
    places[used] = np.arange(len(used))
    places[-1] = -1
    return used, places[index]
