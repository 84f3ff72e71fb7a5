"""What default quantile intervals cover, and what share of the total default log-link fits predict, on test rows."""

import numpy as np

from bench import tables, untuned
from bench.options import Options
from bench.page import Section, figure, table, verdict
from bench.timing import timed

INTERVALS = {"80%": [0.1, 0.9], "90%": [0.05, 0.95]}
JOBS = (
    *(
        f"{name}:{width}"
        for name in ("ames", "bike_sharing", "california_housing", "nyc_flights")
        for width in INTERVALS
    ),
    "ames:gamma",
    "california_housing:gamma",
    "fremtpl2:tweedie",
)
COVERAGE_TARGET = 0.02
Result = dict[bool, tuple[float, float]]  # the share and the seconds, by whether the fit was calibrated


def measure(job: str, options: Options) -> Result:
    name, aim = job.split(":")
    settings = {"loss": "quantile", "quantiles": INTERVALS[aim]} if aim in INTERVALS else {"loss": aim}
    splits = list(tables.folds(*tables.shuffled(name, options)))
    untuned.fit(name, splits[0], n_estimators=2, calibrate=True, **settings)  # loads the kernels
    y = np.concatenate([split.y_test for split in splits])

    def share(calibrate: bool) -> tuple[float, float]:
        seconds, models = timed(lambda: [untuned.fit(name, each, calibrate=calibrate, **settings) for each in splits])
        predicted = np.concatenate([model.predict(each.X_test) for model, each in zip(models, splits, strict=True)])
        if aim in INTERVALS:
            return np.mean((predicted[:, 0] <= y) & (y <= predicted[:, 1])), seconds / len(splits)
        return predicted.mean() / np.mean([each.y.mean() for each in splits]), seconds / len(splits)

    return {calibrate: share(calibrate) for calibrate in (True, False)}


def report(results: dict[str, Result], options: Options) -> Section:
    rows = [
        {
            "table and aim": job.replace(":", ", "),
            "calibrated": f"{result[True][0]:.1%}",
            "not": f"{result[False][0]:.1%}",
            "seconds": figure(result[True][1]),
            "seconds without": figure(result[False][1]),
        }
        for job, result in results.items()
    ]
    aims = {job: INTERVALS.get(job.split(":")[1]) for job in results}
    misses = [abs(results[job][True][0] - (levels[1] - levels[0])) for job, levels in aims.items() if levels]
    worst = max(misses, default=0)
    summary = (
        f"An interval's coverage is within {100 * worst:.1f} points of its aim; "
        f"target {100 * COVERAGE_TARGET:.0f}: {verdict(worst <= COVERAGE_TARGET)}."
    )
    method = (
        "Fits with no `n_estimators`, with and without `calibrate`, on the splits of the accuracy benchmark. For an "
        "interval the figure is the share of test labels inside it. For `gamma` and `tweedie` it is the mean "
        "prediction for the test rows over the mean training label. Each time is of one fit."
    )
    return Section("Calibration", summary if misses else "", [method, table(rows)])
