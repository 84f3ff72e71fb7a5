"""Where to cut a column: between all its values if they are few, and otherwise at quantiles.

`sample_rows` picks the rows that edges come from. `find_cuts` sorts their values, counts the ties, joins values that
differ only by rounding (`near_equal.py`), and shares out the bins (`bin_sizes.py`).
"""

from typing import Annotated

import numpy as np
from numba import int64

from fastgb.binning.bin_sizes import share_bins
from fastgb.binning.near_equal import join_near_equal
from fastgb.kernels.bins import MAX_CODES
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.hashing import Purpose, random_key, random_words
from fastgb.runtime.spans import copy, on_stack
from fastgb.runtime.structs import Array, Doubles, Longs, Struct

# A sample has at most 2**bits rows. A larger one gives truer quantiles, and takes longer to sort.
SAMPLE_BITS = 16
EDGE_BITS = 15  # for a table's own columns: 64 rows a regular bin or more; values too rare for it are found later
VALUES_A_TASK = 2**17  # more would spend less on calls from Python, and hold more in memory at once
# Halfway from 0.1 to 0.3 lies 0.2, which the sample may have missed. Where a column has rounding errors, an edge there
# would part that value's forms. This is far enough from the middle to clear them, and too near to matter otherwise.
OFF_CENTRE = 0.5 - 2.0**-10


def sample_rows(n_rows: int, bits: int = SAMPLE_BITS, first: int = 0) -> Array:
    """At most 2**bits rising row numbers: the winners of a knockout between neighbours, judged by a hash.

    Those before `first` are left out. More rows only ever knock out earlier winners, so batches can be sampled.
    """
    n_halvings = max(0, (n_rows - 1).bit_length() - bits)
    rows = np.arange(first >> n_halvings, ((n_rows - 1) >> n_halvings) + 1)
    for halving in range(n_halvings, 0, -1):  # each range of rows narrows to one of its halves
        top_bits = random_words(rows, random_key(Purpose.EDGES, halving)) >> 63
        rows = 2 * rows + top_bits.astype(np.int64)
    return rows[(rows >= first) & (rows < n_rows)]


class Cuts(Struct):
    # Given
    ordered: Annotated[Array, np.float64, 2]  # [column][row]: sorted, NaN last
    n_zeros: Longs  # [column]: zeros besides those
    max_bins: Longs  # [column]
    # Scratch for one column, as `join_near_equal` describes it
    lows: Doubles
    highs: Doubles
    ends: Longs
    # Found
    edges: Annotated[Array, np.float64, 2]  # [column][edge], padded with infinity to MAX_CODES
    n_bins: Longs  # [column]
    distinct: Annotated[Array, np.float64, 2]  # [column][value]: its lowest distinct values, up to MAX_CODES
    n_distinct: Longs  # [column], however little they differ
    commonest_share: Doubles  # [column]: of the rows that have its commonest value, which may be NaN


@inline
def _add_distinct(values: Doubles, first: int, end: int, n_distinct: int, distinct: Doubles, ends: Longs) -> int:
    """Append the distinct ones of the sorted `values[first:end]`, and return how many there are now."""
    place_to_end = ends[n_distinct] + 1 - first
    previous = np.nan
    for place in range(first, end):
        value = values[place]
        n_distinct += value != previous  # no branch, since ties come at random
        distinct[n_distinct - 1] = value + 0.0  # -0.0 becomes 0.0
        ends[n_distinct] = place + place_to_end
        previous = value
    return n_distinct


@inline
def _find_distinct(values: Doubles, n_zeros: int, distinct: Doubles, ends: Longs) -> int:
    """Write the distinct ones of the sorted `values` and of `n_zeros` more zeros, and return how many there are.

    Value k has the rows from `ends[k]` up to `ends[k + 1]`. NaN is left out.
    """
    end = len(values)
    while end and values[end - 1] != values[end - 1]:  # NaN
        end -= 1
    middle = 0  # where the further zeros belong
    while n_zeros and middle < end and values[middle] <= 0:
        middle += 1
    n_distinct = _add_distinct(values, 0, middle, 0, distinct, ends)
    if n_zeros:
        n_rows = ends[n_distinct] + n_zeros
        if n_distinct == 0 or distinct[n_distinct - 1] != 0:
            n_distinct += 1
        distinct[n_distinct - 1] = 0.0
        ends[n_distinct] = n_rows
    return _add_distinct(values, middle, end, n_distinct, distinct, ends)


@inline
def _edge_between(below: float, above: float, share: float) -> float:
    edge = (1 - share) * below + share * above
    return edge if below <= edge < above else below  # infinities and adjacent floats have nothing between them


@kernel
def _cut(cuts: Cuts) -> None:
    """Fill in the found fields of `cuts` from the given ones, column by column."""
    lows, highs, ends = cuts.lows, cuts.highs, cuts.ends
    starts = on_stack(int64, MAX_CODES)
    for column in range(len(cuts.ordered)):
        n_distinct = _find_distinct(cuts.ordered[column], cuts.n_zeros[column], lows, ends)
        cuts.n_distinct[column] = n_distinct
        cuts.distinct[column][0] = np.nan  # in case there are none
        copy(lows, cuts.distinct[column], min(n_distinct, MAX_CODES))

        n_values = join_near_equal(n_distinct, lows, highs, ends)
        most_ties = 0
        for value in range(n_values):
            most_ties = max(most_ties, ends[value + 1] - ends[value])
        n_rows = len(cuts.ordered[column]) + cuts.n_zeros[column]
        n_missing = n_rows - ends[n_values]
        cuts.commonest_share[column] = max(most_ties, n_missing) / n_rows

        n_edges = share_bins(ends, n_values, most_ties, cuts.max_bins[column], starts)
        share = 0.5 if n_values == n_distinct else OFF_CENTRE
        for edge in range(n_edges):
            cuts.edges[column][edge] = _edge_between(highs[starts[edge] - 1], lows[starts[edge]], share)
        cuts.n_bins[column] = n_edges + 1


def find_cuts(samples: Array, max_bins: int | Array, n_zeros: int | Array = 0) -> Cuts:
    """Sort `samples[column][row]` in place, and cut it. The others are as in `Cuts`, or one number for all columns."""
    samples.sort(axis=1)
    n_columns, n_rows = samples.shape
    most_distinct = n_rows + 1  # with the further zeros
    cuts = Cuts(
        ordered=np.ascontiguousarray(samples, np.float64),
        n_zeros=np.full(n_columns, n_zeros, np.int64),
        max_bins=np.full(n_columns, max_bins, np.int64),
        lows=np.empty(most_distinct),
        highs=np.empty(most_distinct),
        ends=np.zeros(most_distinct + 1, np.int64),
        edges=np.full((n_columns, MAX_CODES), np.inf),
        n_bins=np.empty(n_columns, np.int64),
        distinct=np.empty((n_columns, MAX_CODES)),
        n_distinct=np.empty(n_columns, np.int64),
        commonest_share=np.empty(n_columns),
    )
    _cut(cuts)
    return cuts
