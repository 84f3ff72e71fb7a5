"""Grow one tree a round for all outputs, with a vector in each leaf, after SketchBoost (arXiv 2211.12858).

The splits are found as for one output, from the derivatives along a *direction* among the outputs, which changes with
each tree. Then every output takes its own step in every leaf.
"""

import math

import numpy as np

from fastgb.growers.exchange import combine_leaf_sums
from fastgb.growers.grower import Grower, Grown
from fastgb.growers.rows import Rows, TrainingRows
from fastgb.kernels.leaves import note_leaves
from fastgb.kernels.partition import RowPartition
from fastgb.kernels.shared_trees import (
    OUTPUTS_AT_ONCE,
    PEAK_LANES,
    SUMS_AT_ONCE,
    LeafVectors,
    Projection,
    add_vectors,
    keep_quantiles,
    project,
    rewind_output,
    set_vectors,
    sum_vectors,
)
from fastgb.losses.base import Loss
from fastgb.params import Params
from fastgb.runtime.arithmetic import power_of_two_above
from fastgb.runtime.hashing import Purpose, random_key, random_words
from fastgb.runtime.integers import ceil_div
from fastgb.runtime.program import Call, Instruction, Stage
from fastgb.runtime.structs import Array, aligned

# Of the loss's `max_step`. A leaf is not made for one class, so a stray row of an unlikely one often sets its step.
STEP_SHARE = 1 / 3
_FEWEST_ROWS = 2**11  # to leave room for in a sum: a single row must stay under 2**51, for `to_int64`


def direction(loss: Loss, key: int) -> Array:
    """[output], of length 1, with random signs.

    Directions that follow the gradients or the last tree's values do no better, and would need state to continue a fit.
    """
    words = random_words(np.arange(loss.n_outputs), key)
    if loss.link == "softmax":  # a row's gradients add up to 0, so equal signs cancel: give each sign to half
        words = words.argsort()
    return np.where(words % 2, 1.0, -1.0) / math.sqrt(loss.n_outputs)


class SharedGrower(Grower):
    """`rows` must have room for the projection, as the output after the last.

    The nodes get their counts, covers and gains as in any tree. Their values are the projection's, and go unused.
    """

    def __init__(self, params: Params, rows: TrainingRows, validation: list[Rows]) -> None:
        super().__init__(params, rows, validation, ordering=None)
        self.trees_a_round = 1
        self.settings.leaves.max_step = rows.loss.max_step * STEP_SHARE
        self._seed = params.random_state
        n_outputs = rows.loss.n_outputs
        n_leaves = rows.tree.max_leaves + 1
        self._n_quartets = ceil_div(n_outputs, OUTPUTS_AT_ONCE)
        self._projection = Projection(
            direction=np.zeros(n_outputs, np.float32),
            members=rows.members,
            peaks=aligned((rows.n_blocks, PEAK_LANES), np.int32),
        )
        self._vectors = LeafVectors(
            sums=aligned((rows.threads.n_threads, self._n_quartets, n_leaves * SUMS_AT_ONCE), np.int64),
            values=aligned((n_outputs, n_leaves), np.float64),
        )
        self._row_leaves = rows.row_leaves()

    def select_tree(self, round_: int, output: int) -> None:
        self.tree.output = self.rows.loss.n_outputs
        self._select_statistics(round_)
        key = random_key(self._seed, Purpose.PROJECTIONS, round_)
        self._projection.direction[:] = direction(self.rows.loss, key)

    def gradient_calls(self, is_first_output: bool) -> list[Call]:
        rows = self.rows
        return [*rows.loss_calls(), (project, rows.gradients, rows.drawn, self._projection), *rows.weighting_calls()]

    def grow(self, key: int) -> Grown:
        self._set_sum_scales()
        nodes = super().grow(key).nodes
        return Grown(nodes, self._leaf_vectors().tobytes())

    def _leaf_vectors(self) -> Array:
        """A view of the present tree's, [leaf][output]."""
        return self._vectors.values[:, : self.tree.n_leaves].T

    def restore_vectors(self, recorded: Grown) -> None:
        """Take up the values of a recorded tree, whose nodes are in place."""
        self._leaf_vectors()[:] = np.frombuffer(recorded.vectors).reshape(-1, self.rows.loss.n_outputs)

    def _set_sum_scales(self) -> None:
        """The finest at which the sums fit an int64, even if every row were as large as the largest."""
        peaks = self._projection.peaks.reshape(-1, 2).max(axis=0)
        self.rows.all_rows.combine(peaks=[peaks])
        room = 2.0**62 / power_of_two_above(max(self.rows.gradients.n_rows, _FEWEST_ROWS))
        hessian, gradient = peaks.view(np.float32).tolist()
        self._vectors.hessian_scale = room / power_of_two_above(hessian)
        self._vectors.gradient_scale = room / power_of_two_above(gradient)

    def _step_stages(self) -> list[Instruction]:
        """Undrawn rows count too, since it would cost more to leave them out."""
        rows = self.rows
        tree = self.tree
        leaves = self.settings.leaves
        vectors = self._vectors
        noting: list[Call] = [(note_leaves, tree, each, self._row_leaves) for each in rows.partitions]
        if rows.loss.leaves_are_quantiles:
            one_output = [*rows.quantile_stages(leaves), Stage(1, (keep_quantiles, tree, leaves, vectors))]
            return [rows.each_block(*noting), Stage(1, (rewind_output, tree)), *one_output * rows.loss.n_outputs]
        by_leaf = vectors.sums.reshape(len(vectors.sums), self._n_quartets, -1, SUMS_AT_ONCE).swapaxes(1, 2)
        return [
            rows.each_block(*noting, (sum_vectors, rows.gradients, self._row_leaves, vectors)),
            *combine_leaf_sums(rows.all_rows, by_leaf, tree),
            Stage(self._n_quartets, (set_vectors, tree, leaves, vectors)),
        ]

    def _member_update_calls(self) -> list[Call]:
        return [(add_vectors, self._vectors, self._row_leaves, self.rows.scores)]

    def _update_calls(self, rows: Rows, partition: RowPartition) -> list[Call]:
        row_leaves = rows.row_leaves()
        return [(note_leaves, self.tree, partition, row_leaves), (add_vectors, self._vectors, row_leaves, rows.scores)]
