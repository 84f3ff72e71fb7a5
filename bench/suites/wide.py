"""Fitting of every ordinary kind, each beside its fastest peer. `bench.wide` says how to run one job from a script."""

import os
import sys
from statistics import geometric_mean
from typing import NamedTuple
from unittest import mock

from llvmlite.binding import get_host_cpu_features

from bench import memory
from bench.options import Options
from bench.page import Section, change, figure, table, verdict
from bench.timing import CONTENDER
from bench.wide import jobs
from bench.wide.contest import PATIENCE, REPEAT_SECONDS, TOLERANCE, Contest, hold

JOBS = tuple(jobs.JOBS)
MEAN_TARGET, EACH_TARGET = 3.0, 2.0
WITHOUT_AVX512 = {"NUMBA_CPU_NAME": "x86-64-v3", "NUMBA_CPU_FEATURES": ""}


class Result(NamedTuple):
    title: str
    contest: Contest


def _measure(job: str, options: Options) -> Result:
    case = jobs.load(job, options)
    contest, (n_rows, n_columns) = hold(case, options.repeats), case.task.X.shape
    for name, run in ({jobs.OURS: contest.ours} | contest.peers).items():
        lead = run.seconds / contest.ours.seconds
        mark = "  <- rival" if name == contest.rival else ""
        print(f"  {name:24}{run.seconds:9.4f} s{lead:7.2f}x  loss {run.loss:.5f}{mark}", file=sys.stderr, flush=True)
    parts = f"{n_rows:,} x {n_columns:,}", f"{case.task.n_rounds} rounds", jobs.JOBS[job].title
    return Result(", ".join(filter(None, parts)), contest)


def measure(job: str, options: Options) -> Result | None:
    if job != "avx2":
        return _measure(job, options)
    if not get_host_cpu_features().get("avx512f"):
        return None
    with mock.patch.dict(os.environ, WITHOUT_AVX512):
        return memory.in_new_process(_measure, job, options)


def _lead(contest: Contest, peer: str) -> float:
    return contest.peers[peer].seconds / contest.ours.seconds


def _is_worse(contest: Contest) -> bool:
    alike = contest.fastest_alike
    return alike is not None and not contest.ours.loss <= TOLERANCE * contest.peers[alike].loss


def _row(job: str, result: Result) -> dict[str, str]:
    contest = result.contest
    row = {"job": f"`{job}`: {result.title}", "fastgb, s": figure(contest.ours.seconds)}
    if not (rival := contest.rival):
        return row
    notes = [f"{name} raised an error" for name in contest.failed]
    if not contest.fastest_equal:
        notes.append("no peer reaches our loss")
    if (fastest := contest.fastest) != rival:
        gap = change(contest.peers[fastest].loss / contest.ours.loss)
        notes.append(f"{_lead(contest, fastest):.2f}x {fastest}, whose loss is {gap}")
    if _is_worse(contest):
        gap = change(contest.ours.loss / contest.peers[contest.fastest_alike].loss)
        notes.append(f"**our loss is {gap} on {contest.fastest_alike}**")
    return row | {
        "fastest peer": rival,
        "peer, s": figure(contest.peers[rival].seconds),
        "speed-up": f"{_lead(contest, rival):.2f}x",
        "our loss": change(contest.ours.loss / contest.peers[rival].loss),
        "notes": "; ".join(notes),
    }


def _summary(contests: dict[str, Contest]) -> str:
    leads = {job: _lead(contest, contest.rival) for job, contest in contests.items() if contest.rival}
    if not leads:
        return "There is nothing to compare."
    mean, worst = geometric_mean(leads.values()), min(leads, key=leads.__getitem__)
    n_under = sum(lead < EACH_TARGET for lead in leads.values())
    worse = ", ".join(f"`{job}`" for job, contest in contests.items() if _is_worse(contest))
    return (
        f"Speed-up over the fastest peer, as a geometric mean of {len(leads)} jobs: {mean:.2f}x; target "
        f"{MEAN_TARGET:g}x: {verdict(mean >= MEAN_TARGET)}. The least is {leads[worst]:.2f}x, on `{worst}`, and "
        f"{n_under} are under the target of {EACH_TARGET:g}x on each: {verdict(not n_under)}. Our test loss is over "
        f"{TOLERANCE - 1:.0%} above that of the fastest peer with the same tree shape on {worse or 'no job'}."
    )


def report(results: dict[str, Result | None], options: Options) -> Section:
    measured = {job: result for job, result in results.items() if result}
    method = (
        "Unless a job says otherwise: binary log loss, depthwise trees of depth 6, 255 bins, learning rate 0.1, an L2 "
        "of 1, and `Booster` on float32 arrays with binning included. Each peer that can do a job, in each of its "
        "modes, is screened by two short fits, on a part of a large table. They then run in full, fastest first, "
        f"until the next is forecast at {CONTENDER}x the time of one at equal loss, which is a test loss at most "
        f"{TOLERANCE - 1:.0%} above ours. If none within {PATIENCE}x of the fastest with our tree shape has that, the "
        "speed-up is over that one. The notes give any faster peer at a worse loss. Times are medians of up to "
        f"{options.repeats} interleaved runs, with no new run once an entrant has had "
        f"{REPEAT_SECONDS * options.repeats:g} s."
    )
    parts = [method, table([_row(job, result) for job, result in measured.items()])] if measured else []
    if "avx2" in results.keys() - measured.keys():
        parts.append("This processor has no AVX-512, so every job ran without it, and its effect was not measured.")
    return Section("Fitting of every kind", _summary({job: each.contest for job, each in measured.items()}), parts)
