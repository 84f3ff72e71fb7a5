"""The answers to a fit's questions about all of its rows, when those lie on several workers."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastgb.runtime.all_rows import AllRows
from fastgb.runtime.arithmetic import exact_quantiles
from fastgb.runtime.program import Pause
from fastgb.runtime.structs import Array


class WorkersRows(AllRows):
    """As one of `size` workers sees them. A subclass says how messages travel."""

    is_distributed = True

    def __init__(self, rank: int, size: int) -> None:
        self.rank = rank
        self.size = size

    @abstractmethod
    def send(self, to: int, value: Any) -> None:
        """Without waiting."""

    @abstractmethod
    def receive(self, sender: int) -> Any:
        """Its messages come in the order in which it sent them."""

    def reduce[T](self, value: T, merge: Callable[[T, T], T]) -> T:
        """By recursive doubling: log2(size) messages in a row, and one each way between two workers."""
        n_seats = 1 << self.size.bit_length() - 1
        n_shared = self.size - n_seats  # of the first seats, each serves two neighbours
        is_sharing = self.rank < 2 * n_shared
        if is_sharing and self.rank % 2:
            self.send(self.rank - 1, value)
            return self.receive(self.rank - 1)
        if is_sharing:
            value = merge(value, self.receive(self.rank + 1))
        seat = self.rank // 2 if is_sharing else self.rank - n_shared
        for bit in range(n_seats.bit_length() - 1):
            other = (seat ^ 1 << bit) + min(seat ^ 1 << bit, n_shared)
            self.send(other, value)
            value = merge(value, self.receive(other)) if other > self.rank else merge(self.receive(other), value)
        if is_sharing:
            self.send(self.rank + 1, value)
        return value

    def own_part(self, n_values: int) -> slice:
        first = sum(self.gather(n_values)[: self.rank])
        return slice(first, first + n_values)

    def combine(self, sums: Sequence[Array] = (), peaks: Sequence[Array] = ()) -> None:
        arrays = [*sums, *peaks]
        n_sums = sum(each.size for each in sums)

        def merge(first: Array, second: Array) -> Array:
            both = first + second
            both[n_sums:] = np.maximum(first[n_sums:], second[n_sums:])
            return both

        merged = self.reduce(np.concatenate(arrays, axis=None, dtype=np.int64), merge)
        ends = np.cumsum([each.size for each in arrays])
        for array, end in zip(arrays, ends, strict=True):
            array[...] = merged[end - array.size : end].reshape(array.shape)

    def pauses(self, function: Callable[[], None]) -> list[Pause]:
        return [Pause(function)]

    def in_common_order(self, keys: Array) -> Array:
        return self.reduce(np.sort(keys), np.union1d)

    def stages_by_time(self, times: Array, most_stages: int) -> Array:
        """Each stage costs an exchange, so there are few. Early ones are short, since each row then adds much."""
        shares = [(stage / most_stages) ** 2 for stage in range(1, most_stages)]
        return np.searchsorted(exact_quantiles(times, shares, None, self), times).astype(np.uint8)

    def accumulate(self, sums: Array, n_stages: int, add: Callable[[int, int], None]) -> None:
        for stage in range(n_stages):
            before = sums.copy()
            add(stage, stage + 1)
            sums[:] = before + self.sum(sums - before)
