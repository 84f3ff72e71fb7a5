"""Python threads that run programs of kernels, in the compiled loops of `scheduler.py` and without the GIL.

Numba's `prange` is not used, since its threading layers do not survive both `fork` and concurrent calls.
"""

import ctypes
import sys
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np

from fastgb.runtime.compiler import failure
from fastgb.runtime.events import EVENT_LOG, NO_EVENTS
from fastgb.runtime.program import Program
from fastgb.runtime.scheduler import IS_STOPPED, SHARES, SPACING, PoolState, follow, lead
from fastgb.runtime.structs import aligned
from fastgb.runtime.threads import map_on_threads, start_threads


def _address_of_function(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


_CLOCK = _address_of_function(ctypes.pythonapi["PyTime_PerfCounterRaw"])  # it needs no GIL
if sys.platform == "win32":
    _YIELD_PROCESSOR = _address_of_function(ctypes.windll.kernel32.SwitchToThread)
else:
    _YIELD_PROCESSOR = _address_of_function(ctypes.CDLL(None).sched_yield)


class ThreadPool:
    """The caller's thread, which leads, and `n_threads - 1` followers, which start with the first program.

    It is a context manager. Its threads end with it, so nothing is left to break in a forked process.
    """

    def __init__(self, n_threads: int) -> None:
        self.n_threads = n_threads
        self._log = EVENT_LOG.get()
        self._state = PoolState(
            counters=aligned(SHARES + SPACING * n_threads, np.int64),
            events=self._log.events if self._log else NO_EVENTS,
            n_threads=n_threads,
            clock=_CLOCK,
            yield_processor=_YIELD_PROCESSOR,
        )
        self._followers: list[threading.Thread] = []
        self._is_started = False
        self._wake_locks: list[threading.Lock] = []  # each sleeping follower waits for one of these to be released
        self._program: Program | None = None  # after an interrupt, its memory must outlive the followers

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._state.counters[IS_STOPPED] = 1
        for follower in self._followers:
            while follower.is_alive():  # it may fall asleep just after a waking
                self._wake_followers()
                follower.join(0.01)

    def run(self, program: Program) -> None:
        """Run a program to its end, or raise the error of the first kernel that fails."""
        if not self._is_started:
            self._start()
        state = self._state
        self._program = program
        state.program = program.address
        state.n_lines = len(program.lines)
        state.line = 0
        start = time.perf_counter_ns() if self._log else 0
        while state.line < state.n_lines:
            if state.line in program.pauses:
                state.n_lines = 0  # lets the followers sleep
                program.pauses[state.line]()
                state.line += 1
                state.n_lines = len(program.lines)
            self._wake_followers()
            lead(state)
            if state.failed_kernel and state.n_tasks == 0:
                raise failure(state.failed_kernel, state.status, state.exception)
        if self._log:
            self._log.close_program(start, self.n_threads)

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """`function` of each item, on as many threads as the pool has. For NumPy calls that release the GIL."""
        return map_on_threads(function, items, self.n_threads)

    def _start(self) -> None:
        """Compile the loops here, where an error reaches the caller and no program is timed. Then start followers."""
        _ = lead.address
        if self.n_threads > 1:
            _ = follow.address
        self._is_started = True
        # Any that fail to start leave their tasks to the others.
        start_threads(self._follow, self.n_threads - 1, self._followers)

    def _follow(self, thread: int) -> None:
        wake_lock = threading.Lock()
        wake_lock.acquire()
        while True:
            follow(self._state, thread)
            if self._state.counters[IS_STOPPED]:
                return
            self._wake_locks.append(wake_lock)
            wake_lock.acquire()

    def _wake_followers(self) -> None:
        while self._wake_locks:
            self._wake_locks.pop().release()
