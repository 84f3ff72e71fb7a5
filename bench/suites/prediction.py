"""Prediction of 1, 100 and a million rows, beside every peer that grows the same shape of tree."""

from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np
import pandas as pd

from bench import tables
from bench.entrants import ENTRANTS, Task, ours
from bench.options import Options
from bench.page import Section, figure, table, verdict
from bench.timing import best_peer, is_ours, timed


class Job(NamedTuple):
    shape: str
    n_rounds: int = 100
    depth: int = 6
    max_leaves: int | None = None
    n_classes: int = 2
    n_columns: int = 28
    n_training: int = 20_000
    as_frame: bool = False
    most_rows: int = 1_000_000


JOBS = {
    "small": Job("depthwise"),
    "small-frame": Job("depthwise", as_frame=True),
    "small-symmetric": Job("symmetric"),
    "wide": Job("depthwise", n_columns=400, n_training=4000, most_rows=100_000),
    "depth12": Job("depthwise", 50, depth=12),
    "depth10-symmetric": Job("symmetric", 50, depth=10),
    "leaves255": Job("leafwise", 50, max_leaves=255),
    "classes7": Job("depthwise", 30, n_classes=7),
    "classes7-symmetric": Job("symmetric", 30, n_classes=7),
    "trees5000": Job("depthwise", 5000, n_columns=12, n_training=2000),
    "trees5000-symmetric": Job("symmetric", 5000, n_columns=12, n_training=2000),
}
MEAN_TARGET, EACH_TARGET = 2, 1
SCREENED_ROWS, CONTENDER, SHORTEST_SAMPLE = 10_000, 1.3, 0.05

Seconds = dict[int, dict[str, float]]  # by rows, then by entrant


def _predictors(job: Job, X: np.ndarray, y: np.ndarray, options: Options) -> dict:
    n_rounds, peer_shape = options.rounds(job.n_rounds), "symmetric" if job.shape == "symmetric" else "depthwise"
    task = Task(X, y, n_rounds, min(0.1, 50 / n_rounds), job.n_classes, depth=job.depth, max_leaves=job.max_leaves)
    peers = {
        name: each
        for name, each in ENTRANTS.items()  # quantised training makes the same kind of model
        if each.shape == peer_shape and each.can(task) and not is_ours(name) and "quantised" not in name
    }
    return {name: each.fit(task).predict for name, each in ({"fastgb": ours(job.shape)} | peers).items()}


def _race(predictors: dict, X: np.ndarray, repeats: int) -> dict[str, float]:
    samples = [
        {name: timed(partial(predict, X), SHORTEST_SAMPLE).seconds for name, predict in predictors.items()}
        for _ in range(repeats)
    ]
    return pd.DataFrame(samples).median().to_dict()


def _contenders(predictors: dict, seconds: dict[str, float]) -> dict:
    limit = CONTENDER * seconds[best_peer(seconds) or "fastgb"]
    return {name: predictors[name] for name in seconds if is_ours(name) or seconds[name] <= limit}


def measure(name: str, options: Options) -> Seconds:
    job = JOBS[name]
    n_training, most_rows = options.rows(job.n_training), options.rows(job.most_rows)
    X, y = tables.synthetic(n_training + most_rows, job.n_columns)
    if job.n_classes > 2:
        y = (X[:, : job.n_classes] + X[:, -job.n_classes :] * y[:, None]).argmax(axis=1)
    if job.as_frame:
        X = pd.DataFrame(X).add_prefix("x")
    predictors, X = _predictors(job, X[:n_training], y[:n_training], options), X[n_training:]
    for predict in predictors.values():
        predict(X[:1])
        predict(X[:100])
    seconds = {}
    for n_rows in (1, 100, most_rows):
        contenders = _contenders(predictors, _race(predictors, X[: min(n_rows, SCREENED_ROWS)], 1))
        is_long = n_rows * job.n_rounds > 10**9
        seconds[n_rows] = _race(contenders, X[:n_rows], 1 if is_long else options.repeats)
    return seconds


def _describe(job: Job) -> str:
    size = f"{job.max_leaves} leaves" if job.max_leaves else f"depth {job.depth}"
    notes = [f"{job.n_classes} classes"] * (job.n_classes > 2) + ["pandas"] * job.as_frame
    return ", ".join([f"{job.n_rounds:,} rounds", f"{job.shape} of {size}", f"{job.n_columns} columns", *notes])


def report(results: dict[str, Seconds], options: Options) -> Section:
    rows, leads = [], []
    for name, by_rows in results.items():
        for n_rows, seconds in by_rows.items():
            row = {
                "model": _describe(JOBS[name]),
                "rows": f"{n_rows:,}",
                "fastgb, ms": figure(1000 * seconds["fastgb"]),
            }
            if peer := best_peer(seconds):
                leads.append(seconds[peer] / seconds["fastgb"])
                row |= {"fastest peer": peer, "its ms": figure(1000 * seconds[peer]), "speed-up": f"{leads[-1]:.2f}x"}
            rows.append(row)
    summary = "No peer is installed, so there is nothing to compare with."
    if leads:
        mean, least = geometric_mean(leads), min(leads)
        summary = (
            f"Speed-up over the fastest peer of the same tree shape: {mean:.2f}x as a geometric mean (target "
            f"{MEAN_TARGET}x: {verdict(mean >= MEAN_TARGET)}) and {least:.2f}x at least (target {EACH_TARGET}x: "
            f"{verdict(least >= EACH_TARGET)})."
        )
    method = (
        "Each library predicts probabilities for new float32 rows with its own model, fitted at matched settings on "
        f"synthetic data. All are timed once on up to {SCREENED_ROWS:,} of the rows. Then fastgb and the peers within "
        f"{CONTENDER}x of the fastest run in turn, for the median of {options.repeats} runs; 5,000 trees run once on "
        f"the million rows. A call under {SHORTEST_SAMPLE} s is repeated to fill that time. With several classes a "
        "round is a tree for each class, but one tree with vectors in its leaves for CatBoost and ChimeraBoost."
    )
    return Section("Batch prediction", summary, [method, table(rows)])
