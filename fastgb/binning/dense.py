"""Bin columns a byte a cell, in one pass over the rows. `table.py` calls this, and the encoder for derived features.

A sample gives the edges, and a `Filler` codes the rows under them. It also finds the cells with rare values (see
`rare_values.py`). A column that has some is cut again, and its codes are mended in place. Until then each of its
sampled values has a code to itself, even if it differs from another only by rounding, so no row is read again.
"""

from dataclasses import replace

import numpy as np

from fastgb.binning.binned import PADDING, Binned, padded_edges
from fastgb.binning.column_sample import Sample, SampledColumns, sample_columns
from fastgb.binning.edges import SAMPLE_BITS
from fastgb.binning.filling import Filler
from fastgb.binning.memory import Folder, folder_of
from fastgb.binning.rare_values import bins_for_rare_values, cut_with_rare_values
from fastgb.kernels.bins import MAX_CODES
from fastgb.runtime.all_rows import AllRows
from fastgb.runtime.structs import Array
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.tables import Columns, Table

_ROWS_MENDED_TOGETHER = 2**16  # NumPy widens each code to an index of 8 bytes, so a whole column would take much


def _united(first: dict[int, Array], second: dict[int, Array]) -> dict[int, Array]:
    return {column: np.union1d(first.get(column, ()), second.get(column, ())) for column in first | second}


class DenseBinner:
    """Bins the `sampled` columns of a table of `n_rows` rows: give each batch to `filler`, then `finish`."""

    def __init__(self, sampled: SampledColumns, n_rows: int, folder: Folder) -> None:
        self._sampled = sampled
        # Where rare values may yet change which others are alike, all are parted for now.
        joined = np.flatnonzero(sampled.may_have_rare & (sampled.n_bins < sampled.n_distinct))
        edges = sampled.edges.copy() if len(joined) else sampled.edges
        for column in joined.tolist():
            n_edges = sampled.n_distinct[column] - 1
            edges[column, :n_edges] = sampled.distinct[column, :n_edges]
        self.filler = Filler(sampled.features, edges, n_rows, folder)
        if sampled.may_have_rare.any():
            self.filler.watch(sampled.may_have_rare, sampled.distinct)

    def finish(self, sample: Sample, max_bins: int, threads: ThreadPool, all_rows: AllRows) -> Binned:
        """The part, under edges that allow for the rare values of all rows."""
        local_values = {
            column: np.unique(np.concatenate([values for _, values in by_batch]))
            for column, by_batch in self.filler.rare_cells.items()
        }
        rare_values = all_rows.reduce(local_values, _united)
        edges, n_bins = self._final_edges(rare_values, sample, max_bins, threads)
        if self._sampled.may_have_rare.any():
            changed = np.flatnonzero((edges != self.filler.edges.exact).any(axis=1))
            threads.map(lambda column: self._mend(column, edges[column]), changed.tolist())
        return self.filler.part(edges, n_bins)

    def _seen_values(self, column: int) -> Array:
        return self._sampled.distinct[column, : self._sampled.n_distinct[column]]

    def _final_edges(
        self, rare_values: dict[int, Array], sample: Sample, max_bins: int, threads: ThreadPool
    ) -> tuple[Array, Array]:
        """`edges[column][edge]` and `n_bins[column]`, with each column of `rare_values` cut again."""
        sampled = self._sampled
        if not rare_values:
            return sampled.edges, sampled.n_bins
        edges, n_bins = sampled.edges.copy(), sampled.n_bins.copy()
        most_bins = bins_for_rare_values(sampled.n_distinct, max_bins, sample.table.n_columns)

        def cut(column: int) -> None:
            distinct = np.union1d(self._seen_values(column), rare_values[column])
            features = sampled.features[[column]]
            cuts = cut_with_rare_values(distinct[None], lambda: sample.gather(features), most_bins[[column]])
            edges[column], n_bins[column] = cuts.edges[0], cuts.n_bins[0]

        threads.map(cut, rare_values)
        return edges, n_bins

    def _mend(self, column: int, edges: Array) -> None:
        """Change a column's codes to those under its final `edges`."""
        codes = self.filler.codes[column]
        seen = self._seen_values(column)
        old_codes = np.arange(1, len(seen) + 1)
        new_code_of = np.zeros(MAX_CODES, np.uint8)
        new_code_of[old_codes] = np.searchsorted(edges, seen) + 1
        if (new_code_of[old_codes] != old_codes).any():
            for some_codes in np.array_split(codes, len(codes) // _ROWS_MENDED_TOGETHER + 1):
                some_codes[:] = new_code_of.take(some_codes)
        for rows, values in self.filler.rare_cells.get(column, ()):
            codes[rows] = np.searchsorted(edges, values) + 1


def _filled(table: Table, columns: Array, edges: Array, threads: ThreadPool) -> Filler:
    """All rows of a table's `columns`, coded under `edges[column][edge]` that are final."""
    filler = Filler(columns, edges, table.n_rows, folder_of(table))
    for rows, batch in table.batches():
        filler.fill(batch, rows.start, threads)
    return filler


def recode(binned: Binned, table: Table, threads: ThreadPool, sources: Array | None = None) -> Binned:
    """Another table's rows under a part's edges. `sources` are the table's columns, if they are not the features."""
    is_real = binned.features != PADDING
    columns = binned.features[is_real] if sources is None else sources
    filler = _filled(table, columns, padded_edges(binned.edges, binned.n_bins[is_real]), threads)
    has_missing = binned.has_missing | filler.has_missing
    return replace(binned, codes=filler.codes, entries=None, panels=(), has_missing=has_missing)


def bin_arrays(arrays: list[Array], samples: list[Array], max_bins: int | Array, threads: ThreadPool) -> Binned:
    """Bin derived features, `arrays[feature][row]`, at the edges that `samples[feature]` give, and no others."""
    features = np.arange(len(arrays))
    sampled = sample_columns(Sample.of(Columns(samples), SAMPLE_BITS), features, max_bins, threads)
    return _filled(Columns(arrays), features, sampled.edges, threads).part(sampled.edges, sampled.n_bins)
