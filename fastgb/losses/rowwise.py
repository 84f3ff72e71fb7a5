"""Turn a loss's formulas for one row into the kernels that run over a block of rows.

A formula is an `@inline` function of `(score, label, setting)`. `score` and `label` are float64 vectors of `ROWS` rows,
and `setting` is the output's number from `Loss.settings`. It is compiled, so it has no NumPy and no `math`:

- It has arithmetic, comparisons, `abs`, the functions of `runtime/vectors.py`, and `exp64` and `log64` from
  `runtime/arithmetic.py`. Build others, such as tanh, from those two. Outside a formula, use `links.exp` and
  `exact_log`, since the last bits of NumPy's differ between machines.
- The vector goes on the left of an operator: write `-p + 1` for `1 - p`, and `like(x, 1) / x` for `1 / x`.
- `where(mask, yes, no)` chooses row by row. A plain `if` can test only `setting`.
"""

import functools
from collections.abc import Callable
from typing import Annotated

import numpy as np

from fastgb.kernels.partition import block_range
from fastgb.losses.links import ROWS
from fastgb.runtime.arithmetic import to_float32
from fastgb.runtime.compiler import Kernel
from fastgb.runtime.structs import Array, Doubles, Struct
from fastgb.runtime.vectors import Vector, interleave, like, load, store


class Targets(Struct):
    """What a loss's kernels read and write. The rows are padded to whole tiles, so the last vector is whole too."""

    labels: Doubles  # [row]
    scores: Annotated[Array, np.float64, 2]  # [output][row], with the offset
    derivatives: Annotated[Array, np.float32, 2]  # [output][2 * row]: a row's hessian, then its gradient; unweighted
    losses: Doubles  # [row]
    settings: Doubles  # [output]
    block_size: int
    gradient_factor: float  # these two bring the derivatives into the range of float32
    hessian_factor: float


@functools.cache
def gradient_kernel(derivatives: Callable[[Vector, Vector, float], tuple[Vector, Vector]]) -> Kernel:
    """A `Loss.gradients`, from a formula that returns `(gradient, hessian)` with respect to the score.

    Both are vectors, and the hessian is never negative. A constant one is `like(score, 1)`.
    The kernel stores the hessian first, since a histogram's bin has it in its low half.
    """

    def gradients(targets: Targets, block: int) -> int:
        gradient_factor, hessian_factor = targets.gradient_factor, targets.hessian_factor
        first, end = block_range(targets.block_size, block, len(targets.labels))
        for output in range(len(targets.scores)):
            scores = targets.scores[output]
            out = targets.derivatives[output]
            setting = targets.settings[output]
            for row in range(first, end, ROWS):
                gradient, hessian = derivatives(load(scores, row, ROWS), load(targets.labels, row, ROWS), setting)
                both = interleave(to_float32(hessian * hessian_factor), to_float32(gradient * gradient_factor))
                store(out, 2 * row, both)
        return end - first

    return Kernel(gradients)


@functools.cache
def loss_kernel(loss: Callable[[Vector, Vector, float], Vector]) -> Kernel:
    """A `Loss.losses`, from a formula that returns each row's loss. Several outputs are averaged."""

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
