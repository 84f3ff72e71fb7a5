"""The compiled loops in which the threads of a `ThreadPool` run a `Program`.

The caller's thread is the leader, and walks the program. At each stage it deals every thread a share, a range of the
tasks. A thread does its own share first, which keeps data in one core's cache from stage to stage, and then takes what
is left of the others'. The leader goes on once all tasks are finished, so nobody waits for a thread that holds no task.
"""

from numba import int64

from fastgb.runtime.atomics import atomic_add, atomic_load, atomic_store, call_at
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.events import Events, record
from fastgb.runtime.lowering import WORD_BYTES
from fastgb.runtime.numba_internals import RETURNED, RETURNED_NONE
from fastgb.runtime.program import ARGUMENTS, COUNT, COUNT_ADDRESS, FUNCTION, JUMP, LINE_LENGTH, N_STRUCTS, NEXT, PAUSE
from fastgb.runtime.spans import address, on_stack, skip, span_at
from fastgb.runtime.structs import Longs, Struct

# Places in `PoolState.counters`. They lie two cache lines apart, so that writing one does not slow the others.
SPACING = 16
N_DEALT = 0 * SPACING  # how many stages the leader has dealt
N_FINISHED = 1 * SPACING  # how many tasks of the current stage are done
IS_STOPPED = 2 * SPACING
N_FAILURES = 3 * SPACING
SHARES = 4 * SPACING  # then one for each thread: the end of its share in the high half, its next task in the low half
LOW_HALF = 0xFFFFFFFF
NO_TASK = -1
NO_DEADLINE = 0

TIME_SLICE_NS = 100_000_000  # the leader returns to Python this often, so that Ctrl-C is heard
# A waiting thread spins this long before it yields its core. On a busy machine it may be slow to get the core back,
# which holds up everyone if it is the leader.
LEADER_SPIN_NS = 100_000
FOLLOWER_SPIN_NS = 5_000
SLEEP_AFTER_NS = 1_000_000  # a follower with no program stays awake this long: it burns a core, but need not be woken


class PoolState(Struct):
    """What the threads of one pool share."""

    counters: Longs
    events: Events
    n_threads: int
    clock: int  # the address of a C function, as is the next
    yield_processor: int
    program: int = 0  # the address of its lines
    n_lines: int = 0
    line: int = 0  # the first line of the current stage
    n_tasks: int = 0  # of the stage that is dealt out, or 0 between stages
    failed_kernel: int = 0  # the address of the first kernel that failed, and what it gave back
    status: int = RETURNED
    exception: int = 0


@inline
def _now(state: PoolState) -> int:
    """`time.perf_counter_ns`."""
    return call_at(state.clock, (0,))[1]


@inline
def _line(state: PoolState, number: int) -> Longs:
    return span_at(state.program + WORD_BYTES * LINE_LENGTH * number, int64, LINE_LENGTH)


@inline
def _argument(line: Longs, position: int, task: int, thread: int) -> int:
    """Every kernel is passed its structs, the task and the thread. It ignores what it has no parameter for."""
    if position < line[N_STRUCTS]:
        return line[ARGUMENTS + position]
    return task if position == line[N_STRUCTS] else thread


@inline
def _run_task(state: PoolState, task: int, thread: int) -> None:
    """Make the current stage's calls for one task, as far as the first that fails."""
    exception = on_stack(int64, 1)
    for number in range(state.line, _line(state, state.line)[NEXT]):
        line = _line(state, number)
        arguments = (
            address(exception),
            _argument(line, 0, task, thread),
            _argument(line, 1, task, thread),
            _argument(line, 2, task, thread),
            _argument(line, 3, task, thread),
            _argument(line, 4, task, thread),
            _argument(line, 5, task, thread),
        )
        is_logged = len(state.events.rows) > 0
        start = _now(state) if is_logged else 0
        status, work = call_at(line[FUNCTION], arguments)
        if status != RETURNED and status != RETURNED_NONE:
            if atomic_add(state.counters, N_FAILURES, 1) == 0:
                state.status = status
                state.exception = exception[0]
                state.failed_kernel = line[FUNCTION]
            return
        if is_logged:
            record(state.events, line[FUNCTION], start, _now(state), work, thread, task)


@inline
def _claim(share: Longs) -> int:
    """Take the next task of a share, or `NO_TASK`."""
    word = atomic_load(share, 0)
    if (word & LOW_HALF) >= (word >> 32):  # looking first keeps idle threads from writing
        return NO_TASK
    word = atomic_add(share, 0, 1)
    task = word & LOW_HALF
    return task if task < (word >> 32) else NO_TASK


@inline
def _work(state: PoolState, thread: int, deadline: int) -> None:
    """Run tasks from this thread's share and then from the others', until none is left or the deadline has passed."""
    n_finished = n_empty_shares = 0
    while n_empty_shares < state.n_threads and not atomic_load(state.counters, IS_STOPPED):
        owner = (thread + n_empty_shares) % state.n_threads
        task = _claim(skip(state.counters, SHARES + SPACING * owner))
        if task == NO_TASK:
            n_empty_shares += 1
            continue
        _run_task(state, task, thread)
        n_finished += 1
        if deadline != NO_DEADLINE and _now(state) > deadline:
            break
    if n_finished:
        atomic_add(state.counters, N_FINISHED, n_finished)


@inline
def _spin_until(state: PoolState, counter: int, target: int, patience_ns: int) -> bool:
    """Wait for a counter to reach `target`, and return whether it did so in time."""
    deadline = 0  # not yet set: the clock is read only if there is a wait
    while atomic_load(state.counters, counter) < target:
        now = _now(state)
        if deadline == 0:
            deadline = now + patience_ns
        if now > deadline:
            return False
    return True


@inline
def _deal(state: PoolState, n_tasks: int) -> None:
    """Begin a stage: give each thread an even share of its tasks, and let the followers know."""
    state.n_tasks = n_tasks
    state.counters[N_FINISHED] = 0
    for thread in range(state.n_threads):
        first, end = thread * n_tasks // state.n_threads, (thread + 1) * n_tasks // state.n_threads
        atomic_store(state.counters, SHARES + SPACING * thread, end << 32 | first)
    atomic_add(state.counters, N_DEALT, 1)


@kernel
def lead(state: PoolState) -> None:
    """Run the program from its current line, until it ends, pauses or fails, or the time slice is over."""
    deadline = _now(state) + TIME_SLICE_NS
    while state.line < state.n_lines and _now(state) < deadline:
        line = _line(state, state.line)
        if state.n_tasks == 0:
            # A failure is heeded only between stages, when no other thread can still be writing it down.
            if state.failed_kernel != 0 or line[FUNCTION] == PAUSE:
                return
            count = span_at(line[COUNT_ADDRESS], int64, 1)[0] if line[COUNT_ADDRESS] else line[COUNT]
            if len(state.events.rows):
                state.events.stage += 1
            if line[FUNCTION] == JUMP:
                state.line = line[NEXT] if count else state.line + 1
                continue
            if count <= 1:  # nothing to share
                if count:
                    _run_task(state, 0, 0)
                state.line = line[NEXT]
                continue
            _deal(state, count)
        _work(state, 0, deadline)
        if _spin_until(state, N_FINISHED, state.n_tasks, LEADER_SPIN_NS):
            state.n_tasks = 0
            state.line = line[NEXT]
        else:
            call_at(state.yield_processor, (0,))


@kernel
def follow(state: PoolState, thread: int) -> None:
    """Help with each stage, until the pool stops or has had no program for a while."""
    n_seen = -1
    last_busy = _now(state)
    while not atomic_load(state.counters, IS_STOPPED) and _now(state) < last_busy + SLEEP_AFTER_NS:
        n_dealt = atomic_load(state.counters, N_DEALT)
        has_new_stage = n_dealt != n_seen
        n_seen = n_dealt
        if has_new_stage:
            _work(state, thread, NO_DEADLINE)
        elif not _spin_until(state, N_DEALT, n_seen + 1, FOLLOWER_SPIN_NS):
            call_at(state.yield_processor, (0,))
        if has_new_stage or state.line < state.n_lines:
            last_busy = _now(state)
