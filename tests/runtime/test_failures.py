"""What goes wrong inside a thread pool reaches its caller, and nothing outlives a fit."""

import gc
import threading
import tracemalloc

import numpy as np
import pytest

from fastgb import Booster
from fastgb.runtime import native, numba_internals
from fastgb.runtime.atomics import call_kernel
from fastgb.runtime.compiler import BoundKernel, Kernel
from fastgb.runtime.program import Program, Stage
from fastgb.runtime.structs import Longs, Struct
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.runtime.vectors import load, store
from tests.mixed import LEVELS, make_frame
from tests.support import POLICIES, make_table


class Words(Struct):
    values: Longs


def read_one(words: Words, task: int) -> int:
    return words.values[task + 3]


def read_four(words: Words, task: int) -> int:
    return load(words.values, task, 4)[0]


def write_four(words: Words, task: int) -> None:
    store(words.values, task, load(words.values, 0, 4))


@pytest.mark.parametrize("function", [read_one, read_four, write_four])
def test_a_checked_access_past_the_end_is_an_error_on_any_thread(monkeypatch, function):
    checked, words, before = Kernel(function), Words(values=np.zeros(20, np.int64)[:10]), threading.active_count()
    with monkeypatch.context() as patch:
        patch.setattr(numba_internals, "checks_bounds", lambda: True)
        within, past = (Program(Stage(n_tasks, (checked, words))) for n_tasks in (7, 8))
    with ThreadPool(3) as threads:
        threads.run(within)
        with pytest.raises(IndexError, match=f"{function.__name__} reached outside an array"):
            threads.run(past)
    assert threading.active_count() == before


def count_in_steps(words: Words, task: int) -> None:
    for index in range(0, 2, words.values[task]):
        words.values[task] += index


def call_another(words: Words, task: int) -> None:
    call_kernel(words.values[8], (words.values[9], task))


@pytest.mark.parametrize("is_called_by_another", [False, True])
def test_any_other_failure_of_a_kernel_is_told_as_it_is(is_called_by_another):
    words = Words(values=np.ones(10, np.int64))
    failing = Kernel(count_in_steps)
    words.values[[5, 8, 9]] = 0, failing.address, words.address
    if is_called_by_another:
        failing = Kernel(call_another)
    message = f"the kernel {failing.name} raised ValueError.*must not be zero"
    failing(words, 4)
    with pytest.raises(RuntimeError, match=message):
        failing(words, 5)
    with ThreadPool(3) as threads, pytest.raises(RuntimeError, match=message):
        threads.run(Program(Stage(8, (failing, words))))
    bound = BoundKernel(failing, words.address, 5)
    with pytest.raises(RuntimeError, match=message):
        raise bound.error(bound.run())


def test_an_error_in_a_mapped_function_reaches_the_caller():
    with ThreadPool(3) as threads, pytest.raises(ZeroDivisionError):
        threads.map(lambda number: 1 / number, range(-5, 5))


def test_an_error_in_a_users_loss_reaches_the_caller_and_leaves_no_thread():
    def gradients(y, raw):
        if np.ptp(raw):  # from the second round on
            raise LookupError("of my own")
        return raw - y, np.ones_like(y)

    threads = threading.active_count()
    with pytest.raises(LookupError, match="of my own"):
        Booster(loss=gradients, n_estimators=3, n_jobs=3).fit(*make_table(5000))
    assert threading.active_count() == threads


def test_fits_in_a_row_keep_no_memory_threads_or_code():
    X, y = make_frame(1200)

    def held_after(n_fits):
        for seed in range(n_fits):
            model = Booster(n_estimators=2, grow_policy=POLICIES[seed % 3], n_jobs=2, **LEVELS).fit(X, y)
            model.predict(X), model.shap_values(X[:5]), model.predict_one(X.iloc[0])
        del model
        gc.collect()
        return tracemalloc.get_traced_memory()[0], threading.active_count(), len(native._engines)

    held_after(3)
    tracemalloc.start()
    try:
        (before, *counts), (after, *later_counts) = held_after(3), held_after(15)
    finally:
        tracemalloc.stop()
    assert later_counts == counts
    assert after - before < 15 * 4000  # Python's free lists take a little; one column of these rows is 9,600 bytes
