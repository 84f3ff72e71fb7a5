"""Each leaf's weighted quantile of residuals, which is its step under the quantile and absolute losses.

It is a radix selection. A residual becomes a 32-bit key in the same order. Each of four passes counts, in every leaf,
the next byte of the keys that match what has been found so far, and picks the byte in which the quantile lies. Only
integer counts are shared, so the result depends on neither the threads nor where the rows lie.
"""

from typing import Annotated

import numpy as np
from numba import float32, int32

from fastgb.kernels.gradients import Gradients
from fastgb.kernels.leaves import Leaves, fixed_weight
from fastgb.kernels.partition import RowPartition, rows_of
from fastgb.kernels.tree import Tree
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.spans import skip
from fastgb.runtime.structs import Array, Doubles, Longs, Struct
from fastgb.runtime.vectors import full, view

KEY_BYTES = 4
_JUST_UNDER_ONE = 1 - 1e-15  # a quantile that falls exactly between two rows takes the lower one


class QuantileSearch(Struct):
    """The state of the selection, for all leaves at once."""

    labels: Doubles  # [row]
    scores: Annotated[Array, np.float64, 2]  # [output][row]
    alphas: Doubles  # [output]: the share of the weight that lies below its quantile
    residual_unit: float  # brings residuals into the range of float32
    keys: Annotated[Array, np.int32, 2]  # [block][position]: drawn rows from the start, undrawn ones from the end
    counts: Annotated[Array, np.int64, 3]  # [thread][leaf][value of the byte]; zero between passes
    prefixes: Longs  # [leaf]: the bytes found so far
    weight_to_pass: Longs  # [leaf]: of the rows with that prefix, so much lies below the quantile
    byte: int = 0  # which one this pass finds, from the top


@inline
def _reflect(word: int) -> int:
    """Between a float32's bits and an integer in the same order."""
    return word ^ (word >> 31 & 0x7FFFFFFF)


@kernel
def count_residuals(
    gradients: Gradients, tree: Tree, partition: RowPartition, search: QuantileSearch, block: int, thread: int
) -> int:
    """Add a block's rows to the thread's `search.counts`, and return their number. The first pass makes their keys."""
    first_row = block * partition.block_size
    scores = search.scores[tree.output]
    weights = gradients.weights
    factor = 1 / search.residual_unit
    shift = 24 - 8 * search.byte
    for leaf in range(tree.n_leaves):
        rows, count = rows_of(partition, block, tree.leaves[leaf])
        start = partition.ranges[block][tree.leaves[leaf]].start
        keys = skip(search.keys[block], partition.block_size - start - count if partition.is_undrawn else start)
        prefix = search.prefixes[leaf]
        if search.byte == 0:
            prefix = 0
            for position in range(count):
                row = first_row + rows[position]
                residual = (search.labels[row] - scores[row]) * factor
                keys[position] = _reflect(view(full(residual, float32, 1), int32)[0])
        counts = search.counts[thread][leaf]
        for position in range(count):
            top_bytes = (keys[position] + 2**31) >> shift
            if top_bytes >> 8 == prefix:
                counts[top_bytes & 255] += fixed_weight(weights, first_row + rows[position]) if len(weights) else 1
    return partition.ranges[block][0].count


@kernel
def pick_byte(tree: Tree, search: QuantileSearch, leaves: Leaves, leaf: int) -> None:
    """Lengthen a leaf's prefix by a byte, and clear its counts. After the last byte, set its `quantile_steps`."""
    counts = search.counts[0][leaf]
    total = 0
    for value in range(256):
        for thread in range(1, len(search.counts)):
            counts[value] += search.counts[thread][leaf][value]
            search.counts[thread][leaf][value] = 0
        total += counts[value]
    if search.byte == 0:
        search.prefixes[leaf] = 0
        search.weight_to_pass[leaf] = min(total - 1, int(total * search.alphas[tree.output] * _JUST_UNDER_ONE))
    picked = -1
    for value in range(256):
        if picked < 0 and counts[value] > search.weight_to_pass[leaf]:
            picked = value
        if picked < 0:
            search.weight_to_pass[leaf] -= counts[value]
        counts[value] = 0
    search.prefixes[leaf] = search.prefixes[leaf] << 8 | picked
    if search.byte == KEY_BYTES - 1:
        bits = full(_reflect(search.prefixes[leaf] - 2**31), int32, 1)
        leaves.quantile_steps[leaf] = view(bits, float32)[0] * search.residual_unit


@kernel
def next_byte(search: QuantileSearch) -> None:
    """End a pass. After the last, the search is ready for the next tree."""
    search.byte = (search.byte + 1) % KEY_BYTES
