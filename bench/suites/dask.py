"""Two one-thread Dask workers against xgboost.dask and lightgbm.dask, and what their traffic says of 32."""

import contextlib
import io
import logging
import math
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import log_loss

from bench import tables
from bench.equal_loss import is_as_good
from bench.options import Options
from bench.page import Section, figure, table, verdict
from bench.timing import best_peer
from fastgb import Booster

JOBS = ("depthwise",)
N_ROWS, N_COLUMNS, N_ROUNDS, DEPTH, N_WORKERS, ROWS_A_PARTITION = 5_000_000, 28, 50, 6, 2, 250_000
TARGET = 2.0
SETTINGS = {"max_depth": DEPTH, "learning_rate": 0.1, "reg_lambda": 1}
LARGE_ROWS, LARGE_WORKERS, LARGE_THREADS, LARGE_ROUNDS = 10**9, 32, 8, 500
BYTES_A_SECOND, NETWORK_SECONDS = 1.25e9, 2e-4  # assumed: 10 Gbit/s, and a message's delay
N_PROBES, PROBE_BYTES = 200, 2**20


class Traffic(NamedTuple):
    """Of one worker."""

    messages: float
    bytes: float
    seconds: float  # of processor time, in the thread that runs the fit


class Figures(NamedTuple):
    seconds: dict[str, float]
    losses: dict[str, float]
    tree: Traffic
    wide_tree: Traffic
    setup_seconds: float
    exchange_seconds: tuple[float, float]  # of a few bytes, and of PROBE_BYTES


def _ours(client: Any, X: Any, y: Any, n_rounds: int, **settings: Any) -> Callable[..., np.ndarray]:
    import fastgb.dask

    model = Booster(n_estimators=n_rounds, verbose=False, **SETTINGS, **settings)
    fastgb.dask.fit(model, X, y, client=client)
    return lambda rows: model.predict_proba(rows)[:, 1]


def _xgboost(client: Any, X: Any, y: Any, n_rounds: int) -> Callable[..., np.ndarray]:
    from xgboost import collective
    from xgboost import dask as library

    params = SETTINGS | {"objective": "binary:logistic", "tree_method": "hist", "min_child_weight": 1e-3}
    rows, local = library.DaskQuantileDMatrix(client, X, y), collective.Config(tracker_host_ip="127.0.0.1")
    return library.train(client, params, rows, n_rounds, verbose_eval=False, coll_cfg=local)["booster"].inplace_predict


def _lightgbm(client: Any, X: Any, y: Any, n_rounds: int) -> Callable[..., np.ndarray]:
    from lightgbm import DaskLGBMClassifier

    settings = SETTINGS | {"num_leaves": 2**DEPTH, "min_child_samples": 1, "verbose": -1}
    with warnings.catch_warnings(action="ignore"):  # that it sets the threads itself
        return DaskLGBMClassifier(client=client, n_estimators=n_rounds, **settings).fit(X, y).booster_.predict


ENTRANTS = {
    "fastgb": _ours,
    "XGBoost": _xgboost,
    "LightGBM": _lightgbm,
}


@contextlib.contextmanager
def _cluster() -> Iterator[Any]:
    from distributed import Client

    local = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with Client(
        n_workers=N_WORKERS, threads_per_worker=1, memory_limit=0, silence_logs=logging.ERROR, **local
    ) as client:
        yield client


def _spread(client: Any, values: np.ndarray) -> Any:
    """Equal partitions, on the workers in turn."""
    import dask.array as da

    workers = sorted(client.nthreads())
    pieces = np.array_split(values, N_WORKERS * math.ceil(len(values) / N_WORKERS / ROWS_A_PARTITION))
    futures = [client.scatter(each, [workers[at % N_WORKERS]], hash=False) for at, each in enumerate(pieces)]
    return da.concatenate([da.from_delayed(f, each.shape, each.dtype) for f, each in zip(futures, pieces, strict=True)])


def _install_meter(dask_worker: Any) -> None:
    """From now on, each tree notes the totals so far."""
    from fastgb.dask.exchange import MailboxRows
    from fastgb.growers.grower import Grower

    send, grow, sent, dask_worker.readings = MailboxRows.send, Grower.grow, [0, 0], []

    def counted_send(circle: Any, to: int, value: Any) -> None:
        sent[:] = sent[0] + 1, sent[1] + getattr(value, "nbytes", 0)
        send(circle, to, value)

    def noted_grow(*arguments: Any) -> bytes:
        dask_worker.readings.append([*sent, time.thread_time(), time.time()])
        return grow(*arguments)

    MailboxRows.send, Grower.grow = counted_send, noted_grow


def _metered(client: Any, *arguments: Any, **settings: Any) -> tuple[Traffic, float]:
    """A mean tree, and the seconds before the first."""
    client.run(lambda dask_worker: dask_worker.readings.clear())
    started = time.time()
    _ours(client, *arguments, **settings)
    readings = np.array(next(iter(client.run(lambda dask_worker: dask_worker.readings).values())))
    return Traffic(*np.diff(readings, axis=0).mean(axis=0)[:3].tolist()), readings[0, 3] - started


def _probe(keys: dict[str, str], n_bytes: int) -> float:
    from fastgb.dask.exchange import MailboxRows

    circle, values, moments = MailboxRows(keys), np.ones(n_bytes // 8, np.int64), []
    for _ in range(N_PROBES):
        circle.combine([values])
        moments.append(time.perf_counter())
    return float(np.median(np.diff(moments)))


def _exchange_seconds(client: Any, n_bytes: int) -> float:
    from fastgb.dask.exchange import Mailbox

    boxes = {at: client.submit(Mailbox, actor=True, workers=[at], pure=False) for at in client.nthreads()}
    client.gather(boxes)
    keys = {at: box.key for at, box in boxes.items()}
    return max(client.gather([client.submit(_probe, keys, n_bytes, workers=[at], pure=False) for at in keys]))


def measure(job: str, options: Options) -> Figures:
    n_rows, n_rounds = options.rows(N_ROWS), options.rounds(N_ROUNDS)
    X, y = tables.synthetic(n_rows + n_rows // 50, N_COLUMNS)
    (X, X_test), (y, y_test) = np.split(X, [n_rows]), np.split(y, [n_rows])
    times: dict[str, list[float]] = {name: [] for name in ENTRANTS}
    with _cluster() as client, contextlib.redirect_stdout(io.StringIO()):
        few, rows, losses = (
            [_spread(client, each[:200_000]) for each in (X, y)],
            (_spread(client, X), _spread(client, y)),
            {},
        )
        for fit in ENTRANTS.values():
            fit(client, *few, 2)
        for _ in range(options.repeats):
            for name, fit in ENTRANTS.items():
                started = time.perf_counter()
                predict = fit(client, *rows, n_rounds)
                times[name].append(time.perf_counter() - started)
                losses[name] = log_loss(y_test, predict(X_test))
        exchanges = _exchange_seconds(client, 64), _exchange_seconds(client, PROBE_BYTES)
        _ours(client, *few, 2, min_samples_leaf=2)  # which makes trees wide, as over 100 million rows do
        client.run(_install_meter)
        tree, setup = _metered(client, *rows, n_rounds)
        wide_tree = _metered(client, *rows, n_rounds, min_samples_leaf=2)[0]
    seconds = {name: float(np.median(each)) for name, each in times.items()}
    return Figures(seconds, losses, tree, wide_tree, setup, exchanges)


def _estimate(figures: Figures, n_rows: int) -> list[str]:
    tree, (latency, loaded), n_steps = figures.wide_tree, figures.exchange_seconds, math.log2(LARGE_WORKERS)
    growth = (LARGE_ROWS / LARGE_WORKERS / LARGE_THREADS) / (n_rows / N_WORKERS)
    a_byte = max(loaded - latency, 0) / PROBE_BYTES + 1 / BYTES_A_SECOND
    parts = {
        f"Computing: {growth:.3g} times the measured rows for each thread": tree.seconds * growth,
        f"{tree.messages * n_steps:.0f} messages in a row": tree.messages * n_steps * (latency + NETWORK_SECONDS),
        f"{tree.bytes * n_steps / 1e6:.1f} MB sent by each worker": tree.bytes * n_steps * a_byte,
    }
    total = sum(parts.values())
    rows = [{"a tree": name, "estimated ms": figure(1e3 * each)} for name, each in (parts | {"In all": total}).items()]
    text = (
        f"**An estimate, not a measurement:** {LARGE_ROWS:,} x {N_COLUMNS} on {LARGE_WORKERS} workers of "
        f"{LARGE_THREADS} threads would grow {LARGE_ROUNDS} trees in about {figure(LARGE_ROUNDS * total, 2)} s, after "
        f"reading and binning. Such a table is within the limits of 2^30 - 1 rows in all and 500 million a worker. "
        f"Its trees are wide, and an exchange takes {n_steps:.0f} steps. The estimate assumes threads that scale "
        f"perfectly, no slow worker, and a network that adds {1e3 * NETWORK_SECONDS:g} ms a message and carries "
        f"{8 * BYTES_A_SECOND / 1e9:g} Gbit/s, on top of the costs measured here."
    )
    return [text, table(rows)]


def report(results: dict[str, Figures], options: Options) -> Section:
    (figures,), n_rows = results.values(), options.rows(N_ROWS)
    seconds, losses = figures.seconds, figures.losses
    peer = best_peer(seconds)
    ratio = seconds[peer] / seconds["fastgb"]
    met = ratio >= TARGET and is_as_good(losses["fastgb"], losses[peer])
    summary = (
        f"On {n_rows:,} x {N_COLUMNS} and {N_WORKERS} one-thread workers, fastgb is {ratio:.2f}x as fast as {peer}, "
        f"the fastest peer; target {TARGET:g}x at a loss as good: {verdict(met)}."
    )
    method = (
        f"{options.rounds(N_ROUNDS)} trees of depth {DEPTH}, from float32 partitions that already lie evenly on the "
        f"workers of one `LocalCluster`. Times include binning, and are medians of {options.repeats} interleaved runs "
        "after a warm-up. LightGBM's quantised mode is left out, since on Dask it aborts or diverges."
    )
    contest = [
        {"library": name, "seconds": figure(each), "test log loss": figure(losses[name], 4)}
        for name, each in seconds.items()
    ]
    traffic = [
        {
            "a tree, on one worker": name,
            "exchanges": figure(each.messages),
            "MB sent": figure(each.bytes / 1e6),
            "ms computing": figure(1e3 * each.seconds),
        }
        for name, each in (("as above", figures.tree), ("wide", figures.wide_tree))
    ]
    small, large = (figure(1e3 * each, 2) for each in figures.exchange_seconds)
    costs = (
        f"The first tree starts after {figure(figures.setup_seconds, 2)} s. An exchange of a few bytes takes {small} "
        f"ms, and one of {PROBE_BYTES / 2**20:g} MiB {large} ms."
    )
    parts = [method, table(contest), costs, table(traffic), *_estimate(figures, n_rows)]
    return Section("Dask", summary, parts)
