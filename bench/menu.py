"""The menu from which each library picks its settings, and the search that picks them. Both are the same for all."""

import math
import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from bench.case import curve_of
from bench.entrants import Entrant, Task
from bench.equal_loss import Curve, noting_failure

# Each line is one choice, as changes to a task. A search starts from the first item of each.
MENU = (
    {"depth 6": {"depth": 6}, "depth 10": {"depth": 10}, "31 leaves": {"max_leaves": 31}},
    {"255 bins": {"n_bins": 255}, "63 bins": {"n_bins": 63}},
    {"all rows": {}, "30% of rows": {"subsample": 0.3, "sampling": "gradient"}},
)
FIRST_ROUNDS, GROWTH, MOST_ROUNDS = 4, 8, 5_000


class Problem(NamedTuple):
    """Training rows, other rows to score on, and the loss to reach on those."""

    task: Task
    X: Any
    y: np.ndarray
    level: float


class Choice(NamedTuple):
    mode: str  # an entrant's name
    form: str  # of the table: the name of a problem
    items: tuple[str, ...]  # one from each line of the menu

    def task(self, problem: Problem) -> Task:
        task = problem.task
        for line, item in zip(MENU, self.items, strict=True):
            task = replace(task, **line[item])
        return task


class Attempt(NamedTuple):
    choice: Choice
    curve: Curve
    times: tuple[float, float]  # of a fit of one round, and of the curve's
    needed: int | None  # the rounds to the level, if it was reached

    def seconds_at(self, n_rounds: Any) -> Any:
        return np.interp(n_rounds, (1, self.curve.n_rounds), sorted(self.times))

    @property
    def seconds(self) -> float:
        return self.seconds_at(self.needed) if self.needed else math.inf


def _clocked(entrant: Entrant, task: Task, n_rounds: int) -> tuple[float, Any]:
    """Without the pause and the collection of garbage in `timed`, which would outlast most of these fits."""
    start = time.perf_counter()
    fitted = entrant.fit(replace(task, n_rounds=n_rounds))
    return time.perf_counter() - start, fitted


def attempt(entrant: Entrant, choice: Choice, problem: Problem, limit: float) -> Attempt:
    """Make ever longer fits, until one reaches the level, overfits or takes `limit` seconds."""
    task = choice.task(problem)
    _clocked(entrant, task, 1)  # warms up
    first, _ = _clocked(entrant, task, 1)
    n_rounds = FIRST_ROUNDS
    while True:
        seconds, fitted = _clocked(entrant, task, n_rounds)
        curve = curve_of(fitted, task.loss, problem.X, problem.y)
        needed = curve.rounds_to(problem.level)
        a_round = max(seconds - first, 1e-9) / (n_rounds - 1)
        affordable = min(1 + (limit - first) / a_round, MOST_ROUNDS)
        overfits = curve.best_round < n_rounds / 2
        if needed or overfits or affordable < 1.1 * n_rounds:
            return Attempt(choice, curve, (first, seconds), needed)
        n_rounds = min(GROWTH * n_rounds, math.ceil(affordable))


def in_able_mode(choice: Choice, modes: dict[str, Entrant], problems: dict[str, Problem]) -> Choice | None:
    """In its own mode, or else in the library's first that allows its settings."""
    task = choice.task(problems[choice.form])
    for mode in (choice.mode, *modes):
        if mode in modes and modes[mode].can(task):
            return choice._replace(mode=mode)
    return None


def pick(modes: dict[str, Entrant], problems: dict[str, Problem], limit: float, notes: list[str]) -> Choice | None:
    """Settle a library's mode, then the form of the table, then each line of the menu in turn.

    The soonest at the level wins, or the lowest loss if none gets there. No attempt has more time than the best needs.
    """
    attempts: list[Attempt] = []

    def best() -> Attempt:
        return min(attempts, key=lambda each: (each.seconds, each.curve.best))

    def consider(wanted: Choice) -> None:
        if choice := in_able_mode(wanted, modes, problems):
            allowed = min([limit, *(each.seconds for each in attempts)])
            with noting_failure(choice.mode, notes):
                attempts.append(attempt(modes[choice.mode], choice, problems[choice.form], allowed))

    first_form, *other_forms = problems
    for mode in modes:
        consider(Choice(mode, first_form, tuple(next(iter(line)) for line in MENU)))
    if not attempts:
        return None
    for form in other_forms:
        consider(best().choice._replace(form=form))
    for place, line in enumerate(MENU):
        for item in list(line)[1:]:
            items = list(best().choice.items)
            items[place] = item
            consider(best().choice._replace(items=tuple(items)))
    return best().choice
