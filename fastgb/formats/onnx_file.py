"""A model as an ONNX graph: raw columns, features, trees, offset, link. docs/onnx.md says how to feed it."""

import json
import os
from typing import Any

import numpy as np

from fastgb.formats.files import write_whole
from fastgb.formats.onnx_features import NULL_TEXT, Features
from fastgb.formats.onnx_graph import ML, Graph, Integers, refuse_too_large
from fastgb.losses.links import LINKS
from fastgb.model.forest import LEAF, NO_SET, Array, Forest
from fastgb.model.model import Model

_AT_MOST = 0  # the mode of a node whose values up to the threshold take its true branch
_MEMBER = 6  # that of one whose listed values do
_LEAST_BYTES_A_SPLIT = 31  # a threshold and a leaf's value of 8 each, a mode of 1, and seven integers of 2 or more


def write_onnx(model: Model, path: str | os.PathLike[str]) -> None:
    """Write the graph, or raise a ValueError and write nothing if it would be too large."""
    n_splits = (len(model.forest.feature) - len(model.forest.size)) // 2
    if model.forest.is_shared:  # a leaf of ONNX has one output
        n_splits *= len(model.start)
    refuse_too_large(n_splits * _LEAST_BYTES_A_SPLIT)  # before the trees' arrays, which take several times the memory
    graph = Graph()
    features = Features(graph, model)
    offset = graph.input(graph.claim("offset"), np.float64) if model.has_offset else None
    matrix, order = features.side_by_side(model.forest.used_features())
    scores = _add_trees(graph, model.forest.separated(), model.start, matrix, order)
    if offset is not None:
        scores = graph.apply("Add", scores, offset)
    width = len(model.start) if model.classes is None else len(model.classes)
    predictions = LINKS[model.link].in_onnx(graph, scores, width)
    metadata = {"null": NULL_TEXT}
    if model.classes is not None:
        labels = model.classes.astype(str) if model.classes.dtype.kind in "mM" else model.classes  # JSON has no times
        metadata["classes"] = json.dumps(labels.tolist())
        content = graph.serialised(predictions, "probabilities", (width,), metadata)
    elif width > 1:
        content = graph.serialised(predictions, "value", (width,), metadata)
    else:
        flat = graph.apply("Squeeze", predictions, graph.constant([1]))
        content = graph.serialised(flat, "value", (), metadata)
    write_whole(path, [content])


def _add_trees(graph: Graph, forest: Forest, start: Array, matrix: str, order: list[int]) -> str:
    """The raw scores, `(rows, outputs)`, from a matrix whose columns hold the features in `order`.

    They are one TreeEnsemble node, since the older tree operators would round thresholds and sums to float32.
    ONNX has no start value, and ONNX Runtime misreads a tree without a split. So each output begins with a stump, both
    of whose leaves hold its start and its trees of one leaf. ONNX numbers splits and leaves apart:

        splits:  the stumps | those of the trees
        leaves:  the stumps' true leaves | their false leaves | those of the trees
    """
    n_outputs = len(start)
    is_one_leaf = forest.size == 1  # [tree]
    one_leaf_values = forest.value[forest.root[is_one_leaf]]
    constants = start + np.bincount(forest.output[is_one_leaf], one_leaf_values, n_outputs)

    is_leaf = forest.feature == LEAF
    leaves = np.flatnonzero(is_leaf & ~is_one_leaf[forest.tree])
    splits = forest.splits
    onnx_number = np.zeros(len(is_leaf), np.int64)  # [node]
    onnx_number[splits] = n_outputs + np.arange(len(splits))
    onnx_number[leaves] = 2 * n_outputs + np.arange(len(leaves))

    matrix_column = np.zeros(max(order) + 1, np.int64)  # [feature]
    matrix_column[order] = np.arange(len(order))

    on_set = forest.left_set[splits] != NO_SET
    members: dict[str, Any] = {}
    if on_set.any():
        members["membership_values"] = _members(forest, splits[on_set])

    stumps = np.arange(n_outputs)
    zeros, ones = np.zeros_like(stumps), np.ones_like(stumps)
    return graph.apply(
        "TreeEnsemble",
        matrix,
        domain=ML,
        n_targets=n_outputs,
        tree_roots=Integers(stumps, onnx_number[forest.root[~is_one_leaf]]),
        nodes_featureids=Integers(zeros, matrix_column[forest.feature[splits]]),
        nodes_modes=np.where(np.concatenate([zeros, on_set]), _MEMBER, _AT_MOST).astype(np.uint8),
        nodes_splits=np.concatenate([zeros, forest.threshold[splits]]),
        nodes_missing_value_tracks_true=Integers(zeros, forest.missing_left[splits]),
        nodes_trueleafs=Integers(ones, is_leaf[forest.lefts]),
        nodes_truenodeids=Integers(stumps, onnx_number[forest.lefts]),
        nodes_falseleafs=Integers(ones, is_leaf[forest.lefts + 1]),
        nodes_falsenodeids=Integers(n_outputs + stumps, onnx_number[forest.lefts + 1]),
        leaf_targetids=Integers(stumps, stumps, forest.output[forest.tree[leaves]]),
        leaf_weights=np.concatenate([constants, constants, forest.value[leaves]]),
        **members,
    )


def _members(forest: Forest, nodes: Array) -> Array:
    """The values that each of these splits on sets sends left, and a NaN after those of each."""
    refuse_too_large(8 * int(np.bitwise_count(forest.sets).sum(axis=1)[forest.left_set[nodes]].sum()))
    bits = forest.set_bits(nodes)
    values = np.nonzero(bits)[1].astype(np.float64)
    return np.insert(values, np.cumsum(bits.sum(axis=1)), np.nan)
