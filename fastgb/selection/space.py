"""The settings that a search tries: the default space, and distinct draws from that or from a user's."""

import random
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.stats import loguniform, randint, uniform
from sklearn.model_selection import ParameterGrid, ParameterSampler

from fastgb.params import MAX_SYMMETRIC_DEPTH, Params
from fastgb.runtime.structs import Array
from fastgb.selection.splitting import SEED_LIMIT
from fastgb.training.settings import LOSS_OF_SETTING

_DRAWS_PER_TRIAL = 10  # spares, since a distribution over whole numbers repeats itself


def default_space(given: Params, weights: Array | None) -> dict[str, Any]:
    """The settings that matter most, without those that the user gave or that would clash with them."""
    mean_weight = 1.0 if weights is None else float(weights.mean())
    space = {
        "learning_rate": loguniform(0.03, 0.2),
        "reg_lambda": loguniform(0.3 * mean_weight, 50 * mean_weight),
        "subsample": uniform(loc=0.6, scale=0.4),  # up to 1
        "colsample": uniform(loc=0.4, scale=0.6),
    }
    if given.grow_policy == "leafwise":
        space["max_leaves"] = [8, 16, 32, 64, 128, 256]
    elif given.max_leaves is None:
        space["max_depth"] = randint(3, 11)
        if (given.max_depth or 0) <= MAX_SYMMETRIC_DEPTH:
            space["grow_policy"] = ["depthwise", "symmetric"]
    return {name: values for name, values in space.items() if getattr(given, name) is None}


def _draws(parts: Any, n_draws: int, seed: int) -> Iterable[dict[str, Any]]:
    if any(hasattr(values, "rvs") for part in parts for values in part.values()):  # a distribution
        return ParameterSampler(parts, n_draws, random_state=seed)
    grid = ParameterGrid(parts)  # ParameterSampler would give a small one in its own order
    numbers = random.Random(seed).sample(range(len(grid)), min(n_draws, len(grid)))
    return (grid[number] for number in numbers)


def _read_space(space: Any, given: Params) -> Sequence[Mapping[str, Any]]:
    """The space as a list of dicts, or an error if its trials could not be compared."""
    parts = space if isinstance(space, list | tuple) else [space]
    if not parts or not all(isinstance(part, Mapping) for part in parts):
        raise TypeError(f"space must be a dict of lists or SciPy distributions, or a list of such, but is {space!r}.")
    for name in sorted(set().union(*parts)):
        if name in ("eval_metric", "class_weight"):
            raise ValueError(f"space cannot hold {name}, which changes how trials are scored. Set it on the model.")
        if name in ("loss", *LOSS_OF_SETTING) and given.eval_metric is None:
            raise ValueError(f"Trials that differ in {name} need one measure. Set eval_metric on the model.")
    return parts


def draw_trials(space: Any, n_trials: int, given: Params) -> list[dict[str, Any]]:
    """Distinct settings: fewer than `n_trials` if the space has no more."""
    parts = _read_space(space, given)
    distinct = {}
    for draw in _draws(parts, n_trials * _DRAWS_PER_TRIAL, given.random_state % SEED_LIMIT):
        plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in draw.items()}
        distinct[repr(plain)] = plain
        if len(distinct) == n_trials:
            break
    return list(distinct.values())
