"""LambdaRank: each pair of rows in a group pulls apart by what swapping them would do to the group's NDCG."""

import math
from collections.abc import Callable
from typing import Annotated

import numpy as np
from numba import float32, float64, int32

from fastgb.data.examples import Examples
from fastgb.losses.base import Loss, Targets
from fastgb.metrics.ranking import Ranking, discounts, gains_of
from fastgb.runtime.arithmetic import exp32, log64
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.program import Program, Stage
from fastgb.runtime.structs import Array, Doubles, Floats, Ints, Longs, Struct, aligned
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.runtime.vectors import counting, full, like, load, store, where

TOP = 30  # a pair counts only if one of its rows is ranked this high
MAX_GROUP = 10_000
SCORE, GAIN, GRADIENT, HESSIAN = range(4)


class Queries(Struct):
    rows: Ints  # group after group, each in the order that settles ties
    ranked: Ints  # positions in `rows`, best score first; kept, since the next round's order differs little
    starts: Longs
    gains: Floats  # as shares of the group's best possible total
    discounts: Floats
    spare: Annotated[Array, np.float32, 3]  # [thread][SCORE to HESSIAN][rank]


@inline
def _rank(queries: Queries, scores: Doubles, first: int, end: int) -> None:
    ranked, rows = queries.ranked, queries.rows
    for last in range(first + 1, end):
        moved, at = ranked[last], last
        score = scores[rows[moved]]
        while at > first:
            above = scores[rows[ranked[at - 1]]]
            if above > score or (above == score and ranked[at - 1] < moved):
                break
            ranked[at] = ranked[at - 1]
            at -= 1
        ranked[at] = moved


@inline
def _pull_pairs(own: Array, discount: Floats, size: int) -> float:
    """Add up each row's derivatives, and return the sum of all pulls."""
    is_flat, total = own[SCORE][0] == own[SCORE][size - 1], 0.0
    for rank in range(min(TOP, size)):
        gradient, hessian, strength = full(0, float32, 8), full(0, float32, 8), full(0, float32, 8)
        for other in range(rank + 1, size, 8):
            lead, merit = -load(own[SCORE], other, 8) + own[SCORE][rank], -load(own[GAIN], other, 8) + own[GAIN][rank]
            stake = abs(merit * (load(discount, other, 8) - discount[rank]))
            # Dividing by the lead makes close calls count most.
            stake = where(counting(int32, 8) < size - other, stake if is_flat else stake / (abs(lead) + 0.01), 0)
            odds = exp32(-lead)
            larger = like(odds, 1) / (odds + 1)
            pull, curve = where(merit > 0, -odds * larger, larger) * stake, odds * larger * larger * stake
            store(own[GRADIENT], other, load(own[GRADIENT], other, 8) - pull)
            store(own[HESSIAN], other, load(own[HESSIAN], other, 8) + curve)
            gradient, hessian, strength = gradient + pull, hessian + curve, strength + abs(pull)
        for lane in range(8):
            own[GRADIENT][rank] += gradient[lane]
            own[HESSIAN][rank] += hessian[lane]
            total += 2 * strength[lane]
    return total


@kernel
def rank_gradients(targets: Targets, queries: Queries, group: int, thread: int) -> int:
    scores, own, first = targets.scores[0], queries.spare[thread], queries.starts[group]
    size = queries.starts[group + 1] - first
    _rank(queries, scores, first, first + size)
    top = scores[queries.rows[queries.ranked[first]]]
    for rank in range(size):
        position = queries.ranked[first + rank]
        own[SCORE][rank], own[GAIN][rank] = scores[queries.rows[position]] - top, queries.gains[position]
        own[GRADIENT][rank] = own[HESSIAN][rank] = 0
    total = _pull_pairs(own, queries.discounts, size)
    damping = log64(full(1 + total, float64, 1))[0] / (total * _LOG_2) if total > 1e-9 else 1 / _LOG_2
    for rank in range(size):  # damped, so that no one group dominates
        row = queries.rows[queries.ranked[first + rank]]
        targets.derivatives[0][2 * row], targets.derivatives[0][2 * row + 1] = (
            own[HESSIAN][rank] * damping,
            own[GRADIENT][rank] * damping,
        )
    return size


_LOG_2 = math.log(2)


class LambdaRank(Loss):
    """Its value, for early stopping, is 1 less the NDCG."""

    name, max_step = "lambdarank", 3.0

    def encode(self, labels: Array) -> Array:
        gains_of(super().encode(labels))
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
        queries = Queries(
            rows=(ranking.rows if is_member is None else np.flatnonzero(is_member)[ranking.rows]).astype(np.int32),
            ranked=np.arange(len(ranking.rows), dtype=np.int32),
            starts=ranking.starts,
            gains=ranking.shares.astype(np.float32),
            discounts=discounts(largest + 8).astype(np.float32),
            spare=aligned((threads.n_threads, 4, largest + 32), np.float32),
        )
        program = Program(Stage(len(ranking.starts) - 1, (rank_gradients, targets, queries)))
        return lambda: threads.run(program)

    def evaluator(self, targets: Targets, examples: Examples, threads: ThreadPool) -> Callable[[], float]:
        ranking = Ranking(examples, None)
        return lambda: 1 - ranking.ndcg(targets.scores[0])
