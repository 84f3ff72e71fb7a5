"""Splits on sets of levels, as planes of their own. To scoring and SHAP they are then tests like any other.

A set's plane holds 1 for a row that goes right and 0 for one that goes left, so its test has the limit 0. These planes
follow the columns' (`planes.py`), and are written from the plane that has the rows' codes in the column's sets.

    a tile        just before each tree, that tree's sets, over those of the tree before: a byte shuffle for 32 rows
    a single row  all the model's sets at once, from a bit for each: one load for 32 sets

So a split on a set has two tests, one for tiles and one for single rows. The two kernels are called by their
addresses, so that a model without sets never compiles them.
"""

from typing import Annotated

import numpy as np
from numba import int64, uint8, uint16

from fastgb.inference.planes import PLANE_SHIFT, PREDICTION_TILE, TO_SIGNED
from fastgb.kernels.tree import SET_BYTES
from fastgb.model.forest import NO_SET
from fastgb.model.model import Model
from fastgb.runtime.atomics import call_kernel
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.integers import ceil_div
from fastgb.runtime.spans import address, as_span, skip, span_at
from fastgb.runtime.structs import Array, Longs, Struct
from fastgb.runtime.vectors import astype, counting, full, load, look_up, store, to_mask, where

_LANES = 32  # rows of a tile, or the sets of a *word*, which are all of one column
_FEW_CODES = 16  # one shuffle looks up so many bytes
_TREE_SET = np.dtype([("plane", np.int32), ("set", np.int32), ("has_few_codes", np.int32)])


class SetPlanes(Struct):
    """All that it takes to write the planes of a model's sets."""

    first_plane: int  # the first after the columns'
    n_tile_planes: int  # so many of a tile's planes, with the columns', have room for either use
    right_sets: Annotated[Array, np.uint8, 2]  # [set][byte]: a bit for each code that goes right
    tree_sets: Annotated[Array, _TREE_SET]  # each tree's distinct ones, with the plane of their codes
    first_set: Longs  # [tree], in `tree_sets`; the next tree's ends them
    words: Annotated[Array, np.uint32, 2]  # [code][word]: a bit for each set that sends this code right
    word_planes: Longs  # [word]: the plane of its codes
    tile_kernel: int = 0  # these three are addresses, or 0 if the model has no sets
    row_kernel: int = 0
    own_address: int = 0


@kernel
def _write_tile_sets(sets: SetPlanes, tree: int, count: int, planes_address: int) -> None:
    planes = span_at(planes_address, uint8, sets.n_tile_planes * PREDICTION_TILE)
    single_bits = full(1, uint8, 16) << (counting(uint8, 16) & 7)
    own_sets = skip(sets.tree_sets, sets.first_set[tree])
    for index in range(sets.first_set[tree + 1] - sets.first_set[tree]):
        plane = skip(planes, own_sets[index].plane * PREDICTION_TILE)
        right_set = sets.right_sets[own_sets[index].set]
        out = skip(planes, (sets.first_plane + index) * PREDICTION_TILE)
        if own_sets[index].has_few_codes:
            outcomes = astype(to_mask(as_span(right_set, uint16)[0], _FEW_CODES), uint8)
            for row in range(0, count, _LANES):
                store(out, row, look_up(outcomes, load(plane, row, _LANES) - TO_SIGNED))
        else:
            low_half = load(right_set, 0, 16)
            high_half = load(right_set, 16, 16)
            for row in range(0, count, _LANES):
                codes = load(plane, row, _LANES) - TO_SIGNED
                set_bytes = where(codes < 128, look_up(low_half, codes >> 3), look_up(high_half, codes >> 3))
                store(out, row, astype((set_bytes & look_up(single_bits, codes)) != 0, uint8))


@kernel
def _write_row_sets(sets: SetPlanes, planes_address: int) -> None:
    planes = span_at(planes_address, uint8, sets.n_tile_planes * PREDICTION_TILE)
    for word in range(len(sets.word_planes)):
        code = (planes[sets.word_planes[word]] - TO_SIGNED) & 0xFF
        store(planes, sets.first_plane + word * _LANES, astype(to_mask(sets.words[code][word], _LANES), uint8))


@inline
def write_tile_sets(sets: SetPlanes, tree: int, count: int, planes: Array) -> None:
    """Add a tree's sets to `planes[plane][row]`, for the first `count` rows. Trees are numbered as in the forest."""
    if sets.tile_kernel:
        call_kernel(sets.tile_kernel, (sets.own_address, int64(tree), count, address(planes)))


@inline
def write_row_sets(sets: SetPlanes, planes: Array) -> None:
    """Add all the sets to a single row's `planes[plane]`."""
    if sets.row_kernel:
        call_kernel(sets.row_kernel, (sets.own_address, address(planes)))


def _in_words(distinct: Array, right_sets: Array) -> tuple[Array, Array, Array]:
    """For `_TREE_SET`s in the order of their planes: each one's bit among all words, `words` and `word_planes`."""
    planes, firsts, counts = np.unique(distinct["plane"], return_index=True, return_counts=True)
    padded = counts + -counts % _LANES
    bits = np.arange(len(distinct)) + np.repeat(np.cumsum(padded) - padded - firsts, counts)
    by_byte = np.zeros((SET_BYTES, padded.sum()), np.uint8)
    by_byte[:, bits] = right_sets[distinct["set"]].T
    by_code = np.stack([np.packbits(by_byte >> bit & 1, axis=1, bitorder="little") for bit in range(8)], axis=1)
    words = np.frombuffer(by_code.tobytes(), np.uint32).reshape(8 * SET_BYTES, -1)
    return bits, words, np.repeat(planes.astype(np.int64), padded // _LANES)


def plan_sets(model: Model, tests: Array, n_columns: int) -> tuple[SetPlanes, Array, Array]:
    """From the `tests[split]` of `splits_as_tests` and its number of columns. The tests for tiles and rows follow."""
    forest = model.forest
    on_set = np.flatnonzero(forest.left_set[forest.splits] != NO_SET)
    nodes = forest.splits[on_set]
    planes = tests[on_set] >> PLANE_SHIFT | 1  # the second of a column keeps all codes apart
    _, examples, distinct_of = np.unique(planes << 32 | forest.left_set[nodes], return_index=True, return_inverse=True)
    distinct = np.zeros(len(examples), _TREE_SET)
    distinct["plane"] = planes[examples]
    distinct["set"] = forest.left_set[nodes[examples]]
    features = model.derived.features
    has_few_codes = np.array([each.kind == "set" and each.values.max() < _FEW_CODES for each in features])
    distinct["has_few_codes"] = has_few_codes[forest.feature[nodes[examples]] - model.derived.n_columns]

    trees = forest.tree[nodes]
    tree_keys, tree_set_of = np.unique(trees << 32 | distinct_of, return_inverse=True)
    first_set = np.searchsorted(tree_keys >> 32, np.arange(len(forest.size) + 1))
    right_sets = ~forest.sets
    bits, words, word_planes = _in_words(distinct, right_sets)

    first_plane = 2 * n_columns
    tile_tests, row_tests = tests.copy(), tests.copy()
    tile_tests[on_set] = (first_plane + tree_set_of - first_set[trees]) << PLANE_SHIFT
    row_tests[on_set] = (first_plane + bits[distinct_of]) << PLANE_SHIFT
    n_for_row = ceil_div(_LANES * len(word_planes), PREDICTION_TILE)
    sets = SetPlanes(
        first_plane=first_plane,
        n_tile_planes=first_plane + max(n_for_row, np.diff(first_set).max(initial=0)),
        right_sets=right_sets,
        tree_sets=distinct[tree_keys & 0xFFFFFFFF],
        first_set=first_set,
        words=words,
        word_planes=word_planes,
    )
    if len(on_set):
        sets.tile_kernel = _write_tile_sets.address
        sets.row_kernel = _write_row_sets.address
        sets.own_address = sets.address
    return sets, tile_tests, row_tests
