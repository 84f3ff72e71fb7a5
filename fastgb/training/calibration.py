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
from fastgb.training.validation import raw_scores, score_encoded

WANTED_ROWS = 5000  # held in all: the coverage of an 80% interval then has a standard error of 0.6 points
MOST_FOLDS = 5
GAP_POWER = 0.7  # the gap between own and new rows falls about as this power of the rows, on real and made-up tables
N_SORTINGS = 4  # quantiles that cross are sorted, which changes each one's share, so their shifts are found again
SLIGHT_OVERFIT = 0.25  # leaves per row, as `_overfit` counts them; below it, new rows' total is within about 4%


def _scores(outcome: RunResult, table: Table, examples: Examples) -> Array:
    """[output][row], with the earlier model's trees and the offset."""
    problem = outcome.problem
    model = problem.earlier.followed_by(outcome.model) if problem.earlier else outcome.model
    return raw_scores(Predictor(model), table, examples, problem.threads.n_threads)


def _held_share(problem: Problem) -> float:
    return min(max(WANTED_ROWS / problem.examples.count(problem.dataset.is_member), 0.1), 1 / MOST_FOLDS)


def _gap_factor(problem: Problem) -> float:
    """From the gap that a refit shows to that of the model, which had all the rows."""
    return (1 - _held_share(problem)) ** GAP_POWER


def _refits(outcome: RunResult, problem: Problem, turns: Turns, n_folds: int) -> Iterator[RunResult]:
    """The same settings, each time with another fold held out. They end when time or rows run out."""
    params = replace(outcome.params, n_estimators=outcome.model.forest.n_rounds, early_stopping_rounds=None)
    params = replace(params, eval_metric=None, verbose=False)
    members = problem.examples.members(problem.dataset.is_member)
    for fold in range(n_folds):
        holdout = turns.hold_out(members, None, _held_share(problem), params.random_state, fold)
        if holdout is None or outcome.stop_reason == "time_limit":
            return
        refit = run_models(params, replace(problem.unwatched(), holdout=holdout))
        if refit.was_cut_short:
            return
        yield refit


def _quantile_shifts(outcome: RunResult) -> Array | None:
    """None if no rows can be held out."""
    problem, judged = outcome.problem, [outcome]
    if not problem.is_validated:
        problem = problem.divided(outcome.params)
        n_folds = min(
            math.ceil(MOST_FOLDS * WANTED_ROWS / problem.examples.count(problem.dataset.is_member)), MOST_FOLDS
        )
        turns = problem.dataset.turns
        judged = list(_refits(outcome, problem, turns, n_folds if turns.time is None else 1))
    if not judged:
        return None
    held = [each.problem.judging_rows() for each in judged]
    scores = np.hstack([_scores(each, *rows) for each, rows in zip(judged, held, strict=True)])
    labels = np.concatenate([examples.labels for _, examples in held])
    weights = [examples.weights for _, examples in held if examples.weights is not None]
    examples = Examples(labels, np.concatenate(weights) if weights else None, all_rows=problem.examples.all_rows)
    shifts = np.zeros(len(scores))
    for _ in range(N_SORTINGS if len(scores) > 1 else 1):
        residuals = labels - np.sort(scores + shifts[:, None], axis=0)
        shifts += [
            quantiles_of(each, [level], examples)[0]
            for each, level in zip(residuals, problem.loss.settings, strict=True)
        ]
    if (
        outcome.problem.is_validated or problem.dataset.turns.time is not None
    ):  # later rows differ by more than that gap
        return shifts
    return shifts * _gap_factor(problem)


def _overfit(outcome: RunResult, examples: Examples, mean_label: float) -> float:
    """The leaves, as full steps, times the relative variance of the total: how far trees can bend to its noise."""
    params = outcome.params
    n_leaves = np.count_nonzero(outcome.model.forest.feature == LEAF) * params.learning_rate / params.n_models
    errors = examples.labels / mean_label - 1
    weights = np.ones(len(examples)) if examples.weights is None else examples.weights
    unweighted = replace(examples, weights=None)
    return n_leaves * unweighted.mean((errors * weights / unweighted.mean(weights)) ** 2) / examples.count()


def _mean_on_new_rows(outcome: RunResult, mean_on_own_rows: float) -> float:
    problem = replace(outcome.problem, holdout=None).divided(outcome.params)
    refit = next(_refits(outcome, problem, problem.dataset.turns.unordered(), 1), None)
    if refit is None:
        return mean_on_own_rows
    table, held = refit.problem.judging_rows()
    new, own = (exp(_scores(each, table, held)[0]) / mean_on_own_rows for each in (refit, outcome))
    # The held rows may happen to be large or small ones. The model's own predictions for them show by how much.
    luck = held.mean(own) - 1
    deviations = own - 1 - luck
    slope = held.mean(deviations * new) / (held.mean(deviations * deviations) or 1.0)
    ratio = max(held.mean(new) - slope * luck, held.mean(new) / 2)
    return mean_on_own_rows * ratio ** _gap_factor(problem)


def _total_shift(outcome: RunResult) -> Array | None:
    """None if all labels are zero."""
    problem = outcome.problem
    members = problem.examples.members(problem.is_member)
    examples = problem.examples.take(problem.is_member)
    mean_label = examples.mean(examples.labels.astype(np.float64))
    if not mean_label:
        return None
    table = problem.dataset.whole_table()
    predicted = examples.mean(
        exp(_scores(outcome, table if problem.is_member is None else table.take(members), examples)[0])
    )
    if _overfit(outcome, examples, mean_label) > SLIGHT_OVERFIT:
        predicted = _mean_on_new_rows(outcome, predicted)
    return np.array([exact_log(mean_label / predicted)])


def _after_earlier(shifts: Array | None, earlier: Fit | None, levels: list[float]) -> Array | None:
    """The earlier trees may have seen the held rows, which then hide how far those trees miss new ones."""
    if earlier is None or earlier.plain_start is None or earlier.params.quantiles != levels:
        return shifts
    if shifts is None:
        return earlier.shifts
    outwards = np.sign(np.array(levels) - 0.5)
    return np.where(outwards * earlier.shifts > outwards * shifts, earlier.shifts, shifts)


def _blended(shifts: Array | None, earlier: Fit | None, outcome: RunResult) -> Array | None:
    """The total of a few new rows is noisy. They replace the earlier shift in full only if they weigh as much."""
    if earlier is None:
        return shifts
    if shifts is None:
        return earlier.shifts
    share = min(outcome.model.forest.cover.max() / earlier.model.forest.cover.max(), 1)
    return share * shifts + (1 - share) * earlier.shifts


def _history(fit: Fit, problem: Problem) -> dict[str, list[float]]:
    """With the calibrated model's own scores in the last round, if that is the round that was kept."""
    history = {name: list(scores) for name, scores in fit.history.items()}
    if all(len(scores) == fit.model.forest.n_rounds for scores in history.values()):
        predictor = Predictor(fit.model)
        for name, (table, examples) in problem.named_eval_sets().items():
            scores = score_encoded(
                fit.params.eval_metric, problem.loss, predictor, table, examples, problem.threads.n_threads
            )
            for metric, score in scores.items():
                history[f"{name}_{metric}"][-1] = score
    return history


def calibrated(fit: Fit, outcome: RunResult, earlier: Fit | None) -> Fit:
    """`fit` holds the trees of `outcome`, after those of `earlier` if there is one."""
    problem = outcome.problem
    if problem.loss.link == "log":
        shifts = _blended(_total_shift(outcome), earlier, outcome)
    else:
        shifts = _quantile_shifts(outcome)
        if problem.deciding_set is None:
            shifts = _after_earlier(shifts, earlier, fit.params.quantiles)
    if shifts is None:
        return replace(fit, params=replace(fit.params, calibrate=False))
    fit = replace(fit, model=replace(fit.model, start=fit.model.start + shifts), plain_start=fit.model.start)
    return replace(fit, history=_history(fit, problem))
