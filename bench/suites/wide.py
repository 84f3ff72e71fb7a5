"""Fitting of every ordinary kind, each beside its fastest peer. `bench.wide` says how to run one job from a script."""

import os
from statistics import geometric_mean
from typing import NamedTuple
from unittest import mock

from llvmlite.binding import get_host_cpu_features

from bench import memory, tables
from bench.case import EXACT
from bench.equal_loss import Contest, Outcome, misses, rules
from bench.options import Options
from bench.page import NO_PEER, Section, speed_claim, table
from bench.wide import jobs
from bench.wide.screening import forecast_peers

JOBS = tuple(jobs.JOBS)
MEAN_TARGET, EACH_TARGET = 4, 2
WITHOUT_AVX512 = {"NUMBA_CPU_NAME": "x86-64-v3", "NUMBA_CPU_FEATURES": ""}


class Result(NamedTuple):
    title: str
    outcome: Outcome | None  # None without a peer
    exact: Outcome | None  # with `split_search="exact"`


def _measure(name: str, options: Options) -> Result:
    job = jobs.JOBS[name]
    case = jobs.load(name, options)
    failures: list[str] = []
    forecasts = forecast_peers(case, failures)
    contest = Contest(case.sides, case.task.n_rounds, options.repeats)
    outcome = contest.judge(job.shape, forecasts=forecasts)
    exact = contest.judge(job.shape, EXACT, forecasts)
    if outcome:
        outcome.notes.extend(failures)
    n_rows, n_columns = case.task.X.shape
    parts = f"{n_rows:,} x {n_columns:,}", f"{case.task.n_rounds} rounds", job.title
    return Result(", ".join(filter(None, parts)), outcome, exact)


def measure(job: str, options: Options) -> Result | None:
    if job != "avx2":
        return _measure(job, options)
    if not get_host_cpu_features().get("avx512f"):
        return None
    with mock.patch.dict(os.environ, WITHOUT_AVX512):
        return memory.in_new_process(_measure, job, options)


def _row(job: str, result: Result) -> dict[str, str]:
    cells = result.outcome.cells()
    notes = cells.pop("notes")
    exact = f"{result.exact.lead:.2f}x" + (" (a miss)" if result.exact.pair.is_miss else "")
    return {"job": f"`{job}`: {result.title}"} | cells | {"exact": exact, "notes": notes}


def _claim(scope: str, results: dict[str, Result]) -> str:
    leads = {job: result.outcome.lead for job, result in results.items()}
    exact = [result.exact.lead for result in results.values()]
    return (
        f'- **{scope}:** {speed_claim(leads, MEAN_TARGET, EACH_TARGET)}. With `split_search="exact"`: '
        f"{geometric_mean(exact):.2f}x, and {min(exact):.2f}x at least."
    )


def _summary(results: dict[str, Result]) -> str:
    if not results:
        return NO_PEER
    claims = [_claim("All jobs", results)]
    if real := {job: result for job, result in results.items() if tables.is_real(job)}:
        claims.append(_claim("Real tables", real))
    missed = misses({job: result.outcome for job, result in results.items()})
    return "\n\n".join(["Speed-up over the fastest peer at equal loss:", "\n".join(claims), missed])


def report(results: dict[str, Result | None], options: Options) -> Section:
    compared = {job: result for job, result in results.items() if result and result.outcome}
    method = (
        "Unless a job says otherwise: binary log loss, depthwise trees of depth 6, 255 bins, learning rate 0.1, an L2 "
        "of 1, and `Booster` on float32 arrays with binning included and categories as numeric codes. A job that is "
        "not named after a real table is synthetic. Each peer that can do a job, in each of its modes, is screened by "
        "two short fits, on a part of a large table, and that forecast decides which are too slow to run in full. "
        f'{rules(options.repeats)} The column "exact" is the speed-up with `split_search="exact"`, by the same rule.'
    )
    parts = [method, table([_row(job, result) for job, result in compared.items()])] if compared else []
    if "avx2" in results and results["avx2"] is None:
        parts.append("This processor has no AVX-512, so every job ran without it, and its effect was not measured.")
    return Section("Fitting of every kind", _summary(compared), parts)
