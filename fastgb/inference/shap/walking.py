"""One tree's SHAP values for a block of rows, in one walk over its splits.

Let each player be present with probability t. A player's Shapley value is then the integral over t of the derivative
of the tree's expected value by that player's probability: a polynomial, which a Gauss-Legendre rule sums exactly.
A row that has come to a split goes on to its first child with the probability

    share + lean * t / f,  where f = reach + t (1 - reach),  whose derivative is  lean * reach / f^2.

The row's *lean* is 1 - share if it passes the test, -share if not, and 0 if it failed an earlier test of that player,
who must then be absent. So each split adds to its player: the chance of coming to it, times that derivative, times the
gap between its children's expected values. Chances are found on the way down, and expected values on the way up.
"""

from typing import Annotated, Any

import numpy as np
from numba import float64, int8, uint8

from fastgb.inference.packing import PREDICTION_TILE
from fastgb.inference.shap.paths import Paths
from fastgb.runtime.compiler import inline, routine
from fastgb.runtime.spans import skip
from fastgb.runtime.structs import Array, Bytes, Doubles, Longs, Struct, aligned
from fastgb.runtime.vectors import Vector, astype, full, load, store, view

BLOCK = 32  # rows in a walk, whose slots should stay in the first cache
LANES = 16


class Slots(Struct):
    """Each array has a row for each thread."""

    flows: Annotated[Array, np.float64, 2]  # [slot][point][row]: the chance of coming here, then the expected value
    passed: Annotated[Array, np.uint8, 2]  # [slot][row]: 1 if it passed all tests so far of the parent's player
    leans: Annotated[Array, np.float64, 2]  # [depth][row]
    terms: Annotated[Array, np.float64, 2]  # [depth]: t / f at each point, then the weighted reach / f^2
    above: Annotated[Array, np.int64, 2]  # [depth]: the split on the path


def slots_for(paths: Paths, n_threads: int) -> Slots:
    n_depths, n_points = paths.trees["depth"] + 1, paths.trees["n_points"]

    def room(sizes: Array, dtype: type) -> Array:
        return aligned((n_threads, -(-int(sizes.max(initial=1)) // 64) * 64), dtype)

    return Slots(
        flows=room(2 * n_depths * n_points * BLOCK, np.float64),
        passed=room(2 * n_depths * BLOCK, np.uint8),
        leans=room(n_depths * BLOCK, np.float64),
        terms=room(2 * n_depths * (n_points + 3), np.float64),
        above=room(n_depths, np.int64),
    )


@inline
def goes_right(lanes: Bytes, test: int) -> Vector:
    """1 or 0 for each row of a block."""
    return astype(view(load(lanes, (test >> 8) * PREDICTION_TILE, BLOCK), int8) > full(test, int8, BLOCK), uint8)


@inline
def _terms(slots: Slots, thread: int, split: Any, n_points: int) -> tuple[Doubles, Doubles]:
    room = (n_points + 3) & -4
    pulls = skip(slots.terms[thread], (split.slot & -2) * room)
    return pulls, skip(pulls, room)


@inline
def _open(paths: Paths, slots: Slots, thread: int, split: Any, n_points: int, is_right: Vector, count: int) -> None:
    """Find the rows' leans and the split's terms."""
    passed, child = slots.passed[thread], ((split.slot | 1) + 1) * BLOCK
    gate = skip(passed, split.gate * BLOCK)
    leans = skip(slots.leans[thread], (split.slot >> 1) * BLOCK)
    share = split.share
    is_open = load(gate, 0, BLOCK)
    is_second = is_open & (is_right ^ split.is_flipped)
    store(passed, child, is_open ^ is_second)
    store(passed, child + BLOCK, is_second)
    pulls, slopes = _terms(slots, thread, split, n_points)
    for point in range(0, n_points, 4):
        t = load(paths.points[n_points], point, 4)
        inverse = full(1, float64, 4) / (t * (1 - split.reach) + split.reach)
        store(pulls, point, t * inverse)
        store(slopes, point, load(paths.weights[n_points], point, 4) * split.reach * inverse * inverse)
    for row in range(0, count, LANES):
        is_first = astype(load(passed, child + row, LANES), float64)
        store(leans, row, is_first - astype(load(gate, row, LANES), float64) * share)


@inline
def _descend(slots: Slots, thread: int, split: Any, n_points: int, count: int, is_fork: bool) -> None:
    size, pulls, share = n_points * BLOCK, _terms(slots, thread, split, n_points)[0], split.share
    own, first = skip(slots.flows[thread], split.slot * size), skip(slots.flows[thread], ((split.slot | 1) + 1) * size)
    leans = skip(slots.leans[thread], (split.slot >> 1) * BLOCK)
    for row in range(0, count, LANES):
        lean = load(leans, row, LANES)
        for point in range(n_points):
            at = point * BLOCK + row
            chance = load(own, at, LANES)
            onward = chance * (lean * pulls[point] + share)
            store(first, at, onward)
            if is_fork:
                store(first, size + at, chance - onward)


@inline
def _ascend(slots: Slots, thread: int, split: Any, n_points: int, count: int, sums: Doubles, n_branches: int) -> None:
    size, (pulls, slopes) = n_points * BLOCK, _terms(slots, thread, split, n_points)
    own, first = skip(slots.flows[thread], split.slot * size), skip(slots.flows[thread], ((split.slot | 1) + 1) * size)
    leans, share = skip(slots.leans[thread], (split.slot >> 1) * BLOCK), split.share
    second_value, leaf_gap = split.second_value, split.first_value - split.second_value
    for row in range(0, count, LANES):
        lean, integral = load(leans, row, LANES), full(0, float64, LANES)
        for point in range(n_points):
            at = point * BLOCK + row
            weighted = load(own, at, LANES) * slopes[point]
            if n_branches == 0:
                integral += weighted
                store(own, at, lean * (pulls[point] * leaf_gap) + (share * leaf_gap + second_value))
            else:
                second = load(first, size + at, LANES) if n_branches == 2 else full(second_value, float64, LANES)
                gap = load(first, at, LANES) - second
                integral += weighted * gap
                store(own, at, (lean * pulls[point] + share) * gap + second)
        store(sums, row, load(sums, row, LANES) + (integral * lean if n_branches else integral * lean * leaf_gap))


@routine
def walk(
    paths: Paths, slots: Slots, thread: int, tree: Any, tests: Longs, lanes: Bytes, count: int, out: Doubles
) -> None:
    """Write `out[player][row]` for the tree's own players and the first `count` rows of a block."""
    splits, above, n_points = skip(paths.splits, tree.first_split), slots.above[thread], tree.n_points
    for player in range(tree.n_players):
        store(out, player * BLOCK, full(0, float64, BLOCK))
    for point in range(n_points):
        store(slots.flows[thread], point * BLOCK, full(1, float64, BLOCK))
    store(slots.passed[thread], 0, full(1, uint8, BLOCK))
    for index in range(tree.n_splits):
        split = splits[index]
        _open(paths, slots, thread, split, n_points, goes_right(lanes, tests[split.test]), count)
        above[split.slot >> 1] = index
        if split.n_branches == 2:
            _descend(slots, thread, split, n_points, count, True)
        elif split.n_branches == 1:
            _descend(slots, thread, split, n_points, count, False)
        else:
            _ascend(slots, thread, split, n_points, count, skip(out, split.player * BLOCK), 0)
            next_depth = splits[index + 1].slot >> 1 if index + 1 < tree.n_splits else 0
            for depth in range((split.slot >> 1) - 1, next_depth - 1, -1):
                done = splits[above[depth]]
                if done.n_branches == 2:
                    _ascend(slots, thread, done, n_points, count, skip(out, done.player * BLOCK), 2)
                else:
                    _ascend(slots, thread, done, n_points, count, skip(out, done.player * BLOCK), 1)
