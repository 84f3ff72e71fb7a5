"""Leaf values, from sums much finer than those that chose the splits, and the update of the scores."""

from typing import Annotated, Any

import numpy as np
from numba import float32, float64, int64

from fastgb.kernels.bins import Bins
from fastgb.kernels.gradients import Gradients
from fastgb.kernels.huber import huber_l2_share
from fastgb.kernels.partition import RowPartition, rows_of
from fastgb.kernels.tree import Tree, bound_children
from fastgb.runtime.arithmetic import to_long
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.spans import as_span, clear, prefetch, skip
from fastgb.runtime.structs import Array, Doubles, Floats, Struct
from fastgb.runtime.vectors import astype, evens, full, interleave, load, odds, store, total, view

HESSIAN, GRADIENT, COUNT, WEIGHT, SUMS = range(5)
WEIGHT_STEPS = 2.0**33  # weights are at most 1, and rows fewer than 2**29


class LeafSums(Struct):
    sums: Annotated[Array, np.int64, 2]  # [thread][leaf][SUMS]; zero between trees
    lean: Doubles  # [depth]: how much more weight a symmetric tree sends left than right
    own_steps: Doubles  # [leaf]: in place of the Newton steps, unless it is empty
    l1: float  # these two in the units of the stored gradients and hessians
    l2: float
    max_step: float
    step_unit: float
    learning_rate: float
    huber_delta: float = 0.0  # in the units of the stored gradients; 0 under other losses
    group_rows: float = 0.0  # a distant group has more than these
    hessian_steps: float = 0.0
    gradient_steps: float = 0.0
    gain_unit: float = 0.0


class Scores(Struct):
    values: Annotated[Array, np.float64, 2]  # [output][row]


@inline
def weight_steps(weights: Floats, row: int) -> int:
    return max(1, int64(weights[row] * WEIGHT_STEPS))


@kernel
def sum_leaves(
    gradients: Gradients, tree: Tree, partition: RowPartition, out: LeafSums, block: int, thread: int
) -> int:
    """Undrawn rows count towards a leaf's cover, but not its value."""
    first, sums, ahead = block * partition.block_size, out.sums[thread], partition.ahead
    pairs, weights = skip(gradients.derivatives[tree.output], 2 * first), gradients.weights
    steps = interleave(full(out.hessian_steps, float64, 1), full(out.gradient_steps, float64, 1))
    two_steps = interleave(full(out.hessian_steps, float64, 2), full(out.gradient_steps, float64, 2))
    for leaf in range(tree.n_leaves):
        order, count = rows_of(partition, block, tree.leaves[leaf])
        valued, two, weight = 0 if partition.is_undrawn else count, full(0, int64, 4), 0
        for at in range(0, valued - 1, 2):
            prefetch(pairs, 2 * ahead)
            ahead += 2
            one, other = load(as_span(pairs, int64), order[at], 1), load(as_span(pairs, int64), order[at + 1], 1)
            two += to_long(astype(view(interleave(one, other), float32), float64) * two_steps)
        pair = load(sums, SUMS * leaf, 2) + interleave(
            full(total(evens(two)), int64, 1), full(total(odds(two)), int64, 1)
        )
        if valued & 1:
            pair += to_long(astype(load(pairs, 2 * order[count - 1], 2), float64) * steps)
        for at in range(count if len(weights) else 0):
            weight += weight_steps(weights, first + order[at])
        store(sums, SUMS * leaf, pair)
        sums[SUMS * leaf + COUNT] += count
        sums[SUMS * leaf + WEIGHT] += weight
    return partition.stretches[block][0].count


@inline
def newton_step(gradient: float, hessian: float, l2: float, sums: LeafSums) -> float:
    pull = min(max(gradient, -sums.l1), sums.l1) - gradient
    step = pull / (hessian + l2) * sums.step_unit if hessian + l2 > 0 else 0.0
    return min(max(step, -sums.max_step), sums.max_step)


@inline
def _node_step(node: Any, sums: LeafSums) -> float:
    gradient = node.gradient / sums.gradient_steps
    hessian = node.hessian / sums.hessian_steps
    l2 = sums.l2
    if sums.huber_delta > 0:
        l2 *= huber_l2_share(gradient, hessian, node, sums.huber_delta, sums.group_rows)
    return newton_step(gradient, hessian, l2, sums)


@inline
def _bounded(step: float, node: Any) -> float:
    return min(max(step, node.lower), node.upper)


@kernel
def set_values(bins: Bins, gradients: Gradients, tree: Tree, sums: LeafSums) -> None:
    """Give every node its count, cover and value, and send unforeseen missing values the heavier way."""
    nodes = tree.nodes
    for leaf in range(tree.n_leaves):
        node, merged = nodes[tree.leaves[leaf]], full(0, int64, SUMS)
        for thread in range(len(sums.sums)):
            merged += load(sums.sums[thread], SUMS * leaf, SUMS)
            store(sums.sums[thread], SUMS * leaf, full(0, int64, SUMS))
        node.hessian, node.gradient, node.count = merged[HESSIAN], merged[GRADIENT], merged[COUNT]
        node.cover = merged[WEIGHT] / WEIGHT_STEPS if len(gradients.weights) else float(merged[COUNT])
        node.value = sums.own_steps[leaf] if len(sums.own_steps) else 0.0
    clear(sums.lean, len(sums.lean))
    for index in range(tree.n_nodes - 1, -1, -1):
        node = nodes[index]
        if node.left:
            left, right = nodes[node.left], nodes[node.left + 1]
            node.hessian, node.gradient = left.hessian + right.hessian, left.gradient + right.gradient
            node.count, node.cover = left.count + right.count, left.cover + right.cover
            node.value = (left.value * left.cover + right.value * right.cover) / node.cover
            node.gain *= sums.gain_unit
            if tree.is_symmetric:
                sums.lean[node.depth] += left.cover - right.cover
        if not len(sums.own_steps):
            node.value = _node_step(node, sums)
    for index in range(tree.n_nodes):
        node = nodes[index]
        node.value = sums.learning_rate * _bounded(node.value, node)
        if node.left and len(tree.signs):  # the bounds are drawn again from the final steps, so they hold exactly
            bound_children(
                tree, node, _bounded(nodes[node.left].value, node) / 2 + _bounded(nodes[node.left + 1].value, node) / 2
            )
        if node.left and not bins.has_missing[node.column] and not bins.is_one_hot[node.column]:
            lean = sums.lean[node.depth] if tree.is_symmetric else nodes[node.left].cover - nodes[node.left + 1].cover
            node.low = lean < 0


@kernel
def update_scores(tree: Tree, partition: RowPartition, scores: Scores, block: int) -> int:
    values, ahead = skip(scores.values[tree.output], block * partition.block_size), partition.ahead
    for leaf in range(tree.n_leaves):
        order, count = rows_of(partition, block, tree.leaves[leaf])
        value = tree.nodes[tree.leaves[leaf]].value
        for at in range(0, count - 3, 4):
            prefetch(values, ahead)
            ahead += 4
            for next_ in range(4):
                values[order[at + next_]] += value
        for at in range(count & -4, count):
            values[order[at]] += value
    return partition.stretches[block][0].count
