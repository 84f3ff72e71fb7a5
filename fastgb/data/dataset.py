"""A table that is read and binned once, to be fitted many times. A fit makes one if it is given none.

A Dataset is its `Contents` (see `contents.py`) and a mask of the rows that are its *members*. Views, such as the folds
of a cross-validation, share the contents and differ in the mask.

Every way to make one passes `Contents` to `hold`. A subclass does so in its `__init__`, and may override `find_turns`.
"""

import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from fastgb.binning.binned import Binned
from fastgb.binning.memory import Folder
from fastgb.data.contents import BinSettings, Contents, bin_again, bin_batches, bin_in_memory
from fastgb.data.related.hashes import hash_rows
from fastgb.data.related.identifiers import blanked
from fastgb.data.related.turns import Turns
from fastgb.runtime.structs import Array
from fastgb.tables import Schema, Table, parquet_batches


class Dataset:
    """Labelled rows, as bins and level codes that owe nothing to the labels.

    It refers to `X` and the row arguments without copying them, so leave them unchanged while it is in use.
    Without `time`, a date column that the rows are in the order of stands in for it, unless `time` is False.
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
        settings = BinSettings.checked(categorical_features, max_bins, n_jobs)
        row_arguments = {"y": y, "sample_weight": sample_weight, "offset": offset, "groups": groups, "time": time}
        self.hold(bin_in_memory(X, settings, earlier=None, **row_arguments))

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
        settings = BinSettings.checked(categorical_features, max_bins, n_jobs)
        return cls.from_contents(bin_batches(make_batches, settings, cache_dir))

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

    def __len__(self) -> int:
        return len(self.examples) if self.is_member is None else int(np.count_nonzero(self.is_member))

    def __repr__(self) -> str:
        return f"Dataset({len(self):,} rows, {self.schema.n_columns:,} columns)"

    # The rest is for fastgb's own use.

    @classmethod
    def after(cls, earlier: Schema | None, X: Any, **arguments: Any) -> Self:
        """`Dataset(X, ...)` for a fit that may continue a model, whose schema settles what text in doubt means."""
        settings = [arguments.pop(name, None) for name in ("categorical_features", "max_bins", "n_jobs")]
        return cls.from_contents(bin_in_memory(X, BinSettings.checked(*settings), earlier, **arguments))

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        dataset = cls.__new__(cls)  # `__init__` is for a user's table
        dataset.hold(contents)
        return dataset

    def hold(self, contents: Contents, is_member: Array | None = None) -> None:
        """Set every attribute. `is_member` [row] picks the members; None picks all. `Contents` explains the others."""
        self.contents = contents
        self.is_member = is_member
        self.examples = contents.examples
        self.source_rows = contents.source_rows
        self.schema = contents.schema
        self.parts = contents.parts
        self.levels = contents.levels
        self.clues = contents.clues
        self.is_streamed = contents.is_streamed
        self.combinations = contents.cache.combinations
        self.categorical_features = contents.settings.categorical_features
        self.max_bins = contents.settings.max_bins
        self._turns: Turns | None = None

    def _view(self, contents: Contents, is_member: Array | None) -> Self:
        view = copy.copy(self)
        view.hold(contents, is_member)
        return view

    def subset(self, rows: Array) -> Dataset:
        """A view that shares the bins. `rows` index `examples`; the other rows' labels reach nothing fitted on it."""
        is_member = np.zeros(len(self.examples), bool)
        is_member[rows] = True
        return self._view(self.contents, is_member)

    def following(self, earlier: Schema) -> Dataset:
        """The same rows under an earlier table's schema, with their new levels added to it."""
        return self if earlier == self.schema else self._view(bin_again(self.contents, earlier), self.is_member)

    @staticmethod
    def refuse_beside(**row_arguments: Any) -> None:
        """Raise a TypeError if a user passed any of these together with a Dataset."""
        for name, value in row_arguments.items():
            if value is not None:
                raise TypeError(f"A Dataset holds its own {name}. Give it to Dataset(), and not beside one.")

    def beside(self, time: Any = None, **row_arguments: Any) -> Dataset:
        """The Dataset to use, given the row arguments that came with it. Only `time=False` may."""
        if time is not False:
            self.refuse_beside(time=time, **row_arguments)
            return self
        self.refuse_beside(**row_arguments)
        if self.examples.time is not None:
            raise ValueError("time is False, but the Dataset was given a time. Leave out one or the other.")
        settings = replace(self.contents.settings, seeks_date_order=False)
        clues = replace(self.clues, date_order=None)
        return self._view(replace(self.contents, settings=settings, clues=clues), self.is_member)

    def training_parts(self, is_member: Array | None) -> list[Binned]:
        """The bins of the numeric columns, as trees that train on the rows in `is_member` see them."""
        parts = self.parts
        if identifiers := self.clues.identifiers(self.examples, self.is_member):
            parts = [blanked(part, identifiers) for part in parts]
        if is_member is not None:
            parts = [part.among(is_member) for part in parts]
        return parts

    def whole_table(self) -> Table:
        """The values of all of `examples`, also for a subset. Those of batches are `Streamed`."""
        return self.contents.read(self.schema)

    def numeric_columns(self, positions: Iterable[int], rows: Array | None = None) -> list[Array]:
        """Some columns of `whole_table`, as floats that may share the user's memory. `rows` must rise."""
        return self.contents.read(self.schema, rows).columns(positions)

    def read_as(self, schema: Schema) -> Table:
        """The members, in their first order, as another table's schema reads them."""
        rows = None if self.is_member is None else np.flatnonzero(self.is_member)
        return self.contents.read(schema, rows)

    def hashes_of(self, table: Table) -> Array:
        """A uint64 for each row of a table of this schema. Equal rows have equal ones."""
        with self.contents.settings.threads(table.n_rows * table.n_columns) as threads:
            return table.map(lambda batch: hash_rows(batch, threads))

    def row_hashes(self) -> Array:
        """The `hashes_of` all of `examples`, worked out once."""
        cache = self.contents.cache
        if cache.row_hashes is None:
            cache.row_hashes = self.hashes_of(self.whole_table())
        return cache.row_hashes

    @property
    def turns(self) -> Turns:
        """Which rows may inform which. It is found on first use, so a plain run on numbers never pays for it."""
        if self._turns is None:
            self._turns = self.find_turns()
        return self._turns

    def find_turns(self) -> Turns:
        """Work out `turns`, from the labels of the members alone."""
        return self.clues.turns(self.examples, self.is_member, self.parts, list(self.levels.values()), self.row_hashes)

    def found_relation(self) -> str:
        """In words, what fastgb has found out about related rows without being told. It does not start looking."""
        sentences = self.clues.describe(self.schema, self.examples, self.is_member)
        if self._turns is not None:
            sentences.append(self._turns.describe())
        return " ".join(filter(None, sentences))
