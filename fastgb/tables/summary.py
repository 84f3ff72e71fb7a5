"""Find one schema for a table that comes in batches, or lies on several workers.

Each batch is boiled down to a `Summary`, and summaries merge. The schema of the merged one is that of the whole table.
A *tally* stands for one column: it is `Cells` with each distinct value and its count if the values may be levels, and
otherwise with one value, to show their type.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastgb.tables.batch import batch_of, cells_of, column_titles, matrix_of, read_batch
from fastgb.tables.cells import Cells, is_null
from fastgb.tables.kinds import family_of
from fastgb.tables.levels import is_within, keys_of, levels_of
from fastgb.tables.readers.from_numpy import join_values
from fastgb.tables.schema import Schema
from fastgb.tables.sources import Source, open_table
from fastgb.tables.text import show


@dataclass(frozen=True)
class Summary:
    """All that a schema needs to know of some rows, and a copy of a few of them."""

    sample: Source
    tallies: list[Cells] | None = None  # [column]; a matrix of numbers needs none
    n_entries: np.ndarray | None = None  # [column], for a sparse matrix

    @classmethod
    def of(cls, batch: Source, categorical_features: Any, sampled: np.ndarray) -> Summary:
        """`batch` comes from `read_batch`, and has rows. Those at the positions `sampled` are copied."""
        listed = Schema.plain(batch).positions(categorical_features)
        tallies = n_entries = None
        if batch.matrix is None:
            tallies = [_tally(cells, is_listed=j in listed) for j, cells in enumerate(cells_of(batch))]
        elif batch.is_sparse:
            n_entries = np.bincount(batch.matrix.indices, minlength=batch.shape[1])
        return cls(read_batch(batch, sampled), tallies, n_entries)

    def thinned(self, kept: np.ndarray) -> Summary:
        return replace(self, sample=read_batch(self.sample, kept))

    def followed_by(self, later: Summary) -> Summary:
        """The summary of these rows and then those. It keeps this one's order of columns."""
        first, second = self.sample, later.sample
        places = _places(first, second)
        if self.n_entries is not None:
            from scipy.sparse import vstack

            sample = open_table(vstack([first.matrix, second.matrix]))
            return Summary(sample, n_entries=self.n_entries + later.n_entries)
        if self.tallies is None and later.tallies is None:
            return Summary(open_table(np.concatenate([matrix_of(first), matrix_of(second)])))

        def by_column(merge: Callable[..., Cells], ours: list[Cells], theirs: list[Cells]) -> list[Cells]:
            return list(map(merge, ours, [theirs[j] for j in places], column_titles(first), strict=True))

        tallies = by_column(_add_tallies, self._all_tallies(), later._all_tallies())
        columns = by_column(_concatenate, cells_of(first), cells_of(second))
        return Summary(batch_of(columns, first.names, first.shape[0] + second.shape[0]), tallies)

    def _all_tallies(self) -> list[Cells]:
        """A matrix of numbers needs them after all when it meets a batch that is not one."""
        return self.tallies or [_tally(cells, is_listed=False) for cells in cells_of(self.sample)]

    def schema(self, categorical_features: Any) -> Schema:
        """The schema that `Schema.infer` would find in all the rows."""
        if self.tallies is None:
            return Schema(self.sample.shape[1])
        return Schema.infer(batch_of(self.tallies, self.sample.names, n_rows=1), categorical_features)[0]


def _form(batch: Source) -> str:
    form = "a sparse matrix" if batch.is_sparse else "an array"
    return f"{'a frame' if batch.names else form} of {batch.shape[1]} columns"


def _places(first: Source, second: Source) -> list[int]:
    """Where the second has each column of the first."""
    odd = set(first.names) ^ set(second.names) if first.names and second.names else set()
    if odd:
        raise ValueError(f"Only some batches have the column(s) {show(sorted(odd, key=str))}. Give all the same ones.")
    if _form(first) != _form(second):
        raise ValueError(f"One batch is {_form(first)}, and a later one {_form(second)}. Give them all in one form.")
    places = {name: j for j, name in enumerate(second.names or ())}
    return [places[name] for name in first.names] if first.names else list(range(first.shape[1]))


def _tally(cells: Cells, is_listed: bool) -> Cells:
    if cells.ordered:  # its declared levels say it all
        return replace(cells, index=None)
    if cells.is_empty():
        return replace(cells, values=cells.values[:0].copy(), index=None)
    if not (is_listed or cells.categorical or cells.values.dtype == object):
        first_present = is_null(cells.values).argmin()
        return Cells(cells.values[[first_present]])
    levels, codes = cells.rank()
    return replace(cells, values=levels, index=None, counts=np.bincount(codes, cells.counts)[1:])


def _describe(tally: Cells) -> str:
    if tally.ordered:
        return "ordered levels"
    return "levels" if tally.categorical else f"{family_of(tally.values)} values"


def _add_tallies(first: Cells, second: Cells, what: str) -> Cells:
    if len(second.values) == 0:
        return first
    if len(first.values) == 0:
        return second
    if first.ordered and second.ordered:
        return _with_more_levels(first, second, what)
    if first.counts is None or second.counts is None:
        if _describe(first) != _describe(second):
            raise ValueError(
                f"{what} holds {_describe(first)} such as {show(first.values)} in one batch, and {_describe(second)} "
                f"such as {show(second.values)} in a later one. Give it one type, or list it in categorical_features."
            )
        return Cells(np.concatenate([first.values, second.values])[:1])  # one value, in a dtype that holds both
    values = join_values([first.values, second.values], what)
    counts = np.append(first.counts, second.counts)
    return _tally(Cells(values, categorical=first.categorical and second.categorical, counts=counts), is_listed=True)


def _with_more_levels(first: Cells, second: Cells, what: str) -> Cells:
    """Of two ordered tallies, the one whose declared levels include the other's, in the same order."""
    ours, theirs = keys_of(levels_of(first, what)[0]), keys_of(levels_of(second, what)[0])
    if is_within(theirs, ours):
        return first
    if is_within(ours, theirs):
        return second
    raise ValueError(f"{what} has ordered levels that differ between batches. List them all in every batch.")


def _concatenate(first: Cells, second: Cells, what: str) -> Cells:
    if first.index is None and second.index is None and first.values.dtype == second.values.dtype:
        return Cells(np.concatenate([first.values, second.values]))
    values, indexes = [], []
    n_values = 0
    for cells in first, second:
        is_present = ~is_null(cells.values)  # nulls of any type must not decide the type
        places = np.where(is_present, n_values + is_present.cumsum() - 1, -1)
        indexes.append(cells.spread(places, -1))
        values.append(cells.values[is_present])
        n_values += len(values[-1])
    return Cells(join_values(values, what), np.concatenate(indexes))
