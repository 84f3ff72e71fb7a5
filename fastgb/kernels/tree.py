"""The tree while it grows."""

from typing import Annotated, Any

import numpy as np

from fastgb.runtime.compiler import inline
from fastgb.runtime.structs import Array, Floats, Ints, Struct

NO_SLOT = -1
NODE = np.dtype(
    [
        ("left", np.int32),  # 0 in a leaf; the right child follows the left one
        ("depth", np.int32),
        ("slot", np.int32),  # where its histogram is kept
        ("column", np.int32),  # its best split: rows with low <= code <= high go left
        ("low", np.int16),  # 0 sends missing values left, 1 right; in a one-hot split it equals high
        ("high", np.int16),
        ("is_kept", np.int32),  # a grower may try splits that it then drops
        ("count", np.int64),
        ("own_count", np.int32),  # of the rows in this process
        ("leans_left", np.int32),  # its best split sends most of the hessian left
        ("gain", np.float64),
        ("gradient", np.int64),
        ("hessian", np.int64),
        ("cover", np.float64),
        ("value", np.float64),
        ("lower", np.float64),  # monotone constraints keep its step between these
        ("upper", np.float64),
        ("middle", np.float64),  # between the steps of its best split's children
    ]
)
Sets = Annotated[Array, np.int64, 2]  # a bit for each set
Nodes = Annotated[Array, NODE]


class Tree(Struct):
    nodes: Nodes
    splits: Ints  # the split nodes, parents first
    opened: Ints  # what the next step scans: a split node stands for its children, any other for itself
    queue: Ints  # for the grower's own use
    leaves: Ints
    max_depth: int
    max_leaves: int
    is_symmetric: bool
    signs: Floats = np.empty(0, np.float32)  # [column]: its monotone constraint; empty if none has one
    column_sets: Sets = np.empty((0, 0), np.int64)  # [column]: the interaction sets that hold it; likewise
    node_sets: Sets = np.empty((0, 0), np.int64)  # [node]: those that hold its whole path
    n_nodes: int = 0
    first_new: int = 0  # the nodes from here on came with this step
    n_splits: int = 0
    n_routed: int = 0  # the rows have already passed this many of `splits`
    n_opened: int = 0
    n_queued: int = 0
    n_leaves: int = 0
    level: int = 0
    output: int = 0


@inline
def bound_children(tree: Tree, node: Any, middle: float) -> None:
    """Past a monotone split, all of one side's steps lie below `middle` and all of the other's above."""
    left, right, sign = tree.nodes[node.left], tree.nodes[node.left + 1], tree.signs[node.column]
    left.lower, left.upper = middle if sign < 0 else node.lower, middle if sign > 0 else node.upper
    right.lower, right.upper = middle if sign > 0 else node.lower, middle if sign < 0 else node.upper


@inline
def may_follow(tree: Tree, node: int, column: int) -> bool:
    """Whether some interaction set holds both the node's path and the column."""
    if not len(tree.node_sets):
        return True
    shared = 0
    for word in range(len(tree.node_sets[node])):
        shared |= tree.node_sets[node][word] & tree.column_sets[column][word]
    return shared != 0
