"""Gather the rows of a step's jobs, with their hessians and gradients rounded at random to whole steps."""

import functools

from numba import float32, float64, int32, int64, uint16, uint32

from fastgb.kernels.gradients import Gradients
from fastgb.kernels.layout import row_at
from fastgb.kernels.nodes import Tree
from fastgb.kernels.routing import Partition, rows_of
from fastgb.kernels.step import NOBODY, Step
from fastgb.runtime.arithmetic import to_long
from fastgb.runtime.compiler import Kernel, inline
from fastgb.runtime.hashing import scramble
from fastgb.runtime.spans import as_span, prefetch
from fastgb.runtime.structs import Longs
from fastgb.runtime.vectors import (
    Vector,
    astype,
    counting,
    evens,
    floor,
    full,
    interleave,
    load,
    odds,
    store,
    store_first,
    to_bits,
    total,
    view,
    where,
    with_lane,
)  # fmt: skip


@inline
def _fetch(pairs: Longs, order: Longs, at: int) -> Vector:
    """Eight rows' pairs. Lanes past the end of the list hold other rows."""
    if to_bits(load(order, at, 8) == counting(uint32, 8) + order[at]) == 255:
        return load(pairs, row_at(order[at]), 8)
    found = full(0, int64, 8)
    for lane in range(8):
        found = with_lane(found, lane, pairs[row_at(order[at + lane])])
    return found


@inline
def _round_at_random(exact: Vector, noise: Vector) -> Vector:
    below = floor(exact)
    return where(exact - below > noise, below + 1, below)


@functools.cache
def gather(width: int) -> Kernel:
    """The noise depends on the row alone, so a row has the same amounts in every node, and subtraction is exact."""
    is_wide, real = width == 2, float64 if width == 2 else float32

    def gather(gradients: Gradients, tree: Tree, partition: Partition, step: Step, block: int) -> None:
        pairs, scales, key = as_span(gradients.pairs[tree.output], int64), step.scales, step.scales.key
        steps = interleave(full(scales.hessian, real, 8), full(scales.gradient, real, 8))
        count_bits = interleave(full(scales.count_bits, int64, 8), full(0, int64, 8))
        one_row, faint = interleave(full(1, int64, 8), full(0, int64, 8)), full(0, int32, 8)
        is_root, ahead = tree.n_nodes == 1, block * partition.block_size + partition.ahead
        lists_places = is_wide or not step.is_unbroken
        for job in range(step.n_jobs):
            if step.jobs[job].built == NOBODY:
                continue
            order, count = rows_of(partition, block, step.jobs[job].built)
            offset = step.offsets[block][job]
            for at in range(0, count, 8):
                places = load(order, at, 8)
                for _ in range(1 if is_root else 4):
                    prefetch(pairs, ahead)
                    ahead += 8
                noise = astype(astype(view(scramble(places, key), uint16), int32), real) * 2**-16 + 2**-17
                exact = astype(view(_fetch(pairs, order, at), float32), real) * steps
                rounded = _round_at_random(exact, noise)
                if is_wide:
                    amounts = (to_long(rounded) << count_bits) + one_row
                else:
                    amounts = view(astype(rounded, int32), int64)
                    if is_root:
                        size, is_listed = abs(odds(exact)), counting(uint32, 8) < count - at
                        faint += where(is_listed & (size < 1) & (size > 0), evens(view(amounts, int32)), 0)
                if at + 8 <= count:
                    if lists_places:
                        store(step.places, offset + at, places)
                    store(step.amounts, (offset + at) * width, amounts)
                else:  # what follows belongs to another thread
                    store_first(step.places, offset + at, places, count - at)
                    store_first(step.amounts, (offset + at) * width, amounts, (count - at) * width)
        step.faint[block] = total(faint)

    return Kernel(gather)
