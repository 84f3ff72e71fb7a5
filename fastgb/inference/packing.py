r"""Arrange a model's trees for `scoring.py`. The predictor packs them once, with the tests of `planes.py`.

A tile of rows passes through a tree by one of three methods. Each gives a row the number of an *exit*.

TABLE, if all splits of a depth have one test, as in a symmetric tree. The outcomes are the bits of the exit's number,
the root's highest, and the exit is a leaf.

MASK, for any other tree of up to 256 leaves. All rows start at exit 0, and meet every split in order. Split k moves
the rows that are at its own exit and go right to exit k + 1. Those that go left keep their number.

              split 0            split   from exit   to exit
              /     \              0         0          1
         split 1   split 2         1         0          2
          /   \     /   \          2         1          3
    exit 0     2   1     3

MASK_THEN_WALK, for a larger tree. Its first splits are masked, and rows walk on from the nodes of their exits.
A single row walks every tree that is not a table from its root. A walk reads one int64 for each node:

    bit  63                               32 31             0
        |  256 * distance + 255 - limit     |      test      |     distance: to the left child, or 0 in a leaf

Adding a row's byte to the high half carries into the distance just if the row goes right, so a move has no branch.

`values` holds:  | the masked trees' exits | the tables' exits | all nodes |
                   ^ a tree's `first_exit` is in one of these   ^ first_node

For shared trees `vector_starts` is laid out so, and points into `values`, which then holds the leaves' vectors.
"""

from typing import Annotated

import numpy as np

from fastgb.inference.planes import NO_LIMIT, PLANE_SHIFT, PREDICTION_TILE
from fastgb.inference.set_planes import SetPlanes, plan_sets
from fastgb.model.forest import LEAF, Forest
from fastgb.model.model import Model
from fastgb.runtime.structs import Array, Doubles, Ints, Longs, Struct

TABLE, MASK, MASK_THEN_WALK = range(3)
BYTE_DEPTH = 8  # a byte can number the exits of a table so deep
VECTOR_LANES = 8  # outputs that are added at once; the last load of a vector may reach into the next
_MAX_MASKED_SPLITS = 255  # likewise those of so many masked splits
_SPLITS_BEFORE_WALKING = 63  # every row meets each masked split, but then has a shorter walk
_MAX_TABLE_DEPTH = 16
_TABLE_EXITS_A_NODE = 8  # a deep tree with few nodes would make a table that is mostly repeats
_BEYOND_ANY_DEPTH = 2**16

_TREE = np.dtype(
    [
        ("method", np.int32),
        ("number", np.int32),  # in the forest
        ("root", np.int32),  # in `nodes`
        ("depth", np.int32),  # a table's number of tests, or the most moves of a walk from the root
        ("depth_after_masks", np.int32),  # the most moves of a walk from an exit
        ("first_mask", np.int32),
        ("n_masks", np.int32),
        ("first_exit", np.int32),  # in `values`, and for a masked tree in `exit_nodes` too
    ]
)
# The last three hold a byte four times: a processor spreads a word over a vector as it loads it, but not a byte.
_MASKED_SPLIT = np.dtype([(name, np.uint32) for name in ("plane_start", "limit", "from_exit", "to_exit")])
_FOUR_TIMES = 0x01010101


class Packed(Struct):
    trees: Annotated[Array, _TREE]  # output by output, and in their order within each
    first_tree: Longs  # [output]; the next output's ends them
    nodes: Longs  # in the forest's order
    masks: Annotated[Array, _MASKED_SPLIT]
    table_tests: Annotated[Array, np.uint32, 2]  # [place in `trees`][bit]: the test that sets that bit of an exit
    sets: SetPlanes
    row_nodes: Longs  # these two have a single row's tests, which differ only for sets
    row_table_tests: Annotated[Array, np.uint32, 2]
    exit_nodes: Ints  # the node that each exit of a masked tree stands for
    values: Doubles
    vector_starts: Longs  # empty unless the trees are shared
    first_node: int  # in `values`
    start: Doubles  # [output]: the score before any tree
    has_large: bool  # whether some tree has more leaves than a byte can number


def _starts(sizes: Array) -> Array:
    """Where ranges of these sizes start, if they lie end to end."""
    return np.cumsum(sizes) - sizes


def _masks(forest: Forest, tests: Array, n_masks: Array) -> tuple[Array, Array]:
    """The first `n_masks[tree]` splits of each tree as masks, and the node of each of the exits that they leave."""
    trees = np.repeat(np.arange(len(n_masks)), n_masks)
    ranks = np.arange(len(trees)) - _starts(n_masks)[trees]  # within the tree
    chosen = _starts(forest.size // 2)[trees] + ranks  # among `forest.splits`
    splits, lefts = forest.splits[chosen], forest.lefts[chosen]
    first_exits = _starts(n_masks + 1)[trees]

    # A right child opens an exit.
    exit_of_node = np.zeros(len(forest.feature), np.int64)
    exit_of_node[lefts + 1] = ranks + 1
    exit_nodes = np.repeat(forest.root, n_masks + 1)
    exit_nodes[first_exits + ranks + 1] = lefts + 1

    # A left child takes over its parent's, so parents must come first.
    depths = forest.depth[splits]
    by_depth = np.argsort(depths.astype(np.uint16), kind="stable")
    for of_depth in np.split(by_depth, np.cumsum(np.bincount(depths))):
        exits = exit_of_node[splits[of_depth]]
        exit_of_node[lefts[of_depth]] = exits
        exit_nodes[first_exits[of_depth] + exits] = lefts[of_depth]

    masked_tests = tests[chosen]
    masks = np.empty(len(chosen), _MASKED_SPLIT)
    masks["plane_start"] = (masked_tests >> PLANE_SHIFT) * PREDICTION_TILE
    masks["limit"] = (masked_tests & 0xFF) * _FOUR_TIMES
    masks["from_exit"] = exit_of_node[splits] * _FOUR_TIMES
    masks["to_exit"] = (ranks + 1) * _FOUR_TIMES
    return masks, exit_nodes


def _find_tables(forest: Forest, tests: Array) -> tuple[Array, Array, Array]:
    """For each tree: a test for each depth from the deepest up, the tree's depth, and whether it makes a table."""
    n_trees = len(forest.size)
    trees = forest.tree[forest.splits]
    split_depths = forest.depth[forest.splits]
    depths = np.zeros(n_trees, np.int64)
    np.maximum.at(depths, trees, split_depths.astype(np.int64) + 1)

    # All splits of a depth write to one place. If each then finds its own test there, they agree.
    table_tests = np.full((n_trees, _MAX_TABLE_DEPTH), NO_LIMIT, np.uint32)
    bits = np.minimum(depths[trees] - 1 - split_depths, _MAX_TABLE_DEPTH - 1)
    places = trees * _MAX_TABLE_DEPTH + bits
    table_tests.put(places, tests)
    n_disagreeing = np.bincount(trees, table_tests.take(places) != tests, n_trees)

    most_exits = np.clip(_TABLE_EXITS_A_NODE * forest.size.astype(np.int64), 2**BYTE_DEPTH, 2**_MAX_TABLE_DEPTH)
    return table_tests, depths, (n_disagreeing == 0) & (depths <= np.log2(most_exits))


def _table_leaves(forest: Forest, roots: Array, depths: Array) -> Array:
    """The leaf of each exit, for the tables with these roots and depths, end to end."""
    n_exits = 1 << depths
    starts = _starts(n_exits)
    leaves = np.empty(n_exits.sum(), np.int64)
    splits_at_depth = np.where(forest.left != 0, forest.depth, -1)
    for table_depth in np.unique(depths).tolist():
        tables = depths == table_depth
        table_roots = roots[tables, None]
        reached = table_roots  # [table][the outcomes so far]
        for depth in range(table_depth):
            moves = splits_at_depth[reached] == depth  # a leaf stays, and so does a node that skips this depth
            reached = np.where(moves, table_roots + forest.left[reached], reached).repeat(2, axis=1)
            reached[:, 1::2] += moves  # to the right child
        leaves[starts[tables, None] + np.arange(1 << table_depth)] = reached
    return leaves


def _values(forest: Forest, nodes: list[Array | slice]) -> tuple[Array, Array]:
    """`Packed.values` and `Packed.vector_starts`, for these lists of nodes end to end."""
    if not forest.is_shared:
        return np.concatenate([forest.value[each] for each in nodes]), np.empty(0, np.int64)
    starts = _starts(np.where(forest.feature == LEAF, forest.value.shape[1], 0))
    return np.append(forest.value, np.zeros(VECTOR_LANES)), np.concatenate([starts[each] for each in nodes])


def _nodes(forest: Forest, tests: Array) -> Array:
    """The int64 that a walk reads for each node."""
    nodes = np.full(len(forest.feature), (255 - NO_LIMIT) << 32 | NO_LIMIT)  # a leaf keeps every row where it is
    distances = forest.lefts - forest.splits
    limits = tests.astype(np.int8)
    nodes[forest.splits] = (256 * distances + 255 - limits) << 32 | tests
    return nodes


def pack(model: Model, tests: Array, n_columns: int) -> Packed:
    """Pack a model's trees, given the `tests[split]` of `splits_as_tests` and its number of columns."""
    forest = model.forest
    sets, tests, row_tests = plan_sets(model, tests, n_columns)
    table_tests, depths, is_table = _find_tables(forest, tests)
    n_splits = forest.size // 2
    is_small = n_splits <= _MAX_MASKED_SPLITS
    methods = np.where(is_small, MASK, MASK_THEN_WALK)
    methods[is_table] = TABLE
    n_masks = np.where(is_small, n_splits, _SPLITS_BEFORE_WALKING)
    n_masks[is_table] = 0

    masks, exit_nodes = _masks(forest, tests, n_masks)
    table_leaves = _table_leaves(forest, forest.root[is_table], depths[is_table])
    first_exits = _starts(n_masks + 1)
    walk_starts = np.where(forest.left[exit_nodes] != 0, forest.depth[exit_nodes], _BEYOND_ANY_DEPTH)
    trees = np.zeros(len(methods), _TREE)
    trees["method"] = methods
    trees["number"] = np.arange(len(trees))
    trees["root"] = forest.root
    trees["depth"] = depths
    trees["depth_after_masks"] = depths - np.minimum.reduceat(walk_starts, first_exits)
    trees["first_mask"], trees["n_masks"] = _starts(n_masks), n_masks
    trees["first_exit"] = first_exits
    trees["first_exit"][is_table] = len(exit_nodes) + _starts(1 << depths[is_table])

    values, vector_starts = _values(forest, [exit_nodes, table_leaves, slice(None)])
    order = np.argsort(forest.output, kind="stable")
    nodes = row_nodes = _nodes(forest, tests)
    table_tests = row_table_tests = table_tests[order]
    if len(sets.tree_sets):
        row_nodes = _nodes(forest, row_tests)
        row_table_tests = _find_tables(forest, row_tests)[0][order]
    return Packed(
        trees=trees[order],
        first_tree=np.searchsorted(forest.output[order], np.arange(len(model.start) + 1)),
        nodes=nodes,
        masks=masks,
        table_tests=table_tests,
        sets=sets,
        row_nodes=row_nodes,
        row_table_tests=row_table_tests,
        exit_nodes=exit_nodes.astype(np.int32),
        values=values,
        vector_starts=vector_starts,
        first_node=len(exit_nodes) + len(table_leaves),
        start=model.start,
        has_large=bool((depths[is_table] > BYTE_DEPTH).any() or (methods == MASK_THEN_WALK).any()),
    )
