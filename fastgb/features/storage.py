"""Choose how each numeric column is stored. The choice changes the speed and the memory, but never the model.

Columns that are mostly one value are added up from their other entries alone, row by row; the common value's sums
are what is left of the node's. Those of a sparse matrix with very few entries get no byte a cell at all.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from fastgb.features.binned import PADDING, Band, Binned, Entries, first_cells
from fastgb.features.binning import bin_columns, recode, sample_columns
from fastgb.features.sparse import bin_sparse, recode_sparse
from fastgb.kernels.layout import LANES
from fastgb.runtime.structs import Array
from fastgb.runtime.team import Team
from fastgb.tables import Sparse, Table

MOST_DENSITY_WITHOUT_BYTES = 1 / 32
MOST_DENSITY_IN_BANDS = 0.2
ENTRY_COST, ROW_COST = 3, 12  # of adding by entries, in adds of a dense column
FEWEST_ROWS_FOR_BANDS = 20_000
CELLS_A_BAND, MAX_BANDS = 2**16, 8


def _with_bands(part: Binned, entries: Entries, n_rows: int) -> Binned:
    from scipy.sparse import csc_array

    group_starts = first_cells(part.n_codes)
    n_bands = min(MAX_BANDS, -(-group_starts[-1] // CELLS_A_BAND))
    limits = np.unique(np.searchsorted(group_starts, np.linspace(0, group_starts[-1], n_bands + 1)))
    bands = []
    for first, end in pairwise(limits):
        starts, columns = entries.starts[first * LANES : end * LANES + 1], np.arange(first * LANES, end * LANES)
        cells = np.repeat(
            (group_starts[columns >> 3] - group_starts[first] + (columns & 7)).astype(np.int32), np.diff(starts)
        )
        cells += entries.codes[starts[0] : starts[-1]] * np.int32(LANES)
        by_row = csc_array(
            (cells, entries.rows[starts[0] : starts[-1]], starts - starts[0]), (n_rows, len(columns))
        ).tocsr()
        if by_row.nnz >= 2**31:
            raise ValueError(f"X has {len(entries.rows):,} stored entries, too many for one process.")
        bands.append(Band(end - first, by_row.indptr.astype(np.int32, copy=False), by_row.data))
    return replace(part, bands=tuple(bands))


def _banded(part: Binned, n_rows: int, team: Team) -> Binned:
    def uncommon(column: int) -> tuple[int, Array, Array]:
        codes = part.column(column)[: 0 if part.features[column] == PADDING else n_rows]
        default = int(np.bincount(codes[::16], minlength=1).argmax())
        rows = np.flatnonzero(codes != default).astype(np.int32)
        return default, rows, codes[rows]

    defaults, rows, codes = zip(*team.map(uncommon, range(len(part.features))), strict=True)
    entries = Entries(np.cumsum([0, *map(len, rows)]), np.concatenate(rows), np.concatenate(codes))
    return _with_bands(replace(part, defaults=np.array(defaults, np.uint8)), entries, n_rows)


def bin_numeric(table: Table, features: Array, max_bins: int, team: Team) -> list[Binned]:
    parts = []
    if isinstance(table, Sparse):
        counts = np.diff(table.by_column.indptr)[features]
        is_rare = (counts > 0) & (counts <= MOST_DENSITY_WITHOUT_BYTES * table.n_rows)
        if is_rare.any():
            part = bin_sparse(table, features[is_rare], max_bins, team)
            assert part.entries is not None
            parts.append(_with_bands(part, part.entries, table.n_rows))
        features = features[(counts > 0) & ~is_rare] if counts.any() else features[:1]
    if not len(features):
        return parts
    sampled = sample_columns(table, features, max_bins, team)
    # Groups of few-valued columns are quick to scan, so like goes with like.
    sampled = sampled.take(np.argsort(-sampled.n_bins, kind="stable"))
    density = 1 - sampled.commonest
    is_banded = density < MOST_DENSITY_IN_BANDS
    is_banded &= table.n_rows >= FEWEST_ROWS_FOR_BANDS and (1 - ENTRY_COST * density[is_banded]).sum() > ROW_COST
    if not is_banded.all():
        parts.append(bin_columns(table, sampled.take(~is_banded), max_bins, team))
    if is_banded.any():
        parts.append(_banded(bin_columns(table, sampled.take(is_banded), max_bins, team), table.n_rows, team))
    return parts


def recode_numeric(part: Binned, table: Table, team: Team) -> Binned:
    return recode_sparse(part, table) if part.entries and isinstance(table, Sparse) else recode(part, table, team)
