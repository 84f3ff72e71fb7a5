"""A whole fit: from a Dataset and the given parameters to a model."""

import math
import sys
import warnings
from dataclasses import replace
from typing import Any

from fastgb.data.dataset import Dataset
from fastgb.errors import NoEffectWarning
from fastgb.losses.choice import encode_examples, make_loss
from fastgb.metrics.catalogue import listed
from fastgb.model.model import Fit
from fastgb.params import Params
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.runtime.threads import threads_for
from fastgb.tables import unmasked
from fastgb.training.automatic.fit import fit_automatically
from fastgb.training.averaging import run_models
from fastgb.training.calibration import calibrated
from fastgb.training.constraints import by_name
from fastgb.training.continuing.rules import (
    check_constraints,
    check_continuable,
    check_new_levels,
    inherit,
    joined_history,
)
from fastgb.training.problem import Problem
from fastgb.training.resuming.checkpoint import Checkpoint, SavedJournal
from fastgb.training.resuming.journal import Journal
from fastgb.training.run import RunResult
from fastgb.training.settings import can_be_calibrated, fill, settle
from fastgb.training.stopping import deciding_set
from fastgb.training.validation import read_eval_sets

CELLS_PER_THREAD = 4000


def _read_callbacks(callbacks: Any) -> tuple[list[Any], Checkpoint | None]:
    callbacks = [callbacks] if callable(callbacks) or isinstance(callbacks, Checkpoint) else list(callbacks or ())
    checkpoints = [each for each in callbacks if isinstance(each, Checkpoint)]
    functions = [each for each in callbacks if not isinstance(each, Checkpoint)]
    if not all(map(callable, functions)) or len(checkpoints) > 1:
        raise TypeError(f"callbacks must be a list of functions and at most one Checkpoint, but is {callbacks!r}.")
    return functions, checkpoints[0] if checkpoints else None


def _continuing(given: Params, dataset: Dataset, earlier: Fit) -> tuple[Params, Dataset]:
    """The settings and the rows, in the earlier model's terms."""
    if dataset.schema.has_names and earlier.model.schema.has_names:
        given = by_name(given, dataset.schema)  # the earlier model's order of columns is about to take over
    given = inherit(given, earlier.params, earlier.model.schema)
    check_constraints(given, earlier.model)
    dataset = dataset.following(earlier.model.schema)
    check_new_levels(given, earlier.model.schema, dataset.schema)
    return given, dataset


def _fit(params: Params, problem: Problem) -> RunResult:
    if problem.dataset.levels or params.boosting == "ordered":  # then even a single run lets rows inform each other
        problem = problem.divided(params)
    if not params.n_estimators:
        return fit_automatically(params, problem)
    params = fill(params, problem.dataset, problem.loss, {})
    problem = problem.validated(params)
    if params.early_stopping_rounds and not problem.is_validated:
        reason = "no rows can be held out, for want of more rows, groups or times"
        warnings.warn(f"early_stopping_rounds has no effect: {reason}.", NoEffectWarning, stacklevel=4)
    return run_models(params, problem)


def _report(fit: Fit) -> None:
    chosen = (f"{name}={value!r}" for name, value in fit.params.as_dict().items() if value is not None)
    print("fastgb:", ", ".join(chosen), file=sys.stderr)
    if fit.related_rows:
        print("fastgb:", fit.related_rows, file=sys.stderr)


def train(
    given: Params,
    dataset: Dataset,
    eval_set: Any,
    callbacks: Any,
    earlier: Fit | None,
    started: float,
    journal: Journal | None = None,
) -> Fit:
    """Fit with the `given` parameters, going on from `earlier` if there is one. A time limit counts from `started`."""
    given = replace(given, categorical_features=unmasked(given.categorical_features, dataset.schema.names))
    if earlier:
        given, dataset = _continuing(given, dataset, earlier)
    loss = make_loss(given, dataset.examples, dataset.is_member, earlier.model.classes if earlier else None)
    if earlier:
        check_continuable(earlier, loss, dataset)
    eval_sets = read_eval_sets(eval_set, dataset.schema)
    if any((each.offset is None) != (dataset.examples.offset is None) for _, each in eval_sets):
        raise ValueError("The training rows and every eval_set need an offset, or none. A Dataset carries a set's own.")
    is_judged = given.early_stopping_rounds or not given.n_estimators or given.calibrate
    listed(given.eval_metric)  # a misspelt one is an error even where nothing is scored
    deciding = deciding_set(dataset, eval_sets) if is_judged else None
    callbacks, checkpoint = _read_callbacks(callbacks)
    model = earlier.uncalibrated().under(dataset.schema) if earlier else None

    def complete(run: Fit) -> Fit:
        fitted = model.followed_by(run.model.pruned()) if model else run.model.pruned()
        history = joined_history(earlier, run.history) if earlier else run.history
        return replace(run, model=fitted, history=history)

    params = settle(given, dataset, loss, deciding is not None)
    n_cells = len(dataset) * max(8, dataset.schema.n_columns)
    with ThreadPool(threads_for(n_cells / CELLS_PER_THREAD, params.n_jobs)) as threads:
        problem = Problem(
            dataset=dataset,
            examples=encode_examples(dataset.examples, loss, params.class_weight),
            loss=loss,
            threads=threads,
            deadline=started + (params.time_limit or math.inf),
            earlier=model,
            eval_sets=[(table, encode_examples(each, loss, params.class_weight)) for table, each in eval_sets],
            deciding_set=deciding,
            callbacks=callbacks,
        )
        saved = SavedJournal(checkpoint, params, problem, complete) if checkpoint else None
        outcome = _fit(params, replace(problem, journal=saved or journal))
        fit = complete(outcome.fit)
        if params.calibrate and can_be_calibrated(loss):
            fit = calibrated(fit, outcome, earlier)
    fit = replace(fit, related_rows=dataset.found_relation())
    if params.verbose:
        _report(fit)
    if saved:
        saved.finish(fit)
    return fit
