"""What comes with a table's rows: labels and weights. Rows of zero weight are dropped before anything sees them."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from fastgb.kernels.layout import MAX_ROWS
from fastgb.runtime.structs import Array
from fastgb.tables import count_rows, is_categorical, read_labels, read_numbers


@dataclass(frozen=True)
class Examples:
    labels: Array
    weights: Array | None
    has_categorical_labels: bool

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Array) -> "Examples":
        held = {each.name: getattr(self, each.name) for each in fields(self)}
        taken: dict[str, Any] = {name: value[rows] for name, value in held.items() if isinstance(value, np.ndarray)}
        return replace(self, **taken)


def read_examples(X: Any, y: Any, sample_weight: Any = None) -> tuple[Examples, Array | None]:
    """The examples, and which rows of `X` they are if not all."""
    n_rows, rows, weights = count_rows(X), None, None
    if n_rows > MAX_ROWS:
        raise ValueError(f"X has {n_rows:,} rows, but one process trains on at most {MAX_ROWS:,}.")
    if sample_weight is not None:
        weights = read_numbers(sample_weight, n_rows, "sample_weight")
        if n_negative := np.count_nonzero(weights < 0):
            raise ValueError(f"sample_weight is negative in {n_negative} row(s). Weights must be 0 or more.")
        if n_rows and not weights.any():
            raise ValueError("sample_weight is zero in every row. At least one weight must be above zero.")
        if not weights.all():
            rows = np.flatnonzero(weights)
            weights = weights[rows]
        if (weights == 1).all():
            weights = None
    return Examples(read_labels(y, n_rows, rows), weights, is_categorical(y)), rows
