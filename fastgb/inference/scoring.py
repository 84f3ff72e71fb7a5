"""Sum one output's trees, or the shared ones, for a tile of rows or for one row, by the methods of `packing.py`.

`prediction.py` calls this with the rows' planes as signed bytes. Whatever the method, trees are added in order and in
float64, as in training, so the scores have the same bits.
"""

from collections.abc import Callable

from numba import float64, int8, int32, int64, uint8, uint32

from fastgb.inference.packing import BYTE_DEPTH, MASK, TABLE, VECTOR_LANES, Packed
from fastgb.inference.planes import PLANE_SHIFT, PREDICTION_TILE
from fastgb.inference.set_planes import write_tile_sets
from fastgb.runtime.compiler import inline, routine
from fastgb.runtime.spans import as_span, on_stack, prefetch, skip
from fastgb.runtime.structs import Array, Bytes, Doubles, Ints, Longs
from fastgb.runtime.vectors import Vector, astype, full, load, store, to_bits, view, where, with_lane

_WIDTH = 128  # rows that meet a split together; more would need more registers for their exits
_WIDTH_IN_WORDS = _WIDTH // 4  # a kernel needs a number of lanes as a literal
_WALKERS = 8  # rows, or trees, that make each move together, so that their loads overlap
_TREES_AT_ONCE = 128  # that a single row finds its leaves in before it adds them up
_SHARED_AT_ONCE = 8  # trees that a tile finds its leaves in before it adds them up; their vectors stay in the cache
_NODES_A_CACHE_LINE = 8
_ROOM_A_ROW = 3 * _TREES_AT_ONCE
_STARTS_A_TILE = PREDICTION_TILE * _SHARED_AT_ONCE
_LINES_PREFETCHED = 4  # of a tree, from its root


@inline
def _spread(word: int) -> Vector:
    """A byte for each of `_WIDTH` rows, from a word that holds it four times."""
    return view(full(word, uint32, _WIDTH_IN_WORDS), uint8)


@inline
def _table_exits(tests: Array, n_bits: int, planes: Array) -> Vector:
    """A byte for each of `_WIDTH` rows, with bit k set if `tests[k]` sends it right."""
    exits = full(0, uint8, _WIDTH)
    for bit in range(n_bits - 1, -1, -1):
        test = tests[bit]
        goes_right = load(planes, (test >> PLANE_SHIFT) * PREDICTION_TILE, _WIDTH) > test  # only its low byte counts
        exits = exits + exits + astype(goes_right, uint8)
    return exits


@inline
def _masked_exits(masks: Array, n_masks: int, planes: Array) -> Vector:
    """The exit of each of `_WIDTH` rows after a tree's masked splits."""
    exits = full(0, uint8, _WIDTH)
    for index in range(n_masks):
        mask = masks[index]
        goes_right = load(planes, mask.plane_start, _WIDTH) > view(_spread(mask.limit), int8)
        exits = where((exits == _spread(mask.from_exit)) & goes_right, _spread(mask.to_exit), exits)
    return exits


@inline
def _walk(nodes: Longs, planes: Array, is_tile: bool, most_moves: int, reached: Ints) -> None:
    """Move each of `reached[walker]` down from its node to a leaf."""
    halves = as_span(nodes, uint32)
    node_of = on_stack(int64, _WALKERS)  # stays in registers
    for walker in range(_WALKERS):
        node_of[walker] = reached[walker]
    any_moved = 1
    while any_moved and most_moves:
        any_moved = 0
        most_moves -= 1
        for walker in range(_WALKERS):
            node = node_of[walker]
            plane = halves[2 * node] >> PLANE_SHIFT
            byte = skip(planes, walker)[plane * PREDICTION_TILE] if is_tile else planes[plane]
            distance = uint32(halves[2 * node + 1] + byte) >> 8
            node_of[walker] = node + distance
            any_moved |= distance
    for walker in range(_WALKERS):
        reached[walker] = node_of[walker]


@routine
def _walk_rows(nodes: Longs, planes: Array, most_moves: int, reached: Ints) -> None:
    """The walkers are rows of a tile, in one tree."""
    _walk(nodes, planes, True, most_moves, reached)


@routine
def _walk_trees(nodes: Longs, planes: Array, most_moves: int, reached: Ints) -> None:
    """The walkers are trees, for a single row."""
    _walk(nodes, planes, False, most_moves, reached)


@inline
def _find_exits(packed: Packed, index: int, planes: Array, count: int, exits: Bytes) -> bool:
    """Set `exits[row]` to a masked tree's exit, or the low byte of a table's. Return whether those are its leaves."""
    tree = packed.trees[index]
    write_tile_sets(packed.sets, tree.number, count, planes)
    for row in range(0, count, _WIDTH):
        if tree.method == TABLE:
            n_bits = min(tree.depth, BYTE_DEPTH)
            store(exits, row, _table_exits(packed.table_tests[index], n_bits, skip(planes, row)))
        else:
            masks = skip(packed.masks, tree.first_mask)
            store(exits, row, _masked_exits(masks, tree.n_masks, skip(planes, row)))
    return tree.method == MASK or (tree.method == TABLE and tree.depth <= BYTE_DEPTH)


@inline
def _find_large(packed: Packed, index: int, planes: Array, count: int, exits: Bytes, reached: Ints) -> int:
    """Take up to `_WIDTH` rows from their exits to the leaves of a tree that has more than a byte can number.

    A row's place in `values` is `reached[row]`, counted from the place that is returned.
    """
    tree = packed.trees[index]
    if tree.method == TABLE:
        high_tests = skip(packed.table_tests[index], BYTE_DEPTH)
        high_bytes = astype(_table_exits(high_tests, tree.depth - BYTE_DEPTH, planes), int32)
        store(reached, 0, high_bytes << BYTE_DEPTH | astype(load(exits, 0, _WIDTH), int32))
        return tree.first_exit
    exit_nodes = skip(packed.exit_nodes, tree.first_exit)
    for first in range(0, count, _WALKERS):
        for row in range(_WALKERS):
            reached[first + row] = exit_nodes[exits[first + row]]
        _walk_rows(packed.nodes, skip(planes, first), tree.depth_after_masks, skip(reached, first))
    return packed.first_node


@routine
def _add_large(packed: Packed, index: int, planes: Array, n_rows_left: int, exits: Bytes, sums: Doubles) -> None:
    """Add such a tree to `sums[row]`, for up to `_WIDTH` rows."""
    count = min(n_rows_left, _WIDTH)
    reached = on_stack(int32, _WIDTH)
    values = skip(packed.values, _find_large(packed, index, planes, count, exits, reached))
    for first in range(0, count, 4):
        for row in range(4):
            sums[first + row] += values[reached[first + row]]


@routine
def _add_small(values: Doubles, exits: Bytes, count: int, sums: Doubles) -> None:
    """Add `values[exits[row]]` to `sums[row]`. Loads are what limits this, so four exits come in one."""
    for first in range(0, count, 16):
        for quarter in range(4):
            row = first + 4 * quarter
            four_exits = as_span(exits, uint32)[row >> 2]
            found = full(0, float64, 4)
            for lane in range(4):
                found = with_lane(found, lane, values[(four_exits >> (8 * lane)) & 0xFF])
            store(sums, row, load(sums, row, 4) + found)


def tile_scorer(has_large: bool) -> Callable[..., None]:
    """Make `score_tile`. Most models have no large tree, and so need not wait for its code to compile."""

    @inline
    def score_tile(packed: Packed, output: int, planes: Array, count: int, sums: Doubles) -> None:
        """Write an output's score to `sums[row]`, from `planes[plane][row]`, for the first `count` rows of a tile."""
        exits = on_stack(uint8, PREDICTION_TILE)
        for row in range(0, PREDICTION_TILE, 16):
            store(sums, row, full(packed.start[output], float64, 16))
        for index in range(packed.first_tree[output], packed.first_tree[output + 1]):
            if _find_exits(packed, index, planes, count, exits):
                _add_small(skip(packed.values, packed.trees[index].first_exit), exits, count, sums)
            elif has_large:
                for row in range(0, count, _WIDTH):
                    _add_large(packed, index, skip(planes, row), count - row, skip(exits, row), skip(sums, row))

    return score_tile


@inline
def _row_outcomes(tests: Array, first: int, planes: Array) -> int:
    """For a single row: a byte with bit k set if `tests[first + k]` sends it right."""
    row_bytes = full(0, int32, 8)
    for bit in range(8):
        row_bytes = with_lane(row_bytes, bit, planes[tests[first + bit] >> PLANE_SHIFT])
    limits = view(load(tests, first, 8), int32) << 24 >> 24  # the low byte, with its sign
    return to_bits(row_bytes > limits)


@inline
def _find_leaves(packed: Packed, first: int, count: int, planes: Array, room: Ints) -> None:
    """For a single row and `count` trees from `first` on, set `room[tree]` to the place of its leaf in `values`.

    Tables are looked up, and other trees walked together. `room` has `_ROOM_A_ROW` elements, zero at first.
    """
    reached = skip(room, _TREES_AT_ONCE)  # [walker]: its node
    tree_of = skip(reached, _TREES_AT_ONCE)  # [walker]
    n_walkers = 0
    most_moves = 0
    for place in range(count):
        tree = packed.trees[first + place]
        if tree.method == TABLE:
            outcomes = _row_outcomes(packed.row_table_tests[first + place], 0, planes)
            if tree.depth > BYTE_DEPTH:
                outcomes |= _row_outcomes(packed.row_table_tests[first + place], BYTE_DEPTH, planes) << BYTE_DEPTH
            room[place] = tree.first_exit + outcomes
        else:
            reached[n_walkers] = tree.root
            tree_of[n_walkers] = place
            n_walkers += 1
            most_moves = max(most_moves, tree.depth)
            for line in range(_LINES_PREFETCHED):
                prefetch(packed.row_nodes, tree.root + _NODES_A_CACHE_LINE * line)
    for walker in range(0, n_walkers, _WALKERS):  # those past the last start from old nodes, to no effect
        _walk_trees(packed.row_nodes, planes, most_moves, skip(reached, walker))
    for walker in range(n_walkers):
        room[tree_of[walker]] = packed.first_node + reached[walker]


@routine
def score_row(packed: Packed, output: int, planes: Array) -> float:
    """An output's score for the row of `planes[plane]`."""
    found = on_stack(int32, _ROOM_A_ROW)
    total = packed.start[output]
    end = packed.first_tree[output + 1]
    for first in range(packed.first_tree[output], end, _TREES_AT_ONCE):
        count = min(_TREES_AT_ONCE, end - first)
        _find_leaves(packed, first, count, planes, found)
        for place in range(count):
            total += packed.values[found[place]]
    return total


@inline
def _add_vectors(packed: Packed, starts: Longs, count: int, sums: Doubles) -> None:
    """Add the vectors at the first `count` of `starts` to one row's `sums[output]`, padded to `VECTOR_LANES`."""
    for output in range(0, len(packed.start), VECTOR_LANES):
        total = load(sums, output, VECTOR_LANES)
        for tree in range(count):
            total += load(packed.values, starts[tree] + output, VECTOR_LANES)
        store(sums, output, total)


@inline
def add_shared_to_row(packed: Packed, planes: Array, sums: Doubles) -> None:
    """Add all the shared trees to `sums[output]`, for the row of `planes[plane]`."""
    found = on_stack(int32, _ROOM_A_ROW)
    starts = on_stack(int64, _TREES_AT_ONCE)
    for first in range(0, len(packed.trees), _TREES_AT_ONCE):
        count = min(_TREES_AT_ONCE, len(packed.trees) - first)
        _find_leaves(packed, first, count, planes, found)
        for tree in range(count):
            starts[tree] = packed.vector_starts[found[tree]]
        _add_vectors(packed, starts, count, sums)


@inline
def add_shared_to_tile(packed: Packed, planes: Array, count: int, sums: Array) -> None:
    """Add all the shared trees to `sums[row][output]`, for the first `count` rows of `planes[plane][row]`."""
    exits = on_stack(uint8, PREDICTION_TILE)
    reached = on_stack(int32, _WIDTH)
    starts = on_stack(int64, _STARTS_A_TILE)  # [row][tree]
    for first in range(0, len(packed.trees), _SHARED_AT_ONCE):
        n_trees = min(_SHARED_AT_ONCE, len(packed.trees) - first)
        for tree in range(n_trees):
            if _find_exits(packed, first + tree, planes, count, exits):
                own_starts = skip(packed.vector_starts, packed.trees[first + tree].first_exit)
                for row in range(count):
                    starts[row * _SHARED_AT_ONCE + tree] = own_starts[exits[row]]
                continue
            for row in range(0, count, _WIDTH):
                n_rows = min(count - row, _WIDTH)
                place = _find_large(packed, first + tree, skip(planes, row), n_rows, skip(exits, row), reached)
                for offset in range(n_rows):
                    starts[(row + offset) * _SHARED_AT_ONCE + tree] = packed.vector_starts[place + reached[offset]]
        for row in range(count):
            _add_vectors(packed, skip(starts, row * _SHARED_AT_ONCE), n_trees, sums[row])
