"""The log from which `fastgb.profiling` makes a profile: an event for each call of a kernel, and for each program."""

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
EVENT_LENGTH = 8
KERNEL, START, END, WORK, THREAD, STAGE, TASK, N_THREADS = range(EVENT_LENGTH)
PROGRAM = 0  # the kernel of the event that covers a whole program. It comes after those of the program's calls.
FLUSH_AT = 2**15  # once the log holds so many events, they are handed over at the end of their program
CAPACITY = 2**23  # the most that it holds; pages that are never written cost no memory


class Events(Struct):
    rows: Annotated[Array, np.int64, 2]  # [event][field]
    count: Longs  # one element, to which all threads add
    stage: int = 0  # the number of stages that have begun


NO_EVENTS = Events(rows=np.empty((0, EVENT_LENGTH), np.int64), count=np.zeros(1, np.int64))


@inline
def record(events: Events, kernel: int, start: int, end: int, work: int, thread: int, task: int) -> None:
    """Log one call, from any thread. If the log is full, the call is only counted."""
    number = atomic_add(events.count, 0, 1)
    if number < len(events.rows):
        row = events.rows[number]
        row[KERNEL] = kernel
        row[START] = start
        row[END] = end
        row[WORK] = work
        row[THREAD] = thread
        row[STAGE] = events.stage
        row[TASK] = task


class EventLog:
    """Hands the events of whole programs to `receive`, in an array that is then used again."""

    def __init__(self, receive: Callable[[Array], object]) -> None:
        self.events = Events(rows=aligned((CAPACITY, EVENT_LENGTH), np.int64), count=aligned(1, np.int64))
        self._receive = receive
        self._n_closed = 0  # the events of programs that have ended

    def close_program(self, start: int, n_threads: int) -> None:
        end = time.perf_counter_ns()
        rows = self.events.rows
        count = int(self.events.count[0])
        if count >= len(rows):
            raise ValueError(f"One step made {count:,} calls, too many to profile. Try smaller trees or fewer columns.")
        rows[count] = PROGRAM, start, end, 0, 0, self.events.stage, 0, n_threads
        self.events.count[0] = self._n_closed = count + 1
        if count >= FLUSH_AT:
            self.flush()

    def flush(self) -> None:
        if self._n_closed:
            self._receive(self.events.rows[: self._n_closed])
        self.events.count[0] = self._n_closed = 0


EVENT_LOG: ContextVar[EventLog | None] = ContextVar("event_log", default=None)


@contextmanager
def logging_events(receive: Callable[[Array], object]) -> Iterator[None]:
    """Log the thread pools that this thread makes in the `with` block. `receive` gets `[event][field]` arrays."""
    log = EventLog(receive)
    token = EVENT_LOG.set(log)
    try:
        yield
    finally:
        EVENT_LOG.reset(token)
    log.flush()
