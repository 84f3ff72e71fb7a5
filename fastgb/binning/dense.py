"""Bin columns a byte a cell.

A sample of rows gives the edges, and `fill` codes any run of rows under them. It also finds the *rare* cells, whose
values the sample missed in a column of few values. Such a column is cut again, and its codes are mended in place.
Until then each of its values has a code to itself, even if it differs from another only by rounding.
"""

from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np
from numba import float64, uint8

from fastgb.binning.binned import PADDING, Binned, empty_codes, pad_group, ragged, square
from fastgb.binning.coding import Edges, Sources, code_values, edges_from, read_column, sources_of
from fastgb.binning.column_sample import Sample, Sampled, sample_columns
from fastgb.binning.edges import SAMPLE_BITS, Grid, bins_for_rare_values, find_cuts
from fastgb.binning.memory import Folder
from fastgb.kernels.bins import BINNING_TILE, LANES, padded
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.program import Program, Stage
from fastgb.runtime.spans import copy, on_stack, skip
from fastgb.runtime.structs import Array, Bytes, Doubles, Longs, Struct
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.runtime.vectors import load, to_bits, with_lane
from fastgb.tables import Columns, Sparse, Streamed, Table

COLUMNS_A_TASK = 64


class Rare(NamedTuple):
    rows: Array
    values: Array


class _Filling(Struct):
    sources: Sources
    first_column: int
    edges: Edges
    known: Grid  # [column][code]: the value that it stands for
    is_watched: Bytes
    first_row: int
    n_rows: int
    codes: Annotated[Array, np.uint8, 2]
    has_missing: Bytes
    is_rare: Annotated[Array, np.int64, 3]  # [source][tile, from that of the first row]: a bit for each row given


@inline
def _mark_rare(values: Doubles, codes: Bytes, count: int, known: Doubles, words: Longs) -> None:
    for first in range(0, count, 64):
        word = 0
        for row in range(first, first + 64, 4):
            some = expected = load(values, row, 4)
            for lane in range(4):
                expected = with_lane(expected, lane, known[codes[row + lane]])
            word |= (to_bits(some == some) ^ to_bits(some == expected)) << row - first
        if word := word & ~(-2 << min(count - first, 64) - 1):  # pages that are never written cost nothing
            words[first >> 6] = word


@kernel
def _fill_tile(job: _Filling, task: int) -> int:
    n_runs = -(-len(job.sources) // COLUMNS_A_TASK)
    tile, run = job.first_row // BINNING_TILE + task // n_runs, task % n_runs
    first = max(tile * BINNING_TILE, job.first_row)
    count = min((tile + 1) * BINNING_TILE, job.first_row + job.n_rows) - first
    values, out = on_stack(float64, BINNING_TILE), on_stack(uint8, BINNING_TILE)
    for index in range(run * COLUMNS_A_TASK, min((run + 1) * COLUMNS_A_TASK, len(job.sources))):
        column = job.first_column + index
        read_column(job.sources[index], first - job.first_row, count, values)
        code_values(values, count, job.edges, column, out)
        copy(out, skip(job.codes[column], first), count)
        any_missing = False
        for row in range(0, count, 64):
            any_missing |= to_bits(load(out, row, 64) == 0) << max(0, row + 64 - count) != 0
        if any_missing and not job.has_missing[column]:  # looking first keeps the line shared
            job.has_missing[column] = 1
        if job.is_watched[column]:
            _mark_rare(values, out, count, job.known[column], job.is_rare[index][task // n_runs])
    return count * (min((run + 1) * COLUMNS_A_TASK, len(job.sources)) - run * COLUMNS_A_TASK)


def _first_edges(sampled: Sampled) -> Array:
    """Where rare values may yet change which others are alike, part them all."""
    joined = np.flatnonzero(sampled.may_have_rare & (sampled.n_bins < sampled.n_distinct))
    if not len(joined):
        return sampled.edges
    edges = sampled.edges.copy()
    for column in joined.tolist():
        n_edges = sampled.n_distinct[column] - 1
        edges[column, :n_edges] = sampled.values[column, :n_edges]
    return edges


class Filler:
    """The codes of `n_rows` rows, filled a run at a time and in any order."""

    def __init__(self, sampled: Sampled, n_rows: int, folder: Folder = None) -> None:
        self.sampled = sampled
        self._edges = edges_from(_first_edges(sampled))
        self._known = np.roll(sampled.values[: None if sampled.may_have_rare.any() else 0], 1, axis=1)
        self._known[:, 0] = np.nan
        n_groups = -(-len(sampled.features) // LANES)
        self._codes = empty_codes(len(sampled.features), n_rows, folder)
        self._has_missing = np.zeros(n_groups * LANES, np.uint8)
        self._rare: dict[int, list[Rare]] = {}

    def fill(self, table: Table, first_row: int, threads: ThreadPool) -> None:
        features = self.sampled.features
        if not isinstance(table, Sparse):
            self._fill(table, features, 0, first_row, threads)
            return
        for first in range(0, len(features), LANES):
            dense = Columns(table.columns(features[first : first + LANES]))
            self._fill(dense, np.arange(dense.n_columns), first, first_row, threads)

    def _fill(self, table: Table, sources: Array, first_column: int, first_row: int, threads: ThreadPool) -> None:
        n_tiles, is_watched = (
            padded(first_row % BINNING_TILE + table.n_rows) // BINNING_TILE,
            self.sampled.may_have_rare,
        )
        job = _Filling(
            sources=sources_of(table, sources),
            first_column=first_column,
            edges=self._edges,
            known=self._known,
            is_watched=is_watched.view(np.uint8),
            first_row=first_row,
            n_rows=table.n_rows,
            codes=self._codes,
            has_missing=self._has_missing,
            is_rare=np.zeros((len(sources), n_tiles * is_watched.any(), BINNING_TILE // 64), np.int64),
        )
        threads.run(Program(Stage(n_tiles * -(-len(sources) // COLUMNS_A_TASK), (_fill_tile, job))))
        for index in np.flatnonzero(is_watched[first_column:][: len(sources)]).tolist():
            words = job.is_rare[index].ravel()
            if len(marked := np.flatnonzero(words)):
                bits = np.flatnonzero(np.unpackbits(words[marked].view(np.uint8), bitorder="little"))
                rows = marked[bits >> 6] * 64 + (bits & 63)
                rows[rows >= BINNING_TILE] -= first_row % BINNING_TILE
                rare = Rare(rows + first_row, table.column(sources[index])[rows])
                self._rare.setdefault(first_column + index, []).append(rare)

    def rare_values(self) -> dict[int, Array]:
        """By column. Those of several fillers merge by concatenation."""
        return {
            column: np.unique(np.concatenate([each.values for each in runs])) for column, runs in self._rare.items()
        }

    def finish(self, final: Sampled, threads: ThreadPool) -> Binned:
        """`final` comes from `cut_again`. Each first code stood for one value, so no row is read again."""

        def mend(column: int) -> None:
            edges, codes = final.edges[column], self._codes[column]
            seen = self.sampled.values[column, : self.sampled.n_distinct[column]]
            new_codes = np.pad(np.searchsorted(edges, seen) + 1, (1, 255 - len(seen))).astype(np.uint8)
            if (new_codes != np.arange(256))[: len(seen) + 1].any():
                for run in np.array_split(codes, len(codes) // 2**16 + 1):
                    run[:] = new_codes.take(run)
            for rows, values in self._rare.get(column, ()):
                codes[rows] = np.searchsorted(edges, values) + 1

        if self.sampled.may_have_rare.any():
            threads.map(mend, np.flatnonzero((final.edges != self._edges.exact).any(axis=1)).tolist())
        return Binned(
            features=pad_group(final.features, PADDING),
            n_codes=pad_group(final.n_bins + 1, 0),
            edges=ragged(final.edges, final.n_bins),
            has_missing=self._has_missing,
            codes=self._codes,
        )


def cut_again(
    sampled: Sampled, sample: Sample, rare_values: dict[int, Array], max_bins: int, threads: ThreadPool
) -> Sampled:
    """Rare values may well matter. Each value of a column that has some joins the sample once."""
    if not rare_values:
        return sampled
    edges, n_bins = sampled.edges.copy(), sampled.n_bins.copy()
    most_bins = bins_for_rare_values(sampled.n_distinct, max_bins, sample.table.n_columns)

    def cut(column: int) -> None:
        values = np.union1d(sampled.values[column, : sampled.n_distinct[column]], rare_values[column])
        if len(values) > most_bins[column]:  # or each has a bin, however common it is
            values = np.append(values, sample.gather(sampled.features[[column]]))
        cuts = find_cuts(values[None], most_bins[column])
        edges[column], n_bins[column] = cuts.edges[0], cuts.n_bins[0]

    threads.map(cut, rare_values)
    return sampled._replace(edges=edges, n_bins=n_bins)


def folder_of(table: Table) -> Folder:
    return table.folder if isinstance(table, Streamed) else None


def _coded(table: Table, sampled: Sampled, threads: ThreadPool) -> Binned:
    filler = Filler(sampled._replace(may_have_rare=np.zeros(len(sampled.edges), bool)), table.n_rows, folder_of(table))
    for rows, piece in table.pieces():
        filler.fill(piece, rows.start, threads)
    return filler.finish(filler.sampled, threads)


def recode(binned: Binned, table: Table, threads: ThreadPool, sources: Array | None = None) -> Binned:
    """Other rows under the same edges. `sources` are the table's columns, if they are not the features."""
    features, n_bins = (each[binned.features != PADDING] for each in (binned.features, binned.n_bins))
    edges = square(binned.edges, n_bins)
    given = Sampled(features if sources is None else sources, edges, edges, n_bins, n_bins, n_bins, n_bins)
    other = _coded(table, given, threads)
    return replace(
        binned, codes=other.codes, entries=None, panels=(), has_missing=binned.has_missing | other.has_missing
    )


def bin_arrays(arrays: list[Array], samples: list[Array], max_bins: int | Array, threads: ThreadPool) -> Binned:
    """Derived columns, in their order, at the edges of `samples`."""
    sampled = sample_columns(Sample.of(Columns(samples), SAMPLE_BITS), np.arange(len(arrays)), max_bins, threads)
    return _coded(Columns(arrays), sampled, threads)
