"""Each row's hessian and gradient, and the bounds on their sums that set a tree's integer scales."""

from typing import Annotated

import numpy as np
from numba import float32, int32, int64, uint32

from fastgb.kernels.partition import RowPartition, block_range
from fastgb.kernels.tree import Tree
from fastgb.runtime.compiler import kernel
from fastgb.runtime.structs import Array, Floats, Longs, Struct
from fastgb.runtime.vectors import (
    astype,
    counting,
    evens,
    full,
    interleave,
    largest,
    load,
    maximum,
    minimum,
    odds,
    store,
    to_bits,
    to_mask,
    total,
    view,
    where,
)

PEAK_HESSIAN, PEAK_GRADIENT, HESSIAN_STEPS, GRADIENT_STEPS, FAINT_STEPS = range(5)
# `measure` counts in steps to a unit, and calls a gradient faint if it is under `faint`.
RULER = np.dtype([("hessian", np.float64), ("gradient", np.float64), ("faint", np.float64)])


class Gradients(Struct):
    derivatives: Annotated[Array, np.float32, 2]  # [output][row][hessian, gradient]
    weights: Floats  # at most 1; empty without weights
    rulers: Annotated[Array, RULER]  # [output]
    bounds: Annotated[Array, np.int64, 2]  # [block]: the peaks' bits, and sums in steps, each row rounded down
    merged: Longs  # the same for all blocks
    n_rows: int
    is_stale: bool = False  # the ruler has changed since the rows were measured


@kernel
def weigh(gradients: Gradients, tree: Tree, partition: RowPartition, block: int) -> int:
    derivatives = gradients.derivatives[tree.output]
    first, end = block_range(partition.block_size, block, len(gradients.weights))
    for row in range(first, end, 8):
        weights = load(gradients.weights, row, 8)
        store(derivatives, 2 * row, load(derivatives, 2 * row, 16) * interleave(weights, weights))
    return end - first


@kernel
def measure(gradients: Gradients, tree: Tree, partition: RowPartition, block: int) -> int:
    """The sums count only if the ruler suits them. The last tree's nearly always does, which saves a pass."""
    derivatives, ruler = gradients.derivatives[tree.output], gradients.rulers[tree.output]
    steps = interleave(full(ruler.hessian, float32, 8), full(ruler.gradient, float32, 8))
    under = interleave(full(0, uint32, 8), view(full(ruler.faint, float32, 8), uint32) - 1)
    peaks, hessians, magnitudes, faint = full(0, int32, 16), full(0, int64, 8), full(0, int64, 8), full(0, int64, 8)
    first, end = block_range(partition.block_size, block, len(derivatives) >> 1)
    for row in range(first, end, 8):
        sizes, members = abs(load(derivatives, 2 * row, 16)), partition.members[row >> 3]
        if members != 255:
            sizes = view(where(to_mask(members, 8), view(sizes, int64), 0), float32)
        peaks = maximum(peaks, view(sizes, int32))  # as integers, so that NaN is the largest
        counted = view(astype(minimum(sizes * steps, 2**30), int32), int64)
        hessians += counted & 0xFFFFFFFF
        magnitudes += counted >> 32
        is_faint = view(sizes, uint32) - 1 < under
        if to_bits(is_faint):
            faint += where(odds(is_faint), counted & 0xFFFFFFFF, 0)
    bounds = gradients.bounds[block]
    bounds[PEAK_HESSIAN], bounds[PEAK_GRADIENT] = largest(evens(peaks)), largest(odds(peaks))
    bounds[HESSIAN_STEPS] = total(hessians)
    bounds[GRADIENT_STEPS] = total(magnitudes)
    bounds[FAINT_STEPS] = total(faint)
    return end - first


@kernel
def merge_bounds(gradients: Gradients) -> None:
    merged, is_peak = full(0, int64, 8), counting(int64, 8) < HESSIAN_STEPS
    for block in range(len(gradients.bounds)):
        bounds = load(gradients.bounds[block], 0, 8)
        merged = where(is_peak, maximum(merged, bounds), merged + bounds)
    store(gradients.merged, 0, merged)
