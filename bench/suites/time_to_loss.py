"""The time to a given test loss on real tables, when each library picks its settings from the same menu."""

import sys
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bench import menu, tables
from bench.case import curve_of
from bench.chart import Curves, draw_curves
from bench.entrants import Entrant, Task, ours_for, peers_for
from bench.equal_loss import TOLERANCE, noting_failure
from bench.menu import Attempt, Choice, Problem
from bench.options import Options
from bench.page import Section, figure, speed_claim, table
from bench.timing import best_peer, race, race_rules, timed

# Every table of 20,000 rows or more.
JOBS = (
    "adult",
    "airline_3m",
    "amazon_access",
    "bank_marketing",
    "california_housing",
    "connect4",
    "covertype",
    "diabetes130",
    "fashion_mnist",
    "fremtpl2",
    "house_16h",
    "kdd99",
    "kick",
    "letter",
    "nyc_flights",
)
MEAN_TARGET, EACH_TARGET = 4, 2
FEWEST_ROWS, MOST_CELLS = 2_500, 10_000_000  # a cell counts once for each of several classes
RATE, CLASSES_RATE = 0.1, 0.3
LEVEL_ROUNDS, LEVEL_TREES, PATIENCE = 500, 2_500, 20
LEVEL_ITEMS = ("31 leaves", "255 bins", "all rows")
LEVEL = "the level's LightGBM"
SEARCH_SHARE = 0.5  # of the time of the level's fit, for each setting that a library tries
N_POINTS = 12
CHART = "time-to-loss.png"


class Result(NamedTuple):
    title: str
    level_rounds: int
    choices: dict[str, Choice]  # each by library
    rounds: dict[str, int]  # of those that reach the level
    seconds: dict[str, float]
    curves: Curves
    notes: list[str]

    @property
    def lead(self) -> float:
        """A miss is never a win."""
        return self.seconds[best_peer(self.seconds)] / self.seconds["fastgb"] if "fastgb" in self.seconds else 1.0


def _trees_a_round(n_classes: int) -> int:
    return n_classes if n_classes > 2 else 1


def _rows(job: str, options: Options) -> tuple[pd.DataFrame, np.ndarray, int]:
    """The shuffled rows that are used, and the number of classes, which is 2 for a table without any."""
    frame, y = tables.shuffled(job, options)
    n_classes = len(np.unique(y)) if job in tables.CLASSIFICATION else 2
    n_rows = max(options.rows(MOST_CELLS // (frame.shape[1] * _trees_a_round(n_classes))), options.rows(FEWEST_ROWS))
    frame, y = frame[:n_rows], y[:n_rows]
    if job in tables.CLASSIFICATION:
        # A class that the training rows lack cannot be predicted.
        classes = np.unique(y[: len(y) * 3 // 5])
        is_known = np.isin(y, classes)
        frame, y, n_classes = frame[is_known], np.searchsorted(classes, y[is_known]), len(classes)
    return frame, y.astype(np.float32), n_classes


def _problems(job: str, options: Options) -> tuple[dict[str, Problem], dict[str, Problem]]:
    """With validation rows and with test rows, each by the form of the table. Their levels are not yet known."""
    frame, y, n_classes = _rows(job, options)
    forms: dict[str, tuple[Any, list[str] | None]] = {"numbers": (tables.read_only(tables.as_numbers(frame)), None)}
    if categorical := tables.categorical_columns(frame):
        forms["categories"] = tables.as_text(frame, "category"), categorical
    first, second = len(y) * 3 // 5, len(y) * 4 // 5
    rate = CLASSES_RATE if n_classes > 2 else RATE
    validation, test = {}, {}
    for form, (X, categorical) in forms.items():
        task = Task(X[:first], y[:first], 1, rate, n_classes, loss=tables.own_loss_name(job), categorical=categorical)
        validation[form] = Problem(task, X[first:second], y[first:second], np.nan)
        test[form] = Problem(task, X[second:], y[second:], np.nan)
    return validation, test


def _libraries(task: Task) -> dict[str, dict[str, Entrant]]:
    """Each library's modes, by their names, which begin with that of the library."""
    libraries: dict[str, dict[str, Entrant]] = {}
    ours = {f"fastgb {shape}": entrant for shape, entrant in ours_for(task).items()}
    for name, entrant in (ours | peers_for(task)).items():
        libraries.setdefault(name.split()[0], {})[name] = entrant
    return libraries


def _stopped_fit(lightgbm: Entrant, choice: Choice, problem: Problem, options: Options) -> tuple[float, Any]:
    task = replace(choice.task(problem), validation=(problem.X, problem.y), patience=PATIENCE)
    lightgbm.fit(task)  # one round, to warm up
    n_rounds = min(LEVEL_ROUNDS, LEVEL_TREES // _trees_a_round(task.n_classes))
    return timed(partial(lightgbm.fit, replace(task, n_rounds=options.rounds(n_rounds))))


def _at_level(problems: dict[str, Problem], form: str, fitted: Any) -> dict[str, Problem]:
    """With the loss of `fitted`, which takes the table in that form, as their level."""
    task, X, y, _ = problems[form]
    level = curve_of(fitted, task.loss, X, y).at(fitted.n_rounds)
    return {name: problem._replace(level=level) for name, problem in problems.items()}


def _on_test_rows(
    choice: Choice, setter: Choice, modes: dict[str, Entrant], test: dict[str, Problem], limit: float
) -> Attempt:
    """Picks that just pass on the validation rows may just fail here. Then the level's own settings stand in."""
    picked = menu.attempt(modes[choice.mode], choice, test[choice.form], limit)
    fallback = menu.in_able_mode(setter, modes, test)
    if picked.needed or fallback in (None, choice):
        return picked
    other = menu.attempt(modes[fallback.mode], fallback, test[fallback.form], limit)
    return other if other.needed else picked


def _points(attempt: Attempt, seconds: float | None) -> tuple[np.ndarray, np.ndarray]:
    """A curve's times and losses. `seconds` is the more careful timing of the fit that reaches the level."""
    rounds = np.geomspace(1, attempt.curve.n_rounds, N_POINTS).round().astype(int)
    rounds = np.union1d(rounds, attempt.needed or 1)
    factor = seconds / attempt.seconds if seconds else 1
    times = factor * attempt.seconds_at(rounds)
    return times, np.array([attempt.curve.at(int(n_rounds)) for n_rounds in rounds])


def measure(job: str, options: Options) -> Result | None:
    if not find_spec("lightgbm"):
        return None
    validation, test = _problems(job, options)
    task = validation["numbers"].task
    libraries = _libraries(task)
    lightgbm = libraries["LightGBM"]["LightGBM"]
    setter = Choice("LightGBM", list(validation)[-1], LEVEL_ITEMS)
    limit, stopped = _stopped_fit(lightgbm, setter, validation[setter.form], options)
    validation = _at_level(validation, setter.form, stopped)
    test = _at_level(test, setter.form, stopped)

    attempts = {}
    notes: list[str] = []
    for library, modes in libraries.items():
        if choice := menu.pick(modes, validation, SEARCH_SHARE * limit, notes):
            print(f"  {library:14}{_describe(choice)}", file=sys.stderr, flush=True)
            with noting_failure(library, notes):
                attempts[library] = _on_test_rows(choice, setter, modes, test, limit)
    choices = {library: each.choice for library, each in attempts.items()}
    entrants = {library: libraries[library][choice.mode] for library, choice in choices.items()}
    rounds = {library: each.needed for library, each in attempts.items() if each.needed}

    # The fit that set the level competes too, so that a peer always reaches it.
    _, X, y, level = test[setter.form]
    choices[LEVEL] = setter
    entrants[LEVEL] = lightgbm
    rounds[LEVEL] = curve_of(stopped, task.loss, X, y).rounds_to(level)

    tasks = {name: replace(choices[name].task(test[choices[name].form]), n_rounds=n) for name, n in rounds.items()}
    runs = race({name: partial(entrants[name].fit, each) for name, each in tasks.items()}, options.repeats)
    seconds = {name: run.seconds for name, run in runs.items()}
    points = {library: _points(each, seconds.get(library)) for library, each in attempts.items()}
    title = f"{len(task.y):,} x {task.X.shape[1]}" + (f", {task.n_classes} classes" if task.n_classes > 2 else "")
    return Result(title, stopped.n_rounds, choices, rounds, seconds, Curves(level, points), list(dict.fromkeys(notes)))


def _describe(choice: Choice) -> str:
    return ", ".join([choice.mode, choice.form, *choice.items])


def _times_row(job: str, result: Result) -> dict[str, str]:
    row = {"seconds to the level": f"`{job}`: {result.title}", "level": figure(result.curves.level, 4)}
    row["its rounds"] = str(result.level_rounds)
    for name in result.choices:
        row[name] = figure(result.seconds[name]) if name in result.seconds else "-"
    row["speed-up"] = f"{result.lead:.2f}x" if "fastgb" in result.seconds else "**a miss**"
    return row


def _picks_row(job: str, result: Result) -> dict[str, str]:
    row = {"picks": f"`{job}`"}
    for column, name in ("fastgb", "fastgb"), ("fastest peer", best_peer(result.seconds)):
        if name in result.rounds:
            row[column] = f"{_describe(result.choices[name])}, {result.rounds[name]} rounds"
        elif name in result.choices:
            row[column] = _describe(result.choices[name])
    return row | {"notes": "; ".join(result.notes)}


def _method(options: Options) -> list[str]:
    lines = "; ".join(" or ".join(line) for line in menu.MENU)
    return [
        f"Each table of 20,000 rows or more is shuffled and cut to {tables.ROW_CAP:,} rows and {MOST_CELLS:,} cells, "
        f"counted once for each of several classes, but to no fewer than {FEWEST_ROWS:,} rows. Three fifths are for "
        "training, one for validation and one for the test. The loss is log loss, RMSE or Poisson deviance. All use an "
        f"L2 of 1 and a learning rate of {RATE}, or {CLASSES_RATE} with several classes. The level is the loss of "
        f"LightGBM with {', '.join(LEVEL_ITEMS)} and its own handling of categories, stopped on the validation rows "
        f"with patience {PATIENCE} within {LEVEL_ROUNDS:,} rounds and {LEVEL_TREES:,} trees. To reach it is to be at "
        f"most {TOLERANCE - 1:.0%} above it.",
        "Each library picks, one after another: a mode of those that it has (symmetric trees, quantised gradients, one "
        f"tree for all classes); categorical columns as numbers or as categories; {lines}, drawn by gradient. It keeps "
        "what reaches the level soonest on the validation rows, or else has the lowest loss there, and each try has "
        f"{SEARCH_SHARE:.0%} of the time of the level's fit. That search is not timed. What is timed is one fit with "
        "the picks, binning included, of the fewest rounds that reach the level on the test rows. If they do not "
        "within the time of the level's fit, the library tries the level's own settings. A dash marks one that fails "
        "with both; for fastgb that is a miss, which counts as 1x. "
        f"{race_rules(options.repeats)} The curves' times are interpolated between a fit of one round and a long one.",
    ]


def report(results: dict[str, Result | None], options: Options) -> Section:
    title = "Time to a given test loss"
    if not all(results.values()):
        return Section(title, "LightGBM is not installed, so there is no level to reach.", [])
    leads = {job: result.lead for job, result in results.items()}
    parts = [
        f"![Test loss against time for fastgb and its peers]({CHART})",
        *_method(options),
        table([_times_row(job, result) for job, result in results.items()]),
        table([_picks_row(job, result) for job, result in results.items()]),
    ]
    panels = {f"{job}, {result.title}": result.curves for job, result in results.items()}
    summary = f"Speed-up over the fastest peer: {speed_claim(leads, MEAN_TARGET, EACH_TARGET)}."
    return Section(title, summary, parts, charts={CHART: partial(draw_curves, panels)})
