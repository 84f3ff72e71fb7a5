"""One setting's way through the folds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any

from fastgb.booster import Booster
from fastgb.data.dataset import Dataset
from fastgb.losses.choice import make_loss
from fastgb.metrics import is_higher_better
from fastgb.params import VARIABLE, Params
from fastgb.selection.dropping import ceiling, hoped_loss
from fastgb.selection.folds import Folds
from fastgb.training.automatic.presets import MOST_ROUNDS
from fastgb.training.problem import Round
from fastgb.training.settings import CALIBRATED_LOSSES, fill

_PATIENCE = 50


@dataclass(frozen=True)
class Trial:
    costs: list[float]  # on the folds that it got through
    is_finished: bool
    seconds: float


def cost_sign(params: Params) -> int:
    """A score times this is a cost: lower is better."""
    return -1 if is_higher_better(params.eval_metric) else 1


def _in_one_run(params: Params) -> Params:
    """Without a number of rounds, a fit would run again to take its holdout back. A trial need not pay for that."""
    if params.n_estimators:
        return params
    patience = params.early_stopping_rounds or _PATIENCE
    return replace(params, n_estimators=MOST_ROUNDS, early_stopping_rounds=patience)


def as_tried(params: Params, dataset: Dataset) -> dict[str, Any]:
    """The ordinary values that a trial took for what a fit with no number of rounds would choose for itself."""
    if params.n_estimators:
        return {}
    filled = fill(params, dataset, make_loss(params, dataset.examples, dataset.is_member), {})
    return {name: getattr(filled, name) for name in VARIABLE}


def _cost(params: Params, train: Dataset, test: Dataset, limit: float, is_over: Callable[[], bool]) -> float | None:
    """None if the fit was given up, as the search is over or because it could not get under the `limit`."""
    is_smooth = params.eval_metric is None and params.loss != "lambdarank"  # scores of ranks move in jumps
    # Validation sees only the first run, before it is scaled or shifted, so its curve may lie above the final loss.
    is_seen_whole = (params.n_models or 1) == 1 and not params.variants and params.leaf_scale in (None, 1)
    is_seen_whole &= not (params.loss in CALIBRATED_LOSSES if params.calibrate is None else params.calibrate)
    # The test rows may end a trial, but must never choose its rounds.
    is_watched = is_smooth and is_seen_whole and limit < math.inf and not params.early_stopping_rounds
    curve: list[float] = []

    def give_up(round_: Round) -> bool:
        if is_watched:
            curve.extend(round_.scores.values())
        return is_over() or hoped_loss(curve, params.n_estimators) > limit

    booster = Booster(**params.as_dict()).fit(train, eval_set=test if is_watched else None, callbacks=[give_up])
    if booster.stop_reason_ == "callback":
        return None
    return cost_sign(params) * next(iter(booster.evaluate(test).values()))


def run_trial(params: Params, folds: Folds, finished: Sequence[Sequence[float]], is_over: Callable[[], bool]) -> Trial:
    """`finished` holds the costs of the earlier trials that got through every fold."""
    params, started = _in_one_run(replace(params, verbose=False)), monotonic()
    costs: list[float] = []
    for train, test in folds.views(params):
        limit = ceiling(finished, costs)
        cost = _cost(params, train, test, limit, is_over)
        if cost is not None:
            costs.append(cost)
        if cost is None or cost > limit:
            break
    return Trial(costs, len(costs) == len(folds.splits), monotonic() - started)
