"""Random search: draw settings (`space.py`), take each through the folds (`trial.py`), and refit the best.

Trials run in waves. Each is judged against earlier waves only, so the result is the same whichever run side by side.
"""

import math
import threading
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from time import monotonic
from typing import Any

import numpy as np
import pandas as pd

from fastgb.params import MAX_THREADS, Params
from fastgb.runtime.threads import map_on_threads, threads_for
from fastgb.selection.folds import Folds
from fastgb.selection.models import AnyModel, params_of, remake
from fastgb.selection.space import default_space, draw_trials
from fastgb.selection.trial import Trial, as_tried, run_trial
from fastgb.training.progress import is_shown, make_bar
from fastgb.training.validation import cost_sign

SMALLEST_WAVE = 2  # dropping needs two finished trials
LARGEST_WAVE = 8  # a larger one can use more threads, but its trials are judged against older results
SMALL_CELLS = 5_000_000  # up to this size of table, trials run side by side


@dataclass(frozen=True, eq=False)
class Search:
    """What `random_search` found. `trials` has a row for each, with its settings, scores and seconds."""

    best_params: dict[str, Any]
    best_score: float  # the mean over the folds
    best_model: AnyModel | None  # None only if its refit was interrupted
    trials: pd.DataFrame = field(repr=False)
    stop_reason: str  # "n_trials", "time_limit" or "interrupt"


def _waves(n_trials: int) -> Iterator[range]:
    """The trials' numbers, in waves that each double the trials so far, up to the largest."""
    first = 0
    while first < n_trials:
        size = min(max(first, SMALLEST_WAVE), LARGEST_WAVE)
        yield range(first, min(first + size, n_trials))
        first += size


def _run_trials(candidates: list[Params], folds: Folds, given: Params, deadline: float) -> tuple[dict[int, Trial], str]:
    """The trials by their numbers, without those that were cut short by the search's end, and why it ended."""
    n_threads = threads_for(MAX_THREADS, given.n_jobs)
    # One fit on a small table cannot keep several threads busy, and several fits on a large one would fill the memory.
    n_at_once = min(n_threads, LARGEST_WAVE) if folds.n_cells <= SMALL_CELLS else 1
    ending = threading.Event()
    trials: dict[int, Trial] = {}
    is_hidden = not is_shown(given.verbose)
    bar = make_bar(total=len(candidates), desc="fastgb search", unit=" trials", miniters=1, disable=is_hidden)

    def run(number: int, finished: list[list[float]]) -> None:
        def is_over() -> bool:  # the first trial has no deadline, so that there is a result
            return ending.is_set() or (number > 0 and monotonic() > deadline)

        if not is_over():
            params = replace(candidates[number], n_jobs=n_threads // n_at_once)
            trial = run_trial(params, folds, finished, is_over)
            if trial.is_finished or not is_over():
                trials[number] = trial
        with bar.get_lock():
            bar.update()

    with bar:
        try:
            for wave in _waves(len(candidates)):
                finished = [trials[number].costs for number in sorted(trials) if trials[number].is_finished]
                if finished:
                    best_score = cost_sign(given) * np.mean(min(finished, key=sum))
                    bar.set_postfix(best=f"{best_score:.5g}", refresh=False)
                map_on_threads(partial(run, finished=finished), wave, n_at_once, ending)
        except KeyboardInterrupt:
            if not any(trial.is_finished for trial in list(trials.values())):
                raise
            return trials, "interrupt"
    return trials, "n_trials" if len(trials) == len(candidates) else "time_limit"


def _trial_frame(draws: list[dict[str, Any]], by_number: dict[int, Trial], sign: int) -> pd.DataFrame:
    numbers = sorted(by_number)
    trials = [by_number[number] for number in numbers]
    scores = sign * pd.DataFrame([dict(enumerate(trial.costs)) for trial in trials], numbers).add_prefix("fold_")
    frame = pd.DataFrame([draws[number] for number in numbers], numbers).assign(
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
    time_limit = Params(time_limit=time_limit).time_limit  # checked as the parameter of that name is
    deadline = monotonic() + (time_limit or math.inf)
    if not isinstance(n_trials, Integral) or n_trials < 1:
        raise ValueError(f"n_trials must be a whole number from 1 up, but is {n_trials!r}.")
    given = params_of(model).seeded()
    model = remake(model, {"random_state": given.random_state})
    folds = Folds(given, X, cv, y=y, sample_weight=sample_weight, offset=offset, groups=groups, time=time)
    if space is None:
        space = default_space(given, folds.examples.weights)
    draws = draw_trials(space, n_trials, given)
    candidates = [params_of(remake(model, draw)).seeded() for draw in draws]  # a bad value fails before any fit
    trials, stop_reason = _run_trials(candidates, folds, given, deadline)
    frame = _trial_frame(draws, trials, cost_sign(given))
    best = int((cost_sign(given) * frame["score"]).idxmin())
    try:
        whole = folds.whole(candidates[best])
        tried = as_tried(candidates[best], whole) | {"random_state": candidates[best].random_state}
        best_model = remake(model, draws[best] | tried).fit(whole)
    except KeyboardInterrupt:
        warnings.warn("The refit was interrupted, so best_model is None. best_params and trials stand.", stacklevel=2)
        best_model = None
        stop_reason = "interrupt"
    return Search(draws[best], float(frame["score"][best]), best_model, frame, stop_reason)
