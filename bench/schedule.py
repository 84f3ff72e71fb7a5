"""Estimate a fit's time on more threads than the machine has, from the times of its tasks on one."""

import heapq
import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any
from unittest import mock

import numpy as np

from fastgb.runtime.compiler import KERNEL_NAMES
from fastgb.runtime.events import END, KERNEL, PROGRAM, STAGE, START, TASK, logging_events
from fastgb.runtime.thread_pool import ThreadPool

STAGE_SECONDS, THREAD_SECONDS = 1e-6, 2e-7  # assumed: to start and end a shared stage, and more for each thread
PYTHON, BARRIERS = "Python", "starting and ending stages"


def makespan(tasks: Iterable[float], n_threads: int) -> float:
    """Each task in turn goes to the thread that is free first."""
    free_at = [0.0] * n_threads
    for seconds in tasks:
        heapq.heapreplace(free_at, free_at[0] + seconds)
    return max(free_at)


class Schedule:
    def __init__(self, n_threads: int) -> None:
        self.n_threads = n_threads
        self.shared = 0.0  # what the tasks would take if they were spread evenly
        self.serial: Counter[str] = Counter()  # what is lost beyond that, by cause

    @property
    def seconds(self) -> float:
        return self.shared + self.serial.total()

    def add_stage(self, name: str, tasks: list[float]) -> None:
        even = sum(tasks) / self.n_threads
        self.shared += even
        self.serial[name] += makespan(tasks, self.n_threads) - even
        if len(tasks) > 1:
            self.serial[BARRIERS] += STAGE_SECONDS + THREAD_SECONDS * self.n_threads


def estimate(fit: Callable[[], Any], n_threads: int) -> Schedule:
    """`fit` must ask for `n_threads`, which sets its tasks. The leader runs them all, so that none is interrupted."""
    schedule, batches, mapped = Schedule(n_threads), [], []

    def map_alone(threads: ThreadPool, function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
        results, moments = [], [time.perf_counter()]
        for item in items:
            results.append(function(item))
            moments.append(time.perf_counter())
        schedule.add_stage("NumPy calls on threads", np.diff(moments).tolist())
        mapped.append(moments[-1] - moments[0])
        return results

    def receive(events: np.ndarray) -> None:
        began = time.perf_counter()
        batches.append((events[events[:, KERNEL] != PROGRAM], time.perf_counter() - began))

    with logging_events(receive), mock.patch.multiple(ThreadPool, _follow=lambda threads, thread: None, map=map_alone):
        began = time.perf_counter()
        fit()
        python = time.perf_counter() - began - sum(mapped) - sum(seconds for _, seconds in batches)
    for calls, _ in batches:
        for stage in np.split(calls, np.flatnonzero(np.diff(calls[:, STAGE])) + 1):
            name = " + ".join(dict.fromkeys(KERNEL_NAMES[address] for address in stage[:, KERNEL].tolist()))
            schedule.add_stage(name, np.bincount(stage[:, TASK], (stage[:, END] - stage[:, START]) / 1e9).tolist())
            python -= (stage[-1, END] - stage[0, START]) / 1e9
    schedule.serial[PYTHON] = python
    return schedule
