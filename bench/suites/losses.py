"""The other losses at matched settings, against LightGBM's test loss."""

from collections.abc import Callable
from functools import partial
from statistics import fmean, geometric_mean
from typing import Any, NamedTuple

import numpy as np
from scipy.special import huber
from sklearn import metrics

from bench import tables
from bench.entrants import DEPTH, INSTALLED_LIGHTGBM_MODES
from bench.options import N_THREADS, Options
from bench.page import Section, change, figure, table, verdict
from bench.timing import best_peer, race, race_rules
from fastgb import Booster

JOBS = (
    "california_housing:absolute_error",
    "california_housing:huber",
    "california_housing:quantile",
    "california_housing:gamma",
    "bike_sharing:poisson",
    "fremtpl2:poisson",
    "fremtpl2:tweedie",
    "lightgbm_rank:lambdarank",
)
N_ROUNDS, LEAF_ROWS, TARGET = 100, 20, 1.02
DELTA, QUANTILE, POWER = 50_000.0, 0.9, 1.5


class Loss(NamedTuple):
    ours: dict[str, Any]
    lightgbm: dict[str, Any]
    score: Callable[..., float]


class Fold(NamedTuple):
    split: tables.Split
    groups: np.ndarray | None = None
    test_groups: np.ndarray | None = None


def _ndcg_shortfall(y: np.ndarray, predicted: np.ndarray, groups: np.ndarray) -> float:
    queries = [rows for query in np.unique(groups) if (rows := groups == query).sum() > 1 and y[rows].any()]
    return 1 - fmean(metrics.ndcg_score([2.0 ** y[rows] - 1], [predicted[rows]], k=10) for rows in queries)


LOSSES = {
    "absolute_error": Loss({}, {"objective": "l1"}, metrics.mean_absolute_error),
    "huber": Loss(
        {"huber_delta": DELTA},
        {"objective": "huber", "alpha": DELTA},
        lambda y, predicted: huber(DELTA, y - predicted).mean(),
    ),
    "quantile": Loss(
        {"quantiles": [QUANTILE]},
        {"objective": "quantile", "alpha": QUANTILE},
        partial(metrics.mean_pinball_loss, alpha=QUANTILE),
    ),
    "poisson": Loss({}, {"objective": "poisson"}, metrics.mean_poisson_deviance),
    "gamma": Loss({"calibrate": False}, {"objective": "gamma"}, metrics.mean_gamma_deviance),
    "tweedie": Loss(
        {"tweedie_power": POWER, "calibrate": False},
        {"objective": "tweedie", "tweedie_variance_power": POWER},
        partial(metrics.mean_tweedie_deviance, power=POWER),
    ),
    "lambdarank": Loss({}, {"objective": "lambdarank"}, _ndcg_shortfall),
}


def _folds(name: str, options: Options) -> list[Fold]:
    if name != "lightgbm_rank":
        frame, y = tables.shuffled(name, options)
        return [Fold(split) for split in tables.folds(tables.as_numbers(frame), y)]
    frame = tables.read(name, options).sort_values("query", kind="stable")
    frame = frame[: options.rows(len(frame))]
    X, y = tables.as_numbers(frame.drop(columns=["target", "query"])), frame["target"].to_numpy()
    query = frame["query"].to_numpy()
    masks = [query % tables.N_FOLDS == fold for fold in range(tables.N_FOLDS)]
    return [Fold(tables.Split(X[~test], y[~test], X[test], y[test]), query[~test], query[test]) for test in masks]


def _fastgb(loss: str, fold: Fold, n_rounds: int) -> Any:
    model = Booster(
        loss=loss,
        grow_policy="depthwise",
        n_estimators=n_rounds,
        learning_rate=0.1,
        max_depth=DEPTH,
        min_samples_leaf=LEAF_ROWS,
        reg_lambda=1,
        n_jobs=N_THREADS,
        verbose=False,
        **LOSSES[loss].ours,
    )
    return model.fit(fold.split.X, fold.split.y, groups=fold.groups)


def _lightgbm(loss: str, fold: Fold, n_rounds: int, **mode: Any) -> Any:
    import lightgbm

    params = {
        "learning_rate": 0.1,
        "max_depth": DEPTH,
        "num_leaves": 2**DEPTH,
        "min_data_in_leaf": LEAF_ROWS,
        "lambda_l2": 1,
        "num_threads": N_THREADS,
        "verbose": -1,
    }
    sizes = None if fold.groups is None else np.unique(fold.groups, return_counts=True)[1]
    rows = lightgbm.Dataset(fold.split.X, fold.split.y, group=sizes)
    return lightgbm.train(params | LOSSES[loss].lightgbm | mode, rows, n_rounds)


def _score(loss: str, model: Any, fold: Fold) -> float:
    by_query = {} if fold.groups is None else {"groups": fold.test_groups}
    return LOSSES[loss].score(fold.split.y_test, model.predict(fold.split.X_test).ravel(), **by_query)


def measure(job: str, options: Options) -> tuple[dict[str, float], dict[str, float]]:
    """Test losses and seconds, by entrant."""
    table_name, loss = job.split(":")
    folds, n_rounds = _folds(table_name, options), options.rounds(N_ROUNDS)
    fits = {"fastgb": _fastgb} | {name: partial(_lightgbm, **mode) for name, mode in INSTALLED_LIGHTGBM_MODES.items()}
    scores = {name: fmean(_score(loss, fit(loss, f, n_rounds), f) for f in folds) for name, fit in fits.items()}
    runs = race({name: partial(fit, loss, folds[0], n_rounds) for name, fit in fits.items()}, options.repeats)
    return scores, {name: run.seconds for name, run in runs.items()}


def report(results: dict[str, tuple[dict[str, float], dict[str, float]]], options: Options) -> Section:
    rows, ratios = [], []
    for job, (scores, seconds) in results.items():
        row = {"table and loss": job.replace(":", ", "), "fastgb loss": figure(scores["fastgb"], 4)}
        if peer := best_peer(scores):
            ratios.append(scores["fastgb"] / scores[peer])
            row |= {"LightGBM loss": figure(scores[peer], 4), "difference": change(ratios[-1])}
        row["fastgb seconds"] = figure(seconds["fastgb"])
        if peer := best_peer(seconds):
            row["LightGBM seconds"] = figure(seconds[peer])
        rows.append(row)
    summary = "LightGBM is not installed, so there is nothing to compare with."
    if ratios:
        summary = (
            f"Test loss against LightGBM's: {change(geometric_mean(ratios))} as a geometric mean and "
            f"{change(max(ratios))} at worst; target {change(TARGET)} on each: {verdict(max(ratios) <= TARGET)}."
        )
    method = (
        f"{N_ROUNDS} trees of depth {DEPTH}, learning rate 0.1, an L2 of 1 and at least {LEAF_ROWS} rows a leaf, with "
        "categories as numeric codes so that only the losses differ. Each is scored by its own loss or deviance on "
        f"every fifth of at most {tables.ROW_CAP:,} shuffled rows: Huber with a delta of {DELTA:,.0f}, the {QUANTILE} "
        f"quantile, Tweedie with a power of {POWER}. Neither side calibrates. "
        "Ranking is scored by 1 - NDCG@10 over five folds of queries. "
        f"LightGBM's loss and time are each the better of its plain and quantised modes. {race_rules(options.repeats)}"
    )
    return Section("Other losses", summary, [method, table(rows)])
