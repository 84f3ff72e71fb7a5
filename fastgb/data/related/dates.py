"""Notice rows that come in the order of a date column, which `clues.py` then takes for their time.

A split by time leaves rows in that order and a random split does not, so the model must be for later rows.
"""

from typing import NamedTuple

import numpy as np

from fastgb.data.examples import Examples
from fastgb.runtime.structs import Array
from fastgb.tables import Schema

LEAST_SHARE = 0.9  # of the changes of date, in one direction: logs have late rows, and tables get appended
FEWEST_CHANGES = 2  # with two dates only, half the rows would have nothing to learn from
MOST_MISSING = 0.25  # with more, the date is of something that happens to some rows, such as a cancellation
MOST_OF_ONE_DATE = 0.6  # a share of the rows, which could learn nothing from each other
SPREAD_BITS = 8  # of the number of rows that show the order of the whole table
# Ranges of neighbouring rows show an order that starts again for each shop, say.
N_RANGES = 16
ROWS_A_RANGE = 256


class DateOrder(NamedTuple):
    column: int
    times: Array  # [row]: float64, with a missing date before all others


def date_columns(schema: Schema) -> list[int]:
    """The positions of the columns of dates or datetimes, also if those are levels."""

    def holds_dates(position: int) -> bool:
        column = schema.column(position)
        return column.kind in ("date", "datetime") if column.levels is None else column.levels.dtype.kind == "M"

    return list(filter(holds_dates, schema.special))


def find_date_order(dates: dict[int, Array], schema: Schema, examples: Examples) -> DateOrder | None:
    """`dates` holds the values [row] of each of the `date_columns`. Of several that are in order, the finest wins."""
    spread_rows = examples.sample(SPREAD_BITS)
    candidates = {}
    for column, values in dates.items():
        levels = schema.column(column).levels
        if levels is None:
            times = values.astype(np.float64, copy=False)
        else:  # the values are codes, and become the ranks of their dates
            times = np.append(np.nan, levels.argsort().argsort())[values]
        (sampled,) = examples.sampled_values(spread_rows, [times])
        if _is_spread_out(sampled):
            candidates[column] = times
    if not candidates:
        return None
    order = _finest_in_order(candidates, spread_rows, examples)
    if order is None and examples.groups is None:  # an order within each group only suggests a split by groups
        firsts = np.linspace(0, max(examples.count() - ROWS_A_RANGE, 0), N_RANGES).astype(np.int64)
        neighbours = examples.rows_numbered(np.unique(firsts[:, None] + np.arange(ROWS_A_RANGE)))
        order = _finest_in_order(candidates, neighbours, examples)
    return order


def _is_spread_out(times: Array) -> bool:
    """Whether most rows have a date, and no one date has most of the rows."""
    is_missing = np.isnan(times)
    if is_missing.mean() > MOST_MISSING:
        return False
    _, counts = np.unique(times[~is_missing], return_counts=True)
    return bool(counts.max() <= MOST_OF_ONE_DATE * len(times))


def _finest_in_order(candidates: dict[int, Array], rows: Array, examples: Examples) -> DateOrder | None:
    """Of the columns whose times are in order at the sampled `rows`, the one that changes most often."""
    sampled = examples.sampled_values(rows, list(candidates.values()))
    n_changes = [_count_changes_one_way(times) for times in sampled]
    if not max(n_changes):
        return None
    column = list(candidates)[np.argmax(n_changes)]
    return DateOrder(column, np.nan_to_num(candidates[column], nan=-np.inf))


def _count_changes_one_way(times: Array) -> int:
    """How often the date changes from row to row, or 0 unless nearly all of those changes go the same way."""
    changes = np.diff(times[~np.isnan(times)])
    n_changes = int(np.count_nonzero(changes))
    n_one_way = max(np.count_nonzero(changes > 0), np.count_nonzero(changes < 0))
    return n_changes if n_changes >= FEWEST_CHANGES and n_one_way >= LEAST_SHARE * n_changes else 0
