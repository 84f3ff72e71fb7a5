"""The arithmetic of `Turns.hold_out`: pick a share of all rows by their values, and never divide equal values."""

import numpy as np

from fastgb.runtime.all_rows import AllRows
from fastgb.runtime.exact_sums import exact_quantiles
from fastgb.runtime.structs import Array


def is_among_least(values: Array, strata: Array | None, fraction: float, all_rows: AllRows) -> Array:
    """[row]: whether its value is among the least `fraction` of its stratum. Equal values stay together.

    `strata` [row] count from 0, and need `values` from 0 up to 1. None makes all rows one stratum.
    """
    if strata is None:
        strata = np.zeros(len(values), np.uint8)
    n_strata = all_rows.max(int(strata.max(initial=0))) + 1
    sizes = _count_by(strata, n_strata, all_rows)
    n_rows = sizes.sum()
    ends = np.cumsum(sizes)
    # Rounding the running total makes the strata's numbers add up.
    n_wanted_in_all = max(1, round(fraction * n_rows))
    n_wanted = np.diff(np.rint(ends / n_rows * n_wanted_in_all), prepend=0)

    # With each stratum's values after those of the one before, quantiles of all values give each stratum's limit.
    values = values + strata
    alphas = (ends - sizes + n_wanted - 0.5) / n_rows
    limits = np.array(exact_quantiles(values, alphas, None, all_rows))[strata]
    is_below = values < limits
    is_at_limit = values == limits

    # The ties at the limit are taken if that comes nearer to the number wanted, and leaves the stratum a row.
    n_below = _count_by(strata[is_below], n_strata, all_rows)
    n_with_ties = n_below + _count_by(strata[is_at_limit], n_strata, all_rows)
    is_nearer = (n_with_ties - n_wanted <= n_wanted - n_below) | (n_below == 0)
    takes_ties = is_nearer & (n_wanted > 0) & (n_with_ties < sizes)
    return is_below | (is_at_limit & takes_ties[strata])


def sparing_every_class(is_held: Array, draws: Array, classes: Array, all_rows: AllRows) -> Array:
    """`is_held`, less one turn of each class that is held whole: that of its highest draw.

    All the arrays are [row]. The rows of a turn share their draw, which is 0 or more.
    """
    n_classes = all_rows.max(int(classes.max(initial=0))) + 1
    n_left = _count_by(classes[~is_held], n_classes, all_rows)
    is_of_lost_class = (n_left == 0)[classes]
    highest = np.full(n_classes, -1.0)  # no row has this draw
    np.maximum.at(highest, classes[is_of_lost_class], draws[is_of_lost_class])
    highest = all_rows.reduce(highest, np.maximum)
    return is_held & ~np.isin(draws, highest[highest >= 0])


def _count_by(strata: Array, n_strata: int, all_rows: AllRows) -> Array:
    return all_rows.sum(np.bincount(strata, minlength=n_strata))
