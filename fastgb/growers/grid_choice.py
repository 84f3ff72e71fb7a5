"""Decide which columns a run searches on a coarse grid (`kernels/grids.py`).

That changes the model, so it may depend only on the parameters and the columns' numbers of bins: not on the threads,
nor on how the columns are stored.
"""

import numpy as np

from fastgb.kernels.bins import adds_per_row
from fastgb.kernels.grids import COARSE_BINS
from fastgb.params import Params
from fastgb.runtime.structs import Array

LEAST_ADDS_SAVED = 7  # for each row in each histogram: placing the thresholds costs nearly so many


def choose_spacings(params: Params, n_codes: Array, has_missing: Array, is_one_hot: Array) -> Array:
    """[column]: how many of its bins make one on its grid. That is 1 for all if the search is exact."""
    n_bins = n_codes - 1 + has_missing
    is_coarse = (n_bins > COARSE_BINS) & (is_one_hot == 0)
    n_saved = params.colsample * (adds_per_row(n_bins[is_coarse]) - adds_per_row(np.array(COARSE_BINS))).sum()
    if params.split_search == "exact" or (params.split_search is None and n_saved < LEAST_ADDS_SAVED):
        is_coarse[:] = False
    n_thresholds = COARSE_BINS - 1 - has_missing  # the two outer bins are together as wide as an inner one
    return np.where(is_coarse, np.ceil((n_codes - 1) / n_thresholds), 1).astype(np.uint8)
