"""Workers pool values by posting them to each other's mailboxes, which are Dask actors."""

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


class Abandoned(Exception):
    """The fit cannot go on with these workers."""


class Mailbox:
    """Its methods are coroutines, which Dask runs on the worker's event loop: they need none of its threads."""

    def __init__(self) -> None:
        self.arrivals: queue.SimpleQueue[tuple[int, int, Any] | None] = queue.SimpleQueue()
        self.state, self.in_use = "open", threading.Lock()
        self.legacy: Any = None  # what its user leaves for the client

    async def post(self, sender: int, number: int, value: Any) -> None:
        self.arrivals.put((sender, number, value))

    def shut(self, state: str) -> None:
        self.state = state
        self.arrivals.put(None)


async def close_mailbox(keys: dict[str, str], wanted: Any, dask_worker: Worker) -> Any:
    """Release its user, wait until that has left, and return its legacy if that is of a `wanted` type."""
    mailbox: Any = dask_worker.state.actors.get(keys[dask_worker.address]) or Mailbox()  # if it was never made
    mailbox.shut("closed")
    await asyncio.to_thread(mailbox.in_use.acquire)
    mailbox.in_use.release()
    return mailbox.legacy if isinstance(mailbox.legacy, wanted) else None


class ActorCircle(WorkersRows):
    def __init__(self, keys: dict[str, str]) -> None:
        """`keys` names each worker's mailbox, by address."""
        self._worker, self._routes = get_worker(), list(keys.items())
        super().__init__(list(keys).index(self._worker.address), len(keys))
        self.mailbox: Any = self._worker.state.actors[keys[self._worker.address]]
        self._n_sent, self._n_received = [0] * self.size, [0] * self.size
        self._early: dict[tuple[int, int], Any] = {}  # Dask may deliver in any order
        self._on_the_way: set[Future[None]] = set()

    @contextmanager
    def joined(self) -> Iterator[None]:
        with self.mailbox.in_use:
            try:
                self._check()
                yield
            except Exception as error:
                for delivery in self._on_the_way.copy():
                    delivery.cancel()  # or Dask would go on calling a dead worker
                if not isinstance(error, Abandoned) or self.mailbox.state != "closed":  # the client knows of that
                    raise

    def _check(self) -> None:
        if self.mailbox.state != "open":
            raise Abandoned(f"The mailbox on {self._worker.address} is {self.mailbox.state}.")

    def reduce[T](self, value: T, merge: Callable[[T, T], T]) -> T:
        self._check()
        return super().reduce(value, merge)

    async def _deliver(self, to: int, number: int, value: Any) -> None:
        # An Actor handle makes this same call, but needs a client on the worker and cannot report a failure unasked.
        address, key = self._routes[to]
        try:
            arguments = [self.rank, number, to_serialize(value)]
            await self._worker.rpc(address).actor_execute(actor=key, function="post", args=arguments)
        except Exception as error:
            self.mailbox.shut(f"cut off from {address} by {error!r}")

    def send(self, to: int, value: Any) -> None:
        loop = self._worker.loop.asyncio_loop  # type: ignore[attr-defined]
        delivery = asyncio.run_coroutine_threadsafe(self._deliver(to, self._n_sent[to], value), loop)
        self._n_sent[to] += 1
        self._on_the_way.add(delivery)
        delivery.add_done_callback(self._on_the_way.discard)

    def receive(self, sender: int) -> Any:
        wanted = sender, self._n_received[sender]
        self._n_received[sender] += 1
        while wanted not in self._early:
            arrival = self.mailbox.arrivals.get()
            self._check()
            self._early[arrival[:2]] = arrival[2]
        return self._early.pop(wanted)
