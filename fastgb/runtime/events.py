"""The log of the calls that teams make, which is what a profile is made from."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Annotated

import numpy as np

from fastgb.runtime.atomics import atomic_add
from fastgb.runtime.compiler import inline
from fastgb.runtime.structs import Array, Longs, Struct, aligned

# An event fills a cache line. Its times are those of `time.perf_counter_ns`, and its kernel is an address.
KERNEL, START, END, WORK, THREAD, STAGE, TASK, N_THREADS = range(8)
PROGRAM = 0  # the kernel of the event that spans a whole program. It comes after those of the program's calls.
BATCH = 2**15  # so many events are handed over once their program has ended
CAPACITY = 2**23  # the most in one batch; pages that are never written cost no memory


class Events(Struct):
    rows: Annotated[Array, np.int64, 2]
    count: Longs
    stage: int = 0  # the number of stages that have begun


NO_EVENTS = Events(rows=np.empty((0, 8), np.int64), count=np.zeros(1, np.int64))


@inline
def record(events: Events, kernel: int, start: int, end: int, work: int, thread: int, task: int) -> None:
    at = atomic_add(events.count, 0, 1)
    if at < len(events.rows):
        row = events.rows[at]
        row[KERNEL], row[START], row[END], row[WORK] = kernel, start, end, work
        row[THREAD], row[STAGE], row[TASK] = thread, events.stage, task


class EventLog:
    """Hands the events of whole programs to `receive`, in an array that is then used again."""

    def __init__(self, receive: Callable[[Array], object]) -> None:
        self.events = Events(rows=aligned((CAPACITY, 8), np.int64), count=aligned(1, np.int64))
        self._receive, self._n_closed = receive, 0

    def close_program(self, start: int, n_threads: int) -> None:
        end, rows, count = time.perf_counter_ns(), self.events.rows, int(self.events.count[0])
        if count >= len(rows):
            raise ValueError(f"One step made {count:,} calls, too many to profile. Try smaller trees or fewer columns.")
        rows[count] = PROGRAM, start, end, 0, 0, self.events.stage, 0, n_threads
        self.events.count[0] = self._n_closed = count + 1
        if count >= BATCH:
            self.flush()

    def flush(self) -> None:
        if self._n_closed:
            self._receive(self.events.rows[: self._n_closed])
        self.events.count[0] = self._n_closed = 0


EVENT_LOG: ContextVar[EventLog | None] = ContextVar("event_log", default=None)


@contextmanager
def logging_events(receive: Callable[[Array], object]) -> Iterator[None]:
    """Log the teams that this thread makes in the block."""
    log = EventLog(receive)
    token = EVENT_LOG.set(log)
    try:
        yield
    finally:
        EVENT_LOG.reset(token)
    log.flush()
