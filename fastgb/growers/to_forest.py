"""From the nodes that a grower returns, which speak of columns of bins, to a model's trees with real thresholds."""

import numpy as np

from fastgb.encoding.encoder import BinnedFeatures
from fastgb.growers.rows import TrainingRows
from fastgb.kernels.split_search import MISSING_LEFT
from fastgb.kernels.tree import NODE
from fastgb.model.forest import LEAF, Forest
from fastgb.runtime.structs import Array


def to_forest(trees: list[bytes], rows: TrainingRows) -> Forest:
    """`trees` holds each round's arrays of NODE, output by output. They were grown on `rows`."""
    nodes, lefts, sizes = _kept_nodes(trees)
    if not np.isfinite(nodes["value"]).all():
        raise ValueError("The leaf values are no longer finite: the fit diverged. Lower learning_rate.")
    rounds, outputs = np.divmod(np.arange(len(trees)), rows.loss.n_outputs)
    features, thresholds = _real_splits(nodes, np.repeat(outputs, sizes), rows.features)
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
        value=nodes["value"],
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


def _real_splits(nodes: Array, outputs: Array, binned: BinnedFeatures) -> tuple[Array, Array]:
    """Each node's feature and threshold, given its tree's output. Those of leaves mean nothing."""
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
    columns = np.where(columns < n_fixed, columns, columns + outputs % len(binned.by_target) * n_per_class)
    bins = np.where(nodes["low"] < 0, 1, nodes["high"]) - 1  # from 0, since code 0 is for missing values
    # A one-hot column stands for a feature for each of its levels.
    return features[columns] + np.where(is_one_hot[columns], bins, 0), edges[first_edges[columns] + bins]
