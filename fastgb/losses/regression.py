"""Losses on the difference between a score and a label: squared, Huber, quantile and absolute. See `rowwise.py`."""

from collections.abc import Callable, Sequence

import numpy as np

from fastgb.data.examples import Examples
from fastgb.losses.base import Loss, unit_of
from fastgb.losses.links import apply_link
from fastgb.losses.rowwise import Targets, gradient_kernel, loss_kernel
from fastgb.runtime.compiler import inline
from fastgb.runtime.exact_sums import exact_quantiles
from fastgb.runtime.structs import Array
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.runtime.vectors import Vector, like, maximum, minimum, where


def quantiles_of(values: Array, alphas: Sequence[float], examples: Examples) -> list[float]:
    """[alpha]: the weighted quantiles of `values`, which has one for each of the examples."""
    return exact_quantiles(values, alphas, examples.weights, examples.all_rows)


def spread_of(examples: Examples) -> float:
    """How large an error can be: the range of the residuals, or their size if all are equal."""
    least, most = examples.bounds(examples.residuals())
    return (most - least) or abs(least)


@inline
def _squared_derivatives(score: Vector, label: Vector, _: float) -> tuple[Vector, Vector]:
    """Those of half the squared error, so that the hessian is 1."""
    return score - label, like(score, 1)


@inline
def _squared(score: Vector, label: Vector, _: float) -> Vector:
    return (score - label) * (score - label)


class SquaredError(Loss):
    name = "squared_error"
    gradients = gradient_kernel(_squared_derivatives)
    losses = loss_kernel(_squared)
    has_equal_hessians = True

    def __init__(self, examples: Examples) -> None:
        self.encode(examples.labels)  # for its check of the labels
        self.gradient_unit = unit_of(spread_of(examples))

    def start(self, examples: Examples) -> list[float]:
        residuals = examples.residuals()
        least, _ = examples.bounds(residuals)  # taken out, so that a large common part costs no precision
        return [least + examples.mean(residuals - least)]


@inline
def _huber_derivatives(score: Vector, label: Vector, delta: float) -> tuple[Vector, Vector]:
    """The curvature is that of the parabola which touches the loss from above, so a step never overshoots."""
    error = score - label
    return minimum(maximum(error, -delta), delta), like(score, delta) / maximum(abs(error), delta)


@inline
def _huber(score: Vector, label: Vector, delta: float) -> Vector:
    distance = abs(score - label)
    clipped = minimum(distance, delta)
    return clipped * (distance - clipped / 2)


class Huber(Loss):
    """Squared up to an error of `delta`, and absolute beyond. By default it is the median absolute deviation."""

    name = "huber"
    gradients = gradient_kernel(_huber_derivatives)
    losses = loss_kernel(_huber)

    def __init__(self, examples: Examples, delta: float | None) -> None:
        self.encode(examples.labels)  # for its check of the labels
        if delta is None:
            distances = np.abs(examples.residuals() - self.start(examples)[0])
            delta = quantiles_of(distances, [0.5], examples)[0] or examples.mean(distances) or 1.0
        self.settings = (delta,)
        self.linear_beyond = delta
        self.gradient_unit = unit_of(min(delta, spread_of(examples)))

    def start(self, examples: Examples) -> list[float]:
        return quantiles_of(examples.residuals(), [0.5], examples)


@inline
def _pinball_derivatives(score: Vector, label: Vector, alpha: float) -> tuple[Vector, Vector]:
    """The true hessian is 0. One of 1 serves to choose splits, and the leaves' values are quantiles."""
    gradient = where(score < label, -alpha, like(score, 0))
    gradient = where(score > label, 1 - alpha, gradient)
    return gradient, like(score, 1)


@inline
def _pinball(score: Vector, label: Vector, alpha: float) -> Vector:
    return maximum((label - score) * alpha, (score - label) * (1 - alpha))


@inline
def _absolute(score: Vector, label: Vector, _: float) -> Vector:
    return abs(score - label)


class Quantile(Loss):
    """The pinball loss, with an output for each of the rising `alphas`."""

    name = "quantile"
    gradients = gradient_kernel(_pinball_derivatives)
    losses = loss_kernel(_pinball)
    has_equal_hessians = True
    leaves_are_quantiles = True

    def __init__(self, alphas: Sequence[float]) -> None:
        self.settings = alphas
        self.link = "sorted" if len(alphas) > 1 else "identity"

    def start(self, examples: Examples) -> list[float]:
        return quantiles_of(examples.residuals(), self.settings, examples)

    def evaluator(self, targets: Targets, examples: Examples, threads: ThreadPool) -> Callable[[], float]:
        """Several quantiles are judged as they are predicted, which is sorted."""
        if self.n_outputs == 1:
            return super().evaluator(targets, examples, threads)
        linked = self.targets(examples, targets.block_size)
        evaluate = super().evaluator(linked, examples, threads)

        def evaluate_sorted() -> float:
            linked.scores[:] = apply_link(self.link, targets.scores)
            return evaluate()

        return evaluate_sorted


class AbsoluteError(Quantile):
    """It trains as the median does, and its value is twice the median's pinball loss."""

    name = "absolute_error"
    losses = loss_kernel(_absolute)

    def __init__(self) -> None:
        super().__init__([0.5])
