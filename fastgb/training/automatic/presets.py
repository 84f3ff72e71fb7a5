"""The kinds of tree that an automatic fit tries, and the settings that follow from the size of the table.

The values trade accuracy against time over many tables. docs/benchmarks.md has what each part of the fit is worth.
"""

from typing import Any, NamedTuple

from fastgb.params import Params
from fastgb.training.problem import Problem
from fastgb.training.round_limits import patience, round_limit
from fastgb.training.settings import fill, regularisation_unit
from fastgb.training.sharing import shares_trees

RATE_AT_1000_ROWS = 0.04
RATE_POWER = 0.22  # of the rows: a larger table overfits later, and a low rate costs it more time
LEAST_LEARNING = 150  # rounds times rate: the round limit must leave room for so much
MOST_RATE = 0.3
ROWS_PER_L2 = 40  # a tiny table would otherwise hardly move
HELD_ROWS = 4000  # enough to stop by, if that is a tenth to a fifth of the table
DRAWN_COLUMNS = 7  # a tree of a narrow table should see about so many


class Preset(NamedTuple):
    """If the user fixes the order of growth, a preset keeps its size: `depth` or `leaves`, whichever applies."""

    policy: str
    depth: int
    leaves: int
    l2: float
    colsample: float  # of a table of many columns


class Family(NamedTuple):
    """The presets for one kind of table."""

    plain: Preset
    paired: Preset  # also tries features of pairs of columns
    leafwise: Preset
    n_columns: int  # that may be paired
    n_pairs: int
    most_models: int
    most_speed_up: float  # a factor on the learning rate, for a fit that would be long


NOISY = Family(
    plain=Preset("symmetric", depth=6, leaves=16, l2=5, colsample=0.5),
    paired=Preset("symmetric", depth=7, leaves=32, l2=10, colsample=0.5),
    leafwise=Preset("leafwise", depth=5, leaves=24, l2=20, colsample=0.3),
    n_columns=12,
    n_pairs=16,
    most_models=3,
    most_speed_up=1.0,
)
# On clean tables runs differ more, so more of them at a higher rate are the better use of time.
CLEAN = Family(
    plain=Preset("symmetric", depth=8, leaves=64, l2=1, colsample=0.8),
    paired=Preset("symmetric", depth=9, leaves=128, l2=0.5, colsample=0.5),
    leafwise=Preset("leafwise", depth=8, leaves=64, l2=1, colsample=1.0),
    n_columns=8,
    n_pairs=24,
    most_models=5,
    most_speed_up=1.6,
)


def from_preset(given: Params, problem: Problem, preset: Preset, pairs: list[tuple[Any, ...]] | None = None) -> Params:
    """All the settings of a run that stops early. What the user has `given` stays."""
    n_rows = len(problem.dataset)
    n_outputs = problem.loss.n_outputs
    is_shared = shares_trees(given, problem.loss)
    most_rounds = round_limit(n_rows, n_outputs, bool(given.learning_rate), is_shared)
    rate = given.learning_rate or _learning_rate(n_rows, most_rounds)
    policy = _policy(given, preset)
    chosen: dict[str, Any] = {
        "grow_policy": policy,
        "n_estimators": most_rounds,
        "early_stopping_rounds": patience(rate),
        "learning_rate": rate,
        "reg_lambda": _l2(preset, problem) * regularisation_unit(problem.dataset, problem.loss),
        "colsample": _colsample(preset, problem.dataset.schema.n_columns + len(pairs or ())),
        "pair_features": pairs,
    }
    if policy == "leafwise":
        chosen["max_leaves"] = preset.leaves
    else:
        chosen["max_depth"] = preset.depth
    if problem.deciding_set is None:
        chosen["validation_fraction"] = round(min(max(HELD_ROWS / n_rows, 0.1), 0.2), 3)
    return fill(given, problem.dataset, problem.loss, chosen)


def _learning_rate(n_rows: int, most_rounds: int) -> float:
    by_size = RATE_AT_1000_ROWS * (n_rows / 1000) ** RATE_POWER
    return round(min(max(by_size, LEAST_LEARNING / most_rounds), MOST_RATE), 3)


def _policy(given: Params, preset: Preset) -> str:
    if given.grow_policy:
        return given.grow_policy
    if given.max_depth:
        return "depthwise"
    return "leafwise" if given.max_leaves else preset.policy


def _l2(preset: Preset, problem: Problem) -> float:
    l2 = min(preset.l2, max(len(problem.dataset) // ROWS_PER_L2, 1))
    if problem.loss.link == "softmax":  # many classes share the hessian
        return round(l2 * 3 / problem.loss.n_outputs, 4)
    return l2


def _colsample(preset: Preset, n_features: int) -> float:
    if n_features < DRAWN_COLUMNS - 1:
        return 1.0
    return max(preset.colsample, min(round(DRAWN_COLUMNS / n_features, 2), 0.85))
