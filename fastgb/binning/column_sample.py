"""What a Dataset's `Sample` says of each column: its first edges (`edges.py`), and how `table.py` best stores it."""

from typing import NamedTuple

import numpy as np

from fastgb.binning.edges import EDGE_BITS, VALUES_A_TASK, find_cuts, sample_rows
from fastgb.binning.rare_values import may_have_rare_values
from fastgb.binning.strided import gather_rows
from fastgb.runtime.integers import ceil_div
from fastgb.runtime.structs import Array
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.tables import Columns, Sparse, Table


class Sample(NamedTuple):
    """Some `rows` of a table that is in memory. They stand for `n_rows` rows."""

    table: Table
    rows: Array
    n_rows: int
    n_entries: Array | None = None  # [column], in all those rows, if they are sparse

    @classmethod
    def of(cls, table: Table, bits: int = EDGE_BITS) -> Sample:
        """At most 2**bits rows, which stand for the whole table."""
        n_entries = np.diff(table.by_column.indptr) if isinstance(table, Sparse) else None
        return cls(table, sample_rows(table.n_rows, bits), table.n_rows, n_entries)

    def gather(self, columns: Array) -> Array:
        """A copy of the sampled values, as [column][row]."""
        if isinstance(self.table, Sparse):
            return gather_rows(Columns(self.table.columns(columns)), np.arange(len(columns)), self.rows)
        return gather_rows(self.table, columns, self.rows)


class SampledColumns(NamedTuple):
    """Each field is by column. All but the first and the last are as in `Cuts`."""

    features: Array
    edges: Array
    n_bins: Array
    distinct: Array
    n_distinct: Array
    commonest_share: Array
    may_have_rare: Array

    def take(self, columns: Array) -> SampledColumns:
        return SampledColumns(*(field[columns] for field in self))


def sample_columns(sample: Sample, features: Array, max_bins: int | Array, threads: ThreadPool) -> SampledColumns:
    """Cut the sample's columns `features`. `max_bins` is one number, or one for each column of its table."""
    max_bins_by_column = np.broadcast_to(max_bins, sample.table.n_columns)

    def cut(columns: Array) -> SampledColumns:
        cuts = find_cuts(sample.gather(columns), max_bins_by_column[columns])
        may_have_rare = may_have_rare_values(cuts, len(sample.rows), sample.n_rows)
        return SampledColumns(
            columns, cuts.edges, cuts.n_bins, cuts.distinct, cuts.n_distinct, cuts.commonest_share, may_have_rare
        )

    tasks_a_thread = ceil_div(len(features) * len(sample.rows), 2 * VALUES_A_TASK * threads.n_threads)
    n_tasks = min(len(features), tasks_a_thread * threads.n_threads)
    by_task = threads.map(cut, np.array_split(features, n_tasks))
    return SampledColumns(*(np.concatenate(field) for field in zip(*by_task, strict=True)))
