"""Workers that Dask has paused for lack of memory start no tasks. A `PauseWatch` keeps a fit from waiting for ever."""

from collections.abc import Iterator
from time import monotonic
from typing import Any

from distributed import Client, Future, Scheduler, Status
from distributed.scheduler import TaskState, WorkerState

MOST_PAUSED_SECONDS = 30.0  # trades riding out a brief pause against a late error
ROLL_CALL_SECONDS = 0.5  # a task that is tied to a dead or paused worker just waits, so the client has to ask


def paused_workers(client: Client) -> set[str]:
    """The addresses of the workers that start no tasks, which includes any that are retiring."""
    scheduler: Any = client.scheduler
    return client.nthreads().keys() - client.sync(scheduler.ncores_running).keys()


def _unfinished(tasks: list[TaskState]) -> Iterator[TaskState]:
    """The tasks, and all that they wait for."""
    seen = set(tasks)
    stack = list(tasks)
    while stack:
        task = stack.pop()
        yield task
        earlier = (task.waiting_on or set()) - seen
        seen |= earlier
        stack += earlier


def _awaited_workers(task: TaskState, workers: set[WorkerState]) -> set[WorkerState]:
    """The workers of which one must start the task. There are none if it waits for other tasks, or is under way."""
    if task.processing_on is not None:
        is_under_way = task in task.processing_on.long_running
        return set() if is_under_way else {task.processing_on}
    if task.state not in ("no-worker", "queued"):
        return set()
    if task.worker_restrictions:
        return {worker for worker in workers if worker.address in task.worker_restrictions}
    return workers


def _blocking_workers(keys: list[Any], dask_scheduler: Scheduler) -> dict[str, int]:
    """Run on the scheduler: the stuck workers that the tasks cannot do without, and the bytes that each has spilled."""
    workers = set(dask_scheduler.workers.values())
    # Stuck: no task in progress will end and free memory. A long-running one, such as a fit, may be waiting too.
    paused = [worker for worker in workers if worker.status == Status.paused]
    stuck = {worker for worker in paused if worker.executing.keys() <= worker.long_running}
    if not stuck:
        return {}
    tasks = [dask_scheduler.tasks[key] for key in keys if key in dask_scheduler.tasks]
    blocking = set()
    for task in _unfinished(tasks):
        awaited = _awaited_workers(task, workers)
        if awaited <= stuck:
            blocking |= awaited
    return {worker.address: worker.memory.spilled for worker in blocking}


class PauseWatch:
    """Ends a wait for futures that a paused worker keeps from ever starting."""

    def __init__(self, client: Client, futures: list[Future]) -> None:
        self._client = client
        self._keys = [future.key for future in futures]
        # By address and spilled bytes, so that the clock starts anew while a worker makes room.
        self._blocking_since: dict[tuple[str, int], float] = {}

    def check(self) -> None:
        """Raise an error if a worker has been in the way for too long. Call it every `ROLL_CALL_SECONDS`."""
        blocking = {}
        if paused_workers(self._client):  # the scheduler logs each function that it runs, so ask only then
            blocking = self._client.run_on_scheduler(_blocking_workers, self._keys)
        now = monotonic()
        self._blocking_since = {state: self._blocking_since.get(state, now) for state in blocking.items()}
        if any(now - since > MOST_PAUSED_SECONDS for since in self._blocking_since.values()):
            raise RuntimeError(
                f"The fit has waited {MOST_PAUSED_SECONDS:g} s for the worker(s) {', '.join(sorted(blocking))}, "
                "which Dask has paused for lack of memory. Free memory there, raise memory_limit or add workers."
            )
