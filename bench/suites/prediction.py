"""Prediction of batches from one row to a million, beside every peer that grows the same shape of tree."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bench import tables
from bench.entrants import ENTRANTS, SHAPES, Fitted, Task, ours
from bench.options import Options
from bench.page import NO_PEER, Section, figure, speed_claim, table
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
    batches: tuple[int, ...] = (1, 100, 1_000_000)
    missing: float = 0.0
    by_row: bool = False  # through a library's call for a single row, if it has one


USUAL = {
    "small": Job("depthwise"),
    "small-frame": Job("depthwise", as_frame=True),
    "small-symmetric": Job("symmetric"),
    "wide": Job("depthwise", n_columns=400, n_training=4000, batches=(1, 100, 100_000)),
    "depth12": Job("depthwise", 50, depth=12),
    "depth10-symmetric": Job("symmetric", 50, depth=10),
    "leaves255": Job("leafwise", 50, max_leaves=255),
    "classes7": Job("depthwise", 30, n_classes=7),
    "classes7-symmetric": Job("symmetric", 30, n_classes=7),
    "trees5000": Job("depthwise", 5000, n_columns=12, n_training=2000),
    "trees5000-symmetric": Job("symmetric", 5000, n_columns=12, n_training=2000),
}
MIDDLING = {
    f"{name}-{shape}": Job(shape, **settings)
    for name, settings in {
        "gaps64": {"n_columns": 64, "batches": (6_000,), "missing": 0.2},
        "columns13": {"n_columns": 13, "batches": (20_000, 40_000)},
        "columns230": {"n_columns": 230, "n_training": 10_000, "batches": (20_000, 40_000)},
        "row400": {"n_columns": 400, "n_training": 10_000, "batches": (1,), "by_row": True},
    }.items()
    for shape in SHAPES
}
JOBS = USUAL | MIDDLING
# Each group's jobs, and its targets as a mean and on each.
GROUPS = {"One row, 100 and very many": (USUAL, 2, 1), "Middling batches, and one wide row": (MIDDLING, 2, 1.3)}
SCREENED_ROWS, CONTENDER, SHORTEST_SAMPLE = 10_000, 1.3, 0.05

Seconds = dict[int, dict[str, float]]  # by rows, then by entrant


def _predictor(job: Job, fitted: Fitted) -> Callable[[Any], Any]:
    if job.by_row and fitted.predict_one:
        return lambda X: fitted.predict_one(X[0])
    return fitted.predict


def _predictors(job: Job, X: np.ndarray, y: np.ndarray, options: Options) -> dict:
    n_rounds, peer_shape = options.rounds(job.n_rounds), "symmetric" if job.shape == "symmetric" else "depthwise"
    task = Task(X, y, n_rounds, min(0.1, 50 / n_rounds), job.n_classes, depth=job.depth, max_leaves=job.max_leaves)
    peers = {
        name: each
        for name, each in ENTRANTS.items()  # quantised training makes the same kind of model
        if each.shape == peer_shape and each.can(task) and not is_ours(name) and "quantised" not in name
    }
    return {name: _predictor(job, each.fit(task)) for name, each in ({"fastgb": ours(job.shape)} | peers).items()}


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
    n_training = options.rows(job.n_training)
    batches = [options.rows(each) for each in job.batches]
    X, y = tables.synthetic(n_training + max(batches), job.n_columns)
    if job.missing:
        X[np.random.default_rng(1).random(X.shape) < job.missing] = np.nan
    if job.n_classes > 2:
        y = (X[:, : job.n_classes] + X[:, -job.n_classes :] * y[:, None]).argmax(axis=1)
    if job.as_frame:
        X = pd.DataFrame(X).add_prefix("x")
    predictors, X = _predictors(job, X[:n_training], y[:n_training], options), X[n_training:]
    for predict in predictors.values():
        predict(X[:1])
        predict(X[:100])
    seconds = {}
    for n_rows in batches:
        contenders = _contenders(predictors, _race(predictors, X[: min(n_rows, SCREENED_ROWS)], 1))
        is_long = n_rows * job.n_rounds > 10**9
        seconds[n_rows] = _race(contenders, X[:n_rows], 1 if is_long else options.repeats)
    return seconds


def _describe(job: Job) -> str:
    size = f"{job.max_leaves} leaves" if job.max_leaves else f"depth {job.depth}"
    parts = [f"{job.n_rounds:,} rounds", f"{job.shape} of {size}", f"{job.n_columns} columns"]
    if job.n_classes > 2:
        parts.append(f"{job.n_classes} classes")
    if job.as_frame:
        parts.append("pandas")
    if job.missing:
        parts.append(f"{job.missing:.0%} missing")
    if job.by_row:
        parts.append("by the call for one row")
    return ", ".join(parts)


def _compare(results: dict[str, Seconds]) -> tuple[str, dict[str, float]]:
    """A table, and the speed-up in each of its rows."""
    rows, leads = [], {}
    for name, by_rows in results.items():
        for n_rows, seconds in by_rows.items():
            row = {
                "model": f"`{name}`: {_describe(JOBS[name])}",
                "rows": f"{n_rows:,}",
                "fastgb, ms": figure(1000 * seconds["fastgb"]),
            }
            if peer := best_peer(seconds):
                lead = seconds[peer] / seconds["fastgb"]
                leads[f"{name}, {n_rows:,}"] = lead
                row |= {"fastest peer": peer, "its ms": figure(1000 * seconds[peer]), "speed-up": f"{lead:.2f}x"}
            rows.append(row)
    return table(rows), leads


def report(results: dict[str, Seconds], options: Options) -> Section:
    claims, parts = [], []
    for title, (jobs, mean_target, each_target) in GROUPS.items():
        text, leads = _compare({name: seconds for name, seconds in results.items() if name in jobs})
        parts.append(text)
        if leads:
            claims.append(f"- **{title}:** {speed_claim(leads, mean_target, each_target)}.")
    summary = NO_PEER
    if claims:
        summary = "Speed-up over the fastest peer of the same tree shape:\n\n" + "\n".join(claims)
    method = (
        "Each library predicts probabilities for new float32 rows with its own model, fitted at matched settings on "
        f"synthetic data. All are timed once on up to {SCREENED_ROWS:,} of the rows. Then fastgb and the peers within "
        f"{CONTENDER}x of the fastest run in turn, for the median of {options.repeats} runs; 5,000 trees run once on "
        f"the million rows. A call under {SHORTEST_SAMPLE} s is repeated to fill that time. With several classes a "
        "round is a tree for each class, but one tree with vectors in its leaves for CatBoost and ChimeraBoost. "
        "The call for one row is fastgb's `predict_one` and hessboost's `predict_row`; the others have none for arrays."
    )
    return Section("Batch prediction", summary, [method, *parts])
