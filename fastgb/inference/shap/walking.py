"""One tree's SHAP values for a few rows, in one walk over the splits that `paths.py` orders. `summing.py` calls it.

Let each player be present with probability t. A player's Shapley value is then the integral over t of the derivative
of the tree's expected value by that player's probability: a polynomial, which a Gauss-Legendre rule sums exactly.
A row that has come to a split goes on to its first child with the probability

    share + lean * t / f,  where f = reach + t (1 - reach),  whose derivative is  lean * reach / f^2.

The row's *lean* is 1 - share if it passes the test, -share if not, and 0 if it failed an earlier test of that player,
who must then be absent. So each split adds to its player: the chance of coming to it, times that derivative, times the
gap between its children's expected values. Chances are found on the way down, and expected values on the way up.

At each point t of the rule, t / f is the split's *pull*, and reach / f^2 times the point's weight is its *slope*.
"""

from typing import Annotated, Any

import numpy as np
from numba import float64, int8, uint8

from fastgb.inference.planes import PLANE_SHIFT, PREDICTION_TILE
from fastgb.inference.shap.paths import POINT_LANES, Paths
from fastgb.runtime.compiler import inline
from fastgb.runtime.integers import round_up
from fastgb.runtime.spans import skip
from fastgb.runtime.structs import CACHE_LINE, Array, Bytes, Doubles, Longs, Struct, aligned
from fastgb.runtime.vectors import Vector, astype, full, load, store, view

WALK_ROWS = 32  # more would share each split's pulls and slopes among more rows, but the slots should stay in cache
_ROW_LANES = 16  # rows in a vector of float64


class Slots(Struct):
    """The state of a walk. Each array has a row for each thread, laid out as its comment says."""

    flows: Annotated[Array, np.float64, 2]  # [slot][point][row]: the chance of coming here, then the expected value
    passed: Annotated[Array, np.uint8, 2]  # [slot][row]: 1 if it passed all tests so far of the parent's player
    leans: Annotated[Array, np.float64, 2]  # [depth][row]
    terms: Annotated[Array, np.float64, 2]  # [depth][pulls, then slopes][point]
    path: Annotated[Array, np.int64, 2]  # [depth]: the split that the walk came down through


def slots_for(paths: Paths, n_threads: int) -> Slots:
    """Room for each thread to walk any of the trees."""
    n_depths = paths.trees["depth"] + 1
    n_points = paths.trees["n_points"]

    def room(size_by_tree: Array, dtype: type) -> Array:
        return aligned((n_threads, round_up(int(size_by_tree.max(initial=1)), CACHE_LINE)), dtype)

    return Slots(
        flows=room(2 * n_depths * n_points * WALK_ROWS, np.float64),
        passed=room(2 * n_depths * WALK_ROWS, np.uint8),
        leans=room(n_depths * WALK_ROWS, np.float64),
        terms=room(2 * n_depths * (n_points + POINT_LANES - 1), np.float64),  # enough for whole vectors
        path=room(n_depths, np.int64),
    )


@inline
def goes_right(planes: Bytes, test: int) -> Vector:
    """1 or 0 for each of the first WALK_ROWS rows of `planes[plane][row]`."""
    row_bytes = view(load(planes, (test >> PLANE_SHIFT) * PREDICTION_TILE, WALK_ROWS), int8)
    return astype(row_bytes > full(test, int8, WALK_ROWS), uint8)


@inline
def _pulls_and_slopes(slots: Slots, thread: int, depth: int, n_points: int) -> tuple[Doubles, Doubles]:
    size = (n_points + POINT_LANES - 1) & -POINT_LANES  # rounded up by a mask, since every split asks twice or more
    pulls = skip(slots.terms[thread], 2 * depth * size)
    return pulls, skip(pulls, size)


@inline
def _enter(paths: Paths, slots: Slots, thread: int, split: Any, n_points: int, is_right: Vector, count: int) -> None:
    """Write a split's pulls, slopes and leans, and its children's `passed`."""
    depth = split.slot >> 1
    share = split.share
    passed_gate = skip(slots.passed[thread], split.gate * WALK_ROWS)
    passed_children = skip(slots.passed[thread], 2 * (depth + 1) * WALK_ROWS)
    leans = skip(slots.leans[thread], depth * WALK_ROWS)

    has_passed = load(passed_gate, 0, WALK_ROWS)
    is_second = has_passed & (is_right ^ split.is_flipped)
    store(passed_children, 0, has_passed ^ is_second)
    store(passed_children, WALK_ROWS, is_second)

    pulls, slopes = _pulls_and_slopes(slots, thread, depth, n_points)
    for point in range(0, n_points, POINT_LANES):
        t = load(paths.points[n_points], point, POINT_LANES)
        inverse = full(1, float64, POINT_LANES) / (t * (1 - split.reach) + split.reach)
        store(pulls, point, t * inverse)
        store(slopes, point, load(paths.weights[n_points], point, POINT_LANES) * split.reach * inverse * inverse)

    for row in range(0, count, _ROW_LANES):
        is_first = astype(load(passed_children, row, _ROW_LANES), float64)
        store(leans, row, is_first - astype(load(passed_gate, row, _ROW_LANES), float64) * share)


@inline
def _flows_and_leans(slots: Slots, thread: int, split: Any, slot_size: int) -> tuple[Doubles, Doubles, Doubles]:
    """Where a split's flows start, where its children's do, and its leans."""
    depth = split.slot >> 1
    here = skip(slots.flows[thread], split.slot * slot_size)
    children = skip(slots.flows[thread], 2 * (depth + 1) * slot_size)
    leans = skip(slots.leans[thread], depth * WALK_ROWS)
    return here, children, leans


@inline
def _descend(slots: Slots, thread: int, split: Any, n_points: int, count: int, both_split: bool) -> None:
    """Pass the chance of coming to a split on to its first child, and if `both_split` to its second."""
    depth = split.slot >> 1
    share = split.share
    slot_size = n_points * WALK_ROWS
    here, children, leans = _flows_and_leans(slots, thread, split, slot_size)
    pulls = _pulls_and_slopes(slots, thread, depth, n_points)[0]
    for row in range(0, count, _ROW_LANES):
        lean = load(leans, row, _ROW_LANES)
        for point in range(n_points):
            place = point * WALK_ROWS + row
            chance = load(here, place, _ROW_LANES)
            first_chance = chance * (lean * pulls[point] + share)
            store(children, place, first_chance)
            if both_split:
                store(children, slot_size + place, chance - first_chance)


@inline
def _ascend(slots: Slots, thread: int, split: Any, n_points: int, count: int, sums: Doubles, n_branches: int) -> None:
    """Add a split's part to its player's `sums[row]`, and replace the chance in its slot by its expected value."""
    depth = split.slot >> 1
    share = split.share
    slot_size = n_points * WALK_ROWS
    here, children, leans = _flows_and_leans(slots, thread, split, slot_size)
    pulls, slopes = _pulls_and_slopes(slots, thread, depth, n_points)
    second_value = split.second_value
    leaf_gap = split.first_value - second_value  # if both are leaves, it is the same for all rows and points
    for row in range(0, count, _ROW_LANES):
        lean = load(leans, row, _ROW_LANES)
        integral = full(0, float64, _ROW_LANES)
        for point in range(n_points):
            place = point * WALK_ROWS + row
            weighted = load(here, place, _ROW_LANES) * slopes[point]
            if n_branches == 0:
                integral += weighted
                store(here, place, lean * (pulls[point] * leaf_gap) + (share * leaf_gap + second_value))
            else:
                if n_branches == 2:
                    second = load(children, slot_size + place, _ROW_LANES)
                else:
                    second = full(second_value, float64, _ROW_LANES)
                gap = load(children, place, _ROW_LANES) - second
                integral += weighted * gap
                store(here, place, (lean * pulls[point] + share) * gap + second)
        part = integral * lean
        if n_branches == 0:
            part = part * leaf_gap
        store(sums, row, load(sums, row, _ROW_LANES) + part)


@inline
def walk(
    paths: Paths, slots: Slots, thread: int, tree: Any, tests: Longs, planes: Bytes, count: int, out: Doubles
) -> None:
    """Write `out[the tree's player][row]` for the first `count` rows of `planes`, at most WALK_ROWS.

    `_descend` and `_ascend` are given their last argument as a constant, so that each case compiles to its own loop.
    It is inlined since it spills vectors, and its kernels align their stack. Unaligned, some threads were 30% slower.
    """
    splits = skip(paths.splits, tree.first_split)
    path = slots.path[thread]
    n_points = tree.n_points
    for player in range(tree.n_players):
        store(out, player * WALK_ROWS, full(0, float64, WALK_ROWS))
    for point in range(n_points):  # every row comes to the root
        store(slots.flows[thread], point * WALK_ROWS, full(1, float64, WALK_ROWS))
    store(slots.passed[thread], 0, full(1, uint8, WALK_ROWS))

    for index in range(tree.n_splits):
        split = splits[index]
        _enter(paths, slots, thread, split, n_points, goes_right(planes, tests[split.test]), count)
        depth = split.slot >> 1
        path[depth] = index
        if split.n_branches == 2:
            _descend(slots, thread, split, n_points, count, True)
        elif split.n_branches == 1:
            _descend(slots, thread, split, n_points, count, False)
        else:
            # Both children are leaves. Climb through the splits that this one finishes, to the depth of the next.
            _ascend(slots, thread, split, n_points, count, skip(out, split.player * WALK_ROWS), 0)
            next_depth = splits[index + 1].slot >> 1 if index + 1 < tree.n_splits else 0
            for finished_depth in range(depth - 1, next_depth - 1, -1):
                finished = splits[path[finished_depth]]
                sums = skip(out, finished.player * WALK_ROWS)
                if finished.n_branches == 2:
                    _ascend(slots, thread, finished, n_points, count, sums, 2)
                else:
                    _ascend(slots, thread, finished, n_points, count, sums, 1)
