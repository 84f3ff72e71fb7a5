"""Prediction from a data frame with text columns, against CatBoost."""

from functools import partial
from statistics import geometric_mean

from bench import tables
from bench.entrants import DEPTH, HAS_CATBOOST, SHAPES, default_catboost
from bench.options import N_THREADS, Options
from bench.page import Section, figure, table, verdict
from bench.timing import race, race_rules
from fastgb import Booster

JOBS = ("adult", "amazon_access", "kick")
DTYPES = ("object", "string")
N_TREES = 300  # under 200, CatBoost forms no combinations of columns
TARGET = 2

Seconds = dict[str, dict[str, float]]  # by dtype, then by entrant


def measure(job: str, options: Options) -> Seconds:
    frame, labels = tables.shuffled(job, options)
    split = next(tables.folds(frame, labels))
    X, n_trees = tables.as_text(split.X, "object"), options.rounds(N_TREES)
    settings = {"loss": "log_loss", "n_estimators": n_trees, "max_depth": DEPTH, "n_jobs": N_THREADS, "verbose": False}
    settings["categorical_features"] = tables.categorical_columns(frame)  # some hold numbers as text
    predictors = {
        f"fastgb {shape}": Booster(grow_policy=shape, **settings).fit(X, split.y).predict_proba for shape in SHAPES
    }
    if HAS_CATBOOST:
        model = default_catboost("log_loss", tables.categorical_columns(frame), iterations=n_trees, depth=DEPTH)
        predictors["CatBoost"] = partial(model.fit(X, split.y).predict_proba, thread_count=N_THREADS)

    seconds = {}
    for dtype in DTYPES:
        texts = tables.as_text(frame, dtype)
        calls = {name: partial(predict, texts) for name, predict in predictors.items()}
        for call in calls.values():
            call()
        seconds[dtype] = {name: run.seconds for name, run in race(calls, options.repeats).items()}
    return seconds


def report(results: dict[str, Seconds], options: Options) -> Section:
    rows, leads = [], []
    for job, by_dtype in results.items():
        for dtype, seconds in by_dtype.items():
            row = {"ms to predict": f"{job}, {dtype}"} | {name: figure(1000 * value) for name, value in seconds.items()}
            if HAS_CATBOOST:
                leads.append(seconds["CatBoost"] / max(seconds[f"fastgb {shape}"] for shape in SHAPES))
                row["speed-up"] = f"{leads[-1]:.1f}x"
            rows.append(row)
    summary = "CatBoost is not installed, so there is nothing to compare with."
    if leads:
        summary = (
            f"Speed-up over CatBoost: {geometric_mean(leads):.1f}x as a geometric mean and {min(leads):.1f}x at least; "
            f"target {TARGET}x on each: {verdict(min(leads) >= TARGET)}."
        )
    method = (
        f"{N_TREES} trees of depth {DEPTH} predict all rows of a pandas frame whose text columns have the dtype shown. "
        f"The speed-up is that of fastgb's slower tree shape. {race_rules(options.repeats)}"
    )
    return Section("Prediction from text columns", summary, [method, table(rows)])
