"""LambdaRank: each two rows of a group pull apart by what swapping them would do to the group's NDCG.

A row's derivatives depend on the rest of its group, so a task here is a group, and not a block of rows.
"""

import math
from collections.abc import Callable
from typing import Annotated

import numpy as np
from numba import float32, float64, int32

from fastgb.data.examples import Examples
from fastgb.losses.base import MAX_LOG_STEP, Loss
from fastgb.losses.rowwise import Targets
from fastgb.metrics.ranking import Ranking, discounts, gains_of
from fastgb.runtime.arithmetic import exp32, log64
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.program import Program, Stage
from fastgb.runtime.structs import Array, Doubles, Floats, Ints, Longs, Struct, aligned
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.runtime.vectors import counting, full, like, load, store, where

TOP = 30  # a row pair counts only if one of its rows is ranked this high; the work grows with it
MAX_GROUP = 10_000  # rows; the first sort of a group takes time in the square of its size
LANES = 8  # row pairs in one vector
LEAD_FLOOR = 0.01  # keeps a division by the difference of two scores finite
LEAST_PULL = 1e-9  # below this total, the damping takes its limit at 0
LOG_2 = math.log(2)
SCORE, GAIN, GRADIENT, HESSIAN = range(4)  # the arrays of a thread's scratch space


class Queries(Struct):
    """The groups that are trained on. A position is an index into `rows`."""

    rows: Ints  # [position]: group after group, each in the order that settles ties
    ranked: Ints  # each group's positions, best score first; kept, since the next round's order differs little
    starts: Longs  # [group]: its first position; then the end of the last
    gains: Floats  # [position], as shares of the group's best possible total
    discounts: Floats  # [rank]
    scratch: Annotated[Array, np.float32, 3]  # [thread][SCORE, GAIN, GRADIENT or HESSIAN][rank]


@inline
def _sort_by_score(queries: Queries, scores: Doubles, first: int, end: int) -> None:
    """Sort `ranked[first:end]` by insertion, which is quick when it is almost in order."""
    ranked = queries.ranked
    rows = queries.rows
    for last in range(first + 1, end):
        moved = ranked[last]
        score = scores[rows[moved]]
        place = last
        while place > first:
            above = scores[rows[ranked[place - 1]]]
            if above > score or (above == score and ranked[place - 1] < moved):
                break
            ranked[place] = ranked[place - 1]
            place -= 1
        ranked[place] = moved


@inline
def _add_row_pairs(scratch: Array, discount: Floats, size: int) -> float:
    """Add the pull of every row pair to the derivatives of both its rows, and return the sum of the pulls' sizes.

    `scratch` holds one group of `size` rows, by rank. Each top row meets the rows below it, a vector at a time.
    """
    scores, gains = scratch[SCORE], scratch[GAIN]
    gradients, hessians = scratch[GRADIENT], scratch[HESSIAN]
    are_all_tied = scores[0] == scores[size - 1]
    total_pull = 0.0
    for rank in range(min(TOP, size)):
        gradient = full(0, float32, LANES)
        hessian = full(0, float32, LANES)
        pull_size = full(0, float32, LANES)
        for lower in range(rank + 1, size, LANES):
            score_lead = -load(scores, lower, LANES) + scores[rank]
            gain_lead = -load(gains, lower, LANES) + gains[rank]
            ndcg_change = abs(gain_lead * (load(discount, lower, LANES) - discount[rank]))
            # Dividing by the lead makes close calls count most.
            weight = ndcg_change if are_all_tied else ndcg_change / (abs(score_lead) + LEAD_FLOOR)
            weight = where(counting(int32, LANES) < size - lower, weight, 0)  # some lanes lie past the group's end
            odds = exp32(-score_lead)
            larger = like(odds, 1) / (odds + 1)
            pull = where(gain_lead > 0, -odds * larger, larger) * weight
            curvature = odds * larger * larger * weight
            store(gradients, lower, load(gradients, lower, LANES) - pull)
            store(hessians, lower, load(hessians, lower, LANES) + curvature)
            gradient = gradient + pull
            hessian = hessian + curvature
            pull_size = pull_size + abs(pull)
        for lane in range(LANES):
            gradients[rank] += gradient[lane]
            hessians[rank] += hessian[lane]
            total_pull += 2 * pull_size[lane]
    return total_pull


@kernel
def rank_gradients(targets: Targets, queries: Queries, group: int, thread: int) -> int:
    """Fill `targets.derivatives` for the rows of one group."""
    scores = targets.scores[0]
    scratch = queries.scratch[thread]
    first = queries.starts[group]
    size = queries.starts[group + 1] - first
    _sort_by_score(queries, scores, first, first + size)
    top = scores[queries.rows[queries.ranked[first]]]
    for rank in range(size):
        position = queries.ranked[first + rank]
        scratch[SCORE][rank] = scores[queries.rows[position]] - top
        scratch[GAIN][rank] = queries.gains[position]
        scratch[GRADIENT][rank] = 0
        scratch[HESSIAN][rank] = 0

    total_pull = _add_row_pairs(scratch, queries.discounts, size)

    # A total pull of t becomes log2(1 + t), so that no one group dominates.
    if total_pull > LEAST_PULL:
        damping = log64(full(1 + total_pull, float64, 1))[0] / (total_pull * LOG_2)
    else:
        damping = 1 / LOG_2
    for rank in range(size):
        row = queries.rows[queries.ranked[first + rank]]
        targets.derivatives[0][2 * row] = scratch[HESSIAN][rank] * damping
        targets.derivatives[0][2 * row + 1] = scratch[GRADIENT][rank] * damping
    return size


class LambdaRank(Loss):
    """Its value, for early stopping, is 1 less the NDCG."""

    name = "lambdarank"
    max_step = MAX_LOG_STEP

    def encode(self, labels: Array) -> Array:
        gains_of(super().encode(labels))  # for its check of the labels
        return labels

    def start(self, examples: Examples) -> list[float]:
        return [0.0]

    def differentiator(
        self, targets: Targets, examples: Examples, is_member: Array | None, threads: ThreadPool
    ) -> Callable[[], None]:
        ranking = Ranking(examples.take(is_member), TOP)
        largest = int(np.diff(ranking.starts).max())
        if largest > MAX_GROUP:
            raise ValueError(f"A group has {largest:,} rows, but lambdarank takes at most {MAX_GROUP:,}. Split it.")
        rows = examples.members(is_member)[ranking.rows]
        queries = Queries(
            rows=rows.astype(np.int32),
            ranked=np.arange(len(rows), dtype=np.int32),
            starts=ranking.starts,
            gains=ranking.shares.astype(np.float32),
            # A group's last vector reaches past its end, so these two have room to spare.
            discounts=discounts(largest + LANES).astype(np.float32),
            scratch=aligned((threads.n_threads, HESSIAN + 1, largest + 4 * LANES), np.float32),
        )
        program = Program(Stage(len(ranking.starts) - 1, (rank_gradients, targets, queries)))
        return lambda: threads.run(program)

    def evaluator(self, targets: Targets, examples: Examples, threads: ThreadPool) -> Callable[[], float]:
        ranking = Ranking(examples, None)
        return lambda: 1 - ranking.ndcg(targets.scores[0])
