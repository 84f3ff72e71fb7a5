"""A forest as one TreeEnsemble node. The older tree operators would round thresholds and sums to float32."""

import numpy as np

from fastgb.formats.onnx_graph import ML, Graph
from fastgb.model.forest import LEAF, Array, Forest

_AT_MOST = 0  # the mode of a node whose values up to the threshold take its true branch
_LEAST_BYTES_A_SPLIT = 31  # a threshold and a leaf's value of 8 each, a mode of 1, and seven integers of 2 or more


def least_bytes(forest: Forest) -> int:
    """A lower bound on what `add_trees` adds to a file, which costs nothing to work out."""
    n_splits = (len(forest.feature) - len(forest.size)) // 2
    return n_splits * _LEAST_BYTES_A_SPLIT


def add_trees(graph: Graph, forest: Forest, start: Array, matrix: str, order: list[int]) -> str:
    """The raw scores, `(rows, outputs)`, from a matrix whose columns hold the features in `order`.

    ONNX numbers splits and leaves apart, and has no start value, and ONNX Runtime misreads a tree without a split.
    So each output begins with a stump, both of whose leaves hold its start and its trees of one leaf.
    """
    n_outputs, is_lone = len(start), forest.size == 1
    constants = start + np.bincount(forest.output[is_lone], forest.value[forest.root[is_lone]], n_outputs)
    is_leaf, stumps = forest.feature == LEAF, np.arange(n_outputs)
    leaves, splits = np.flatnonzero(is_leaf & ~is_lone[forest.tree]), forest.splits
    number = np.zeros(len(is_leaf), np.int64)
    number[splits], number[leaves] = n_outputs + np.arange(len(splits)), 2 * n_outputs + np.arange(len(leaves))
    place = np.zeros(max(order) + 1, np.int64)
    place[order] = np.arange(len(order))

    def whole(of_stumps: Array, of_trees: Array) -> Array:
        return np.concatenate([of_stumps, of_trees], dtype=np.int64)

    zeros, ones = np.zeros_like(stumps), np.ones_like(stumps)
    return graph.apply(
        "TreeEnsemble",
        matrix,
        domain=ML,
        n_targets=n_outputs,
        tree_roots=whole(stumps, number[forest.root[~is_lone]]),
        nodes_featureids=whole(zeros, place[forest.feature[splits]]),
        nodes_modes=np.full(n_outputs + len(splits), _AT_MOST, np.uint8),
        nodes_splits=np.concatenate([zeros, forest.threshold[splits]]),
        nodes_missing_value_tracks_true=whole(zeros, forest.missing_left[splits]),
        nodes_trueleafs=whole(ones, is_leaf[forest.lefts]),
        nodes_truenodeids=whole(stumps, number[forest.lefts]),
        nodes_falseleafs=whole(ones, is_leaf[forest.lefts + 1]),
        nodes_falsenodeids=whole(n_outputs + stumps, number[forest.lefts + 1]),
        leaf_targetids=whole(np.tile(stumps, 2), forest.output[forest.tree[leaves]]),
        leaf_weights=np.concatenate([constants, constants, forest.value[leaves]]),
    )
