"""What ordered boosting gains over plain boosting on small tables."""

from functools import partial
from statistics import geometric_mean

import numpy as np

from bench import tables
from bench.options import N_THREADS, Options
from bench.page import Section, change, figure, table
from bench.timing import timed
from fastgb import Booster

JOBS = (
    *("adult", "airline_3m", "amazon_access", "ames", "bank_marketing", "diabetes130", "kick", "nyc_flights"),
    *("california_housing", "higgs_7k"),
)
MODES = ("plain", "ordered")
N_ROWS = 2_000

Result = tuple[np.ndarray, np.ndarray]  # losses and seconds, each as [fold][mode]


def measure(job: str, options: Options) -> Result:
    splits = list(tables.folds(*tables.shuffled(job, options, N_ROWS)))
    models = [Booster(loss=tables.loss_name(job), boosting=mode, n_jobs=N_THREADS, verbose=False) for mode in MODES]
    for model in models:
        model.fit(splits[0].X, splits[0].y)
    losses, seconds = np.empty((2, len(splits), len(MODES)))
    for fold, split in enumerate(splits):
        for mode, model in enumerate(models):
            seconds[fold, mode] = timed(partial(model.fit, split.X, split.y)).seconds
            losses[fold, mode] = tables.model_loss(job, model, split)
    return losses, seconds


def report(results: dict[str, Result], options: Options) -> Section:
    rows, loss_ratios, time_ratios = [], [], []
    for job, (losses, seconds) in results.items():
        (plain, ordered), (plain_seconds, ordered_seconds) = losses.mean(axis=0), np.median(seconds, axis=0)
        loss_ratios.append(ordered / plain)
        time_ratios.append(ordered_seconds / plain_seconds)
        rows.append(
            {
                "table": job,
                "plain loss": figure(plain, 4),
                "ordered loss": figure(ordered, 4),
                "difference": change(ordered / plain),
                "folds where ordered wins": f"{(losses[:, 1] < losses[:, 0]).sum()} of {len(losses)}",
                "plain seconds": figure(plain_seconds),
                "ordered seconds": figure(ordered_seconds),
            }
        )
    summary = (
        f"As geometric means, with no target: ordered boosting changes the test loss by "
        f"{change(geometric_mean(loss_ratios))} and takes {geometric_mean(time_ratios):.2f}x the time. It has the "
        f"lower loss on {sum(ratio < 1 for ratio in loss_ratios)} of {len(rows)} tables."
    )
    method = (
        f"At most {N_ROWS:,} shuffled rows of each table, with no settings but `loss` and `boosting`. Losses "
        f"(log loss, or RMSE for regression) are means of {tables.N_FOLDS} folds, and times are medians."
    )
    return Section("Ordered boosting on small tables", summary, [method, table(rows)])
