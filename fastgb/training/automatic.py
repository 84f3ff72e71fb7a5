"""With `n_estimators` unset: choose the other settings from the data, and the rounds by early stopping."""

import math
import time
from dataclasses import replace
from typing import Any

from fastgb.params import Params
from fastgb.runtime.structs import Array
from fastgb.training.averaging import run_models
from fastgb.training.run import Outcome, Run, Task
from fastgb.training.settings import fill, mean_weight

MOST_ROUNDS, FEWEST_ROUNDS, MOST_SCORES = 3000, 200, 1.5e9  # a run's limit follows rows times outputs times rounds
ROUNDS_WITHOUT_HOLDOUT = 100
RACE: dict[str, Any] = {"learning_rate": 0.25, "early_stopping_rounds": 20, "verbose": False}
RACE_SHARE_OF_TIME = 0.1  # of a time limit, for each run
LEAFWISE_MARGIN = 0.015  # on noisy tables symmetric trees gain more from a lower rate, so they win close races
MOST_MODELS, AVERAGING_BUDGET = 3, 2e9  # in rows times columns times trees


def _from_data(given: Params, task: Task, policy: str) -> Params:
    n_rows, n_columns = len(task.dataset), task.dataset.schema.n_columns
    n_rounds = int(min(max(MOST_SCORES / (n_rows * task.loss.n_outputs), FEWEST_ROUNDS), MOST_ROUNDS))
    rate = given.learning_rate or round(min(max(0.03 * (n_rows / 1000) ** 0.22, 150 / n_rounds), 0.3), 3)
    is_symmetric = policy == "symmetric"
    chosen: dict[str, Any] = {
        "grow_policy": policy,
        "n_estimators": 4 * n_rounds if given.learning_rate else n_rounds,
        "early_stopping_rounds": min(max(math.ceil((8 if is_symmetric else 4) / rate), 20), 300),
        "learning_rate": rate,
        "validation_fraction": None if task.eval_sets else round(min(max(2000 / n_rows, 0.1), 0.2), 3),
        "max_leaves": 96 if policy == "leafwise" else None,
        "reg_lambda": (5 if is_symmetric and n_rows >= 200 else 1) * mean_weight(task.dataset, task.loss),
        "colsample": 0.5 if n_columns >= 16 else 0.8 if n_columns >= 6 else 1.0,
    }
    return fill(given, task.dataset, task.loss, chosen)


def _race(given: Params, task: Task, held: Array | None) -> str:
    """Symmetric trees suit noisy tables, and large leafwise ones those with much signal. Two quick runs tell which."""
    scores = []
    for policy in ("symmetric", "leafwise"):
        params, now = _from_data(given, task, policy), time.monotonic()
        params = replace(params, n_estimators=min(params.n_estimators // 10, 200), **RACE)
        deadline = now + (task.deadline - now) * RACE_SHARE_OF_TIME
        outcome = Run(params, replace(task, callbacks=(), deadline=deadline), held).boost()
        if outcome.was_cut_short:
            return "symmetric"
        scores.append(outcome.best_score)
    symmetric, leafwise = scores
    room = 1 + symmetric if -1 < symmetric < 0 else math.inf  # of a score such as AUC, whose best is 1
    return "leafwise" if leafwise < symmetric - LEAFWISE_MARGIN * min(abs(symmetric), room) else "symmetric"


def _for_all_rows(params: Params, n_rounds: int) -> Params:
    return replace(params, n_estimators=n_rounds, early_stopping_rounds=None, validation_fraction=None)


def _n_models(trial: Outcome, task: Task) -> int:
    """Averaging takes out the noise of the order of rows and of sampling. It is worth a bounded amount of work."""
    is_shuffled = task.examples.time is None and any(each.kind == "statistic" for each in trial.model.derived.features)
    if not is_shuffled and trial.params.colsample == trial.params.subsample == 1:
        return 1
    n_columns = task.dataset.schema.n_columns + len(task.dataset.levels)
    work = max(len(task.dataset), 10_000) * max(n_columns, 16) * len(trial.model.forest.size)
    return int(min(max(AVERAGING_BUDGET / work, 1), MOST_MODELS))


def fit_automatically(given: Params, task: Task) -> Outcome:
    """The parameters that come back leave nothing to choose, and give the same model."""
    shape = given.grow_policy or ("depthwise" if given.max_depth else "leafwise" if given.max_leaves else None)
    held = task.held_rows(_from_data(given, task, shape or "symmetric"))
    if held is None and not task.eval_sets:
        return run_models(_for_all_rows(_from_data(given, task, shape or "depthwise"), ROUNDS_WITHOUT_HOLDOUT), task)
    params = _from_data(given, task, shape or _race(given, task, held))
    trial = run_models(params if held is None else replace(params, n_models=1), task, held)
    forest = trial.model.forest
    if held is None:
        return replace(trial, params=_for_all_rows(trial.params, forest.n_rounds))
    if not trial.was_cut_short:
        params = replace(params, n_models=given.n_models or _n_models(trial, task))
        final = run_models(_for_all_rows(params, forest.n_rounds), replace(task, callbacks=()))
        trial = replace(trial, stop_reason=final.stop_reason if final.was_cut_short else trial.stop_reason)
        if final.model.forest.n_rounds == forest.n_rounds:
            return replace(trial, model=final.model, params=final.params)
    return replace(trial, params=replace(trial.params, n_estimators=forest.n_rounds))
