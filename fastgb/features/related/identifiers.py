"""Find the numeric columns that only number the groups. Trees would learn each group by its number."""

from dataclasses import replace

import numpy as np

from fastgb.features.binned import Binned
from fastgb.runtime.structs import Array
from fastgb.tables import Schema, Table

MOST_GROUPS = 4096  # that are looked at
FEWEST_SHUFFLED = 20  # groups: fewer could have distinct ages, say, in a narrow range


def find_identifiers(table: Table, schema: Schema, groups: Array) -> list[int]:
    """Those with a whole number for each group, either in the order of `groups` or in a range with few gaps."""
    n_groups = int(groups.max()) + 1
    if not 1 < n_groups < len(groups):
        return []
    firsts, lasts = np.empty((2, n_groups), np.int64)
    firsts[groups[::-1]] = np.arange(len(groups))[::-1]
    lasts[groups] = np.arange(len(groups))
    step = -(-n_groups // MOST_GROUPS)
    first_rows, last_rows = table.take(firsts[::step]), table.take(lasts[::step])

    def is_identifier(j: int) -> bool:
        values = first_rows.column(j)
        if not (np.array_equal(values, last_rows.column(j)) and np.isfinite(values).all()) or (values % 1).any():
            return False
        if (np.diff(values) > 0).all():
            return True
        is_compact = n_groups >= FEWEST_SHUFFLED and np.ptp(values) < 2 * n_groups
        return bool(is_compact and len(np.unique(values)) == len(values))

    special = set(schema.special)
    return [j for j in range(schema.n_columns) if j not in special and is_identifier(j)]


def blank(part: Binned, features: list[int]) -> Binned:
    """Put all rows of these features in one bin, in place, so that nothing can split on them."""
    for column in np.flatnonzero(np.isin(part.features, features)).tolist():
        assert part.codes is not None
        part.codes[column] = 1
        part = replace(part, bands=())
    return part
