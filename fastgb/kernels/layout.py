"""How bins are stored.

A group is eight columns, stored as [tile][column][row]. A row's *place* is the offset of its first column, so its
eight bins lie at constant distances from one address, and a pass over a group reads one stream.

Code 0 is a missing value; the bins of a column's values are 1 to 255.
"""

from typing import Annotated, Any

import numpy as np
from numba import uint8

from fastgb.runtime.compiler import inline
from fastgb.runtime.spans import skip, span_at
from fastgb.runtime.structs import Array, Bytes, Ints, Longs, Struct, aligned

LANES = 8
TILE = 1024
MAX_CODES = 256
MAX_ROWS = 500_000_000  # a place must fit in 32 bits
Places = Annotated[Array, np.uint32]


class Bins(Struct):
    groups: Longs  # the address of each group, or 0 if its columns have only entries
    group_size: int
    features: Longs  # [column]
    n_codes: Longs  # 0 for the padding of a last group
    has_missing: Bytes
    is_one_hot: Bytes  # [group]: its splits send one code left, not all codes up to one
    units: Longs  # [unit] -> its first group. A unit is added up in one go: one group, or a band of them.
    unit_of: Longs  # [group]
    bands: Annotated[Array, np.int64, 2]  # [unit]: the addresses of its rows' starts and of its cells, and their number
    defaults: Bytes  # [column]: the code that entries leave out
    entry_starts: Longs  # [column]
    entry_rows: Ints
    entry_codes: Bytes


@inline
def place_of(row: Any) -> Any:
    return row + (row & -TILE) * (LANES - 1)


@inline
def row_at(place: Any) -> Any:
    return (place >> 3) & -TILE | place & TILE - 1


@inline
def group_codes(bins: Bins, group: int) -> Bytes:
    return span_at(bins.groups[group], uint8, bins.group_size)


@inline
def column_codes(bins: Bins, column: int) -> Bytes:
    """To be indexed by place."""
    return skip(group_codes(bins, column >> 3), (column & 7) * TILE)


def pad_rows(values: Array, dtype: type) -> Array:
    out = aligned(padded(len(values)), dtype)
    out[: len(values)] = values
    return out


def padded(n_rows: int) -> int:
    return -(-n_rows // TILE) * TILE
