"""Bin a whole table for a Dataset, and code other tables under its edges for validation.

The numeric columns fall into up to three parts. The choice changes the speed and the memory, but never the model.

    columns                                      stored as             made by
    of a sparse matrix, with very few entries    entries and panels    sparse.py, sparse_panels.py
    most others                                  a byte a cell         dense.py
    mostly one value                             bytes and panels      dense.py, sparse_panels.py

A sparse panel's histograms are added up from its entries alone. The common value's sums are what is left of the node's.
"""

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from fastgb.binning.binned import Binned
from fastgb.binning.column_sample import Sample, SampledColumns, sample_columns
from fastgb.binning.dense import DenseBinner, recode
from fastgb.binning.memory import Folder, folder_of, zeros
from fastgb.binning.sparse import bin_sparse, only_columns, recode_sparse, stacked
from fastgb.binning.sparse_panels import panels_from_codes, panels_from_entries
from fastgb.kernels.bins import adds_per_row
from fastgb.runtime.all_rows import AllRows
from fastgb.runtime.structs import Array
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.tables import Schema, Sparse, Streamed, Table

type Visit = Callable[[slice, Table], None]  # is shown the rows of each batch, and the batch, on the way

# A column's *density* is the share of its rows that do not have its commonest value.
MOST_DENSITY_WITHOUT_BYTES = 1 / 32  # bytes take more memory than so few entries, but are quicker to route rows by
MOST_DENSITY_IN_PANELS = 0.2  # an entry takes four bytes, so a panel stays smaller than the bytes beside it
FEWEST_ROWS_FOR_PANELS = 20_000  # listing the entries must be repaid by quicker histograms
# What a sparse panel costs, where adding one byte of a dense column to a histogram costs 1.
ENTRY_COST = 3
ROW_COST = 12

# Each run of a fit asks for its eval sets' codes, which cost a streamed table a pass. So they are kept, by table and
# by part, for as long as both are in use.
_recoded_streams: WeakKeyDictionary[Streamed, WeakKeyDictionary[Binned, Binned]] = WeakKeyDictionary()


def _by_density(features: Array, n_entries: Array | None, n_rows: int) -> tuple[Array, Array]:
    """The features to keep as entries alone, and those to keep as bytes. One with no entries is in neither."""
    if n_entries is None:
        return features[:0], features
    counts = n_entries[features]
    if not counts.any():
        return features[:0], features[:1]  # a fit needs some column
    is_scarce = counts <= MOST_DENSITY_WITHOUT_BYTES * n_rows
    return features[is_scarce & (counts > 0)], features[~is_scarce]


def _gains_from_panels(sampled: SampledColumns, order: Array, n_rows: int) -> Array:
    """For each column in `order`, whether to add it up by its entries. None is, unless together they repay it."""
    density = 1 - sampled.commonest_share[order]
    saved = adds_per_row(sampled.n_bins[order]) - ENTRY_COST * density
    gains = (density < MOST_DENSITY_IN_PANELS) & (saved > 0)
    if n_rows < FEWEST_ROWS_FOR_PANELS or saved[gains].sum() <= ROW_COST:
        return np.zeros_like(gains)
    return gains


def _dense_binners(
    sample: Sample, features: Array, max_bins: int, n_rows: int, folder: Folder, threads: ThreadPool
) -> list[tuple[DenseBinner, bool]]:
    """Find the first edges of `features`. Return a binner for each of up to two parts, and whether it wants panels."""
    if not len(features):
        return []
    sampled = sample_columns(sample, features, max_bins, threads)
    # Column groups of few-valued columns are quick to scan, so like goes with like.
    order = np.argsort(-sampled.n_bins, kind="stable")
    gains = _gains_from_panels(sampled, order, sample.n_rows)
    parts = []
    for wants_panels in (False, True):
        columns = order[gains == wants_panels]
        if len(columns):
            parts.append((DenseBinner(sampled.take(columns), n_rows, folder), wants_panels))
    return parts


def bin_table(
    table: Table, schema: Schema, sample: Sample, max_bins: int, threads: ThreadPool, all_rows: AllRows, visit: Visit
) -> tuple[list[Binned], dict[int, Array]]:
    """The parts of the numeric columns, and each categorical column's level codes by row, in one pass."""
    n_rows = table.n_rows
    folder = folder_of(table)
    numeric = np.delete(np.arange(table.n_columns), schema.categorical)
    scarce, dense = _by_density(numeric, sample.n_entries, n_rows)
    binners = _dense_binners(sample, dense, max_bins, n_rows, folder, threads)
    level_codes = zeros((len(schema.categorical), n_rows), np.int32, folder)
    levels = dict(zip(schema.categorical, level_codes, strict=True))

    scarce_batches: list[Any] = []
    for rows, batch in table.batches():
        visit(rows, batch)
        for binner, _ in binners:
            binner.filler.fill(batch, rows.start, threads)
        for column, codes in levels.items():
            codes[rows] = batch.column(column)
        if len(scarce):  # their codes take as much memory as their values, so those may wait for the edges
            scarce_batches.append(batch if batch is table else only_columns(batch, scarce))

    parts = []
    if scarce_batches:
        part = bin_sparse(stacked(scarce_batches), scarce, max_bins, threads)
        assert part.entries is not None
        parts.append(panels_from_entries(part, part.entries, n_rows))
    for binner, wants_panels in binners:
        part = binner.finish(sample, max_bins, threads, all_rows)
        parts.append(panels_from_codes(part, n_rows, folder, threads, all_rows) if wants_panels else part)
    return parts, levels


def recode_numeric(part: Binned, table: Table, threads: ThreadPool) -> Binned:
    """Another table's rows under the edges of one of `bin_table`'s parts: as entries if both are sparse."""
    if not isinstance(table, Streamed):
        if part.entries and isinstance(table, Sparse):
            return recode_sparse(part, table, threads)
        return recode(part, table, threads)
    by_part = _recoded_streams.setdefault(table, WeakKeyDictionary())
    if part not in by_part:
        if part.entries and table.is_sparse:
            batches = [only_columns(batch, part.features) for _, batch in table.batches()]
            by_part[part] = recode_sparse(part, stacked(batches), threads)
        else:
            by_part[part] = recode(part, table, threads)
    return by_part[part]
