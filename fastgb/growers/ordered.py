"""Ordered boosting.

The scores that choose splits move each row by the Newton step of the rows that reached its leaf *before* it. A second
set of scores, updated in the ordinary way, gives the stored leaves; the first would refit the same noise every round.
"""

from typing import NamedTuple

import numpy as np

from fastgb.data.related.turns import Order
from fastgb.growers.rows import TrainingRows
from fastgb.kernels.gradients import Gradients
from fastgb.kernels.leaves import LeafSums, Scores, newton_step
from fastgb.kernels.partition import RowPartition, rows_of
from fastgb.kernels.tree import Tree
from fastgb.runtime.compiler import kernel
from fastgb.runtime.program import Stage
from fastgb.runtime.spans import clear
from fastgb.runtime.structs import Bytes, Doubles, Ints, Struct


class Ordering(NamedTuple):
    order: Order
    valued: TrainingRows  # the same rows, with the second scores


class History(Struct):
    order: Order
    gradients: Gradients
    drawn: Bytes
    scores: Scores
    leaves: Ints  # [row]
    sums: Doubles  # [leaf][hessian, gradient]


@kernel
def label_rows(tree: Tree, partition: RowPartition, history: History, block: int) -> int:
    for leaf in range(tree.n_leaves):
        order, count = rows_of(partition, block, tree.leaves[leaf])
        for at in range(count):
            history.leaves[block * partition.block_size + order[at]] = leaf
    return partition.stretches[block][0].count


@kernel
def update_in_order(tree: Tree, history: History, settings: LeafSums) -> int:
    pairs, scores = history.gradients.derivatives[tree.output], history.scores.values[tree.output]
    rows, ends, sums, start = history.order.rows, history.order.ends, history.sums, 0
    clear(sums, 2 * tree.n_leaves)
    for run in range(len(ends)):
        for at in range(start, ends[run]):
            leaf = history.leaves[rows[at]]
            step = newton_step(sums[2 * leaf + 1], sums[2 * leaf], settings.l2, settings)
            scores[rows[at]] += settings.learning_rate * step
        for at in range(start, ends[run]):
            row = rows[at]
            leaf, is_drawn = history.leaves[row], history.drawn[row >> 3] >> (row & 7) & 1
            sums[2 * leaf] += pairs[2 * row] * is_drawn
            sums[2 * leaf + 1] += pairs[2 * row + 1] * is_drawn
        start = ends[run]
    return start


def ordered_update(rows: TrainingRows, ordering: Ordering, settings: LeafSums) -> list[Stage]:
    """Update `rows`, once the second scores' rows have passed through the tree."""
    history = History(
        order=ordering.order,
        gradients=rows.gradients,
        drawn=rows.drawn.members,
        scores=rows.scores,
        leaves=np.zeros(rows.n_rows, np.int32),
        sums=np.zeros(2 * rows.tree.max_leaves),
    )
    labelling = rows.each_block((label_rows, rows.tree, ordering.valued.drawn, history))
    return [labelling, Stage(1, (update_in_order, rows.tree, history, settings))]
