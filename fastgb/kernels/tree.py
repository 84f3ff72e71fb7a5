"""The tree while it grows: an array of nodes, the root first, and lists of the nodes that need work.

`growers/splitting.py` edits it, and `growers/to_forest.py` turns the finished nodes into a model's tree.

A split sends left the rows whose code lies from `low` to `high`. Missing values have the code 0, so that one form says:

    low = 0, high = 7    bins 1 to 7 go left, and so do missing values
    low = 1, high = 7    the same, but missing values go right
    low = 7, high = 7    a one-hot split: only code 7 goes left
    low = ON_SET         the codes in `left_codes` go left

If training has no missing values in the column, `low` is free, and `set_values` points it to the heavier child.
"""

from typing import Annotated, Any

import numpy as np
from numba import uint8

from fastgb.runtime.compiler import inline
from fastgb.runtime.spans import address, skip, span_at
from fastgb.runtime.structs import Array, Bytes, Floats, Ints, Struct

NO_SLOT = -1
NO_NODE = -1
ON_SET = -1  # in place of `low`
SET_BYTES = 32

NODE = np.dtype(
    [
        ("left", np.int32),  # 0 in a leaf; the right child follows the left one
        ("depth", np.int32),
        ("slot", np.int32),  # where its histogram is kept, or NO_SLOT
        ("column", np.int32),  # of its best split; until it has one, of its parent's
        ("low", np.int16),  # rows with low <= code <= high go left
        ("high", np.int16),
        ("is_kept", np.int32),  # its split is not just tried; after `finish_tree`, the node is in the tree
        ("count", np.int64),  # of its rows
        ("local_count", np.int32),  # of those in this process
        ("leans_left", np.int32),  # its best split sends most of the hessian left
        ("gain", np.float64),
        ("gradient", np.int64),  # these two sums are in fixed point, and set only once the tree stands
        ("hessian", np.int64),
        ("cover", np.float64),  # the weight of its rows
        ("value", np.float64),
        ("lower", np.float64),  # monotone constraints keep its step between these
        ("upper", np.float64),
        ("middle", np.float64),  # between the steps of its best split's children
        ("left_codes", np.uint8, SET_BYTES),  # of a split on a set: a bit for each code
    ]
)

SetBits = Annotated[Array, np.int64, 2]  # [...][word]: a bit for each set of `interaction_constraints`


class Tree(Struct):
    """One tree at a time. Each list of node numbers is filled up to its count below."""

    nodes: Annotated[Array, NODE]
    splits: Ints  # the split nodes, parents first
    opened: Ints  # what the next expansion scans: a split node stands for its children, any other for itself
    queue: Ints  # leaves that wait to be split
    leaves: Ints  # listed once the tree stands
    max_depth: int
    max_leaves: int
    is_symmetric: bool
    signs: Floats = np.empty(0, np.float32)  # [column]: its monotone constraint; empty if none has one
    column_sets: SetBits = np.empty((0, 0), np.int64)  # [column]: the interaction sets that hold it; likewise
    node_sets: SetBits = np.empty((0, 0), np.int64)  # [node]: those that hold its whole path
    n_nodes: int = 0
    first_new: int = 0  # the nodes from here on came with this expansion
    n_splits: int = 0
    n_routed: int = 0  # the rows have already passed this many of `splits`
    n_opened: int = 0
    n_queued: int = 0
    n_leaves: int = 0
    depth: int = 0  # that a symmetric tree has reached
    output: int = 0  # the class or quantile that this tree is for


@inline
def left_codes(records: Array, number: int) -> Bytes:
    """That field of a node, or of a candidate. It is the last in both."""
    return span_at(address(skip(records, number + 1)) - SET_BYTES, uint8, SET_BYTES)


@inline
def bound_children(tree: Tree, node: Any, middle: float) -> None:
    """Pass a node's bounds on. Past a monotone split, one side's steps lie below `middle` and the other's above."""
    left, right = tree.nodes[node.left], tree.nodes[node.left + 1]
    left.lower = right.lower = node.lower
    left.upper = right.upper = node.upper
    sign = tree.signs[node.column]
    if sign > 0:
        left.upper = right.lower = middle
    if sign < 0:
        left.lower = right.upper = middle


@inline
def may_split_on(tree: Tree, node: int, column: int) -> bool:
    """Whether some interaction set holds both the node's path and the column, or there are no such sets."""
    if not len(tree.node_sets):
        return True
    shared = 0
    for word in range(len(tree.node_sets[node])):
        shared |= tree.node_sets[node][word] & tree.column_sets[column][word]
    return shared != 0
