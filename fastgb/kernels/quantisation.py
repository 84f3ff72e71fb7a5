"""Round the rows' hessians and gradients to integers, at random, as LightGBM's quantised training does.

Rounding up with a chance equal to the fraction keeps sums unbiased. The noise depends on the row and the tree alone, so
a row is quantised alike in every node, and subtracting histograms is exact. Nothing is stored for the whole table: a
node's rows are quantised on their way into its histogram.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba import float32, float64, int32, int64, uint16, uint32

from fastgb.kernels.gradients import Gradients
from fastgb.kernels.partition import BlockRows, are_consecutive, row_numbers, rows_of
from fastgb.kernels.tree import Tree
from fastgb.kernels.workspace import WIDE, Workspace
from fastgb.runtime.arithmetic import to_int64
from fastgb.runtime.compiler import Kernel, inline, routine
from fastgb.runtime.hashing import scramble
from fastgb.runtime.spans import as_span, prefetch, skip
from fastgb.runtime.structs import Longs
from fastgb.runtime.vectors import (
    Vector,
    astype,
    floor,
    full,
    interleave,
    like,
    load,
    store,
    store_first,
    view,
    with_lane,
)

_TOP_OF_128 = 0x4300  # the high half of the float32 128.0, whose low half then counts in units of 2**-16


@inline
def _load_eight(derivatives: Longs, rows: BlockRows, position: int) -> Vector:
    """Eight rows' derivatives, a word each. Lanes past the end of a node's rows hold other rows'."""
    words = full(0, int64, 8)
    for lane in range(8):
        words = with_lane(words, lane, derivatives[rows[position + lane]])
    return words


@inline
def _uniform(random_words: Vector, least: Vector) -> Vector:
    """Two float32 from each random word, between `least` and one more."""
    halves = view(random_words, uint16)
    return view(interleave(halves, like(halves, _TOP_OF_128)), float32) - (like(least, 128) - least)


@functools.cache
def quantise_rows(width: int) -> Callable[..., int]:
    """The function that quantises for histograms of this width."""
    is_wide = width == WIDE
    real = float64 if is_wide else float32

    def quantise_rows(
        gradients: Gradients, tree: Tree, work: Workspace, block: int, node: int, out: Any, is_shared: bool
    ) -> int:
        """Write a node's rows in a block to `out[0]`, and their derivatives, [row][word], to `out[1]`.

        Return their number. If other threads write right behind them, `is_shared` keeps vectors from reaching past.
        """
        out_rows, out_quantised = out
        scales = work.scales
        key = scales.key
        first_row = block * work.block_size
        derivatives = skip(as_span(gradients.derivatives[tree.output], int64), first_row)
        rows, count = rows_of(work.partition, block, node)
        is_consecutive = are_consecutive(rows, count)
        # In these vectors the even lanes are for hessians, and the odd ones for gradients.
        factors = interleave(full(scales.hessian, real, 8), full(scales.gradient, real, 8))
        bonus = interleave(full(scales.hessian_bonus, float32, 8), full(0, float32, 8))
        count_bits = interleave(full(scales.count_bits, int64, 8), full(0, int64, 8))
        one_row = interleave(full(1, int64, 8), full(0, int64, 8))

        for position in range(0, count, 8):
            eight_rows = astype(load(rows, position, 8), uint32) + first_row
            may_store_all = position + 8 <= count or not is_shared
            if may_store_all:
                store(out_rows, position, eight_rows)
            else:
                store_first(out_rows, position, eight_rows, count - position)

            noise = astype(_uniform(scramble(row_numbers(work.partition, eight_rows), key), bonus), real)
            if is_consecutive and position + 8 <= count:
                words = load(derivatives, rows[position], 8)
            else:
                words = _load_eight(derivatives, rows, position)
            rounded = floor(astype(view(words, float32), real) * factors + noise)
            quantised = (to_int64(rounded) << count_bits) + one_row if is_wide else view(astype(rounded, int32), int64)
            if may_store_all:
                store(out_quantised, position * width, quantised)
            else:
                store_first(out_quantised, position * width, quantised, (count - position) * width)
        return count

    return routine(quantise_rows)


@functools.cache
def gather(width: int) -> Kernel:
    """The kernel that readies the small nodes' rows for histograms of this width."""
    quantise = quantise_rows(width)

    def gather(gradients: Gradients, tree: Tree, work: Workspace, block: int) -> int:
        """Quantise a block's rows of each build that is not swept, into `work.gathered_*`. Return their number."""
        derivatives = as_span(gradients.derivatives[tree.output], int64)
        next_to_prefetch = (block + 1) * work.block_size
        n_rows = 0
        for build in range(work.n_builds):
            offset = work.gather_offsets[block][build]
            count = work.gather_offsets[block + 1][build] - offset
            if not count:
                continue
            if work.partition.prefetch_distance:
                for _ in range(count >> 1):
                    prefetch(derivatives, next_to_prefetch)
                    next_to_prefetch += 8
            out = skip(work.gathered_rows, offset), skip(work.gathered_quantised, offset * width)
            n_rows += quantise(gradients, tree, work, block, work.builds[build].built, out, True)
        return n_rows

    return Kernel(gather)
