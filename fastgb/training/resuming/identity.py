"""What tells one fit from another, so that a checkpoint is never resumed on other data or settings."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastgb.data.dataset import Dataset
from fastgb.data.examples import Examples
from fastgb.losses.base import Loss
from fastgb.model.model import Model
from fastgb.params import Params
from fastgb.runtime.structs import Array
from fastgb.tables import Matrix, Sparse, Table, values_to_parts
from fastgb.training.resuming.journal import describe

_CELLS_AT_ONCE = 2**20  # a strided matrix is copied to be hashed


def identify(
    params: Params, loss: Loss, dataset: Dataset, tables: Sequence[tuple[Table, Examples]], earlier: Model | None
) -> dict[str, str]:
    """A text for the settings, and one for the data. `tables` are the training rows and the eval sets."""
    digest = hashlib.sha256()
    for each in _inputs(loss, dataset, tables, earlier):
        digest.update(np.ascontiguousarray(each).data if isinstance(each, np.ndarray) else repr(each).encode())
    return {"settings": describe(params) + repr(loss.fingerprint), "data": digest.hexdigest()}


def _inputs(
    loss: Loss, dataset: Dataset, tables: Sequence[tuple[Table, Examples]], earlier: Model | None
) -> Iterator[Any]:
    """Arrays, and values whose `repr` is the same in every process."""
    header, arrays = dataset.schema.to_parts()
    yield from (header, *arrays.values())
    if loss.classes is not None:
        header, arrays = values_to_parts(loss.classes, "classes")
        yield from (header, *arrays.values())
    yield dataset.is_member
    yield dataset.clues.date_order is None
    for table, examples in tables:
        yield from (examples.labels, examples.weights, examples.offset, examples.groups, examples.time)
        yield from _cells(table)
    if earlier:
        yield from (earlier.start, *earlier.forest.arrays().values())
        yield from (each.values for each in earlier.derived.features)


def _cells(table: Table) -> Iterator[Array]:
    for _, batch in table.batches():
        if isinstance(batch, Sparse):
            yield from (batch.matrix.indptr, batch.matrix.indices, batch.matrix.data)
        elif isinstance(batch, Matrix):
            yield from np.array_split(batch.values, batch.values.size // _CELLS_AT_ONCE + 1)
        else:
            yield from batch.columns(range(batch.n_columns))
