"""Part of a table's rows, read before its schema is known, and summaries of such parts that merge."""

import zlib
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastgb.tables.cells import Cells, is_null, join_values, read_cells
from fastgb.tables.column import family_of, is_within, keys_of
from fastgb.tables.schema import Schema
from fastgb.tables.sources import Source, open_table
from fastgb.tables.table import Matrix, Sparse
from fastgb.tables.text import show


def read_batch(X: Any, rows: np.ndarray | None = None, has_listed: bool = False) -> Source:
    """A matrix, or cells for each column. Any schema reads the result as it would those rows of `X`."""
    source = open_table(X, exact=has_listed)
    if source.matrix is None or has_listed:
        return _of_cells(source, _cells(source, rows), source.shape[0] if rows is None else len(rows))
    if isinstance(source.matrix, np.ndarray):
        return source if rows is None else open_table(source.matrix[rows])
    return open_table(_values(source, rows))


def checksum(batch: Source) -> int:
    if batch.matrix is None:
        return checksum_of(*(each.spread(_hashed(each.values), 0) for each in _cells(batch)))
    values = _values(batch)
    return checksum_of(values.indptr, values.indices, values.data) if _is_sparse(batch) else checksum_of(values)


def checksum_of(*arrays: np.ndarray) -> int:
    total = 0
    for array in arrays:
        data = _encoded("\0".join(array)) if array.dtype == object else _hashed(array).ravel("K").view(np.uint8).data
        total = zlib.crc32(data, total)
    return total


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _hashed(values: np.ndarray) -> np.ndarray:
    """Numbers in place of text and times."""
    if values.dtype == object:
        return np.fromiter(map(zlib.crc32, map(_encoded, values)), np.uint32, len(values))
    return values.view(np.int64) if values.dtype.kind in "mM" else values


@dataclass(frozen=True)
class Summary:
    """All that a schema needs to know of some rows, and a copy of a few of them."""

    sample: Source
    tallies: list[Cells] | None  # see `_tally`; a matrix of numbers needs none
    n_entries: np.ndarray | None  # in each column of a sparse matrix

    @classmethod
    def of(cls, batch: Source, categorical_features: Any, sampled: np.ndarray) -> Summary:
        """`batch` comes from `read_batch`, and has rows."""
        listed, tallies = Schema.plain(batch).positions(categorical_features), None
        if batch.matrix is None:
            tallies = [_tally(each, j in listed) for j, each in enumerate(_cells(batch))]
        n_entries = np.bincount(batch.matrix.indices, minlength=batch.shape[1]) if _is_sparse(batch) else None
        return cls(read_batch(batch, sampled), tallies, n_entries)

    def thinned(self, kept: np.ndarray) -> Summary:
        return replace(self, sample=read_batch(self.sample, kept))

    def followed_by(self, later: Summary) -> Summary:
        first, second = self.sample, later.sample
        places, n_rows = _places(first, second), first.shape[0] + second.shape[0]
        if self.n_entries is not None:
            from scipy.sparse import vstack

            return Summary(open_table(vstack([first.matrix, second.matrix])), None, self.n_entries + later.n_entries)
        if self.tallies is None and later.tallies is None:
            return Summary(open_table(np.concatenate([_values(first), _values(second)])), None, None)
        ours, theirs = (each.tallies or [_tally(c, False) for c in _cells(each.sample)] for each in (self, later))
        tallies = [_add(a, theirs[j], what) for a, j, what in zip(ours, places, _titles(first), strict=True)]
        ours, theirs = _cells(first), _cells(second)
        cells = [_join(a, theirs[j], what) for a, j, what in zip(ours, places, _titles(first), strict=True)]
        return Summary(_of_cells(first, cells, n_rows), tallies, None)

    def schema(self, categorical_features: Any) -> Schema:
        if self.tallies is None:
            return Schema(self.sample.shape[1])
        return Schema.infer(_of_cells(self.sample, self.tallies, 1), categorical_features)[0]


def _is_sparse(batch: Source) -> bool:
    return not isinstance(batch.matrix, np.ndarray | None)


def _values(batch: Source, rows: np.ndarray | None = None) -> Any:
    table = batch.whole(rows)
    assert isinstance(table, Matrix | Sparse)
    return table.values if isinstance(table, Matrix) else table.matrix


def _titles(batch: Source) -> list[str]:
    return [f"Column {name!r}" for name in batch.names or range(batch.shape[1])]


def _cells(batch: Source, rows: np.ndarray | None = None) -> list[Cells]:
    return [read_cells(batch.column(j), what, rows) for j, what in enumerate(_titles(batch))]


def _of_cells(like: Source, cells: list[Cells], n_rows: int) -> Source:
    return Source((n_rows, len(cells)), like.names, cells.__getitem__)


def _form(batch: Source) -> str:
    form = "a frame" if batch.names else "a sparse matrix" if _is_sparse(batch) else "an array"
    return f"{form} of {batch.shape[1]} columns"


def _places(first: Source, second: Source) -> list[int]:
    """Where the second has each column of the first."""
    if first.names and second.names and (odd := set(first.names) ^ set(second.names)):
        raise ValueError(f"Only some batches have the column(s) {show(sorted(odd, key=str))}. Give all the same ones.")
    if _form(first) != _form(second):
        raise ValueError(f"One batch is {_form(first)}, and a later one {_form(second)}. Give them all in one form.")
    places = {name: j for j, name in enumerate(second.names or ())}
    return [places[name] for name in first.names] if first.names else list(range(first.shape[1]))


def _tally(cells: Cells, is_listed: bool) -> Cells:
    """Each distinct value with its count if they may be levels, or else one value to show their type."""
    if cells.ordered:  # its declared levels say it all
        return replace(cells, index=None)
    if cells.is_empty():
        return replace(cells, values=cells.values[:0].copy(), index=None)
    if not (is_listed or cells.categorical or cells.values.dtype == object):
        return Cells(cells.values[[is_null(cells.values).argmin()]])
    levels, codes = cells.rank()
    return replace(cells, values=levels, index=None, counts=np.bincount(codes, cells.counts)[1:])


def _add(first: Cells, second: Cells, what: str) -> Cells:
    if not (len(first.values) and len(second.values)):
        return second if len(second.values) else first
    if first.ordered and second.ordered:
        return _with_more_levels(first, second, what)
    if first.counts is None or second.counts is None:
        kinds = [
            "ordered levels" if each.ordered else "levels" if each.categorical else f"{family_of(each.values)} values"
            for each in (first, second)
        ]
        if kinds[0] != kinds[1]:
            raise ValueError(
                f"{what} holds {kinds[0]} such as {show(first.values)} in one batch, and {kinds[1]} such as "
                f"{show(second.values)} in a later one. Give it one type, or list it in categorical_features."
            )
        return Cells(np.concatenate([first.values, second.values])[:1])
    values, counts = join_values([first.values, second.values], what), np.append(first.counts, second.counts)
    return _tally(Cells(values, categorical=first.categorical and second.categorical, counts=counts), True)


def _with_more_levels(first: Cells, second: Cells, what: str) -> Cells:
    """Of two ordered tallies, the one whose declared levels include the other's, in the same order."""
    ours = keys_of(first.levels(what)[0])
    theirs = keys_of(second.levels(what)[0])
    if is_within(theirs, ours):
        return first
    if is_within(ours, theirs):
        return second
    raise ValueError(f"{what} has ordered levels that differ between batches. List them all in every batch.")


def _join(first: Cells, second: Cells, what: str) -> Cells:
    if first.index is None and second.index is None and first.values.dtype == second.values.dtype:
        return Cells(np.concatenate([first.values, second.values]))
    values, index = list[np.ndarray](), []
    for each in first, second:  # nulls of any type must not decide the type
        is_present = ~is_null(each.values)
        index.append(each.spread(np.where(is_present, is_present.cumsum() - 1 + sum(map(len, values)), -1), -1))
        values.append(each.values[is_present])
    return Cells(join_values(values, what), np.concatenate(index))
