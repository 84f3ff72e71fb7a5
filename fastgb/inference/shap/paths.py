"""Arrange each tree's splits depth first, with what a walk must know of the path above them.

The nodes on the path of a walk and their siblings have *slots*: 0 for the root, and 2k and 2k + 1 at depth k.
"""

from typing import Annotated

import numpy as np

from fastgb.model.forest import LEAF, Forest
from fastgb.runtime.arithmetic import gauss_legendre
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.spans import skip
from fastgb.runtime.structs import Array, Ints, Longs, Struct

# A split's first child is its left one, unless only the right one splits again.
SPLIT = np.dtype(
    [(name, np.float64) for name in ("share", "reach", "first_value", "second_value")]
    + [(name, np.int32) for name in ("slot", "gate", "test", "player", "is_flipped", "n_branches")]
)
# share: the first child's part of the cover. gate: the slot just below the last split above by the same player, or 0.
# reach: the product of that player's shares down to the gate. test, player: numbers within the tree.
# n_branches: how many of the children split again.
_TREE_FIELDS = "output", "root", "first_split", "n_splits", "first_test", "n_tests", "first_player", "n_players"
TREE = np.dtype([(name, np.int64) for name in (*_TREE_FIELDS, "depth", "n_points")] + [("mean", np.float64)])
_NODE = np.dtype(
    [(name, np.int32) for name in ("left", "test", "player", "parent", "n_splits", "place", "slot", "n_players")]
    + [(name, np.float64) for name in ("cover", "mean", "reach")]
)


class Paths(Struct):
    trees: Annotated[Array, TREE]
    splits: Annotated[Array, SPLIT]
    tests: Longs  # each tree's distinct ones: a lane, then a limit in the lowest byte
    players: Ints  # likewise
    points: Annotated[Array, np.float64, 2]  # [number of points]: those of the Gauss-Legendre rule on [0, 1]
    weights: Annotated[Array, np.float64, 2]


class _Nodes(Struct):
    all: Annotated[Array, _NODE]


@inline
def _share(cover: float, other: float) -> float:
    return cover / (cover + other) if cover + other > 0 else 0.5


@inline
def _sum_subtrees(nodes: Array, size: int) -> None:
    for index in range(size - 1, -1, -1):
        node = nodes[index]
        if node.left:
            left, right = nodes[node.left], nodes[node.left + 1]
            node.mean = right.mean + _share(left.cover, right.cover) * (left.mean - right.mean)
            node.n_splits, left.parent, right.parent = 1 + left.n_splits + right.n_splits, index, index


@kernel
def order_splits(paths: Paths, given: _Nodes) -> None:
    for number in range(len(paths.trees)):
        tree = paths.trees[number]
        nodes, size = skip(given.all, tree.root), 2 * tree.n_splits + 1
        _sum_subtrees(nodes, size)
        tree.mean, nodes[0].reach = nodes[0].mean, 1.0
        for index in range(size):
            node = nodes[index]
            if not node.left:
                continue
            above = index
            while above and nodes[nodes[above].parent].player != node.player:
                above = nodes[above].parent
            flip = 1 if nodes[node.left + 1].left and not nodes[node.left].left else 0
            first, second = nodes[node.left + flip], nodes[node.left + 1 - flip]
            split = paths.splits[tree.first_split + node.place]
            split.share = _share(first.cover, second.cover)
            split.reach = nodes[above].reach
            split.gate = nodes[above].slot
            split.slot, split.test, split.player, split.is_flipped = node.slot, node.test, node.player, flip
            split.first_value, split.second_value = first.mean, second.mean
            split.n_branches = (first.left > 0) + (second.left > 0)
            first.place, second.place = node.place + 1, node.place + 1 + first.n_splits
            first.slot, second.slot = (node.slot | 1) + 1, (node.slot | 1) + 2
            first.reach, second.reach = split.reach * split.share, split.reach * _share(second.cover, first.cover)
            first.n_players = second.n_players = node.n_players + (above == 0)
            tree.depth = max(tree.depth, first.slot >> 1)
            tree.n_points = max(tree.n_points, (first.n_players + 1) >> 1)  # exact for so many players on a path


def _number_within_trees(forest: Forest, keys: Array) -> tuple[Array, Array, Array]:
    """Number each tree's distinct keys. Return each split's number, a split for each number, and where trees start."""
    trees = forest.tree[forest.splits]
    _, examples, numbers = np.unique(trees * (keys.max(initial=0) + 1) + keys, return_index=True, return_inverse=True)
    starts = np.searchsorted(trees[examples], np.arange(len(forest.size) + 1))
    return numbers - starts[trees], forest.splits[examples], starts


def _rules(counts: Array) -> tuple[Array, Array]:
    most = counts.max(initial=0)
    points, weights = np.ones((most + 1, most + 4)), np.zeros((most + 1, most + 4))  # a vector may overrun a rule
    for count in np.unique(counts[counts > 0]):
        roots, sizes = gauss_legendre(int(count))
        points[count, :count], weights[count, :count] = (roots + 1) / 2, sizes / 2
    return points, weights


def paths_of(forest: Forest, tests: Array, player_of: Array) -> Paths:
    """`tests` has one for each node, and `player_of` a player for each feature."""
    nodes, trees, splits = np.zeros(len(tests), _NODE), np.zeros(len(forest.size), TREE), forest.splits
    nodes["left"], nodes["cover"] = forest.left, forest.cover
    nodes["mean"] = np.where(forest.feature == LEAF, forest.value, 0)
    trees["output"], trees["root"], trees["n_splits"] = forest.output, forest.root, forest.size // 2
    trees["first_split"] = np.cumsum(trees["n_splits"]) - trees["n_splits"]
    nodes["test"][splits], testing, starts = _number_within_trees(forest, tests[splits])
    trees["first_test"], trees["n_tests"] = starts[:-1], np.diff(starts)
    nodes["player"][splits], playing, starts = _number_within_trees(forest, player_of[forest.feature[splits]])
    trees["first_player"], trees["n_players"] = starts[:-1], np.diff(starts)
    paths = Paths(
        trees=trees,
        splits=np.zeros(len(splits), SPLIT),
        tests=tests[testing],
        players=player_of[forest.feature[playing]].astype(np.int32),
        points=np.empty((0, 0)),
        weights=np.empty((0, 0)),
    )
    order_splits(paths, _Nodes(all=nodes))
    paths.points, paths.weights = _rules(trees["n_points"])
    return paths
