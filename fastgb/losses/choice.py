"""From the parameters and the labels to a loss, and to examples as it wants them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fastgb.data.examples import Examples
from fastgb.losses.base import Loss
from fastgb.losses.classification import LogLoss, distinct
from fastgb.losses.custom import CustomLoss
from fastgb.losses.ranking import LambdaRank
from fastgb.losses.regression import AbsoluteError, Huber, Quantile, SquaredError
from fastgb.losses.tweedie import Tweedie
from fastgb.params import Params
from fastgb.runtime.structs import Array

BUILDERS: dict[str, Callable[[Params, Examples], Loss]] = {
    "squared_error": lambda params, examples: SquaredError(examples),
    "absolute_error": lambda params, examples: AbsoluteError(),
    "huber": lambda params, examples: Huber(examples, params.huber_delta),
    "quantile": lambda params, examples: Quantile(params.quantiles or [0.5]),
    "poisson": lambda params, examples: Tweedie("poisson", examples, 1.0),
    "gamma": lambda params, examples: Tweedie("gamma", examples, 2.0),
    "tweedie": lambda params, examples: Tweedie("tweedie", examples, params.tweedie_power or 1.5),
    "lambdarank": lambda params, examples: LambdaRank(),
}


def _infer_name(examples: Examples) -> str:
    labels, all_rows = examples.labels, examples.all_rows
    if examples.has_categorical_labels or labels.dtype.kind in "bO":
        return "log_loss"
    if labels.dtype.kind in "iuf":
        extremes = all_rows.concatenate(labels[[labels.argmin(), labels.argmax()]])
        least, most = extremes.min(), extremes.max()
        if least != most and not all_rows.max(((labels != least) & (labels != most)).any()):
            return "log_loss"
        if least == most or all_rows.max((labels != np.round(labels)).any()):
            return "squared_error"
    raise ValueError(
        f"Labels such as {labels[:3].tolist()} could be classes or amounts. "
        "Set loss='log_loss' or loss='squared_error'."
    )


def make_loss(params: Params, examples: Examples, is_member: Array | None = None, classes: Array | None = None) -> Loss:
    """Unless they are given, the classes are those of all the examples. All else comes from the members."""
    name = params.loss or _infer_name(examples)

    def all_classes() -> Array:
        return distinct(examples.all_rows.concatenate(distinct(examples.labels))) if classes is None else classes

    if not isinstance(name, str):
        return CustomLoss(name, examples.take(is_member), all_classes)
    return LogLoss(all_classes()) if name == "log_loss" else BUILDERS[name](params, examples.take(is_member))


def weights_of_classes(class_weight: str | dict, loss: Loss, examples: Examples) -> dict:
    """A weight for each class, from the parameter and the training examples."""
    assert loss.classes is not None
    classes = loss.classes.tolist()
    if isinstance(class_weight, dict):
        if unknown := [label for label in class_weight if label not in classes]:
            raise ValueError(f"class_weight names {unknown}, but the classes are {classes[:10]}.")
        return {label: class_weight.get(label, 1.0) for label in classes}
    amounts = examples.weight_by(loss.encode(examples.labels), len(classes))
    share = sum(amounts) / np.count_nonzero(amounts)
    return {label: float(share / amount) if amount else 1.0 for label, amount in zip(classes, amounts, strict=True)}


def encode_examples(examples: Examples, loss: Loss, class_weight: dict | None) -> Examples:
    """Labels as numbers, and class weights folded into the rows' weights."""
    labels, weights = loss.encode(examples.labels), examples.weights
    if examples.offset is not None and loss.link == "softmax":
        raise ValueError("An offset needs a single score, but there are more than two classes.")
    if class_weight and loss.classes is not None:
        factors = np.array([class_weight.get(label, 1.0) for label in loss.classes.tolist()])[labels]
        weights = factors if weights is None else weights * factors
    return replace(examples, labels=labels, weights=weights)
