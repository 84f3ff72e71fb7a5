"""The tree while it grows."""

from typing import Annotated

import numpy as np

from fastgb.runtime.structs import Array, Ints, Struct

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
        ("gain", np.float64),
        ("gradient", np.int64),
        ("hessian", np.int64),
        ("cover", np.float64),
        ("value", np.float64),
    ]
)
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
    n_nodes: int = 0
    first_new: int = 0  # the nodes from here on came with this step
    n_splits: int = 0
    n_routed: int = 0  # the rows have already passed this many of `splits`
    n_opened: int = 0
    n_queued: int = 0
    n_leaves: int = 0
    level: int = 0
    output: int = 0
