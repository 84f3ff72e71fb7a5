"""A whole fit: one run, or a run that finds the number of rounds and then one on all the rows."""

import math
import sys
from dataclasses import replace
from typing import Any

import numpy as np

from fastgb.features.dataset import Dataset
from fastgb.losses.choice import encode_examples, make_loss
from fastgb.model.model import Fit
from fastgb.params import Params
from fastgb.runtime.structs import Array
from fastgb.runtime.team import Team, threads_for
from fastgb.training.continuing import check_continuable, inherit, joined_history
from fastgb.training.holdout import pick_holdout
from fastgb.training.run import Run, Task
from fastgb.training.settings import resolve
from fastgb.training.validation import read_eval_sets

CELLS_PER_THREAD = 4000
ROUNDS_WITHOUT_HOLDOUT = 100


def _held_rows(params: Params, task: Task) -> Array | None:
    if task.eval_sets or not params.early_stopping_rounds:
        return None
    is_member, is_classes = task.dataset.is_member, task.loss.classes is not None
    is_held = pick_holdout(task.examples.take(is_member), is_classes, params.validation_fraction, params.random_state)
    rows = np.flatnonzero(is_held) if is_member is None else np.flatnonzero(is_member)[is_held]
    return rows if len(rows) else None


def _for_all_rows(params: Params, n_rounds: int) -> Params:
    return replace(params, n_estimators=n_rounds, early_stopping_rounds=None, validation_fraction=None)


def _choose_rounds(params: Params, task: Task) -> Fit:
    """The parameters that come back name the number of rounds, so they give the same model in one run."""
    held = _held_rows(params, task)
    if held is None and not task.eval_sets:
        return Run(_for_all_rows(params, ROUNDS_WITHOUT_HOLDOUT), task).boost()
    trial = Run(params, task, held).boost()
    n_rounds = trial.model.forest.n_rounds - (task.earlier.forest.n_rounds if task.earlier else 0)
    if held is None:
        return replace(trial, params=_for_all_rows(params, n_rounds))
    if trial.stop_reason not in ("callback", "time_limit"):
        final = Run(_for_all_rows(params, n_rounds), replace(task, callbacks=())).boost()
        if final.stop_reason != "time_limit":
            return replace(trial, model=final.model, params=final.params)
        trial = replace(trial, stop_reason="time_limit")
    return replace(trial, params=replace(params, n_estimators=n_rounds))


def train(given: Params, dataset: Dataset, eval_set: Any, callbacks: Any, earlier: Fit | None, started: float) -> Fit:
    if earlier:
        dataset, given = dataset.following(earlier.model.schema), inherit(given, earlier.params)
    loss = make_loss(given, dataset.examples, dataset.is_member, earlier.model.classes if earlier else None)
    if earlier:
        check_continuable(earlier, loss, dataset)
    eval_sets = read_eval_sets(eval_set, dataset.schema)
    if any((each.offset is None) != (dataset.examples.offset is None) for _, each in eval_sets):
        raise ValueError("The training rows and every eval_set need an offset, or none. A Dataset carries a set's own.")
    callbacks = [callbacks] if callable(callbacks) else list(callbacks or ())
    if not all(map(callable, callbacks)):
        raise TypeError(f"callbacks must be a list of functions, but is {callbacks!r}.")
    params = resolve(given, dataset, loss, bool(eval_sets))
    if params.verbose:
        chosen = (f"{name}={value!r}" for name, value in params.as_dict().items() if value is not None)
        print("fastgb:", ", ".join(chosen), file=sys.stderr)
    n_cells = len(dataset) * max(8, dataset.schema.n_columns)
    with Team(threads_for(n_cells / CELLS_PER_THREAD, params.n_jobs)) as team:
        deadline = started + (params.time_limit or math.inf)
        examples = encode_examples(dataset.examples, loss, params.class_weight)
        eval_sets = [(table, encode_examples(each, loss, params.class_weight)) for table, each in eval_sets]
        model = earlier.model.under(dataset.schema) if earlier else None
        task = Task(dataset, examples, loss, eval_sets, team, deadline, callbacks, model)
        fit = (
            Run(params, task, _held_rows(params, task)).boost() if given.n_estimators else _choose_rounds(params, task)
        )
    return replace(fit, history=joined_history(earlier, fit.history)) if earlier else fit
