"""Ordered boosting, after CatBoost.

The scores that choose splits move each row by the Newton step of the rows that reached its leaf *before* it. A second
set of scores, updated in the ordinary way, gives the stored leaves; the first would refit the same noise every round.
"""

from typing import NamedTuple

import numpy as np

from fastgb.data.related.turns import Order
from fastgb.growers.rows import TrainingRows
from fastgb.kernels.gradients import Gradients
from fastgb.kernels.leaves import Leaves, Scores, newton_step, note_leaves
from fastgb.kernels.tree import Tree
from fastgb.runtime.compiler import kernel
from fastgb.runtime.program import Stage
from fastgb.runtime.spans import clear
from fastgb.runtime.structs import Bytes, Doubles, Ints, Struct


class Ordering(NamedTuple):
    order: Order
    leaf_rows: TrainingRows  # the same rows, with the second scores


class _OrderedUpdate(Struct):
    order: Order
    gradients: Gradients
    drawn: Bytes  # a bit for each row
    scores: Scores
    leaf_of_row: Ints
    hessian_sums: Doubles  # [leaf]: of the rows so far
    gradient_sums: Doubles


@kernel
def update_in_order(tree: Tree, update: _OrderedUpdate, leaves: Leaves) -> int:
    """Stage by stage, move the rows' scores, and only then add them to their leaves. Return the number of rows."""
    derivatives = update.gradients.derivatives[tree.output]
    scores = update.scores.values[tree.output]
    rows = update.order.rows
    clear(update.hessian_sums, tree.n_leaves)
    clear(update.gradient_sums, tree.n_leaves)
    first = 0
    for stage in range(len(update.order.ends)):
        end = update.order.ends[stage]
        for position in range(first, end):
            row = rows[position]
            leaf = update.leaf_of_row[row]
            step = newton_step(update.gradient_sums[leaf], update.hessian_sums[leaf], leaves.l2, leaves)
            scores[row] += leaves.learning_rate * step
        for position in range(first, end):
            row = rows[position]
            leaf = update.leaf_of_row[row]
            is_drawn = update.drawn[row >> 3] >> (row & 7) & 1  # as a factor, since a branch would be mispredicted
            update.hessian_sums[leaf] += derivatives[2 * row] * is_drawn
            update.gradient_sums[leaf] += derivatives[2 * row + 1] * is_drawn
        first = end
    return first


def ordered_update_stages(rows: TrainingRows, ordering: Ordering, leaves: Leaves) -> list[Stage]:
    """Update the scores of `rows`, once `ordering.leaf_rows` have passed through the tree."""
    row_leaves = rows.row_leaves()
    update = _OrderedUpdate(
        order=ordering.order,
        gradients=rows.gradients,
        drawn=rows.drawn.members,
        scores=rows.scores,
        leaf_of_row=row_leaves.of_row,
        hessian_sums=np.zeros(rows.tree.max_leaves),
        gradient_sums=np.zeros(rows.tree.max_leaves),
    )
    return [
        rows.each_block((note_leaves, rows.tree, ordering.leaf_rows.drawn, row_leaves)),
        Stage(1, (update_in_order, rows.tree, update, leaves)),
    ]
