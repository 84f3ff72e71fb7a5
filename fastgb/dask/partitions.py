"""From Dask collections to the partitions that each worker holds."""

import threading
from collections import Counter
from concurrent.futures import CancelledError
from itertools import accumulate
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
from dask.delayed import Delayed
from distributed import Client, Future

from fastgb.dask.pauses import ROLL_CALL_SECONDS, PauseWatch, paused_workers
from fastgb.dask.shard import Share, count_rows
from fastgb.kernels.bins import MAX_ROWS

MAX_ALL_ROWS = 2**30 - 1  # the sums of weights, at up to 2**33 steps a row, fill an int64


def whole_rows(values: Any, name: str) -> Any:
    """The same collection, cut between rows only."""
    if not isinstance(values, da.Array | dd.DataFrame | dd.Series):
        raise TypeError(
            f"{name} must be a Dask array or data frame, but is a {type(values).__name__}. "
            "Convert it, or call the Booster's own methods."
        )
    if name == "X" and values.ndim != 2:
        raise ValueError(f"X must be 2-D, but has {values.ndim} dimension(s).")
    return (
        values.rechunk({1: -1}) if isinstance(values, da.Array) and values.npartitions > values.numblocks[0] else values
    )


def _pieces(values: Any, name: str, X: Any) -> list[Delayed]:
    values = whole_rows(values, name)
    if isinstance(values, da.Array) and isinstance(X, da.Array) and values.shape[0] == X.shape[0]:  # not if unknown
        values = values.rechunk({0: X.chunks[0]})
    # Optimised one by one, X and y would each be computed from the start, and might be cut or shuffled differently.
    pieces = values.to_delayed(optimize_graph=False)
    return list(pieces.ravel() if isinstance(values, da.Array) else pieces)


def cut(X: Any, *beside: Any) -> list[Delayed]:
    """A tuple for each partition: X, y and perhaps the weights."""
    names = "X", "y", "sample_weight"
    columns = [_pieces(values, name, X) for values, name in zip((X, *beside), names, strict=False)]
    for name, pieces in zip(names, columns, strict=False):
        if len(pieces) != len(columns[0]):
            raise ValueError(
                f"{name} has {len(pieces)} partition(s), but X has {len(columns[0])}. RowPartition them alike."
            )
    return [dask.delayed(tuple, pure=False)(list(each)) for each in zip(*columns, strict=True)]


def release(futures: list[Future]) -> None:
    """At once, even if a traceback still refers to them."""
    for future in futures:
        future.release()


def _count(client: Client, partitions: list[Future]) -> list[int]:
    """This also waits for Dask to compute them, or to rebuild them."""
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


def share_out(client: Client, tables: list[list[Future]]) -> dict[str, list[Share]]:
    """By worker, its share of the training rows and of each eval set. It is empty if a partition has just been lost.

    Only workers with training rows take part, and only an eval set's partitions on others have to move.
    """
    sizes = [_count(client, partitions) for partitions in tables]
    for number, n_rows in enumerate(map(sum, sizes)):
        name = "An eval_set" if number else "X"
        if not n_rows:
            raise ValueError(f"{name} has no rows, or none with a weight above zero.")
        if n_rows > MAX_ALL_ROWS:
            raise ValueError(f"{name} has {n_rows:,} rows, but a cluster trains on at most {MAX_ALL_ROWS:,}.")
    holders = client.who_has([each for partitions in tables for each in partitions])
    paused = paused_workers(client)
    shares: dict[str, list[Share]] = {}
    for number, (partitions, counts) in enumerate(zip(tables, sizes, strict=True)):
        load = Counter[str]()
        for partition, count, first_row in zip(partitions, counts, accumulate(counts, initial=0), strict=False):
            if not (places := holders[partition.key]):
                return {}
            if count:
                places = [each for each in places if each not in paused] or places
                places = ([each for each in places if each in shares] or list(shares)) if number else places
                worker = min(places, key=load.__getitem__)
                load[worker] += count
                share = shares.setdefault(worker, [Share([], [], sum(each)) for each in sizes])[number]
                share.partitions.append(partition)
                share.first_rows.append(first_row)
        if (most := max(load.values())) > MAX_ROWS:
            raise ValueError(f"A worker holds {most:,} rows, but takes at most {MAX_ROWS:,}. Call client.rebalance().")
    return shares
