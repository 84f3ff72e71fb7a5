"""With `n_estimators` unset: choose the other settings from the data, and the rounds by early stopping."""

import itertools
import math
from dataclasses import replace
from typing import Any

from fastgb.params import VARIABLE, Params
from fastgb.training.automatic.presets import MOST_RATE, NOISY, from_preset
from fastgb.training.automatic.race import Entrant, Race
from fastgb.training.averaging import run_models
from fastgb.training.problem import Problem
from fastgb.training.run import RunResult

ROUNDS_WITHOUT_HOLDOUT = 100
MOST_WORK, MOST_NODES = 2.5e10, 5e6  # of all the models together; work is rows times columns times trees
SCALES, LEAST_EVIDENCE = (0.95, 0.9, 0.85), 2.0  # in log-likelihood of the held rows
SHORT_RACE = 50  # rounds
FINAL_PACE = 1.1  # all the rows, and averaging, both put off overfitting


def _for_all_rows(params: Params, n_rounds: int) -> Params:
    return replace(params, n_estimators=n_rounds, early_stopping_rounds=None, validation_fraction=None)


def _for_trial(given: Params, race: Race) -> Params:
    params, length = race.winner.params, race.winner.outcome.model.forest.n_rounds / SHORT_RACE
    rate = min(params.learning_rate * min(max(length, 1), race.family.most_pace), MOST_RATE)
    return replace(params, learning_rate=given.learning_rate or round(rate, 3))


def _affordable_models(trial: RunResult, problem: Problem) -> float:
    """How many runs like the trial fit the limits on work and size; at least one."""
    forest, n_columns = trial.model.forest, problem.dataset.schema.n_columns + len(problem.dataset.levels)
    work = len(problem.dataset) * max(n_columns, 16) * len(forest.size)
    return max(min(MOST_WORK / work, MOST_NODES / len(forest.feature)), 1)


def _best_mix(race: Race, trial: RunResult, problem: Problem, most_models: int) -> tuple[Entrant, ...]:
    """The runs to average, the winner first. A style may come twice only if another seed would change it."""
    n_others = min(most_models, race.family.most_models) - 1
    has_statistics = any(each.kind == "statistic" for each in trial.model.derived.features)
    is_shuffled = has_statistics and problem.dataset.turns.time is None
    if is_shuffled or min(trial.params.colsample, trial.params.subsample) < 1:
        mixes = list(itertools.combinations_with_replacement(race.entrants, n_others))
    else:
        others = [each for each in race.entrants if each is not race.winner]
        mixes = [mix for size in range(n_others + 1) for mix in itertools.combinations(others, size)]
    return min(((race.winner, *mix) for mix in mixes), key=race.cost_of)


def _leaf_scale(race: Race, mix: tuple[Entrant, ...], n_held: int) -> float:
    """Where classes are nearly separable, boosting is overconfident well before it stops gaining."""
    if race.winner.params.loss != "log_loss" or race.winner.params.eval_metric is not None:
        return 1.0
    scale = min(SCALES, key=lambda each: race.cost_of(mix, each))
    return scale if (race.cost_of(mix) - race.cost_of(mix, scale)) * n_held > LEAST_EVIDENCE else 1.0


def _mixed(given: Params, race: Race, trial: RunResult, problem: Problem, n_held: int) -> Params:
    """The settings of the last runs. All take the same rounds, so a style that peaked later gets a higher rate."""
    is_free = not given.n_models and given.variants is None
    affordable = _affordable_models(trial, problem)
    # One more run gains more than a slightly higher rate loses, so all may hurry to make room for it.
    most_models = int(affordable) if given.learning_rate else round(affordable)
    mix = _best_mix(race, trial, problem, most_models) if is_free else (race.winner,)
    haste = max(len(mix) / affordable, 1)

    def paced(entrant: Entrant) -> Params:
        lateness = entrant.outcome.model.forest.n_rounds / race.winner.outcome.model.forest.n_rounds
        rate = trial.params.learning_rate * FINAL_PACE * haste * min(max(lateness, 0.5), 1.5)
        return replace(entrant.params, learning_rate=given.learning_rate or round(rate, 3))

    def changes(other: Params) -> dict[str, Any]:
        return {name: getattr(other, name) for name in VARIABLE if getattr(other, name) != getattr(first, name)}

    first = replace(paced(race.winner), leaf_scale=given.leaf_scale or _leaf_scale(race, mix, n_held))
    final = _for_all_rows(first, math.ceil(trial.model.forest.n_rounds / haste))
    if not is_free:
        return final
    variants = [changes(paced(each)) for each in mix[1:]]
    return replace(final, n_models=1 + len(variants), variants=variants if any(variants) else None)


def fit_automatically(given: Params, problem: Problem) -> RunResult:
    """The parameters that come back leave nothing to choose, and give the same model."""
    ordinary = from_preset(given, problem, NOISY.plain._replace(policy="depthwise"))
    validated = problem.validated(ordinary)
    if not validated.is_validated:
        return run_models(_for_all_rows(ordinary, ROUNDS_WITHOUT_HOLDOUT), problem)
    race = Race(given, validated)
    params = _for_trial(given, race)
    holdout = validated.holdout
    trial = run_models(params if holdout is None else replace(params, n_models=1), validated)
    forest = trial.model.forest
    if holdout is None:
        return replace(trial, params=_for_all_rows(trial.params, forest.n_rounds))
    if not trial.was_cut_short:
        params = _mixed(given, race, trial, problem, len(holdout.rows))
        final = run_models(params, problem.unwatched())
        trial = replace(trial, stop_reason=final.stop_reason if final.was_cut_short else trial.stop_reason)
        if final.model.forest.n_rounds == params.n_estimators:
            return replace(trial, model=final.model, params=final.params, problem=final.problem)
    return replace(trial, params=replace(trial.params, n_estimators=forest.n_rounds))
