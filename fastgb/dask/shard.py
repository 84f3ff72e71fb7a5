"""One worker's part in a fit: it bins its own partitions as all the others do, and runs the ordinary round loop.

`driver.py` calls `fit_shares` on each worker. A worker's rows are its *shard*: an ordinary Dataset, whose reader is a
`Shard` and whose examples carry the `WorkersRows` that reach the other workers.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

import numpy as np

from fastgb.binning.edges import EDGE_BITS, sample_rows
from fastgb.dask.all_rows import WorkersRows
from fastgb.data.batches import Batch, merge
from fastgb.data.contents import BinSettings, Contents, bin_surveyed
from fastgb.data.dataset import Dataset
from fastgb.data.examples import Examples, join_examples, read_batch_examples
from fastgb.model.model import Fit
from fastgb.params import Params
from fastgb.runtime.structs import Array
from fastgb.tables import Schema, Streamed, Summary, Table, join_values, read_batch, unmasked_for
from fastgb.tables.sources import open_table
from fastgb.training.fitting import train
from fastgb.training.resuming.journal import Journal


def count_rows(partition: tuple[Any, ...]) -> int:
    """Check a partition, which is `(X, y)` or `(X, y, sample_weight)`, and count its rows of nonzero weight."""
    if not isinstance(open_table(partition[0]).matrix, np.ndarray | None):
        raise TypeError("Sparse partitions cannot be distributed. Make them dense, or fit on one machine.")
    examples, _ = read_batch_examples(*partition)
    return len(examples)


class Share(NamedTuple):
    """The partitions of one table that a worker is given, in their order. Each has rows."""

    partitions: list[Any]  # futures, until Dask hands them to the worker
    first_rows: list[int]  # the number of each one's first row, among the rows of nonzero weight
    n_rows: int  # of the whole table


class Shard(NamedTuple):
    """The `Reader` of a worker's rows of one table, with a batch for each partition."""

    batches: list[Batch]
    first_rows: list[int]  # as in `Share`

    @classmethod
    def of(cls, share: Share, categorical_features: Any) -> Shard:
        batches = [Batch.read(*partition, categorical_features=categorical_features) for partition in share.partitions]
        return cls(batches, share.first_rows)

    def read(self, schema: Schema, rows: Array | None) -> Table:
        """A table that reads the partitions at each use. `rows` never fall; None picks all."""
        n_rows = sum(len(batch.examples) for batch in self.batches)
        table = Streamed(partial(self._tables, schema), n_rows, schema.n_columns, False, schema.categorical, None)
        return table if rows is None else table.take(rows)

    def _tables(self, schema: Schema) -> Iterator[Table]:
        return (schema.read(batch.X) for batch in self.batches)

    def examples(self, all_rows: WorkersRows) -> Examples:
        """The labels and weights of the local rows, in the form that they have on every worker."""
        by_batch = [batch.examples for batch in self.batches]
        is_weighted = all_rows.any(by_batch[0].weights is not None)
        if is_weighted and not len(by_batch[0]):  # a worker without rows must still join in the sums of weights
            by_batch = [replace(by_batch[0], weights=np.empty(0))]
        examples = join_examples(by_batch, all_rows)
        first_labels = all_rows.gather(examples.labels[:1].copy())
        common_dtype = join_values(first_labels, "y").dtype
        numbers = [
            np.arange(first, first + len(batch), dtype=np.uint32)
            for first, batch in zip(self.first_rows, by_batch, strict=True)
        ]
        labels = examples.labels.astype(common_dtype, copy=False)
        return replace(examples, labels=labels, numbers=np.concatenate(numbers))

    def summaries(self, n_all_rows: int, categorical_features: Any) -> Iterator[Summary]:
        """That of each batch, with the rows that one machine would sample. Their order does not matter."""
        for batch, first_row in zip(self.batches, self.first_rows, strict=True):
            sampled = sample_rows(n_all_rows, EDGE_BITS, first_row) - first_row
            yield Summary.of(batch.X, categorical_features, sampled[sampled < len(batch.examples)])


def fit_shares(
    params: Params, shares: list[Share], all_rows: WorkersRows, journal: Journal, elapsed: float, time: Any = None
) -> Fit:
    """Fit together with the other workers; all get the same model.

    `shares` holds the training rows, then each eval set. `journal` has the trees of earlier attempts, and gains the
    new ones. `elapsed` seconds count against the time limit. `time` is None or False, as in `fit`.
    """
    started = monotonic() - elapsed
    training_share, *eval_shares = shares
    if all_rows.rank > 0:  # the first worker speaks for all
        params = replace(params, verbose=False)
    first_table = training_share.partitions[0][0]
    params = replace(params, categorical_features=unmasked_for(params.categorical_features, first_table))
    settings = BinSettings.checked(params.categorical_features, params.max_bins, params.n_jobs)

    shard = Shard.of(training_share, settings.categorical_features)
    examples = shard.examples(all_rows)
    local_summary = merge(shard.summaries(training_share.n_rows, settings.categorical_features))
    summary = merge(all_rows.gather(local_summary))  # so all workers have one schema, and the same edges
    contents = bin_surveyed(shard, examples, settings, summary.schema(settings.categorical_features), summary)
    eval_sets = [_eval_set(share, shard, contents, all_rows) for share in eval_shares]
    return train(params, Dataset.from_contents(contents).beside(time), eval_sets, None, None, started, journal)


def _eval_set(share: Share, training_shard: Shard, training: Contents, all_rows: WorkersRows) -> Dataset:
    """A Dataset without bins, since only the real values of an eval set are read."""
    settings, schema = training.settings, training.schema
    shard = Shard.of(share, settings.categorical_features)
    if not shard.batches:  # this worker has none of its rows, so an empty batch stands in
        no_rows = np.empty(0, np.intp)
        empty = Batch(read_batch(training_shard.batches[0].X, no_rows), Examples(training.examples.labels[no_rows]))
        shard = Shard([empty], first_rows=[0])
    examples = shard.examples(all_rows)
    unbinned = Contents(
        reader=shard, examples=examples, settings=settings, schema=schema, parts=[], levels={}, is_streamed=True
    )
    return Dataset.from_contents(unbinned)
