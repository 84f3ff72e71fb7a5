"""Share a column's bins out among its rows: small bins in the tails, and equal counts between them.

A *run* is the sorted rows of one value, which no edge may part. `ends` holds 0, then the rows up to each run's end.
A bin is given by the run that it starts at.
"""

from numba import int64

from fastgb.kernels.bins import MAX_CODES
from fastgb.runtime.compiler import inline, routine
from fastgb.runtime.spans import on_stack, skip
from fastgb.runtime.structs import Longs

# A tail's bin holds up to this share of the rows beyond it, so a threshold is missed by at most half that share.
# Less would find it more exactly, and take more bins from the middle: each tail takes about 35 in a large table.
TAIL_GROWTH = 0.2
FEWEST_BINS_FOR_TAILS = 128  # with fewer, the middle cannot spare those


@routine
def _regular_size(ends: Longs, n_runs: int, longest: int, max_bins: int) -> tuple[float, int, int]:
    """A run that could fill a bin has one to itself. Return that length, and the rows and bins that remain."""
    n_rows = ends[n_runs] - ends[0]
    rows_left, bins_left = n_rows, max_bins
    regular = 0.0
    while regular != rows_left / bins_left and n_runs > max_bins:
        regular = rows_left / bins_left
        rows_left, bins_left = n_rows, max_bins
        if longest < regular:
            break
        for run in range(n_runs):
            length = ends[run + 1] - ends[run]
            if length >= regular and bins_left > 1:
                rows_left -= length
                bins_left -= 1
        if bins_left == 1:
            break
    return regular, rows_left, bins_left


@inline
def _leap(ends: Longs, run: int, n_runs: int, n_rows: int) -> int:
    """The run that completes `n_rows` rows from `run` on. If values seldom repeat, the first guess is close."""
    end = min(run + n_rows, n_runs)
    while ends[end - 1] >= ends[run] + n_rows:
        end -= 1
    return end - 1


@inline
def _cut_equally(ends: Longs, first: int, end: int, longest: int, max_bins: int, starts: Longs) -> int:
    """Cut the runs from `first` up to `end` into bins of equal counts. Return the number of edges."""
    regular, rows_left, bins_left = _regular_size(skip(ends, first), end - first, longest, max_bins)
    n_edges = 0
    filled = 0
    run = first - 1
    while run < end - 2 and n_edges < max_bins - 1:
        run += 1
        if longest < regular:  # then only a full bin ends
            last = _leap(ends, run, end, -(-rows_left // bins_left))
            if last == end - 1:
                break
            filled = ends[last] - ends[run]
            run = last
        length = ends[run + 1] - ends[run]
        if length < regular:
            filled += length
            has_room = filled * bins_left < rows_left and ends[run + 2] - ends[run + 1] < regular
            if has_room or (bins_left <= 1 and filled < rows_left):
                continue
            rows_left -= filled
            bins_left -= 1
            filled = 0
        starts[n_edges] = run + 1
        n_edges += 1
    return n_edges


@routine
def _cut_tail(ends: Longs, tip: int, step: int, regular: float, most_edges: int, starts: Longs) -> int:
    """Walk in from `ends[tip]` with bins that grow to the regular size. Return the number of edges."""
    run = tip
    for n_edges in range(most_edges):
        size = TAIL_GROWTH * abs(ends[run] - ends[tip])
        if size >= regular:
            return n_edges
        outer = ends[run]
        run += step
        while abs(ends[run + step] - outer) <= size:
            run += step
        starts[n_edges] = run
    return most_edges


@inline
def share_bins(ends: Longs, n_runs: int, longest: int, max_bins: int, starts: Longs) -> int:
    """Write the run that starts each bin but the first, and return how many. No run is longer than `longest`."""
    high_starts = on_stack(int64, MAX_CODES)  # from the top down
    n_low, n_high = 0, 0
    first, end = 0, n_runs
    if n_runs > max_bins >= FEWEST_BINS_FOR_TAILS:
        # A tail spans the rows of only a few regular bins, so the two never meet.
        regular = _regular_size(ends, n_runs, longest, max_bins)[0]
        n_low = _cut_tail(ends, 0, 1, regular, max_bins // 4, starts)
        n_high = _cut_tail(ends, n_runs, -1, regular, max_bins // 4, high_starts)
        first, end = starts[n_low - 1], high_starts[n_high - 1]
    n_edges = n_low + _cut_equally(ends, first, end, longest, max_bins - n_low - n_high, skip(starts, n_low))
    for edge in range(n_high):
        starts[n_edges + edge] = high_starts[n_high - 1 - edge]
    return n_edges + n_high
