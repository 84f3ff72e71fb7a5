"""What comes with a table's rows. Rows of zero weight are dropped before anything sees them."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastgb.binning.edges import sample_rows
from fastgb.kernels.bins import MAX_ROWS
from fastgb.runtime.all_rows import IN_ONE_PROCESS, AllRows
from fastgb.runtime.arithmetic import exact_mean, exact_sums
from fastgb.runtime.structs import Array
from fastgb.tables import (
    count_rows,
    is_categorical,
    join_values,
    read_keys,
    read_labels,
    read_numbers,
    read_offset,
    read_times,
    refuse_misaligned,
)

MAX_WEIGHT = MAX_OFFSET = 1e100


@dataclass(frozen=True)
class Examples:
    labels: Array
    weights: Array | None = None
    offset: Array | None = None
    groups: Array | None = None  # these two as ranks
    time: Array | None = None
    has_categorical_labels: bool = False
    all_rows: AllRows = IN_ONE_PROCESS  # these hold the other rows, which the next four summaries take in
    numbers: Array | None = None  # with all_rows: each row's rank among all, rising

    def __len__(self) -> int:
        return len(self.labels)

    def count(self, is_member: Array | None = None) -> int:
        return self.all_rows.sum(len(self) if is_member is None else int(np.count_nonzero(is_member)))

    def mean(self, values: Array) -> float:
        return exact_mean(values, self.weights, self.all_rows)

    def weight_by(self, classes: Array, n_classes: int) -> list[float]:
        masks = (classes == number for number in range(n_classes))
        if self.weights is None:
            return self.all_rows.sum(np.array(list(map(np.count_nonzero, masks)))).tolist()
        return [total for total, _ in exact_sums([self.weights[mask] for mask in masks], self.all_rows)]

    def bounds(self, values: Array) -> tuple[float, float]:
        own = (float(values.min()), float(values.max())) if len(values) else (math.inf, -math.inf)
        return self.all_rows.reduce(own, lambda first, second: (min(first[0], second[0]), max(first[1], second[1])))

    def residuals(self) -> Array:
        return self.labels.astype(np.float64, copy=False) if self.offset is None else self.labels - self.offset

    def members(self, is_member: Array | None) -> Array:
        """The rows that a mask picks; None picks all."""
        return np.arange(len(self)) if is_member is None else np.flatnonzero(is_member)

    def row_numbers(self, rows: Array | None = None) -> Array:
        """The ranks of some rows, or of all, among the rows of all processes."""
        if self.numbers is None:
            return np.arange(len(self)) if rows is None else rows
        return self.numbers if rows is None else self.numbers[rows]

    def rows_numbered(self, numbers: Array) -> Array:
        """Where this process has the rows of these rising numbers, if it does."""
        if self.numbers is None:
            return numbers[numbers < len(self)]
        rows = np.minimum(np.searchsorted(self.numbers, numbers), len(self) - 1)
        return rows[self.numbers[rows] == numbers]

    def sample(self, bits: int, is_member: Array | None = None) -> Array:
        """This process's part of a sample of up to about 2**bits members."""
        n_rows = self.count()
        if is_member is None:
            return self.rows_numbered(sample_rows(n_rows, bits))
        extra_bits = (n_rows // self.count(is_member)).bit_length() - 1
        rows = self.rows_numbered(sample_rows(n_rows, bits + extra_bits))
        if self.all_rows.sum(int(np.count_nonzero(is_member[rows]))):
            return rows[is_member[rows]]
        return np.flatnonzero(is_member)

    def sampled_values(self, rows: Array, columns: list[Array]) -> list[Array]:
        """Each column's values at the `rows` of all processes, in the order of their numbers. They may be uncopied."""
        own = columns if len(rows) == len(self) else [each[rows] for each in columns]
        if self.numbers is None:
            return own
        numbers, *pooled = map(np.concatenate, zip(*self.all_rows.gather([self.numbers[rows], *own]), strict=True))
        order = np.argsort(numbers)
        return [each[order] for each in pooled]

    def take(self, rows: Array | None) -> Examples:
        """The rows that a mask or a list of numbers picks; None picks all."""
        if rows is None:
            return self
        taken: dict[str, Any] = {name: held[rows] for name, held in vars(self).items() if isinstance(held, np.ndarray)}
        return replace(self, **taken)


def _read_weights(sample_weight: Any, n_rows: int) -> tuple[Array | None, Array | None]:
    """The weights above zero, and which rows have them if not all."""
    if sample_weight is None:
        return None, None
    weights = read_numbers(sample_weight, n_rows, "sample_weight")
    if n_negative := np.count_nonzero(weights < 0):
        raise ValueError(f"sample_weight is negative in {n_negative} row(s). Weights must be 0 or more.")
    rows = None if weights.all() else np.flatnonzero(weights)
    return weights if rows is None else weights[rows], rows


def _checked(weights: Array | None, all_rows: AllRows = IN_ONE_PROCESS) -> Array | None:
    """The weights of all rows, or None if they are all 1."""
    if weights is None or not all_rows.max(bool((weights != 1).any())):
        return None
    if not 1 / MAX_WEIGHT < (largest := all_rows.max(weights.max(initial=0))) < MAX_WEIGHT:
        raise ValueError(f"The largest sample_weight is {largest:g}. Rescale it to between 1e-100 and 1e100.")
    return weights


def _refuse_too_many(n_rows: int) -> None:
    if n_rows > MAX_ROWS:
        raise ValueError(f"X has {n_rows:,} rows, but one process trains on at most {MAX_ROWS:,}.")


def read_examples(
    X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None, time: Any = None
) -> tuple[Examples, Array | None]:
    """The examples, and which rows of `X` they are if not all."""
    _refuse_too_many(n_rows := count_rows(X))
    refuse_misaligned(X=X, y=y, sample_weight=sample_weight, offset=offset, groups=groups, time=time)
    weights, rows = _read_weights(sample_weight, n_rows)
    if rows is not None and not len(rows):
        raise ValueError("sample_weight is zero in every row. At least one weight must be above zero.")
    examples = Examples(
        weights=_checked(weights),
        labels=read_labels(y, n_rows, rows),
        offset=None if offset is None else read_offset(offset, n_rows, rows),
        groups=None if groups is None else read_keys(groups, n_rows, "groups", rows),
        time=None if time is None else read_times(time, n_rows, rows),
        has_categorical_labels=is_categorical(y),
    )
    if examples.offset is not None and (size := np.abs(examples.offset).max(initial=0)) > MAX_OFFSET:
        raise ValueError(f"offset reaches a size of {size:g}, but the limit is {MAX_OFFSET:g}. Rescale it.")
    return examples, rows


def read_batch_examples(X: Any, y: Any, sample_weight: Any) -> tuple[Examples, Array | None]:
    """The same for one batch of several. What only the whole can tell is left to `join_examples`."""
    refuse_misaligned(X=X, y=y, sample_weight=sample_weight)
    weights, rows = _read_weights(sample_weight, n_rows := count_rows(X))
    return Examples(read_labels(y, n_rows, rows), weights, has_categorical_labels=is_categorical(y)), rows


def join_examples(batches: list[Examples], all_rows: AllRows = IN_ONE_PROCESS) -> Examples:
    _refuse_too_many(sum(map(len, batches)))
    weights = [each.weights for each in batches if each.weights is not None]
    if 0 < len(weights) < len(batches):
        raise ValueError(f"Only {len(weights)} of {len(batches)} batches have a sample_weight. Give it in all or none.")
    return Examples(
        labels=join_values([each.labels for each in batches], "y"),
        weights=_checked(np.concatenate(weights) if weights else None, all_rows),
        has_categorical_labels=all_rows.max(any(each.has_categorical_labels for each in batches)),
        all_rows=all_rows,
    )
