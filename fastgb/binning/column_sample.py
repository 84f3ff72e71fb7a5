"""What a sample of rows says of each column."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numba import float32, float64

from fastgb.binning.coding import ADDRESS, ITEM_SIZE, STRIDE, Sources, sources_of
from fastgb.binning.edges import EDGE_BITS, VALUES_A_TASK, find_cuts, sample_rows
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.spans import as_span, span_at
from fastgb.runtime.structs import Array, Longs, Struct
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.tables import Columns, Sparse, Table

_BLOCK = 32  # rows, whose cache lines then serve all the columns


class _Gathering(Struct):
    sources: Sources
    rows: Longs
    size: int
    out: Annotated[Array, np.uint8, 2]


@inline
def _copy_rows(source: Longs, dtype: Any, rows: Longs, first: int, out: Any) -> None:
    address, stride = source[ADDRESS], source[STRIDE]
    for at in range(first, min(first + _BLOCK, len(rows))):
        out[at] = span_at(address + rows[at] * stride, dtype, 1)[0]


@kernel
def _gather(job: _Gathering) -> None:
    for first in range(0, len(job.rows), _BLOCK):
        for column in range(len(job.sources)):
            source, out = job.sources[column], job.out[column]
            if job.size == 4:
                _copy_rows(source, float32, job.rows, first, as_span(out, float32))
            elif source[ITEM_SIZE] == 4:
                _copy_rows(source, float32, job.rows, first, as_span(out, float64))
            else:
                _copy_rows(source, float64, job.rows, first, as_span(out, float64))


class Sample(NamedTuple):
    """Some `rows` of a table that is in memory. They stand for `n_rows` rows."""

    table: Table
    rows: Array
    n_rows: int

    @classmethod
    def of(cls, table: Table, bits: int = EDGE_BITS) -> Sample:
        return cls(table, sample_rows(table.n_rows, bits), table.n_rows)

    def gather(self, columns: Array) -> Array:
        """[column][row], in float32 if they all are, which sorts twice as fast."""
        table = self.table
        if isinstance(table, Sparse):
            table, columns = Columns(table.columns(columns)), np.arange(len(columns))
        sources = sources_of(table, columns)
        out = np.empty((len(columns), len(self.rows)), f"f{sources[:, ITEM_SIZE].max()}")
        _gather(_Gathering(sources=sources, rows=self.rows, size=out.itemsize, out=out.view(np.uint8)))
        return out


class Sampled(NamedTuple):
    features: Array
    edges: Array
    values: Array  # the distinct ones, if the column may have rare values
    n_bins: Array
    n_distinct: Array
    commonest: Array  # the share of the commonest value
    may_have_rare: Array  # there are bins enough for each value that was seen, and some rows were not seen

    def take(self, columns: Array) -> Sampled:
        return Sampled(*(each[columns] for each in self))


def sample_columns(sample: Sample, features: Array, max_bins: int | Array, threads: ThreadPool) -> Sampled:
    table, rows, n_rows = sample
    most_bins = np.broadcast_to(max_bins, table.n_columns)

    def cut(chunk: Array) -> tuple[Array, ...]:
        cuts = find_cuts(sample.gather(chunk), most_bins[chunk])
        may_have_rare = (cuts.n_distinct <= cuts.max_bins) & (len(rows) < n_rows)
        return cuts.edges, cuts.values, cuts.n_bins, cuts.n_distinct, cuts.commonest, may_have_rare

    n_turns = -(-len(features) * len(rows) // (2 * VALUES_A_TASK * threads.n_threads))
    chunks = np.array_split(features, min(len(features), n_turns * threads.n_threads))
    return Sampled(features, *map(np.concatenate, zip(*threads.map(cut, chunks), strict=True)))
