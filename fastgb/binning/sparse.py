"""Bin the columns of a sparse matrix in memory that follows their entries, at the edges that dense ones would get."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fastgb.binning.binned import PADDING, Binned, Entries, pad_group, ragged
from fastgb.binning.coding import code_of
from fastgb.binning.edges import EDGE_BITS, VALUES_A_TASK, bins_for_rare_values, find_cuts, sample_rows
from fastgb.runtime.compiler import kernel
from fastgb.runtime.program import Program, Stage
from fastgb.runtime.structs import Array, Bytes, Doubles, Longs, Struct
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.tables import Sparse


def only_columns(table: Any, features: Array) -> Sparse:
    """A copy of a sparse table with zeros in its other columns."""
    matrix = table.matrix
    kept = np.flatnonzero(np.isin(matrix.indices, features))
    starts = np.searchsorted(kept, matrix.indptr).astype(matrix.indptr.dtype)
    return Sparse(type(matrix)((matrix.data[kept], matrix.indices[kept], starts), matrix.shape))


def stacked(tables: list[Sparse]) -> Sparse:
    from scipy.sparse import vstack

    return tables[0] if len(tables) == 1 else Sparse(vstack([each.matrix for each in tables], "csr"))


def _chunks(counts: Array) -> Iterator[slice]:
    """Of columns whose counts of entries never rise, so that padding a chunk to its first wastes little."""
    first = 0
    while first < len(counts):
        end = first + min(max(1, VALUES_A_TASK // counts[first]), 1024)
        yield slice(first, end)
        first = end


def _cut_columns(matrix: Any, is_sampled: Array, max_bins: int, n_columns: int) -> tuple[Array, Array]:
    """The ragged edges and the numbers of bins. Each column's values are a row of a table padded with NaN."""
    counts = np.diff(matrix.indptr)
    is_entry = np.arange(counts[0]) < counts[:, None]
    values, in_sample = np.full(is_entry.shape, np.nan, matrix.dtype), np.zeros_like(is_entry)
    values[is_entry], in_sample[is_entry] = matrix.data, is_sampled[matrix.indices]
    sample, n_zeros = np.where(in_sample, values, np.nan), np.count_nonzero(is_sampled) - in_sample.sum(axis=1)
    cuts = find_cuts(sample, max_bins, n_zeros)
    edges, n_bins = cuts.edges, cuts.n_bins
    if not is_sampled.all():
        distinct = np.sort(np.column_stack([values, np.zeros(len(values), values.dtype)]), axis=1)
        distinct[:, 1:][distinct[:, 1:] == distinct[:, :-1]] = np.nan
        again = (cuts.n_distinct <= max_bins) & (np.count_nonzero(~np.isnan(distinct), axis=1) > cuts.n_distinct)
        most_bins = bins_for_rare_values(cuts.n_distinct, max_bins, n_columns)
        cuts = find_cuts(np.hstack([sample, distinct])[again], most_bins[again], n_zeros[again])
        edges[again], n_bins[again] = cuts.edges, cuts.n_bins
    return ragged(edges, n_bins), n_bins


class _Coding(Struct):
    starts: Longs
    values: Doubles
    edge_starts: Longs
    edges: Doubles
    codes: Bytes
    defaults: Bytes
    has_missing: Bytes


@kernel
def _code_entries(job: _Coding, column: int) -> None:
    first, end = job.edge_starts[column], job.edge_starts[column + 1]
    job.defaults[column] = code_of(0.0, job.edges, first, end)
    for entry in range(job.starts[column], job.starts[column + 1]):
        job.codes[entry] = code_of(job.values[entry], job.edges, first, end)
        job.has_missing[column] |= job.codes[entry] == 0


def recode_sparse(binned: Binned, table: Sparse, threads: ThreadPool) -> Binned:
    matrix = table.by_column[:, binned.features[binned.features != PADDING]]
    job = _Coding(
        starts=matrix.indptr.astype(np.int64),
        values=matrix.data.astype(np.float64, copy=False),
        edge_starts=np.append(0, np.cumsum(binned.n_bins)),
        edges=binned.edges,
        codes=np.empty(matrix.nnz, np.uint8),
        defaults=np.zeros(len(binned.features), np.uint8),
        has_missing=np.zeros(len(binned.features), np.uint8),
    )
    threads.run(Program(Stage(matrix.shape[1], (_code_entries, job))))
    columns = np.repeat(job.defaults[: matrix.shape[1]], np.diff(job.starts))
    kept = np.flatnonzero(job.codes != columns)
    starts = np.searchsorted(kept, np.pad(job.starts, (0, len(binned.features) - matrix.shape[1]), "edge"))
    entries = Entries(starts, matrix.indices[kept].astype(np.int32, copy=False), job.codes[kept])
    return replace(binned, entries=entries, panels=(), defaults=job.defaults, has_missing=job.has_missing)


def bin_sparse(table: Sparse, features: Array, max_bins: int, threads: ThreadPool) -> Binned:
    """`features` each have an entry, and fewer than there are rows."""
    counts = np.diff(table.by_column.indptr)
    features = features[np.argsort(-counts[features], kind="stable")]
    is_sampled = np.zeros(table.n_rows, bool)
    is_sampled[sample_rows(table.n_rows, EDGE_BITS)] = True
    cuts = threads.map(
        lambda chunk: _cut_columns(table.by_column[:, features[chunk]], is_sampled, max_bins, table.n_columns),
        _chunks(counts[features]),
    )
    edges, n_bins = map(np.concatenate, zip(*cuts, strict=True))
    order = np.argsort(-n_bins, kind="stable")
    edges = edges[np.argsort(-np.repeat(n_bins, n_bins), kind="stable")]
    features, n_codes = pad_group(features[order], PADDING), pad_group(n_bins[order] + 1, 0)
    uncoded = Binned(features=features, n_codes=n_codes, edges=edges, has_missing=np.empty(0))
    return recode_sparse(uncoded, table, threads)
