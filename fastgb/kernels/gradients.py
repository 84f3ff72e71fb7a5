"""The rows' derivatives, and how large they are. `growers/scales.py` needs that to quantise them without overflow.

A sum of reals would depend on the order of adding. So `measure` adds up integers, under a *measuring scale* of its own.
That is only good if it suits the sizes that it finds, but the last tree's nearly always does, which saves a pass.
"""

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

# The words of a measurement. Peaks are the bits of a float32. Sums are scaled, with each row rounded down.
PEAK_HESSIAN = 0
PEAK_GRADIENT = 1
HESSIAN_SUM = 2
GRADIENT_SUM = 3  # of their sizes
FAINT_HESSIAN_SUM = 4  # of the rows whose gradient is not 0, but too small for a narrow tree to see
MEASUREMENT_WORDS = 8  # a vector, and a cache line

MEASURING_SCALE = np.dtype([("hessian", np.float64), ("gradient", np.float64), ("faint_below", np.float64)])


class Gradients(Struct):
    """The training rows' derivatives, which the loss writes once a round."""

    derivatives: Annotated[Array, np.float32, 2]  # [output][row][hessian, gradient]
    weights: Floats  # [row]: at most 1; empty without weights
    measuring_scales: Annotated[Array, MEASURING_SCALE]  # [output]
    block_measurements: Annotated[Array, np.int64, 2]  # [block][word]
    measurement: Longs  # [word]: of all rows
    n_rows: int
    is_stale: bool = False  # the measuring scale has changed since the rows were measured


@kernel
def apply_weights(gradients: Gradients, tree: Tree, partition: RowPartition, block: int) -> int:
    """Multiply a block's derivatives by its rows' weights. Return the number of rows."""
    derivatives = gradients.derivatives[tree.output]
    first, end = block_range(partition.block_size, block, len(gradients.weights))
    for row in range(first, end, 8):
        weights = load(gradients.weights, row, 8)
        store(derivatives, 2 * row, load(derivatives, 2 * row, 16) * interleave(weights, weights))
    return end - first


@kernel
def measure(gradients: Gradients, tree: Tree, partition: RowPartition, block: int) -> int:
    """Set the measurement of a block's members. Return the number of rows."""
    derivatives = gradients.derivatives[tree.output]
    scale = gradients.measuring_scales[tree.output]
    # In vectors of 16 the even lanes are for hessians, and the odd ones for gradients.
    factors = interleave(full(scale.hessian, float32, 8), full(scale.gradient, float32, 8))
    faint_limit = interleave(full(0, uint32, 8), view(full(scale.faint_below, float32, 8), uint32) - 1)
    peaks = full(0, int32, 16)
    hessian_sums = gradient_sums = faint_sums = full(0, int64, 8)
    first, end = block_range(partition.block_size, block, len(derivatives) >> 1)
    for row in range(first, end, 8):
        sizes = abs(load(derivatives, 2 * row, 16))
        members = partition.members[row >> 3]
        if members != 255:
            sizes = view(where(to_mask(members, 8), view(sizes, int64), 0), float32)
        peaks = maximum(peaks, view(sizes, int32))  # as integers, so that NaN is the largest
        scaled = view(astype(minimum(sizes * factors, 2**30), int32), int64)
        hessian_sums += scaled & 0xFFFFFFFF
        gradient_sums += scaled >> 32
        is_faint = view(sizes, uint32) - 1 < faint_limit  # 0 wraps around, and so is not faint
        if to_bits(is_faint):
            faint_sums += where(odds(is_faint), scaled & 0xFFFFFFFF, 0)
    out = gradients.block_measurements[block]
    out[PEAK_HESSIAN] = largest(evens(peaks))
    out[PEAK_GRADIENT] = largest(odds(peaks))
    out[HESSIAN_SUM] = total(hessian_sums)
    out[GRADIENT_SUM] = total(gradient_sums)
    out[FAINT_HESSIAN_SUM] = total(faint_sums)
    return end - first


@kernel
def merge_measurements(gradients: Gradients) -> None:
    """Set `gradients.measurement` from those of the blocks."""
    is_peak = counting(int64, MEASUREMENT_WORDS) < HESSIAN_SUM
    merged = full(0, int64, MEASUREMENT_WORDS)
    for block in range(len(gradients.block_measurements)):
        own = load(gradients.block_measurements[block], 0, MEASUREMENT_WORDS)
        merged = where(is_peak, maximum(merged, own), merged + own)
    store(gradients.measurement, 0, merged)
