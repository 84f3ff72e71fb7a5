"""Draw the rows that shape a tree: uniformly, or by the size of their gradients as in CatBoost's MVS.

A draw is a hash of the row's number, so it depends on neither the threads nor where the rows lie.
"""

from typing import Annotated

import numpy as np
from numba import float32, int32

from fastgb.kernels.gradients import Gradients
from fastgb.kernels.partition import RowPartition, block_range, row_numbers
from fastgb.kernels.tree import Tree
from fastgb.runtime.compiler import kernel
from fastgb.runtime.hashing import scramble
from fastgb.runtime.spans import as_span
from fastgb.runtime.structs import Array, Bytes, Struct
from fastgb.runtime.vectors import astype, full, interleave, load, minimum, odds, sqrt, store, to_bits, view

# A gradient's size falls in a bucket by the top bits of its float32: four buckets to a power of two.
BUCKET_SHIFT = 21
N_BUCKETS = 1024


class Draw(Struct):
    """A row is drawn with the chance `base`, or by gradient with min(1, sqrt((slope * gradient)^2 + base^2))."""

    members: Bytes  # a bit for each row that may be drawn
    undrawn: Bytes  # gets a bit for each of those that is not
    counts: Annotated[Array, np.int64, 2]  # [thread][bucket]
    base: float
    slope: float = 0.0
    key: int = 0


@kernel
def count_sizes(gradients: Gradients, tree: Tree, partition: RowPartition, draw: Draw, block: int, thread: int) -> int:
    """Add a block's members to the thread's `draw.counts`. Return the number of rows."""
    bits = as_span(gradients.derivatives[tree.output], int32)
    counts = draw.counts[thread]
    first, end = block_range(partition.block_size, block, len(bits) >> 1)
    for row in range(first, end):
        bucket = bits[2 * row + 1] >> BUCKET_SHIFT & (N_BUCKETS - 1)
        counts[bucket] += draw.members[row >> 3] >> (row & 7) & 1
    return end - first


@kernel
def draw_rows(gradients: Gradients, tree: Tree, partition: RowPartition, draw: Draw, block: int) -> int:
    """Set a block of `partition.members` and `draw.undrawn`. Return the number of rows.

    By gradient, each row's derivatives are also divided by its chance, which keeps sums unbiased.
    """
    derivatives = gradients.derivatives[tree.output]
    base = draw.base
    slope = draw.slope
    key = draw.key
    first, end = block_range(partition.block_size, block, len(derivatives) >> 1)
    for row in range(first, end, 8):
        chance = full(base, float32, 8)
        if slope:
            scaled = odds(load(derivatives, 2 * row, 16)) * slope
            chance = minimum(sqrt(scaled * scaled + chance * chance), 1)
            store(derivatives, 2 * row, load(derivatives, 2 * row, 16) / interleave(chance, chance))
        random_words = scramble(row_numbers(partition, row), key)
        uniform = astype(view(random_words >> 8, int32), float32) * 2**-24
        is_drawn = to_bits(uniform < chance)
        members = draw.members[row >> 3]
        partition.members[row >> 3] = members & is_drawn
        draw.undrawn[row >> 3] = members & ~is_drawn
    return end - first
