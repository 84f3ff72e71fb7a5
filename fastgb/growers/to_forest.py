"""From the nodes that a grower returns, which speak of columns of bins, to a model's trees with real thresholds."""

import numpy as np

from fastgb.encoding.encoder import BinnedFeatures
from fastgb.growers.grower import Grower, Grown
from fastgb.growers.shared import SharedGrower
from fastgb.kernels.split_search import MISSING_LEFT
from fastgb.kernels.tree import NODE
from fastgb.model.forest import LEAF, Forest
from fastgb.runtime.structs import Array


def to_forest(trees: list[Grown], grower: Grower, first_round: int) -> Forest:
    """`trees` are those that `grower` made from that round on, in order. The forest's rounds start from 0."""
    rows = grower.rows
    nodes, lefts, sizes = _kept_nodes([tree.nodes for tree in trees])
    values = nodes["value"]
    rounds, outputs = np.divmod(np.arange(len(trees)), grower.trees_a_round)
    targets = outputs  # [tree]: what picked its set of target statistics
    if isinstance(grower, SharedGrower):
        values = np.frombuffer(b"".join(tree.vectors for tree in trees)).reshape(-1, rows.loss.n_outputs)
        targets = first_round + rounds
    if not np.isfinite(values).all():
        raise ValueError("The leaf values are no longer finite: the fit diverged. Lower learning_rate.")
    features, thresholds = _real_splits(nodes, np.repeat(targets, sizes), rows.features)
    is_split = lefts != 0
    return Forest.of(
        size=sizes,
        output=outputs,
        round=rounds,
        feature=np.where(is_split, features, LEAF),
        threshold=np.where(is_split, thresholds, 0),
        missing_left=is_split & (nodes["low"] == MISSING_LEFT),
        left=lefts,
        depth=nodes["depth"],
        value=values,
        gain=np.where(is_split, nodes["gain"], 0),
        cover=nodes["cover"] * rows.weight_unit,
        count=nodes["count"],
    )


def _kept_nodes(trees: list[bytes]) -> tuple[Array, Array, Array]:
    """All nodes but those that were only tried, their left children within their trees, and the trees' sizes."""
    nodes = np.frombuffer(b"".join(trees), NODE)
    n_tried = np.array([len(tree) // NODE.itemsize for tree in trees], np.int64)
    roots = np.cumsum(n_tried) - n_tried
    kept = np.flatnonzero(nodes["is_kept"])
    new_number = np.cumsum(nodes["is_kept"])
    root_of_kept = np.repeat(roots, n_tried)[kept]
    lefts = new_number[root_of_kept + nodes["left"][kept]] - new_number[root_of_kept]
    sizes = new_number[roots + n_tried - 1] - new_number[roots] + 1
    return nodes if len(kept) == len(nodes) else nodes.take(kept), lefts, sizes


def _real_splits(nodes: Array, targets: Array, binned: BinnedFeatures) -> tuple[Array, Array]:
    """Each node's feature and threshold, given its tree's target. Those of leaves mean nothing."""
    parts = binned.fixed + [part for own in binned.by_target for part in own]
    features = np.concatenate([part.features for part in parts])
    is_one_hot = np.concatenate([np.full(len(part.features), part.is_one_hot) for part in parts])
    edges = np.concatenate([part.edges for part in parts])
    n_bins = np.concatenate([part.n_bins for part in parts])
    first_edges = np.cumsum(n_bins) - n_bins

    # A tree saw the fixed columns and then its own class's, but here those of all classes follow each other.
    n_fixed = sum(len(part.features) for part in binned.fixed)
    n_per_class = sum(len(part.features) for part in binned.by_target[0])
    columns = nodes["column"]
    columns = np.where(columns < n_fixed, columns, columns + targets % len(binned.by_target) * n_per_class)
    bins = nodes["high"] - 1  # from 0, since code 0 is for missing values
    # A one-hot column stands for a feature for each of its levels.
    return features[columns] + np.where(is_one_hot[columns], bins, 0), edges[first_edges[columns] + bins]
