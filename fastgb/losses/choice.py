"""From the `loss` parameter and the labels to a loss."""

import numpy as np

from fastgb.features.examples import Examples
from fastgb.losses.base import Loss
from fastgb.losses.classification import LogLoss, distinct
from fastgb.losses.regression import SquaredError
from fastgb.params import Params


def _infer_name(examples: Examples) -> str:
    labels = examples.labels
    if examples.has_categorical_labels or labels.dtype.kind in "bO":
        return "log_loss"
    if labels.dtype.kind in "iuf":
        least, most = labels.min(), labels.max()
        if least != most and ((labels == least) | (labels == most)).all():
            return "log_loss"
        if least == most or (labels != np.round(labels)).any():
            return "squared_error"
    raise ValueError(
        f"Labels such as {labels[:3].tolist()} could be classes or amounts. Set loss='log_loss' or loss='squared_error'."
    )


def make_loss(params: Params, examples: Examples) -> Loss:
    name = params.loss or _infer_name(examples)
    return LogLoss(distinct(examples.labels)) if name == "log_loss" else SquaredError(examples.labels)
