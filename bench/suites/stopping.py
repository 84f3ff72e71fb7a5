"""Fits with early stopping on real tables, two of them with many classes."""

from dataclasses import replace
from functools import partial
from statistics import geometric_mean
from typing import NamedTuple

from bench import tables
from bench.entrants import ENTRANTS, SHAPES, Task
from bench.options import Options
from bench.page import Section, change, figure, table
from bench.timing import best_peer, timed

MAX_ROUNDS, PATIENCE = 150, 20
ROWS_AND_RATE = {"covertype": (tables.ROW_CAP, 0.3), "fashion_mnist": (5_000, 0.5), "higgs_7k": (tables.ROW_CAP, 0.1)}
JOBS = tuple(ROWS_AND_RATE)


class Result(NamedTuple):
    title: str
    loss: dict[str, float]  # each by entrant
    rounds: dict[str, int]
    seconds: dict[str, float]


def measure(job: str, options: Options) -> Result:
    cap, learning_rate = ROWS_AND_RATE[job]
    frame, labels = tables.shuffled(job, options, cap)
    X, y, X_test, y_test = next(tables.folds(tables.as_numbers(frame), labels))
    cut, n_classes = len(X) * 9 // 10, int(labels.max()) + 1
    task = Task(X[:cut], y[:cut], options.rounds(MAX_ROUNDS), learning_rate, n_classes, (X[cut:], y[cut:]), PATIENCE)
    result = Result(f"{job}: {cut:,} x {X.shape[1]}, {n_classes} classes, rate {learning_rate}", {}, {}, {})
    for name, entrant in ENTRANTS.items():
        entrant.fit(replace(task, n_rounds=2))
        result.seconds[name], fitted = timed(partial(entrant.fit, task))
        result.loss[name] = tables.class_loss(y_test, fitted.predict(X_test))
        result.rounds[name] = fitted.n_rounds
    return result


def _claim(name: str, results: list[Result]) -> str:
    speed = geometric_mean(each.seconds[best_peer(each.seconds)] / each.seconds[name] for each in results)
    loss = geometric_mean(each.loss[name] / each.loss[best_peer(each.loss)] for each in results)
    return f"{name} has {speed:.2f}x the speed of the fastest peer and {change(loss)} on the loss of the best"


def report(results: dict[str, Result], options: Options) -> Section:
    summary = "No peer is installed, so there is nothing to compare with."
    if len(ENTRANTS) > len(SHAPES):
        claims = "; ".join(_claim(f"fastgb {shape}", list(results.values())) for shape in SHAPES)
        summary = f"As geometric means, with no target: {claims}."
    parts = [
        f"Depth 6, at most {MAX_ROUNDS} rounds, patience {PATIENCE}, one run each after a warm-up. Of at most "
        f"{tables.ROW_CAP:,} shuffled rows, every fifth is a test row, and all entrants stop on the last tenth of the "
        f"rest. fashion_mnist is cut to {ROWS_AND_RATE['fashion_mnist'][0]:,} rows, since the peers are slow on it. "
        "With many classes, CatBoost and ChimeraBoost grow one tree a round and the others one for each class, and "
        "libraries scale the hessian differently, so equal settings do not give equal models. "
        "ChimeraBoost also calibrates its probabilities on the validation rows."
    ]
    for result in results.values():
        rows = [
            {
                result.title: name,
                "test log loss": figure(result.loss[name], 4),
                "rounds kept": str(result.rounds[name]),
                "seconds": figure(result.seconds[name]),
            }
            for name in result.loss
        ]
        parts.append(table(rows))
    return Section("Early stopping on real tables", summary, parts)
