"""What a hard job may cost: memory for very deep trees, threads without cores, the wait after Ctrl-C, many fits."""

import os
import signal
import threading
import time
from collections.abc import Callable
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from bench import memory, tables
from bench.options import N_THREADS, Options
from bench.page import Section, figure, table, verdict
from fastgb import Booster

POLICIES = ("depthwise", "symmetric", "leafwise")
DEEP_ROWS, DEEP_COLUMNS, DEEP_ROUNDS, N_FITS = 30_000, 1000, 2, 1000


class Check(NamedTuple):
    unit: str
    target: float


CHECKS = {
    "memory": Check("GB", 1.5),
    "one core": Check("times one thread", 1.5),
    "Ctrl-C": Check("s", 1.0),
    "leaks": Check("MB", 10.0),
}
JOBS = tuple(CHECKS)


def _deep_fit(policy: str, options: Options) -> float:
    generator = np.random.default_rng(0)
    X = generator.random((options.rows(DEEP_ROWS), DEEP_COLUMNS), np.float32)
    y = X[:, :50].sum(axis=1) + generator.normal(size=len(X))
    leaves = {"max_leaves": 2**16} if policy == "leafwise" else {}
    model = Booster(n_estimators=DEEP_ROUNDS, max_depth=16, grow_policy=policy, n_jobs=N_THREADS, **leaves)
    model.fit(X[:100], y[:100])
    return memory.cost(lambda: model.fit(X, y)).bytes / 1e9


def _on_one_core(policy: str, options: Options) -> float:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    X, y = tables.synthetic(options.rows(200_000), 28)

    def seconds(n_jobs: int) -> float:
        started = time.process_time()
        Booster(n_estimators=options.rounds(50), grow_policy=policy, n_jobs=n_jobs).fit(X, y)
        return time.process_time() - started

    return median([seconds(8) / seconds(1) for _ in range(options.repeats + 1)][1:])


def _tall(options: Options) -> tuple[Any, Any]:
    return tables.synthetic(options.rows(5_000_000), 28)


def _wide(options: Options) -> tuple[Any, Any]:
    X = np.random.default_rng(0).random((options.rows(2000), 30_000), np.float32)
    return X, X[:, :20].sum(axis=1) > 10


def _text(options: Options) -> tuple[Any, Any]:
    sizes = (3, 10, 50, 200, 1000, 10_000, 100_000, 1_000_000)
    codes = np.random.default_rng(0).integers(sizes, size=(options.rows(2_000_000), len(sizes)))
    names = np.array([f"level {number}" for number in range(max(sizes))], object)
    return pd.DataFrame(names[codes]), (codes[:, 1] * codes[:, 2] + codes[:, 3]) % 5 > 2


def _sparse(options: Options) -> tuple[Any, Any]:
    shape = options.rows(1_000_000), 100_000
    X = sparse.random_array(shape, density=3e-4, format="csr", dtype=np.float32, rng=0)
    return X, X[:, :2000].sum(axis=1) > 0.2


TABLES = {"5M x 28": _tall, "2,000 x 30,000": _wide, "2M x 8 of text": _text, "1M x 100,000, sparse": _sparse}


def longest_deafness(call: Callable[[], Any]) -> float:
    """The most processor time that this thread spends between two chances for a signal's handler to run."""
    heard = [time.thread_time()]
    before = signal.signal(signal.SIGALRM, lambda *_: heard.append(time.thread_time()))
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        call()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    return float(np.diff([*heard, time.thread_time()]).max())


def _deafness(name: str, options: Options) -> float:
    X, y = TABLES[name](options)
    model = Booster(n_estimators=5, n_jobs=1)
    return longest_deafness(lambda: (model.fit(X, y).predict(X), model.shap_values(X[: 10**7 // X.shape[1]])))


def _leak(options: Options) -> float:
    X, y = tables.synthetic(2000, 8)
    frame = pd.DataFrame(X).assign(shop=[f"shop {row % 40}" for row in range(len(X))])

    def size_after(n_fits: int) -> int:
        for seed in range(n_fits):
            model = Booster(n_estimators=2, grow_policy=POLICIES[seed % 3], random_state=seed, n_jobs=N_THREADS)
            model.fit(frame, y).predict(frame)
        assert threading.active_count() == 1
        return memory.resident_bytes()

    before = size_after(30)
    return max(0, size_after(options.rounds(N_FITS)) - before) / 1e6


def measure(job: str, options: Options) -> dict[str, float]:
    apart = memory.in_new_process
    if job == "memory":
        shape = f"depth 16 on {DEEP_ROWS:,} x {DEEP_COLUMNS:,}"
        return {f"{policy}, {shape}": apart(_deep_fit, policy, options) for policy in POLICIES}
    if job == "one core":
        return {f"{policy}, eight threads": apart(_on_one_core, policy, options) for policy in POLICIES}
    if job == "Ctrl-C":
        return {name: apart(_deafness, name, options) for name in TABLES}
    return {f"{N_FITS:,} fits in a row": apart(_leak, options)}


def report(results: dict[str, dict[str, float]], options: Options) -> Section:
    rows = [
        {"check": job, "case": case, "measured": f"{figure(value)} {CHECKS[job].unit}"}
        for job, cases in results.items()
        for case, value in cases.items()
    ]
    claims = []
    for job, cases in results.items():
        worst, (unit, target) = max(cases.values()), CHECKS[job]
        claims.append(f"{job} {figure(worst)} {unit}, target {target:g}: {verdict(worst <= target)}")
    method = (
        f"Each case has a new process. The deep fits have {DEEP_ROUNDS} rounds and up to 65,536 leaves. {memory.METHOD}"
        " Threads on one core are compared by processor time, on 50 rounds of 200k x 28. For Ctrl-C, a timer's signal "
        "finds the longest stretch in which a fit, a prediction and SHAP values on one thread would not hear it. A "
        "leak is the rise of the resident size."
    )
    return Section("Hard jobs", f"At worst: {'; '.join(claims)}.", [method, table(rows)])
