"""The grids of the coarse search, which chooses a node's column from a few wide bins of each.

A column's grid joins every `spacing` neighbouring bins into one. It shifts from tree to tree, so that each threshold
has its turn. Missing values keep the code 0. With a spacing of 4 and a shift of 1:

    code          0 | 1 2 3 | 4 5 6 7 | 8 9 10 11 | 12
    on the grid   0 |   1   |    2    |     3     |  4

A spacing of 1 leaves every code as it is, so the exact search is a special case.
"""

from typing import Any

import numpy as np

from fastgb.kernels.bins import MAX_CODES
from fastgb.runtime.compiler import inline

# With that of missing values, if there are any. Four columns then share a byte. `bundles.py` relies on this number.
COARSE_BINS = 4

# To divide by the spacing is to multiply by `reciprocal` and drop 16 bits, which is exact for numbers under 512.
GRID = np.dtype([("offset", np.uint16), ("reciprocal", np.uint16)])


@inline
def set_grid(grid: Any, spacing: int, random_word: int) -> None:
    """Shift a grid by less than its spacing, as 32 random bits say."""
    grid.offset = spacing + (random_word * spacing >> 32)
    grid.reciprocal = 0xFFFF // spacing


@inline
def code_on_grid(code: int, grid: Any) -> int:
    """The minimum matters only to missing values."""
    return min(code, (code + grid.offset) * grid.reciprocal >> 16)


@inline
def last_code(bin_: int, spacing: int, grid: Any) -> int:
    """The last code that `code_on_grid` puts in a bin of a coarse grid, or before it."""
    return min((bin_ + 1) * spacing - grid.offset, MAX_CODES - 1) if bin_ else 0
