"""Add up a group of trees for a tile of rows.

A tree sees a row only through the *pattern* of its distinct tests' outcomes. With few tests, as in a symmetric tree,
the patterns are walked once and the rows look their values up. Both ways give the same bits.
"""

from typing import Annotated, Any

import numpy as np
from numba import float64, uint8, uint16

from fastgb.inference.coding import Coding
from fastgb.inference.packing import PREDICTION_TILE
from fastgb.inference.shap.paths import Paths
from fastgb.inference.shap.walking import BLOCK, Slots, goes_right, walk
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.spans import clear, on_stack, skip
from fastgb.runtime.structs import Array, Bytes, Doubles, Longs, Struct
from fastgb.runtime.vectors import astype, counting, full, load, store, with_lane

MAX_TESTS = 16  # of a tree with a table
PATTERN_BYTES = MAX_TESTS * PREDICTION_TILE
NO_TABLE = -1
PATTERN_TESTS = np.arange(MAX_TESTS, dtype=np.int64) << 8  # for a lane of zeros and ones for each bit of a pattern


class Group(Struct):
    trees: Longs  # in the order of their outputs
    table_starts: Longs  # for each of those, or NO_TABLE
    pieces: Annotated[Array, np.int64, 2]  # [task]: a place in `trees`, and the first of a tile of its patterns


class Sums(Struct):
    coding: Coding
    pattern_tests: Longs
    tables: Doubles  # [tree][its player][pattern]
    slots: Slots
    of_tree: Annotated[Array, np.float64, 2]  # [thread][its player][row of a block]
    totals: Annotated[Array, np.float64, 2]  # [thread][player][row of a tile]
    has_total: Annotated[Array, np.uint8, 2]  # [thread][player]
    column_starts: Longs  # [player]: the first of its `columns`; the next player's ends them
    columns: Longs
    out: Annotated[Array, np.float64, 3]  # [row][output][column]


@inline
def _n_patterns(tree: Any) -> int:
    return max(BLOCK, 1 << tree.n_tests)


@kernel
def fill_table(paths: Paths, sums: Sums, group: Group, piece: int, thread: int) -> None:
    place, first = group.pieces[piece][0], group.pieces[piece][1]
    tree, table = paths.trees[group.trees[place]], skip(sums.tables, group.table_starts[place])
    lanes, values, n_patterns = on_stack(uint8, PATTERN_BYTES), sums.of_tree[thread], _n_patterns(tree)
    for pattern in range(first, min(first + PREDICTION_TILE, n_patterns), BLOCK):
        for bit in range(tree.n_tests):
            store(lanes, bit * PREDICTION_TILE, astype((counting(uint16, BLOCK) + pattern) >> bit & 1, uint8))
        walk(paths, sums.slots, thread, tree, sums.pattern_tests, lanes, BLOCK, values)
        for player in range(tree.n_players):
            store(table, player * n_patterns + pattern, load(values, player * BLOCK, BLOCK))


@inline
def _add_looked_up(paths: Paths, tree: Any, table: Doubles, lanes: Bytes, count: int, totals: Doubles) -> None:
    tests = skip(paths.tests, tree.first_test)
    players = skip(paths.players, tree.first_player)
    patterns = on_stack(uint16, PREDICTION_TILE)
    for row in range(0, count, BLOCK):
        some = full(0, uint16, BLOCK)
        for bit in range(tree.n_tests - 1, -1, -1):
            some = some + some + astype(goes_right(skip(lanes, row), tests[bit]), uint16)
        store(patterns, row, some)
    for player in range(tree.n_players):
        values, total = skip(table, player * _n_patterns(tree)), skip(totals, players[player] * PREDICTION_TILE)
        for row in range(0, count, 8):
            found = full(0, float64, 8)
            for lane in range(8):
                found = with_lane(found, lane, values[patterns[row + lane]])
            store(total, row, load(total, row, 8) + found)


@inline
def _add_walked(paths: Paths, sums: Sums, thread: int, tree: Any, count: int) -> None:
    tests, values, totals = skip(paths.tests, tree.first_test), sums.of_tree[thread], sums.totals[thread]
    for row in range(0, count, BLOCK):
        lanes = skip(sums.coding.lanes[thread], row)
        walk(paths, sums.slots, thread, tree, tests, lanes, min(BLOCK, count - row), values)
        for player in range(tree.n_players):
            at = paths.players[tree.first_player + player] * PREDICTION_TILE + row
            store(totals, at, load(totals, at, BLOCK) + load(values, player * BLOCK, BLOCK))


@inline
def _credit(sums: Sums, thread: int, first_row: int, count: int, output: int) -> None:
    """Move the players' totals to their columns."""
    has_total = sums.has_total[thread]
    for player in range(len(sums.column_starts) - 1):
        if not has_total[player]:
            continue
        total = skip(sums.totals[thread], player * PREDICTION_TILE)
        first = sums.column_starts[player]
        end = sums.column_starts[player + 1]
        part = 1 / (end - first)
        for index in range(first, end):
            column = sums.columns[index]
            for row in range(count):
                sums.out[first_row + row][output][column] += total[row] * part
        clear(total, (count + BLOCK - 1) & -BLOCK)
        has_total[player] = 0


@kernel
def explain_tile(paths: Paths, sums: Sums, group: Group, tile: int, thread: int) -> None:
    count = min(PREDICTION_TILE, sums.coding.n_rows - tile * PREDICTION_TILE)
    for place in range(len(group.trees)):
        tree, start = paths.trees[group.trees[place]], group.table_starts[place]
        if start == NO_TABLE:
            _add_walked(paths, sums, thread, tree, count)
        else:
            _add_looked_up(paths, tree, skip(sums.tables, start), sums.coding.lanes[thread], count, sums.totals[thread])
        for player in range(tree.n_players):
            sums.has_total[thread][paths.players[tree.first_player + player]] = 1
        if place + 1 == len(group.trees) or paths.trees[group.trees[place + 1]].output != tree.output:
            _credit(sums, thread, tile * PREDICTION_TILE, count, tree.output)
