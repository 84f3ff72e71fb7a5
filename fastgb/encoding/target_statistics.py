"""Ordered target statistics, as in CatBoost: a row's value comes only from the rows of its level in earlier turns.

    statistic = prior + sum of surplus / (sum of exposures + prior weight)

A row's *exposure* is its weight, times what the loss may add, such as the exponential of an offset. Its *surplus* is
its weighted label, less what the prior expects of it. The sums are fixed-point, so the order of adding cannot change
them. `level_learner.py` calls all of this.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastgb.data.related.turns import Order, Turns
from fastgb.losses.base import StatisticTarget
from fastgb.runtime.all_rows import IN_ONE_PROCESS, AllRows
from fastgb.runtime.compiler import kernel
from fastgb.runtime.exact_sums import exact_sum, fixed_point_shifts, to_fixed_point
from fastgb.runtime.structs import Array, Doubles, Ints, Longs, Struct
from fastgb.runtime.thread_pool import ThreadPool

# Limits on the weight of the prior, in rows. A heavy prior calms rare levels, but blurs those that decide the label.
FEWEST_PRIOR_ROWS = 0.05
MOST_PRIOR_ROWS = 2.0
FEWEST_SPARE_ROWS = 20  # beyond the first of each level; fewer cannot show the variance within levels

_SURPLUS, _EXPOSURE, _N_SUMS = range(3)  # the sums of a level lie side by side


class LevelSource(NamedTuple):
    """A categorical column, or a combination of several."""

    levels: Array  # [row]: int32
    n_levels: int
    prior_weight: float = 1.0


class Statistic(NamedTuple):
    by_row: Array  # to train on: from earlier turns, or the prior for a row that is not in the order
    by_level: Array  # to predict with: from all turns, and last the prior, for unseen levels


@dataclass(frozen=True)
class Centred:
    """A target with its weights applied and the prior taken off. The exposures average 1 over the training rows."""

    surplus: Array  # [row]
    exposures: Array  # [row]
    prior: float

    @classmethod
    def of(
        cls, target: StatisticTarget, weights: Array | None, members: Array, all_rows: AllRows = IN_ONE_PROCESS
    ) -> Centred:
        """For every row, with the prior of the training rows, which are the `members`."""
        if weights is None:
            weights = np.ones(len(target.amounts))
        amounts = weights * target.amounts
        exposures = weights if target.exposures is None else weights * target.exposures
        total_exposure = exact_sum(exposures[members], all_rows)
        prior = exact_sum(amounts[members], all_rows) / total_exposure
        factor = all_rows.sum(len(members)) / total_exposure
        return cls((amounts - exposures * prior) * factor, exposures * factor, prior)


class Amounts(Struct):
    """A centred target in fixed point, with an entry for each of `Order.rows`. Times its scale, an entry is real."""

    surplus: Longs
    exposures: Longs
    surplus_scale: float
    exposure_scale: float
    prior: float

    @classmethod
    def of(cls, target: Centred, order: Order, all_rows: AllRows) -> Amounts:
        surplus, exposures = target.surplus[order.rows], target.exposures[order.rows]
        surplus_shift, exposure_shift = fixed_point_shifts([surplus, exposures], all_rows)
        assert surplus_shift is not None  # the values are finite
        assert exposure_shift is not None
        return cls(
            surplus=to_fixed_point(surplus, surplus_shift),
            exposures=to_fixed_point(exposures, exposure_shift),
            surplus_scale=2.0**-surplus_shift,
            exposure_scale=2.0**-exposure_shift,
            prior=target.prior,
        )


class _RunningSums(Struct):
    """One source's state on its way through the stages of an order."""

    levels: Ints  # [row]
    levels_in_group: Ints  # [row]: see `Turns.within_group`; empty if that gives None
    prior_weight: float
    sums: Longs  # [level][surplus, exposure], of the stages so far
    group_sums: Longs  # the same for each level in each group
    statistics: Doubles  # [row]: the result
    first_stage: int = 0  # the range of stages for the next call of the kernel
    end_stage: int = 0


@kernel
def _ordered_statistics(order: Order, amounts: Amounts, running: _RunningSums) -> None:
    """For each stage in range: write its rows' statistics from the sums so far, and then add its rows to the sums."""
    rows = order.rows
    sums, group_sums = running.sums, running.group_sums
    has_groups = len(running.levels_in_group) > 0
    for stage in range(running.first_stage, running.end_stage):
        first = order.ends[stage - 1] if stage else 0
        end = order.ends[stage]
        for position in range(first, end):
            row = rows[position]
            place = _N_SUMS * running.levels[row]
            surplus, exposure = sums[place + _SURPLUS], sums[place + _EXPOSURE]
            if has_groups:  # a row must not see its own group
                place = _N_SUMS * running.levels_in_group[row]
                surplus -= group_sums[place + _SURPLUS]
                exposure -= group_sums[place + _EXPOSURE]
            weight = exposure * amounts.exposure_scale + running.prior_weight
            running.statistics[row] = amounts.prior + surplus * amounts.surplus_scale / weight
        for position in range(first, end):
            row = rows[position]
            place = _N_SUMS * running.levels[row]
            sums[place + _SURPLUS] += amounts.surplus[position]
            sums[place + _EXPOSURE] += amounts.exposures[position]
            if has_groups:
                place = _N_SUMS * running.levels_in_group[row]
                group_sums[place + _SURPLUS] += amounts.surplus[position]
                group_sums[place + _EXPOSURE] += amounts.exposures[position]


def ordered_statistics(
    sources: list[LevelSource], amounts: Amounts, order: Order, turns: Turns, threads: ThreadPool
) -> list[Statistic]:
    """The statistic of each source. Their sums share one array, so that `all_rows` accumulates them together."""
    ends = np.cumsum([_N_SUMS * (source.n_levels + 1) for source in sources])
    all_sums = np.zeros(ends[-1], np.int64)
    views = np.split(all_sums, ends[:-1])
    by_source = [_start_sums(source, sums, amounts.prior, turns) for source, sums in zip(sources, views, strict=True)]

    def add_stages(first: int, end: int) -> None:
        for running in by_source:
            running.first_stage, running.end_stage = first, end
        threads.map(lambda running: _ordered_statistics(order, amounts, running), by_source)

    turns.examples.all_rows.accumulate(all_sums, len(order.ends), add_stages)
    statistics = []
    for running in by_source:
        surplus, exposures = running.sums.reshape(-1, _N_SUMS).T
        weights = exposures * amounts.exposure_scale + running.prior_weight
        statistics.append(Statistic(running.statistics, amounts.prior + surplus * amounts.surplus_scale / weights))
    return statistics


def _start_sums(source: LevelSource, sums: Array, prior: float, turns: Turns) -> _RunningSums:
    levels_in_group = turns.within_group(source.levels)
    if levels_in_group is None:
        levels_in_group = np.empty(0, np.int32)
    n_levels_in_groups = int(levels_in_group.max(initial=-1)) + 1
    return _RunningSums(
        levels=source.levels,
        levels_in_group=levels_in_group,
        prior_weight=source.prior_weight,
        sums=sums,
        group_sums=np.zeros(_N_SUMS * n_levels_in_groups, np.int64),
        statistics=np.full(len(source.levels), prior),
    )


def ordered_counts(sources: list[LevelSource], order: Order, turns: Turns, threads: ThreadPool) -> list[Statistic]:
    """For each source, a level's share of the rows of earlier turns, times the number of all rows."""
    # With a surplus of 1 for each row, no exposure, and a prior of 0 that weighs 1, a statistic is a count.
    ones = np.ones(len(order.rows), np.int64)
    amounts = Amounts(surplus=ones, exposures=np.zeros_like(ones), surplus_scale=1.0, exposure_scale=1.0, prior=0.0)
    counts = ordered_statistics(sources, amounts, order, turns, threads)

    all_ends = turns.examples.all_rows.sum(order.ends.astype(np.int64))
    n_earlier = np.append(0, all_ends[:-1])  # [stage]
    stage_factors = all_ends[-1] / np.maximum(n_earlier, 1)
    row_factors = np.repeat(stage_factors, np.diff(order.ends, prepend=0))
    for statistic in counts:
        statistic.by_row[order.rows] *= row_factors
    return counts


def variances(levels: Array, surplus: Array, exposures: Array) -> tuple[float, float] | None:
    """The labels' variance within `levels` [row], and that between them. None if too few rows share a level to tell."""
    sums = np.bincount(levels, surplus)
    sizes = np.bincount(levels, exposures)
    n_spare = len(levels) - int(np.count_nonzero(sizes))
    if n_spare < FEWEST_SPARE_ROWS:
        return None
    total_squares = exact_sum(surplus * surplus / exposures)
    level_squares = exact_sum(sums[sizes > 0] ** 2 / sizes[sizes > 0])
    within = (total_squares - level_squares) / n_spare
    return within, total_squares / len(levels) - within


def prior_rows(levels: Array, surplus: Array, exposures: Array) -> float:
    """How many rows the prior weighs: the variance within levels over that between them, within limits.

    Where a level nearly decides the label, a heavy prior would drag its early rows through other levels' bins.
    """
    estimates = variances(levels, surplus, exposures)
    if estimates is None:
        return MOST_PRIOR_ROWS
    within, between = estimates
    if between * MOST_PRIOR_ROWS > within:
        return max(within / between, FEWEST_PRIOR_ROWS)
    return MOST_PRIOR_ROWS
