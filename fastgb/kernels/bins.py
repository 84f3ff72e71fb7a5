"""Binned columns as the training kernels see them. `binning/` makes them.

A cell is one byte, its *code*: 0 for a missing value, and 1 to 255 for the bins of a column's values. Columns lie one
after another, each padded to whole tiles:

    column 0   | row 0 | row 1 | ... | padding | STAGGER |
    column 1   | row 0 | row 1 | ... | padding | STAGGER |

A very sparse column has no bytes. It has *entries* instead: the rows and codes that differ from its default code.
"""

from typing import Annotated

import numpy as np
from numba import uint8

from fastgb.runtime.compiler import inline
from fastgb.runtime.integers import round_up
from fastgb.runtime.spans import span_at
from fastgb.runtime.structs import Array, Bytes, Ints, Longs, Struct, aligned

LANES = 8  # columns in a column group: eight 32-bit sums fill an AVX2 vector
BINNING_TILE = 1024  # rows: a column's tile of float64 values takes a quarter of the first-level cache
STAGGER = 576  # bytes after each column, so that one row's codes fall in different sets of the cache
MAX_CODES = 256
MAX_ROWS = 500_000_000  # the sums of weights have room for 2**29

RowNumbers = Annotated[Array, np.uint32]


class Bins(Struct):
    """The columns that trees may split on. Some are padding, which fills up a column group and has no codes."""

    addresses: Longs  # [column]: of its codes, or 0 if it has only entries
    n_rows: int  # with the padding
    features: Longs  # [column]: its number in the model
    n_codes: Longs  # [column]
    has_missing: Bytes  # [column]
    is_one_hot: Bytes  # [column]: its splits send one code left, not all codes up to one
    defaults: Bytes  # [column]: the code that its entries leave out
    entry_starts: Longs  # [column]: where its entries start, and then where the last column's end
    entry_rows: Ints  # [entry], rising within a column
    entry_codes: Bytes  # [entry]


@inline
def codes_at(bins: Bins, address: int) -> Bytes:
    """The column of codes, [row], at an address."""
    return span_at(address, uint8, bins.n_rows)


def adds_per_row(n_bins: Array) -> Array:
    """[column]: its share of the byte and the add of a bundle, if it is bundled with its like."""
    return 1 / (8 // np.log2(np.maximum(n_bins, 2)))


def padded(n_rows: int) -> int:
    """The number of rows in whole tiles. Kernels may then read whole vectors without a check."""
    return round_up(n_rows, BINNING_TILE)


def pad_rows(values: Array, dtype: type) -> Array:
    """A copy of `values`, [row], with zeros for the padding."""
    out = aligned(padded(len(values)), dtype)
    out[: len(values)] = values
    return out
