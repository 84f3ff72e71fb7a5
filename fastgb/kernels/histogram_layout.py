"""Where each column's bins lie in a node's histogram. `growers/column_packing.py` decides that for each tree.

A *column group* is eight columns, one in each lane of a vector. Its bins are [code][lane], so the search for a split
handles all eight at once. A histogram is the column groups end to end:

    group 0                                      group 1
    | code 0        | code 1        | ...       | code 0        | ...
    | 8 columns     | 8 columns     |           | 8 columns     |

A column's *place* is 8 * its group + its lane. A *panel* is the column groups that one pass over a node's rows fills:

- a plain panel is one group of ordinary columns;
- a bundled panel is up to eight *bundles*, each of which packs several columns of few bins into one byte;
- a sparse panel is many columns that are mostly one value, of which only the other values are stored.

The codes of a histogram are those on each column's grid (`grids.py`).
"""

from typing import Annotated

import numpy as np

from fastgb.kernels.bins import MAX_CODES
from fastgb.kernels.grids import GRID
from fastgb.runtime.structs import Array, Bytes, Floats, Ints, Longs, Struct

NO_COLUMN = -1
NO_SET = 2**31 - 1  # more rows than any node has
BUNDLE_BINS = MAX_CODES + 8  # a cache line to spare, so that equal codes of two bundles fall in different sets

COLUMN_GROUP = np.dtype(
    [
        ("start", np.int64),  # its first bin in a histogram
        ("size", np.int64),  # in bins: 8 times the codes of its largest column
        ("panel", np.int32),
        ("n_columns", np.uint8),
        ("drawn", np.uint8),  # a bit for each lane that this tree may split on
        ("is_one_hot", np.uint8),  # all its columns are, or none
        ("has_missing", np.uint8),
    ]
)
PANEL = np.dtype(
    [
        ("first_group", np.int64),
        ("end_group", np.int64),
        ("n_columns", np.int64),
        ("start", np.int64),  # its bins in a histogram
        ("size", np.int64),
        ("partial_start", np.int64),  # the same in a thread's partial histogram, where bundles are not yet taken apart
        ("partial_size", np.int64),
        ("is_idle", np.int64),  # this tree drew none of its columns
        ("first_bundle", np.int64),
        ("n_bundles", np.int64),  # 0 unless it is bundled
        ("row_starts", np.int64),  # 0 unless it is sparse: the address of where each row's entries start
        ("entries", np.int64),  # the address of those, as a `SparsePanel` has them
        ("n_entries", np.int64),
    ]
)
# A bundle's code is a number whose digits are its members' codes, less their lowest. The first member is the top digit.
BUNDLE_MEMBER = np.dtype([("bundle", np.int32), ("lowest", np.int32), ("base", np.int32), ("digit_value", np.int32)])


class HistogramLayout(Struct):
    """The layout of the present tree."""

    columns: Ints  # [place], or NO_COLUMN
    addresses: Longs  # [place]: of the column's codes
    grids: Annotated[Array, GRID]  # [place]
    first_bins: Ints  # [place]: that of its code 0, counted from its panel's first
    signs: Floats  # [place]: the column's monotone constraint
    least_rows_for_set: Ints  # [place]: that a node needs to be split on a set of the column's levels
    bundle_members: Annotated[Array, BUNDLE_MEMBER]  # [place]; `bundle` counts from its panel's first
    groups: Annotated[Array, COLUMN_GROUP]
    panels: Annotated[Array, PANEL]  # the sparse ones come first
    bundle_addresses: Longs  # [bundle]: of its codes; eight can be read from any bundle on
    spacings: Bytes  # [column]: of its grid
    n_panels: int = 0
