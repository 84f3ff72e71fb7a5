"""A whole fit: from a Dataset and the given parameters to a model."""

import math
import sys
import warnings
from dataclasses import replace
from typing import Any

from fastgb.errors import NoEffectWarning
from fastgb.features.dataset import Dataset
from fastgb.losses.choice import encode_examples, make_loss
from fastgb.model.model import Fit
from fastgb.params import Params
from fastgb.runtime.team import Team, threads_for
from fastgb.training.automatic import fit_automatically
from fastgb.training.averaging import run_models
from fastgb.training.checkpoint import Checkpoint, SavedJournal
from fastgb.training.constraints import by_name
from fastgb.training.continuing import check_continuable, inherit, joined_history
from fastgb.training.journal import Journal
from fastgb.training.run import Task
from fastgb.training.settings import fill, settle
from fastgb.training.validation import read_eval_sets

CELLS_PER_THREAD = 4000


def _read_callbacks(callbacks: Any) -> tuple[list[Any], Checkpoint | None]:
    callbacks = [callbacks] if callable(callbacks) or isinstance(callbacks, Checkpoint) else list(callbacks or ())
    checkpoints = [each for each in callbacks if isinstance(each, Checkpoint)]
    functions = [each for each in callbacks if not isinstance(each, Checkpoint)]
    if not all(map(callable, functions)) or len(checkpoints) > 1:
        raise TypeError(f"callbacks must be a list of functions and at most one Checkpoint, but is {callbacks!r}.")
    return functions, checkpoints[0] if checkpoints else None


def train(
    given: Params,
    dataset: Dataset,
    eval_set: Any,
    callbacks: Any,
    earlier: Fit | None,
    started: float,
    journal: Journal | None = None,
) -> Fit:
    if earlier:
        if dataset.schema.has_names and earlier.model.schema.has_names:
            given = by_name(given, dataset.schema)  # the earlier model's order of columns is about to take over
        dataset, given = dataset.following(earlier.model.schema), inherit(given, earlier.params)
    loss = make_loss(given, dataset.examples, dataset.is_member, earlier.model.classes if earlier else None)
    if earlier:
        check_continuable(earlier, loss, dataset)
    eval_sets = read_eval_sets(eval_set, dataset.schema)
    if any((each.offset is None) != (dataset.examples.offset is None) for _, each in eval_sets):
        raise ValueError("The training rows and every eval_set need an offset, or none. A Dataset carries a set's own.")
    callbacks, checkpoint = _read_callbacks(callbacks)
    model = earlier.model.under(dataset.schema) if earlier else None

    def complete(run: Fit) -> Fit:
        fitted = model.followed_by(run.model.pruned()) if model else run.model.pruned()
        return Fit(
            fitted, run.params, joined_history(earlier, run.history) if earlier else run.history, run.stop_reason
        )

    params = settle(given, dataset, loss, bool(eval_sets))
    n_cells = len(dataset) * max(8, dataset.schema.n_columns)
    with Team(threads_for(n_cells / CELLS_PER_THREAD, params.n_jobs)) as team:
        deadline = started + (params.time_limit or math.inf)
        examples = encode_examples(dataset.examples, loss, params.class_weight)
        eval_sets = [(table, encode_examples(each, loss, params.class_weight)) for table, each in eval_sets]
        task = Task(dataset, examples, loss, eval_sets, team, deadline, callbacks, model)
        saved = SavedJournal(checkpoint, params, task, complete) if checkpoint else None
        task = replace(task, journal=saved or journal)
        if params.n_estimators:
            params = fill(params, dataset, loss, {})
            held = task.held_rows(params)
            if params.early_stopping_rounds and held is None and not eval_sets:
                reason = "no rows can be held out, for want of more rows, groups or times"
                warnings.warn(f"early_stopping_rounds has no effect: {reason}.", NoEffectWarning, stacklevel=3)
            outcome = run_models(params, task, held)
        else:
            outcome = fit_automatically(params, task)
    if params.verbose:
        chosen = (f"{name}={value!r}" for name, value in outcome.params.as_dict().items() if value is not None)
        print("fastgb:", ", ".join(chosen), file=sys.stderr)
    fit = complete(outcome)
    if saved:
        saved.save(fit)
    return fit
