"""What a Dataset holds, and how a `Reader`'s rows become that: binned by `binning/`, and searched for clues."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastgb.binning.binned import Binned
from fastgb.binning.column_sample import Sample
from fastgb.binning.memory import Folder
from fastgb.binning.table import bin_table
from fastgb.data.batches import Batches
from fastgb.data.examples import Examples, read_examples
from fastgb.data.related.clues import ClueFinder, Clues
from fastgb.params import MAX_BINS, Params
from fastgb.runtime.structs import Array
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.runtime.threads import threads_for
from fastgb.tables import Schema, Streamed, Summary, Table, unmasked_for

CELLS_PER_THREAD = 100_000  # in binning and hashing; trades the cost of starting a thread against its help
ROWS_PER_THREAD = 50_000  # in reading a frame, where shorter columns would mostly wait for the GIL


class Reader(Protocol):
    """Where a Dataset gets its real values, whenever the bins do not serve."""

    def read(self, schema: Schema, rows: Array | None) -> Table:
        """Some `rows` as the schema reads them. They never fall, but may repeat; None picks all."""


class InMemory(NamedTuple):
    """The `Reader` of a table as the user gave it."""

    X: Any

    def read(self, schema: Schema, rows: Array | None) -> Table:
        return schema.read(self.X, rows)


@dataclass(frozen=True)
class BinSettings:
    categorical_features: Any
    max_bins: int
    n_jobs: int | None
    seeks_date_order: bool = True  # whether a date column may stand in for `time`

    @classmethod
    def checked(cls, categorical_features: Any, max_bins: int | None, n_jobs: int | None) -> BinSettings:
        """From a user's arguments, which obey the rules of the parameters of the same names."""
        params = Params(categorical_features=categorical_features, max_bins=max_bins, n_jobs=n_jobs)
        return cls(params.categorical_features, params.max_bins or MAX_BINS, params.n_jobs)

    def threads(self, n_cells: int) -> ThreadPool:
        """Enough threads to bin or hash so many cells."""
        return ThreadPool(threads_for(n_cells / CELLS_PER_THREAD, self.n_jobs))


@dataclass
class Cache:
    """What is worked out on first use, and then serves every view of a Dataset."""

    row_hashes: Array | None = None
    combinations: dict[Any, list[tuple[int, ...]]] = field(default_factory=dict)  # found by fits, by what they searched


@dataclass(frozen=True, eq=False, kw_only=True)
class Contents:
    """All of a Dataset but the choice of its members. A *row* is a row of `examples`."""

    reader: Reader
    source_rows: Array | None = None  # [row]: which of the reader's rows it is; None if they are the same
    examples: Examples
    settings: BinSettings
    schema: Schema
    parts: list[Binned]  # the bins of the numeric columns
    levels: dict[int, Array]  # by categorical column, the code of each row
    is_streamed: bool  # whether each use of the real values costs a pass over batches
    clues: Clues = field(default_factory=Clues)
    cache: Cache = field(default_factory=Cache)

    def rows_in_source(self, rows: Array | None) -> Array | None:
        """The reader's rows for some of these. None stands for all, in and out."""
        if self.source_rows is None:
            return rows
        return self.source_rows if rows is None else self.source_rows[rows]

    def read(self, schema: Schema, rows: Array | None = None) -> Table:
        """The real values of some `rows`, which never fall; None picks all."""
        return self.reader.read(schema, self.rows_in_source(rows))


def bin_in_memory(
    X: Any, settings: BinSettings, earlier: Schema | None, *, time: Any = None, **row_arguments: Any
) -> Contents:
    """From the arguments of `Dataset`. An `earlier` schema settles what text in doubt means."""
    categorical_features = unmasked_for(settings.categorical_features, X)
    settings = replace(settings, categorical_features=categorical_features, seeks_date_order=time is None)
    examples, source_rows = read_examples(X, time=None if time is False else time, **row_arguments)
    with ThreadPool(threads_for(len(examples) / ROWS_PER_THREAD, settings.n_jobs)) as threads:
        schema, table = Schema.infer(X, categorical_features, source_rows, threads.map, earlier)
        contents = _bin(InMemory(X), examples, settings, schema, table, Sample.of(table))
    return replace(contents, source_rows=source_rows)


def bin_batches(make_batches: Callable[[], Iterable[Any]], settings: BinSettings, folder: Folder) -> Contents:
    """From the arguments of `Dataset.from_batches`, in two passes."""
    batches = Batches(make_batches, settings.categorical_features, folder)
    summary, examples = batches.first_pass()
    settings = replace(settings, categorical_features=batches.categorical_features)
    return bin_surveyed(batches, examples, settings, summary.schema(settings.categorical_features), summary)


def bin_surveyed(
    reader: Reader, examples: Examples, settings: BinSettings, schema: Schema, summary: Summary
) -> Contents:
    """Bin a reader's rows in one pass, under edges from the sample in the `summary` of all rows."""
    sampled = schema.read(summary.sample)
    sample = Sample(sampled, np.arange(sampled.n_rows), examples.count(), summary.n_entries)
    return _bin(reader, examples, settings, schema, reader.read(schema, None), sample)


def bin_again(contents: Contents, earlier: Schema) -> Contents:
    """A user's table or batches under an earlier table's schema, with their new levels added to it."""
    reader = contents.reader
    if isinstance(reader, Batches):
        schema, summary = reader.extend(earlier)
        return bin_surveyed(reader, contents.examples, contents.settings, schema, summary)
    assert isinstance(reader, InMemory)
    schema = earlier.extended(reader.X, contents.source_rows)
    table = contents.read(schema)
    binned = _bin(reader, contents.examples, contents.settings, schema, table, Sample.of(table))
    return replace(binned, source_rows=contents.source_rows)


def _bin(
    reader: Reader, examples: Examples, settings: BinSettings, schema: Schema, table: Table, sample: Sample
) -> Contents:
    n_numeric = table.n_columns - len(schema.categorical)
    with settings.threads(table.n_rows * n_numeric) as threads:
        finder = ClueFinder(schema, examples, settings.seeks_date_order, threads)
        parts, levels = bin_table(table, schema, sample, settings.max_bins, threads, examples.all_rows, finder.visit)
    return Contents(
        reader=reader,
        examples=examples,
        settings=settings,
        schema=schema,
        parts=parts,
        levels=levels,
        is_streamed=isinstance(table, Streamed),
        clues=finder.finish(table, parts),
        cache=Cache(row_hashes=finder.hashes),
    )
