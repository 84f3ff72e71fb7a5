"""Losses on the difference between a score and a label."""

from fastgb.features.examples import Examples
from fastgb.losses.base import Loss, Targets, gradient_kernel, loss_kernel
from fastgb.runtime.arithmetic import exact_mean, power_of_two_above
from fastgb.runtime.compiler import inline
from fastgb.runtime.structs import Array
from fastgb.runtime.vectors import Vector, like

MAX_LABEL = 1e100


@inline
def _squared_derivatives(score: Vector, label: Vector, _: Targets) -> tuple[Vector, Vector]:
    return score - label, like(score, 1)


@inline
def _squared(score: Vector, label: Vector, _: Targets) -> Vector:
    return (score - label) * (score - label)


class SquaredError(Loss):
    name, has_equal_hessians = "squared_error", True
    gradients, losses = gradient_kernel(_squared_derivatives), loss_kernel(_squared)

    def __init__(self, labels: Array) -> None:
        least, most = float(self.encode(labels).min()), float(labels.max())
        if max(most, -least) > MAX_LABEL:
            raise ValueError(f"y reaches {max(most, least, key=abs):g}, but the limit is {MAX_LABEL:g}. Rescale it.")
        self.gradient_unit = power_of_two_above(max(most - least, 1 / MAX_LABEL))

    def start(self, examples: Examples) -> list[float]:
        labels, weights = examples.labels.astype(float, copy=False), examples.weights
        least = float(labels.min())  # so that a large common part costs no precision
        return [least + exact_mean(labels - least, weights)]
