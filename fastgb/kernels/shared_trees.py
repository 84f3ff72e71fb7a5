"""What a shared tree does for every output: project the derivatives, sum them in each leaf, and update the scores.

With many outputs these passes outweigh the search for splits. So they go through the rows in order and look up each
row's leaf, where `leaves.py` goes leaf by leaf: that has no branch to mispredict, and reads memory as it lies.
"""

from typing import Annotated

import numpy as np
from numba import float32, float64, int32, int64

from fastgb.kernels.gradients import Gradients
from fastgb.kernels.leaves import Leaves, RowLeaves, Scores, newton_step
from fastgb.kernels.partition import RowPartition, block_range
from fastgb.kernels.tree import Tree
from fastgb.runtime.arithmetic import to_int64
from fastgb.runtime.compiler import kernel
from fastgb.runtime.spans import as_span, clear, on_stack, skip
from fastgb.runtime.structs import Array, Bytes, Floats, Struct
from fastgb.runtime.vectors import astype, full, interleave, load, maximum, store, to_mask, view, where, with_lane

OUTPUTS_AT_ONCE = 4  # a *quartet*, whose sums in a leaf fill a cache line
SUMS_AT_ONCE = 2 * OUTPUTS_AT_ONCE  # a hessian's and a gradient's for each
PEAK_LANES = 16


class Projection(Struct):
    direction: Floats  # [output]: of length 1
    members: Bytes  # a bit for each row
    peaks: Annotated[Array, np.int32, 2]  # [block][lane]: float32 bits; hessians in even lanes, gradients in odd


class LeafVectors(Struct):
    """Each array ends with a spare leaf, for the rows that are not members. Its values stay 0."""

    sums: Annotated[Array, np.int64, 3]  # [thread][quartet][leaf][output][hessian, gradient]; zero between trees
    values: Annotated[Array, np.float64, 2]  # [output][leaf]
    hessian_scale: float = 0.0  # of the present tree's `sums`
    gradient_scale: float = 0.0


@kernel
def project(gradients: Gradients, partition: RowPartition, projection: Projection, block: int) -> int:
    """Fill a block of the last row of `derivatives` with those along the direction, and set the block's peaks."""
    n_outputs = len(projection.direction)
    out = gradients.derivatives[n_outputs]
    first, end = block_range(partition.block_size, block, len(out) >> 1)
    clear(skip(out, 2 * first), 2 * (end - first))
    peaks = full(0, int32, PEAK_LANES)
    all_shares = full(0, float32, 8)
    for output in range(n_outputs):
        derivatives = gradients.derivatives[output]
        part = full(projection.direction[output], float32, 8)
        all_shares += part * part
        factors = interleave(part * part, part)
        for row in range(first, end, 8):
            own = load(derivatives, 2 * row, 16)
            store(out, 2 * row, load(out, 2 * row, 16) + own * factors)
            sizes = abs(own)
            members = projection.members[row >> 3]
            if members != 255:
                sizes = view(where(to_mask(members, 8), view(sizes, int64), 0), float32)
            peaks = maximum(peaks, view(sizes, int32))
    store(projection.peaks[block], 0, peaks)

    # The shares add up to 1 only roughly. Hessians of 1 must stay exactly 1, since they count rows.
    divisors = interleave(all_shares, full(1, float32, 8))
    for row in range(first, end, 8):
        store(out, 2 * row, load(out, 2 * row, 16) / divisors)
    return (end - first) * n_outputs


@kernel
def sum_vectors(gradients: Gradients, row_leaves: RowLeaves, out: LeafVectors, block: int, thread: int) -> int:
    """Add every output's weighted derivatives in a block to the thread's `out.sums`."""
    n_outputs = len(out.values)
    weights = gradients.weights
    scales = interleave(
        full(out.hessian_scale, float64, OUTPUTS_AT_ONCE), full(out.gradient_scale, float64, OUTPUTS_AT_ONCE)
    )
    first, end = block_range(row_leaves.block_size, block, len(row_leaves.of_row))
    for quartet in range(len(out.sums[thread])):
        sums = out.sums[thread][quartet]
        for row in range(first, end):
            words = full(0, int64, OUTPUTS_AT_ONCE)
            for lane in range(OUTPUTS_AT_ONCE):
                output = min(OUTPUTS_AT_ONCE * quartet + lane, n_outputs - 1)  # the last one fills spare lanes
                words = with_lane(words, lane, as_span(gradients.derivatives[output], int64)[row])
            scaled = astype(view(words, float32), float64) * scales
            if len(weights):
                scaled = scaled * weights[row]
            at = SUMS_AT_ONCE * row_leaves.of_row[row]
            store(sums, at, load(sums, at, SUMS_AT_ONCE) + to_int64(scaled))
    return (end - first) * n_outputs


@kernel
def set_vectors(tree: Tree, leaves: Leaves, vectors: LeafVectors, quartet: int) -> None:
    """Set the values of a quartet's outputs to their Newton steps times the learning rate, and clear their sums."""
    first_output = OUTPUTS_AT_ONCE * quartet
    hessian_unit = 1 / vectors.hessian_scale
    gradient_unit = 1 / vectors.gradient_scale
    merged = on_stack(int64, SUMS_AT_ONCE)
    for leaf in range(tree.n_leaves):
        clear(merged, SUMS_AT_ONCE)
        for thread in range(len(vectors.sums)):
            sums = skip(vectors.sums[thread][quartet], SUMS_AT_ONCE * leaf)
            store(merged, 0, load(merged, 0, SUMS_AT_ONCE) + load(sums, 0, SUMS_AT_ONCE))
            clear(sums, SUMS_AT_ONCE)
        for lane in range(min(OUTPUTS_AT_ONCE, len(vectors.values) - first_output)):
            step = newton_step(merged[2 * lane + 1] * gradient_unit, merged[2 * lane] * hessian_unit, leaves.l2, leaves)
            vectors.values[first_output + lane][leaf] = leaves.learning_rate * step


@kernel
def rewind_output(tree: Tree) -> None:
    """Have the search for quantiles begin with the first output."""
    tree.output = 0


@kernel
def keep_quantiles(tree: Tree, leaves: Leaves, vectors: LeafVectors) -> None:
    """Set the values of `tree.output` from the quantiles that were just found, and move on to the next output."""
    for leaf in range(tree.n_leaves):
        vectors.values[tree.output][leaf] = leaves.learning_rate * leaves.quantile_steps[leaf]
    tree.output += 1


@kernel
def add_vectors(vectors: LeafVectors, row_leaves: RowLeaves, scores: Scores, block: int) -> int:
    """Add each leaf's values to the scores of its rows in a block."""
    first, end = block_range(row_leaves.block_size, block, len(row_leaves.of_row))
    for output in range(len(vectors.values)):
        values = vectors.values[output]
        own_scores = scores.values[output]
        for row in range(first, end, 8):
            found = full(0, float64, 8)
            for lane in range(8):
                found = with_lane(found, lane, values[row_leaves.of_row[row + lane]])
            store(own_scores, row, load(own_scores, row, 8) + found)
    return (end - first) * len(vectors.values)
