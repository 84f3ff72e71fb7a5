"""The one object through which a fit asks about all of its rows, wherever they lie.

In one process the answer is at hand: the sum over all rows of a count is that count. On Dask, each worker runs the same
fit on its own rows, and `dask/all_rows.py` overrides these methods to ask the other workers. So every worker must make
the same calls in the same order, and no other code needs to know that there are workers.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastgb.runtime.program import Pause
from fastgb.runtime.structs import Array


class AllRows:
    """The rows of a fit that one process holds. Each method takes a value for the local rows."""

    is_distributed = False

    def reduce[T](self, value: T, merge: Callable[[T, T], T]) -> T:
        """The values of all workers, merged in a fixed order. Nobody may change a value, given or returned."""
        return value

    def sum(self, count: Any) -> Any:
        """The sum over all workers of a whole number, or of an array of them."""
        return self.reduce(count, operator.add)

    def max(self, value: Any) -> Any:
        return self.reduce(value, max)

    def any(self, is_true: Any) -> bool:
        return self.reduce(bool(is_true), operator.or_)

    def gather[T](self, value: T) -> list[T]:
        """The values of all workers, in a fixed order."""
        return self.reduce([value], operator.add)

    def concatenate(self, values: Array) -> Array:
        """The arrays of all workers end to end, in the order of `gather`."""
        return np.concatenate(self.gather(values))

    def local_slice(self, n_values: int) -> slice:
        """Where `concatenate` puts a local array of this length."""
        return slice(0, n_values)

    def gather_rows(self, numbers: Array, columns: list[Array]) -> list[Array]:
        """Each of the `columns` [row] with the values of all workers, in the order of the rows' rising `numbers`."""
        return columns

    def renumber(self, numbers: Array | None, rows: Array) -> Array | None:
        """The `Examples.numbers` of a new table that takes some local `rows`, in order and perhaps more than once.

        `numbers` are those of the old table. In one process both are None, since a row's position is its number.
        """
        return None

    def combine(self, sums: Sequence[Array] = (), peaks: Sequence[Array] = ()) -> None:
        """In place: each integer of `sums` becomes its sum over all rows, and each of `peaks` the largest."""

    def pauses(self, function: Callable[[], None]) -> list[Pause]:
        """What a program needs to call `function`, which combines its results so far. One process needs nothing."""
        return []

    def in_common_order(self, keys: Array) -> Array | None:
        """The distinct `keys` of all rows in an order that all workers share, or None if their own order serves."""
        return None

    def stages_by_time(self, times: Array, most_stages: int) -> Array:
        """[row]: a number that rises with the time. Rows of one number see each other's labels in no statistic."""
        return times

    def accumulate(self, sums: Array, n_stages: int, add: Callable[[int, int], None]) -> None:
        """Have `add(first, end)` add stages to the integer `sums`, which must hold all rows of the earlier stages."""
        add(0, n_stages)


IN_ONE_PROCESS = AllRows()
