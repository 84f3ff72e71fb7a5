"""From the nodes that a grower returns, which speak of columns of bins, to a model's trees with real thresholds."""

import numpy as np

from fastgb.encoding.encoder import BinnedFeatures
from fastgb.growers.grower import Grower, Grown
from fastgb.growers.shared import SharedGrower
from fastgb.kernels.bins import Bins
from fastgb.kernels.split_search import MISSING_LEFT
from fastgb.kernels.tree import NODE, ON_SET, SET_BYTES
from fastgb.model.forest import LEAF, NO_SET, Forest
from fastgb.runtime.structs import Array

_MOST_ONE_HOT_CODES = 16


def to_forest(trees: list[Grown], grower: Grower, first_round: int) -> Forest:
    """`trees` are those that `grower` made from that round on, in order. The forest's rounds start from 0."""
    rows = grower.rows
    nodes, lefts, sizes = _kept_nodes([tree.nodes for tree in trees])
    if grower.split_finder.panels.has_sets:
        nodes = _with_lone_levels_as_sets(nodes, rows.bins)
    values = nodes["value"]
    rounds, outputs = np.divmod(np.arange(len(trees)), grower.trees_a_round)
    targets = outputs  # [tree]: what picked its set of target statistics
    if isinstance(grower, SharedGrower):
        values = np.frombuffer(b"".join(tree.vectors for tree in trees)).reshape(-1, rows.loss.n_outputs)
        targets = first_round + rounds
    if not np.isfinite(values).all():
        raise ValueError("The leaf values are no longer finite: the fit diverged. Lower learning_rate.")
    features, thresholds, n_bins = _real_splits(nodes, np.repeat(targets, sizes), rows.features)
    is_split = lefts != 0
    on_set = is_split & (nodes["low"] == ON_SET)
    left_set = np.full(len(nodes), NO_SET)
    sets, left_set[on_set] = _distinct_sets(nodes["left_codes"][on_set], n_bins[on_set])
    forest = Forest.of(
        size=sizes,
        output=outputs,
        round=rounds,
        feature=np.where(is_split, features, LEAF),
        threshold=np.where(is_split & ~on_set, thresholds, 0),
        missing_left=is_split & (nodes["low"] == MISSING_LEFT),
        left=lefts,
        depth=nodes["depth"],
        value=values,
        gain=np.where(is_split, nodes["gain"], 0),
        cover=nodes["cover"] * rows.weight_unit,
        count=nodes["count"],
        left_set=left_set,
        sets=sets,
    )
    sends_unseen_left = on_set & (nodes["left_codes"][:, 0] & 1 == 1)
    return forest.with_children_swapped(sends_unseen_left) if sends_unseen_left.any() else forest


def _with_lone_levels_as_sets(nodes: Array, bins: Bins) -> Array:
    """In columns of many levels. Prediction codes each one-hot test apart, but all the sets of a column together."""
    has_many_levels = (bins.is_one_hot != 0) & (bins.n_codes > _MOST_ONE_HOT_CODES)
    lone = np.flatnonzero(has_many_levels[nodes["column"]] & (nodes["low"] > 0))
    nodes = nodes.copy()
    codes = nodes["high"][lone]
    nodes["left_codes"][lone] = 0
    nodes["left_codes"][lone, codes >> 3] = 1 << (codes & 7)
    nodes["low"][lone] = ON_SET
    return nodes


def _distinct_sets(left_codes: Array, n_bins: Array) -> tuple[Array, Array]:
    """From `left_codes[split][byte]`: the distinct sets, and each split's.

    A set is the side that unseen levels do not take, so that it lists only levels that its node had.
    """
    sets = np.where(left_codes[:, :1] & 1, ~left_codes, left_codes)
    n_bits = np.clip(n_bins[:, None] + 1 - 8 * np.arange(SET_BYTES), 0, 8)  # the others depend on the layout
    sets &= ((1 << n_bits) - 1).astype(np.uint8)
    distinct, numbers = np.unique(sets.view(f"V{SET_BYTES}").ravel(), return_inverse=True)
    return distinct.view(np.uint8).reshape(-1, SET_BYTES), numbers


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


def _real_splits(nodes: Array, targets: Array, binned: BinnedFeatures) -> tuple[Array, Array, Array]:
    """Each node's feature, threshold and number of bins, given its tree's target. Those of leaves mean nothing."""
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
    on_set = nodes["low"] == ON_SET
    bins = np.where(on_set, 0, nodes["high"] - 1)  # from 0, since code 0 is for missing values
    # A one-hot column stands for a feature for each of its levels, and then one for its sets.
    offsets = np.where(on_set, n_bins[columns], bins) * is_one_hot[columns]
    return features[columns] + offsets, edges[first_edges[columns] + bins], n_bins[columns]
