"""What a loss must provide, and the kernels that apply a row-by-row definition."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Annotated, Any

import numpy as np

from fastgb.features.examples import Examples
from fastgb.features.statistics import Target
from fastgb.kernels.routing import block_range
from fastgb.runtime.arithmetic import single
from fastgb.runtime.compiler import Kernel
from fastgb.runtime.structs import Array, Doubles, Struct
from fastgb.runtime.vectors import Vector, interleave, load, store

ROWS = 16  # in a vector


class Targets(Struct):
    """All of it is padded to whole tiles."""

    labels: Doubles
    scores: Annotated[Array, np.float64, 2]  # [output][row]
    pairs: Annotated[Array, np.float32, 2]  # [output][row][hessian, gradient]
    losses: Doubles
    block_size: int
    gradient_factor: float = 1.0  # these bring the derivatives into the range of float32
    hessian_factor: float = 1.0


class Loss:
    name: str
    link = "identity"
    n_outputs = 1
    classes: Array | None = None
    max_step = math.inf
    has_equal_hessians = False
    gradient_unit = hessian_unit = 1.0  # powers of two near the derivatives' sizes
    gradients: Kernel  # (Targets, block): fills `pairs`
    losses: Kernel  # (Targets, block): fills `losses`

    def encode(self, labels: Array) -> Array:
        """The labels as the numbers that the kernels expect, or an error if they do not suit this loss."""
        if labels.dtype.kind not in "biuf":
            raise TypeError(f"The loss {self.name} needs numbers, but y holds {labels[0]!r}. Use loss='log_loss'.")
        return labels

    def start(self, examples: Examples) -> list[float]:
        """The best constant score for each output. Here and below the labels are encoded."""
        raise NotImplementedError

    def statistic_targets(self, examples: Examples) -> Iterator[Target]:
        """What target statistics average: one thing, or one for each output."""
        yield Target(examples.labels if examples.offset is None else examples.labels - examples.offset)


@functools.cache
def gradient_kernel(derivatives: Callable[[Vector, Vector, Any], tuple[Vector, Vector]]) -> Kernel:
    """`derivatives(score, label, targets)` is an `inline` function that returns the gradient and the hessian."""

    def gradients(targets: Targets, block: int) -> None:
        scores, pairs = targets.scores[0], targets.pairs[0]
        gradient_factor, hessian_factor = targets.gradient_factor, targets.hessian_factor
        first, end = block_range(targets.block_size, block, len(scores))
        for row in range(first, end, ROWS):
            gradient, hessian = derivatives(load(scores, row, ROWS), load(targets.labels, row, ROWS), targets)
            store(pairs, 2 * row, interleave(single(hessian * hessian_factor), single(gradient * gradient_factor)))

    return Kernel(gradients)


@functools.cache
def loss_kernel(loss: Callable[[Vector, Vector, Any], Vector]) -> Kernel:
    def losses(targets: Targets, block: int) -> None:
        first, end = block_range(targets.block_size, block, len(targets.labels))
        for row in range(first, end, ROWS):
            here = loss(load(targets.scores[0], row, ROWS), load(targets.labels, row, ROWS), targets)
            store(targets.losses, row, here)

    return Kernel(losses)
