"""Find the numeric columns that only number the groups. Trees would learn each group by its number.

`find_numberings` looks at the values when a table is binned. For each fit, `is_meaningless` then looks at the members'
labels, and the Dataset hides the columns that it condemns with `blanked`.
"""

from dataclasses import replace

import numpy as np

from fastgb.binning.binned import Binned
from fastgb.data.examples import Examples
from fastgb.runtime.structs import Array, aligned
from fastgb.tables import Schema, Table

FEWEST_GROUPS = 10  # fewer cannot show whether their numbers mean anything
FEWEST_SHUFFLED = 20  # fewer could have distinct ages, say, in a narrow range
MOST_SPREAD = 2  # the range of shuffled numbers, over the number of groups
LEAST_EVIDENCE = 2.3  # standard errors, which a meaningless numbering passes once in a hundred tables


def find_numberings(table: Table, schema: Schema, parts: list[Binned], groups: Array) -> dict[int, Array]:
    """By column, the numbers [group] of each column that numbers the `groups` [row]. `parts` are the table's bins."""
    n_groups = int(groups.max()) + 1
    if not FEWEST_GROUPS <= n_groups < len(groups):
        return {}
    rows = np.arange(len(groups))
    first_rows, last_rows = np.empty((2, n_groups), np.int64)
    first_rows[groups[::-1]] = rows[::-1]  # where an index repeats, NumPy keeps the last value that is assigned
    last_rows[groups] = rows
    numberings = {}
    for part in parts:
        if part.codes is None:  # mostly zeros
            continue
        for index in np.flatnonzero(part.n_bins >= FEWEST_GROUPS).tolist():
            column = int(part.features[index])
            codes = part.codes[index]
            # The bins rule out most columns, whose values then need not be read.
            if column in schema.special or not np.array_equal(codes[first_rows], codes[last_rows]):
                continue
            values = table.column(column)
            numbers = values[first_rows]
            if _is_numbering(numbers) and np.array_equal(numbers[groups], values):
                numberings[column] = numbers
    return numberings


def _is_numbering(numbers: Array) -> bool:
    """Whether the `numbers` [group] are whole, and either rise with the groups or are distinct with few gaps."""
    if not np.isfinite(numbers).all() or (numbers % 1).any():
        return False
    if (np.diff(numbers) > 0).all():
        return True
    n_groups = len(numbers)
    has_few_gaps = n_groups >= FEWEST_SHUFFLED and np.ptp(numbers) < MOST_SPREAD * n_groups
    return bool(has_few_gaps and len(np.unique(numbers)) == n_groups)


def is_meaningless(numbers: Array, examples: Examples) -> bool:
    """Whether groups with neighbouring `numbers` have labels no more alike than others', as weeks or doses would."""
    assert examples.groups is not None
    labels = examples.labels
    if labels.dtype.kind not in "biuf":  # classes have no order, so one stands against the rest
        labels = labels == labels[0]
    present, groups, sizes = np.unique(examples.groups, return_inverse=True, return_counts=True)
    means = np.bincount(groups, labels) / sizes
    means = means[np.argsort(numbers[present])]

    # The correlation of each mean's rank with the next. By chance it is -1 / n, with a standard error of 1 / sqrt(n).
    n_groups = len(means)
    ordered = np.sort(means)
    ranks = np.searchsorted(ordered, means) + np.searchsorted(ordered, means, "right") - n_groups  # centred on 0
    correlation = np.sum(ranks[1:] * ranks[:-1], dtype=float) / max(np.sum(ranks * ranks, dtype=float), 1)
    return bool((correlation + 1 / n_groups) * np.sqrt(n_groups) < LEAST_EVIDENCE)


def blanked(part: Binned, features: tuple[int, ...]) -> Binned:
    """The part with all rows of these features in one bin, so that nothing can split on them."""
    columns = np.flatnonzero(np.isin(part.features, features))
    if not len(columns):
        return part
    assert part.codes is not None
    codes = aligned(part.codes.shape, np.uint8)
    codes[:] = part.codes
    codes[columns] = 1  # the first bin
    return replace(part, codes=codes, panels=())
