"""A table that is read and binned once, to be fitted many times."""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastgb.features.examples import read_examples
from fastgb.features.storage import bin_numeric
from fastgb.params import MAX_BINS, Params
from fastgb.runtime.structs import Array
from fastgb.runtime.team import Team, threads_for
from fastgb.tables import Schema, Table

_CELLS_PER_THREAD = 100_000


class Dataset:
    """Labelled rows, as bins and level codes that owe nothing to the labels.

    It refers to `X` and the row arguments without copying them, so leave them unchanged while it is in use.
    """

    def __init__(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any = None,
        offset: Any = None,
        groups: Any = None,
        time: Any = None,
        categorical_features: Any = None,
        max_bins: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        params = Params(categorical_features=categorical_features, max_bins=max_bins, n_jobs=n_jobs)
        self.max_bins: int = params.max_bins or MAX_BINS
        self.categorical_features = params.categorical_features
        self._X, self._n_jobs = X, params.n_jobs
        self.examples, self.source_rows = read_examples(X, y, sample_weight, offset, groups, time)
        self.is_member: Array | None = None  # see `subset`
        self._bin(*Schema.infer(X, params.categorical_features, self.source_rows))

    def _bin(self, schema: Schema, table: Table) -> None:
        self.schema, self.levels = schema, {j: np.ascontiguousarray(table.column(j)) for j in schema.categorical}
        self.combinations: dict[Any, list[tuple[int, ...]]] = {}  # what fits have found, by what they searched
        numeric = np.delete(np.arange(table.n_columns), schema.categorical)
        with Team(threads_for(table.n_rows * len(numeric) / _CELLS_PER_THREAD, self._n_jobs)) as team:
            self.parts = bin_numeric(table, numeric, self.max_bins, team)

    @staticmethod
    def refuse_beside(**row_arguments: Any) -> None:
        if extra := [name for name, value in row_arguments.items() if value is not None]:
            raise TypeError(f"A Dataset holds its own {extra[0]}. Give it to Dataset(), and not beside one.")

    def following(self, earlier: Schema) -> "Dataset":
        """The same rows under an earlier table's schema, with their new levels added to it."""
        if earlier == self.schema:
            return self
        other, schema = copy.copy(self), earlier.extended(self._X, self.source_rows)
        other._bin(schema, schema.read(self._X, self.source_rows))
        return other

    def __len__(self) -> int:
        return len(self.examples) if self.is_member is None else int(np.count_nonzero(self.is_member))

    def __repr__(self) -> str:
        return f"Dataset({len(self):,} rows, {self.schema.n_columns:,} columns)"

    def subset(self, rows: Array) -> "Dataset":
        """A view that shares the bins. `rows` index `examples`; the other rows' labels reach nothing fitted on it."""
        view = copy.copy(self)
        view.is_member = np.zeros(len(self.examples), bool)
        view.is_member[rows] = True
        return view

    def whole_table(self) -> Table:
        """The values of all of `examples`, also for a subset."""
        return self.schema.read(self._X, self.source_rows)

    def numeric_columns(self, positions: Iterable[int]) -> list[Array]:
        """Some columns of `whole_table`, as floats that may share the user's memory."""
        return list(map(self.whole_table().column, positions))

    def read_as(self, schema: Schema) -> Table:
        """The rows, in their first order, as another table's schema reads them."""
        rows = self.source_rows
        if self.is_member is not None:
            rows = np.flatnonzero(self.is_member) if rows is None else rows[self.is_member]
        return schema.read(self._X, rows)
