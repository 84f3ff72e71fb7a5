"""What comes with a table's rows: labels, weights, offsets, groups and times. Rows of zero weight are dropped here."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastgb import tables
from fastgb.binning.edges import sample_rows
from fastgb.kernels.bins import MAX_ROWS
from fastgb.runtime.all_rows import IN_ONE_PROCESS, AllRows
from fastgb.runtime.exact_sums import exact_mean, exact_sums
from fastgb.runtime.structs import Array

# Far enough inside the range of a float64 that products and sums of such values stay finite.
MAX_WEIGHT = MAX_OFFSET = 1e100


@dataclass(frozen=True)
class Examples:
    """Arrays with an entry for each local row. Counts, means, bounds and samples are of `all_rows`."""

    labels: Array
    weights: Array | None = None  # above zero; None if all are 1
    offset: Array | None = None
    groups: Array | None = None  # the rank of each row's group
    time: Array | None = None  # the rank of each row's time
    has_categorical_labels: bool = False
    all_rows: AllRows = IN_ONE_PROCESS
    numbers: Array | None = None  # each row's number among all rows, rising; None if that is its position

    def __len__(self) -> int:
        return len(self.labels)

    def count(self, is_member: Array | None = None) -> int:
        """The number of all rows, or of those that the mask picks."""
        n_local = len(self) if is_member is None else int(np.count_nonzero(is_member))
        return self.all_rows.sum(n_local)

    def mean(self, values: Array) -> float:
        """The weighted mean of `values` [row]."""
        return exact_mean(values, self.weights, self.all_rows)

    def weight_by(self, classes: Array, n_classes: int) -> list[float]:
        """[class]: the total weight of its rows. `classes` [row] counts from 0."""
        masks = (classes == number for number in range(n_classes))
        if self.weights is None:
            counts = np.array([np.count_nonzero(mask) for mask in masks])
            return self.all_rows.sum(counts).tolist()
        sums = exact_sums([self.weights[mask] for mask in masks], self.all_rows)
        return [total for total, _ in sums]

    def bounds(self, values: Array) -> tuple[float, float]:
        """The least and the greatest of `values` [row]."""
        local = (float(values.min()), float(values.max())) if len(values) else (math.inf, -math.inf)
        lows, highs = zip(*self.all_rows.gather(local), strict=True)
        return min(lows), max(highs)

    def residuals(self) -> Array:
        """[row]: the label less the offset, in float64."""
        return self.labels.astype(np.float64, copy=False) if self.offset is None else self.labels - self.offset

    def members(self, is_member: Array | None) -> Array:
        """The rows that a mask picks; None picks all."""
        return np.arange(len(self)) if is_member is None else np.flatnonzero(is_member)

    def take(self, rows: Array | None) -> Examples:
        """The examples that a mask or a list of rows picks; None picks all."""
        if rows is None:
            return self
        taken: dict[str, Any] = {name: held[rows] for name, held in vars(self).items() if isinstance(held, np.ndarray)}
        return replace(self, **taken)

    def row_numbers(self, rows: Array | None = None) -> Array:
        """The numbers, among all rows, of some local rows or of every one."""
        if self.numbers is None:
            return np.arange(len(self)) if rows is None else rows
        return self.numbers if rows is None else self.numbers[rows]

    def rows_numbered(self, numbers: Array) -> Array:
        """The inverse of `row_numbers`: the local rows that have any of these rising numbers."""
        if self.numbers is None:
            return numbers[numbers < len(self)]
        rows = np.minimum(np.searchsorted(self.numbers, numbers), len(self) - 1)
        return rows[self.numbers[rows] == numbers]

    def sample(self, bits: int, is_member: Array | None = None) -> Array:
        """The local rows, rising, of a sample of up to about 2**bits of all members."""
        n_rows = self.count()
        if is_member is None:
            return self.rows_numbered(sample_rows(n_rows, bits))
        extra_bits = (n_rows // self.count(is_member)).bit_length() - 1  # make up for the rows that are no members
        rows = self.rows_numbered(sample_rows(n_rows, bits + extra_bits))
        rows = rows[is_member[rows]]
        return rows if self.all_rows.any(len(rows) > 0) else np.flatnonzero(is_member)

    def sampled_values(self, rows: Array, columns: list[Array]) -> list[Array]:
        """Each of the `columns` [row] at the whole sample whose local part is `rows`. They may be uncopied."""
        if len(rows) != len(self):
            columns = [column[rows] for column in columns]
        return self.all_rows.gather_rows(self.row_numbers(rows), columns)


def read_examples(
    X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None, time: Any = None
) -> tuple[Examples, Array | None]:
    """Check a user's row arguments. Return the examples, and which rows of `X` they are if not all."""
    n_rows = tables.count_rows(X)
    _refuse_too_many(n_rows)
    tables.refuse_misaligned(X=X, y=y, sample_weight=sample_weight, offset=offset, groups=groups, time=time)
    weights, rows = _read_weights(sample_weight, n_rows)
    if rows is not None and not len(rows):
        raise ValueError("sample_weight is zero in every row. At least one weight must be above zero.")
    examples = Examples(
        weights=_checked_weights(weights),
        labels=tables.read_labels(y, n_rows, rows),
        offset=None if offset is None else tables.read_offset(offset, n_rows, rows),
        groups=None if groups is None else tables.read_keys(groups, n_rows, "groups", rows),
        time=None if time is None else tables.read_times(time, n_rows, rows),
        has_categorical_labels=tables.is_categorical(y),
    )
    if examples.offset is not None:
        size = np.abs(examples.offset).max(initial=0)
        if size > MAX_OFFSET:
            raise ValueError(f"offset reaches a size of {size:g}, but the limit is {MAX_OFFSET:g}. Rescale it.")
    return examples, rows


def read_batch_examples(X: Any, y: Any, sample_weight: Any = None) -> tuple[Examples, Array | None]:
    """`read_examples` for one batch of several. What only the whole can tell is left to `join_examples`."""
    tables.refuse_misaligned(X=X, y=y, sample_weight=sample_weight)
    n_rows = tables.count_rows(X)
    weights, rows = _read_weights(sample_weight, n_rows)
    return Examples(tables.read_labels(y, n_rows, rows), weights, has_categorical_labels=tables.is_categorical(y)), rows


def join_examples(batches: list[Examples], all_rows: AllRows = IN_ONE_PROCESS) -> Examples:
    """The examples of the local batches, end to end."""
    _refuse_too_many(sum(map(len, batches)))
    weights = [batch.weights for batch in batches if batch.weights is not None]
    if 0 < len(weights) < len(batches):
        raise ValueError(f"Only {len(weights)} of {len(batches)} batches have a sample_weight. Give it in all or none.")
    return Examples(
        labels=tables.join_values([batch.labels for batch in batches], "y"),
        weights=_checked_weights(np.concatenate(weights) if weights else None, all_rows),
        has_categorical_labels=all_rows.any(any(batch.has_categorical_labels for batch in batches)),
        all_rows=all_rows,
    )


def _read_weights(sample_weight: Any, n_rows: int) -> tuple[Array | None, Array | None]:
    """The weights above zero, and which rows have them if not all."""
    if sample_weight is None:
        return None, None
    weights = tables.read_numbers(sample_weight, n_rows, "sample_weight")
    if n_negative := np.count_nonzero(weights < 0):
        raise ValueError(f"sample_weight is negative in {n_negative} row(s). Weights must be 0 or more.")
    if weights.all():
        return weights, None
    rows = np.flatnonzero(weights)
    return weights[rows], rows


def _checked_weights(weights: Array | None, all_rows: AllRows = IN_ONE_PROCESS) -> Array | None:
    """The same weights, or None if those of all rows are 1."""
    if weights is None or not all_rows.any((weights != 1).any()):
        return None
    largest = all_rows.max(weights.max(initial=0))
    if not 1 / MAX_WEIGHT < largest < MAX_WEIGHT:
        raise ValueError(f"The largest sample_weight is {largest:g}. Rescale it to between 1e-100 and 1e100.")
    return weights


def _refuse_too_many(n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise ValueError(f"X has {n_rows:,} rows, but one process trains on at most {MAX_ROWS:,}.")
