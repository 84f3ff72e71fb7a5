"""Choose how each numeric column is stored. The choice changes the speed and the memory, but never the model.

Columns that are mostly one value are added up from their other entries alone, row by row; the common value's sums
are what is left of the node's. Those of a sparse matrix with very few entries get no byte a cell at all.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastgb.binning.binned import Binned
from fastgb.binning.column_sample import Sample, Sampled, sample_columns
from fastgb.binning.dense import Filler, cut_again, folder_of, recode
from fastgb.binning.memory import zeros
from fastgb.binning.sparse import bin_sparse, only_columns, recode_sparse, stacked
from fastgb.binning.sparse_panels import panels_from_codes, panels_from_entries
from fastgb.runtime.all_rows import AllRows
from fastgb.runtime.structs import Array
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.tables import Schema, Sparse, Streamed, Table

MOST_DENSITY_WITHOUT_BYTES = 1 / 32
MOST_DENSITY_IN_BANDS = 0.2
ENTRY_COST, ROW_COST = 3, 12  # of adding by entries, in adds of a dense column
FEWEST_ROWS_FOR_BANDS = 20_000


def _by_density(features: Array, n_entries: Array | None, n_rows: int) -> tuple[Array, Array]:
    """The features to keep as entries alone, and those to keep as bytes."""
    if n_entries is None:
        return features[:0], features
    counts = n_entries[features]
    is_scarce = (counts > 0) & (counts <= MOST_DENSITY_WITHOUT_BYTES * n_rows)
    return features[is_scarce], features[(counts > 0) & ~is_scarce] if counts.any() else features[:1]


def _plan_bytes(sample: Sample, features: Array, max_bins: int, threads: ThreadPool) -> list[tuple[Sampled, bool]]:
    """The columns of each part with their first edges, and whether it is to have bands."""
    if not len(features):
        return []
    sampled = sample_columns(sample, features, max_bins, threads)
    # Groups of few-valued columns are quick to scan, so like goes with like.
    order = np.argsort(-sampled.n_bins, kind="stable")
    density = 1 - sampled.commonest[order]
    saved = 1 / (8 // np.log2(np.maximum(sampled.n_bins[order], 2))) - ENTRY_COST * density  # few values share an add
    is_banded = (density < MOST_DENSITY_IN_BANDS) & (saved > 0)
    is_banded &= sample.n_rows >= FEWEST_ROWS_FOR_BANDS and saved[is_banded].sum() > ROW_COST
    return [(sampled.take(order[is_banded == each]), each) for each in (False, True) if (is_banded == each).any()]


def _united(first: dict[int, Array], second: dict[int, Array]) -> dict[int, Array]:
    return {j: np.union1d(first.get(j, ()), second.get(j, ())) for j in first | second}


def bin_table(
    table: Table,
    schema: Schema,
    sample: Sample,
    n_entries: Array | None,
    max_bins: int,
    threads: ThreadPool,
    all_rows: AllRows,
    visit: Callable[[slice, Table], None],
) -> tuple[list[Binned], dict[int, Array]]:
    """The numeric columns' bins and the others' level codes, in one pass. A sparse table gives `n_entries`.

    `visit` is shown each piece of the table too.
    """
    n_rows, folder, numeric = table.n_rows, folder_of(table), np.delete(np.arange(table.n_columns), schema.categorical)
    scarce, dense = _by_density(numeric, n_entries, n_rows)
    fillers = [(Filler(each, n_rows, folder), bands) for each, bands in _plan_bytes(sample, dense, max_bins, threads)]
    levels = dict(zip(schema.categorical, zeros((len(schema.categorical), n_rows), np.int32, folder), strict=True))
    entries: list[Any] = []
    for rows, piece in table.pieces():
        visit(rows, piece)
        for filler, _ in fillers:
            filler.fill(piece, rows.start, threads)
        for j, codes in levels.items():
            codes[rows] = piece.column(j)
        if len(scarce):  # their bins take as much memory as their values, so those may wait for the edges
            entries.append(piece if piece is table else only_columns(piece, scarce))
    parts = []
    if entries:
        part = bin_sparse(stacked(entries), scarce, max_bins, threads)
        assert part.entries is not None
        parts.append(panels_from_entries(part, part.entries, n_rows))
    for filler, has_bands in fillers:
        rare_values = all_rows.reduce(filler.rare_values(), _united)
        part = filler.finish(cut_again(filler.sampled, sample, rare_values, max_bins, threads), threads)
        banded = panels_from_codes(part, n_rows, folder, threads) if has_bands else part
        parts.append(part if all_rows.max(not banded.panels) else banded)  # all must lay their histograms out alike
    return parts, levels


def recode_numeric(part: Binned, table: Table, threads: ThreadPool) -> Binned:
    if not isinstance(table, Streamed):
        if part.entries and isinstance(table, Sparse):
            return recode_sparse(part, table, threads)
        return recode(part, table, threads)
    if id(part) not in table.made:  # every run of a fit asks
        if part.entries and table.is_sparse:
            pieces = [only_columns(piece, part.features) for _, piece in table.pieces()]
            other = recode_sparse(part, stacked(pieces), threads)
        else:
            other = recode(part, table, threads)
        table.made[id(part)] = part, other
    return table.made[id(part)][1]
