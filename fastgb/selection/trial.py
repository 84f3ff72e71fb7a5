"""One trial of a search: a setting is fitted fold after fold, until it finishes or `dropping.py` finds it hopeless."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any

from fastgb.booster import Booster
from fastgb.data.dataset import Dataset
from fastgb.losses.choice import make_loss
from fastgb.params import VARIABLE, Params
from fastgb.selection.dropping import ceiling, hoped_loss
from fastgb.selection.folds import Folds
from fastgb.training.problem import Round
from fastgb.training.round_limits import as_one_stopped_run
from fastgb.training.settings import CALIBRATED_LOSSES, fill
from fastgb.training.validation import cost_sign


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
