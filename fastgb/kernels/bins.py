"""How bins are stored: a byte a cell, column after column.

Code 0 is a missing value; the bins of a column's values are 1 to 255.
"""

from typing import Annotated

import numpy as np
from numba import uint8

from fastgb.runtime.compiler import inline
from fastgb.runtime.spans import span_at
from fastgb.runtime.structs import Array, Bytes, Ints, Longs, Struct, aligned

LANES = 8
BINNING_TILE = 1024
STAGGER = 576  # bytes after each column, so that one row's codes fall in different sets of the cache
MAX_CODES = 256
MAX_ROWS = 500_000_000  # the sums of weights have room for 2**29
RowNumbers = Annotated[Array, np.uint32]


class Bins(Struct):
    addresses: Longs  # [column], or 0 if it has only entries
    n_rows: int  # padded
    features: Longs
    n_codes: Longs  # 0 for the padding of a part
    has_missing: Bytes
    is_one_hot: Bytes  # its splits send one code left, not all codes up to one
    defaults: Bytes  # the code that entries leave out
    entry_starts: Longs
    entry_rows: Ints
    entry_codes: Bytes


@inline
def codes_at(bins: Bins, address: int) -> Bytes:
    return span_at(address, uint8, bins.n_rows)


def pad_rows(values: Array, dtype: type) -> Array:
    out = aligned(padded(len(values)), dtype)
    out[: len(values)] = values
    return out


def padded(n_rows: int) -> int:
    return -(-n_rows // BINNING_TILE) * BINNING_TILE
