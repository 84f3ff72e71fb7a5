"""A table that is read and binned once, to be fitted many times."""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from fastgb.binning.binned import Binned
from fastgb.binning.column_sample import Sample
from fastgb.binning.memory import Folder
from fastgb.binning.table import bin_table
from fastgb.data.batches import Batches
from fastgb.data.examples import read_examples
from fastgb.data.related.clues import ClueFinder, Clues
from fastgb.data.related.hashes import hash_rows
from fastgb.data.related.identifiers import blanked
from fastgb.data.related.turns import Turns
from fastgb.params import MAX_BINS, Params
from fastgb.runtime.structs import Array
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.runtime.threads import threads_for
from fastgb.tables import Schema, Source, Sparse, Streamed, Table, parquet_batches, unmasked_for

_CELLS_PER_THREAD = 100_000
_ROWS_PER_THREAD = 50_000  # in reading a frame, where shorter columns would mostly wait for the GIL


class Dataset:
    """Labelled rows, as bins and level codes that owe nothing to the labels.

    It refers to `X` and the row arguments without copying them, so leave them unchanged while it is in use.
    Without `time`, a date column that the rows are in the order of stands in for it, unless `time` is False.
    """

    _earlier: Schema | None = None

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
        self._configure(categorical_features, max_bins, n_jobs)
        self.categorical_features: Any = unmasked_for(self.categorical_features, X)
        self._X = X
        self._reads_order = time is None
        time = None if time is False else time
        self.examples, self.source_rows = read_examples(X, y, sample_weight, offset, groups, time)
        with ThreadPool(threads_for(len(self.examples) / _ROWS_PER_THREAD, self._n_jobs)) as threads:
            self._bin(*Schema.infer(X, self.categorical_features, self.source_rows, threads.map, self._earlier))

    @classmethod
    def after(cls, earlier: Schema | None, X: Any, **arguments: Any) -> Dataset:
        """`Dataset(X, ...)` for a fit that continues a model, whose schema settles what text in doubt means."""
        self = cls.__new__(cls)
        self._earlier = earlier
        cls.__init__(self, X, **arguments)
        return self

    @classmethod
    def from_batches(
        cls,
        make_batches: Callable[[], Iterable[Any]],
        *,
        categorical_features: Any = None,
        max_bins: int | None = None,
        n_jobs: int | None = None,
        cache_dir: Folder = None,
    ) -> Self:
        """Bin a table that need not fit in memory. The model has the same bits as if it did.

        `make_batches()` yields `(X, y)` or `(X, y, sample_weight)`, the same at every call. It is called twice here,
        and again when real values are needed, as to validate or predict. With `cache_dir`, the bins are in files there.
        """
        self = cls.__new__(cls)
        self._configure(categorical_features, max_bins, n_jobs)
        self._X, self.source_rows = Batches(make_batches, self.categorical_features, cache_dir), None
        summary, self.examples = self._X.first_pass()
        self.categorical_features = self._X.categorical_features
        schema = summary.schema(self.categorical_features)
        self._bin(schema, self._read(schema), summary.sample)
        return self

    @classmethod
    def from_parquet(
        cls,
        paths: Any,
        *,
        label: str,
        weight: str | None = None,
        columns: Sequence[str] | None = None,
        categorical_features: Any = None,
        max_bins: int | None = None,
        n_jobs: int | None = None,
        cache_dir: Folder = None,
    ) -> Self:
        """`from_batches` on a file, a folder or a list of those, by path or URI.

        `columns` defaults to all but `label` and `weight`.
        """
        batches = parquet_batches(paths, [label] if weight is None else [label, weight], columns)
        return cls.from_batches(
            batches, categorical_features=categorical_features, max_bins=max_bins, n_jobs=n_jobs, cache_dir=cache_dir
        )

    def _configure(self, categorical_features: Any, max_bins: int | None, n_jobs: int | None) -> None:
        params = Params(categorical_features=categorical_features, max_bins=max_bins, n_jobs=n_jobs)
        self.max_bins: int = params.max_bins or MAX_BINS
        self.categorical_features, self._n_jobs = params.categorical_features, params.n_jobs
        self.is_member: Array | None = None  # see `subset`
        self._reads_order = True
        self._turns: Turns | None = None
        self.clues = Clues()

    def _bin(self, schema: Schema, table: Table, sampled_rows: Source | None = None) -> None:
        """Batches come with their `sampled_rows`."""
        if sampled_rows is None:
            sample, n_entries = Sample.of(table), np.diff(table.by_column.indptr) if isinstance(table, Sparse) else None
        else:
            sample = Sample(schema.read(sampled_rows), np.arange(sampled_rows.shape[0]), table.n_rows)
            n_entries = self._X.n_entries
        self._fill(schema, table, sample, n_entries)

    def _fill(self, schema: Schema, table: Table, sample: Sample, n_entries: Array | None = None) -> None:
        self.schema, all_rows = schema, self.examples.all_rows
        self.is_streamed = isinstance(table, Streamed)  # its values are then read anew at each use
        self.combinations: dict[Any, list[tuple[int, ...]]] = {}  # what fits have found, by what they searched
        n_cells = table.n_rows * (table.n_columns - len(schema.categorical))
        with ThreadPool(threads_for(n_cells / _CELLS_PER_THREAD, self._n_jobs)) as threads:
            finder = ClueFinder(schema, self.examples, self._reads_order, threads)
            self.parts, self.levels = bin_table(
                table, schema, sample, n_entries, self.max_bins, threads, all_rows, finder.visit
            )
        self.clues = finder.finish(table, self.parts)
        self._hashes = [] if finder.hashes is None else [finder.hashes]  # a list, which views share

    def hashes_of(self, table: Table) -> Array:
        """A uint64 for each row of a table of this schema. Equal rows have equal ones."""
        with ThreadPool(threads_for(table.n_rows * table.n_columns / _CELLS_PER_THREAD, self._n_jobs)) as threads:
            return table.map(lambda piece: hash_rows(piece, threads))

    def row_hashes(self) -> Array:
        """The `hashes_of` all of `examples`."""
        if not self._hashes:
            self._hashes.append(self.hashes_of(self.whole_table()))
        return self._hashes[0]

    @property
    def turns(self) -> Turns:
        """Which rows may inform which."""
        if self._turns is None:
            self._turns = self._find_turns()
        return self._turns

    def _find_turns(self) -> Turns:
        return self.clues.turns(self.examples, self.is_member, self.parts, list(self.levels.values()), self.row_hashes)

    def training_parts(self, is_member: Array | None) -> list[Binned]:
        """The numeric columns as trees that train on some of the rows see them."""
        parts = self.parts
        if identifiers := self.clues.identifiers(self.examples, self.is_member):
            parts = [blanked(part, identifiers) for part in parts]
        return parts if is_member is None else [part.among(is_member) for part in parts]

    def found_relation(self) -> str:
        """In words, what fastgb has found out about related rows without being told. It does not start looking."""
        sentences = self.clues.describe(self.schema, self.examples, self.is_member)
        if self._turns and (equal_rows := self._turns.describe()):
            sentences.append(equal_rows)
        return " ".join(sentences)

    def _view(self) -> Self:
        view = copy.copy(self)
        view._turns = None
        return view

    def _read(self, schema: Schema, rows: Array | None = None) -> Table:
        if isinstance(self._X, Batches):
            return self._X.read_as(schema, rows)
        if self.source_rows is not None:
            rows = self.source_rows if rows is None else self.source_rows[rows]
        return schema.read(self._X, rows)

    @staticmethod
    def refuse_beside(**row_arguments: Any) -> None:
        if extra := [name for name, value in row_arguments.items() if value is not None]:
            raise TypeError(f"A Dataset holds its own {extra[0]}. Give it to Dataset(), and not beside one.")

    def beside(self, time: Any = None, **row_arguments: Any) -> Dataset:
        """The Dataset to use, given the row arguments that came with it. Only `time=False` may."""
        self.refuse_beside(time=None if time is False else time, **row_arguments)
        if time is None:
            return self
        if self.examples.time is not None:
            raise ValueError("time is False, but the Dataset was given a time. Leave out one or the other.")
        view = self._view()
        view._reads_order = False
        view.clues = replace(self.clues, date_order=None)
        return view

    def following(self, earlier: Schema) -> Dataset:
        """The same rows under an earlier table's schema, with their new levels added to it."""
        if earlier == self.schema:
            return self
        if isinstance(self._X, Batches):
            schema, sampled_rows = self._X.extending(earlier)
        else:
            schema, sampled_rows = earlier.extended(self._X, self.source_rows), None
        other = self._view()
        other._bin(schema, self._read(schema), sampled_rows)
        return other

    def __len__(self) -> int:
        return len(self.examples) if self.is_member is None else int(np.count_nonzero(self.is_member))

    def __repr__(self) -> str:
        return f"Dataset({len(self):,} rows, {self.schema.n_columns:,} columns)"

    def subset(self, rows: Array) -> Dataset:
        """A view that shares the bins. `rows` index `examples`; the other rows' labels reach nothing fitted on it."""
        view = self._view()
        view.is_member = np.zeros(len(self.examples), bool)
        view.is_member[rows] = True
        return view

    def whole_table(self) -> Table:
        """The values of all of `examples`, also for a subset. Those of batches are `Streamed`."""
        return self._read(self.schema)

    def numeric_columns(self, positions: Iterable[int], rows: Array | None = None) -> list[Array]:
        """Some columns of `whole_table`, as floats that may share the user's memory. `rows` must rise."""
        return self._read(self.schema, rows).columns(positions)

    def read_as(self, schema: Schema) -> Table:
        """The rows, in their first order, as another table's schema reads them."""
        return self._read(schema, None if self.is_member is None else np.flatnonzero(self.is_member))
