"""Ordered target statistics: a row's value comes only from the rows of its level that precede it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastgb.features.edges import sample_rows
from fastgb.runtime.arithmetic import exact_sum
from fastgb.runtime.compiler import kernel
from fastgb.runtime.hashing import Purpose, random_key, random_words
from fastgb.runtime.peers import ALONE, Peers
from fastgb.runtime.structs import Array, Doubles, Ints, Longs, Struct

FEWEST_PRIOR_ROWS, MOST_PRIOR_ROWS = 0.05, 2.0


class Order(Struct):
    """The training rows in runs. A row sees only the runs before its own."""

    rows: Ints
    ends: Ints
    sampled: Longs  # some of them, the same in every order


def order_rows(time: Array | None, members: Array, seed: int) -> Order:
    """By time if there is one, so that rows of one time form a run. Otherwise a seeded permutation."""
    sampled = members[sample_rows(len(members))]
    if time is None:
        rows = members[np.argsort(random_words(members, random_key(seed, Purpose.ORDER)))]
        return Order(rows=rows.astype(np.int32), ends=np.arange(1, len(rows) + 1, dtype=np.int32), sampled=sampled)
    rows = members[np.argsort(time[members], kind="stable")]
    ends = np.flatnonzero(np.diff(time[rows], append=-1)) + 1
    return Order(rows=rows.astype(np.int32), ends=ends.astype(np.int32), sampled=sampled)


class Target(NamedTuple):
    """A level's statistic is its sum of `amounts` over its sum of `exposures`, both weighted."""

    amounts: Array
    exposures: Array | None = None


@dataclass(frozen=True)
class Centred:
    """A target with its weights applied and the prior taken off. The exposures average 1 over the training rows."""

    surplus: Array
    exposures: Array
    prior: float

    @classmethod
    def of(cls, target: Target, weights: Array | None, members: Array, peers: Peers = ALONE) -> "Centred":
        weights = np.ones(len(target.amounts)) if weights is None else weights
        exposures = weights if target.exposures is None else weights * target.exposures
        total = exact_sum(exposures[members], peers)
        prior = exact_sum((weights * target.amounts)[members], peers) / total
        unit = peers.total(len(members)) / total
        return cls((weights * target.amounts - exposures * prior) * unit, exposures * unit, prior)


class _Pass(Struct):
    levels: Ints
    surplus: Doubles
    exposures: Doubles
    prior: float
    sums: Doubles  # [level][surplus, exposure]
    values: Doubles


@kernel
def _ordered_statistics(order: Order, job: _Pass) -> None:
    rows, sums, start = order.rows, job.sums, 0
    for run in range(len(order.ends)):
        for at in range(start, order.ends[run]):
            level = job.levels[rows[at]]
            job.values[rows[at]] = job.prior + sums[2 * level] / sums[2 * level + 1]
        for at in range(start, order.ends[run]):
            level = job.levels[rows[at]]
            sums[2 * level] += job.surplus[rows[at]]
            sums[2 * level + 1] += job.exposures[rows[at]]
        start = order.ends[run]


def prior_rows(levels: Array, surplus: Array, exposures: Array) -> float:
    """How many rows the prior weighs: the variance within levels over that between them, within limits.

    Where a level nearly decides the label, a heavy prior would drag its early rows through other levels' bins.
    """
    sums, sizes = np.bincount(levels, surplus), np.bincount(levels, exposures)
    n_spare, spread = len(levels) - int(np.count_nonzero(sizes)), exact_sum(surplus * surplus / exposures)
    within = (spread - exact_sum(sums[sizes > 0] ** 2 / sizes[sizes > 0])) / max(n_spare, 1)
    between = spread / len(levels) - within
    if n_spare < 20 or not between * MOST_PRIOR_ROWS > within:
        return MOST_PRIOR_ROWS
    return max(within / between, FEWEST_PRIOR_ROWS)


def ordered_statistics(levels: Array, n_levels: int, target: Centred, order: Order) -> tuple[Array, Array]:
    """Each ordered row's value (the prior for other rows), and each level's from all of them (then the prior)."""
    sums = np.tile(
        [0.0, prior_rows(levels[order.sampled], target.surplus[order.sampled], target.exposures[order.sampled])],
        n_levels + 1,
    )
    values = np.full(len(levels), target.prior)
    job = _Pass(
        levels=levels, surplus=target.surplus, exposures=target.exposures, prior=target.prior, sums=sums, values=values
    )
    _ordered_statistics(order, job)
    return values, target.prior + sums[::2] / sums[1::2]
