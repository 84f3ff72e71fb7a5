"""A text column of a million levels: fit, save and load must grow linearly."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from bench import memory
from bench.options import N_THREADS, Options
from bench.page import Section, figure, table, verdict
from fastgb import Booster

JOBS = ("million_levels",)
SIZES = (1_000_000, 5_000_000)
ROWS_A_LEVEL = 5
GROWTH_TARGET = 7.5  # linear is 5, and quadratic 25; the margin is for tables that outgrow the processor's caches
LEAST_BYTES = 1e6  # smaller readings are the allocator's noise

Costs = dict[str, memory.Cost]  # by step


def _table(n_rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    rng = np.random.default_rng(0)
    n_levels = n_rows // ROWS_A_LEVEL
    level, amount = rng.permutation(n_rows) % n_levels, rng.standard_normal(n_rows)
    names = np.array([f"customer-{number:07}" for number in range(n_levels)], object)
    y = rng.logistic(size=n_rows) < amount + rng.standard_normal(n_levels)[level]
    return pd.DataFrame({"customer": names[level], "amount": amount}), y


def _steps(n_rows: int, n_rounds: int) -> Costs:
    settings = {"loss": "log_loss", "max_depth": 6, "n_jobs": N_THREADS, "verbose": False}
    X, y = _table(n_rows)
    with TemporaryDirectory() as folder:
        path = Path(folder) / "model.fastgb"
        Booster(n_estimators=2, **settings).fit(X[:50_000], y[:50_000]).save(path)
        Booster.load(path)
        model = Booster(n_estimators=n_rounds, **settings)
        return {
            "fit": memory.cost(lambda: model.fit(X, y)),
            "save": memory.cost(lambda: model.save(path)),
            "load": memory.cost(lambda: Booster.load(path)),
        }


def measure(job: str, options: Options) -> list[Costs]:
    runs = [
        [memory.in_new_process(_steps, options.rows(size), options.rounds(100)) for size in SIZES]
        for _ in range(options.repeats)
    ]
    return [
        {step: memory.median_cost([run[step] for run in of_size]) for step in of_size[0]}
        for of_size in zip(*runs, strict=True)
    ]


def report(results: dict[str, list[Costs]], options: Options) -> Section:
    ((small, large),) = results.values()
    times = {step: large[step].seconds / small[step].seconds for step in small}
    sizes = {step: max(large[step].bytes, LEAST_BYTES) / max(small[step].bytes, LEAST_BYTES) for step in small}
    rows = [
        {
            "step": step,
            "seconds, 1M rows": figure(small[step].seconds),
            "seconds, 5M rows": figure(large[step].seconds),
            "growth in time": f"{times[step]:.1f}x",
            "MB, 1M rows": f"{small[step].bytes / 1e6:,.1f}",
            "MB, 5M rows": f"{large[step].bytes / 1e6:,.1f}",
            "growth in memory": f"{sizes[step]:.1f}x",
        }
        for step in small
    ]
    slowest, largest = max(times.values()), max(sizes.values())
    summary = (
        f"Five times the rows and levels take at most {slowest:.1f}x the time and {largest:.1f}x the memory; target "
        f"linear, taken as at most {GROWTH_TARGET}x: {verdict(max(slowest, largest) <= GROWTH_TARGET)}."
    )
    method = (
        f"100 trees of depth 6 on a numeric column and a text column with a level for every {ROWS_A_LEVEL} rows. "
        f"Medians of {options.repeats} interleaved runs, each in a new process after a small warm-up. {memory.METHOD}"
    )
    return Section("A million levels", summary, [method, table(rows)])
