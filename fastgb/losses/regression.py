"""Losses on the difference between a score and a label."""

from collections.abc import Callable, Sequence

import numpy as np

from fastgb.data.examples import Examples
from fastgb.losses.base import Loss, Targets, gradient_kernel, loss_kernel, unit_of
from fastgb.losses.links import apply_link
from fastgb.runtime.arithmetic import exact_quantiles
from fastgb.runtime.compiler import inline
from fastgb.runtime.structs import Array
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.runtime.vectors import Vector, like, maximum, minimum, where


def quantiles_of(values: Array, levels: Sequence[float], examples: Examples) -> list[float]:
    return exact_quantiles(values, levels, examples.weights, examples.all_rows)


def _spread(examples: Examples) -> float:
    least, most = examples.bounds(examples.residuals())
    return most - least or abs(least)


@inline
def _squared_derivatives(score: Vector, label: Vector, _: float) -> tuple[Vector, Vector]:
    return score - label, like(score, 1)


@inline
def _squared(score: Vector, label: Vector, _: float) -> Vector:
    return (score - label) * (score - label)


class SquaredError(Loss):
    name, has_equal_hessians = "squared_error", True
    gradients, losses = gradient_kernel(_squared_derivatives), loss_kernel(_squared)

    def __init__(self, examples: Examples) -> None:
        self.encode(examples.labels)
        self.gradient_unit = unit_of(_spread(examples))

    def start(self, examples: Examples) -> list[float]:
        residuals = examples.residuals()
        least = examples.bounds(residuals)[0]  # so that a large common part costs no precision
        return [least + examples.mean(residuals - least)]


@inline
def _huber_derivatives(score: Vector, label: Vector, delta: float) -> tuple[Vector, Vector]:
    """The curvature is that of the parabola which touches the loss from above, so a step never overshoots."""
    return minimum(maximum(score - label, -delta), delta), like(score, delta) / maximum(abs(score - label), delta)


@inline
def _huber(score: Vector, label: Vector, delta: float) -> Vector:
    inner = minimum(abs(score - label), delta)
    return inner * (abs(score - label) - inner / 2)


class Huber(Loss):
    name = "huber"
    gradients, losses = gradient_kernel(_huber_derivatives), loss_kernel(_huber)

    def __init__(self, examples: Examples, delta: float | None) -> None:
        self.encode(examples.labels)
        if delta is None:
            distances = np.abs(examples.residuals() - self.start(examples)[0])
            delta = quantiles_of(distances, [0.5], examples)[0] or examples.mean(distances) or 1.0
        self.settings, self.gradient_unit = (delta,), unit_of(min(delta, _spread(examples)))

    def start(self, examples: Examples) -> list[float]:
        return quantiles_of(examples.residuals(), [0.5], examples)


@inline
def _pinball_derivatives(score: Vector, label: Vector, level: float) -> tuple[Vector, Vector]:
    return where(score > label, 1 - level, where(score < label, -level, like(score, 0))), like(score, 1)


@inline
def _pinball(score: Vector, label: Vector, level: float) -> Vector:
    return maximum((label - score) * level, (score - label) * (1 - level))


@inline
def _absolute(score: Vector, label: Vector, _: float) -> Vector:
    return abs(score - label)


class Quantile(Loss):
    name, has_equal_hessians, leaves_are_quantiles = "quantile", True, True
    gradients, losses = gradient_kernel(_pinball_derivatives), loss_kernel(_pinball)

    def __init__(self, levels: Sequence[float]) -> None:
        self.settings, self.link = levels, "sorted" if len(levels) > 1 else "identity"

    def start(self, examples: Examples) -> list[float]:
        return quantiles_of(examples.residuals(), self.settings, examples)

    def evaluator(self, targets: Targets, examples: Examples, threads: ThreadPool) -> Callable[[], float]:
        if self.n_outputs == 1:
            return super().evaluator(targets, examples, threads)
        linked = self.targets(examples, targets.block_size)
        evaluate = super().evaluator(linked, examples, threads)

        def evaluate_sorted() -> float:
            linked.scores[:] = apply_link(self.link, targets.scores)
            return evaluate()

        return evaluate_sorted


class AbsoluteError(Quantile):
    name, losses = "absolute_error", loss_kernel(_absolute)

    def __init__(self) -> None:
        super().__init__([0.5])
