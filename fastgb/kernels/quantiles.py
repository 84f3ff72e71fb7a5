"""Each leaf's weighted quantile of residuals, found a byte at a time from integer histograms."""

from typing import Annotated

import numpy as np
from numba import float32, int32

from fastgb.kernels.gradients import Gradients
from fastgb.kernels.leaves import LeafSums, weight_steps
from fastgb.kernels.partition import RowPartition, rows_of
from fastgb.kernels.tree import Tree
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.spans import skip
from fastgb.runtime.structs import Array, Doubles, Longs, Struct
from fastgb.runtime.vectors import full, view

BYTES = 4


class Selection(Struct):
    labels: Doubles
    scores: Annotated[Array, np.float64, 2]
    levels: Doubles  # [output]
    unit: float  # brings residuals into the range of float32
    keys: Annotated[Array, np.int32, 2]  # [block]: ordered as the residuals; drawn rows first, others last
    counts: Annotated[Array, np.int64, 3]  # [thread][leaf][byte]; zero between passes
    prefixes: Longs  # [leaf]: the bytes found so far
    wanted: Longs  # [leaf]: the weight still to pass
    byte: int = 0


@inline
def _reflect(word: int) -> int:
    """Between a float32's bits and an integer in the same order."""
    return word ^ (word >> 31 & 0x7FFFFFFF)


@kernel
def count_residuals(
    gradients: Gradients, tree: Tree, partition: RowPartition, job: Selection, block: int, thread: int
) -> int:
    scores, weights, factor, shift = job.scores[tree.output], gradients.weights, 1 / job.unit, 24 - 8 * job.byte
    first = block * partition.block_size
    for leaf in range(tree.n_leaves):
        order, count = rows_of(partition, block, tree.leaves[leaf])
        start = partition.stretches[block][tree.leaves[leaf]].start
        keys = skip(job.keys[block], partition.block_size - start - count if partition.is_undrawn else start)
        for at in range(0 if job.byte else count):
            residual = (job.labels[first + order[at]] - scores[first + order[at]]) * factor
            keys[at] = _reflect(view(full(residual, float32, 1), int32)[0])
        counts, prefix = job.counts[thread][leaf], job.prefixes[leaf] if job.byte else 0
        for at in range(count):
            key = (keys[at] + 2**31) >> shift
            if key >> 8 == prefix:
                counts[key & 255] += weight_steps(weights, first + order[at]) if len(weights) else 1
    return partition.stretches[block][0].count


@kernel
def pick_bytes(tree: Tree, job: Selection, sums: LeafSums, leaf: int) -> None:
    counts, total = job.counts[0][leaf], 0
    for byte in range(256):
        for thread in range(1, len(job.counts)):
            counts[byte] += job.counts[thread][leaf][byte]
            job.counts[thread][leaf][byte] = 0
        total += counts[byte]
    if not job.byte:
        job.prefixes[leaf], job.wanted[leaf] = 0, min(total - 1, int(total * job.levels[tree.output] * (1 - 1e-15)))
    found = -1
    for byte in range(256):
        if found < 0 and counts[byte] > job.wanted[leaf]:
            found = byte
        job.wanted[leaf] -= counts[byte] if found < 0 else 0
        counts[byte] = 0
    job.prefixes[leaf] = job.prefixes[leaf] << 8 | found
    if job.byte == BYTES - 1:
        sums.own_steps[leaf] = view(full(_reflect(job.prefixes[leaf] - 2**31), int32, 1), float32)[0] * job.unit


@kernel
def next_byte(job: Selection) -> None:
    job.byte = (job.byte + 1) % BYTES
