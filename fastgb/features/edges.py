"""Where to cut a column: between all its values if they are few, and otherwise at quantiles."""

from typing import Annotated

import numpy as np

from fastgb.kernels.layout import MAX_CODES
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.hashing import Purpose, random_key, random_words
from fastgb.runtime.structs import Array, Doubles, Longs, Struct

SAMPLE_BITS = 16
Grid = Annotated[Array, np.float64, 2]


def sample_rows(n_rows: int, bits: int = SAMPLE_BITS) -> Array:
    """At most 2**bits rows: the winners of a knockout between neighbours, judged by a hash of their numbers."""
    n_levels = max(0, (n_rows - 1).bit_length() - bits)
    rows = np.arange(((n_rows - 1) >> n_levels) + 1)
    for level in range(n_levels, 0, -1):
        rows = 2 * rows + (random_words(rows, random_key(Purpose.EDGES, level)) >> 63).astype(np.int64)
    return rows[rows < n_rows]


class Cuts(Struct):
    ordered: Grid  # [column]: sorted values, NaN last
    ends: Longs  # scratch: where each run of equal values ends
    max_bins: int
    edges: Grid
    tops: Grid  # the greatest value of each bin
    n_bins: Longs
    n_distinct: Longs


@inline
def _find_runs(values: Doubles, ends: Longs) -> int:
    n_runs = 0
    for at in range(len(values)):
        if values[at] != values[at]:
            break
        n_runs += at == 0 or values[at] != values[at - 1]
        ends[n_runs] = at + 1
    return n_runs


@inline
def _share_out(ends: Longs, n_runs: int, max_bins: int) -> tuple[float, int, int]:
    """A run that could fill a bin has one to itself. Return that length, and the rows and bins that remain."""
    n_rows, n_bins, heavy = ends[n_runs], max_bins, 0.0
    while heavy != n_rows / n_bins and n_runs > max_bins:
        heavy, n_rows, n_bins = n_rows / n_bins, ends[n_runs], max_bins
        for run in range(n_runs):
            if ends[run + 1] - ends[run] >= heavy and n_bins > 1:
                n_rows, n_bins = n_rows - (ends[run + 1] - ends[run]), n_bins - 1
        if n_bins == 1:
            break
    return heavy, n_rows, n_bins


@kernel
def _cut(cuts: Cuts) -> None:
    ends = cuts.ends
    for column in range(len(cuts.ordered)):
        values = cuts.ordered[column]
        n_runs = _find_runs(values, ends)
        heavy, rows_left, bins_left = _share_out(ends, n_runs, cuts.max_bins)
        n_edges, filled = 0, 0
        for run in range(n_runs - 1):
            length = ends[run + 1] - ends[run]
            if length < heavy:
                filled += length
                if bins_left <= 1 or (filled * bins_left < rows_left and ends[run + 2] - ends[run + 1] < heavy):
                    continue
                rows_left, bins_left, filled = rows_left - filled, bins_left - 1, 0
            if n_edges < cuts.max_bins - 1:
                below, above = values[ends[run + 1] - 1], values[ends[run + 1]]
                middle = below / 2 + above / 2
                cuts.edges[column][n_edges] = middle if below <= middle < above else below
                cuts.tops[column][n_edges] = below
                n_edges += 1
        cuts.tops[column][n_edges] = values[ends[n_runs] - 1] if n_runs else np.nan
        cuts.n_bins[column], cuts.n_distinct[column] = n_edges + 1, n_runs


def find_cuts(samples: Array, max_bins: int) -> Cuts:
    """`samples` has a row for each column, and is sorted in place."""
    samples.sort(axis=1)
    shape = len(samples), MAX_CODES
    cuts = Cuts(
        ordered=np.ascontiguousarray(samples, np.float64),
        ends=np.zeros(samples.shape[1] + 1, np.int64),
        max_bins=max_bins,
        edges=np.full(shape, np.inf),
        tops=np.empty(shape),
        n_bins=np.empty(len(samples), np.int64),
        n_distinct=np.empty(len(samples), np.int64),
    )
    _cut(cuts)
    return cuts
