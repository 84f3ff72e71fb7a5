"""With `n_estimators` unset: choose the other settings from the data, and the rounds by early stopping.

1. A *race* of quick runs on a holdout picks a preset, and whether several outputs share their trees.
2. A *stopped run* of the winner, at a lower rate, finds the number of rounds.
3. The *final runs* take those rounds on all the rows, and are averaged. With an `eval_set`, 2 is the result instead.
"""

import itertools
import math
from dataclasses import replace

from fastgb.params import VARIABLE, Params
from fastgb.training.automatic.presets import MOST_RATE, NOISY, from_preset
from fastgb.training.automatic.race import Entrant, Race
from fastgb.training.averaging import run_models
from fastgb.training.problem import Problem
from fastgb.training.round_limits import ROUNDS_WITHOUT_HOLDOUT
from fastgb.training.run import RunResult

SHORT_RACE = 50  # rounds: a winner that took more will be slow at a low rate, so its rate may rise
FINAL_SPEED_UP = 1.1  # of the rate: all the rows, and averaging, both put off overfitting
# Limits on the final runs together, which trade a little accuracy for the time of a fit and the size of its model.
MOST_WORK = 2.5e10  # rows times columns times trees
MOST_NODES = 5e6
# What an output of a shared tree counts for in those.
COLUMNS_AN_OUTPUT = 2
VALUES_A_NODE = 3  # they take less room, but ONNX needs two nodes for each


def fit_automatically(given: Params, problem: Problem) -> RunResult:
    """The parameters that come back leave nothing to choose, and give the same model."""
    ordinary = from_preset(given, problem, NOISY.plain._replace(policy="depthwise"))
    validated = problem.validated(ordinary)
    if not validated.is_validated:
        return run_models(_without_stopping(ordinary, ROUNDS_WITHOUT_HOLDOUT), problem)

    race = Race(given, validated)
    params = _stopped_params(given, race)
    if validated.holdout is None:  # no training rows were held out, so there are none to take back
        stopped = run_models(params, validated)
        return replace(stopped, params=_without_stopping(stopped.params, stopped.n_rounds))

    stopped = run_models(replace(params, n_models=1), validated)
    if not stopped.was_cut_short:
        params = _final_params(given, race, stopped, problem)
        final = run_models(params, problem.unwatched())
        if final.was_cut_short:
            stopped = replace(stopped, stop_reason=final.stop_reason)
        if final.n_rounds == params.n_estimators:
            return replace(stopped, model=final.model, params=final.params, problem=final.problem)
    # Time ran out or a callback said stop, so the stopped run's model is the best there is.
    return replace(stopped, params=replace(stopped.params, n_estimators=stopped.n_rounds))


def _without_stopping(params: Params, n_rounds: int) -> Params:
    return replace(params, n_estimators=n_rounds, early_stopping_rounds=None, validation_fraction=None)


def _stopped_params(given: Params, race: Race) -> Params:
    params = race.winner.params
    speed_up = min(max(race.winner.result.n_rounds / SHORT_RACE, 1), race.family.most_speed_up)
    rate = round(min(params.learning_rate * speed_up, MOST_RATE), 3)
    return replace(params, learning_rate=given.learning_rate or rate)


def _final_params(given: Params, race: Race, stopped: RunResult, problem: Problem) -> Params:
    """The first final run's settings, with those of the others as its `variants`."""
    may_mix = not given.n_models and given.variants is None
    affordable = _affordable_models(stopped, problem)
    mix: tuple[Entrant, ...] = (race.winner,)
    if may_mix:
        # One more run gains more than a slightly higher rate loses, so all may hurry to make room for it.
        mix = _best_mix(race, stopped, problem, int(affordable) if given.learning_rate else round(affordable))
    haste = max(len(mix) / affordable, 1)

    def at_final_rate(entrant: Entrant) -> Params:
        """All take the same rounds, so a preset that peaked later than the winner gets a higher rate."""
        lateness = min(max(entrant.result.n_rounds / race.winner.result.n_rounds, 0.5), 1.5)
        rate = round(stopped.params.learning_rate * FINAL_SPEED_UP * haste * lateness, 3)
        return replace(entrant.params, learning_rate=given.learning_rate or rate)

    first, *others = map(at_final_rate, mix)
    final = _without_stopping(first, math.ceil(stopped.n_rounds / haste))
    if not may_mix:
        return final
    variants = [
        {name: getattr(each, name) for name in VARIABLE if getattr(each, name) != getattr(first, name)}
        for each in others
    ]
    return replace(final, n_models=len(mix), variants=variants if any(variants) else None)


def _affordable_models(stopped: RunResult, problem: Problem) -> float:
    """How many runs like the stopped one fit the limits on work and size; at least one."""
    n_columns = problem.dataset.schema.n_columns + len(problem.dataset.levels)  # a category becomes two features
    forest = stopped.model.forest
    work_a_row = max(n_columns, 16)
    n_nodes: float = len(forest.feature)
    if forest.is_shared:
        work_a_row += COLUMNS_AN_OUTPUT * problem.loss.n_outputs
        n_nodes += forest.value.size / VALUES_A_NODE
    work = len(problem.dataset) * work_a_row * len(forest.size)
    return max(min(MOST_WORK / work, MOST_NODES / n_nodes), 1)


def _best_mix(race: Race, stopped: RunResult, problem: Problem, most_models: int) -> tuple[Entrant, ...]:
    """The runs to average, the winner first. A preset may come twice only if another seed would change it."""
    n_others = min(most_models, race.family.most_models) - 1
    has_statistics = any(each.kind == "statistic" for each in stopped.model.derived.features)
    is_shuffled = has_statistics and problem.dataset.turns.time is None
    is_sampled = min(stopped.params.colsample, stopped.params.subsample) < 1
    if is_shuffled or is_sampled:
        mixes = list(itertools.combinations_with_replacement(race.entrants, n_others))
    else:
        others = [each for each in race.entrants if each is not race.winner]
        mixes = [mix for size in range(n_others + 1) for mix in itertools.combinations(others, size)]
    return min(((race.winner, *mix) for mix in mixes), key=race.cost_of)
