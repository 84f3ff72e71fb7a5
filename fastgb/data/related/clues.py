"""What a table's values say about its rows, and which relation between rows comes first.

A `ClueFinder` watches while a table is binned, and reads no label. The Dataset keeps the `Clues`, and asks them for its
`Turns` when a fit first needs those.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fastgb.binning.binned import Binned
from fastgb.data.examples import Examples
from fastgb.data.related.dates import DateOrder, date_columns, find_date_order
from fastgb.data.related.hashes import hash_rows, with_values
from fastgb.data.related.identifiers import find_numberings, is_meaningless
from fastgb.data.related.repeats import find_repeats
from fastgb.data.related.turns import Relation, Turns
from fastgb.runtime.structs import Array
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.tables import Schema, Table

type Lazy = Callable[[], Array]

FEWEST_GROUPS = 2  # one to train on, and one to hold out
FEWEST_GROUPS_IN_TIME = 10  # fewer, such as regions, have none to spare for a holdout, and will be there later too


@dataclass(frozen=True)
class Clues:
    date_order: DateOrder | None = None  # the date column that the rows are in the order of
    numberings: dict[int, Array] = field(default_factory=dict)  # by column, the whole number that it gives each group

    def identifiers(self, examples: Examples, is_member: Array | None) -> tuple[int, ...]:
        """The columns that only number the groups, to judge by the members' labels."""
        if not self.numberings:
            return ()
        members = examples.take(is_member)
        return tuple(column for column, numbers in self.numberings.items() if is_meaningless(numbers, members))

    def turns(
        self, examples: Examples, is_member: Array | None, parts: list[Binned], levels: list[Array], row_hashes: Lazy
    ) -> Turns:
        """By groups, or else by time, or else by equal rows, which share their group and time anyway."""
        time = examples.time if self.date_order is None else self.date_order.times
        if examples.groups is not None:
            groups = examples.groups if is_member is None else examples.groups[is_member]
            fewest = FEWEST_GROUPS if examples.time is None else FEWEST_GROUPS_IN_TIME
            if np.count_nonzero(np.bincount(groups)) >= fewest:
                return Turns(examples, time, examples.groups, Relation.GROUP)
        if time is not None:
            return Turns(examples, time)
        hashes = row_hashes()  # only now, since it may cost a pass
        if examples.offset is not None:
            hashes = with_values(hashes, examples.offset)
        return find_repeats(hashes, parts, levels, examples, is_member)

    def describe(self, schema: Schema, examples: Examples, is_member: Array | None) -> list[str]:
        """A sentence for each finding."""
        names = [schema.names[column] for column in self.identifiers(examples, is_member)]
        sentences = [f"Column {name!r} only numbers the groups, and is not used." for name in names]
        if self.date_order is not None:
            sentences.append(
                f"The rows are in the order of the dates in {schema.names[self.date_order.column]!r}, which serve as "
                "their time: holdouts take the latest rows, and statistics see only earlier ones. "
                "Pass time=False if the model is not for later rows."
            )
        return sentences


class ClueFinder:
    """Call `visit` with each batch of a table, in order, and then `finish`."""

    def __init__(self, schema: Schema, examples: Examples, seeks_date_order: bool, threads: ThreadPool) -> None:
        self._schema = schema
        self._examples = examples
        self._threads = threads
        columns = date_columns(schema) if seeks_date_order else []
        self._dates: dict[int, list[Array]] = {column: [] for column in columns}  # its values in each batch
        # Statistics will ask which rows are equal, and text is dear to read twice. Other tables may never be asked.
        self.hashes = np.empty(len(examples), np.uint64) if schema.categorical else None

    def visit(self, rows: slice, batch: Table) -> None:
        if self.hashes is not None:
            self.hashes[rows] = hash_rows(batch, self._threads)
        for column, by_batch in self._dates.items():
            by_batch.append(batch.column(column))

    def finish(self, table: Table, parts: list[Binned]) -> Clues:
        examples = self._examples
        date_order = None
        if self._dates:
            dates = {column: np.concatenate(by_batch) for column, by_batch in self._dates.items()}
            date_order = find_date_order(dates, self._schema, examples)
        numberings = {}
        if examples.groups is not None and examples.time is None:
            numberings = find_numberings(table, self._schema, parts, examples.groups)
        return Clues(date_order, numberings)
