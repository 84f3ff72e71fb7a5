"""What comes with a table's rows. Rows of zero weight are dropped before anything sees them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastgb.kernels.layout import MAX_ROWS
from fastgb.runtime.structs import Array
from fastgb.tables import count_rows, is_categorical, read_keys, read_labels, read_numbers

MAX_WEIGHT = MAX_OFFSET = 1e100


@dataclass(frozen=True)
class Examples:
    labels: Array
    weights: Array | None = None
    offset: Array | None = None
    groups: Array | None = None  # these two as ranks
    time: Array | None = None
    has_categorical_labels: bool = False

    def __len__(self) -> int:
        return len(self.labels)

    def residuals(self) -> Array:
        return self.labels.astype(np.float64, copy=False) if self.offset is None else self.labels - self.offset

    def take(self, rows: Array | None) -> "Examples":
        """The rows that a mask or a list of numbers picks; None picks all."""
        if rows is None:
            return self
        taken: dict[str, Any] = {name: held[rows] for name, held in vars(self).items() if isinstance(held, np.ndarray)}
        return replace(self, **taken)


def _read_weights(sample_weight: Any, n_rows: int) -> Array:
    weights = read_numbers(sample_weight, n_rows, "sample_weight")
    if n_negative := np.count_nonzero(weights < 0):
        raise ValueError(f"sample_weight is negative in {n_negative} row(s). Weights must be 0 or more.")
    if n_rows and not weights.any():
        raise ValueError("sample_weight is zero in every row. At least one weight must be above zero.")
    if n_rows and not 1 / MAX_WEIGHT < weights.max() < MAX_WEIGHT:
        raise ValueError(f"The largest sample_weight is {weights.max():g}. Rescale it to between 1e-100 and 1e100.")
    return weights


def read_examples(
    X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None, time: Any = None
) -> tuple[Examples, Array | None]:
    """The examples, and which rows of `X` they are if not all."""
    n_rows, rows, weights = count_rows(X), None, None
    if n_rows > MAX_ROWS:
        raise ValueError(f"X has {n_rows:,} rows, but one process trains on at most {MAX_ROWS:,}.")
    if sample_weight is not None:
        weights = _read_weights(sample_weight, n_rows)
        if not weights.all():
            rows = np.flatnonzero(weights)
            weights = weights[rows]
    examples = Examples(
        labels=read_labels(y, n_rows, rows),
        weights=None if weights is None or (weights == 1).all() else weights,
        offset=None if offset is None else read_numbers(offset, n_rows, "offset", rows),
        groups=None if groups is None else read_keys(groups, n_rows, "groups", rows),
        time=None if time is None else read_keys(time, n_rows, "time", rows),
        has_categorical_labels=is_categorical(y),
    )
    if examples.offset is not None and (size := np.abs(examples.offset).max(initial=0)) > MAX_OFFSET:
        raise ValueError(f"offset reaches a size of {size:g}, but the limit is {MAX_OFFSET:g}. Rescale it.")
    return examples, rows
