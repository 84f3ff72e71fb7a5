"""Sum one output's trees. They are added in order and in float64, as in training, whatever the method."""

from collections.abc import Callable

from numba import float64, int8, int32, int64, uint8, uint32

from fastgb.inference.packing import MASK, PREDICTION_TILE, TABLE, Packed
from fastgb.runtime.compiler import inline, routine
from fastgb.runtime.spans import as_span, on_stack, prefetch, skip
from fastgb.runtime.structs import Array, Bytes, Doubles, Ints, Longs
from fastgb.runtime.vectors import Vector, astype, full, load, store, to_bits, view, where, with_lane

WIDTH = 128  # rows that meet a split together
_WORDS = WIDTH // 4
WALKERS = 8  # rows, or trees, that take each step together, so that their loads overlap
WAITING = 128  # trees that one row meets in a go


@inline
def _spread(word: int) -> Vector:
    return view(full(word, uint32, _WORDS), uint8)


@inline
def _pattern(tests: Array, count: int, lanes: Array) -> Vector:
    numbers = full(0, uint8, WIDTH)
    for bit in range(count - 1, -1, -1):
        test = tests[bit]
        numbers = numbers + numbers + astype(load(lanes, (test >> 8) * PREDICTION_TILE, WIDTH) > test, uint8)
    return numbers


@inline
def _masked(tests: Array, count: int, lanes: Array) -> Vector:
    numbers = full(0, uint8, WIDTH)
    for index in range(count):
        test = tests[index]
        goes_right = load(lanes, test.offset, WIDTH) > view(_spread(test.limit), int8)
        numbers = where((numbers == _spread(test.own)) & goes_right, _spread(test.right), numbers)
    return numbers


@routine
def _walk_tile(nodes: Longs, lanes: Array, most_steps: int, reached: Ints) -> None:
    _take_steps(nodes, lanes, True, most_steps, reached)


@routine
def _walk_row(nodes: Longs, lanes: Array, most_steps: int, reached: Ints) -> None:
    _take_steps(nodes, lanes, False, most_steps, reached)


@inline
def _take_steps(nodes: Longs, lanes: Array, is_tile: bool, most_steps: int, reached: Ints) -> None:
    """Take walkers to their leaves: a tile's rows in one tree, or one row in several trees."""
    halves, at = as_span(nodes, uint32), on_stack(int64, WALKERS)  # `at` stays in registers
    for walker in range(WALKERS):
        at[walker] = reached[walker]
    moved = 1
    while moved and most_steps:
        moved, most_steps = 0, most_steps - 1
        for walker in range(WALKERS):
            lane = halves[2 * at[walker]] >> 8
            code = skip(lanes, walker)[lane * PREDICTION_TILE] if is_tile else lanes[lane]
            distance = uint32(halves[2 * at[walker] + 1] + code) >> 8
            at[walker], moved = at[walker] + distance, moved | distance
    for walker in range(WALKERS):
        reached[walker] = at[walker]


@routine
def _add_large(packed: Packed, index: int, lanes: Array, count: int, numbers: Bytes, sums: Doubles) -> None:
    """For a tree whose leaves a byte cannot number. `numbers` says where some of its tests led."""
    tree, reached, count = packed.trees[index], on_stack(int32, WIDTH), count if count < WIDTH else WIDTH
    values = skip(packed.values, tree.first_entry if tree.method == TABLE else packed.first_node)
    if tree.method == TABLE:
        high = astype(_pattern(skip(packed.levels[index], 8), tree.steps - 8, lanes), int32)
        store(reached, 0, high << 8 | astype(load(numbers, 0, WIDTH), int32))
    else:
        entries = skip(packed.entries, tree.first_entry)
        for first in range(0, count, WALKERS):
            for row in range(WALKERS):
                reached[first + row] = entries[numbers[first + row]]
            _walk_tile(packed.nodes, skip(lanes, first), tree.steps_left, skip(reached, first))
    for first in range(0, count, 4):
        for row in range(4):
            sums[first + row] += values[reached[first + row]]


@routine
def _add_small(values: Doubles, numbers: Bytes, count: int, sums: Doubles) -> None:
    """Loads are what limits this, so four numbers come in one."""
    for first in range(0, count, 16):
        for part in range(4):
            row = first + 4 * part
            word, found = as_span(numbers, uint32)[row >> 2], full(0, float64, 4)
            for lane in range(4):
                found = with_lane(found, lane, values[word >> 8 * lane & 255])
            store(sums, row, load(sums, row, 4) + found)


def tile_scorer(has_large: bool) -> Callable[..., None]:
    """Most models have no large tree, and so need not wait for its code to compile."""

    @inline
    def score_tile(packed: Packed, output: int, lanes: Array, count: int, sums: Doubles) -> None:
        """`lanes` is [lane][row]."""
        numbers = on_stack(uint8, PREDICTION_TILE)
        for row in range(0, PREDICTION_TILE, 16):
            store(sums, row, full(packed.start[output], float64, 16))
        for index in range(packed.first_tree[output], packed.first_tree[output + 1]):
            tree = packed.trees[index]
            for row in range(0, count, WIDTH):
                if tree.method == TABLE:
                    n_bits = tree.steps if tree.steps < 8 else 8
                    store(numbers, row, _pattern(packed.levels[index], n_bits, skip(lanes, row)))
                else:
                    store(numbers, row, _masked(skip(packed.tests, tree.first_test), tree.n_tests, skip(lanes, row)))
            if tree.method == MASK or (tree.method == TABLE and tree.steps <= 8):
                _add_small(skip(packed.values, tree.first_entry), numbers, count, sums)
            elif has_large:
                for row in range(0, count, WIDTH):
                    _add_large(packed, index, skip(lanes, row), count - row, skip(numbers, row), skip(sums, row))

    return score_tile


@inline
def _row_pattern(tests: Array, first: int, lanes: Array) -> int:
    codes = full(0, int32, 8)
    for bit in range(8):
        codes = with_lane(codes, bit, lanes[tests[first + bit] >> 8])
    return to_bits(codes > view(load(tests, first, 8), int32) << 24 >> 24)


@routine
def score_row(packed: Packed, output: int, lanes: Array) -> float:
    """`lanes` has a byte a lane. A table is looked up at once, and the other trees wait to be walked together."""
    found, reached, places = on_stack(int32, WAITING), on_stack(int32, WAITING), on_stack(int32, WAITING)
    total, end = packed.start[output], packed.first_tree[output + 1]
    for first in range(packed.first_tree[output], end, WAITING):
        count, n_walkers, steps = min(WAITING, end - first), 0, 0
        for place in range(count):
            tree = packed.trees[first + place]
            if tree.method == TABLE:
                pattern = _row_pattern(packed.levels[first + place], 0, lanes)
                if tree.steps > 8:
                    pattern |= _row_pattern(packed.levels[first + place], 8, lanes) << 8
                found[place] = tree.first_entry + pattern
            else:
                reached[n_walkers], places[n_walkers] = tree.root, place
                steps = tree.steps if tree.steps > steps else steps
                n_walkers += 1
                for line in range(4):
                    prefetch(packed.nodes, tree.root + 8 * line)
        for walker in range(0, n_walkers, WALKERS):  # those past the last start from old nodes, to no effect
            _walk_row(packed.nodes, lanes, steps, skip(reached, walker))
        for walker in range(n_walkers):
            found[places[walker]] = packed.first_node + reached[walker]
        for place in range(count):
            total += packed.values[found[place]]
    return total
