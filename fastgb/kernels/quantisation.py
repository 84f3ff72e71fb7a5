"""Round the rows' hessians and gradients to integers, at random, as LightGBM's quantised training does.

Rounding up with a chance equal to the fraction keeps sums unbiased. It is done once a tree, so a row is the same in
every node, and subtracting histograms is exact.
"""

import functools

from numba import float32, float64, int32, int64, uint16

from fastgb.kernels.gradients import Gradients
from fastgb.kernels.partition import block_range, row_numbers
from fastgb.kernels.tree import Tree
from fastgb.kernels.workspace import WIDE, Workspace
from fastgb.runtime.arithmetic import to_int64
from fastgb.runtime.compiler import Kernel, inline
from fastgb.runtime.hashing import scramble
from fastgb.runtime.vectors import Vector, astype, floor, full, interleave, like, load, store, view

_TOP_OF_128 = 0x4300  # the high half of the float32 128.0, whose low half then counts in units of 2**-16


@inline
def _uniform(random_words: Vector, least: Vector) -> Vector:
    """Two float32 from each random word, between `least` and one more."""
    halves = view(random_words, uint16)
    return view(interleave(halves, like(halves, _TOP_OF_128)), float32) - (like(least, 128) - least)


@functools.cache
def quantise(width: int) -> Kernel:
    """The kernel that quantises for histograms of this width."""
    is_wide = width == WIDE
    real = float64 if is_wide else float32

    def quantise(gradients: Gradients, tree: Tree, work: Workspace, block: int) -> int:
        """Set a block of `work.quantised`. Return the number of rows."""
        scales = work.scales
        key = scales.key
        derivatives = gradients.derivatives[tree.output]
        out = work.quantised
        # In these vectors the even lanes are for hessians, and the odd ones for gradients.
        factors = interleave(full(scales.hessian, real, 8), full(scales.gradient, real, 8))
        bonus = interleave(full(scales.hessian_bonus, float32, 8), full(0, float32, 8))
        count_bits = interleave(full(scales.count_bits, int64, 8), full(0, int64, 8))
        one_row = interleave(full(1, int64, 8), full(0, int64, 8))
        first, end = block_range(work.partition.block_size, block, len(derivatives) >> 1)
        for row in range(first, end, 8):
            random_words = scramble(row_numbers(work.partition, row), key)
            noise = astype(_uniform(random_words, bonus), real)
            rounded = floor(astype(load(derivatives, 2 * row, 16), real) * factors + noise)
            if is_wide:
                store(out, 2 * row, (to_int64(rounded) << count_bits) + one_row)
            else:
                store(out, row, view(astype(rounded, int32), int64))
        return end - first

    return Kernel(quantise)
