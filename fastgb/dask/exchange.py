"""How messages travel between the workers of a fit: by mailboxes, Dask actors that `driver.py` opens and shuts."""

import asyncio
import queue
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

from distributed import Worker, get_worker
from distributed.protocol import to_serialize

from fastgb.dask.all_rows import WorkersRows

OPEN = "open"
CLOSED = "closed"  # by the client


class Abandoned(Exception):
    """The fit cannot go on with these workers."""


class Mailbox:
    """One worker's inbox. `post` is a coroutine, which Dask runs on the event loop: it needs none of the threads."""

    def __init__(self) -> None:
        self.arrivals: queue.SimpleQueue[Any] = queue.SimpleQueue()  # each is (sender, number, value), or None
        self.state = OPEN  # or CLOSED, or words on what went wrong
        self.in_use = threading.Lock()  # held by the fit while it runs
        self.result: Any = None  # what the fit leaves for the client

    async def post(self, sender: int, number: int, value: Any) -> None:
        self.arrivals.put((sender, number, value))  # `number` counts the sender's messages to this worker

    def shut(self, state: str) -> None:
        """Make the fit raise `Abandoned` at its next exchange, or now if it is waiting for a message."""
        self.state = state
        self.arrivals.put(None)


async def close_mailbox(keys: dict[str, str], wanted: Any, dask_worker: Worker) -> Any:
    """Stop this worker's fit, wait until it has left, and return its result if that is of a `wanted` type."""
    mailbox: Any = dask_worker.state.actors.get(keys[dask_worker.address])
    if mailbox is None:  # it was never made
        return None
    mailbox.shut(CLOSED)
    await asyncio.to_thread(mailbox.in_use.acquire)
    mailbox.in_use.release()
    return mailbox.result if isinstance(mailbox.result, wanted) else None


class MailboxRows(WorkersRows):
    """The workers of one attempt, as the Dask worker that makes this object sees them."""

    def __init__(self, keys: dict[str, str]) -> None:
        """`keys` names each worker's mailbox, by address, in the order of the ranks."""
        self._worker = get_worker()
        super().__init__(rank=list(keys).index(self._worker.address), size=len(keys))
        self.mailbox: Any = self._worker.state.actors[keys[self._worker.address]]
        self._routes = list(keys.items())  # [rank]: its address and its mailbox's key
        self._n_sent = [0] * self.size
        self._n_received = [0] * self.size
        self._unread: dict[tuple[int, int], Any] = {}  # by sender and number, since Dask may deliver in any order
        self._deliveries: set[Future[None]] = set()  # those that are under way

    @contextmanager
    def joined(self) -> Iterator[None]:
        """Hold the mailbox for the time of a fit. If the client closes it, the fit ends without an error."""
        with self.mailbox.in_use:
            try:
                self._check_open()
                yield
            except Exception as error:
                for delivery in self._deliveries.copy():
                    delivery.cancel()  # or Dask would go on calling a dead worker
                was_stopped_by_client = isinstance(error, Abandoned) and self.mailbox.state == CLOSED
                if not was_stopped_by_client:
                    raise

    def _check_open(self) -> None:
        if self.mailbox.state != OPEN:
            raise Abandoned(f"The mailbox on {self._worker.address} is {self.mailbox.state}.")

    def reduce[T](self, value: T, merge: Callable[[T, T], T]) -> T:
        self._check_open()  # a lone worker receives nothing, and must be stopped too
        return super().reduce(value, merge)

    def send(self, to: int, value: Any) -> None:
        loop = self._worker.loop.asyncio_loop  # type: ignore[attr-defined]
        delivery = asyncio.run_coroutine_threadsafe(self._deliver(to, self._n_sent[to], value), loop)
        self._n_sent[to] += 1
        self._deliveries.add(delivery)
        delivery.add_done_callback(self._deliveries.discard)

    async def _deliver(self, to: int, number: int, value: Any) -> None:
        # An Actor handle makes this same call, but needs a client on the worker and cannot report a failure unasked.
        address, key = self._routes[to]
        try:
            arguments = [self.rank, number, to_serialize(value)]
            await self._worker.rpc(address).actor_execute(actor=key, function="post", args=arguments)
        except Exception as error:
            self.mailbox.shut(f"cut off from {address} by {error!r}")

    def receive(self, sender: int) -> Any:
        number = self._n_received[sender]
        self._n_received[sender] += 1
        while (sender, number) not in self._unread:
            message = self.mailbox.arrivals.get()
            self._check_open()
            its_sender, its_number, value = message
            self._unread[its_sender, its_number] = value
        return self._unread.pop((sender, number))
