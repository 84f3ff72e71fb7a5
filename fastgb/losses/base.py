"""What a loss provides. Most losses are two `inline` functions of a score and a label, and a start value."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, NamedTuple

import numpy as np

from fastgb.data.examples import Examples
from fastgb.kernels.bins import pad_rows, padded
from fastgb.kernels.partition import block_range
from fastgb.losses.links import ROWS
from fastgb.runtime.arithmetic import power_of_two_above, single
from fastgb.runtime.compiler import Kernel
from fastgb.runtime.program import Program, Stage
from fastgb.runtime.structs import Array, Doubles, Struct, aligned
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.runtime.vectors import Vector, interleave, like, load, store

MAX_LABEL = 1e100


class Target(NamedTuple):
    """A level's statistic is its sum of `amounts` over its sum of `exposures`, both weighted."""

    amounts: Array
    exposures: Array | None = None


class Targets(Struct):
    """Padded to whole tiles."""

    labels: Doubles
    scores: Annotated[Array, np.float64, 2]  # [output][row], with the offset
    derivatives: Annotated[Array, np.float32, 2]  # [output][row][hessian, gradient]
    losses: Doubles
    settings: Doubles  # [output]
    block_size: int
    gradient_factor: float  # these bring the derivatives into the range of float32
    hessian_factor: float


class Loss:
    name: str
    link = "identity"
    settings: Sequence[float] = (0.0,)  # for each output, a number that its functions receive
    classes: Array | None = None
    max_step = math.inf
    fingerprint: tuple[str, ...] = ()  # tells a user's loss from another of its name
    has_value = True  # as a user's loss may not
    has_equal_hessians = False
    leaves_are_quantiles = False  # of the residuals, at the levels in `settings`
    gradient_unit = hessian_unit = 1.0  # powers of two near the derivatives' sizes
    gradients: Kernel | None = None  # (Targets, block): fills `derivatives`
    losses: Kernel  # (Targets, block): fills `losses`

    @property
    def n_outputs(self) -> int:
        return len(self.settings)

    def encode(self, labels: Array) -> Array:
        """The labels as the numbers that the kernels expect, or an error if they do not suit this loss."""
        if labels.dtype.kind not in "biuf":
            raise TypeError(f"The loss {self.name} needs numbers, but y holds {labels[0]!r}. Use loss='log_loss'.")
        if (size := max(float(labels.max(initial=0)), -float(labels.min(initial=0)))) > MAX_LABEL:
            raise ValueError(f"y reaches a size of {size:g}, but the limit is {MAX_LABEL:g}. Rescale it.")
        return labels

    def start(self, examples: Examples) -> list[float]:
        """The best constant score for each output. Here and below the labels are encoded."""
        raise NotImplementedError

    def statistic_targets(self, examples: Examples) -> Iterator[Target]:
        """What target statistics average: one thing, or one for each output."""
        yield Target(examples.residuals())

    def targets(self, examples: Examples, block_size: int) -> Targets:
        n_rows = padded(len(examples))
        return Targets(
            labels=pad_rows(examples.labels, np.float64),
            scores=aligned((self.n_outputs, n_rows), np.float64),
            derivatives=aligned((self.n_outputs, 2 * n_rows), np.float32),
            losses=aligned(n_rows, np.float64),
            settings=np.array(self.settings, np.float64),
            block_size=block_size,
            gradient_factor=1 / self.gradient_unit,
            hessian_factor=1 / self.hessian_unit,
        )

    def differentiator(
        self, targets: Targets, examples: Examples, is_member: Array | None, threads: ThreadPool
    ) -> Callable[[], None]:
        """For a loss with no `gradients` kernel: a function that fills `derivatives`, at least for the members."""
        return lambda: None

    def evaluator(self, targets: Targets, examples: Examples, threads: ThreadPool) -> Callable[[], float]:
        """A function that gives the mean loss of the present scores."""
        program = Program(Stage(-(-len(examples) // targets.block_size), (self.losses, targets)))

        def evaluate() -> float:
            threads.run(program)
            return examples.mean(targets.losses[: len(examples)])

        return evaluate


@functools.cache
def gradient_kernel(derivatives: Callable[[Vector, Vector, float], tuple[Vector, Vector]]) -> Kernel:
    """`derivatives(score, label, setting)` returns the gradient and the hessian."""

    def gradients(targets: Targets, block: int) -> int:
        gradient_factor, hessian_factor = targets.gradient_factor, targets.hessian_factor
        first, end = block_range(targets.block_size, block, len(targets.labels))
        for output in range(len(targets.scores)):
            scores, out, setting = targets.scores[output], targets.derivatives[output], targets.settings[output]
            for row in range(first, end, ROWS):
                gradient, hessian = derivatives(load(scores, row, ROWS), load(targets.labels, row, ROWS), setting)
                store(
                    out,
                    2 * row,
                    interleave(single(hessian * hessian_factor), single(gradient * gradient_factor)),
                )
        return end - first

    return Kernel(gradients)


@functools.cache
def loss_kernel(loss: Callable[[Vector, Vector, float], Vector]) -> Kernel:
    """`loss(score, label, setting)` is averaged over the outputs."""

    def losses(targets: Targets, block: int) -> int:
        first, end = block_range(targets.block_size, block, len(targets.labels))
        for row in range(first, end, ROWS):
            label = load(targets.labels, row, ROWS)
            total = like(label, 0)
            for output in range(len(targets.scores)):
                total += loss(load(targets.scores[output], row, ROWS), label, targets.settings[output])
            store(targets.losses, row, total / len(targets.scores))
        return end - first

    return Kernel(losses)


def unit_of(size: float) -> float:
    """A size of 0 says nothing of those to come: a start value, an offset or earlier trees can all differ from it."""
    return power_of_two_above(max(size or 1.0, 1 / MAX_LABEL))
