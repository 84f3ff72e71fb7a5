import time

import numpy as np
import pytest

from fastgb.runtime import events
from fastgb.runtime.compiler import kernel
from fastgb.runtime.events import END, KERNEL, N_THREADS, PROGRAM, STAGE, START, TASK, WORK, logging_events
from fastgb.runtime.program import Program, Stage
from fastgb.runtime.structs import Struct
from fastgb.runtime.thread_pool import ThreadPool


class Amount(Struct):
    value: int


@kernel
def odd_tasks_work(amount: Amount, task: int) -> int | None:
    if task % 2:
        return amount.value * task
    return None


@kernel
def silent(amount: Amount) -> None:
    amount.value += 1


def run_logged(n_threads, n_runs=1):
    amount, batches = Amount(value=2**40), []
    program = Program(Stage(6, (odd_tasks_work, amount)), Stage(1, (silent, amount)))
    with logging_events(lambda batch: batches.append(batch.copy())), ThreadPool(n_threads) as threads:
        for _ in range(n_runs):
            threads.run(program)
    return batches


@pytest.mark.parametrize("n_threads", [1, 3])
def test_calls_are_logged_with_their_work_and_stage_inside_their_program(n_threads):
    before = time.perf_counter_ns()
    ((*tasks, last, program),) = run_logged(n_threads)
    tasks = np.array(sorted(tasks, key=lambda event: event[TASK]))
    assert tasks[:, WORK].tolist() == [0, 2**40, 0, 3 * 2**40, 0, 5 * 2**40]
    assert set(tasks[:, KERNEL]) == {odd_tasks_work.address}
    assert set(tasks[:, STAGE]) == {last[STAGE] - 1}
    assert (last[KERNEL], last[WORK], program[KERNEL], program[N_THREADS]) == (silent.address, 0, PROGRAM, n_threads)
    times = [before, program[START], tasks[:, START].min(), tasks[:, END].max(), last[START], last[END], program[END]]
    assert times == sorted(times)


def test_the_log_is_handed_over_in_batches_of_whole_programs(monkeypatch):
    monkeypatch.setattr(events, "FLUSH_AT", 10)
    assert [len(batch) for batch in run_logged(2, n_runs=5)] == [16, 16, 8]


def test_a_program_that_overflows_the_log_is_an_error(monkeypatch):
    monkeypatch.setattr(events, "CAPACITY", 4)
    with pytest.raises(ValueError, match="7 calls, too many to profile"):
        run_logged(1)
    assert events.EVENT_LOG.get() is None


def test_a_direct_call_may_return_none_but_no_kernel_a_float():
    def halved(amount: Amount) -> float:
        return amount.value / 2

    odd_tasks_work(Amount(value=1), 0)
    with pytest.raises(TypeError, match="must return an int or None"):
        kernel(halved)(Amount(value=1))
