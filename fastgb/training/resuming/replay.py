"""Add recorded trees to a run's scores, with the very bits that growing them gave."""

import numpy as np

from fastgb.growers.grower import Grower, Grown
from fastgb.growers.shared import SharedGrower
from fastgb.kernels.tree import NODE
from fastgb.runtime.program import Program
from fastgb.runtime.structs import Array


class Replayer:
    """It stands in for `grower.grow`."""

    def __init__(self, grower: Grower) -> None:
        self._grower = grower
        if grower.ordering:  # the rows are readied as for growing, and so lie in the root
            self._program = Program(grower.leaf_rows.routing_stage(), *grower.update_stages())
        else:
            self._program = Program(*(grower.following_stage(each) for each in (grower.rows, *grower.validation)))

    def replay(self, recorded: Grown, round_: int, output: int) -> None:
        tree = self._grower.tree
        self._grower.select_tree(round_, output)
        nodes = np.frombuffer(recorded.nodes, NODE)
        splits = np.flatnonzero(nodes["left"])
        leaves = np.flatnonzero((nodes["left"] == 0) & (nodes["is_kept"] != 0))
        if not self._is_sound(nodes, splits, leaves):
            raise ValueError("A stored tree does not fit these rows. Remove the checkpoint.")
        tree.nodes[: len(nodes)] = nodes
        tree.n_nodes = len(nodes)
        tree.splits[: len(splits)] = splits
        tree.n_splits = len(splits)
        tree.leaves[: len(leaves)] = leaves
        tree.n_leaves = len(leaves)
        if isinstance(self._grower, SharedGrower):
            self._grower.restore_vectors(recorded)
        self._grower.rows.threads.run(self._program)

    def _is_sound(self, nodes: Array, splits: Array, leaves: Array) -> bool:
        """Kernels trust a tree, and this one may have come from a file."""
        lefts = nodes["left"][splits]
        has_room = len(nodes) <= len(self._grower.tree.nodes) and len(leaves) <= self._grower.tree.max_leaves
        reaches_each_node_once = np.array_equal(np.sort(np.r_[0, lefts, lefts + 1]), np.sort(np.r_[splits, leaves]))
        has_real_columns = np.isin(nodes["column"][splits], np.flatnonzero(self._grower.rows.bins.n_codes)).all()
        return bool(has_room and (lefts > splits).all() and reaches_each_node_once and has_real_columns)
