"""Python threads that run programs inside compiled code.

Each thread has its own share of a stage's tasks, which keeps data in one core's cache from stage to stage, and then
takes what is left of the others' shares. Nobody waits for a thread that holds no task.
"""

import ctypes
import sys
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, Self

import numpy as np
from numba import int64

from fastgb.runtime.atomics import atomic_add, atomic_load, atomic_store, call_at
from fastgb.runtime.compiler import failure, inline, kernel
from fastgb.runtime.events import EVENT_LOG, NO_EVENTS, Events, record
from fastgb.runtime.numba_internals import RETURNED, RETURNED_NONE
from fastgb.runtime.program import ARGUMENTS, COUNT, COUNT_ADDRESS, FUNCTION, LINE, N_STRUCTS, NEXT, PAUSE, Program
from fastgb.runtime.spans import address, on_stack, skip, span_at
from fastgb.runtime.structs import Longs, Struct, aligned
from fastgb.runtime.threads import map_on_threads, start_threads

SPACING = 16  # words between those that different threads write
PUBLISHED, UNFINISHED, STOPPED, N_FAILURES, SHARES = range(0, 5 * SPACING, SPACING)
SLICE_NS = 100_000_000  # the leader returns to Python this often, so that Ctrl-C is heard
LEADER_SPIN_NS, FOLLOWER_SPIN_NS = 100_000, 5_000  # on a busy machine, to yield is to lose a whole time slice
SPIN_NS = 1_000_000  # an idle thread waits this long for the next program before it sleeps

_CLOCK = "PyTime_PerfCounterRaw"
if sys.platform == "win32":
    _yield = ctypes.windll.kernel32.SwitchToThread
else:
    _yield = ctypes.CDLL(None).sched_yield


class Board(Struct):
    words: Longs  # a share's word holds the end of its tasks in the high half, and the next one in the low half
    events: Events
    n_threads: int
    clock: int
    yield_processor: int
    program: int = 0
    n_lines: int = 0
    line: int = 0
    in_stage: bool = False
    failed_kernel: int = 0  # the address of the first kernel that failed, and what it gave back
    status: int = RETURNED
    exception: int = 0


@inline
def _now(board: Board) -> int:
    return call_at(board.clock, (0,))[1]


@inline
def _line(board: Board, number: int) -> Longs:
    return span_at(board.program + 8 * LINE * number, int64, LINE)


@inline
def _argument(line: Longs, position: int, task: int, thread: int) -> int:
    n_structs = line[N_STRUCTS]
    return line[ARGUMENTS + position] if position < n_structs else task if position == n_structs else thread


@inline
def _run_task(board: Board, task: int, thread: int) -> None:
    exception = on_stack(int64, 1)
    for number in range(board.line, _line(board, board.line)[NEXT]):
        line = _line(board, number)
        a, b, c = _argument(line, 0, task, thread), _argument(line, 1, task, thread), _argument(line, 2, task, thread)
        d, e, f = _argument(line, 3, task, thread), _argument(line, 4, task, thread), _argument(line, 5, task, thread)
        start = _now(board) if len(board.events.rows) else 0
        status, work = call_at(line[FUNCTION], (address(exception), a, b, c, d, e, f))
        if status != RETURNED and status != RETURNED_NONE:
            if atomic_add(board.words, N_FAILURES, 1) == 0:
                board.status = status
                board.exception = exception[0]
                board.failed_kernel = line[FUNCTION]
            return
        if start:
            record(board.events, line[FUNCTION], start, _now(board), work, thread, task)


@inline
def _claim(share: Longs) -> int:
    """A task number, or -1. Looking first keeps idle threads from writing."""
    word = atomic_load(share, 0)
    if word & 0xFFFFFFFF < word >> 32:
        word = atomic_add(share, 0, 1)
    return word & 0xFFFFFFFF if word & 0xFFFFFFFF < word >> 32 else -1


@inline
def _work(board: Board, thread: int, deadline: int) -> None:
    finished, step = 0, 0
    while step < board.n_threads and not atomic_load(board.words, STOPPED):
        task = _claim(skip(board.words, SHARES + SPACING * ((thread + step) % board.n_threads)))
        if task < 0:
            step += 1
            continue
        _run_task(board, task, thread)
        finished += 1
        if deadline and _now(board) > deadline:
            break
    if finished:
        atomic_add(board.words, UNFINISHED, -finished)


@inline
def _stays(board: Board, word: int, differs: bool, value: int, patience: int) -> bool:
    """Whether a word goes on differing from a value, or equalling it, for so many nanoseconds."""
    end = 0
    while (atomic_load(board.words, word) != value) == differs:
        now = _now(board)
        end = end or now + patience
        if now > end:
            return True
    return False


@inline
def _has_failed(board: Board) -> bool:
    """Only between stages, when no other thread can still be writing the failure down."""
    return not board.in_stage and board.failed_kernel != 0


@kernel
def lead(board: Board) -> None:
    """Run the program from its current line, until it ends or the time slice does."""
    words, deadline = board.words, _now(board) + SLICE_NS
    while board.line < board.n_lines and not _has_failed(board) and _now(board) < deadline:
        line = _line(board, board.line)
        if line[FUNCTION] == PAUSE:
            return
        if not board.in_stage:
            count = span_at(line[COUNT_ADDRESS], int64, 1)[0] if line[COUNT_ADDRESS] else line[COUNT]
            if len(board.events.rows):
                board.events.stage += 1
            if not line[FUNCTION] or count <= 1:
                if line[FUNCTION] and count:
                    _run_task(board, 0, 0)
                board.line = line[NEXT] if line[FUNCTION] or count else board.line + 1
                continue
            board.in_stage, words[UNFINISHED] = True, count
            for thread in range(board.n_threads):
                first, end = thread * count // board.n_threads, (thread + 1) * count // board.n_threads
                atomic_store(words, SHARES + SPACING * thread, end << 32 | first)
            atomic_add(words, PUBLISHED, 1)
        _work(board, 0, deadline)
        if _stays(board, UNFINISHED, True, 0, LEADER_SPIN_NS):
            call_at(board.yield_processor, (0,))
        else:
            board.in_stage, board.line = False, line[NEXT]


@kernel
def follow(board: Board, thread: int) -> None:
    """Help with each stage, until the team stops or has had no program for a while."""
    seen, busy_at = -1, _now(board)
    while not atomic_load(board.words, STOPPED) and _now(board) < busy_at + SPIN_NS:
        published = atomic_load(board.words, PUBLISHED)
        if published != seen:
            _work(board, thread, 0)
        elif _stays(board, PUBLISHED, False, seen, FOLLOWER_SPIN_NS):
            call_at(board.yield_processor, (0,))
        if published != seen or board.line < board.n_lines:
            seen, busy_at = published, _now(board)


class ThreadPool:
    """A context manager. Its threads end with it, so nothing is left to break in a forked process."""

    def __init__(self, n_threads: int) -> None:
        self.n_threads = n_threads
        clock, give_way = (ctypes.cast(f, ctypes.c_void_p).value or 0 for f in (ctypes.pythonapi[_CLOCK], _yield))
        words = aligned(SHARES + SPACING * n_threads, np.int64)
        self._log = EVENT_LOG.get()
        events = self._log.events if self._log else NO_EVENTS
        self._board = Board(words=words, events=events, n_threads=n_threads, clock=clock, yield_processor=give_way)
        self._followers: list[threading.Thread] = []
        self._needs_followers = n_threads > 1
        self._sleepers: list[threading.Lock] = []
        self._program: Program | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._board.words[STOPPED] = 1
        for follower in self._followers:
            while follower.is_alive():
                self._wake()
                follower.join(0.01)

    def _follow(self, thread: int) -> None:
        bed = threading.Lock()
        bed.acquire()
        while True:
            follow(self._board, thread)
            if self._board.words[STOPPED]:
                return
            self._sleepers.append(bed)
            bed.acquire()

    def _wake(self) -> None:
        while self._sleepers:
            self._sleepers.pop().release()

    def run(self, program: Program) -> None:
        board, self._program = self._board, program  # after an interrupt, its memory must outlive the followers
        board.program, board.n_lines, board.line = program.address, len(program.lines), 0
        if self._needs_followers and follow.address:
            self._needs_followers = False
            # Any that fail to start leave their tasks to the others.
            start_threads(self._follow, self.n_threads - 1, self._followers)
        start = self._log and lead.address and time.perf_counter_ns()  # compiling is no part of the program
        while board.line < board.n_lines:
            if board.line in program.pauses:
                board.n_lines = 0  # lets the followers sleep
                program.pauses[board.line]()
                board.line, board.n_lines = board.line + 1, len(program.lines)
            self._wake()
            lead(board)
            if board.failed_kernel and not board.in_stage:
                raise failure(board.failed_kernel, board.status, board.exception)
        if self._log and start:
            self._log.close_program(start, self.n_threads)

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        """For NumPy calls that release the GIL."""
        return map_on_threads(function, items, self.n_threads)
