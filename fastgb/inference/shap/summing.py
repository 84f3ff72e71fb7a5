"""Add up the SHAP values of a set of trees for a tile of rows. `explainer.py` runs these kernels.

A tree sees a row only through the *pattern* of its distinct tests' outcomes. With few tests, as in a symmetric tree,
each pattern is walked once (`walking.py`) to fill a *table*, and the rows look their values up. Otherwise the rows
themselves are walked. Both ways give the same bits.
"""

from typing import Annotated, Any

import numpy as np
from numba import float64, uint8, uint16

from fastgb.inference.coding import Coding
from fastgb.inference.planes import PLANE_SHIFT, PREDICTION_TILE
from fastgb.inference.set_planes import SetPlanes, write_tile_sets
from fastgb.inference.shap.paths import Paths
from fastgb.inference.shap.walking import WALK_ROWS, Slots, goes_right, walk
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.integers import round_up
from fastgb.runtime.spans import clear, on_stack, skip
from fastgb.runtime.structs import Array, Bytes, Doubles, Longs, Struct
from fastgb.runtime.vectors import astype, counting, full, load, store, with_lane

MAX_TESTS = 16  # of a tree with a table, so that a pattern is a uint16
NO_TABLE = -1
# Patterns are walked as if they were rows: plane k holds bit k of each, and test k asks whether that is above 0.
PATTERN_TESTS = np.arange(MAX_TESTS, dtype=np.int64) << PLANE_SHIFT
_PATTERN_PLANE_BYTES = MAX_TESTS * PREDICTION_TILE


class TreeSet(Struct):
    """The trees that one pass over the rows explains."""

    trees: Longs  # in the order of their outputs
    table_starts: Longs  # [place in `trees`]: where its table is in `Sums.tables`, or NO_TABLE
    table_tasks: Annotated[Array, np.int64, 2]  # [task]: a place in `trees`, and the first of a tile of its patterns


class Sums(Struct):
    """A table's SHAP values, and the room in which they are added up."""

    coding: Coding
    set_planes: SetPlanes
    pattern_tests: Longs
    tables: Doubles  # [tree of the set][its player][pattern]
    slots: Slots
    tree_values: Annotated[Array, np.float64, 2]  # [thread][the tree's player][row of a walk]
    totals: Annotated[Array, np.float64, 2]  # [thread][player][row of a tile]
    has_total: Annotated[Array, np.uint8, 2]  # [thread][player]
    column_starts: Longs  # [player]: the first of its `columns`; the next player's ends them
    columns: Longs
    out: Annotated[Array, np.float64, 3]  # [row][output][column]


@inline
def _n_patterns(tree: Any) -> int:
    return max(WALK_ROWS, 1 << tree.n_tests)


@kernel
def fill_table(paths: Paths, sums: Sums, tree_set: TreeSet, task: int, thread: int) -> None:
    """Write one tree's values for a tile of its patterns to `sums.tables`."""
    place, first = tree_set.table_tasks[task][0], tree_set.table_tasks[task][1]
    tree = paths.trees[tree_set.trees[place]]
    table = skip(sums.tables, tree_set.table_starts[place])
    n_patterns = _n_patterns(tree)
    planes = on_stack(uint8, _PATTERN_PLANE_BYTES)
    values = sums.tree_values[thread]
    for pattern in range(first, min(first + PREDICTION_TILE, n_patterns), WALK_ROWS):
        patterns = counting(uint16, WALK_ROWS) + pattern
        for bit in range(tree.n_tests):
            store(planes, bit * PREDICTION_TILE, astype((patterns >> bit) & 1, uint8))
        walk(paths, sums.slots, thread, tree, sums.pattern_tests, planes, WALK_ROWS, values)
        for player in range(tree.n_players):
            store(table, player * n_patterns + pattern, load(values, player * WALK_ROWS, WALK_ROWS))


@inline
def _add_looked_up(paths: Paths, tree: Any, table: Doubles, planes: Bytes, count: int, totals: Doubles) -> None:
    """Add a tree's values to `totals[player][row]`, from its table."""
    tests = skip(paths.tests, tree.first_test)
    players = skip(paths.players, tree.first_player)
    patterns = on_stack(uint16, PREDICTION_TILE)
    for row in range(0, count, WALK_ROWS):
        bits = full(0, uint16, WALK_ROWS)
        for bit in range(tree.n_tests - 1, -1, -1):
            bits = bits + bits + astype(goes_right(skip(planes, row), tests[bit]), uint16)
        store(patterns, row, bits)
    for player in range(tree.n_players):
        values = skip(table, player * _n_patterns(tree))
        total = skip(totals, players[player] * PREDICTION_TILE)
        for row in range(0, count, 8):
            found = full(0, float64, 8)
            for lane in range(8):
                found = with_lane(found, lane, values[patterns[row + lane]])
            store(total, row, load(total, row, 8) + found)


@inline
def _add_walked(paths: Paths, sums: Sums, thread: int, tree: Any, count: int) -> None:
    """Add a tree's values to the thread's `totals`, by walking the rows."""
    tests = skip(paths.tests, tree.first_test)
    values = sums.tree_values[thread]
    totals = sums.totals[thread]
    for row in range(0, count, WALK_ROWS):
        planes = skip(sums.coding.planes[thread], row)
        walk(paths, sums.slots, thread, tree, tests, planes, min(WALK_ROWS, count - row), values)
        for player in range(tree.n_players):
            place = paths.players[tree.first_player + player] * PREDICTION_TILE + row
            store(totals, place, load(totals, place, WALK_ROWS) + load(values, player * WALK_ROWS, WALK_ROWS))


@inline
def _credit_columns(sums: Sums, thread: int, first_row: int, count: int, output: int) -> None:
    """Share each player's totals out among its columns in `out`, and clear them."""
    has_total = sums.has_total[thread]
    for player in range(len(sums.column_starts) - 1):
        if not has_total[player]:
            continue
        total = skip(sums.totals[thread], player * PREDICTION_TILE)
        first, end = sums.column_starts[player], sums.column_starts[player + 1]
        share = 1 / (end - first)
        for index in range(first, end):
            column = sums.columns[index]
            for row in range(count):
                sums.out[first_row + row][output][column] += total[row] * share
        clear(total, round_up(count, WALK_ROWS))
        has_total[player] = 0


@kernel
def explain_tile(paths: Paths, sums: Sums, tree_set: TreeSet, tile: int, thread: int) -> None:
    """Add a set's values to a tile's rows of `sums.out`, from the planes that `code_tile` has just made."""
    first_row = tile * PREDICTION_TILE
    count = min(PREDICTION_TILE, sums.coding.n_rows - first_row)
    n_trees = len(tree_set.trees)
    for place in range(n_trees):
        tree = paths.trees[tree_set.trees[place]]
        write_tile_sets(sums.set_planes, tree_set.trees[place], count, sums.coding.planes[thread])
        if tree_set.table_starts[place] == NO_TABLE:
            _add_walked(paths, sums, thread, tree, count)
        else:
            table = skip(sums.tables, tree_set.table_starts[place])
            _add_looked_up(paths, tree, table, sums.coding.planes[thread], count, sums.totals[thread])
        for player in range(tree.n_players):
            sums.has_total[thread][paths.players[tree.first_player + player]] = 1
        ends_output = place + 1 == n_trees or paths.trees[tree_set.trees[place + 1]].output != tree.output
        if ends_output:
            _credit_columns(sums, thread, first_row, count, tree.output)
