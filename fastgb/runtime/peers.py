"""What a fit needs of the other processes that hold its rows. All make the same calls, in the same order."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastgb.runtime.structs import Array


class Peers:
    """A process that is alone, and so false. One with company overrides `reduce`."""

    rank = 0

    def __bool__(self) -> bool:
        return self is not ALONE

    def __reduce_ex__(self, protocol: Any) -> Any:  # a copy of ALONE would think that it had company
        return super().__reduce_ex__(protocol) if self else "ALONE"

    def reduce[T](self, value: T, merge: Callable[[T, T], T]) -> T:
        """Every process's value, merged in the order of their ranks. Nobody may change a value, given or returned."""
        return value

    def gather[T](self, value: T) -> list[T]:
        return self.reduce([value], operator.add)

    def total(self, count: Any) -> Any:
        """Of a whole number, or of an array of them."""
        return self.reduce(count, operator.add)

    def most[T](self, value: T) -> T:
        return self.reduce(value, max)  # type: ignore[arg-type]

    def combine(self, sums: Sequence[Array] = (), peaks: Sequence[Array] = ()) -> None:
        """In place: each integer of `sums` becomes its sum over all processes, and each of `peaks` the largest."""
        if not self:
            return
        arrays = [*sums, *peaks]
        ends, n_sums = np.cumsum([each.size for each in arrays]), sum(each.size for each in sums)

        def merge(first: Array, second: Array) -> Array:
            both = first + second
            both[n_sums:] = np.maximum(first[n_sums:], second[n_sums:])
            return both

        merged = self.reduce(np.concatenate(arrays, axis=None, dtype=np.int64), merge)
        for array, end in zip(arrays, ends, strict=True):
            array[...] = merged[end - array.size : end].reshape(array.shape)


ALONE = Peers()


def combine_threads(peers: Peers, by_thread: Array) -> None:
    """Leave the sum over all threads of all processes with the first thread."""
    by_thread[0], by_thread[1:] = peers.total(by_thread.sum(axis=0)), 0
