"""Sum one output's trees. They are added in order and in float64, as in training, whatever the method."""

from types import SimpleNamespace
from typing import Any

from numba import float64, int8, int32, uint8, uint32

from fastgb.inference.packing import LANE_BITS, MASK, TABLE, TILE, Packed
from fastgb.runtime.compiler import inline, routine
from fastgb.runtime.spans import as_span, on_stack, skip
from fastgb.runtime.structs import Array, Bytes, Doubles, Ints, Longs
from fastgb.runtime.vectors import Vector, astype, full, load, store, view, where, with_lane

Batch = SimpleNamespace  # what SHAP hands to `Predictor._coding`
WIDTH = 128  # rows that meet a split together
_WORDS = WIDTH // 4
WALKERS = 16  # rows, or trees, that take each step together, so that their loads overlap
WAITING = 8 * WALKERS


@inline
def _spread(word: int) -> Vector:
    return view(full(word, uint32, _WORDS), uint8)


@inline
def _goes_right(lanes: Array, test: Any) -> Vector:
    return load(lanes, test.lane * TILE, WIDTH) > view(_spread(test.limit), int8)


@inline
def _pattern(tests: Array, first: int, end: int, lanes: Array) -> Vector:
    numbers = full(0, uint8, WIDTH)
    for level in range(first, end):
        numbers = numbers + numbers + astype(_goes_right(lanes, tests[level]), uint8)
    return numbers


@inline
def _masked(tests: Array, count: int, lanes: Array) -> Vector:
    numbers = full(0, uint8, WIDTH)
    for index in range(count):
        test = tests[index]
        numbers = where((numbers == _spread(test.own)) & _goes_right(lanes, test), _spread(test.right), numbers)
    return numbers


@inline
def _walk(nodes: Longs, lanes: Array, is_tile: bool, most_steps: int, reached: Ints) -> None:
    """Take the walkers to their leaves: a tile's rows in one tree, or one row in several trees."""
    for _ in range(most_steps):
        moved = 0
        for walker in range(WALKERS):
            node = nodes[reached[walker]]
            code = lanes[(node & LANE_BITS) + walker if is_tile else (node & LANE_BITS) >> 8]
            child = (node >> 32) + (code > int8(node))
            moved |= child ^ reached[walker]
            reached[walker] = child
        if not moved:
            break


@routine
def _add_large(packed: Packed, tree: Any, lanes: Array, count: int, numbers: Bytes, sums: Doubles) -> None:
    """For a tree whose leaves a byte cannot number. `numbers` says where the first of its tests led."""
    reached, entries = on_stack(int32, WIDTH), skip(packed.entries, 0 if tree.method == TABLE else tree.first_entry)
    values = skip(packed.values, tree.first_entry if tree.method == TABLE else packed.first_node)
    if tree.method == TABLE:
        low = astype(_pattern(skip(packed.tests, tree.first_test), 8, tree.n_tests, lanes), int32)
        store(reached, 0, astype(load(numbers, 0, WIDTH), int32) << (tree.n_tests - 8) | low)
    else:
        for first in range(0, count, WALKERS):
            for row in range(WALKERS):
                reached[first + row] = entries[numbers[first + row]]
            _walk(packed.nodes, skip(lanes, first), True, tree.steps_left, skip(reached, first))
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


@inline
def score_tile(packed: Packed, output: int, lanes: Array, count: int, sums: Doubles) -> None:
    """`lanes` is [lane][row]."""
    numbers = on_stack(uint8, TILE)
    for row in range(0, TILE, 16):
        store(sums, row, full(packed.start[output], float64, 16))
    for index in range(packed.first_tree[output], packed.first_tree[output + 1]):
        tree = packed.trees[index]
        tests = skip(packed.tests, tree.first_test)
        for row in range(0, count, WIDTH):
            if tree.method == TABLE:
                store(numbers, row, _pattern(tests, 0, min(8, tree.n_tests), skip(lanes, row)))
            else:
                store(numbers, row, _masked(tests, tree.n_tests, skip(lanes, row)))
        if tree.method == MASK or (tree.method == TABLE and tree.n_tests <= 8):
            _add_small(skip(packed.values, tree.first_entry), numbers, count, sums)
            continue
        for row in range(0, count, WIDTH):
            _add_large(packed, tree, skip(lanes, row), min(WIDTH, count - row), skip(numbers, row), skip(sums, row))


@inline
def score_row(packed: Packed, output: int, lanes: Array) -> float:
    """`lanes` has a byte a lane. A table is looked up at once, and the other trees wait to be walked together."""
    found, reached, places = on_stack(int32, WAITING), on_stack(int32, WAITING), on_stack(int32, WAITING)
    total, end = packed.start[output], packed.first_tree[output + 1]
    for first in range(packed.first_tree[output], end, WAITING):
        count, n_walkers, steps = min(WAITING, end - first), 0, 0
        for place in range(count):
            tree = packed.trees[first + place]
            if tree.method == TABLE:
                pattern, tests = 0, skip(packed.tests, tree.first_test)
                for level in range(tree.n_tests):
                    pattern += pattern + (lanes[tests[level].lane] > int8(tests[level].limit))
                found[place] = tree.first_entry + pattern
            else:
                reached[n_walkers], places[n_walkers], steps = tree.root, place, max(steps, tree.steps)
                n_walkers += 1
        for walker in range(0, n_walkers, WALKERS):  # those past the last start from old nodes, to no effect
            _walk(packed.nodes, lanes, False, steps, skip(reached, walker))
        for walker in range(n_walkers):
            found[places[walker]] = packed.first_node + reached[walker]
        for place in range(count):
            total += packed.values[found[place]]
    return total
