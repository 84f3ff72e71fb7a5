"""One worker's part in a fit: it bins its own partitions as all the others do, and runs the ordinary round loop."""

from dataclasses import replace
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from fastgb.binning.column_sample import Sample
from fastgb.binning.edges import EDGE_BITS, sample_rows
from fastgb.dask.all_rows import WorkersRows
from fastgb.data.batches import Batch, merge
from fastgb.data.dataset import Dataset
from fastgb.data.examples import Examples, join_examples, read_batch_examples
from fastgb.model.model import Fit
from fastgb.params import Params
from fastgb.runtime.structs import Array
from fastgb.tables import Schema, Streamed, Summary, Table, join_values, read_batch, unmasked_for
from fastgb.tables.sources import open_table
from fastgb.training.fitting import train
from fastgb.training.resuming.journal import Journal

RowPartition = tuple[Any, ...]  # X, y and perhaps the weights


def count_rows(partition: RowPartition) -> int:
    """Those of nonzero weight."""
    X, y, weights = (*partition, None)[:3]
    if not isinstance(open_table(X).matrix, np.ndarray | None):
        raise TypeError("Sparse partitions cannot be distributed. Make them dense, or fit on one machine.")
    return len(read_batch_examples(X, y, weights)[0])


class Share(NamedTuple):
    """A worker's partitions of a table, in their order. None is without rows."""

    partitions: list[Any]  # futures, until Dask hands them to the worker
    first_rows: list[int]  # the number of each one's first row, among the rows of nonzero weight
    n_rows: int  # of the whole table


class Shard(Dataset):
    """A worker's rows. They are read from its partitions at each use."""

    def __init__(self, share: Share, params: Params, all_rows: WorkersRows, like: Shard | None = None) -> None:
        """An eval set is `like` the training rows. It is not binned, and this worker may have none of it."""
        self._configure(params.categorical_features, params.max_bins, params.n_jobs)
        self._batches = [Batch.read(*each, categorical_features=self.categorical_features) for each in share.partitions]
        self._first_rows, self._n_all_rows = share.first_rows, share.n_rows
        if like and not self._batches:
            none = np.empty(0, np.intp)
            self._batches = [Batch(read_batch(like._batches[0].X, none), Examples(like.examples.labels[none]))]
            self._first_rows = [0]
        self._join_examples(all_rows)
        if not like:
            summary = merge(all_rows.gather(merge(map(self._summary, self._batches, self._first_rows, strict=True))))
            self.schema = schema = summary.schema(self.categorical_features)
            sample = Sample(schema.read(summary.sample), np.arange(summary.sample.shape[0]), share.n_rows)
            self._fill(schema, self.whole_table(), sample)

    def _join_examples(self, all_rows: WorkersRows) -> None:
        batches = [each.examples for each in self._batches]
        if all_rows.max(batches[0].weights is not None) and not len(batches[0]):
            batches = [replace(batches[0], weights=np.empty(0))]
        examples = join_examples(batches, all_rows)
        dtype = join_values(all_rows.gather(examples.labels[:1].copy()), "y").dtype
        runs = zip(self._first_rows, map(len, batches), strict=True)
        numbers = np.concatenate([np.arange(first, first + size, dtype=np.uint32) for first, size in runs])
        self.examples = replace(examples, labels=examples.labels.astype(dtype, copy=False), numbers=numbers)

    def _summary(self, batch: Batch, first_row: int) -> Summary:
        """With the rows that one machine would sample. Their order does not matter."""
        sampled = sample_rows(self._n_all_rows, EDGE_BITS, first_row) - first_row
        return Summary.of(batch.X, self.categorical_features, sampled[sampled < len(batch.examples)])

    def _read(self, schema: Schema, rows: Array | None = None) -> Table:
        def read() -> Any:
            return (schema.read(each.X) for each in self._batches)

        table = Streamed(read, len(self.examples), schema.n_columns, False, schema.categorical, None)
        return table if rows is None else table.take(rows)


def fit_shares(
    params: Params,
    shares: list[Share],
    all_rows: WorkersRows,
    journal: Journal,
    seconds_spent: float,
    time: bool | None = None,
) -> Fit:
    """`shares` holds the training rows, then each eval set. `time` is None or False, as in `fit`."""
    started, params = monotonic() - seconds_spent, replace(params, verbose=False) if all_rows.rank else params
    first_table = shares[0].partitions[0][0]
    params = replace(params, categorical_features=unmasked_for(params.categorical_features, first_table))
    dataset = Shard(shares[0], params, all_rows)
    eval_sets = [Shard(each, params, all_rows, dataset) for each in shares[1:]]
    return train(params, dataset.beside(time), eval_sets, None, None, started, journal)
