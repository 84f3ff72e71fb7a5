"""The client's part in a fit: start the workers, watch them, and start again without those that die."""

import threading
from dataclasses import replace
from time import monotonic
from typing import Any

from distributed import Client, Future, get_worker, secede

from fastgb.dask.exchange import Abandoned, ActorCircle, Mailbox, close_mailbox
from fastgb.dask.partitions import release, share_out
from fastgb.dask.pauses import ROLL_CALL_SECONDS, PauseWatch
from fastgb.dask.shard import Share, fit_shares
from fastgb.model.model import Fit
from fastgb.params import Params
from fastgb.runtime.threads import threads_among
from fastgb.training.resuming.journal import Journal, Record

MOST_VAIN_ATTEMPTS = 4  # in a row, without one new round


def _work(
    keys: dict[str, str],
    params: Params,
    shares: list[Any],
    records: list[Record],
    seconds_spent: float,
    time: bool | None,
) -> None:
    """It leaves the first worker's model in its mailbox, or else the trees so far."""
    secede()  # two fits at once must not each hold a thread that the other waits for
    circle = ActorCircle(keys)
    # Dask sets OMP_NUM_THREADS to 1 for tasks that run side by side, but a fit is meant to fill its worker.
    params = replace(params, n_jobs=threads_among(get_worker().state.nthreads, params.n_jobs))
    with circle.joined():
        journal = Journal([each._replace(trees=list(each.trees)) for each in records])
        circle.mailbox.legacy = journal.records
        fit = fit_shares(params, [Share(*each) for each in shares], circle, journal, seconds_spent, time)
        circle.mailbox.legacy = journal.records if circle.rank else fit


class _Attempt:
    def __init__(self, client: Client, workers: list[str]) -> None:
        self._client, self._workers, self._futures = client, workers, list[Future]()
        self._has_news = threading.Event()
        self._keys = {each: str(self._submit(each, Mailbox, actor=True).key) for each in workers}

    def _submit(self, worker: str, *call: Any, **options: Any) -> Future:
        future = self._client.submit(*call, workers=[worker], pure=False, **options)
        future.add_done_callback(lambda _: self._has_news.set())
        self._futures.append(future)
        return future

    def _alive(self) -> list[str]:
        return list(self._client.nthreads().keys() & self._workers)

    def _wait_for(self, futures: list[Future]) -> None:
        pauses = PauseWatch(self._client, self._futures)
        while not all(each.status == "finished" for each in futures):
            failed = [each for each in self._futures if each.status in ("error", "cancelled")]
            if (failed or not self._has_news.wait(ROLL_CALL_SECONDS)) and len(self._alive()) < len(self._workers):
                raise Abandoned("A worker has died.")
            if failed:
                failed[0].result()
            self._has_news.clear()
            pauses.check()

    def run(
        self, params: Params, shares: dict[str, list[Share]], records: list[Record], started: float, time: bool | None
    ) -> None:
        self._wait_for(self._futures)
        rest = records, monotonic() - started, time
        tasks = [self._submit(at, _work, self._keys, params, list(map(list, own)), *rest) for at, own in shares.items()]
        self._wait_for(tasks[:1])

    def end(self, wants_records: bool) -> list[Any]:
        """What the workers have left. Nothing of this attempt runs afterwards."""
        call = close_mailbox, self._keys, (Fit, list) if wants_records else Fit
        try:
            return list(self._client.run(*call, workers=self._alive(), on_error="ignore").values())
        finally:
            release(self._futures)


def _n_trees(records: list[Record]) -> int:
    return sum(len(each.trees) for each in records)


def drive(client: Client, params: Params, tables: list[list[Future]], started: float, time: bool | None) -> Fit:
    records, n_vain, loss = list[Record](), 0, None
    while n_vain < MOST_VAIN_ATTEMPTS:
        n_vain, loss = n_vain + 1, None
        if not (shares := share_out(client, tables)):
            continue
        attempt = _Attempt(client, list(shares))
        try:
            attempt.run(params, shares, records, started, time)
        except Abandoned as error:
            loss = error
        finally:
            legacies = attempt.end(wants_records=loss is not None)
        for legacy in legacies:
            if isinstance(legacy, Fit):
                return replace(legacy, params=replace(legacy.params, n_jobs=params.n_jobs))
            if legacy and _n_trees(legacy) > _n_trees(records):
                records, n_vain = legacy, 0
    raise RuntimeError(
        f"Workers were lost {n_vain} times in a row without a new round. See their logs: they may lack memory."
    ) from loss
