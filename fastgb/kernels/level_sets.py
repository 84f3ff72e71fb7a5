"""Split a categorical column into two sets of levels.

The best two sets lie on either side of some point in the order of the levels' gradients over their hessians (Fisher,
1958). So a column group's levels are sorted, in all lanes at once, and then scanned as if they were a number's bins.

Each node has its own order. Those of a symmetric tree must share their splits, so they all use the root's.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba import int32

from fastgb.kernels.bins import LANES
from fastgb.kernels.gains import Terms, real_sums
from fastgb.kernels.histograms import SUMS_PER_CODE, RunningSums
from fastgb.kernels.tree import SET_BYTES
from fastgb.kernels.workspace import Workspace
from fastgb.runtime.compiler import inline, routine
from fastgb.runtime.spans import clear, skip
from fastgb.runtime.structs import Bytes, Ints
from fastgb.runtime.vectors import Vector, load, maximum, minimum, store, view, where

PRIOR_ROWS = 20  # a level is sorted as if it had so many more, of the mean gradient: rare ones then stay in the middle
FEWEST_LEVELS = 4  # of fewer, one is always alone on its side
# A node needs so many rows, and so many more for each level. On real tables, sets in smaller ones fitted the noise.
LEAST_ROWS = 500
LEAST_ROWS_PER_LEVEL = 30

# A column group's levels, as [position][lane], from position 1 on. The low byte of each is its code, and the rest is
# what it was sorted by. Levels that the node lacks come last.
LevelOrder = Ints
_LACKING = 0x7FFFFF00


@inline
def may_split_on_set(work: Workspace, group: int, n_rows: int) -> Vector:
    """For each column of a group: whether a node of so many rows may."""
    return load(work.layout.least_rows_for_set, group * LANES, LANES) <= n_rows


@routine
def _sort(keys: Ints, count: int) -> None:
    """Each lane of [position][lane], by Batcher's merge exchange, which compares the same positions for any keys."""
    top_bit = 1
    while 2 * top_bit < count:
        top_bit *= 2
    bit = top_bit
    while bit:
        merging, wanted, distance = top_bit, 0, bit
        while distance:
            for first in range(wanted, count - distance, 2 * bit):
                for position in range(first, min(first + bit, count - distance)):
                    one = load(keys, position * LANES, LANES)
                    other = load(keys, (position + distance) * LANES, LANES)
                    store(keys, position * LANES, minimum(one, other))
                    store(keys, (position + distance) * LANES, maximum(one, other))
            merging, wanted, distance = merging >> 1, bit, merging - bit
        bit >>= 1


@functools.cache
def level_sorter(width: int) -> Callable[..., None]:
    """`sort_levels` for histograms of this width."""
    as_reals = real_sums(width)

    def sort_levels(sums: RunningSums, size: int, n_rows: int, terms: Terms, out: LevelOrder) -> None:
        """Write the order of a column group's levels in one node."""
        all_hessians, all_gradients = as_reals(terms.hessian, terms.gradient, terms.count_bits)
        mean = all_gradients / all_hessians
        prior = all_hessians * (PRIOR_ROWS / n_rows)
        for code in range(1, size // LANES):
            at = code * SUMS_PER_CODE
            hessians = load(sums, at, LANES) - load(sums, at - SUMS_PER_CODE, LANES)
            gradients = load(sums, at + LANES, LANES) - load(sums, at - LANES, LANES)
            hessian, gradient = as_reals(hessians, gradients, terms.count_bits)
            bits = view((gradient - mean * hessian) / (hessian + prior), int32)
            rising = bits ^ (bits >> 31 & 0x7FFFFFFF)  # as an integer, it rises with the real
            store(out, code * LANES, where((hessians | gradients) == 0, _LACKING, rising & -256) | code)
        _sort(skip(out, LANES), size // LANES - 1)

    return inline(sort_levels)


@routine
def sum_in_order(group: Any, sums: RunningSums, order: LevelOrder, out: RunningSums) -> None:
    """Write a column group's running sums over the positions of an order."""
    clear(out, 2 * group.size)
    for lane in range(group.n_columns):
        own = skip(sums, lane)
        hessian = gradient = 0
        for position in range(1, group.size // LANES):
            at = (order[position * LANES + lane] & 255) * SUMS_PER_CODE
            hessian += own[at] - own[at - SUMS_PER_CODE]
            gradient += own[at + LANES] - own[at - LANES]
            out[position * SUMS_PER_CODE + lane] = hessian
            out[position * SUMS_PER_CODE + LANES + lane] = gradient


@inline
def write_set(order: LevelOrder, size: int, lane: int, last_left: int, out: Bytes) -> None:
    """Set a bit for each code that goes left, if the levels up to the position `last_left` do.

    A level that the node lacks counts as one of the mean gradient, and goes the way of the level nearest to that. So
    does the code 0, which stands for the levels that training lacked.
    """
    is_mean_left = order[last_left * LANES + lane] + order[(last_left + 1) * LANES + lane] > 0
    for byte in range(SET_BYTES):
        out[byte] = 255 if is_mean_left else 0
    for position in range(1, size // LANES):
        level = order[position * LANES + lane]
        if level < _LACKING and (position <= last_left) != is_mean_left:
            out[(level & 255) >> 3] ^= 1 << (level & 7)
