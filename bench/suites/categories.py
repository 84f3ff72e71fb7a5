"""Raw tables with categorical columns and no settings, against CatBoost with none."""

import json
from functools import partial
from statistics import fmean, geometric_mean
from typing import NamedTuple

from bench import tables
from bench.entrants import HAS_CATBOOST, default_catboost
from bench.options import N_THREADS, Options
from bench.page import Section, change, figure, table, verdict
from bench.timing import race, timed
from fastgb import Booster

JOBS = ("adult", "airline_3m", "amazon_access", "ames", "bank_marketing", "diabetes130", "kick", "nyc_flights")
MEAN_TARGET, EACH_TARGET, SPEED_TARGET = 1.01, 1.03, 10


class Result(NamedTuple):
    loss: float
    catboost_loss: float
    seconds: float
    catboost_seconds: float | None


def _fit(job: str, split: tables.Split) -> Booster:
    return Booster(loss=tables.loss_name(job), n_jobs=N_THREADS, verbose=False).fit(split.X, split.y)


def _time_catboost(job: str, split: tables.Split, options: Options) -> float:
    make = partial(default_catboost, tables.loss_name(job), tables.categorical_columns(split.X))
    X = tables.as_text(split.X, "category")
    make(iterations=2).fit(X, split.y)
    model = make() if options.scale == 1 else make(iterations=options.rounds(1000))
    return timed(partial(model.fit, X, split.y)).seconds


def measure(job: str, options: Options) -> Result:
    recorded = json.loads((options.data / "peer_losses.json").read_text())[job]["catboost_default"]["loss"]
    splits = list(tables.folds(*tables.shuffled(job, options)))
    loss = fmean(tables.model_loss(job, _fit(job, split), split) for split in splits)  # also the warm-up
    catboost_seconds = _time_catboost(job, splits[0], options) if HAS_CATBOOST else None
    seconds = race({"fastgb": partial(_fit, job, splits[0])}, options.repeats)["fastgb"].seconds
    return Result(loss, recorded, seconds, catboost_seconds)


def report(results: dict[str, Result], options: Options) -> Section:
    rows = []
    for job, result in results.items():
        row = {
            "table": job,
            "fastgb loss": figure(result.loss, 4),
            "CatBoost loss": figure(result.catboost_loss, 4),
            "difference": change(result.loss / result.catboost_loss),
            "fastgb seconds": figure(result.seconds),
        }
        if HAS_CATBOOST:
            row["CatBoost seconds"] = figure(result.catboost_seconds)
            row["speed-up"] = f"{result.catboost_seconds / result.seconds:.1f}x"
        rows.append(row)
    ratios = [result.loss / result.catboost_loss for result in results.values()]
    met = geometric_mean(ratios) <= MEAN_TARGET and max(ratios) <= EACH_TARGET
    summary = (
        f"Test loss against CatBoost's: {change(geometric_mean(ratios))} as a geometric mean and {change(max(ratios))} "
        f"at worst; target {change(MEAN_TARGET)} and {change(EACH_TARGET)}: {verdict(met)}."
    )
    if HAS_CATBOOST:
        speed = geometric_mean(result.catboost_seconds / result.seconds for result in results.values())
        summary += f" Speed-up: {speed:.1f}x; target {SPEED_TARGET}x: {verdict(speed >= SPEED_TARGET)}."
    method = (
        "`Booster(loss=...)` and CatBoost, both at their defaults. The loss is log loss, or RMSE on ames and "
        f"nyc_flights, on every fifth of at most {tables.ROW_CAP:,} shuffled rows; on ames it is the mean of five "
        "folds. CatBoost's losses are those recorded on the same splits in `peer_losses.json`, beside the tables. "
        f"Times are of the first fold, in this run: one fit of CatBoost, and the median of {options.repeats} of fastgb."
    )
    return Section("Categorical columns, with no settings", summary, [method, table(rows)])
