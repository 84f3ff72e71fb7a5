"""Cut a column again once its *rare* values are known: those that the sample missed in a column of few values.

They may well matter, as the few ones of a flag do. `dense.py` and `sparse.py` each find them in their own way, and
both cut here, so that either way of storing a column gives the same edges.
"""

from collections.abc import Callable

import numpy as np

from fastgb.binning.edges import Cuts, find_cuts
from fastgb.runtime.structs import Array

_BINS_A_TABLE = 2**22  # shared equally by the columns
_SPARE_BINS = 16  # beyond twice its sampled values, for a column whose share is less


def may_have_rare_values(cuts: Cuts, n_sampled: int, n_rows: int) -> Array:
    """[column]: whether there are bins enough for each value that was seen, and some rows were not seen."""
    return (cuts.n_distinct <= cuts.max_bins) & (n_sampled < n_rows)


def bins_for_rare_values(n_seen: Array, max_bins: int, n_columns: int) -> Array:
    """[column]: its most bins, given its distinct sampled values. In a wide table, more would outgrow the data."""
    return np.minimum(np.maximum(2 * n_seen + _SPARE_BINS, _BINS_A_TABLE // n_columns), max_bins)


def cut_with_rare_values(
    distinct: Array, read_sample: Callable[[], Array], most_bins: Array, n_zeros: int | Array = 0
) -> Cuts:
    """Cut as if each distinct value of a column, rare or not, had joined its sample once.

    `distinct[column][value]` may have NaN anywhere as padding, and so may the [column][row] that `read_sample` gives.
    `most_bins` comes from `bins_for_rare_values`, and `n_zeros` is as for `find_cuts`.
    """
    n_distinct = np.count_nonzero(~np.isnan(distinct), axis=1)
    if (n_distinct <= most_bins).all():  # each value gets a bin however common it is, so the sample adds nothing
        return find_cuts(distinct, most_bins, n_zeros)
    return find_cuts(np.hstack([read_sample(), distinct]), most_bins, n_zeros)
