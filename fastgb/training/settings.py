"""Check the parameters against the data and the loss (`settle`), and give the unset ones ordinary values (`fill`)."""

import warnings
from dataclasses import replace
from typing import Any

from fastgb.data.dataset import Dataset
from fastgb.errors import NoEffectWarning
from fastgb.growers.settings import DEFAULT_MIN_CHILD_WEIGHT, mean_weight_of
from fastgb.losses.base import Loss
from fastgb.losses.choice import weights_of_classes
from fastgb.params import Params

DEFAULT_LEARNING_RATE = 0.1
CALIBRATED_LOSSES = "gamma", "tweedie"  # at their optimum, predictions do not add up to the labels
LOSS_OF_SETTING = {"quantiles": "quantile", "huber_delta": "huber", "tweedie_power": "tweedie"}
_OF_DATASET = "max_bins", "categorical_features"


def can_be_calibrated(loss: Loss) -> bool:
    return loss.name == "quantile" or loss.link == "log"


def _with_defaults(given: Params, chosen: dict[str, Any]) -> Params:
    return replace(given, **{name: value for name, value in chosen.items() if getattr(given, name) is None})


def _warn_of_idle_settings(given: Params, loss: Loss, has_deciding_set: bool) -> None:
    holds_out = not has_deciding_set and (given.early_stopping_rounds or not given.n_estimators)
    # By name: whether the setting is idle, and if so why.
    idle = {name: (loss.name != owner, f"unless loss is {owner!r}") for name, owner in LOSS_OF_SETTING.items()}
    idle |= {
        "calibrate": (not can_be_calibrated(loss), "unless the loss is 'quantile' or has a log link"),
        "class_weight": (loss.classes is None, "unless the labels are classes"),
        "max_leaves": (given.grow_policy == "symmetric", "on symmetric trees: use max_depth"),
        "multi_output": (loss.n_outputs == 1, "with a single output"),
        "sampling": ((given.subsample or 1) == 1, "unless subsample is under 1"),
        "validation_fraction": (not holds_out, "with an eval_set, or without early stopping"),
    }
    for name, (is_idle, reason) in idle.items():
        if is_idle and getattr(given, name) is not None:
            warnings.warn(f"{name} has no effect {reason}.", NoEffectWarning, stacklevel=6)


def settle(given: Params, dataset: Dataset, loss: Loss, has_deciding_set: bool) -> Params:
    """Set what the Dataset and the loss have already decided."""
    for name in _OF_DATASET:
        value = getattr(given, name)
        if value and value != getattr(dataset, name):
            raise ValueError(f"{name} is {value}, but the Dataset has {getattr(dataset, name)}. Give it to Dataset().")
    if given.boosting == "ordered" and loss.leaves_are_quantiles:
        raise ValueError(f"boosting='ordered' needs Newton steps, which the loss {loss.name} lacks. Use 'plain'.")
    _warn_of_idle_settings(given, loss, has_deciding_set)
    if given.class_weight and loss.classes is not None:
        members = dataset.examples.take(dataset.is_member)
        given = replace(given, class_weight=weights_of_classes(given.class_weight, loss, members))
    chosen: dict[str, Any] = {name: getattr(dataset, name) for name in _OF_DATASET} | {"loss": loss.name}
    for name, owner in LOSS_OF_SETTING.items():
        if loss.name == owner:
            chosen[name] = list(loss.settings) if name == "quantiles" else loss.settings[0]
    if loss.name in CALIBRATED_LOSSES or (loss.name == "quantile" and not given.n_estimators):
        chosen["calibrate"] = True
    if given.early_stopping_rounds and given.n_estimators and not has_deciding_set:
        chosen["validation_fraction"] = 0.1
    return _with_defaults(given, chosen)


def regularisation_unit(dataset: Dataset, loss: Loss) -> float:
    """The default L2 and least hessian are multiples of this, so that small hessians do not drown in them.

    Weights that were normalised are small. Larger ones than 1 count as repeated rows.
    """
    unit = min(1.0, mean_weight_of(dataset.examples.take(dataset.is_member)))
    if loss.link == "log" and loss.hessian_unit < 1:  # hessians follow the labels, whose largest is some 16 usual ones
        return loss.hessian_unit / 16 * unit
    return unit


def fill(given: Params, dataset: Dataset, loss: Loss, chosen: dict[str, Any]) -> Params:
    """An unset parameter takes its `chosen` value, or else the ordinary one."""
    given = _with_defaults(given, chosen)
    unit = regularisation_unit(dataset, loss)
    policy = given.grow_policy or ("leafwise" if given.max_leaves and not given.max_depth else "depthwise")
    ordinary = {
        "grow_policy": policy,
        "n_models": 1 + len(given.variants or ()),
        "learning_rate": DEFAULT_LEARNING_RATE,
        "leaf_scale": 1.0,
        "max_depth": None if policy == "leafwise" else 6,
        "max_leaves": 31 if policy == "leafwise" else None,
        "min_samples_leaf": 1,
        "min_child_weight": DEFAULT_MIN_CHILD_WEIGHT * unit,
        "min_split_gain": 0.0,
        "reg_alpha": 0.0,
        "reg_lambda": unit,
        "subsample": 1.0,
        "sampling": "uniform" if (given.subsample or 1) < 1 else None,
        "colsample": 1.0,
        "one_hot_max_size": 12,
        "level_sets": True,
        "max_combination_size": 3,
        "boosting": "plain",
    }
    return _with_defaults(given, ordinary)
