"""What each part of a default fit is worth: the test loss without it."""

from statistics import geometric_mean
from typing import Any

from bench import tables, untuned
from bench.options import Options
from bench.page import Section, change, table

JOBS = untuned.TABLES
ROW_CAP = 20_000
SWITCHES: dict[str, dict[str, Any]] = {
    "pairs of columns": {"pair_features": []},
    "choice of shape": {"grow_policy": "symmetric", "max_depth": 6},
    "column sampling": {"colsample": 1.0},
    "combinations": {"max_combination_size": 1},
}


def _changes(params: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The last steps of a fit are undone by running its chosen parameters with a change."""
    single = params | {"variants": None, "n_models": 1}
    stopped = {"early_stopping_rounds": params["n_estimators"], "validation_fraction": 0.1}
    return SWITCHES | {
        "mixing": params | {"variants": None},
        "averaging": single,
        "averaging and refit": single | stopped,
    }


def measure(job: str, options: Options) -> dict[str, float]:
    splits = list(tables.folds(*tables.shuffled(job, options, ROW_CAP)))
    defaults = [untuned.fit(job, split) for split in splits]
    loss, changes = untuned.mean_loss(job, defaults, splits), [_changes(each.params_) for each in defaults]

    def loss_without(idea: str) -> float:
        models = [untuned.fit(job, split, **each[idea]) for split, each in zip(splits, changes, strict=True)]
        return untuned.mean_loss(job, models, splits)

    return {idea: loss_without(idea) / loss for idea in changes[0]}


def report(results: dict[str, dict[str, float]], options: Options) -> Section:
    means = {idea: geometric_mean(each[idea] for each in results.values()) for idea in next(iter(results.values()))}
    rows = [
        {"table": job} | {idea: change(ratio) for idea, ratio in ratios.items()}
        for job, ratios in (results | {"geometric mean": means}).items()
    ]
    summary = "Test loss without each, as a geometric mean: " + ", ".join(
        f"{idea} {change(ratio)}" for idea, ratio in means.items()
    )
    switches = "; ".join(
        f"{idea}, `{', '.join(f'{name}={value!r}' for name, value in settings.items())}`"
        for idea, settings in SWITCHES.items()
    )
    method = (
        f"The change from a default fit, on at most {ROW_CAP:,} rows of each table. {untuned.LOSSES} The switches "
        f"are: {switches}. Without mixing, all averaged runs are in the first one's style. Without averaging there is "
        "only that run, and without the refit it leaves a tenth of the rows out to stop on."
    )
    return Section("What each default is worth", f"{summary}.", [method, table(rows)])
