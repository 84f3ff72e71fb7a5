"""Deviances under a log link: Poisson at power 1, gamma at power 2, and Tweedie between.

A score is the log of the predicted mean, and an offset is the log of an exposure.
"""

from collections.abc import Iterator

import numpy as np

from fastgb.data.examples import Examples
from fastgb.losses.base import MAX_LOG_STEP, Loss, StatisticTarget, unit_of
from fastgb.losses.links import exp
from fastgb.losses.rowwise import gradient_kernel, loss_kernel
from fastgb.runtime.arithmetic import exact_log, exp64, log64
from fastgb.runtime.compiler import inline
from fastgb.runtime.structs import Array
from fastgb.runtime.vectors import Vector, maximum, where

MAX_OFFSET = 200  # so that its exponential, times a label, stays finite
MEAN_OF_ZEROS = 1e-12  # stands in for the mean if every label is 0, which has no log


@inline
def _derivatives(score: Vector, label: Vector, power: float) -> tuple[Vector, Vector]:
    """Those of half the deviance."""
    expected = exp64(score * (2 - power))
    observed = label if power == 1 else label * exp64(score * (1 - power))
    return expected - observed, expected * (2 - power) + observed * (power - 1)


@inline
def _deviance(score: Vector, label: Vector, power: float) -> Vector:
    log_label = log64(maximum(label, 1e-300))  # finite for a label of 0
    if power == 1:
        return (label * (log_label - score) - label + exp64(score)) * 2
    if power == 2:
        return (score - log_label + label * exp64(-score) - 1) * 2
    label_term = where(label > 0, exp64(log_label * (2 - power)), 0) / ((1 - power) * (2 - power))
    mixed_term = label * exp64(score * (1 - power)) / (1 - power)
    score_term = exp64(score * (2 - power)) / (2 - power)
    return (label_term - mixed_term + score_term) * 2


class Tweedie(Loss):
    link = "log"
    gradients = gradient_kernel(_derivatives)
    losses = loss_kernel(_deviance)
    max_step = MAX_LOG_STEP

    def __init__(self, name: str, examples: Examples, power: float) -> None:
        self.name = name
        self.settings = (power,)
        _, largest_label = examples.bounds(self.encode(examples.labels))
        self.gradient_unit = self.hessian_unit = unit_of(largest_label ** (2 - power))
        if examples.offset is not None and (size := np.abs(examples.offset).max()) > MAX_OFFSET:
            raise ValueError(f"offset reaches a size of {size:g}. Under a log link, pass the log of the exposure.")

    def encode(self, labels: Array) -> Array:
        labels = super().encode(labels)
        is_gamma = self.name == "gamma"
        if count := np.count_nonzero(labels <= 0 if is_gamma else labels < 0):
            fault = "zero or negative" if is_gamma else "negative"
            raise ValueError(f"y is {fault} in {count} row(s), which the loss {self.name} does not allow.")
        return labels

    def start(self, examples: Examples) -> list[float]:
        (power,) = self.settings
        observed = examples.labels.astype(np.float64)
        expected = 1.0
        if examples.offset is not None:
            observed *= exp(examples.offset * (1 - power))
            expected = examples.mean(exp(examples.offset * (2 - power)))
        return [exact_log((examples.mean(observed) / expected) or MEAN_OF_ZEROS)]

    def statistic_targets(self, examples: Examples) -> Iterator[StatisticTarget]:
        yield StatisticTarget(examples.labels, None if examples.offset is None else exp(examples.offset))
