"""What a table's values say about its rows, apart from their labels. It is gathered while the table is binned."""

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

FEWEST_GROUPS_IN_TIME = 10  # fewer, such as regions, have none to spare for a holdout, and will be there later too


@dataclass(frozen=True)
class Clues:
    date_order: DateOrder | None = None
    numberings: dict[int, Array] = field(default_factory=dict)  # by column, the whole number that it gives each group

    def time(self, examples: Examples) -> Array | None:
        """[row]: numbers in the order of the given times, or of the date column that stands in for them."""
        return examples.time if self.date_order is None else self.date_order.times

    def identifiers(self, examples: Examples, is_member: Array | None) -> tuple[int, ...]:
        """The columns that only number the groups."""
        return tuple(j for j, numbers in self.numberings.items() if is_meaningless(numbers, examples.take(is_member)))

    def turns(
        self,
        examples: Examples,
        is_member: Array | None,
        parts: list[Binned],
        levels: list[Array],
        row_hashes: Callable[[], Array],
    ) -> Turns:
        """Groups and time come first, since copies and the outcomes of a cell share theirs."""
        time = self.time(examples)
        if examples.groups is not None:
            n_groups = np.count_nonzero(
                np.bincount(examples.groups if is_member is None else examples.groups[is_member])
            )
            if n_groups >= (2 if examples.time is None else FEWEST_GROUPS_IN_TIME):
                return Turns(examples, time, examples.groups, Relation.GROUP)
        if time is not None:
            return Turns(examples, time)
        hashes = row_hashes() if examples.offset is None else with_values(row_hashes(), examples.offset)
        return find_repeats(hashes, parts, levels, examples, is_member)

    def describe(self, schema: Schema, examples: Examples, is_member: Array | None) -> list[str]:
        """A sentence for each finding."""
        names = (schema.names[j] for j in self.identifiers(examples, is_member))
        sentences = [f"Column {name!r} only numbers the groups, and is not used." for name in names]
        if self.date_order is not None:
            sentences.append(
                f"The rows are in the order of the dates in {schema.names[self.date_order.column]!r}, which serve as "
                "their time: holdouts take the latest rows, and statistics see only earlier ones. "
                "Pass time=False if the model is not for later rows."
            )
        return sentences


class ClueFinder:
    """It is shown each piece of a table once."""

    def __init__(self, schema: Schema, examples: Examples, reads_order: bool, threads: ThreadPool) -> None:
        self._schema = schema
        self._examples = examples
        self._threads = threads
        self._dates: dict[int, list[Array]] = {j: [] for j in date_columns(schema)} if reads_order else {}
        # Statistics will ask which rows are equal, and text is dear to read twice. Other tables may never be asked.
        self.hashes = np.empty(len(examples), np.uint64) if schema.categorical else None

    def visit(self, rows: slice, piece: Table) -> None:
        if self.hashes is not None:
            self.hashes[rows] = hash_rows(piece, self._threads)
        for j, pieces in self._dates.items():
            pieces.append(piece.column(j))

    def finish(self, table: Table, parts: list[Binned]) -> Clues:
        examples, date_order, numberings = self._examples, None, {}
        if self._dates:
            dates = {j: np.concatenate(pieces) for j, pieces in self._dates.items()}
            date_order = find_date_order(dates, self._schema, examples)
        if examples.groups is not None and examples.time is None:
            numberings = find_numberings(table, self._schema, parts, examples.groups)
        return Clues(date_order, numberings)
