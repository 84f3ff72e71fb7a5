"""A table that arrives in batches, for `Dataset.from_batches`.

One pass makes a `Survey` of the columns' types and levels and of the rows that bin edges come from, and keeps the
labels and weights. Each later pass reads it as a `Streamed` table, and checks that the batches are still the same.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from fastgb.binning.edges import EDGE_BITS, sample_rows
from fastgb.binning.memory import Folder, moved
from fastgb.data.examples import Examples, join_examples, read_batch_examples
from fastgb.runtime.structs import Array
from fastgb.tables import Schema, Source, Streamed, Summary, Table, checksum, checksum_of, read_batch, unmasked_for


class Batch(NamedTuple):
    """The rows of one batch that have a weight above zero."""

    X: Source
    examples: Examples

    @classmethod
    def read(cls, X: Any, y: Any, sample_weight: Any = None, *, categorical_features: Any = None) -> Batch:
        examples, rows = read_batch_examples(X, y, sample_weight)
        return cls(read_batch(X, rows, bool(categorical_features)), examples)

    def fingerprint(self) -> tuple[int, ...]:
        """Enough of it to notice if it is another when it is read again."""
        arrays = [array for array in (self.examples.labels, self.examples.weights) if array is not None]
        return *self.X.shape, checksum(self.X), checksum_of(*arrays)


class Batches:
    """The `Reader` of a user's batches. Call `first_pass` first. With a `folder`, long arrays go into files there."""

    def __init__(self, make_batches: Callable[[], Iterable[Any]], categorical_features: Any, folder: Folder) -> None:
        if not callable(make_batches):
            raise TypeError(
                f"make_batches must be a function that starts the batches afresh, not a {type(make_batches).__name__}, "
                "because they are read more than once. Pass the generator function itself, or `lambda: a_list`."
            )
        self.categorical_features = categorical_features  # the first batch turns a mask into names
        self._make_batches = make_batches
        self._folder = folder
        self._fingerprints: list[tuple[int, ...]] = []
        self._n_rows = 0
        self._is_sparse = False
        if folder is not None:
            os.makedirs(folder, exist_ok=True)

    def first_pass(self) -> tuple[Summary, Examples]:
        """The summary and the examples of the whole table."""
        examples_by_batch: list[Examples] = []

        def record(batch: Batch) -> Source:
            self._fingerprints.append(batch.fingerprint())
            every_row = np.arange(len(batch.examples))
            examples_by_batch.append(batch.examples.take(every_row))  # a copy, since a view would keep its batch alive
            return batch.X

        summary = merge(self._surveys(map(record, self._batches()))).summary
        self._is_sparse = summary.n_entries is not None
        examples = join_examples(examples_by_batch)
        self._n_rows = len(examples)
        examples_by_batch.clear()  # before more copies are made
        weights = None if examples.weights is None else moved(examples.weights, self._folder)
        return summary, replace(examples, labels=moved(examples.labels, self._folder), weights=weights)

    def read(self, schema: Schema, rows: Array | None) -> Table:
        """A table that makes a pass at each use. `rows` never fall; None picks all."""
        start_pass = partial(self._tables, schema)
        table = Streamed(start_pass, self._n_rows, schema.n_columns, self._is_sparse, schema.categorical, self._folder)
        return table if rows is None else table.take(rows)

    def extend(self, schema: Schema) -> tuple[Schema, Summary]:
        """In one pass: another table's schema with the levels of these rows added, and the summary of these rows."""

        def add_levels(X: Source) -> Source:
            nonlocal schema
            schema = schema.extended(X)
            return X

        summary = merge(self._surveys(map(add_levels, self._later_pass()))).summary
        return schema, summary

    def _batches(self) -> Iterator[Batch]:
        """Start the user's batches afresh, and yield those that have rows."""
        batches = self._make_batches()
        if not isinstance(batches, Iterable):
            raise TypeError(f"make_batches must yield batches or return a list of them, but returned {batches!r:.60}.")
        for number, parts in enumerate(batches):
            if not isinstance(parts, tuple | list) or len(parts) not in (2, 3):
                raise TypeError(f"Batch {number} must be (X, y) or (X, y, sample_weight), but is {parts!r:.60}.")
            if all(isinstance(part, list) and not part for part in parts):  # an empty list has no second dimension
                continue
            try:
                self.categorical_features = unmasked_for(self.categorical_features, parts[0])
                batch = Batch.read(*parts, categorical_features=self.categorical_features)
            except (TypeError, ValueError) as error:
                error.add_note(f"This is about batch {number}, counting from 0.")
                raise
            if len(batch.examples):
                yield batch

    def _surveys(self, batches: Iterable[Source]) -> Iterator[Survey]:
        first_row = 0
        for X in batches:
            yield Survey.of(X, first_row, self.categorical_features)
            first_row += X.shape[0]

    def _later_pass(self) -> Iterator[Source]:
        """Each batch's table, once it is known to be what the first pass saw."""
        n_rows = 0
        for batch, fingerprint in zip_longest(self._batches(), self._fingerprints):
            if batch is None or batch.fingerprint() != fingerprint:
                fault = "ended" if batch is None else "gave other data than at first"
                raise ValueError(
                    f"When read again, the batches {fault} after {n_rows:,} rows. Every call of make_batches must give "
                    "the same batches in the same order: start a new iterator in it, and seed any shuffling."
                )
            yield batch.X
            n_rows += len(batch.examples)

    def _tables(self, schema: Schema) -> Iterator[Table]:
        return map(schema.read, self._later_pass())


@dataclass(frozen=True)
class Survey:
    """The summary of a range of rows, numbered without those of zero weight, in a table of a length not known yet.

    It depends on the rows and their numbers alone, so neither the batches' sizes nor the grouping of merges matters.
    """

    end: int  # the number after that of its last row
    sampled: Array  # the numbers of the rows in the summary's sample
    summary: Summary

    @classmethod
    def of(cls, X: Source, first_row: int, categorical_features: Any = None) -> Survey:
        """`X` is that of a `Batch` with rows. It is sampled as if the table ended here; more rows only thin that."""
        end = first_row + X.shape[0]
        sampled = sample_rows(end, EDGE_BITS, first_row)
        return cls(end, sampled, Summary.of(X, categorical_features, sampled - first_row))

    def followed_by(self, later: Survey) -> Survey:
        """The survey of both ranges, without the sampled rows that the longer table no longer samples."""
        if not len(self.sampled):
            return Survey(later.end, later.sampled, self.summary.followed_by(later.summary))
        sampled = sample_rows(later.end, EDGE_BITS, int(self.sampled[0]))
        kept = np.flatnonzero(np.isin(self.sampled, sampled))
        earlier = self.summary if len(kept) == len(self.sampled) else self.summary.thinned(kept)
        return Survey(later.end, sampled, earlier.followed_by(later.summary))


def merge[Merged: (Survey, Summary)](surveys: Iterable[Merged]) -> Merged:
    """One survey, or summary, from those of ranges that follow each other.

    As in a merge sort, those of equally many batches are merged first, so that no level is copied once for every batch.
    """
    stack: list[Merged] = []
    for count, survey in enumerate(surveys, 1):
        stack.append(survey)
        while len(stack) > count.bit_count():  # the stack keeps an entry for each binary digit 1 of the count
            stack[-2:] = [stack[-2].followed_by(stack[-1])]
    if not stack:
        raise ValueError("The batches have no rows, or none with a weight above zero.")
    return reduce(type(stack[0]).followed_by, stack)
