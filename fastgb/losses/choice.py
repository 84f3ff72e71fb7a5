"""From the parameters and the labels to a `Loss`, and to examples as it wants them. Training and selection call it."""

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

# One for each of `params.LOSSES` but `log_loss`. It receives unset parameters as None, and the user's own labels.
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
    """The loss for a user who named none. Labels of more than two whole numbers are an error, as they suit either."""
    labels, all_rows = examples.labels, examples.all_rows
    if examples.has_categorical_labels or labels.dtype.kind in "bO":
        return "log_loss"
    if labels.dtype.kind in "iuf":
        extremes = all_rows.concatenate(labels[[labels.argmin(), labels.argmax()]])
        least, most = extremes.min(), extremes.max()
        if least == most:
            return "squared_error"
        if not all_rows.any(((labels != least) & (labels != most)).any()):  # two values
            return "log_loss"
        if all_rows.any((labels != np.round(labels)).any()):
            return "squared_error"
    fault = f"Labels such as {labels[:3].tolist()} could be classes or amounts."
    raise ValueError(f"{fault} Set loss='log_loss' or loss='squared_error'.")


def make_loss(params: Params, examples: Examples, is_member: Array | None = None, classes: Array | None = None) -> Loss:
    """The loss that `params` names or holds, or else the one that the labels suggest.

    Unless they are given, the classes are those of all the examples. All else comes from the rows that are trained on,
    which `is_member` marks. None marks all.
    """
    wanted = params.loss or _infer_name(examples)

    def all_classes() -> Array:
        return distinct(examples.all_rows.concatenate(distinct(examples.labels))) if classes is None else classes

    if not isinstance(wanted, str):
        return CustomLoss(wanted, examples.take(is_member), all_classes)
    if wanted == "log_loss":
        return LogLoss(all_classes())
    return BUILDERS[wanted](params, examples.take(is_member))


def weights_of_classes(class_weight: str | dict, loss: Loss, examples: Examples) -> dict:
    """A weight for every class, from a dict of some or from "balanced", which gives each class the same total."""
    assert loss.classes is not None
    classes = loss.classes.tolist()
    if isinstance(class_weight, dict):
        if unknown := [label for label in class_weight if label not in classes]:
            raise ValueError(f"class_weight names {unknown}, but the classes are {classes[:10]}.")
        return {label: class_weight.get(label, 1.0) for label in classes}
    totals = examples.weight_by(loss.encode(examples.labels), len(classes))
    mean_total = sum(totals) / np.count_nonzero(totals)
    return {label: float(mean_total / total) if total else 1.0 for label, total in zip(classes, totals, strict=True)}


def encode_examples(examples: Examples, loss: Loss, class_weight: dict | None) -> Examples:
    """The examples with labels as the loss encodes them, and with class weights folded into the rows' weights."""
    labels = loss.encode(examples.labels)
    if examples.offset is not None and loss.link == "softmax":
        raise ValueError("An offset needs a single score, but there are more than two classes.")
    weights = examples.weights
    if class_weight and loss.classes is not None:
        factors = np.array([class_weight.get(label, 1.0) for label in loss.classes.tolist()])[labels]
        weights = factors if weights is None else weights * factors
    return replace(examples, labels=labels, weights=weights)
