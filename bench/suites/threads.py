"""Two threads against one, and an estimate for more threads than the machine has."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from bench import tables
from bench.entrants import Task, ours
from bench.options import Options
from bench.page import Section, figure, table, verdict
from bench.schedule import STAGE_SECONDS, THREAD_SECONDS, Schedule, estimate
from bench.timing import race

ROWS = {"100k": 100_000, "1M": 1_000_000}
JOBS = (*ROWS, "estimate")
SHAPES = {"depthwise": None, "symmetric": None, "leafwise": 31}  # and their most leaves
ESTIMATED = (2, 16, 64)
PAIR_TARGET, MANY, MANY_TARGET = 1.8, 16, 12
N_CAUSES = 5


class Estimates(NamedTuple):
    alone: float  # measured
    schedules: list[Schedule]


def _task(n_rows: int, options: Options) -> Task:
    return Task(*tables.synthetic(options.rows(n_rows), 28), options.rounds(100))


def _warm_fit(task: Task, shape: str, n_threads: int) -> Callable[[], object]:
    task = replace(task, max_leaves=SHAPES[shape], n_threads=n_threads)
    ours(shape).fit(replace(task, n_rounds=2))
    return partial(ours(shape).fit, task)


def _seconds(task: Task, shape: str, counts: tuple[int, ...], repeats: int) -> list[float]:
    return [run.seconds for run in race({f"fastgb {n}": _warm_fit(task, shape, n) for n in counts}, repeats).values()]


def measure(job: str, options: Options) -> dict[str, list[float]] | Estimates:
    if job in ROWS:
        task = _task(ROWS[job], options)
        return {shape: _seconds(task, shape, (1, 2), options.repeats) for shape in SHAPES}
    task, schedules = _task(ROWS["1M"], options), []
    for n_threads in ESTIMATED:
        fit = _warm_fit(task, "depthwise", n_threads)
        runs = sorted((estimate(fit, n_threads) for _ in range(options.repeats)), key=lambda run: run.seconds)
        schedules.append(runs[len(runs) // 2])
    return Estimates(*_seconds(task, "depthwise", (1,), options.repeats), schedules)


def _report_pairs(results: dict[str, dict[str, list[float]]], options: Options) -> tuple[str, list[str]]:
    times = {f"{job} x 28, {shape}": pair for job, by_shape in results.items() for shape, pair in by_shape.items()}
    least = min(one / two for one, two in times.values())
    rows = [
        {"fit": name, "one thread, s": figure(one), "two, s": figure(two), "speed-up": f"{one / two:.2f}x"}
        for name, (one, two) in times.items()
    ]
    claim = f"Two threads are at least {least:.2f}x one; target {PAIR_TARGET}x: {verdict(least >= PAIR_TARGET)}."
    method = f"100 trees of depth 6 or of 31 leaves, binning included. Medians of {options.repeats} interleaved runs."
    return claim, [method, table(rows)]


def _report_estimates(estimates: Estimates) -> tuple[str, list[str]]:
    leads = {each.n_threads: estimates.alone / each.seconds for each in estimates.schedules}
    rows = [
        {
            "threads": str(each.n_threads),
            "estimated s": figure(each.seconds),
            "estimated speed-up": f"{leads[each.n_threads]:.1f}x",
            "evenly shared work": f"{each.shared / each.seconds:.0%}",
            "largest serial parts": ", ".join(
                f"{name} {seconds / each.seconds:.0%}" for name, seconds in each.serial.most_common(N_CAUSES)
            ),
        }
        for each in estimates.schedules
    ]
    claim = (
        f"As an estimate and no measurement, {MANY} threads are {leads[MANY]:.1f}x one on 1M x 28; target "
        f"{MANY_TARGET}x: {verdict(leads[MANY] >= MANY_TARGET)}."
    )
    method = (
        f"**An estimate**, for the depthwise fit of 1M x 28, which takes {figure(estimates.alone)} s on one thread. A "
        "fit is laid out for so many threads, and one thread runs and times all its tasks. Each stage's tasks are then "
        f"dealt to whichever thread is free first, at an assumed {STAGE_SECONDS * 1e6:g} µs a stage and "
        f"{THREAD_SECONDS * 1e6:g} µs more for each thread. Python's time stays serial, but NumPy calls made on "
        "threads are taken to run side by side. A kernel's serial part is the time that threads wait for it. Shared "
        "memory bandwidth, merging other threads' partial histograms, traffic between caches and lower clock rates "
        "are left out, so expect less."
    )
    return claim, [method, table(rows)]


def report(results: dict, options: Options) -> Section:
    pairs = {job: result for job, result in results.items() if job in ROWS}
    reports = [_report_pairs(pairs, options)] if pairs else []
    if "estimate" in results:
        reports.append(_report_estimates(results["estimate"]))
    claims, parts = zip(*reports, strict=True)
    return Section("Threads", " ".join(claims), [part for each in parts for part in each])
