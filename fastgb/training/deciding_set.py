"""Choose the eval set that early stopping follows: the last that is not the training rows, whose loss only falls."""

import numpy as np

from fastgb.data.dataset import Dataset
from fastgb.data.examples import Examples
from fastgb.data.related.equal import may_be_among
from fastgb.data.related.hashes import hash_values, with_values
from fastgb.runtime.hashing import random_words
from fastgb.runtime.structs import Array
from fastgb.tables import Streamed, Table

_FIRST_ROWS = 64  # of a set: they nearly always show that it is new, at no cost


def find_deciding_set(dataset: Dataset, eval_sets: list[tuple[Table, Examples]]) -> int | None:
    """Its position, or None if all sets repeat training rows."""
    n_training = dataset.examples.count(dataset.is_member)
    for number, (table, examples) in reversed(list(enumerate(eval_sets))):
        n_rows = examples.count()
        if n_rows == n_training and _is_all_training_rows(dataset, table, examples):
            continue
        if n_rows < n_training and _is_some_training_rows(dataset, table, examples):
            continue
        return number
    return None


def _of_members(dataset: Dataset, by_row: Array) -> Array:
    return by_row if dataset.is_member is None else by_row[dataset.is_member]


def _hash_labels(examples: Examples, other: Examples) -> Array:
    """With the weights and the offset if both have them: next month's counts differ in nothing else."""
    hashes = hash_values(examples.labels)
    for own, others in (examples.weights, other.weights), (examples.offset, other.offset):
        if own is not None and others is not None:
            hashes = with_values(hashes, own)
    return hashes


def _hash_whole_rows(dataset: Dataset, table: Table, examples: Examples) -> tuple[Array, Array]:
    """Cells and labels together: of the training rows, and of the set's."""
    training = dataset.examples.take(dataset.is_member)
    of_training = _of_members(dataset, dataset.row_hashes()) + _hash_labels(training, examples)
    return random_words(of_training, 0), random_words(dataset.hashes_of(table) + _hash_labels(examples, training), 0)


def _is_all_training_rows(dataset: Dataset, table: Table, examples: Examples) -> bool:
    """In any order, so sums of hashes are compared. The labels alone are far cheaper, and come first."""

    def have_one_sum(first: Array, second: Array) -> bool:
        return examples.all_rows.sum(int(first.sum()) - int(second.sum())) % 2**64 == 0

    if not have_one_sum(hash_values(_of_members(dataset, dataset.examples.labels)), hash_values(examples.labels)):
        return False
    return have_one_sum(*_hash_whole_rows(dataset, table, examples))


def _is_some_training_rows(dataset: Dataset, table: Table, examples: Examples) -> bool:
    if dataset.is_streamed or isinstance(table, Streamed):  # hashing would cost those a pass
        return False
    training = _of_members(dataset, dataset.row_hashes())
    first_rows = dataset.hashes_of(table.take(slice(_FIRST_ROWS)))
    if not np.isin(first_rows, training[may_be_among(training, first_rows)]).all():
        return False
    training, own = _hash_whole_rows(dataset, table, examples)
    distinct = np.unique(training)
    if 2 * len(distinct) <= len(training):  # in a table of few cells, new rows equal old ones by chance
        return False
    return bool(np.isin(own, distinct).all())
