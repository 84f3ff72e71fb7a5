"""Fit and prediction speed beside every peer, with a check that the models are equally good."""

from functools import partial
from typing import NamedTuple

import numpy as np

from bench import tables
from bench.case import Case
from bench.chart import draw_fit_times
from bench.entrants import ENTRANTS, SHAPES, Task
from bench.equal_loss import Contest, Outcome, misses, rules
from bench.options import Options
from bench.page import NO_PEER, Section, figure, speed_claim, table
from bench.timing import best_peer, race, race_rules

SYNTHETIC = {"10kx20": (10_000, 20), "100kx28": (100_000, 28), "1Mx28": (1_000_000, 28), "50kx400": (50_000, 400)}
JOBS = (*SYNTHETIC, "airline_3m", "covertype")
MEAN_TARGET, EACH_TARGET = 2.0, 1.7
CHART = "benchmarks.png"


class Result(NamedTuple):
    title: str
    fit: dict[str, float]  # each by entrant
    predict: dict[str, float]
    loss: dict[str, float]
    outcomes: dict[str, Outcome]  # by our tree shape; none without a peer


def _split(job: str, options: Options) -> tables.Split:
    if job in SYNTHETIC:
        n_rows, n_columns = SYNTHETIC[job]
        X, y = tables.synthetic(options.rows(n_rows) * 5 // 4, n_columns)
    else:
        frame, labels = tables.shuffled(job, options, cap=None)
        X, y = tables.as_numbers(frame), (labels == 1).astype(np.float32)
    X = tables.read_only(X)
    cut = len(X) * 4 // 5
    return tables.Split(X[:cut], y[:cut], X[cut:], y[cut:])


def _of_shape(by_entrant: dict, shape: str) -> dict:
    return {name: value for name, value in by_entrant.items() if ENTRANTS[name].shape == shape}


def measure(job: str, options: Options) -> Result:
    X, y, X_test, y_test = _split(job, options)
    case = Case(Task(X, y, options.rounds(100)), X_test, y_test)
    contest = Contest(case.sides, case.task.n_rounds, options.repeats)
    runs = {name: contest.run(name) for name in ENTRANTS}
    outcomes = {shape: outcome for shape in SHAPES if (outcome := contest.judge(shape))}

    predictors = {name: partial(contest.results[name].predict, X_test) for name in ENTRANTS}
    for predict in predictors.values():
        predict()  # some models prepare themselves on first use
    predictions = {}
    for shape in SHAPES:
        predictions |= race(_of_shape(predictors, shape), options.repeats)
    return Result(
        f"{'synthetic' if job in SYNTHETIC else job}, {len(X):,} x {X.shape[1]}",
        {name: run.seconds for name, run in runs.items()},
        {name: run.seconds for name, run in predictions.items()},
        {name: run.loss for name, run in runs.items()},
        outcomes,
    )


def _prediction_leads(results: dict[str, Result], shape: str) -> dict[str, float]:
    """The speed-up over the fastest peer of our shape, by job."""
    leads = {}
    for job, result in results.items():
        seconds = _of_shape(result.predict, shape)
        if peer := best_peer(seconds):
            leads[job] = seconds[peer] / seconds[f"fastgb {shape}"]
    return leads


def _rows(results: dict[str, Result], field: str, heading: str, factor: int = 1, digits: int = 3) -> list[dict]:
    return [
        {heading: name} | {job: figure(getattr(each, field)[name] * factor, digits) for job, each in results.items()}
        for name in ENTRANTS
    ]


def _prediction_table(results: dict[str, Result]) -> str:
    heading = "ms to predict"
    rows = _rows(results, "predict", heading, 1000)
    for shape in SHAPES:
        if leads := _prediction_leads(results, shape):
            rows.append({heading: f"**speed-up, {shape}**"} | {job: f"**{lead:.2f}x**" for job, lead in leads.items()})
    return table(rows)


def _summary(results: dict[str, Result], outcomes: dict[str, Outcome]) -> str:
    if not outcomes:
        return NO_PEER
    claims = []
    for shape in SHAPES:
        leads = {job: result.outcomes[shape].lead for job, result in results.items()}
        claims.append(f"- **Fitting, {shape}:** {speed_claim(leads, MEAN_TARGET, EACH_TARGET)}.")
        if leads := _prediction_leads(results, shape):
            claims.append(f"- **Predicting, {shape}:** {speed_claim(leads, 1, 1)}.")
    return "\n\n".join(["Speed-up over the fastest peer:", "\n".join(claims), misses(outcomes)])


def report(results: dict[str, Result], options: Options) -> Section:
    outcomes = {f"{job}, {shape}": each for job, result in results.items() for shape, each in result.outcomes.items()}
    parts = [
        f"![Fit times of fastgb and its peers]({CHART})",
        "Binary log loss, 100 trees of depth 6, 255 bins, learning rate 0.1, an L2 of 1, every row and column, from "
        f"float32 arrays with binning included. covertype is one class against the rest. {rules(options.repeats)}",
        table(_rows(results, "fit", "seconds to fit")),
        table(_rows(results, "loss", "test log loss", digits=4)),
        table([{"at equal loss": name} | outcome.cells() for name, outcome in outcomes.items()]),
        "Prediction is of the test rows, a quarter as many as the training rows, and its speed-up is over the fastest "
        f"peer with the same tree shape. CatBoost and ChimeraBoost grow symmetric trees. {race_rules(options.repeats)}",
        _prediction_table(results),
    ]
    seconds = {result.title: result.fit for result in results.values()}
    leads = {
        result.title: {f"fastgb {shape}": outcome.lead for shape, outcome in result.outcomes.items()}
        for result in results.values()
    }
    charts = {CHART: partial(draw_fit_times, seconds, leads)}
    return Section("Fit and prediction speed", _summary(results, outcomes), parts, charts=charts)
