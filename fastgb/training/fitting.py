"""A whole fit: from a Dataset and the given parameters to a model. `Booster.fit` and Dask's workers call `train`."""

import math
import sys
import warnings
from dataclasses import replace
from functools import partial
from typing import Any

from fastgb.data.dataset import Dataset
from fastgb.data.examples import Examples
from fastgb.errors import NoEffectWarning
from fastgb.losses.choice import encode_examples, make_loss
from fastgb.metrics.catalogue import listed
from fastgb.model.model import Fit, Model
from fastgb.params import Params
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.runtime.threads import threads_for
from fastgb.tables import Table, unmasked
from fastgb.training.automatic.fit import fit_automatically
from fastgb.training.averaging import run_models
from fastgb.training.calibration import calibrated
from fastgb.training.continuing.rules import check_continuable, in_earlier_terms, joined_history
from fastgb.training.deciding_set import find_deciding_set
from fastgb.training.problem import Problem
from fastgb.training.resuming.checkpoint import Checkpoint, SavedJournal, check_folder
from fastgb.training.resuming.identity import identify
from fastgb.training.resuming.journal import Journal
from fastgb.training.run import RunResult
from fastgb.training.settings import can_be_calibrated, fill, settle
from fastgb.training.validation import read_eval_sets

CELLS_PER_THREAD = 4000  # with fewer, a thread costs more in waiting than it saves


def train(
    given: Params,
    dataset: Dataset,
    eval_set: Any,
    callbacks: Any,
    earlier: Fit | None,
    started: float,
    journal: Journal | None = None,
) -> Fit:
    """Fit, going on from `earlier` if any. `eval_set` and `callbacks` are the user's. Time counts from `started`."""
    callbacks, checkpoint = _read_callbacks(callbacks)
    params, problem = _pose(given, dataset, eval_set, earlier, started)
    complete = partial(_completed, earlier, problem.earlier)
    if checkpoint:
        tables = [(problem.dataset.whole_table(), problem.examples), *problem.eval_sets]
        identity = identify(params, problem.loss, problem.dataset, tables, problem.earlier)
        journal = SavedJournal(checkpoint, identity, problem.dataset.schema, complete)
    problem = replace(problem, callbacks=callbacks, journal=journal or problem.journal)

    with problem.threads:
        result = _boost(params, problem)
        fit = complete(result.fit)
        if params.calibrate and can_be_calibrated(problem.loss):
            fit = calibrated(fit, result, earlier)

    fit = replace(fit, related_rows=problem.dataset.found_relation())
    if params.verbose:
        chosen = (f"{name}={value!r}" for name, value in fit.params.as_dict().items() if value is not None)
        print("fastgb:", ", ".join(chosen), file=sys.stderr)
        if fit.related_rows:
            print("fastgb:", fit.related_rows, file=sys.stderr)
    problem.journal.finish(fit)
    return fit


def _read_callbacks(callbacks: Any) -> tuple[list[Any], Checkpoint | None]:
    is_single = callable(callbacks) or isinstance(callbacks, Checkpoint)
    callbacks = [callbacks] if is_single else list(callbacks or ())
    checkpoints = [each for each in callbacks if isinstance(each, Checkpoint)]
    functions = [each for each in callbacks if not isinstance(each, Checkpoint)]
    if not all(map(callable, functions)) or len(checkpoints) > 1:
        raise TypeError(f"callbacks must be a list of functions and at most one Checkpoint, but is {callbacks!r}.")
    if not checkpoints:
        return functions, None
    check_folder(checkpoints[0].path)
    return functions, checkpoints[0]


def _pose(given: Params, dataset: Dataset, eval_set: Any, earlier: Fit | None, began: float) -> tuple[Params, Problem]:
    """Check the inputs against each other, and choose the loss. The parameters gain what those decide."""
    given = replace(given, categorical_features=unmasked(given.categorical_features, dataset.schema.names))
    if earlier:
        given, dataset = in_earlier_terms(given, dataset, earlier)
    loss = make_loss(given, dataset.examples, dataset.is_member, earlier.model.classes if earlier else None)
    if earlier:
        check_continuable(earlier, loss, dataset)
    eval_sets, deciding_set = _read_validation(given, dataset, eval_set)
    params = settle(given, dataset, loss, deciding_set is not None)
    n_cells = len(dataset) * max(8, dataset.schema.n_columns)  # a row has work of its own, however few its columns
    return params, Problem(
        dataset=dataset,
        examples=encode_examples(dataset.examples, loss, params.class_weight),
        loss=loss,
        threads=ThreadPool(threads_for(n_cells / CELLS_PER_THREAD, params.n_jobs)),
        deadline=began + (params.time_limit or math.inf),
        earlier=earlier.uncalibrated().for_schema(dataset.schema) if earlier else None,
        eval_sets=[(table, encode_examples(each, loss, params.class_weight)) for table, each in eval_sets],
        deciding_set=deciding_set,
    )


def _read_validation(given: Params, dataset: Dataset, eval_set: Any) -> tuple[list[tuple[Table, Examples]], int | None]:
    """The eval sets, and which of them decides, if the fit has anything to decide."""
    eval_sets = read_eval_sets(eval_set, dataset.schema)
    if any((each.offset is None) != (dataset.examples.offset is None) for _, each in eval_sets):
        raise ValueError("The training rows and every eval_set need an offset, or none. A Dataset carries a set's own.")
    listed(given.eval_metric)  # a misspelt one is an error even where nothing is scored
    if given.early_stopping_rounds or not given.n_estimators or given.calibrate:
        return eval_sets, find_deciding_set(dataset, eval_sets)
    return eval_sets, None


def _boost(params: Params, problem: Problem) -> RunResult:
    """All the runs of a fit, but for those that calibrate it."""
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


def _completed(earlier: Fit | None, earlier_model: Model | None, fit: Fit) -> Fit:
    """Without the features that no tree uses, and after the earlier trees. `earlier_model` has the new schema."""
    model = fit.model.pruned()
    if earlier is None or earlier_model is None:
        return replace(fit, model=model)
    return replace(fit, model=earlier_model.followed_by(model), history=joined_history(earlier, fit.history))
