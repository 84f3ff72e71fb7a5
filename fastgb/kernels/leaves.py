"""Once a tree's splits stand: give its leaves their values, and add those to the rows' scores.

The histograms' sums are too coarse for that. So each leaf's rows are added up again, in a much finer fixed point.
"""

from typing import Annotated, Any

import numpy as np
from numba import float32, float64, int64

from fastgb.kernels.bins import Bins
from fastgb.kernels.gradients import Gradients
from fastgb.kernels.huber import huber_l2_share
from fastgb.kernels.partition import RowPartition, rows_of
from fastgb.kernels.split_search import MISSING_LEFT, MISSING_RIGHT
from fastgb.kernels.tree import Tree, bound_children
from fastgb.runtime.arithmetic import to_int64
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.spans import as_span, clear, prefetch, skip
from fastgb.runtime.structs import Array, Doubles, Floats, Ints, Struct
from fastgb.runtime.vectors import astype, evens, full, interleave, load, odds, store, total, view

HESSIAN, GRADIENT, COUNT, WEIGHT, SUMS_PER_LEAF = range(5)
WEIGHT_SCALE = 2.0**33  # weights are at most 1, and rows fewer than 2**29


class Leaves(Struct):
    """The leaves' sums, and the settings that make values of them, in the units of the stored derivatives."""

    sums: Annotated[Array, np.int64, 2]  # [thread][leaf][SUMS_PER_LEAF]; zero between trees
    lean: Doubles  # [depth]: how much more weight a symmetric tree sends left than right
    quantile_steps: Doubles  # [leaf]: in place of the Newton steps, unless it is empty
    l1: float
    l2: float
    max_step: float
    step_unit: float  # from stored gradient over stored hessian to a score
    learning_rate: float
    huber_delta: float = 0.0  # 0 under other losses
    fewest_distant_rows: float = 0.0  # see huber.py
    hessian_scale: float = 0.0  # of the present tree's `sums`
    gradient_scale: float = 0.0
    gain_unit: float = 0.0  # from the gains that the search for splits found to real ones


class Scores(Struct):
    values: Annotated[Array, np.float64, 2]  # [output][row]


class RowLeaves(Struct):
    of_row: Ints  # [row]: its leaf's position in `tree.leaves`, or `tree.max_leaves` if it is no member
    block_size: int


@kernel
def note_leaves(tree: Tree, partition: RowPartition, out: RowLeaves, block: int) -> int:
    """Set `out.of_row` for a block's rows in the partition. Return their number."""
    for leaf in range(tree.n_leaves):
        rows, count = rows_of(partition, block, tree.leaves[leaf])
        for position in range(count):
            out.of_row[block * partition.block_size + rows[position]] = leaf
    return partition.ranges[block][0].count


@inline
def fixed_weight(weights: Floats, row: int) -> int:
    """A row's weight in fixed point. No row counts for nothing."""
    return max(1, int64(weights[row] * WEIGHT_SCALE))


@kernel
def sum_leaves(gradients: Gradients, tree: Tree, partition: RowPartition, out: Leaves, block: int, thread: int) -> int:
    """Add a block's rows to the thread's `out.sums`, and return their number. Undrawn rows add no derivatives."""
    first_row = block * partition.block_size
    derivatives = skip(gradients.derivatives[tree.output], 2 * first_row)
    words = as_span(derivatives, int64)  # one a row
    weights = gradients.weights
    sums = out.sums[thread]
    scales_for_one = interleave(full(out.hessian_scale, float64, 1), full(out.gradient_scale, float64, 1))
    scales_for_two = interleave(full(out.hessian_scale, float64, 2), full(out.gradient_scale, float64, 2))
    next_to_prefetch = partition.prefetch_distance
    for leaf in range(tree.n_leaves):
        rows, count = rows_of(partition, block, tree.leaves[leaf])
        at = SUMS_PER_LEAF * leaf
        sums[at + COUNT] += count
        if len(weights):
            weight = 0
            for position in range(count):
                weight += fixed_weight(weights, first_row + rows[position])
            sums[at + WEIGHT] += weight
        if partition.is_undrawn:
            continue

        two_sums = full(0, int64, 4)  # of the even rows, and of the odd ones
        for position in range(0, count - 1, 2):
            prefetch(derivatives, 2 * next_to_prefetch)
            next_to_prefetch += 2
            two_rows = interleave(load(words, rows[position], 1), load(words, rows[position + 1], 1))
            two_sums += to_int64(astype(view(two_rows, float32), float64) * scales_for_two)
        both = interleave(full(total(evens(two_sums)), int64, 1), full(total(odds(two_sums)), int64, 1))
        if count & 1:
            both += to_int64(astype(load(derivatives, 2 * rows[count - 1], 2), float64) * scales_for_one)
        store(sums, at + HESSIAN, load(sums, at + HESSIAN, 2) + both)
    return partition.ranges[block][0].count


@inline
def newton_step(gradient: float, hessian: float, l2: float, leaves: Leaves) -> float:
    """The change of score for rows with these sums, before the learning rate."""
    pull = min(max(gradient, -leaves.l1), leaves.l1) - gradient
    step = pull / (hessian + l2) * leaves.step_unit if hessian + l2 > 0 else 0.0
    return min(max(step, -leaves.max_step), leaves.max_step)


@inline
def _bounded(step: float, node: Any) -> float:
    return min(max(step, node.lower), node.upper)


@inline
def _merge_threads(tree: Tree, leaves: Leaves, has_weights: bool) -> None:
    """Move the threads' sums to the leaves' nodes."""
    for leaf in range(tree.n_leaves):
        merged = full(0, int64, SUMS_PER_LEAF)
        for thread in range(len(leaves.sums)):
            merged += load(leaves.sums[thread], SUMS_PER_LEAF * leaf, SUMS_PER_LEAF)
            store(leaves.sums[thread], SUMS_PER_LEAF * leaf, full(0, int64, SUMS_PER_LEAF))
        node = tree.nodes[tree.leaves[leaf]]
        node.hessian, node.gradient = merged[HESSIAN], merged[GRADIENT]
        node.count = merged[COUNT]
        node.cover = merged[WEIGHT] / WEIGHT_SCALE if has_weights else float(merged[COUNT])
        node.value = leaves.quantile_steps[leaf] if len(leaves.quantile_steps) else 0.0


@inline
def _find_steps(tree: Tree, leaves: Leaves) -> None:
    """From the leaves up: give each split node its sums, and every node its step as its value."""
    clear(leaves.lean, len(leaves.lean))
    for number in range(tree.n_nodes - 1, -1, -1):
        node = tree.nodes[number]
        if node.left:
            left, right = tree.nodes[node.left], tree.nodes[node.left + 1]
            node.hessian = left.hessian + right.hessian
            node.gradient = left.gradient + right.gradient
            node.count = left.count + right.count
            node.cover = left.cover + right.cover
            node.value = (left.value * left.cover + right.value * right.cover) / node.cover
            node.gain *= leaves.gain_unit
            if tree.is_symmetric:
                leaves.lean[node.depth] += left.cover - right.cover
        if not len(leaves.quantile_steps):
            gradient, hessian = node.gradient / leaves.gradient_scale, node.hessian / leaves.hessian_scale
            l2 = leaves.l2
            if leaves.huber_delta > 0:
                l2 *= huber_l2_share(gradient, hessian, node, leaves.huber_delta, leaves.fewest_distant_rows)
            node.value = newton_step(gradient, hessian, l2, leaves)


@kernel
def set_values(bins: Bins, gradients: Gradients, tree: Tree, leaves: Leaves) -> None:
    """Give every node its count, cover and value, and send missing values that training lacked the heavier way."""
    _merge_threads(tree, leaves, len(gradients.weights) > 0)
    _find_steps(tree, leaves)
    for number in range(tree.n_nodes):
        node = tree.nodes[number]
        node.value = leaves.learning_rate * _bounded(node.value, node)
        if not node.left:
            continue
        left, right = tree.nodes[node.left], tree.nodes[node.left + 1]
        if len(tree.signs):  # the bounds are drawn again from the final steps, so they hold exactly
            bound_children(tree, node, _bounded(left.value, node) / 2 + _bounded(right.value, node) / 2)
        if not bins.has_missing[node.column] and not bins.is_one_hot[node.column]:
            lean = leaves.lean[node.depth] if tree.is_symmetric else left.cover - right.cover
            node.low = MISSING_RIGHT if lean < 0 else MISSING_LEFT


@kernel
def update_scores(tree: Tree, partition: RowPartition, scores: Scores, block: int) -> int:
    """Add each leaf's value to the scores of its rows in a block. Return the number of rows."""
    own_scores = skip(scores.values[tree.output], block * partition.block_size)
    next_to_prefetch = partition.prefetch_distance
    for leaf in range(tree.n_leaves):
        rows, count = rows_of(partition, block, tree.leaves[leaf])
        value = tree.nodes[tree.leaves[leaf]].value
        for first in range(0, count - 3, 4):
            prefetch(own_scores, next_to_prefetch)
            next_to_prefetch += 4
            for offset in range(4):
                own_scores[rows[first + offset]] += value
        for position in range(count & -4, count):
            own_scores[rows[position]] += value
    return partition.ranges[block][0].count
