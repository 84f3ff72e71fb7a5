"""The kinds of tree that an automatic fit tries, and the settings that follow from the size of the table."""

import math
from typing import Any, NamedTuple

from fastgb.params import Params
from fastgb.training.problem import Problem
from fastgb.training.settings import fill, mean_weight

MOST_ROUNDS, FEWEST_ROUNDS, MOST_SCORES = 3000, 200, 1e9  # a run's limit follows rows times outputs times rounds
FIRST_RATE, MOST_RATE = 0.04, 0.3  # the first at a thousand rows
ROWS_FOR_A_UNIT_OF_L2 = 40


class Preset(NamedTuple):
    """If the user fixes the order of growth, a style keeps its size."""

    policy: str
    depth: int
    leaves: int
    l2: float
    colsample: float  # of a table of many columns


class Family(NamedTuple):
    plain: Preset
    paired: Preset  # also tries features of pairs of columns
    leafwise: Preset
    n_columns: int  # that may be paired
    n_pairs: int
    most_models: int
    most_pace: float  # a factor on the learning rate, for a fit that would be long


NOISY = Family(
    Preset("symmetric", 6, 16, 5, 0.5),
    Preset("symmetric", 7, 32, 10, 0.5),
    Preset("leafwise", 5, 24, 20, 0.3),
    n_columns=12,
    n_pairs=16,
    most_models=3,
    most_pace=1.0,
)
# On clean tables runs differ more, so more of them at a higher rate are the better use of time.
CLEAN = Family(
    Preset("symmetric", 8, 64, 1, 0.8),
    Preset("symmetric", 9, 128, 0.5, 0.5),
    Preset("leafwise", 8, 64, 1, 1.0),
    n_columns=8,
    n_pairs=24,
    most_models=5,
    most_pace=1.6,
)


def from_preset(given: Params, problem: Problem, style: Preset, pairs: list[tuple[Any, ...]] | None = None) -> Params:
    """The settings of a run that stops early."""
    n_rows, n_columns = len(problem.dataset), problem.dataset.schema.n_columns
    n_rounds = int(min(max(MOST_SCORES / (n_rows * problem.loss.n_outputs), FEWEST_ROUNDS), MOST_ROUNDS))
    rate = given.learning_rate or round(min(max(FIRST_RATE * (n_rows / 1000) ** 0.22, 150 / n_rounds), MOST_RATE), 3)
    policy = given.grow_policy or ("depthwise" if given.max_depth else "leafwise" if given.max_leaves else style.policy)
    n_features = n_columns + len(pairs or ())
    l2 = min(style.l2, max(n_rows // ROWS_FOR_A_UNIT_OF_L2, 1))
    if problem.loss.link == "softmax":  # many classes share the hessian
        l2 = round(l2 * 3 / problem.loss.n_outputs, 4)
    chosen: dict[str, Any] = {
        "grow_policy": policy,
        "n_estimators": 4 * n_rounds if given.learning_rate else n_rounds,
        "early_stopping_rounds": min(max(math.ceil(6 / rate), 20), 300),
        "learning_rate": rate,
        "validation_fraction": None
        if problem.deciding_set is not None
        else round(min(max(4000 / n_rows, 0.1), 0.2), 3),
        "max_depth": None if policy == "leafwise" else style.depth,
        "max_leaves": style.leaves if policy == "leafwise" else None,
        "reg_lambda": l2 * mean_weight(problem.dataset, problem.loss),
        "colsample": 1.0 if n_features < 6 else max(style.colsample, min(round(7 / n_features, 2), 0.85)),
        "pair_features": pairs,
    }
    return fill(given, problem.dataset, problem.loss, chosen)
