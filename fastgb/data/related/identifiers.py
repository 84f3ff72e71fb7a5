"""Find the numeric columns that only number the groups. Trees would learn each group by its number."""

from dataclasses import replace

import numpy as np

from fastgb.binning.binned import Binned
from fastgb.data.examples import Examples
from fastgb.runtime.structs import Array, aligned
from fastgb.tables import Schema, Table

FEWEST_GROUPS = 10  # fewer cannot show whether their numbers mean anything
FEWEST_SHUFFLED = 20  # fewer could have distinct ages, say, in a narrow range
LEAST_EVIDENCE = 2.3  # standard errors, which a meaningless numbering passes once in a hundred tables


def find_numberings(table: Table, schema: Schema, parts: list[Binned], groups: Array) -> dict[int, Array]:
    """The columns with a whole number for each group, rising with `groups` or with few gaps, and those numbers."""
    n_groups = int(groups.max()) + 1
    if not FEWEST_GROUPS <= n_groups < len(groups):
        return {}
    firsts, lasts = np.empty((2, n_groups), np.int64)
    firsts[groups[::-1]] = np.arange(len(groups))[::-1]
    lasts[groups] = np.arange(len(groups))

    def is_numbering(values: Array) -> bool:
        if not np.isfinite(values).all() or (values % 1).any():
            return False
        if (np.diff(values) > 0).all():
            return True
        is_compact = n_groups >= FEWEST_SHUFFLED and np.ptp(values) < 2 * n_groups
        return bool(is_compact and len(np.unique(values)) == n_groups)

    numberings = {}
    for part in parts:
        if part.codes is None:  # mostly zeros
            continue
        for column in np.flatnonzero(part.n_bins >= FEWEST_GROUPS).tolist():
            j, codes = int(part.features[column]), part.codes[column]
            if j not in schema.special and np.array_equal(codes[firsts], codes[lasts]):
                values = table.column(j)
                if is_numbering(values[firsts]) and np.array_equal(values[firsts][groups], values):
                    numberings[j] = values[firsts]
    return numberings


def is_meaningless(numbers: Array, examples: Examples) -> bool:
    """Whether groups with neighbouring numbers have labels no more alike than others', as weeks or doses would."""
    assert examples.groups is not None
    labels = examples.labels if examples.labels.dtype.kind in "biuf" else examples.labels == examples.labels[0]
    present, groups, sizes = np.unique(examples.groups, return_inverse=True, return_counts=True)
    means = (np.bincount(groups, labels) / sizes)[np.argsort(numbers[present])]
    ranks = np.searchsorted(np.sort(means), means) + np.searchsorted(np.sort(means), means, "right") - len(means)
    likeness = np.sum(ranks[1:] * ranks[:-1], dtype=float) / max(np.sum(ranks * ranks, dtype=float), 1) + 1 / len(means)
    return bool(likeness * np.sqrt(len(means)) < LEAST_EVIDENCE)


def blanked(part: Binned, features: tuple[int, ...]) -> Binned:
    """With all rows of these features in one bin, so that nothing can split on them."""
    columns = np.flatnonzero(np.isin(part.features, features))
    if not len(columns):
        return part
    assert part.codes is not None
    codes = aligned(part.codes.shape, np.uint8)
    codes[:] = part.codes
    codes[columns] = 1
    return replace(part, codes=codes, panels=())
