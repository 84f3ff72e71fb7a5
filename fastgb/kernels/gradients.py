"""Each row's hessian and gradient, and the bounds on their sums that set a tree's integer scales."""

from typing import Annotated

import numpy as np
from numba import float32, int32, int64

from fastgb.kernels.nodes import Tree
from fastgb.kernels.routing import Partition, block_range
from fastgb.runtime.compiler import kernel
from fastgb.runtime.structs import Array, Floats, Struct
from fastgb.runtime.vectors import (
    astype,
    evens,
    full,
    interleave,
    largest,
    load,
    maximum,
    minimum,
    odds,
    store,
    to_mask,
    total,
    view,
    where,
)  # fmt: skip

PEAK_HESSIAN, PEAK_GRADIENT, HESSIAN_STEPS, GRADIENT_STEPS = range(4)


class Gradients(Struct):
    pairs: Annotated[Array, np.float32, 2]  # [output][row][hessian, gradient]
    weights: Floats  # at most 1; empty without weights
    bounds: Annotated[
        Array, np.int64, 2
    ]  # [block]: the bits of the peaks, and the sums in steps, each row rounded down
    hessian_steps: float = 1.0  # steps in a unit, for `measure`
    gradient_steps: float = 1.0


@kernel
def weigh(gradients: Gradients, tree: Tree, partition: Partition, block: int) -> None:
    pairs = gradients.pairs[tree.output]
    first, end = block_range(partition.block_size, block, len(gradients.weights))
    for row in range(first, end, 8):
        weights = load(gradients.weights, row, 8)
        store(pairs, 2 * row, load(pairs, 2 * row, 16) * interleave(weights, weights))


@kernel
def measure(gradients: Gradients, tree: Tree, partition: Partition, block: int) -> None:
    """The sums count only if the steps suit the peaks. The last tree's steps nearly always do, which saves a pass."""
    pairs = gradients.pairs[tree.output]
    steps = interleave(full(gradients.hessian_steps, float32, 8), full(gradients.gradient_steps, float32, 8))
    peaks, hessians, magnitudes = full(0, int32, 16), full(0, int64, 8), full(0, int64, 8)
    first, end = block_range(partition.block_size, block, len(pairs) >> 1)
    for row in range(first, end, 8):
        is_member = to_mask(partition.members[row >> 3], 8)
        sizes = view(where(is_member, view(abs(load(pairs, 2 * row, 16)), int64), 0), float32)
        peaks = maximum(peaks, view(sizes, int32))  # as integers, so that NaN is the largest
        counted = view(astype(minimum(sizes * steps, 2**30), int32), int64)
        hessians += counted & 0xFFFFFFFF
        magnitudes += counted >> 32
    bounds = gradients.bounds[block]
    bounds[PEAK_HESSIAN], bounds[PEAK_GRADIENT] = largest(evens(peaks)), largest(odds(peaks))
    bounds[HESSIAN_STEPS], bounds[GRADIENT_STEPS] = total(hessians), total(magnitudes)
