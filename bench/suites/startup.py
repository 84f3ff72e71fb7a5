"""The wait from `import fastgb` to the first prediction, in a new process."""

import os
import subprocess
import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import fastgb
from bench.options import N_THREADS, Options
from bench.page import Section, figure, table, verdict

TARGETS = {"empty_cache": 12, "full_cache": 2}
JOBS = tuple(TARGETS)
SCRIPT = f"""
import time

start = time.perf_counter()
import fastgb
import numpy

X = numpy.random.default_rng(0).standard_normal((10_000, 20))
fastgb.Booster(n_estimators=100, n_jobs={N_THREADS}).fit(X, X[:, 0] * X[:, 1] > 0).predict(X)
print(time.perf_counter() - start)
"""


def _start(cache: str) -> float:
    child = subprocess.run(
        [sys.executable, "-c", SCRIPT],
        cwd=Path(fastgb.__file__).parent.parent,  # so that it imports the same fastgb
        env=os.environ | {"NUMBA_CACHE_DIR": cache},
        stdout=subprocess.PIPE,
        check=True,
    )
    if not os.listdir(cache):
        raise RuntimeError("fastgb wrote nothing to NUMBA_CACHE_DIR, so the state of its cache is unknown.")
    return float(child.stdout)


def measure(job: str, options: Options) -> float:
    samples = []
    with TemporaryDirectory() as cache:
        if job == "full_cache":
            _start(cache)
        for _ in range(options.repeats):
            with TemporaryDirectory() as empty:
                samples.append(_start(cache if job == "full_cache" else empty))
    return median(samples)


def report(results: dict[str, float], options: Options) -> Section:
    claims, rows = [], []
    for job, seconds in results.items():
        name, target = job.replace("_", " ").capitalize(), TARGETS[job]
        claims.append(f"{name}: {figure(seconds)} s; target {target} s: {verdict(seconds <= target)}.")
        rows.append({"compiled kernels": name, "seconds": figure(seconds), "target": str(target)})
    method = (
        "A new process imports fastgb, fits 100 trees to 10,000 x 20 and predicts those rows, with `NUMBA_CACHE_DIR` "
        f"set to an empty folder or to one that an earlier process filled. Medians of {options.repeats} runs."
    )
    return Section("Start-up", " ".join(claims), [method, table(rows)])
