"""A table that arrives in batches. One pass surveys it, and a second bins it under the edges that the survey gives.

Rows are numbered across the batches, without those of zero weight. A survey depends on the rows and their numbers
alone, so neither the sizes of the batches nor the grouping of merges changes the model.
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
    """The rows of nonzero weight."""

    X: Source
    examples: Examples

    @classmethod
    def read(cls, X: Any, y: Any, sample_weight: Any = None, *, categorical_features: Any = None) -> Batch:
        examples, rows = read_batch_examples(X, y, sample_weight)
        return cls(read_batch(X, rows, bool(categorical_features)), examples)

    def fingerprint(self) -> tuple[int, ...]:
        beside = (each for each in (self.examples.labels, self.examples.weights) if each is not None)
        return *self.X.shape, checksum(self.X), checksum_of(*beside)


@dataclass(frozen=True)
class Survey:
    """What is known of a run of rows: the types and levels of its columns, and the rows that edges may come from."""

    end: int  # the number after that of its last row
    sampled: Array  # the numbers of the rows in the summary's sample
    summary: Summary

    @classmethod
    def of(cls, X: Source, first_row: int, categorical_features: Any = None) -> Survey:
        """`X` is that of a `Batch` with rows. A longer table's sample has no rows here that this one lacks."""
        end = first_row + X.shape[0]
        sampled = sample_rows(end, EDGE_BITS, first_row)
        return cls(end, sampled, Summary.of(X, categorical_features, sampled - first_row))

    def followed_by(self, later: Survey) -> Survey:
        if not len(self.sampled):
            return Survey(later.end, later.sampled, self.summary.followed_by(later.summary))
        sampled = sample_rows(later.end, EDGE_BITS, int(self.sampled[0]))
        kept = np.flatnonzero(np.isin(self.sampled, sampled))
        earlier = self.summary if len(kept) == len(self.sampled) else self.summary.thinned(kept)
        return Survey(later.end, sampled, earlier.followed_by(later.summary))


def merge[Merged: (Survey, Summary)](surveys: Iterable[Merged]) -> Merged:
    """Of runs that follow each other. Like is merged with like, so that no level is copied once for every batch."""
    stack: list[Merged] = []
    for count, survey in enumerate(surveys, 1):
        stack.append(survey)
        for _ in range((count & -count).bit_length() - 1):
            stack[-2:] = [stack[-2].followed_by(stack[-1])]
    if not stack:
        raise ValueError("The batches have no rows, or none with a weight above zero.")
    return reduce(type(stack[0]).followed_by, stack)


class Batches:
    """A user's batches, which must be the same every time that they are read."""

    def __init__(self, make_batches: Callable[[], Iterable[Any]], categorical_features: Any, folder: Folder) -> None:
        if not callable(make_batches):
            raise TypeError(
                f"make_batches must be a function that starts the batches afresh, not a {type(make_batches).__name__}, "
                "because they are read more than once. Pass the generator function itself, or `lambda: a_list`."
            )
        self._make = make_batches
        self.categorical_features = categorical_features  # the first batch turns a mask into names
        self.folder = folder
        self._fingerprints: list[tuple[int, ...]] = []
        self.n_entries: Array | None = None  # by column, if they are sparse
        if folder is not None:
            os.makedirs(folder, exist_ok=True)

    def _read(self) -> Iterator[Batch]:
        batches = self._make()
        if not isinstance(batches, Iterable):
            raise TypeError(f"make_batches must yield batches or return a list of them, but returned {batches!r:.60}.")
        for number, parts in enumerate(batches):
            if not isinstance(parts, tuple | list) or len(parts) not in (2, 3):
                raise TypeError(f"Batch {number} must be (X, y) or (X, y, sample_weight), but is {parts!r:.60}.")
            if all(isinstance(each, list) and not each for each in parts):  # an empty list has no second dimension
                continue
            try:
                self.categorical_features = unmasked_for(self.categorical_features, parts[0])
                batch = Batch.read(*parts, categorical_features=self.categorical_features)
            except (TypeError, ValueError) as error:
                error.add_note(f"This is about batch {number}, counting from 0.")
                raise
            if len(batch.examples):
                yield batch

    def _survey(self, batches: Iterable[Source]) -> Summary:
        def surveys() -> Iterator[Survey]:
            n_rows = 0
            for X in batches:
                yield Survey.of(X, n_rows, self.categorical_features)
                n_rows += X.shape[0]

        return merge(surveys()).summary

    def first_pass(self) -> tuple[Summary, Examples]:
        examples: list[Examples] = []

        def note(batch: Batch) -> Source:
            self._fingerprints.append(batch.fingerprint())
            examples.append(batch.examples.take(np.arange(len(batch.examples))))  # a view would keep its batch
            return batch.X

        summary, joined = self._survey(map(note, self._read())), join_examples(examples)
        examples.clear()
        self.n_entries = summary.n_entries
        weights = None if joined.weights is None else moved(joined.weights, self.folder)
        return summary, replace(joined, labels=moved(joined.labels, self.folder), weights=weights)

    def __iter__(self) -> Iterator[Source]:
        """A later pass."""
        n_rows = 0
        for batch, fingerprint in zip_longest(self._read(), self._fingerprints):
            if batch is None or batch.fingerprint() != fingerprint:
                fault = "ended" if batch is None else "gave other data than at first"
                raise ValueError(
                    f"When read again, the batches {fault} after {n_rows:,} rows. Every call of make_batches must give "
                    "the same batches in the same order: start a new iterator in it, and seed any shuffling."
                )
            yield batch.X
            n_rows += len(batch.examples)

    def read_as(self, schema: Schema, rows: Array | None) -> Table:
        n_rows, read = sum(each[0] for each in self._fingerprints), partial(self._tables, schema)
        table = Streamed(read, n_rows, schema.n_columns, self.n_entries is not None, schema.categorical, self.folder)
        return table if rows is None else table.take(rows)

    def _tables(self, schema: Schema) -> Iterator[Table]:
        return map(schema.read, self)

    def extending(self, earlier: Schema) -> tuple[Schema, Source]:
        """An earlier schema with the levels of these rows added, and their sample."""
        schemas = [earlier]

        def note(X: Source) -> Source:
            schemas[0] = schemas[0].extended(X)
            return X

        sample = self._survey(map(note, self)).sample
        return schemas[0], sample
