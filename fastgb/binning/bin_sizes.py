"""Share a column's bins out among its rows: small bins in the tails, and equal counts between them.

`edges.py` calls `share_bins` for each column. No edge may part ties, so the sorted rows come as distinct values:
value k has the rows from `ends[k]` up to `ends[k + 1]`. A bin is given by the number of the value that it starts at.
"""

from numba import int64

from fastgb.kernels.bins import MAX_CODES
from fastgb.runtime.compiler import inline, routine
from fastgb.runtime.integers import ceil_div
from fastgb.runtime.spans import on_stack, skip
from fastgb.runtime.structs import Longs

# A tail's bin holds up to this share of the rows beyond it, so a threshold is missed by at most half that share.
# Less would find it more exactly, and take more bins from the middle: each tail takes about 35 in a large table.
TAIL_GROWTH = 0.2
FEWEST_BINS_FOR_TAILS = 128  # with fewer, the middle cannot spare those


@routine
def _regular_size(ends: Longs, n_values: int, most_ties: int, max_bins: int) -> tuple[float, int, int]:
    """The rows of a regular bin, and the rows and bins that are left for such bins.

    A value that could fill a regular bin has one to itself, which changes the size for the rest, so this repeats
    until it settles. The size is 0 if there is a bin for every value.
    """
    n_rows = ends[n_values] - ends[0]
    rows_left, bins_left = n_rows, max_bins
    regular = 0.0
    while regular != rows_left / bins_left and n_values > max_bins:
        regular = rows_left / bins_left
        rows_left, bins_left = n_rows, max_bins
        if most_ties < regular:
            break
        for value in range(n_values):
            n_ties = ends[value + 1] - ends[value]
            if n_ties >= regular and bins_left > 1:
                rows_left -= n_ties
                bins_left -= 1
        if bins_left == 1:
            break
    return regular, rows_left, bins_left


@inline
def _value_completing(ends: Longs, first: int, n_values: int, n_rows: int) -> int:
    """The value that completes `n_rows` rows from value `first` on. If ties are few, the first guess is close."""
    end = min(first + n_rows, n_values)
    while ends[end - 1] >= ends[first] + n_rows:
        end -= 1
    return end - 1


@inline
def _cut_equally(ends: Longs, first: int, end: int, most_ties: int, max_bins: int, starts: Longs) -> int:
    """Cut the values from `first` up to `end` into bins of equal counts. Return the number of edges."""
    regular, rows_left, bins_left = _regular_size(skip(ends, first), end - first, most_ties, max_bins)
    n_edges = 0
    filled = 0  # rows in the open bin
    value = first - 1
    while value < end - 2 and n_edges < max_bins - 1:
        value += 1
        if most_ties < regular:  # no value has a bin to itself, so skip to the one that fills the open bin
            last = _value_completing(ends, value, end, ceil_div(rows_left, bins_left))
            if last == end - 1:
                break
            filled = ends[last] - ends[value]
            value = last
        n_ties = ends[value + 1] - ends[value]
        if n_ties < regular:
            filled += n_ties
            n_next_ties = ends[value + 2] - ends[value + 1]
            if filled * bins_left < rows_left and n_next_ties < regular:
                continue  # the bin has room, and the next value needs none of its own
            if bins_left <= 1 and filled < rows_left:
                continue  # the last regular bin takes all that is left
            rows_left -= filled
            bins_left -= 1
            filled = 0
        starts[n_edges] = value + 1
        n_edges += 1
    return n_edges


@routine
def _cut_tail(ends: Longs, tip: int, direction: int, regular: float, most_edges: int, starts: Longs) -> int:
    """Walk in from `ends[tip]`, by 1 or -1, with bins that grow to the regular size. Return the number of edges."""
    value = tip
    for n_edges in range(most_edges):
        size = TAIL_GROWTH * abs(ends[value] - ends[tip])
        if size >= regular:
            return n_edges
        outer_row = ends[value]
        value += direction
        while abs(ends[value + direction] - outer_row) <= size:
            value += direction
        starts[n_edges] = value
    return most_edges


@inline
def share_bins(ends: Longs, n_values: int, most_ties: int, max_bins: int, starts: Longs) -> int:
    """Write to `starts[edge]` the value after each edge, and count the edges. No value has over `most_ties` rows."""
    high_starts = on_stack(int64, MAX_CODES)  # from the top down
    n_low = n_high = 0
    first, end = 0, n_values
    if n_values > max_bins >= FEWEST_BINS_FOR_TAILS:
        # A tail covers the rows of only a few regular bins, so the two never meet.
        regular = _regular_size(ends, n_values, most_ties, max_bins)[0]
        n_low = _cut_tail(ends, 0, 1, regular, max_bins // 4, starts)
        n_high = _cut_tail(ends, n_values, -1, regular, max_bins // 4, high_starts)
        first, end = starts[n_low - 1], high_starts[n_high - 1]
    n_middle = _cut_equally(ends, first, end, most_ties, max_bins - n_low - n_high, skip(starts, n_low))
    for edge in range(n_high):
        starts[n_low + n_middle + edge] = high_starts[n_high - 1 - edge]
    return n_low + n_middle + n_high
