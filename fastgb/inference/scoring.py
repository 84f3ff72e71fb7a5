"""Sum the trees for a tile of rows. Trees are added in order and in float64, as in training, whatever the method."""

from typing import Annotated, Any

import numpy as np
from numba import float64, int8, int32, uint8

from fastgb.features.coding import Sources, code_of, code_values, read_column
from fastgb.inference.packing import MASK, TILE, WALK, Packed
from fastgb.kernels.layout import MAX_CODES
from fastgb.losses.links import Tiles
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.spans import as_span, on_stack, skip, span_at
from fastgb.runtime.structs import Array, Bytes, Doubles, Ints, Longs, Struct
from fastgb.runtime.vectors import Vector, astype, full, load, store, view, where, with_lane

FEWEST_FOR_VECTORS = 12
WALKERS = 16


class Batch(Struct):
    sources: Sources
    levels: Longs  # [derived column]: the address of its level numbers
    level_starts: Longs
    level_codes: Bytes  # each derived column's code for an unseen level, then for each level
    n_rows: int
    codes: Annotated[Array, np.uint8, 2]  # [thread][column][row]
    numbers: Annotated[Array, np.uint8, 2]  # [thread][row]: the leaf that each has reached
    tiles: Tiles
    offset: Doubles  # or empty
    out: Annotated[Array, np.float64, 2]  # [row][output]


@inline
def rows_in(batch: Batch, tile: int) -> int:
    return min(TILE, batch.n_rows - tile * TILE)


@inline
def _goes_right(codes: Bytes, test: Any) -> Vector:
    """Shifted by 128, since AVX2 compares only signed bytes."""
    return view(load(codes, test.offset, TILE) + (128 - test.low), int8) > test.span - 128


@inline
def _leaf_numbers(packed: Packed, tree: Any, codes: Bytes) -> Vector:
    tests, numbers = skip(packed.tests, tree.first_test), full(0, uint8, TILE)
    if tree.method == MASK:
        for index in range(tree.n_tests):
            test = tests[index]
            numbers = where((numbers == test.own) & _goes_right(codes, test), test.right, numbers)
    else:
        for level in range(tree.n_tests - 1, -1, -1):
            numbers = numbers + numbers + astype(_goes_right(codes, tests[level]), uint8)
    return numbers


@inline
def _walk(packed: Packed, root: int, codes: Bytes, count: int, reached: Any, scores: Doubles) -> None:
    """Several rows take each step together, so that their loads overlap."""
    for row in range(count):
        reached[row] = root
    moved = 1
    while moved:
        moved = 0
        for row in range(count):
            node = packed.nodes[reached[row]]
            child = node.left + ((codes[node.offset + row] - node.low) & 255 > node.span)
            moved |= child ^ reached[row]
            reached[row] = child
    for row in range(count):
        scores[row] += packed.node_values[reached[row]]


@kernel
def code_tile(packed: Packed, batch: Batch, tile: int, thread: int) -> None:
    """Numeric columns come first. Each of the others looks its codes up by level."""
    codes, edges, first, count = batch.codes[thread], packed.edges, tile * TILE, rows_in(batch, tile)
    values = on_stack(float64, TILE)
    for column in range(len(batch.sources)):
        read_column(batch.sources[column], first, count, values)
        code_values(values, count, edges, column, skip(codes, column * TILE))
    for index in range(len(batch.levels)):
        levels, out = (
            span_at(batch.levels[index] + 4 * first, int32, count),
            skip(codes, (len(batch.sources) + index) * TILE),
        )
        by_level = skip(batch.level_codes, batch.level_starts[index])
        for row in range(count):
            out[row] = by_level[levels[row] + 1]


class SparseRows(Struct):
    starts: Longs
    features: Ints
    values: Doubles
    first_column: Ints  # [feature]: its first column of codes; the next feature's ends them


@kernel
def code_sparse_tile(packed: Packed, batch: Batch, rows: SparseRows, tile: int, thread: int) -> None:
    codes, edges = batch.codes[thread], packed.edges.exact
    for column in range(len(edges)):
        store(codes, column * TILE, full(code_of(0.0, edges[column], 0, MAX_CODES), uint8, TILE))
    for row in range(rows_in(batch, tile)):
        for entry in range(rows.starts[tile * TILE + row], rows.starts[tile * TILE + row + 1]):
            feature = rows.features[entry]
            for column in range(rows.first_column[feature], rows.first_column[feature + 1]):
                codes[column * TILE + row] = code_of(rows.values[entry], edges[column], 0, MAX_CODES)


@kernel
def score_tile(packed: Packed, batch: Batch, tile: int, thread: int) -> None:
    codes, numbers, scores = batch.codes[thread], batch.numbers[thread], batch.tiles.scores[thread]
    count = rows_in(batch, tile)
    for output in range(len(packed.start)):
        for row in range(0, count, 8):
            store(scores[output], row, full(packed.start[output], float64, 8))
    for index in range(len(packed.trees)):
        tree = packed.trees[index]
        sums = scores[tree.output]
        if tree.method == WALK or count < FEWEST_FOR_VECTORS:
            for row in range(0, count, WALKERS):
                n_walkers = min(WALKERS, count - row)
                _walk(packed, tree.root, skip(codes, row), n_walkers, as_span(numbers, int32), skip(sums, row))
            continue
        store(numbers, 0, _leaf_numbers(packed, tree, codes))
        values = skip(packed.values, tree.first_value)
        for row in range(0, count, 8):
            found = full(0, float64, 8)
            for lane in range(8):
                found = with_lane(found, lane, values[numbers[row + lane]])
            store(sums, row, load(sums, row, 8) + found)
    for output in range(len(packed.start) if len(batch.offset) else 0):
        for row in range(count):
            scores[output][row] += batch.offset[tile * TILE + row]


@kernel
def write_tile(batch: Batch, tile: int, thread: int) -> None:
    for output in range(len(batch.out[0])):
        scores = batch.tiles.scores[thread][output]
        for row in range(rows_in(batch, tile)):
            batch.out[tile * TILE + row][output] = scores[row]
