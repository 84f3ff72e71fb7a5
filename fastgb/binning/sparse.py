"""Bin the columns of a sparse matrix as `Entries`, in memory that follows their number. `table.py` calls this.

The edges are those that the same columns would get if they were dense: they come from the same sample of rows, with
its zeros counted but not stored, and allow for rare values in the same way.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from fastgb.binning.binned import PADDING, Binned, Entries, new_part, ragged_edges
from fastgb.binning.coding import code_by_search
from fastgb.binning.edges import EDGE_BITS, VALUES_A_TASK, find_cuts, sample_rows
from fastgb.binning.rare_values import bins_for_rare_values, cut_with_rare_values, may_have_rare_values
from fastgb.runtime.compiler import kernel
from fastgb.runtime.program import Program, Stage
from fastgb.runtime.structs import Array, Bytes, Doubles, Longs, Struct
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.tables import Sparse

_MOST_COLUMNS_A_TASK = 1024  # each takes room for MAX_CODES edges, however few entries it has


def only_columns(table: Any, features: Array) -> Sparse:
    """A copy of a sparse table with zeros in its other columns."""
    matrix = table.matrix
    kept = np.flatnonzero(np.isin(matrix.indices, features))
    starts = np.searchsorted(kept, matrix.indptr).astype(matrix.indptr.dtype)
    return Sparse(type(matrix)((matrix.data[kept], matrix.indices[kept], starts), matrix.shape))


def stacked(tables: list[Sparse]) -> Sparse:
    """The rows of all the tables as one."""
    from scipy.sparse import vstack

    return tables[0] if len(tables) == 1 else Sparse(vstack([table.matrix for table in tables], "csr"))


def _cut_columns(matrix: Any, is_sampled: Array, max_bins: int, n_table_columns: int) -> tuple[Array, Array]:
    """The ragged edges and the numbers of bins of a CSC matrix's columns, of which the first has the most entries."""
    n_entries = np.diff(matrix.indptr)
    is_entry = np.arange(n_entries[0]) < n_entries[:, None]  # [column][entry]
    values = np.full(is_entry.shape, np.nan, matrix.dtype)
    values[is_entry] = matrix.data
    in_sample = np.zeros_like(is_entry)
    in_sample[is_entry] = is_sampled[matrix.indices]

    sample = np.where(in_sample, values, np.nan)
    n_sampled = int(np.count_nonzero(is_sampled))
    n_zeros = n_sampled - in_sample.sum(axis=1)
    cuts = find_cuts(sample, max_bins, n_zeros)

    may_have_rare = may_have_rare_values(cuts, n_sampled, len(is_sampled))
    if may_have_rare.any():
        distinct = np.sort(np.column_stack([values, np.zeros(len(values), values.dtype)]), axis=1)
        is_repeat = distinct[:, 1:] == distinct[:, :-1]
        distinct[:, 1:][is_repeat] = np.nan  # which leaves zero and each other value once
        has_rare = may_have_rare & (np.count_nonzero(~np.isnan(distinct), axis=1) > cuts.n_distinct)
        most_bins = bins_for_rare_values(cuts.n_distinct[has_rare], max_bins, n_table_columns)
        recuts = cut_with_rare_values(distinct[has_rare], lambda: sample[has_rare], most_bins, n_zeros[has_rare])
        cuts.edges[has_rare], cuts.n_bins[has_rare] = recuts.edges, recuts.n_bins
    return ragged_edges(cuts.edges, cuts.n_bins), cuts.n_bins


class _EntryCoding(Struct):
    starts: Longs  # [column]: its first entry; the next column's ends them
    values: Doubles  # [entry]
    edge_starts: Longs  # [column]: likewise, its first edge
    edges: Doubles
    codes: Bytes  # [entry]
    defaults: Bytes  # [column]: the code of zero
    has_missing: Bytes  # [column]


@kernel
def _code_entries(coding: _EntryCoding, column: int) -> None:
    """Write one column's `codes`, `defaults` and `has_missing`."""
    first, end = coding.edge_starts[column], coding.edge_starts[column + 1]
    coding.defaults[column] = code_by_search(0.0, coding.edges, first, end)
    for entry in range(coding.starts[column], coding.starts[column + 1]):
        code = code_by_search(coding.values[entry], coding.edges, first, end)
        coding.codes[entry] = code
        if code == 0:
            coding.has_missing[column] = 1


def recode_sparse(binned: Binned, table: Sparse, threads: ThreadPool) -> Binned:
    """A table's rows under a part's edges, as entries."""
    matrix = table.by_column[:, binned.features[binned.features != PADDING]]
    n_columns = matrix.shape[1]
    coding = _EntryCoding(
        starts=matrix.indptr.astype(np.int64),
        values=matrix.data.astype(np.float64, copy=False),
        edge_starts=np.append(0, np.cumsum(binned.n_bins)),
        edges=binned.edges,
        codes=np.empty(matrix.nnz, np.uint8),
        defaults=np.zeros(len(binned.features), np.uint8),
        has_missing=np.zeros(len(binned.features), np.uint8),
    )
    threads.run(Program(Stage(n_columns, (_code_entries, coding))))

    # A stored value may share the bin of zero, and then needs no entry.
    kept = np.flatnonzero(coding.codes != np.repeat(coding.defaults[:n_columns], np.diff(coding.starts)))
    padded_starts = np.pad(coding.starts, (0, len(binned.features) - n_columns), "edge")
    rows = matrix.indices[kept].astype(np.int32, copy=False)
    entries = Entries(np.searchsorted(kept, padded_starts), rows, coding.codes[kept])
    return replace(binned, entries=entries, panels=(), defaults=coding.defaults, has_missing=coding.has_missing)


def bin_sparse(table: Sparse, features: Array, max_bins: int, threads: ThreadPool) -> Binned:
    """A part of entries for the columns `features`. Each must have an entry, and fewer than there are rows."""
    n_entries = np.diff(table.by_column.indptr)
    features = features[np.argsort(-n_entries[features], kind="stable")]
    is_sampled = np.zeros(table.n_rows, bool)
    is_sampled[sample_rows(table.n_rows, EDGE_BITS)] = True

    def cut(columns: Array) -> tuple[Array, Array]:
        return _cut_columns(table.by_column[:, columns], is_sampled, max_bins, table.n_columns)

    limits = [0]  # the entries never rise, so padding a task's columns to its first wastes little
    while (first := limits[-1]) < len(features):
        limits.append(first + min(max(1, VALUES_A_TASK // n_entries[features[first]]), _MOST_COLUMNS_A_TASK))
    by_task = threads.map(cut, np.split(features, limits[1:-1]))
    edges, n_bins = map(np.concatenate, zip(*by_task, strict=True))

    # A column group's histogram is as long as its longest column's, so like goes with like.
    column_order = np.argsort(-n_bins, kind="stable")
    edge_order = np.argsort(-np.repeat(n_bins, n_bins), kind="stable")
    uncoded = new_part(features[column_order], n_bins[column_order], edges[edge_order], has_missing=np.empty(0))
    return recode_sparse(uncoded, table, threads)
