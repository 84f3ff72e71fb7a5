"""Where to cut a column: between all its values if they are few, and otherwise at quantiles."""

from typing import Annotated

import numpy as np
from numba import int64

from fastgb.binning.bin_sizes import share_bins
from fastgb.binning.near_equal import join_runs
from fastgb.kernels.bins import MAX_CODES
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.hashing import Purpose, random_key, random_words
from fastgb.runtime.spans import copy, on_stack
from fastgb.runtime.structs import Array, Doubles, Longs, Struct

SAMPLE_BITS = 16
EDGE_BITS = 15  # for a table's own columns: 64 rows a regular bin or more; values too rare for it are found later
VALUES_A_TASK = 2**17
# Halfway from 0.1 to 0.3 lies 0.2, which the sample may have missed. Where a column has rounding errors, an edge there
# would part that value's forms. This is far enough from the middle to clear them, and too near to matter otherwise.
OFF_CENTRE = 0.5 - 2.0**-10
Grid = Annotated[Array, np.float64, 2]


def sample_rows(n_rows: int, bits: int = SAMPLE_BITS, first: int = 0) -> Array:
    """At most 2**bits rows: the winners of a knockout between neighbours, judged by a hash of their numbers.

    Those before `first` are left out. More rows only ever knock out earlier winners, so batches can be sampled.
    """
    n_levels = max(0, (n_rows - 1).bit_length() - bits)
    rows = np.arange(first >> n_levels, ((n_rows - 1) >> n_levels) + 1)
    for level in range(n_levels, 0, -1):
        rows = 2 * rows + (random_words(rows, random_key(Purpose.EDGES, level)) >> 63).astype(np.int64)
    return rows[(rows >= first) & (rows < n_rows)]


def bins_for_rare_values(n_distinct: Array, max_bins: int, n_columns: int) -> Array:
    """In a very wide table, values too rare for the sample do not each get a bin: histograms would outgrow the data."""
    return np.minimum(np.maximum(2 * n_distinct + 16, 2**22 // n_columns), max_bins)


class Cuts(Struct):
    ordered: Grid  # [column]: sorted values, NaN last
    n_zeros: Longs  # [column]: zeros besides those
    max_bins: Longs
    lows: Doubles  # scratch: the least value of each run of those that differ only by rounding
    highs: Doubles  # scratch: the greatest
    ends: Longs  # scratch: 0, then where each run ends
    edges: Grid
    values: Grid  # [column]: the first of its distinct values
    n_bins: Longs
    n_distinct: Longs  # however little they differ
    commonest: Doubles  # the share of the commonest value, or of NaN


@inline
def _add_runs(values: Doubles, first: int, end: int, n_runs: int, distinct: Doubles, ends: Longs) -> int:
    shift, last = ends[n_runs] + 1 - first, np.nan
    for at in range(first, end):
        n_runs += values[at] != last
        distinct[n_runs - 1], ends[n_runs], last = values[at] + 0.0, at + shift, values[at]  # -0.0 becomes 0.0
    return n_runs


@inline
def _find_runs(values: Doubles, n_zeros: int, distinct: Doubles, ends: Longs) -> int:
    end, middle = len(values), 0
    while end and values[end - 1] != values[end - 1]:
        end -= 1
    while n_zeros and middle < end and values[middle] <= 0:
        middle += 1
    n_runs = _add_runs(values, 0, middle, 0, distinct, ends)
    if n_zeros:
        n_rows = ends[n_runs] + n_zeros
        n_runs += n_runs == 0 or distinct[n_runs - 1] != 0
        distinct[n_runs - 1], ends[n_runs] = 0.0, n_rows
    return _add_runs(values, middle, end, n_runs, distinct, ends)


@inline
def _edge_between(below: float, above: float, share: float) -> float:
    edge = (1 - share) * below + share * above
    return edge if below <= edge < above else below


@kernel
def _cut(cuts: Cuts) -> None:
    lows, highs, ends = cuts.lows, cuts.highs, cuts.ends
    starts = on_stack(int64, MAX_CODES)
    for column in range(len(cuts.ordered)):
        n_distinct = _find_runs(cuts.ordered[column], cuts.n_zeros[column], lows, ends)
        cuts.values[column][0] = np.nan  # in case there are none
        copy(lows, cuts.values[column], min(n_distinct, MAX_CODES))
        n_runs = join_runs(n_distinct, lows, highs, ends)
        longest = 0
        for run in range(n_runs):
            longest = max(longest, ends[run + 1] - ends[run])
        n_edges = share_bins(ends, n_runs, longest, cuts.max_bins[column], starts)
        share = 0.5 if n_runs == n_distinct else OFF_CENTRE
        for edge in range(n_edges):
            cuts.edges[column][edge] = _edge_between(highs[starts[edge] - 1], lows[starts[edge]], share)
        cuts.n_bins[column] = n_edges + 1
        cuts.n_distinct[column] = n_distinct
        n_rows = len(cuts.ordered[column]) + cuts.n_zeros[column]
        cuts.commonest[column] = max(longest, n_rows - ends[n_runs]) / n_rows


def find_cuts(samples: Array, max_bins: int | Array, n_zeros: int | Array = 0) -> Cuts:
    """`samples` has a row for each column, and is sorted in place."""
    samples.sort(axis=1)
    shape = len(samples), MAX_CODES
    cuts = Cuts(
        ordered=np.ascontiguousarray(samples, np.float64),
        n_zeros=np.full(len(samples), n_zeros, np.int64),
        max_bins=np.full(len(samples), max_bins, np.int64),
        lows=np.empty(samples.shape[1] + 1),
        highs=np.empty(samples.shape[1] + 1),
        ends=np.zeros(samples.shape[1] + 2, np.int64),
        commonest=np.empty(len(samples)),
        edges=np.full(shape, np.inf),
        values=np.empty(shape),
        n_bins=np.empty(len(samples), np.int64),
        n_distinct=np.empty(len(samples), np.int64),
    )
    _cut(cuts)
    return cuts
