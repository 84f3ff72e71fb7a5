"""A hundred million rows from batches, against ten million."""

import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from bench import memory, tables
from bench.options import N_THREADS, Options
from bench.page import Section, figure, table, verdict
from fastgb import Booster, Dataset

JOBS = ("depthwise",)
SIZES = (10_000_000, 100_000_000)
N_COLUMNS, ROWS_A_BATCH, N_ROUNDS = 28, 250_000, 20
PEAK_TARGET, TIME_TARGET = 8e9, 1.3


class Figures(NamedTuple):
    binning: float
    fitting: float
    kept: float  # bytes that the Dataset adds
    peak: float  # of the whole process


def _batches(X: np.ndarray, y: np.ndarray, n_rows: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Drawing new rows would take longer than the fit, so each batch is the same block moved a little."""
    for number, first in enumerate(range(0, n_rows, len(X))):
        shift = np.random.default_rng(number).normal(0, 0.05, N_COLUMNS).astype(np.float32)
        yield X[: n_rows - first] + shift, y[: n_rows - first]


def _fit(shape: str, n_rows: int, n_rounds: int) -> Figures:
    X, y = tables.synthetic(min(ROWS_A_BATCH, n_rows), N_COLUMNS)
    settings = {"grow_policy": shape, "max_depth": 6, "n_jobs": N_THREADS}
    Booster(n_estimators=2, **settings).fit(X, y := y.astype(bool))
    before, started = memory.resident_bytes(), time.perf_counter()
    dataset = Dataset.from_batches(partial(_batches, X, y, n_rows), n_jobs=N_THREADS)
    binning, peak = time.perf_counter() - started, memory.peak_bytes()
    kept, started = memory.resident_bytes() - before, time.perf_counter()
    Booster(n_estimators=n_rounds, **settings).fit(dataset)
    return Figures(binning, time.perf_counter() - started, kept, max(peak, memory.peak_bytes()))


def measure(job: str, options: Options) -> list[Figures]:
    runs = [
        [memory.in_new_process(_fit, job, options.rows(size), options.rounds(N_ROUNDS)) for size in SIZES]
        for _ in range(options.repeats)
    ]
    return [Figures(*each) for each in np.median(runs, axis=0).tolist()]


def report(results: dict[str, list[Figures]], options: Options) -> Section:
    sizes, (figures,) = [options.rows(size) for size in SIZES], results.values()
    rows = [
        {
            "table": f"{size:,} x {N_COLUMNS}",
            "seconds to read and bin": figure(each.binning),
            "seconds to fit": figure(each.fitting),
            "Dataset, bytes a row": figure(each.kept / size),
            "peak of the process, GB": figure(each.peak / 1e9),
        }
        for size, each in zip(sizes, figures, strict=True)
    ]
    small, large = ((each.binning + each.fitting) / size for size, each in zip(sizes, figures, strict=True))
    peak = figures[1].peak
    summary = (
        f"{sizes[1]:,} rows train with a peak of {peak / 1e9:.2f} GB; target under {PEAK_TARGET / 1e9:g}: "
        f"{verdict(peak < PEAK_TARGET)}. A row takes {large / small:.2f}x the time that it does among {sizes[0]:,}; "
        f"target {TIME_TARGET}x: {verdict(large / small <= TIME_TARGET)}."
    )
    method = (
        f"{N_ROUNDS} trees of depth 6 on boolean labels and batches of {ROWS_A_BATCH:,} float32 rows, each a shifted "
        "copy of one block. Times include making the batches. There is no `cache_dir`, and the peak is the resident "
        f"size with Python and its libraries. Medians of {options.repeats} interleaved runs, each in a new process."
    )
    return Section("A hundred million rows, from batches", summary, [method, table(rows)])
