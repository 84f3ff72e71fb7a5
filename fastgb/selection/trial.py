"""One trial of a search: a setting is fitted fold after fold, until it finishes or is dropped as hopeless.

Costs are scores signed so that lower is better, one for each fold.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any

import numpy as np

from fastgb.booster import Booster
from fastgb.data.dataset import Dataset
from fastgb.losses.choice import make_loss
from fastgb.params import VARIABLE, Params
from fastgb.selection.folds import Folds
from fastgb.training.problem import Round
from fastgb.training.round_limits import as_one_stopped_run
from fastgb.training.settings import CALIBRATED_LOSSES, fill
from fastgb.training.validation import cost_sign

_FIRST_JUDGED_ROUND = 20  # a shorter curve saves more time, but shows its trend less surely


@dataclass(frozen=True)
class Trial:
    costs: list[float]  # on the folds that it got through
    is_finished: bool
    seconds: float


def as_tried(params: Params, dataset: Dataset) -> dict[str, Any]:
    """The ordinary values that a trial took for what a fit with no number of rounds would choose for itself."""
    if params.n_estimators:
        return {}
    filled = fill(params, dataset, make_loss(params, dataset.examples, dataset.is_member), {})
    return {name: getattr(filled, name) for name in VARIABLE}


def ceiling(finished: Sequence[Sequence[float]], costs: Sequence[float]) -> float:
    """The cost on its next fold above which a trial trails the best one, on the same folds, by more than luck.

    `finished` is [trial][fold], for the trials that got through every fold, and `costs` are this trial's so far.
    The gaps between the two best trials measure the luck, so a small, noisy table drops fewer trials.
    """
    n_seen = len(costs) + 1
    if len(finished) < 2 or n_seen == len(finished[0]):  # the last fold completes a score
        return math.inf
    best, second = np.array(sorted(finished, key=sum)[:2])
    luck = np.std(second - best, ddof=1) * math.sqrt(n_seen * (1 - n_seen / len(best)))  # a standard error of the sum
    return float(best[:n_seen].sum() + luck - sum(costs))


def hoped_loss(curve: Sequence[float], n_rounds: int) -> float:
    """A hopeful guess at the loss after `n_rounds`, from the loss after each round so far."""
    n_done = len(curve)
    if n_done < _FIRST_JUDGED_ROUND:
        return -math.inf
    n_recent = n_done * 3 // 4
    at_quarter, at_half, now = curve[n_done // 4 - 1], curve[n_done // 2 - 1], curve[-1]
    recent_gain = max(0.0, curve[n_recent - 1] - now)
    if at_quarter - at_half > at_half - now:  # slowing, so no later doubling of the rounds will beat the recent pace
        return now - recent_gain * math.log(n_rounds / n_done) / math.log(n_done / n_recent)
    return now - recent_gain * (n_rounds - n_done) / (n_done - n_recent)


def _curve_foretells_cost(params: Params) -> bool:
    """Whether the test rows' scores, round by round, show where a fit's cost will end."""
    if params.eval_metric is not None or params.loss == "lambdarank":  # such scores can move in jumps
        return False
    # Validation sees only the first run, before it is scaled or shifted, so its curve may lie above the final loss.
    is_averaged = (params.n_models or 1) > 1 or bool(params.variants)
    is_scaled = params.leaf_scale not in (None, 1)
    is_shifted = (params.loss in CALIBRATED_LOSSES) if params.calibrate is None else params.calibrate
    return not (is_averaged or is_scaled or is_shifted)


def _cost(params: Params, train: Dataset, test: Dataset, limit: float, is_over: Callable[[], bool]) -> float | None:
    """The cost on one fold. None if the fit was given up, as the search is over or it could not get under `limit`."""
    # The test rows may end a trial, but must never choose its rounds.
    is_watched = limit < math.inf and not params.early_stopping_rounds and _curve_foretells_cost(params)
    curve: list[float] = []

    def give_up(round_: Round) -> bool:
        if is_watched:
            curve.extend(round_.scores.values())
        return is_over() or hoped_loss(curve, params.n_estimators) > limit

    booster = Booster(**params.as_dict()).fit(train, eval_set=test if is_watched else None, callbacks=[give_up])
    if booster.stop_reason_ == "callback":
        return None
    first_score, *_ = booster.evaluate(test).values()
    return cost_sign(params) * first_score


def run_trial(params: Params, folds: Folds, finished: Sequence[Sequence[float]], is_over: Callable[[], bool]) -> Trial:
    """`finished` holds the costs of the earlier trials that got through every fold."""
    started = monotonic()
    params = as_one_stopped_run(replace(params, verbose=False))
    costs: list[float] = []
    for train, test in folds.views(params):
        limit = ceiling(finished, costs)
        cost = _cost(params, train, test, limit, is_over)
        if cost is None:
            break
        costs.append(cost)
        if cost > limit:
            break
    return Trial(costs, is_finished=len(costs) == len(folds.splits), seconds=monotonic() - started)
