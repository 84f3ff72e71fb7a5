"""Ordered target statistics: a row's value comes only from the rows of its level in earlier turns.

The sums are integers, so they do not depend on how the rows are shared out among workers.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastgb.data.related.turns import Order, Turns
from fastgb.losses.base import Target
from fastgb.runtime.all_rows import IN_ONE_PROCESS, AllRows
from fastgb.runtime.arithmetic import exact_sum, fixed_points, in_steps
from fastgb.runtime.compiler import kernel
from fastgb.runtime.structs import Array, Doubles, Ints, Longs, Struct
from fastgb.runtime.thread_pool import ThreadPool

FEWEST_PRIOR_ROWS, MOST_PRIOR_ROWS = 0.05, 2.0


@dataclass(frozen=True)
class Centred:
    """A target with its weights applied and the prior taken off. The exposures average 1 over the training rows."""

    surplus: Array
    exposures: Array
    prior: float

    @classmethod
    def of(cls, target: Target, weights: Array | None, members: Array, all_rows: AllRows = IN_ONE_PROCESS) -> Centred:
        weights = np.ones(len(target.amounts)) if weights is None else weights
        exposures = weights if target.exposures is None else weights * target.exposures
        total = exact_sum(exposures[members], all_rows)
        prior = exact_sum((weights * target.amounts)[members], all_rows) / total
        unit = all_rows.sum(len(members)) / total
        return cls((weights * target.amounts - exposures * prior) * unit, exposures * unit, prior)


class Amounts(Struct):
    """A target in whole steps, in the order of the turns."""

    surplus: Longs
    exposures: Longs
    surplus_unit: float
    exposure_unit: float
    prior: float

    @classmethod
    def of(cls, target: Centred, order: Order, all_rows: AllRows) -> Amounts:
        surplus, exposures = target.surplus[order.rows], target.exposures[order.rows]
        shifts = fixed_points([surplus, exposures], all_rows)
        return cls(
            surplus=in_steps(surplus, shifts[0]),
            exposures=in_steps(exposures, shifts[1]),
            surplus_unit=2.0 ** -(shifts[0] or 0),
            exposure_unit=2.0 ** -(shifts[1] or 0),
            prior=target.prior,
        )


class _Pass(Struct):
    levels: Ints
    in_group: Ints  # [row]: see `Turns.within_group`; empty if that gives None
    prior_weight: float
    sums: Longs  # [level][surplus, exposure]
    group_sums: Longs  # the same for each level in each group
    values: Doubles
    first_stage: int
    end_stage: int


@kernel
def _ordered_statistics(order: Order, amounts: Amounts, job: _Pass) -> None:
    rows, sums, group_sums = order.rows, job.sums, job.group_sums
    for stage in range(job.first_stage, job.end_stage):
        start = order.ends[stage - 1] if stage else 0
        for at in range(start, order.ends[stage]):
            cell = 2 * job.levels[rows[at]]
            surplus, exposure = sums[cell], sums[cell + 1]
            if len(job.in_group):
                cell = 2 * job.in_group[rows[at]]
                surplus -= group_sums[cell]
                exposure -= group_sums[cell + 1]
            weight = exposure * amounts.exposure_unit + job.prior_weight
            job.values[rows[at]] = amounts.prior + surplus * amounts.surplus_unit / weight
        for at in range(start, order.ends[stage]):
            cell = 2 * job.levels[rows[at]]
            sums[cell] += amounts.surplus[at]
            sums[cell + 1] += amounts.exposures[at]
            if len(job.in_group):
                cell = 2 * job.in_group[rows[at]]
                group_sums[cell] += amounts.surplus[at]
                group_sums[cell + 1] += amounts.exposures[at]


def variances(levels: Array, surplus: Array, exposures: Array) -> tuple[float, float] | None:
    """The labels' variance within levels, and that between them. None if too few rows share a level to tell."""
    sums, sizes = np.bincount(levels, surplus), np.bincount(levels, exposures)
    n_spare = len(levels) - int(np.count_nonzero(sizes))
    if n_spare < 20:
        return None
    spread = exact_sum(surplus * surplus / exposures)
    within = (spread - exact_sum(sums[sizes > 0] ** 2 / sizes[sizes > 0])) / n_spare
    return within, spread / len(levels) - within


def prior_rows(levels: Array, surplus: Array, exposures: Array) -> float:
    """How many rows the prior weighs: the variance within levels over that between them, within limits.

    Where a level nearly decides the label, a heavy prior would drag its early rows through other levels' bins.
    """
    within, between = variances(levels, surplus, exposures) or (1.0, 0.0)
    if not between * MOST_PRIOR_ROWS > within:
        return MOST_PRIOR_ROWS
    return max(within / between, FEWEST_PRIOR_ROWS)


class Source(NamedTuple):
    """A categorical column, or a combination of several."""

    levels: Array  # [row]
    n_levels: int
    prior_weight: float = 1.0


class Statistic(NamedTuple):
    by_row: Array  # from earlier turns; the prior for a row that is not in the order
    by_level: Array  # from all turns, and last the prior, for unseen levels


def ordered_statistics(
    sources: list[Source], amounts: Amounts, order: Order, turns: Turns, threads: ThreadPool
) -> list[Statistic]:
    """Of several sources at once, since workers exchange their sums after every stage."""
    all_rows = turns.examples.all_rows
    ends = np.cumsum([2 * (each.n_levels + 1) for each in sources])
    sums = np.zeros(ends[-1], np.int64)

    def start(source: Source, own_sums: Array) -> _Pass:
        in_group = turns.within_group(source.levels)
        return _Pass(
            levels=source.levels,
            in_group=np.empty(0, np.int32) if in_group is None else in_group,
            prior_weight=source.prior_weight,
            sums=own_sums,
            group_sums=np.zeros(0 if in_group is None else 2 * (int(in_group.max()) + 1), np.int64),
            values=np.full(len(source.levels), amounts.prior),
            first_stage=0,
            end_stage=len(order.ends),
        )

    jobs = list(map(start, sources, np.split(sums, ends[:-1]), strict=True))

    def add_stages(first: int, end: int) -> None:
        for job in jobs:
            job.first_stage = first
            job.end_stage = end
        threads.map(lambda job: _ordered_statistics(order, amounts, job), jobs)

    all_rows.accumulate(sums, len(order.ends), add_stages)

    def by_level(job: _Pass) -> Array:
        weights = job.sums[1::2] * amounts.exposure_unit + job.prior_weight
        return amounts.prior + job.sums[::2] * amounts.surplus_unit / weights

    return [Statistic(job.values, by_level(job)) for job in jobs]


def ordered_counts(sources: list[Source], order: Order, turns: Turns, threads: ThreadPool) -> list[Statistic]:
    """A level's share of the rows of earlier turns, times the number of all rows."""
    ones = np.ones(len(order.rows), np.int64)
    amounts = Amounts(surplus=ones, exposures=0 * ones, surplus_unit=1.0, exposure_unit=1.0, prior=0.0)
    counts = ordered_statistics(sources, amounts, order, turns, threads)
    all_ends = turns.examples.all_rows.sum(order.ends.astype(np.int64))
    n_earlier = np.append(0, all_ends[:-1])
    factors = np.repeat(all_ends[-1] / np.maximum(n_earlier, 1), np.diff(order.ends, prepend=0))
    for each in counts:
        each.by_row[order.rows] *= factors
    return counts
