"""Arrange a model's trees for prediction on byte codes.

Only the thresholds that the trees use become edges. A feature with more than 254 of them fills several columns. Each
column is kept as two *lanes* of signed bytes, with missing values lowest in the first and highest in the second, so
that every split is one comparison: a row goes right if its byte is above the split's limit.
"""

from typing import Annotated

import numpy as np

from fastgb.kernels.bins import MAX_CODES
from fastgb.model.forest import Forest
from fastgb.runtime.structs import Array, Doubles, Ints, Longs, Struct

PREDICTION_TILE = 256  # rows predicted together
EDGES_PER_COLUMN = MAX_CODES - 2
TABLE, MASK, MASK_THEN_WALK = range(3)
MAX_MASKED_SPLITS = 255  # leaf numbers must fit a byte
SPLITS_BEFORE_WALKING = 63
MAX_TABLE_LEVELS, TABLE_ENTRIES_PER_NODE = 16, 8

# A test is its lane, then its limit in the lowest byte. With NO_LIMIT no row goes right.
NO_LIMIT = 127
# A node has its test in its low half. The high half is 256 times the distance to its left child, plus 255, less its
# limit, so that adding a row's byte carries into the distance if the row goes right. A leaf's distance is 0.
_LEAF = (255 - NO_LIMIT) << 32 | NO_LIMIT
# Each byte is there four times, since a processor spreads a word over a vector as it loads it, but not a byte.
SPREAD = np.dtype([(name, np.uint32) for name in ("offset", "limit", "own", "right")])
# `steps` counts a table's levels. Otherwise it bounds a walk from the root,
# and `steps_left` one from where the masked splits lead.
TREE = np.dtype(
    [(name, np.int32) for name in ("method", "root", "steps", "steps_left", "first_test", "n_tests", "first_entry")]
)


class Packed(Struct):
    trees: Annotated[Array, TREE]  # output by output, and in their order within each
    first_tree: Longs  # [output]; the next output's ends them
    nodes: Longs
    tests: Annotated[Array, SPREAD]  # each tree's masked splits
    levels: Annotated[Array, np.uint32, 2]  # [place in `trees`][bit]: the test that sets each bit of a table's pattern
    entries: Ints  # the node that each of a masked tree's numbers stands for
    values: Doubles  # by entry, then by node
    first_node: int  # in `values`
    start: Doubles
    has_large: bool  # a tree whose leaves a byte cannot number


def _code_splits(forest: Forest) -> tuple[Array, Array, Array]:
    """Each split's test, and each column's feature and edges."""
    splits = forest.splits
    thresholds, ranks = np.unique(forest.threshold[splits], return_inverse=True)
    keys, distinct = np.unique(forest.feature[splits].astype(np.int64) * len(thresholds) + ranks, return_inverse=True)
    features, ranks = np.divmod(keys, max(1, len(thresholds)))
    position = (np.arange(len(keys)) - np.searchsorted(features, features)) % EDGES_PER_COLUMN
    column = np.cumsum(position == 0) - 1
    edges = np.full((np.count_nonzero(position == 0), MAX_CODES), np.inf)
    edges[column, position] = thresholds[ranks]
    tests = (column << 9 | position ^ 128)[distinct] + 256 * ~forest.missing_left[splits]
    return tests, features[position == 0], edges


def _starts(sizes: Array) -> Array:
    return np.cumsum(sizes) - sizes


def _positions(sizes: Array) -> Array:
    """0 up to each of the sizes in turn."""
    return np.arange(sizes.sum()) - np.repeat(_starts(sizes), sizes)


def _spread(tests: Array, own: Array, right: Array) -> Array:
    spread = np.empty(len(tests), SPREAD)
    spread["offset"], spread["limit"] = (tests >> 8) * PREDICTION_TILE, (tests & 255) * 0x01010101
    spread["own"], spread["right"] = own * 0x01010101, right * 0x01010101
    return spread


def _masks(forest: Forest, tests: Array, n_tests: Array) -> tuple[Array, Array]:
    """The tests of each tree's first splits, and the node that each number stands for after them.

    A left child keeps its parent's number, and the right child of a tree's k-th split has the number k.
    """
    trees, ranks = np.repeat(np.arange(len(n_tests)), n_tests), _positions(n_tests)
    chosen = _starts(forest.size // 2)[trees] + ranks
    splits, lefts = forest.splits[chosen], forest.lefts[chosen]
    numbers, first_entry = np.zeros(len(forest.feature), np.int64), _starts(n_tests + 1)
    numbers[lefts + 1] = ranks + 1
    entries = np.repeat(forest.root, n_tests + 1)
    entries[first_entry[trees] + ranks + 1] = lefts + 1
    by_depth = np.argsort(forest.depth[splits].astype(np.uint16), kind="stable")
    for some in np.split(by_depth, np.cumsum(np.bincount(forest.depth[splits]))):
        numbers[lefts[some]] = numbers[splits[some]]
        entries[first_entry[trees[some]] + numbers[splits[some]]] = lefts[some]
    return _spread(tests[chosen], numbers[splits], ranks + 1), entries


def _levels(forest: Forest, tests: Array) -> tuple[Array, Array, Array]:
    """Each tree's tests from its deepest level up, how many depths it has, and whether it makes a table."""
    trees, depths = forest.tree[forest.splits], forest.depth[forest.splits]
    n_levels = np.zeros(len(forest.size), np.int64)
    np.maximum.at(n_levels, trees, depths.astype(np.int64) + 1)
    levels = np.full((len(n_levels), MAX_TABLE_LEVELS), NO_LIMIT, np.uint32)
    places = trees * MAX_TABLE_LEVELS + np.minimum(n_levels[trees] - 1 - depths, MAX_TABLE_LEVELS - 1)
    levels.put(places, tests)
    agrees = np.bincount(trees, levels.take(places) != tests, len(n_levels)) == 0
    most_entries = np.clip(TABLE_ENTRIES_PER_NODE * forest.size.astype(np.int64), 256, 2**MAX_TABLE_LEVELS)
    return levels, n_levels, agrees & (n_levels <= np.log2(most_entries))


def _table_leaves(forest: Forest, roots: Array, n_levels: Array) -> Array:
    """The leaf for each pattern of outcomes. The first level's is its highest bit, set if a row goes right."""
    leaves, starts = np.empty((1 << n_levels).sum(), np.int64), _starts(1 << n_levels)
    moves_at = np.where(forest.left != 0, forest.depth, -1)
    for height in np.unique(n_levels).tolist():
        firsts = roots[n_levels == height, None]
        reached = firsts
        for level in range(height):
            moves = moves_at[reached] == level
            reached = np.where(moves, firsts + forest.left[reached], reached).repeat(2, axis=1)
            reached[:, 1::2] += moves
        leaves[starts[n_levels == height, None] + np.arange(1 << height)] = reached
    return leaves


def pack(forest: Forest, start: Array) -> tuple[Packed, Array, Array]:
    """The packed trees, and each column's feature and edges."""
    tests, features, edges = _code_splits(forest)
    nodes = np.full(len(forest.feature), _LEAF)
    nodes[forest.splits] = (((forest.lefts - forest.splits) << 8) + 255 - tests.astype(np.int8)) << 32 | tests
    levels, n_levels, is_table = _levels(forest, tests)
    n_splits, heights = forest.size // 2, n_levels[is_table]
    n_masked = np.where(is_table, 0, np.where(n_splits <= MAX_MASKED_SPLITS, n_splits, SPLITS_BEFORE_WALKING))
    masks, entries = _masks(forest, tests, n_masked)
    leaves = _table_leaves(forest, forest.root[is_table], heights)

    trees = np.zeros(len(n_splits), TREE)
    trees["method"] = np.where(is_table, TABLE, np.where(n_masked == n_splits, MASK, MASK_THEN_WALK))
    walked = np.where(forest.left[entries] != 0, forest.depth[entries], 2**16)
    trees["root"], trees["steps"] = forest.root, n_levels
    trees["steps_left"] = n_levels - np.minimum.reduceat(walked, _starts(n_masked + 1))
    trees["first_test"], trees["n_tests"], trees["first_entry"] = _starts(n_masked), n_masked, _starts(n_masked + 1)
    trees["first_entry"][is_table] = len(entries) + _starts(1 << heights)
    order = np.argsort(forest.output, kind="stable")
    packed = Packed(
        trees=trees[order],
        first_tree=np.searchsorted(forest.output[order], np.arange(len(start) + 1)),
        nodes=nodes,
        tests=masks,
        levels=levels[order],
        entries=entries.astype(np.int32),
        values=np.concatenate([forest.value[entries], forest.value[leaves], forest.value]),
        first_node=len(entries) + len(leaves),
        start=start,
        has_large=bool((heights > 8).any() or (trees["method"] == MASK_THEN_WALK).any()),
    )
    return packed, features, edges
