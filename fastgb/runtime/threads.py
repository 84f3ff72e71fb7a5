"""How many threads a call gets from `n_jobs`, and plain Python threads for `ThreadPool` and the parameter search."""

import os
import threading
from collections.abc import Callable, Iterable
from typing import Any

# joblib sets both in its worker processes, to each worker's share of the cores.
LIMIT_VARIABLES = ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS")


def _available_threads() -> int:
    """The cores that this process may use, or a lower limit from the environment."""
    from joblib import cpu_count

    available = cpu_count()
    for name in LIMIT_VARIABLES:
        limit = os.environ.get(name, "").split(",")[0].strip()  # OpenMP lists a limit for each depth of nesting
        if limit.isdecimal() and int(limit) > 0:
            available = min(available, int(limit))
    return available


def threads_among(available: int, n_jobs: int | None) -> int:
    """What `n_jobs` asks for. As in scikit-learn, None and -1 mean all, -2 all but one, and a count is obeyed."""
    if n_jobs is None:
        return available
    return n_jobs if n_jobs > 0 else max(1, available + 1 + n_jobs)


def threads_for(shares: float, n_jobs: int | None) -> int:
    """How many threads to use, up to `n_jobs`. `shares` is the work, over the least that is worth a thread."""
    if shares < 2:
        return 1
    if n_jobs is None or n_jobs < 0:
        n_jobs = threads_among(_available_threads(), n_jobs)
    return min(n_jobs, int(shares))


def start_threads(work: Callable[[int], None], count: int, started: list[threading.Thread]) -> None:
    """Run `work(1)` to `work(count)` on new threads, as far as the system grants them.

    They are added to `started` one by one, so that the caller can join them even after Ctrl-C.
    """
    for number in range(1, count + 1):
        started.append(threading.Thread(target=work, args=(number,), daemon=True))
        try:
            started[-1].start()
        except RuntimeError:  # a limit on processes or memory, or Python is shutting down
            started.pop()
            return


def map_on_threads(
    function: Callable[[Any], Any], items: Iterable[Any], n_threads: int, stop: threading.Event | None = None
) -> list[Any]:
    """`function` of each item, on this thread and up to `n_threads - 1` others.

    After an error or Ctrl-C no item is begun, and `stop` is set for those under way.
    The earliest item's error is raised.
    """
    items = list(items)
    if min(n_threads, len(items)) <= 1:
        return [function(item) for item in items]
    stop = stop or threading.Event()
    unclaimed = iter(range(len(items)))  # shared by the threads
    results: list[Any] = [None] * len(items)
    errors: dict[int, BaseException] = {}

    def work(thread: int) -> None:
        while not stop.is_set():
            if (number := next(unclaimed, None)) is None:
                return
            try:
                results[number] = function(items[number])
            except BaseException as error:
                if thread == 0 and not isinstance(error, Exception):
                    raise  # Ctrl-C outranks the errors that it causes
                errors[number] = error
                stop.set()

    others: list[threading.Thread] = []
    try:
        start_threads(work, min(n_threads, len(items)) - 1, others)
        work(0)
        _join(others)
    except BaseException:
        stop.set()
        _join(others)
        raise
    if errors:
        raise errors[min(errors)]
    return results


def _join(threads: list[threading.Thread]) -> None:
    for thread in threads:
        while thread.is_alive():
            thread.join(0.1)  # on Windows, Ctrl-C does not end a wait
