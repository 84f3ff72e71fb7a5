"""Notice rows that come in the order of a date column.

A split by time leaves rows in that order and a random split does not, so the order says that the model is for later
rows.
"""

from typing import NamedTuple

import numpy as np

from fastgb.data.examples import Examples
from fastgb.runtime.structs import Array
from fastgb.tables import Schema

LEAST_SHARE = 0.9  # of the steps between rows, in one direction: logs have late rows, and tables get appended
FEWEST_STEPS = 2  # with two dates only, half the rows would have nothing to learn from
MOST_MISSING = 0.25  # with more, the date is of something that happens to some rows, such as a cancellation
MOST_OF_ONE_DATE = 0.6
SPREAD_BITS = 8  # of the number of rows that show the order of the whole table
N_STRETCHES, STRETCH = 16, 256  # of neighbouring rows, which show an order that starts again for each shop, say


class DateOrder(NamedTuple):
    column: int
    times: Array  # [row]: float64, with a missing date before all others


def date_columns(schema: Schema) -> list[int]:
    """Those of dates or datetimes, also if they are levels."""

    def holds_dates(position: int) -> bool:
        column = schema.column(position)
        return column.kind in ("date", "datetime") if column.levels is None else column.levels.dtype.kind == "M"

    return list(filter(holds_dates, schema.special))


def _as_times(values: Array, levels: Array | None) -> Array:
    """NaN for a missing date."""
    if levels is None:
        return values.astype(np.float64, copy=False)
    return np.append(np.nan, levels.argsort().argsort())[values]


def _steps_one_way(times: Array) -> int:
    """How often the date changes from row to row, or 0 unless nearly all of those steps go the same way."""
    steps = np.diff(times[~np.isnan(times)])
    n_steps = np.count_nonzero(steps)
    n_alike = max(np.count_nonzero(steps > 0), np.count_nonzero(steps < 0))
    return int(n_steps) if n_steps >= FEWEST_STEPS and n_alike >= LEAST_SHARE * n_steps else 0


def _is_spread_out(times: Array) -> bool:
    """Whether most rows have a date, and no one date has most of the rows. Those could learn nothing from others."""
    is_missing = np.isnan(times)
    if is_missing.mean() > MOST_MISSING:
        return False
    return bool(np.unique(times[~is_missing], return_counts=True)[1].max() <= MOST_OF_ONE_DATE * len(times))


def _stretches(examples: Examples) -> Array:
    firsts = np.linspace(0, max(examples.count() - STRETCH, 0), N_STRETCHES).astype(np.int64)
    return examples.rows_numbered(np.unique(firsts[:, None] + np.arange(STRETCH)))


def find_date_order(dates: dict[int, Array], schema: Schema, examples: Examples) -> DateOrder | None:
    """`dates` holds the values of `date_columns`. Of several that are in order, the finest wins."""
    spread = examples.sample(SPREAD_BITS)
    samples = [spread]
    if examples.groups is None:  # an order within each group only suggests a split by groups
        samples.append(_stretches(examples))
    times = {j: _as_times(values, schema.column(j).levels) for j, values in dates.items()}
    times = {j: each for j, each in times.items() if _is_spread_out(examples.sampled_values(spread, [each])[0])}
    if not times:
        return None
    for rows in samples:
        n_steps = dict(
            zip(times, map(_steps_one_way, examples.sampled_values(rows, list(times.values()))), strict=True)
        )
        best = max(n_steps, key=n_steps.__getitem__)
        if n_steps[best]:
            return DateOrder(best, np.nan_to_num(times[best], nan=-np.inf))
    return None
