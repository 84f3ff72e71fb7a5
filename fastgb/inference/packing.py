"""Arrange a model's trees for prediction on byte codes.

Only the thresholds that the trees use become edges. A feature with more than 254 of them fills several columns.
"""

from typing import Annotated

import numpy as np

from fastgb.features.coding import Edges, edges_from
from fastgb.kernels.layout import MAX_CODES
from fastgb.model.forest import Forest
from fastgb.runtime.structs import Array, Doubles, Struct

TILE = 256  # rows predicted together
EDGES_PER_COLUMN = MAX_CODES - 2
WALK, MASK, TABLE = range(3)
MAX_MASKED_SPLITS, MAX_TABLE_LEVELS = 255, 8  # leaf numbers must fit a byte

# A row goes left if its code less `low`, as a byte, is at most `span`. A leaf sends every row to itself.
TEST = np.dtype(
    [
        ("offset", np.int32),
        ("left", np.int32),
        ("low", np.uint8),
        ("span", np.uint8),
        ("own", np.uint8),
        ("right", np.uint8),
    ]
)
TREE = np.dtype([(name, np.int64) for name in ("method", "output", "root", "first_test", "n_tests", "first_value")])


class Packed(Struct):
    edges: Edges
    trees: Annotated[Array, TREE]
    nodes: Annotated[Array, TEST]  # for walking
    node_values: Doubles
    tests: Annotated[Array, TEST]  # a masked tree's splits, or a symmetric tree's levels
    values: Doubles  # by leaf number
    start: Doubles


def _code_thresholds(forest: Forest, nodes: Array) -> tuple[Array, Array]:
    """Fill in the tests of the split nodes. Return each column's feature and edges."""
    splits = forest.splits
    thresholds, ranks = np.unique(forest.threshold[splits], return_inverse=True)
    keys, distinct = np.unique(forest.feature[splits].astype(np.int64) * len(thresholds) + ranks, return_inverse=True)
    features, ranks = np.divmod(keys, max(1, len(thresholds)))
    position = (np.arange(len(keys)) - np.searchsorted(features, features)) % EDGES_PER_COLUMN
    column = np.cumsum(position == 0) - 1
    edges = np.full((np.count_nonzero(position == 0), MAX_CODES), np.inf)
    edges[column, position] = thresholds[ranks]
    nodes["offset"][splits], nodes["left"][splits] = column[distinct] * TILE, forest.lefts
    nodes["low"][splits] = ~forest.missing_left[splits]
    nodes["span"][splits] = position[distinct] + forest.missing_left[splits]
    return features[position == 0], edges


def _leaf_numbers(forest: Forest, nodes: Array) -> Array:
    """A left child keeps its parent's number, and the right child of a tree's k-th split has the number k."""
    splits, trees = forest.splits, forest.tree[forest.splits]
    numbers, giver = np.zeros(len(nodes), np.int64), np.arange(len(nodes))
    numbers[forest.lefts + 1] = np.arange(len(splits)) - np.searchsorted(trees, trees) + 1
    giver[forest.lefts] = splits
    for _ in range(int(forest.depth.max(initial=0)).bit_length()):
        giver = giver[giver]
    numbers = numbers[giver]
    nodes["own"], nodes["right"][splits] = numbers & 255, numbers[forest.lefts + 1] & 255
    return numbers


def _levels(forest: Forest, nodes: Array) -> tuple[Array, Array, Array]:
    """Each tree's test at each of the first depths, how many depths it has, and whether all its nodes agree."""
    splits, trees, depths = forest.splits, forest.tree[forest.splits], forest.depth[forest.splits]
    n_levels = np.zeros(len(forest.size), np.int64)
    np.maximum.at(n_levels, trees, depths.astype(np.int64) + 1)
    # A level with no split borrows the root's test, and both its outcomes lead to the same values.
    levels = np.repeat(forest.root, MAX_TABLE_LEVELS).reshape(-1, MAX_TABLE_LEVELS)
    depths = np.minimum(depths, MAX_TABLE_LEVELS - 1)
    levels[trees, depths] = splits
    identity = nodes["offset"].astype(np.int64) << 16 | nodes["span"].astype(np.int64) << 8 | nodes["low"]
    disagrees = np.bincount(trees, identity[levels[trees, depths]] != identity[splits], len(n_levels))
    return levels, n_levels, (disagrees == 0) & (n_levels <= MAX_TABLE_LEVELS)


def _table_leaves(forest: Forest, nodes: Array, trees: Array, n_levels: Array) -> Array:
    """The leaf for each pattern of outcomes, where bit k is set if level k sends a row right."""
    sizes = 1 << n_levels
    reached = np.repeat(forest.root[trees], sizes)
    pattern = np.arange(len(reached)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    for level in range(n_levels.max(initial=0)):
        moves = (forest.depth[reached] == level) & (forest.left[reached] != 0)
        reached = np.where(moves, nodes["left"][reached] + (pattern >> level & 1), reached)
    return reached


def pack(forest: Forest, start: Array) -> tuple[Packed, Array]:
    """The packed trees, and the feature that each column of codes holds."""
    nodes = np.zeros(len(forest.feature), TEST)
    nodes["left"], nodes["span"] = np.arange(len(nodes)), 255
    features, edges = _code_thresholds(forest, nodes)
    numbers, n_splits = _leaf_numbers(forest, nodes), forest.size // 2
    levels, n_levels, is_table = _levels(forest, nodes)
    tables, first_split = np.flatnonzero(is_table), np.cumsum(n_splits) - n_splits
    first_leaf = first_split + np.arange(len(n_splits))
    values, leaves = np.zeros(len(n_splits) + len(forest.splits)), np.flatnonzero(forest.feature < 0)
    values[first_leaf[forest.tree[leaves]] + numbers[leaves]] = forest.value[leaves]

    trees = np.zeros(len(n_splits), TREE)
    trees["method"] = np.where(is_table, TABLE, np.where(n_splits <= MAX_MASKED_SPLITS, MASK, WALK))
    trees["output"], trees["root"] = forest.output, forest.root
    trees["first_test"], trees["n_tests"], trees["first_value"] = first_split, n_splits, first_leaf
    sizes = 1 << n_levels[tables]
    trees["first_test"][tables] = len(forest.splits) + MAX_TABLE_LEVELS * np.arange(len(tables))
    trees["n_tests"][tables], trees["first_value"][tables] = n_levels[tables], len(values) + np.cumsum(sizes) - sizes
    packed = Packed(
        edges=edges_from(edges),
        trees=trees,
        nodes=nodes,
        node_values=forest.value,
        tests=nodes.take(np.concatenate([forest.splits, levels[tables].ravel()])),
        values=np.concatenate([values, forest.value[_table_leaves(forest, nodes, tables, n_levels[tables])]]),
        start=start,
    )
    return packed, features
