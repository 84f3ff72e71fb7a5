"""What a fit needs of the other processes that hold its rows. All make the same calls, in the same order."""

from collections.abc import Sequence
from typing import Protocol

from fastgb.runtime.structs import Array


class Peers(Protocol):
    def combine(self, sums: Sequence[Array] = (), peaks: Sequence[Array] = ()) -> None:
        """In place: each integer of `sums` becomes its sum over all processes, and each of `peaks` the largest."""


def combine_threads(peers: Peers, by_thread: Array) -> None:
    """Leave the sum over all threads of all processes with the first thread."""
    total = by_thread.sum(axis=0)
    peers.combine([total])
    by_thread[0], by_thread[1:] = total, 0
