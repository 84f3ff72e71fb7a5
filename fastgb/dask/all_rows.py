"""The methods of `runtime/all_rows.py` for rows on several workers, built on messages that `exchange.py` carries."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastgb.runtime.all_rows import AllRows
from fastgb.runtime.exact_sums import exact_quantiles
from fastgb.runtime.program import Pause
from fastgb.runtime.structs import Array


class WorkersRows(AllRows):
    """All rows, as the worker numbered `rank` of `size` workers sees them. A subclass says how messages travel."""

    is_distributed = True

    def __init__(self, rank: int, size: int) -> None:
        self.rank, self.size = rank, size

    @abstractmethod
    def send(self, to: int, value: Any) -> None:
        """Send a value to the worker of that rank, without waiting."""

    @abstractmethod
    def receive(self, sender: int) -> Any:
        """Wait for the next value from the worker of that rank. They come in the order in which it sent them."""

    def reduce[T](self, value: T, merge: Callable[[T, T], T]) -> T:
        """By recursive doubling, which takes log2(size) exchanges in a row but needs a power of two of *seats*.

        So each of the first seats serves two neighbouring workers, and the even one acts for both. With 6 workers:

            seat    0     1     2  3
            ranks   0, 1  2, 3  4  5
        """
        n_doublings = self.size.bit_length() - 1
        n_shared_seats = self.size - 2**n_doublings
        shares_seat = self.rank < 2 * n_shared_seats
        if shares_seat and self.rank % 2 == 1:
            self.send(self.rank - 1, value)
            return self.receive(self.rank - 1)
        if shares_seat:
            value = merge(value, self.receive(self.rank + 1))

        seat = self.rank // 2 if shares_seat else self.rank - n_shared_seats
        for bit in range(n_doublings):
            other_seat = seat ^ (1 << bit)
            other = other_seat + min(other_seat, n_shared_seats)  # the rank that acts for that seat
            self.send(other, value)
            received = self.receive(other)
            value = merge(value, received) if self.rank < other else merge(received, value)

        if shares_seat:
            self.send(self.rank + 1, value)
        return value

    def local_slice(self, n_values: int) -> slice:
        first = sum(self.gather(n_values)[: self.rank])
        return slice(first, first + n_values)

    def _concatenate_each(self, arrays: list[Array]) -> list[Array]:
        return [np.concatenate(by_worker) for by_worker in zip(*self.gather(arrays), strict=True)]  # in one exchange

    def gather_rows(self, numbers: Array, columns: list[Array]) -> list[Array]:
        all_numbers, *all_columns = self._concatenate_each([numbers, *columns])
        order = np.argsort(all_numbers)
        return [column[order] for column in all_columns]

    def renumber(self, numbers: Array | None, rows: Array) -> Array:
        """A worker holds ranges of consecutive numbers. Each now starts after the new rows of all earlier ranges."""
        assert numbers is not None
        starts_range = np.diff(numbers.astype(np.int64), prepend=-2) != 1  # [old row]
        range_of_row = (np.cumsum(starts_range) - 1)[rows]  # [new row]
        old_firsts = numbers[starts_range]  # [local range]
        sizes = np.bincount(range_of_row, minlength=len(old_firsts))  # [local range], in new rows

        all_old_firsts, all_sizes = self._concatenate_each([old_firsts, sizes])
        order = np.argsort(all_old_firsts)
        all_new_firsts = np.cumsum(all_sizes[order]) - all_sizes[order]
        new_firsts = all_new_firsts[np.searchsorted(all_old_firsts[order], old_firsts)]

        places_in_range = np.arange(len(rows)) - (np.cumsum(sizes) - sizes)[range_of_row]
        return (new_firsts[range_of_row] + places_in_range).astype(np.uint32)

    def combine(self, sums: Sequence[Array] = (), peaks: Sequence[Array] = ()) -> None:
        """All the arrays travel in one message, the sums first."""
        arrays = [*sums, *peaks]
        n_sums = sum(array.size for array in sums)

        def merge(first: Array, second: Array) -> Array:
            both = first + second
            both[n_sums:] = np.maximum(first[n_sums:], second[n_sums:])
            return both

        merged = self.reduce(np.concatenate(arrays, axis=None, dtype=np.int64), merge)
        start = 0
        for array in arrays:
            array[...] = merged[start : start + array.size].reshape(array.shape)
            start += array.size

    def pauses(self, function: Callable[[], None]) -> list[Pause]:
        return [Pause(function)]

    def in_common_order(self, keys: Array) -> Array:
        return self.reduce(np.sort(keys), np.union1d)

    def stages_by_time(self, times: Array, most_stages: int) -> Array:
        """Each stage costs an exchange, so there are few. Early ones are short, since each row then adds much."""
        alphas = [(stage / most_stages) ** 2 for stage in range(1, most_stages)]
        return np.searchsorted(exact_quantiles(times, alphas, None, self), times).astype(np.uint8)

    def accumulate(self, sums: Array, n_stages: int, add: Callable[[int, int], None]) -> None:
        """After each stage, the workers exchange what they have added."""
        for stage in range(n_stages):
            before = sums.copy()
            add(stage, stage + 1)
            sums[:] = before + self.sum(sums - before)
