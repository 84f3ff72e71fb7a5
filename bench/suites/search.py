"""Random search, against scikit-learn's over LightGBM with the same space and folds."""

import warnings
from functools import partial
from typing import Any

from joblib import parallel_config
from sklearn.model_selection import KFold, RandomizedSearchCV

import fastgb
from bench import tables
from bench.entrants import INSTALLED_LIGHTGBM_MODES
from bench.equal_loss import TOLERANCE
from bench.options import N_THREADS, Options
from bench.page import Section, change, figure, table, verdict
from bench.timing import best_peer, timed
from fastgb.params import Params
from fastgb.selection.space import draw_trials

JOBS = ("adult", "california_housing")
N_TRIALS, N_ROUNDS = 30, 200
FOLDS = KFold(3, shuffle=True, random_state=0)
SPEED_TARGET = 5
SPACE = {
    "learning_rate": [0.02, 0.05, 0.1, 0.2],
    "max_leaves": [7, 15, 31, 63, 127],
    "min_samples_leaf": [1, 5, 20, 50],
    "reg_lambda": [0.1, 1.0, 10.0],
    "subsample": [0.7, 0.85, 1.0],
    "colsample": [0.5, 0.75, 1.0],
}
LIGHTGBM_NAMES = {"max_leaves": "num_leaves", "min_samples_leaf": "min_child_samples", "colsample": "colsample_bytree"}

Result = tuple[dict[str, float], dict[str, float]]  # test losses and seconds, by entrant


def _fastgb(loss: str, split: tables.Split, n_trials: int, n_rounds: int) -> Any:
    model = fastgb.Booster(loss=loss, grow_policy="leafwise", n_estimators=n_rounds, n_jobs=N_THREADS, verbose=False)
    return fastgb.random_search(model, split.X, split.y, space=SPACE, n_trials=n_trials, cv=FOLDS).best_model


def _lightgbm(loss: str, split: tables.Split, n_trials: int, n_rounds: int, **mode: Any) -> Any:
    """On small tables, one fit on each core keeps the cores busier than one fit on all. The refit gets them all."""
    from lightgbm import LGBMClassifier, LGBMRegressor

    kind, scoring = (
        (LGBMClassifier, "neg_log_loss") if loss == "log_loss" else (LGBMRegressor, "neg_mean_squared_error")
    )
    model = kind(n_estimators=n_rounds, subsample_freq=1, n_jobs=1, random_state=0, verbose=-1, **mode)
    draws = draw_trials(SPACE, n_trials, Params())
    space = [{LIGHTGBM_NAMES.get(name, name): [value] for name, value in draw.items()} for draw in draws]
    search = RandomizedSearchCV(model, space, n_iter=n_trials, scoring=scoring, cv=FOLDS, refit=False, random_state=0)
    with parallel_config(n_jobs=N_THREADS), warnings.catch_warnings(action="ignore"):  # a quantised fit may fail
        search.fit(split.X, split.y)
    return model.set_params(n_jobs=N_THREADS, **search.best_params_).fit(split.X, split.y)


def measure(job: str, options: Options) -> Result:
    split, loss = next(tables.folds(*tables.shuffled(job, options))), tables.loss_name(job)
    modes = {name: partial(_lightgbm, **mode) for name, mode in INSTALLED_LIGHTGBM_MODES.items()}
    losses, seconds = {}, {}
    for name, search in ({"fastgb": _fastgb} | modes).items():
        search(loss, split, options.rounds(N_TRIALS), 2)  # all trials, since each setting may need its own kernels
        seconds[name], model = timed(partial(search, loss, split, options.rounds(N_TRIALS), options.rounds(N_ROUNDS)))
        losses[name] = tables.model_loss(job, model, split)
    return losses, seconds


def report(results: dict[str, Result], options: Options) -> Section:
    rows = [
        {"search": f"{job}, {name}", "test loss": figure(losses[name], 4), "seconds": figure(seconds[name])}
        for job, (losses, seconds) in results.items()
        for name in losses
    ]
    summary = "LightGBM is not installed, so there is nothing to compare with."
    if INSTALLED_LIGHTGBM_MODES:
        speeds = {job: seconds[best_peer(seconds)] / seconds["fastgb"] for job, (_, seconds) in results.items()}
        ratios = {job: losses["fastgb"] / losses[best_peer(losses)] for job, (losses, _) in results.items()}
        met = min(speeds.values()) >= SPEED_TARGET and max(ratios.values()) <= TOLERANCE
        claims = ", ".join(f"{speeds[job]:.1f}x and {change(ratios[job])} on {job}" for job in results)
        summary = (
            f"Speed-up over LightGBM's faster mode, and test loss against its better one: {claims}; target "
            f"{SPEED_TARGET}x at a loss as good, taken as at most {change(TOLERANCE)}: {verdict(met)}."
        )
    method = (
        f"`random_search`, and `RandomizedSearchCV` over LightGBM with a fit on each core: {N_TRIALS} trials of "
        f"{N_ROUNDS} leafwise trees on the same {FOLDS.n_splits} folds, and a refit of the best; one run each after a "
        f"warm-up. Both try the same draws from lists of {', '.join(f'`{name}`' for name in SPACE)}. The "
        "loss is log loss on adult and RMSE on california_housing, on a fifth of the rows that neither search saw. "
        "Some of LightGBM's quantised fits abort with an error, which shortens that search."
    )
    return Section("Random search", summary, [method, table(rows)])
