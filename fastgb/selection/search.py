"""Random search."""

import math
import warnings
from dataclasses import dataclass, field
from numbers import Integral
from time import monotonic
from typing import Any

import numpy as np
import pandas as pd

from fastgb.params import Params
from fastgb.selection.folds import Folds
from fastgb.selection.models import AnyModel, params_of, remake
from fastgb.selection.space import default_space, draw_trials
from fastgb.selection.trial import Trial, cost_sign, run_trial
from fastgb.training.progress import is_shown, make_bar


@dataclass(frozen=True, eq=False)
class Search:
    best_params: dict[str, Any]
    best_score: float  # the mean over the folds
    best_model: AnyModel | None  # None only if its refit was interrupted
    trials: pd.DataFrame = field(repr=False)
    stop_reason: str  # "n_trials", "time_limit" or "interrupt"


def _run_trials(candidates: list[Params], folds: Folds, given: Params, deadline: float) -> tuple[list[Trial], str]:
    trials: list[Trial] = []
    finished: list[list[float]] = []
    try:
        with make_bar(
            candidates, desc="fastgb search", unit=" trials", miniters=1, disable=not is_shown(given.verbose)
        ) as bar:
            for params in bar:
                trial = run_trial(params, folds, finished, deadline if trials else math.inf)
                if not trial.is_finished and monotonic() > deadline:
                    return trials, "time_limit"
                trials.append(trial)
                if trial.is_finished:
                    finished.append(trial.costs)
                    bar.set_postfix(best=f"{cost_sign(given) * np.mean(min(finished, key=sum)):.5g}", refresh=False)
    except KeyboardInterrupt:
        if not trials:
            raise
        return trials, "interrupt"
    return trials, "n_trials"


def _trial_frame(draws: list[dict[str, Any]], trials: list[Trial], sign: int) -> pd.DataFrame:
    scores = sign * pd.DataFrame([dict(enumerate(trial.costs)) for trial in trials]).add_prefix("fold_")
    frame = pd.DataFrame(draws[: len(trials)]).assign(
        score=scores.mean(axis=1, skipna=False),  # a mean over fewer folds could not be compared with the others
        dropped=[not trial.is_finished for trial in trials],
        seconds=[trial.seconds for trial in trials],
    )
    return frame.join(scores).rename_axis("trial")


def random_search(
    model: AnyModel,
    X: Any,
    y: Any = None,
    *,
    space: Any = None,
    n_trials: int = 30,
    time_limit: float | None = None,
    cv: Any = 5,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    time: Any = None,
) -> Search:
    """Cross-validate settings drawn from `space`, by the model's first `eval_metric`, and refit the best on all rows.

    `space` maps parameters to lists or SciPy distributions. `cv` is as in `cross_validate`. Ctrl-C, or `time_limit`
    seconds once a trial has finished, ends the trials; the best so far is still refitted.
    """
    deadline = monotonic() + (Params(time_limit=time_limit).time_limit or math.inf)
    if not isinstance(n_trials, Integral) or n_trials < 1:
        raise ValueError(f"n_trials must be a whole number from 1 up, but is {n_trials!r}.")
    given = params_of(model)
    folds = Folds(given, X, cv, y=y, sample_weight=sample_weight, offset=offset, groups=groups, time=time)
    draws = draw_trials(default_space(given, folds.examples.weights) if space is None else space, n_trials, given)
    candidates = [params_of(remake(model, draw)) for draw in draws]  # a bad value fails before any fit
    trials, stop_reason = _run_trials(candidates, folds, given, deadline)
    frame = _trial_frame(draws, trials, cost_sign(given))
    best = int((cost_sign(given) * frame["score"]).idxmin())
    try:
        best_model = remake(model, draws[best]).fit(folds.whole(candidates[best]))
    except KeyboardInterrupt:
        warnings.warn("The refit was interrupted, so best_model is None. best_params and trials stand.", stacklevel=2)
        best_model, stop_reason = None, "interrupt"
    return Search(draws[best], float(frame["score"][best]), best_model, frame, stop_reason)
