"""A sample of training rows for estimates that assume independent rows.

`encoding/` uses it for the weights of priors, the edges of statistics, and the search for combinations.
"""

import numpy as np

from fastgb.data.related.turns import Turns
from fastgb.kernels.combination_index import CombinationIndex, split_keys
from fastgb.runtime.structs import Array


class TurnSample:
    """Up to about 2**bits of all members.

    Copies, and the rows of a cell, are merged into one row for each turn. The rows of a group or a time differ, and so
    cannot be merged: `shared_turns` [sampled row] then numbers their turns, in int32. Otherwise it is None.
    """

    def __init__(self, turns: Turns, is_member: Array | None, bits: int) -> None:
        self._examples = turns.examples
        self._rows = turns.examples.sample(bits, is_member)
        self._first_rows: Array | None = None  # [merged row]: the first sampled row in it
        self._merged_rows: Array | None = None  # [sampled row]: the merged row that it is in
        self.shared_turns: Array | None = None
        keys = turns.shared_keys
        if keys is None:
            return
        (keys,) = self._examples.sampled_values(self._rows, [keys])
        _, first_rows, turn_numbers = np.unique(keys, return_index=True, return_inverse=True)
        if len(first_rows) == len(keys):  # no two sampled rows share a turn
            return
        if turns.is_for_other_rows:
            self.shared_turns = turn_numbers.astype(np.int32)
        else:
            self._first_rows = first_rows
            self._merged_rows = turn_numbers

    @property
    def rows_per_turn(self) -> float:
        """How many rows have been merged into one, on average."""
        if self._first_rows is None or self._merged_rows is None:
            return 1.0
        return len(self._merged_rows) / len(self._first_rows)

    def levels(self, columns: list[Array]) -> list[Array]:
        """From columns of codes [row], the codes of the sample."""
        sampled = self._examples.sampled_values(self._rows, columns)
        if self._first_rows is None:
            return sampled
        return [codes[self._first_rows] for codes in sampled]

    def sums(self, columns: list[Array]) -> list[Array]:
        """The same for amounts, which add up when rows are merged."""
        sampled = self._examples.sampled_values(self._rows, columns)
        if self._merged_rows is None:
            return sampled
        return [np.bincount(self._merged_rows, amounts) for amounts in sampled]


def merge_turns(levels: Array, turns: Array, residuals: list[Array]) -> tuple[Array, list[Array]]:
    """Make one row of a level's rows in each turn, with a residual of the variance that one row's would have.

    `levels` and `turns` are [row], and `residuals` [target][row]. Return the levels and residuals of the new rows.
    """
    index = CombinationIndex(levels, turns)
    merged_levels, _ = split_keys(index.keys)
    root_sizes = np.sqrt(np.bincount(index.numbers))
    return merged_levels, [np.bincount(index.numbers, of_target) / root_sizes for of_target in residuals]
