"""The other losses at matched settings, against LightGBM's test loss."""

from collections.abc import Callable
from functools import partial
from statistics import fmean, geometric_mean, median
from typing import Any, NamedTuple

import numpy as np
from scipy.special import huber
from sklearn import metrics

from bench import tables
from bench.entrants import DEPTH, INSTALLED_LIGHTGBM_MODES, LIGHTGBM_POISSON, from_scores
from bench.equal_loss import Contest, Curve, Outcome, Side, misses, rules
from bench.options import N_THREADS, Options
from bench.page import Section, change, figure, table, verdict
from bench.timing import best_peer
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
OURS = "fastgb depthwise"
N_ROUNDS, LEAF_ROWS, TARGET = 100, 20, 1.02
DELTA, QUANTILE, POWER = 50_000.0, 0.9, 1.5

Predict = Callable[[np.ndarray, int], np.ndarray]  # from rows and a number of rounds


class Result(NamedTuple):
    losses: dict[str, float]  # by entrant, at the same rounds
    outcome: Outcome | None  # None without LightGBM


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
    "poisson": Loss({}, LIGHTGBM_POISSON, metrics.mean_poisson_deviance),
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


def _fastgb(loss: str, fold: Fold, n_rounds: int) -> Predict:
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
    model.fit(fold.split.X, fold.split.y, groups=fold.groups)
    return lambda X, n: from_scores(loss, model.predict_raw(X, n_rounds=n))


def _lightgbm(loss: str, fold: Fold, n_rounds: int, **mode: Any) -> Predict:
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
    model = lightgbm.train(params | LOSSES[loss].lightgbm | mode, rows, n_rounds)
    return lambda X, n: model.predict(X, num_iteration=n)


def _side(loss: str, folds: list[Fold], fit: Callable[..., Predict]) -> Side:
    """A fit is of all the folds, and its loss is their mean."""

    def fit_folds(n_rounds: int) -> tuple[list[Predict], int]:
        return [fit(loss, fold, n_rounds) for fold in folds], n_rounds

    def score(predict: Predict, fold: Fold, n_rounds: int) -> float:
        by_query = {} if fold.groups is None else {"groups": fold.test_groups}
        return LOSSES[loss].score(fold.split.y_test, predict(fold.split.X_test, n_rounds).ravel(), **by_query)

    def curve(fitted: tuple[list[Predict], int]) -> Curve:
        models, n_rounds = fitted
        return Curve(lambda n: fmean(map(partial(score, n_rounds=n), models, folds, strict=True)), n_rounds)

    return Side("depthwise", lambda n_rounds: partial(fit_folds, n_rounds), curve)


def measure(job: str, options: Options) -> Result:
    table_name, loss = job.split(":")
    folds = _folds(table_name, options)
    fits = {OURS: _fastgb} | {name: partial(_lightgbm, **mode) for name, mode in INSTALLED_LIGHTGBM_MODES.items()}
    sides = {name: _side(loss, folds, fit) for name, fit in fits.items()}
    contest = Contest(sides, options.rounds(N_ROUNDS), options.repeats)
    outcome = contest.judge("depthwise")
    return Result({name: run.loss for name, run in contest.runs.items()}, outcome)


def report(results: dict[str, Result], options: Options) -> Section:
    title = "Other losses"
    outcomes = {job: result.outcome for job, result in results.items() if result.outcome}
    if not outcomes:
        return Section(title, "LightGBM is not installed, so there is nothing to compare with.", [])
    rows, ratios = [], []
    for job, (losses, _) in results.items():
        theirs = losses[best_peer(losses)]
        ratios.append(losses[OURS] / theirs)
        rows.append(
            {
                "at equal rounds": job,
                "fastgb loss": figure(losses[OURS], 4),
                "LightGBM loss": figure(theirs, 4),
                "difference": change(ratios[-1]),
            }
        )
    summary = (
        f"Test loss against LightGBM's: {change(geometric_mean(ratios))} as a geometric mean, "
        f"{change(median(ratios))} as the median and {change(max(ratios))} at worst; target {change(TARGET)} on each: "
        f"{verdict(max(ratios) <= TARGET)}. Speed-up, as a geometric mean: "
        f"{geometric_mean(each.lead for each in outcomes.values()):.2f}x. {misses(outcomes)}"
    )
    method = (
        f"{N_ROUNDS} trees of depth {DEPTH}, learning rate 0.1, an L2 of 1 and at least {LEAF_ROWS} rows a leaf, with "
        "categories as numeric codes so that only the losses differ. Each is scored by its own loss or deviance on "
        f"every fifth of at most {tables.ROW_CAP:,} shuffled rows: Huber with a delta of {DELTA:,.0f}, the {QUANTILE} "
        f"quantile, Tweedie with a power of {POWER}. Neither side calibrates. "
        "Ranking is scored by 1 - NDCG@10 over five folds of queries. "
        "LightGBM's loss is the better of its plain and quantised modes, and its Poisson steps are not damped. "
        f"{rules(options.repeats)}"
    )
    speeds = table([{"at equal loss": job} | outcome.cells() for job, outcome in outcomes.items()])
    return Section(title, summary, [method, table(rows), speeds])
