"""Arrange each tree's splits depth first, with what `walking.py` must know of the path above them.

A split's *first* child is its left one, unless only the right one splits again. A walk keeps its state in *slots*, for
the nodes on its path and their siblings: slot 0 is the root's, and at depth k the first child has 2k and the second
2k + 1. Tests and players are numbered within each tree.
"""

import copy
from typing import Annotated

import numpy as np

from fastgb.model.forest import LEAF, Forest
from fastgb.runtime.arithmetic import gauss_legendre
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.spans import skip
from fastgb.runtime.structs import Array, Ints, Longs, Struct

POINT_LANES = 4  # points of a rule in a vector

_SPLIT = np.dtype(
    [
        ("share", np.float64),  # the first child's part of the cover
        ("reach", np.float64),  # the product of the shares of this player's splits above, along the path
        ("first_value", np.float64),  # the children's mean values
        ("second_value", np.float64),
        ("slot", np.int32),
        ("gate", np.int32),  # the slot just below the last split above by the same player, or 0
        ("test", np.int32),
        ("player", np.int32),
        ("is_flipped", np.int32),  # the first child is the right one
        ("n_branches", np.int32),  # how many of the children split again
    ]
)
_TREE = np.dtype(
    [(name, np.int64) for name in ("output", "root", "depth", "n_points")]  # those of the rule that it needs
    + [(name, np.int64) for name in ("first_split", "n_splits", "first_test", "n_tests", "first_player", "n_players")]
    + [("mean", np.float64)]
)
_NODE = np.dtype(
    [(name, np.int32) for name in ("left", "parent", "test", "player", "slot")]
    + [
        ("n_splits", np.int32),  # in its subtree
        ("place", np.int32),  # among its tree's splits, depth first
        ("n_players", np.int32),  # the distinct ones above it
        ("cover", np.float64),
        ("mean", np.float64),  # of the leaves below it, by their cover
        ("reach", np.float64),  # the product of the shares of its parent's player, down to here
    ]
)


class Paths(Struct):
    trees: Annotated[Array, _TREE]
    splits: Annotated[Array, _SPLIT]
    tests: Longs  # each tree's distinct ones, as `planes.py` has them
    players: Ints  # each tree's distinct ones
    points: Annotated[Array, np.float64, 2]  # [number of points][point]: the Gauss-Legendre rule on [0, 1]
    weights: Annotated[Array, np.float64, 2]  # likewise


class _Nodes(Struct):
    all: Annotated[Array, _NODE]


@inline
def _share(cover: float, other: float) -> float:
    return cover / (cover + other) if cover + other > 0 else 0.5


@inline
def _sum_subtrees(nodes: Array, n_nodes: int) -> None:
    """From the leaves up, write each node's `mean`, `n_splits` and `parent`."""
    for index in range(n_nodes - 1, -1, -1):
        node = nodes[index]
        if node.left:
            left, right = nodes[node.left], nodes[node.left + 1]
            node.mean = right.mean + _share(left.cover, right.cover) * (left.mean - right.mean)
            node.n_splits = 1 + left.n_splits + right.n_splits
            left.parent = right.parent = index


@kernel
def _order_splits(paths: Paths, forest_nodes: _Nodes) -> None:
    """Write `paths.splits` and each tree's `mean`, `depth` and `n_points`, from the nodes that `paths_of` fills in."""
    for number in range(len(paths.trees)):
        tree = paths.trees[number]
        nodes = skip(forest_nodes.all, tree.root)
        n_nodes = 2 * tree.n_splits + 1
        _sum_subtrees(nodes, n_nodes)
        tree.mean = nodes[0].mean
        nodes[0].reach = 1.0
        for index in range(n_nodes):  # parents come before their children
            node = nodes[index]
            if not node.left:
                continue
            gate = index
            while gate and nodes[nodes[gate].parent].player != node.player:
                gate = nodes[gate].parent
            flip = 1 if nodes[node.left + 1].left and not nodes[node.left].left else 0
            first, second = nodes[node.left + flip], nodes[node.left + 1 - flip]

            split = paths.splits[tree.first_split + node.place]
            split.share = _share(first.cover, second.cover)
            split.reach = nodes[gate].reach
            split.first_value, split.second_value = first.mean, second.mean
            split.slot = node.slot
            split.gate = nodes[gate].slot
            split.test = node.test
            split.player = node.player
            split.is_flipped = flip
            if second.left:
                split.n_branches = 2
            elif first.left:
                split.n_branches = 1

            child_depth = (node.slot >> 1) + 1
            first.n_players = second.n_players = node.n_players + 1 if gate == 0 else node.n_players
            first.slot, second.slot = 2 * child_depth, 2 * child_depth + 1
            first.place = node.place + 1
            second.place = first.place + first.n_splits
            first.reach = split.reach * split.share
            second.reach = split.reach * _share(second.cover, first.cover)
            tree.depth = max(tree.depth, child_depth)
            tree.n_points = max(tree.n_points, (first.n_players + 1) // 2)  # exact for so many players on a path


def _number_within_trees(forest: Forest, keys: Array) -> tuple[Array, Array, Array]:
    """Number the distinct `keys[split]` of each tree from 0.

    Return each split's number; tree after tree, a node that has each number; and where each tree's start among those.
    """
    trees = forest.tree[forest.splits]
    _, examples, numbers = np.unique(trees * (keys.max(initial=0) + 1) + keys, return_index=True, return_inverse=True)
    starts = np.searchsorted(trees[examples], np.arange(len(forest.size) + 1))
    return numbers - starts[trees], forest.splits[examples], starts


def _rules(n_points: Array) -> tuple[Array, Array]:
    """`Paths.points` and `Paths.weights`, for the rules that the trees need."""
    most = n_points.max(initial=0)
    shape = most + 1, most + POINT_LANES  # a vector may overrun a rule
    points, weights = np.ones(shape), np.zeros(shape)
    for count in np.unique(n_points[n_points > 0]):
        wide_points, wide_weights = gauss_legendre(int(count))  # on [-1, 1]
        points[count, :count] = (wide_points + 1) / 2
        weights[count, :count] = wide_weights / 2
    return points, weights


def paths_of(forest: Forest, tests: Array, player_of: Array) -> tuple[Paths, Array]:
    """Arrange a forest, given `tests[node]` and `player_of[feature]`. Shared trees stand for their first output.

    The nodes that come back too are for `for_output`.
    """
    splits = forest.splits
    test_numbers, nodes_by_test, test_starts = _number_within_trees(forest, tests[splits])
    player_numbers, nodes_by_player, player_starts = _number_within_trees(forest, player_of[forest.feature[splits]])

    nodes = np.zeros(len(tests), _NODE)
    nodes["left"] = forest.left
    nodes["cover"] = forest.cover
    is_leaf = forest.feature == LEAF
    nodes["mean"][is_leaf] = forest.value[:, 0] if forest.is_shared else forest.value[is_leaf]
    nodes["test"][splits] = test_numbers
    nodes["player"][splits] = player_numbers

    trees = np.zeros(len(forest.size), _TREE)
    trees["output"] = forest.output
    trees["root"] = forest.root
    trees["n_splits"] = forest.size // 2
    trees["first_split"] = np.cumsum(trees["n_splits"]) - trees["n_splits"]
    trees["first_test"], trees["n_tests"] = test_starts[:-1], np.diff(test_starts)
    trees["first_player"], trees["n_players"] = player_starts[:-1], np.diff(player_starts)

    paths = Paths(
        trees=trees,
        splits=np.zeros(len(splits), _SPLIT),
        tests=tests[nodes_by_test],
        players=player_of[forest.feature[nodes_by_player]].astype(np.int32),
        points=np.empty((0, 0)),
        weights=np.empty((0, 0)),
    )
    _order_splits(paths, _Nodes(all=nodes))
    paths.points, paths.weights = _rules(trees["n_points"])
    return paths, nodes


def for_output(paths: Paths, nodes: Array, forest: Forest, output: int) -> Paths:
    """The paths of shared trees, with the values of this output. Those of all outputs would take too much memory."""
    nodes = nodes.copy()
    nodes["mean"][forest.feature == LEAF] = forest.value[:, output]
    own = copy.copy(paths)
    own.splits = np.zeros(len(paths.splits), _SPLIT)
    own.trees = paths.trees.copy()
    own.trees["output"] = output
    _order_splits(own, _Nodes(all=nodes))
    return own
