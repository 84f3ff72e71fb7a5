"""The client's part in a fit: start the workers, watch them, and start again without those that die.

`fastgb.dask.fit` calls `drive`. Each *attempt* shares out the partitions (`partitions.py`), gives each worker a mailbox
(`exchange.py`), and runs `shard.fit_shares` on them all. Every worker grows the same trees, so the next attempt can
replay those of any survivor.
"""

import threading
from dataclasses import replace
from time import monotonic
from typing import Any

from distributed import Client, Future, get_worker, secede

from fastgb.dask.exchange import Abandoned, Mailbox, MailboxRows, close_mailbox
from fastgb.dask.partitions import release, share_out
from fastgb.dask.pauses import ROLL_CALL_SECONDS, PauseWatch
from fastgb.dask.shard import Share, fit_shares
from fastgb.model.model import Fit
from fastgb.params import Params
from fastgb.runtime.threads import threads_among
from fastgb.training.resuming.journal import Journal, Record

MOST_VAIN_ATTEMPTS = 4  # in a row, without one new round; trades bad luck against a fit that kills every worker


def drive(client: Client, params: Params, tables: list[list[Future]], started: float, time: bool | None) -> Fit:
    """Fit on the partitions in `tables` [table][partition]: the training rows, then each eval set.

    `started` is when the fit began, by the client's monotonic clock. `time` is None or False, as in `fit`.
    """
    records: list[Record] = []  # the most trees that any attempt has left
    most_trees = n_vain_attempts = 0
    failure = None
    while n_vain_attempts < MOST_VAIN_ATTEMPTS:
        n_vain_attempts += 1
        failure = None
        shares = share_out(client, tables)
        if not shares:  # a partition was lost, and Dask will rebuild it
            continue
        attempt = _Attempt(client, list(shares))
        try:
            attempt.run(params, shares, records, started, time)
        except Abandoned as error:
            failure = error
        finally:
            results = attempt.end(wants_records=failure is not None)
        for result in results:
            if isinstance(result, Fit):
                return replace(result, params=replace(result.params, n_jobs=params.n_jobs))  # and not the worker's
            n_trees = sum(len(record.trees) for record in result or ())
            if n_trees > most_trees:
                records, most_trees = result, n_trees
                n_vain_attempts = 0
    raise RuntimeError(
        f"Workers were lost {n_vain_attempts} times in a row without a new round. See their logs: they may lack memory."
    ) from failure


class _Attempt:
    """One try at a fit, on a fixed list of workers. Call `run`, and then `end` whatever happens."""

    def __init__(self, client: Client, workers: list[str]) -> None:
        self._client = client
        self._workers = workers
        self._futures: list[Future] = []
        self._has_news = threading.Event()  # set when any of the futures is done
        self._mailbox_keys = {worker: str(self._submit(worker, Mailbox, actor=True).key) for worker in workers}

    def run(
        self, params: Params, shares: dict[str, list[Share]], records: list[Record], started: float, time: bool | None
    ) -> None:
        """Return when the first worker has the model. Raise `Abandoned` if a worker is lost."""
        self._wait_for(self._futures)  # the mailboxes
        seconds_spent = monotonic() - started
        fits = []
        for worker, workers_shares in shares.items():
            as_lists = [list(share) for share in workers_shares]  # in which Dask replaces futures by their values
            fits.append(self._submit(worker, _work, self._mailbox_keys, params, as_lists, records, seconds_spent, time))
        self._wait_for(fits[:1])

    def end(self, wants_records: bool) -> list[Any]:
        """Stop the workers, and return what each has left: a `Fit`, its records if those are wanted, or None."""
        wanted = (Fit, list) if wants_records else Fit
        try:
            results = self._client.run(
                close_mailbox, self._mailbox_keys, wanted, workers=self._living_workers(), on_error="ignore"
            )
            return list(results.values())
        finally:
            release(self._futures)

    def _submit(self, worker: str, *call: Any, **options: Any) -> Future:
        future = self._client.submit(*call, workers=[worker], pure=False, **options)
        future.add_done_callback(lambda _: self._has_news.set())
        self._futures.append(future)
        return future

    def _living_workers(self) -> list[str]:
        return list(self._client.nthreads().keys() & self._workers)

    def _check_workers(self) -> None:
        if len(self._living_workers()) < len(self._workers):
            raise Abandoned("A worker has died.")

    def _wait_for(self, futures: list[Future]) -> None:
        """Until they are finished, or any part of the attempt fails."""
        pauses = PauseWatch(self._client, self._futures)
        while not all(future.status == "finished" for future in futures):
            failed = [future for future in self._futures if future.status in ("error", "cancelled")]
            if failed:
                self._check_workers()  # a death explains the failure
                failed[0].result()  # raises its error
            elif not self._has_news.wait(ROLL_CALL_SECONDS):
                self._check_workers()
            self._has_news.clear()
            pauses.check()


def _work(
    keys: dict[str, str], params: Params, shares: list[Any], records: list[Record], elapsed: float, time: bool | None
) -> None:
    """Run on each worker. It leaves the trees so far in its mailbox; the first worker at last leaves the model."""
    secede()  # two fits at once must not each hold a thread that the other waits for
    all_rows = MailboxRows(keys)
    # Dask sets OMP_NUM_THREADS to 1 for tasks that run side by side, but a fit is meant to fill its worker.
    params = replace(params, n_jobs=threads_among(get_worker().state.nthreads, params.n_jobs))
    with all_rows.joined():
        # Copies, since the journal adds to them, and workers in one process may have been handed the same lists.
        journal = Journal([record._replace(trees=list(record.trees)) for record in records])
        all_rows.mailbox.result = journal.records
        fit = fit_shares(params, [Share(*fields) for fields in shares], all_rows, journal, elapsed, time)
        all_rows.mailbox.result = fit if all_rows.rank == 0 else journal.records
