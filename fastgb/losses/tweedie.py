"""Deviances under a log link: Poisson at power 1, gamma at power 2, and Tweedie between."""

from collections.abc import Iterator

import numpy as np

from fastgb.data.examples import Examples
from fastgb.losses.base import Loss, Target, gradient_kernel, loss_kernel, unit_of
from fastgb.losses.links import exp
from fastgb.runtime.arithmetic import exact_log, exp64, log64
from fastgb.runtime.compiler import inline
from fastgb.runtime.structs import Array
from fastgb.runtime.vectors import Vector, maximum, where

MAX_OFFSET = 200


@inline
def _derivatives(score: Vector, label: Vector, power: float) -> tuple[Vector, Vector]:
    expected = exp64(score * (2 - power))
    observed = label if power == 1 else label * exp64(score * (1 - power))
    return expected - observed, expected * (2 - power) + observed * (power - 1)


@inline
def _deviance(score: Vector, label: Vector, power: float) -> Vector:
    log_label = log64(maximum(label, 1e-300))
    if power == 1:
        return (label * (log_label - score) - label + exp64(score)) * 2
    if power == 2:
        return (score - log_label + label * exp64(-score) - 1) * 2
    own = where(label > 0, exp64(log_label * (2 - power)), 0) / ((1 - power) * (2 - power))
    return (own - label * exp64(score * (1 - power)) / (1 - power) + exp64(score * (2 - power)) / (2 - power)) * 2


class Tweedie(Loss):
    link, max_step = "log", 3.0
    gradients, losses = gradient_kernel(_derivatives), loss_kernel(_deviance)

    def __init__(self, name: str, examples: Examples, power: float) -> None:
        self.name, self.settings = name, (power,)
        self.gradient_unit = self.hessian_unit = unit_of(
            examples.bounds(self.encode(examples.labels))[1] ** (2 - power)
        )
        if examples.offset is not None and (size := np.abs(examples.offset).max()) > MAX_OFFSET:
            raise ValueError(f"offset reaches a size of {size:g}. Under a log link, pass the log of the exposure.")

    def encode(self, labels: Array) -> Array:
        labels = super().encode(labels)
        if count := np.count_nonzero(labels <= 0 if self.name == "gamma" else labels < 0):
            fault = "zero or negative" if self.name == "gamma" else "negative"
            raise ValueError(f"y is {fault} in {count} row(s), which the loss {self.name} does not allow.")
        return labels

    def start(self, examples: Examples) -> list[float]:
        observed, expected, power = examples.labels.astype(np.float64), 1.0, self.settings[0]
        if examples.offset is not None:
            observed *= exp(examples.offset * (1 - power))
            expected = examples.mean(exp(examples.offset * (2 - power)))
        return [exact_log(examples.mean(observed) / expected or 1e-12)]

    def statistic_targets(self, examples: Examples) -> Iterator[Target]:
        yield Target(examples.labels, None if examples.offset is None else exp(examples.offset))
