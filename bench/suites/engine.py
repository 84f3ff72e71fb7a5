"""Fit and prediction speed beside every peer, with a check that the models are equally good."""

from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

import numpy as np

from bench import tables
from bench.chart import draw_fit_times
from bench.entrants import ENTRANTS, SHAPES, Task
from bench.options import Options
from bench.page import CHART, Section, change, figure, table, verdict
from bench.timing import best_peer, race, race_rules

SYNTHETIC = {"10kx20": (10_000, 20), "100kx28": (100_000, 28), "1Mx28": (1_000_000, 28), "50kx400": (50_000, 400)}
JOBS = (*SYNTHETIC, "airline_3m", "covertype")
JUDGED = JOBS[:5]
MEAN_TARGET, EACH_TARGET, LOSS_TOLERANCE = 2.0, 1.7, 1.01


class Result(NamedTuple):
    title: str
    fit: dict[str, float]  # each by entrant
    predict: dict[str, float]
    loss: dict[str, float]


def _split(job: str, options: Options) -> tables.Split:
    if job in SYNTHETIC:
        n_rows, n_columns = SYNTHETIC[job]
        X, y = tables.synthetic(options.rows(n_rows) * 5 // 4, n_columns)
    else:
        frame, labels = tables.shuffled(job, options, cap=None)
        X, y = tables.as_numbers(frame), (labels == 1).astype(np.float32)
    cut = len(X) * 4 // 5
    return tables.Split(X[:cut], y[:cut], X[cut:], y[cut:])


def _of_shape(by_entrant: dict, shape: str) -> dict:
    return {name: value for name, value in by_entrant.items() if ENTRANTS[name].shape == shape}


def measure(job: str, options: Options) -> Result:
    X, y, X_test, y_test = _split(job, options)
    for entrant in ENTRANTS.values():
        entrant.fit(Task(X[:20_000], y[:20_000], 2)).predict(X_test[:20_000])
    task = Task(X, y, options.rounds(100))
    fits = race({name: partial(entrant.fit, task) for name, entrant in ENTRANTS.items()}, options.repeats)

    predictors = {name: partial(run.result.predict, X_test) for name, run in fits.items()}
    # Scoring comes before timing, as it also warms up the models that prepare themselves on first use.
    losses = {name: tables.class_loss(y_test, predict()) for name, predict in predictors.items()}
    predictions = {}
    for shape in SHAPES:
        predictions |= race(_of_shape(predictors, shape), options.repeats)
    return Result(
        f"{'synthetic' if job in SYNTHETIC else job}, {len(X):,} x {X.shape[1]}",
        {name: run.seconds for name, run in fits.items()},
        {name: run.seconds for name, run in predictions.items()},
        losses,
    )


def _leads(results: dict[str, Result], field: str, shape: str) -> dict[str, float]:
    """The best peer's figure over ours, by job. Any peer is a rival in fitting; otherwise only those of our shape."""
    leads = {}
    for job, result in results.items():
        figures = result.fit if field == "fit" else _of_shape(getattr(result, field), shape)
        if peer := best_peer(figures):
            leads[job] = figures[peer] / figures[f"fastgb {shape}"]
    return leads


def _worse(results: dict[str, Result], shape: str) -> list[str]:
    return [job for job, lead in _leads(results, "loss", shape).items() if not lead * LOSS_TOLERANCE >= 1]


def _time_table(results: dict[str, Result], field: str, unit: str, per_second: int) -> str:
    rows = [
        {unit: name} | {job: figure(getattr(result, field)[name] * per_second) for job, result in results.items()}
        for name in ENTRANTS
    ]
    for shape in SHAPES:
        if leads := _leads(results, field, shape):
            rows.append({unit: f"**speed-up, {shape}**"} | {job: f"**{lead:.2f}x**" for job, lead in leads.items()})
    return table(rows)


def _loss_table(results: dict[str, Result]) -> str:
    rows = []
    for shape in SHAPES:
        for job, result in results.items():
            losses = _of_shape(result.loss, shape)
            ours = losses[f"fastgb {shape}"]
            row = {"test log loss": f"{job}, {shape}", "fastgb": figure(ours, 4)}
            if peer := best_peer(losses):
                mark = " **(worse)**" if job in _worse(results, shape) else ""
                row["best peer of that shape"] = f"{figure(losses[peer], 4)} ({peer})"
                row["difference"] = change(ours / losses[peer]) + mark
            rows.append(row)
    return table(rows)


def _summary(results: dict[str, Result], losses_agree: bool) -> str:
    judged = {job: result for job, result in results.items() if job in JUDGED}
    claims = []
    for field, over, mean_target, each_target, target in (
        ("fit", judged, MEAN_TARGET, EACH_TARGET, f"{MEAN_TARGET:g}x, and {EACH_TARGET}x on each"),
        ("predict", results, 1, 1, "1x on each"),
    ):
        leads = {shape: list(found.values()) for shape in SHAPES if (found := _leads(over, field, shape))}
        if leads:
            met = all(geometric_mean(each) >= mean_target and min(each) >= each_target for each in leads.values())
            figures = ", ".join(
                f"{s} {geometric_mean(each):.2f}x (least {min(each):.2f}x)" for s, each in leads.items()
            )
            scope = f"geometric mean over {len(over)} of the workloads"
            claims.append(f"Speed-up to {field}, {scope}: {figures}; target {target}: {verdict(met)}.")
    if not claims:
        return "No peer is installed, so there is nothing to compare with."
    return " ".join([*claims, f"Test loss at most 1% above the peers': {verdict(losses_agree)}."])


def report(results: dict[str, Result], options: Options) -> Section:
    losses_agree = not any(_worse(results, shape) for shape in SHAPES)
    parts = [
        f"![Fit times of fastgb and its peers]({CHART})",
        "Binary log loss, 100 trees of depth 6, 255 bins, learning rate 0.1, an L2 of 1, every row and column, from "
        "float32 arrays with binning included. The fit speed-up is over the fastest peer of either tree shape. Its "
        f"mean leaves out covertype, which is one class against the rest here. {race_rules(options.repeats)}",
        _time_table(results, "fit", "seconds to fit", 1),
        "Prediction is of the test rows, a quarter as many as the training rows, and its speed-up is over the fastest "
        "peer with the same tree shape. CatBoost and ChimeraBoost grow symmetric trees.",
        _time_table(results, "predict", "ms to predict", 1000),
        _loss_table(results),
    ]
    draw = partial(draw_fit_times, {result.title: result.fit for result in results.values()})
    return Section("Fit and prediction speed", _summary(results, losses_agree), parts, losses_agree, draw)
