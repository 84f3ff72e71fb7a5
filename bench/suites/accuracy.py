"""Default fits against the best of six peer set-ups on each table, and their time against ChimeraBoost's default.

ChimeraBoost is told to stop after PEER_SECONDS, an environment variable. Set it to inf to let every fit finish.
"""

import json
import math
import os
from functools import partial
from importlib.util import find_spec
from statistics import geometric_mean, median
from time import perf_counter
from typing import NamedTuple

from bench import tables, untuned
from bench.options import N_THREADS, Options
from bench.page import Section, figure, table, verdict
from bench.timing import timed

WHOLE = "airline_3m:all_rows"
JOBS = (*untuned.TABLES, WHOLE)
MEAN_TARGET, MEDIAN_TARGET, EACH_TARGET, WHOLE_SECONDS = 0.99, 1.0, 1.02, 60
PEER_SECONDS = float(os.environ.get("PEER_SECONDS", "60"))
WARM_UP_ROWS, WARM_UP_PEER_ROWS = 1000, 20_000


class Result(NamedTuple):
    loss: float
    seconds: float
    peer: str = ""
    peer_loss: float = 0.0
    chimera_seconds: float | None = None
    was_stopped: bool = False


def _time_chimeraboost(name: str, split: tables.Split) -> tuple[float, bool]:
    from chimeraboost import ChimeraBoostClassifier, ChimeraBoostRegressor, warmup

    kind = {
        "log_loss": ChimeraBoostClassifier,
        "squared_error": ChimeraBoostRegressor,
        "poisson": partial(ChimeraBoostRegressor, loss="Poisson"),
    }[tables.own_loss_name(name)]

    def fit(n_rows: int, seconds: float, **settings: int) -> bool:
        deadline, stops = perf_counter() + seconds, []

        def is_late(*_: object) -> bool:
            stops.append(perf_counter() > deadline)
            return stops[-1]

        categorical = tables.categorical_columns(split.X) or None
        kind(thread_count=N_THREADS, **settings).fit(
            split.X[:n_rows], split.y[:n_rows], cat_features=categorical, callbacks=is_late
        )
        return any(stops)

    warmup()
    fit(WARM_UP_PEER_ROWS, math.inf, n_estimators=10)
    return timed(partial(fit, len(split.y), PEER_SECONDS))


def measure(job: str, options: Options) -> Result:
    name = job.partition(":")[0]
    X, y = tables.shuffled(name, options, None if job == WHOLE else tables.ROW_CAP)
    untuned.fit(name, tables.Split(X[:WARM_UP_ROWS], y[:WARM_UP_ROWS], None, None))
    if job == WHOLE:
        return Result(0.0, timed(partial(untuned.fit, name, tables.Split(X, y, None, None))).seconds)
    splits = list(tables.folds(X, y))
    seconds, models = zip(*(timed(partial(untuned.fit, name, split)) for split in splits), strict=True)
    recorded = json.loads((options.data / "peer_losses.json").read_text())[name]
    peer = min(recorded, key=lambda each: recorded[each]["loss"])
    chimera = _time_chimeraboost(name, splits[0]) if find_spec("chimeraboost") else ()
    return Result(untuned.mean_loss(name, models, splits), seconds[0], peer, recorded[peer]["loss"], *chimera)


def _row(job: str, result: Result) -> dict[str, str]:
    row = {
        "table": job,
        "fastgb loss": figure(result.loss, 4),
        "best peer": result.peer.replace("_", " "),
        "its loss": figure(result.peer_loss, 4),
        "ratio": f"{result.loss / result.peer_loss:.3f}",
        "fastgb seconds": figure(result.seconds),
    }
    if result.chimera_seconds:
        row["ChimeraBoost seconds"] = "over " * result.was_stopped + figure(result.chimera_seconds)
    return row


def report(results: dict[str, Result], options: Options) -> Section:
    judged, claims = {job: each for job, each in results.items() if job != WHOLE}, []
    if ratios := [each.loss / each.peer_loss for each in judged.values()]:
        mean, middle, worst = geometric_mean(ratios), median(ratios), max(ratios)
        claims.append(
            f"Test loss over the best peer's: {mean:.3f} as a geometric mean, {middle:.3f} on the median table and "
            f"{worst:.3f} at worst; targets {MEAN_TARGET}, {MEDIAN_TARGET:.2f} and {EACH_TARGET}: "
            f"{verdict(mean <= MEAN_TARGET and middle <= MEDIAN_TARGET and worst <= EACH_TARGET)}."
        )
    if times := [each.seconds / each.chimera_seconds for each in judged.values() if each.chimera_seconds]:
        share, bound = geometric_mean(times), "at most " * any(each.was_stopped for each in judged.values())
        claims.append(
            f"Fit time over ChimeraBoost's, as a geometric mean: {bound}{share:.2f}; target 1: {verdict(share <= 1)}."
        )
    if WHOLE in results:
        seconds = results[WHOLE].seconds
        claims.append(
            f"All 3 million rows of airline_3m take {figure(seconds)} s; "
            f"target {WHOLE_SECONDS}: {verdict(seconds < WHOLE_SECONDS)}."
        )
    method = (
        f"`Booster(loss=...)` on at most {tables.ROW_CAP:,} rows of each table. {untuned.LOSSES} The peers' losses are "
        "those recorded on the same splits in `peer_losses.json`, beside the tables: the defaults of CatBoost, "
        "ChimeraBoost, LightGBM and XGBoost, and the last two with tuned settings and early stopping. Times are of one "
        "fit on the first fold, in this run, after a warm-up. "
        f'"Over" marks a fit that was told to stop after {PEER_SECONDS:g} s, so its whole time is longer; the '
        "environment variable `PEER_SECONDS` sets that limit."
    )
    rows = [table([_row(*each) for each in judged.items()])] if judged else []
    return Section("Accuracy with no settings", " ".join(claims), [method, *rows])
