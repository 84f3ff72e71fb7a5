"""Move a finished model's start values, so that quantiles cover their share of new rows and means keep the total.

Trees fit their own rows better than new ones. That pulls quantiles towards the middle, and under a log link it lowers
the mean prediction. Both show only on rows that a model has not seen, so its settings are run again without some.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastgb.data.examples import Examples
from fastgb.data.related.turns import Turns
from fastgb.inference.predictor import Predictor
from fastgb.losses.links import exp
from fastgb.losses.regression import quantiles_of
from fastgb.model.forest import LEAF
from fastgb.model.model import Fit
from fastgb.runtime.arithmetic import exact_log
from fastgb.runtime.structs import Array
from fastgb.tables import Table
from fastgb.training.averaging import run_models
from fastgb.training.problem import Problem
from fastgb.training.run import RunResult
from fastgb.training.validation import Scorer, raw_scores

WANTED_ROWS = 5000  # held in all: the coverage of an 80% interval then has a standard error of 0.6 points
MOST_FOLDS = 5
GAP_POWER = 0.7  # the gap between own and new rows falls about as this power of the rows, on real and made-up tables
N_SORTINGS = 4  # quantiles that cross are sorted, which changes each one's share, so their shifts are found again
SLIGHT_OVERFIT = 0.25  # leaves per row, as `_overfit` counts them; below it, new rows' total is within about 4%


def _scores(result: RunResult, table: Table, examples: Examples) -> Array:
    """[output][row], with the earlier model's trees and the offset."""
    problem = result.problem
    model = problem.earlier.followed_by(result.model) if problem.earlier else result.model
    return raw_scores(Predictor(model), table, examples, problem.threads.n_threads)


def _held_share(problem: Problem) -> float:
    """In each fold: from a tenth to a fifth."""
    return min(max(WANTED_ROWS / problem.examples.count(problem.dataset.is_member), 0.1), 1 / MOST_FOLDS)


def _gap_factor(problem: Problem) -> float:
    """From the gap that a refit shows to that of the model, which had all the rows."""
    return (1 - _held_share(problem)) ** GAP_POWER


def _refits(result: RunResult, problem: Problem, turns: Turns, n_folds: int) -> Iterator[RunResult]:
    """The same settings, each time with another fold held out. They end when time or rows run out."""
    params = replace(result.params, n_estimators=result.n_rounds, early_stopping_rounds=None)
    params = replace(params, eval_metric=None, verbose=False)
    members = problem.examples.members(problem.dataset.is_member)
    for fold in range(n_folds):
        holdout = turns.hold_out(members, None, _held_share(problem), params.random_state, fold)
        if holdout is None or result.stop_reason == "time_limit":
            return
        refit = run_models(params, replace(problem.unwatched(), holdout=holdout))
        if refit.was_cut_short:
            return
        yield refit


def _validated_runs(result: RunResult) -> list[RunResult]:
    """Runs that have rows which they did not train on: the model's own if it has, or else new ones."""
    if result.problem.is_validated:
        return [result]
    problem = result.problem.divided(result.params)
    turns = problem.dataset.turns
    n_rows = problem.examples.count(problem.dataset.is_member)
    n_folds = min(math.ceil(MOST_FOLDS * WANTED_ROWS / n_rows), MOST_FOLDS)
    return list(_refits(result, problem, turns, n_folds if turns.time is None else 1))  # only the latest rows are new


def _held_scores(runs: list[RunResult]) -> tuple[Array, Examples]:
    """The scores, [output][row], and the examples of all their held rows together."""
    held = [run.problem.deciding_rows() for run in runs]
    scores = np.hstack([_scores(run, table, examples) for run, (table, examples) in zip(runs, held, strict=True)])
    labels = np.concatenate([examples.labels for _, examples in held])
    weights = [examples.weights for _, examples in held if examples.weights is not None]
    all_rows = runs[0].problem.examples.all_rows
    return scores, Examples(labels, np.concatenate(weights) if weights else None, all_rows=all_rows)


def _quantile_shifts(result: RunResult) -> Array | None:
    """[output]: what makes each quantile cover its share of held rows. None if no rows can be held out."""
    runs = _validated_runs(result)
    if not runs:
        return None
    scores, examples = _held_scores(runs)
    shifts = np.zeros(len(scores))
    n_sortings = N_SORTINGS if len(scores) > 1 else 1
    for _ in range(n_sortings):
        residuals = examples.labels - np.sort(scores + shifts[:, None], axis=0)
        for output, alpha in enumerate(result.problem.loss.settings):
            shifts[output] += quantiles_of(residuals[output], [alpha], examples)[0]
    refitted = runs[0].problem
    if result.problem.is_validated or refitted.dataset.turns.time is not None:  # later rows differ by more than the gap
        return shifts
    return shifts * _gap_factor(refitted)


def _overfit(result: RunResult, examples: Examples, mean_label: float) -> float:
    """The leaves, as full steps, times the relative variance of the total: how far trees can bend to its noise."""
    params = result.params
    n_leaves = np.count_nonzero(result.model.forest.feature == LEAF) * params.learning_rate / params.n_models
    errors = examples.labels / mean_label - 1
    weights = np.ones(len(examples)) if examples.weights is None else examples.weights
    unweighted = replace(examples, weights=None)
    return n_leaves * unweighted.mean((errors * weights / unweighted.mean(weights)) ** 2) / examples.count()


def _mean_on_new_rows(result: RunResult, mean_on_own_rows: float) -> float:
    """The mean prediction that the model would give rows like its own that it has not seen."""
    problem = replace(result.problem, holdout=None).divided(result.params)
    refit = next(_refits(result, problem, problem.dataset.turns.unordered(), 1), None)
    if refit is None:
        return mean_on_own_rows
    table, held = refit.problem.deciding_rows()
    new = exp(_scores(refit, table, held)[0]) / mean_on_own_rows
    own = exp(_scores(result, table, held)[0]) / mean_on_own_rows
    # The held rows may happen to be large or small ones. The model's own predictions for them show by how much.
    luck = held.mean(own) - 1
    deviations = own - 1 - luck
    slope = held.mean(deviations * new) / (held.mean(deviations * deviations) or 1.0)
    ratio = max(held.mean(new) - slope * luck, held.mean(new) / 2)
    return mean_on_own_rows * ratio ** _gap_factor(problem)


def _total_shift(result: RunResult) -> Array | None:
    """[1]: what makes the mean prediction on new rows the mean label. None if all labels are zero."""
    problem = result.problem
    examples = problem.examples.take(problem.is_member)
    mean_label = examples.mean(examples.labels.astype(np.float64))
    if not mean_label:
        return None
    table = problem.dataset.whole_table()
    if problem.is_member is not None:
        table = table.take(np.flatnonzero(problem.is_member))
    predicted = examples.mean(exp(_scores(result, table, examples)[0]))
    if _overfit(result, examples, mean_label) > SLIGHT_OVERFIT:
        predicted = _mean_on_new_rows(result, predicted)
    return np.array([exact_log(mean_label / predicted)])


def _after_earlier(shifts: Array | None, earlier: Fit | None, alphas: list[float]) -> Array | None:
    """The earlier trees may have seen the held rows, which then hide how far those trees miss new ones."""
    if earlier is None or earlier.plain_start is None or earlier.params.quantiles != alphas:
        return shifts
    if shifts is None:
        return earlier.shifts
    outwards = np.sign(np.array(alphas) - 0.5)
    return np.where(outwards * earlier.shifts > outwards * shifts, earlier.shifts, shifts)


def _blended(shifts: Array | None, earlier: Fit | None, result: RunResult) -> Array | None:
    """The total of a few new rows is noisy. They replace the earlier shift in full only if they weigh as much."""
    if earlier is None:
        return shifts
    if shifts is None:
        return earlier.shifts
    share = min(result.model.forest.cover.max() / earlier.model.forest.cover.max(), 1)
    return share * shifts + (1 - share) * earlier.shifts


def _history(fit: Fit, problem: Problem) -> dict[str, list[float]]:
    """With the calibrated model's own scores in the last round, if that is the round that was kept."""
    history = {name: list(scores) for name, scores in fit.history.items()}
    if all(len(scores) == fit.model.forest.n_rounds for scores in history.values()):
        predictor = Predictor(fit.model)
        for name, (table, examples) in problem.named_eval_sets().items():
            raw = raw_scores(predictor, table, examples, problem.threads.n_threads)
            for metric, score in Scorer(fit.params.eval_metric, problem.loss, examples)(raw).items():
                history[f"{name}_{metric}"][-1] = score
    return history


def calibrated(fit: Fit, result: RunResult, earlier: Fit | None) -> Fit:
    """`fit` with its start values moved. It holds the trees of `result`, after those of `earlier` if there is one."""
    problem = result.problem
    if problem.loss.link == "log":
        shifts = _blended(_total_shift(result), earlier, result)
    else:
        shifts = _quantile_shifts(result)
        if problem.deciding_set is None:
            shifts = _after_earlier(shifts, earlier, fit.params.quantiles)
    if shifts is None:
        return replace(fit, params=replace(fit.params, calibrate=False))
    fit = replace(fit, model=replace(fit.model, start=fit.model.start + shifts), plain_start=fit.model.start)
    return replace(fit, history=_history(fit, problem))
