"""The latency of one row: `predict_one` beside each peer's call for a single row."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bench import tables
from bench.entrants import DEPTH, HAS_CATBOOST, SHAPES, default_catboost
from bench.options import N_THREADS, Options
from bench.page import NO_PEER, Section, figure, table, verdict
from bench.timing import is_ours
from fastgb import Booster

JOBS = ("array", "wide-array", "dict", "adult", "amazon_access")
TITLES = {"array": "array of 28", "wide-array": "array of 400", "dict": "dict of 6 numbers and 6 texts"}
TARGETS = {"LightGBM": 4, "hessboost": 1, "CatBoost": 4}
N_ROWS, N_CALLS, N_TREES = 10_000, 2000, 100
N_TEXT_TREES = 300  # under 200, CatBoost forms no combinations of columns

Server = tuple[Callable[[Any], Any], Sequence[Any]]  # a call, and the rows in the form that suits it best


class Latency(NamedTuple):
    median: float  # in microseconds
    tail: float  # the 99th percentile


def _ours(X: Any, y: np.ndarray, rows: Sequence[Any], n_trees: int, **settings: Any) -> dict[str, Server]:
    settings |= {"loss": "log_loss", "n_estimators": n_trees, "max_depth": DEPTH, "n_jobs": N_THREADS, "verbose": False}
    return {f"fastgb {shape}": (Booster(grow_policy=shape, **settings).fit(X, y).predict_one, rows) for shape in SHAPES}


def _on_arrays(n_columns: int, options: Options) -> dict[str, Server]:
    n_rows, n_trees = options.rows(N_ROWS), options.rounds(N_TREES)
    X, y = tables.synthetic(n_rows + options.rows(N_CALLS), n_columns)
    X, y, rows = X[:n_rows], y[:n_rows], list(X[n_rows:])
    servers = _ours(X, y, rows, n_trees)
    if find_spec("lightgbm"):
        import lightgbm

        params = {"objective": "binary", "max_depth": DEPTH, "num_leaves": 2**DEPTH, "num_threads": N_THREADS}
        model = lightgbm.train(params | {"min_data_in_leaf": 1, "verbose": -1}, lightgbm.Dataset(X, y), n_trees)
        servers["LightGBM"] = partial(model.predict, num_threads=1), [row[None] for row in rows]
    if find_spec("hessboost"):
        import hessboost

        params = {"objective": "binary:logistic", "max_depth": DEPTH, "eta": 0.1, "min_child_weight": 1e-3}
        model = hessboost.train(params | {"nthread": N_THREADS}, hessboost.DMatrix(X, label=y), n_trees)
        servers["hessboost"] = model.predict_row, rows
    return servers


def _with_text(job: str, options: Options) -> tuple[pd.DataFrame, np.ndarray]:
    if job != "dict":
        return tables.shuffled(job, options)
    X, y = tables.synthetic(options.rows(N_ROWS) * 5 // 4, 12)
    frame = pd.DataFrame(X, dtype=float).add_prefix("x")
    for name, fineness in zip(frame.columns[::2], (0.5, 2, 5, 20, 100, 500), strict=True):
        frame[name] = pd.Categorical([f"level {round(fineness * value)}" for value in frame[name]])
    return frame, y


def _on_dicts(job: str, options: Options) -> dict[str, Server]:
    frame, labels = _with_text(job, options)
    split, texts = next(tables.folds(frame, labels)), tables.categorical_columns(frame)
    X, n_trees = tables.as_text(split.X, "object"), options.rounds(N_TEXT_TREES)
    rows = tables.as_text(split.X_test[:N_CALLS], "object").to_dict("records")
    servers = _ours(X, split.y, rows, n_trees, categorical_features=texts)
    if HAS_CATBOOST:
        model = default_catboost("log_loss", texts, iterations=n_trees, depth=DEPTH).fit(X, split.y)
        servers["CatBoost"] = partial(model.predict_proba, thread_count=1), [list(row.values()) for row in rows]
    return servers


def _microseconds(call: Callable[[Any], Any], rows: Sequence[Any]) -> list[float]:
    times = []
    for row in rows:
        start = time.perf_counter_ns()
        call(row)
        times.append((time.perf_counter_ns() - start) / 1000)
    return times


def measure(job: str, options: Options) -> dict[str, Latency]:
    servers = _on_arrays(28 if job == "array" else 400, options) if "array" in job else _on_dicts(job, options)
    passes = [{name: _microseconds(*server) for name, server in servers.items()} for _ in range(1 + options.repeats)]
    return {name: Latency(*np.percentile([each[name] for each in passes[1:]], (50, 99))) for name in servers}


def report(results: dict[str, dict[str, Latency]], options: Options) -> Section:
    rows, leads = [], {}
    for job, latencies in results.items():
        slower = np.max([latency for name, latency in latencies.items() if is_ours(name)], axis=0)
        for name, latency in latencies.items():
            row = {"row": TITLES.get(job, f"dict from {job}"), "library": name}
            row |= {"median, µs": figure(latency.median), "99th percentile, µs": figure(latency.tail)}
            if not is_ours(name):
                lead = latency / slower
                leads.setdefault(name, []).append(lead.min())
                row["speed-up"] = f"{lead[0]:.1f}x, {lead[1]:.1f}x"
            rows.append(row)
    claims = [
        f"{min(each):.1f}x over {name} (target {TARGETS[name]}x: {verdict(min(each) >= TARGETS[name])})"
        for name, each in leads.items()
    ]
    summary = NO_PEER
    if claims:
        summary = f"The least speed-up, at the median or the 99th percentile: {', '.join(claims)}."
    method = (
        f"Trees of depth {DEPTH}: {N_TREES} for float32 arrays, and {N_TEXT_TREES} for dicts. Up to {N_CALLS:,} new "
        f"rows, unseen levels included, are each timed in {options.repeats} passes after a warm-up, on one thread. "
        "hessboost is called through `predict_row`, and CatBoost is given a list, since it takes no dict. The "
        "speed-ups are those of fastgb's slower tree shape, at the median and at the 99th percentile."
    )
    return Section("One row", summary, [method, table(rows)])
