"""Keep the codes that are not their column's commonest row by row too, as the cells of a histogram."""

from dataclasses import replace
from itertools import pairwise
from typing import Annotated

import numpy as np
from numba import int32

from fastgb.binning.binned import Binned, Entries, SparsePanel, first_cells, pad_group
from fastgb.binning.memory import Folder, zeros
from fastgb.kernels.bins import BINNING_TILE, LANES, padded
from fastgb.runtime.compiler import kernel
from fastgb.runtime.program import Program, Stage
from fastgb.runtime.spans import copy, on_stack, skip
from fastgb.runtime.structs import Array, Bytes, Ints, Struct
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.runtime.vectors import count_ones, like, load, store, to_bits, where

CELLS_A_BAND, MAX_BANDS = 2**16, 8


def _split(part: Binned) -> list[tuple[int, int, Array]]:
    """Each band's first group, the group after its last, and the cell of code 0 in each of its columns."""
    group_starts, bands = first_cells(part.n_codes), []
    n_bands = min(MAX_BANDS, -(-group_starts[-1] // CELLS_A_BAND))
    limits = np.unique(np.searchsorted(group_starts, np.linspace(0, group_starts[-1], n_bands + 1)))
    for first, end in pairwise(limits):
        cells = (group_starts[first:end, None] - group_starts[first] + np.arange(LANES)).ravel()
        bands.append((first, end, cells.astype(np.int32)))
    return bands


def panels_from_entries(part: Binned, entries: Entries, n_rows: int) -> Binned:
    from scipy.sparse import csc_array

    bands = []
    for first, end, first_cell in _split(part):
        starts = entries.starts[first * LANES : end * LANES + 1]
        cells = np.repeat(first_cell, np.diff(starts))
        cells += entries.codes[starts[0] : starts[-1]] * np.int32(LANES)
        by_row = csc_array(
            (cells, entries.rows[starts[0] : starts[-1]], starts - starts[0]), (n_rows, len(first_cell))
        ).tocsr()
        if by_row.nnz >= 2**31:
            raise ValueError(f"X has {len(entries.rows):,} stored entries, too many for one process.")
        bands.append(SparsePanel(end - first, by_row.indptr.astype(np.int32, copy=False), by_row.data))
    return replace(part, panels=tuple(bands))


class _Banding(Struct):
    codes: Annotated[Array, np.uint8, 2]
    defaults: Bytes
    first_cell: Ints
    n_rows: int
    starts: Ints  # room for whole tiles
    cells: Ints


@kernel
def _count_tile(job: _Banding, tile: int) -> None:
    counts = skip(job.starts, tile * BINNING_TILE + 1)
    for column in range(len(job.codes)):
        codes, default = skip(job.codes[column], tile * BINNING_TILE), job.defaults[column]
        for row in range(0, BINNING_TILE, 32):
            before = load(counts, row, 32)
            store(counts, row, before + where(load(codes, row, 32) != default, like(before, 1), 0))


@kernel
def _list_tile(job: _Banding, tile: int) -> None:
    places, count = on_stack(int32, BINNING_TILE), min(BINNING_TILE, job.n_rows - tile * BINNING_TILE)
    copy(skip(job.starts, tile * BINNING_TILE), places, count)
    for column in range(len(job.codes)):
        codes, default, first_cell = (
            skip(job.codes[column], tile * BINNING_TILE),
            job.defaults[column],
            job.first_cell[column],
        )
        for first in range(0, count, 64):
            others = to_bits(load(codes, first, 64) != default)
            while others:
                row = first + count_ones(~others & others - 1)
                if row < count:
                    job.cells[places[row]] = first_cell + LANES * codes[row]
                    places[row] += 1
                others &= others - 1


def panels_from_codes(part: Binned, n_rows: int, folder: Folder, threads: ThreadPool) -> Binned:
    assert part.codes is not None
    n_tiles, some = padded(n_rows) // BINNING_TILE, part.codes[:, : n_rows : n_rows // 1024 | 1]
    defaults = pad_group(np.array([np.bincount(codes).argmax() for codes in some], np.uint8), 0)
    bands = []
    for first, end, first_cell in _split(part):
        job = _Banding(
            codes=part.codes[first * LANES : end * LANES],
            defaults=defaults[first * LANES : end * LANES],
            first_cell=first_cell,
            n_rows=n_rows,
            starts=zeros((n_tiles * BINNING_TILE + 1,), np.int32, folder),
            cells=np.empty(0, np.int32),
        )
        threads.run(Program(Stage(n_tiles, (_count_tile, job))))
        starts = job.starts[: n_rows + 1]
        if starts.sum(dtype=np.int64) >= 2**31:
            return part  # its bytes serve
        job.cells = zeros((int(np.cumsum(starts, out=starts)[-1]),), np.int32, folder)
        threads.run(Program(Stage(n_tiles, (_list_tile, job))))
        bands.append(SparsePanel(end - first, starts, job.cells))
    return replace(part, defaults=defaults, panels=tuple(bands))
