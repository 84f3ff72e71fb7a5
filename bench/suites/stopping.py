"""Fits with early stopping on real tables, two of them with many classes."""

from statistics import geometric_mean
from typing import NamedTuple

from bench import tables
from bench.case import Case
from bench.entrants import SHAPES, Task
from bench.equal_loss import Contest, Outcome, Run, misses, rules
from bench.options import Options
from bench.page import NO_PEER, Section, figure, table

MAX_ROUNDS, PATIENCE = 150, 20
ROWS_AND_RATE = {"covertype": (tables.ROW_CAP, 0.3), "fashion_mnist": (5_000, 0.5), "higgs_7k": (tables.ROW_CAP, 0.1)}
JOBS = tuple(ROWS_AND_RATE)


class Result(NamedTuple):
    title: str
    runs: dict[str, Run]  # by entrant
    rounds_kept: dict[str, int]
    outcomes: dict[str, Outcome]  # by our tree shape; none without a peer


def measure(job: str, options: Options) -> Result:
    cap, learning_rate = ROWS_AND_RATE[job]
    frame, labels = tables.shuffled(job, options, cap)
    X, y, X_test, y_test = next(tables.folds(tables.as_numbers(frame), labels))
    X = tables.read_only(X)
    cut, n_classes = len(X) * 9 // 10, int(labels.max()) + 1
    task = Task(X[:cut], y[:cut], options.rounds(MAX_ROUNDS), learning_rate, n_classes, (X[cut:], y[cut:]), PATIENCE)
    sides = Case(task, X_test, y_test).sides
    contest = Contest(sides, task.n_rounds, options.repeats)
    outcomes = {shape: outcome for shape in SHAPES if (outcome := contest.judge(shape))}
    return Result(
        f"{job}: {cut:,} x {X.shape[1]}, {n_classes} classes, rate {learning_rate}",
        dict(sorted(contest.runs.items())),
        {name: fitted.n_rounds for name, fitted in contest.results.items()},
        outcomes,
    )


def _entrants_table(result: Result) -> str:
    rows = [
        {
            result.title: name,
            "test log loss": figure(run.loss, 4),
            "rounds kept": str(result.rounds_kept[name]),
            "seconds": figure(run.seconds),
        }
        for name, run in result.runs.items()
    ]
    return table(rows)


def report(results: dict[str, Result], options: Options) -> Section:
    outcomes = {f"{job}, {shape}": each for job, result in results.items() for shape, each in result.outcomes.items()}
    summary = NO_PEER
    if outcomes:
        claims = ", ".join(
            f"{shape} {geometric_mean(result.outcomes[shape].lead for result in results.values()):.2f}x"
            for shape in SHAPES
        )
        summary = f"Speed-up over the fastest peer, as geometric means with no target: {claims}. {misses(outcomes)}"
    method = (
        f"Depth 6, at most {MAX_ROUNDS} rounds and patience {PATIENCE}. Of at most {tables.ROW_CAP:,} shuffled rows, "
        "every fifth is a test row, and all entrants stop on the last tenth of the rest. fashion_mnist is cut to "
        f"{ROWS_AND_RATE['fashion_mnist'][0]:,} rows, since the peers are slow on it. With many classes, CatBoost, "
        "ChimeraBoost and the modes with vector leaves grow one tree a round, and the others one for each class. "
        f"ChimeraBoost also calibrates its probabilities on the validation rows. {rules(options.repeats)} A side that "
        "is behind gets a higher limit on its rounds, and still stops early."
    )
    comparison = table([{"at equal loss": name} | outcome.cells() for name, outcome in outcomes.items()])
    parts = [method, comparison, *map(_entrants_table, results.values())]
    return Section("Early stopping on real tables", summary, parts)
