"""A sample of training rows for estimates that assume independent rows. It is the same in every process."""

import numpy as np

from fastgb.data.related.turns import Turns
from fastgb.kernels.combination_index import CombinationIndex
from fastgb.runtime.structs import Array


class TurnSample:
    """Where the rows of a turn are equal, they become one. Otherwise `shared_turns` tells which rows are related."""

    def __init__(self, turns: Turns, is_member: Array | None, bits: int) -> None:
        self._examples = turns.examples
        self._rows = turns.examples.sample(bits, is_member)
        self._firsts: Array | None = None
        self._merged_rows: Array | None = None
        self.shared_turns: Array | None = None  # [row]: int32
        keys = turns.shared_keys
        if keys is None:
            return
        (keys,) = self._examples.sampled_values(self._rows, [keys])
        _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
        if len(firsts) == len(keys):
            return
        if turns.is_for_other_rows:
            self.shared_turns = numbers.astype(np.int32)
        else:
            self._firsts = firsts
            self._merged_rows = numbers

    @property
    def rows_per_turn(self) -> float:
        """How many rows have become one, on average."""
        if self._firsts is None or self._merged_rows is None:
            return 1.0
        return len(self._merged_rows) / len(self._firsts)

    def levels(self, columns: list[Array]) -> list[Array]:
        """The sample's codes, from those of all rows."""
        pooled = self._examples.sampled_values(self._rows, columns)
        return pooled if self._firsts is None else [each[self._firsts] for each in pooled]

    def sums(self, columns: list[Array]) -> list[Array]:
        """The same for amounts, which add up when rows become one."""
        pooled = self._examples.sampled_values(self._rows, columns)
        return pooled if self._merged_rows is None else [np.bincount(self._merged_rows, each) for each in pooled]


def merge_turns(levels: Array, turns: Array, residuals: list[Array]) -> tuple[Array, list[Array]]:
    """Make one row of a level's rows in each turn, with a residual of the variance that one row's would have."""
    index = CombinationIndex(levels, turns)
    roots = np.sqrt(np.bincount(index.numbers))
    return (index.keys >> 32).astype(np.int32), [np.bincount(index.numbers, each) / roots for each in residuals]
