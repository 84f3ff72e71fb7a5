"""A table that is read and binned once, to be fitted many times."""

from typing import Any

import numpy as np

from fastgb.features.binning import bin_table
from fastgb.features.examples import read_examples
from fastgb.params import MAX_BINS, Params
from fastgb.runtime.team import Team, threads_for
from fastgb.tables import Schema, Table


class Dataset:
    """Labelled rows, binned without regard to their labels.

    It refers to `X`, `y` and the weights and does not copy them, so leave them unchanged while it is in use.
    """

    def __init__(
        self, X: Any, y: Any, *, sample_weight: Any = None, max_bins: int | None = None, n_jobs: int | None = None
    ) -> None:
        params = Params(max_bins=max_bins, n_jobs=n_jobs)
        self.max_bins: int = params.max_bins or MAX_BINS
        self.examples, self._rows = read_examples(X, y, sample_weight)
        self._X = X
        self.schema, table = Schema.infer(X, None, self._rows)
        if self.schema.categorical:
            raise TypeError(f"Column {self.schema.names[self.schema.categorical[0]]!r} is not numeric.")
        with Team(threads_for(table.n_rows * table.n_columns / 100_000, params.n_jobs)) as team:
            self.binned = bin_table(table, np.arange(table.n_columns), self.max_bins, team)

    def __len__(self) -> int:
        return len(self.examples)

    def __repr__(self) -> str:
        return f"Dataset({len(self):,} rows, {self.schema.n_columns:,} columns)"

    def read_as(self, schema: Schema) -> Table:
        """The rows as another table's schema reads them, for validation."""
        return schema.read(self._X, self._rows)
