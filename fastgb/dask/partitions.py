"""`cut` Dask collections into partitions, once a fit, and `share_out` those to the workers that already hold them."""

import threading
from collections import Counter
from concurrent.futures import CancelledError
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
from dask.delayed import Delayed
from distributed import Client, Future

from fastgb.dask.pauses import ROLL_CALL_SECONDS, PauseWatch, paused_workers
from fastgb.dask.shard import Share, count_rows
from fastgb.kernels.bins import MAX_ROWS

MAX_ALL_ROWS = 2**30 - 1  # the sums of fixed-point weights, of up to 2**33 a row, fill an int64


def whole_rows(values: Any, name: str) -> Any:
    """The same Dask collection, cut between rows only. `name` is that of the argument, for errors."""
    if not isinstance(values, da.Array | dd.DataFrame | dd.Series):
        raise TypeError(
            f"{name} must be a Dask array or data frame, but is a {type(values).__name__}. "
            "Convert it, or call the Booster's own methods."
        )
    if name == "X" and values.ndim != 2:
        raise ValueError(f"X must be 2-D, but has {values.ndim} dimension(s).")
    if isinstance(values, da.Array) and values.npartitions > values.numblocks[0]:  # it is cut between columns too
        return values.rechunk({1: -1})
    return values


def cut(X: Any, y: Any, sample_weight: Any = None) -> list[Delayed]:
    """A lazy tuple for each partition: `(X, y)` or `(X, y, sample_weight)`."""
    arguments = {"X": X, "y": y} if sample_weight is None else {"X": X, "y": y, "sample_weight": sample_weight}
    by_argument = {name: _partitions_of(values, name, X) for name, values in arguments.items()}
    n_wanted = len(by_argument["X"])
    for name, partitions in by_argument.items():
        if len(partitions) != n_wanted:
            raise ValueError(f"{name} has {len(partitions)} partition(s), but X has {n_wanted}. Partition them alike.")
    return [dask.delayed(tuple, pure=False)(list(parts)) for parts in zip(*by_argument.values(), strict=True)]


def _partitions_of(values: Any, name: str, X: Any) -> list[Delayed]:
    """An array is first cut as `X` is, if both have a known length."""
    values = whole_rows(values, name)
    if isinstance(values, da.Array) and isinstance(X, da.Array) and values.shape[0] == X.shape[0]:  # NaN if unknown
        values = values.rechunk({0: X.chunks[0]})
    # Optimised one by one, X and y would each be computed from the start, and might be cut or shuffled differently.
    partitions = values.to_delayed(optimize_graph=False)
    return list(partitions.ravel() if isinstance(values, da.Array) else partitions)


def release(futures: list[Future]) -> None:
    """Free their memory at once, even if a traceback still refers to them."""
    for future in futures:
        future.release()


def share_out(client: Client, tables: list[list[Future]]) -> dict[str, list[Share]]:
    """By worker, its share of each of the `tables` [table][partition]: the training rows, then each eval set.

    The result is empty if a partition has just been lost. Only workers with training rows take part, and only an eval
    set's partitions on other workers have to move.
    """
    sizes = [_count_rows(client, partitions) for partitions in tables]  # [table][partition]
    totals = [sum(of_table) for of_table in sizes]
    for table, n_rows in enumerate(totals):
        name = "X" if table == 0 else "An eval_set"
        if not n_rows:
            raise ValueError(f"{name} has no rows, or none with a weight above zero.")
        if n_rows > MAX_ALL_ROWS:
            raise ValueError(f"{name} has {n_rows:,} rows, but a cluster trains on at most {MAX_ALL_ROWS:,}.")
    holders = client.who_has([partition for partitions in tables for partition in partitions])
    paused = paused_workers(client)

    shares: dict[str, list[Share]] = {}
    for table, partitions in enumerate(tables):
        loads = Counter[str]()  # by worker, its rows of this table
        first_row = 0
        for partition, n_rows in zip(partitions, sizes[table], strict=True):
            if not holders[partition.key]:
                return {}
            if not n_rows:
                continue
            candidates = [worker for worker in holders[partition.key] if worker not in paused] or holders[partition.key]
            if table > 0:  # an eval set
                candidates = [worker for worker in candidates if worker in shares] or list(shares)
            worker = min(candidates, key=loads.__getitem__)  # the least loaded
            if worker not in shares:
                shares[worker] = [Share([], [], total) for total in totals]
            shares[worker][table].partitions.append(partition)
            shares[worker][table].first_rows.append(first_row)
            first_row += n_rows
            loads[worker] += n_rows
        load = max(loads.values())
        if load > MAX_ROWS:
            raise ValueError(f"A worker holds {load:,} rows, but takes at most {MAX_ROWS:,}. Call client.rebalance().")
    return shares


def _count_rows(client: Client, partitions: list[Future]) -> list[int]:
    """The rows of each partition. This also waits for Dask to compute them, or to rebuild them."""
    futures = client.map(count_rows, partitions, pure=False)
    counts: Future = client.submit(list, futures, pure=False)  # one future to wait for, which fails as soon as any does
    is_done = threading.Event()
    counts.add_done_callback(lambda _: is_done.set())
    pauses = PauseWatch(client, [counts])
    try:
        while not is_done.wait(ROLL_CALL_SECONDS):
            pauses.check()
        return counts.result()
    except CancelledError as error:
        raise RuntimeError(
            "A partition is gone and cannot be rebuilt. Read it on the workers; do not scatter it."
        ) from error
    finally:
        release([*futures, counts])
