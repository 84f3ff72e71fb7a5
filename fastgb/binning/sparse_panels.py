"""Give a part its `SparsePanel`s: row after row, the codes that are not their column's default.

`table.py` decides which parts get them. A wide part is cut into several panels, between column groups.
"""

from dataclasses import replace
from itertools import pairwise
from typing import Annotated

import numpy as np
from numba import int32

from fastgb.binning.binned import Binned, Entries, SparsePanel, pad_columns
from fastgb.binning.memory import Folder, zeros
from fastgb.kernels.bins import BINNING_TILE, LANES
from fastgb.runtime.all_rows import IN_ONE_PROCESS, AllRows
from fastgb.runtime.compiler import kernel
from fastgb.runtime.integers import ceil_div
from fastgb.runtime.program import Program, Stage
from fastgb.runtime.spans import copy, on_stack, skip
from fastgb.runtime.structs import Array, Bytes, Ints, Struct
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.runtime.vectors import count_ones, like, load, store, to_bits, where

# Smaller panels have histograms that fit the cache better, but each takes a pass over the rows and an int32 a row.
COLUMNS_A_PANEL = 2048
MAX_PANELS = 8  # which leaves each fewer than 2**24 columns
_MOST_ENTRIES = 2**31 - 1  # of a panel, whose `starts` are int32
_ROWS_FOR_DEFAULTS = 1024  # about so many rows vote on each column's commonest code


def _panel_columns(part: Binned) -> list[slice]:
    """Cut a part's columns into panels of about as many each."""
    n_panels = min(MAX_PANELS, ceil_div(len(part.features), COLUMNS_A_PANEL))
    limits = LANES * (np.arange(n_panels + 1) * (len(part.features) // LANES) // n_panels)
    return [slice(first, end) for first, end in pairwise(limits.tolist())]


def panels_from_entries(part: Binned, entries: Entries, n_rows: int) -> Binned:
    """The part with panels made of its `entries`, which SciPy turns from column order to row order."""
    from scipy.sparse import csc_array

    panels = []
    for columns in _panel_columns(part):
        n_columns = columns.stop - columns.start
        starts = entries.starts[columns.start : columns.stop + 1]
        first, end = starts[0], starts[-1]
        cells = np.repeat(np.arange(n_columns, dtype=np.uint32) << 8, np.diff(starts))
        cells |= entries.codes[first:end]
        by_row = csc_array((cells, entries.rows[first:end], starts - first), (n_rows, n_columns)).tocsr()
        if by_row.nnz > _MOST_ENTRIES:
            raise ValueError(f"X has {len(entries.rows):,} stored entries, too many for one process.")
        panels.append(SparsePanel(n_columns // LANES, by_row.indptr.astype(np.int32, copy=False), by_row.data))
    return replace(part, panels=tuple(panels))


class _Listing(Struct):
    codes: Annotated[Array, np.uint8, 2]  # [column][row], of one panel's columns
    defaults: Bytes  # [column]
    n_rows: int
    starts: Ints  # [row], with room for whole tiles
    entries: Annotated[Array, np.uint32]


@kernel
def _count_tile(listing: _Listing, tile: int) -> None:
    """Write the number of entries of each row of a tile to `starts[row + 1]`."""
    first_row = tile * BINNING_TILE
    counts = skip(listing.starts, first_row + 1)
    for column in range(len(listing.codes)):
        codes = skip(listing.codes[column], first_row)
        default = listing.defaults[column]
        for row in range(0, BINNING_TILE, 32):
            before = load(counts, row, 32)
            store(counts, row, before + where(load(codes, row, 32) != default, like(before, 1), 0))


@kernel
def _list_tile(listing: _Listing, tile: int) -> None:
    """Write the `entries` of a tile's rows, once `starts` holds the running total of the counts."""
    first_row = tile * BINNING_TILE
    count = min(BINNING_TILE, listing.n_rows - first_row)
    next_entry = on_stack(int32, BINNING_TILE)  # [row]
    copy(skip(listing.starts, first_row), next_entry, count)
    for column in range(len(listing.codes)):
        codes = skip(listing.codes[column], first_row)
        default = listing.defaults[column]
        for first in range(0, count, 64):
            entry_bits = to_bits(load(codes, first, 64) != default)
            while entry_bits:
                row = first + count_ones(~entry_bits & (entry_bits - 1))  # that of the lowest bit
                if row < count:
                    listing.entries[next_entry[row]] = column << 8 | codes[row]
                    next_entry[row] += 1
                entry_bits &= entry_bits - 1  # clear the lowest bit


def panels_from_codes(
    part: Binned, n_rows: int, folder: Folder, threads: ThreadPool, all_rows: AllRows = IN_ONE_PROCESS
) -> Binned:
    """The part with panels made of its `codes`, or the part as it is if a panel would have too many entries."""
    assert part.codes is not None
    n_tiles = ceil_div(n_rows, BINNING_TILE)
    spacing = (n_rows // _ROWS_FOR_DEFAULTS) | 1  # odd, in case rows alternate; a wrong guess would cost only speed
    commonest = [np.bincount(codes).argmax() for codes in part.codes[:, :n_rows:spacing]]
    defaults = pad_columns(np.array(commonest, np.uint8), 0)
    is_too_large = False
    panels = []
    for columns in _panel_columns(part):
        listing = _Listing(
            codes=part.codes[columns],
            defaults=defaults[columns],
            n_rows=n_rows,
            starts=zeros((n_tiles * BINNING_TILE + 1,), np.int32, folder),
            entries=np.empty(0, np.uint32),
        )
        threads.run(Program(Stage(n_tiles, (_count_tile, listing))))
        starts = listing.starts[: n_rows + 1]
        n_entries = int(starts.sum(dtype=np.int64))
        if n_entries > _MOST_ENTRIES:
            is_too_large = True
            break
        np.cumsum(starts, out=starts)
        listing.entries = zeros((n_entries,), np.uint32, folder)
        threads.run(Program(Stage(n_tiles, (_list_tile, listing))))
        panels.append(SparsePanel(len(listing.defaults) // LANES, starts, listing.entries))
    if all_rows.any(is_too_large):  # all rows must lay their histograms out alike
        return part
    return replace(part, defaults=defaults, panels=tuple(panels))
