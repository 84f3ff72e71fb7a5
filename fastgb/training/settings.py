"""Give every unset parameter a value."""

import warnings
from dataclasses import replace
from typing import Any

from fastgb.errors import NoEffectWarning
from fastgb.features.dataset import Dataset
from fastgb.losses.base import Loss
from fastgb.losses.choice import weights_of_classes
from fastgb.params import Params
from fastgb.runtime.arithmetic import exact_mean

MAX_AUTOMATIC_ROUNDS = 10_000


def _warn_if_set(params: Params, name: str, reason: str) -> None:
    if getattr(params, name) is not None:
        warnings.warn(f"{name} has no effect {reason}.", NoEffectWarning, stacklevel=5)


def resolve(given: Params, dataset: Dataset, loss: Loss, has_eval_set: bool) -> Params:
    for name in ("max_bins", "categorical_features"):
        if (value := getattr(given, name)) and value != getattr(dataset, name):
            raise ValueError(f"{name} is {value}, but the Dataset has {getattr(dataset, name)}. Give it to Dataset().")
    policy = given.grow_policy or ("leafwise" if given.max_leaves and not given.max_depth else "depthwise")
    weights = dataset.examples.take(dataset.is_member).weights
    # Weights that were normalised must not drown in the regularisation; larger ones count as repeated rows.
    weight = 1.0 if weights is None else min(1.0, exact_mean(weights, None))
    chosen: dict[str, Any] = {
        "loss": loss.name,
        "grow_policy": policy,
        "n_estimators": MAX_AUTOMATIC_ROUNDS,
        "early_stopping_rounds": None if given.n_estimators else 50,
        "learning_rate": 0.1,
        "max_depth": None if policy == "leafwise" else 6,
        "max_leaves": 31 if policy == "leafwise" else None,
        "max_bins": dataset.max_bins,
        "min_samples_leaf": 1,
        "min_child_weight": 1e-3 * weight,
        "min_split_gain": 0.0,
        "reg_alpha": 0.0,
        "reg_lambda": weight,
        "subsample": 1.0,
        "colsample": 1.0,
        "categorical_features": dataset.categorical_features,
        "one_hot_max_size": 4,
        "max_combination_size": 2,
        "boosting": "plain",
    }
    for name, owner in {"quantiles": "quantile", "huber_delta": "huber", "tweedie_power": "tweedie"}.items():
        if loss.name == owner:
            chosen[name] = list(loss.settings) if name == "quantiles" else loss.settings[0]
        else:
            _warn_if_set(given, name, f"unless loss is {owner!r}")
    if loss.classes is None:
        _warn_if_set(given, "class_weight", "unless the labels are classes")
    elif given.class_weight:
        members = dataset.examples.take(dataset.is_member)
        given = replace(given, class_weight=weights_of_classes(given.class_weight, loss, members))
    if given.boosting == "ordered" and loss.leaves_are_quantiles:
        raise ValueError(f"boosting='ordered' needs Newton steps, which the loss {loss.name} lacks. Use 'plain'.")
    if policy == "symmetric":
        _warn_if_set(given, "max_leaves", "on symmetric trees: use max_depth")
    if (given.subsample or 1) < 1:
        chosen["sampling"] = "uniform"
    else:
        _warn_if_set(given, "sampling", "unless subsample is under 1")
    if has_eval_set or not (given.early_stopping_rounds or chosen["early_stopping_rounds"]):
        _warn_if_set(given, "validation_fraction", "with an eval_set, or without early stopping")
    else:
        chosen["validation_fraction"] = 0.1
    return replace(given, **{name: value for name, value in chosen.items() if getattr(given, name) is None})
