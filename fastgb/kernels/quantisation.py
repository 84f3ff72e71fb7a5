"""Gather the rows of a step's jobs, with their hessians and gradients rounded at random to whole steps."""

import functools
from collections.abc import Callable
from typing import Any

from numba import float32, float64, int32, int64, uint16, uint32

from fastgb.kernels.gradients import Gradients
from fastgb.kernels.partition import Listed, is_unbroken, row_numbers, rows_of
from fastgb.kernels.tree import Tree
from fastgb.kernels.workspace import Step
from fastgb.runtime.arithmetic import to_long
from fastgb.runtime.compiler import Kernel, inline, routine
from fastgb.runtime.hashing import scramble
from fastgb.runtime.spans import as_span, prefetch, skip
from fastgb.runtime.structs import Longs
from fastgb.runtime.vectors import (
    Vector,
    astype,
    floor,
    full,
    interleave,
    like,
    load,
    store,
    store_first,
    view,
    with_lane,
)


@inline
def _fetch(pairs: Longs, order: Listed, at: int) -> Vector:
    """Eight rows' pairs. Lanes past the end of the list hold other rows."""
    found = full(0, int64, 8)
    for lane in range(8):
        found = with_lane(found, lane, pairs[order[at + lane]])
    return found


@inline
def _noise(words: Vector, least: Vector) -> Vector:
    """Two float32 between `least` and one more from each word: its halves become the low bits of 128."""
    halves = view(words, uint16)
    return view(interleave(halves, like(halves, 0x4300)), float32) - (like(least, 128) - least)


@functools.cache
def round_rows(width: int) -> Callable[..., int]:
    """The noise depends on the row alone, so a row has the same amounts in every node, and subtraction is exact."""
    is_wide, real = width == 2, float64 if width == 2 else float32

    def round_rows(
        gradients: Gradients, tree: Tree, step: Step, block: int, node: int, out: Any, is_shared: bool
    ) -> int:
        """Write a node's rows in a block, and their amounts. In shared memory, nothing past their end is touched."""
        scales, key, (rows, amounts), first = step.scales, step.scales.key, out, block * step.block_size
        pairs = skip(as_span(gradients.derivatives[tree.output], int64), first)
        order, count = rows_of(step.partition, block, node)
        steps = interleave(full(scales.hessian, real, 8), full(scales.gradient, real, 8))
        bonus = interleave(full(scales.hessian_bonus, float32, 8), full(0, float32, 8))
        count_bits = interleave(full(scales.count_bits, int64, 8), full(0, int64, 8))
        one_row, is_run = interleave(full(1, int64, 8), full(0, int64, 8)), is_unbroken(order, count)
        for at in range(0, count, 8):
            listed = astype(load(order, at, 8), uint32) + first
            is_whole = at + 8 <= count or not is_shared
            if is_whole:
                store(rows, at, listed)
            else:
                store_first(rows, at, listed, count - at)
            noise = astype(_noise(scramble(row_numbers(step.partition, listed), key), bonus), real)
            found = load(pairs, order[at], 8) if is_run and at + 8 <= count else _fetch(pairs, order, at)
            rounded = floor(astype(view(found, float32), real) * steps + noise)
            packed = (to_long(rounded) << count_bits) + one_row if is_wide else view(astype(rounded, int32), int64)
            if is_whole:
                store(amounts, at * width, packed)
            else:
                store_first(amounts, at * width, packed, (count - at) * width)
        return count

    return routine(round_rows)


@functools.cache
def gather(width: int) -> Kernel:
    round_ = round_rows(width)

    def gather(gradients: Gradients, tree: Tree, step: Step, block: int) -> int:
        """Copy together the rows of each job that is not swept."""
        pairs, ahead, n_rows = as_span(gradients.derivatives[tree.output], int64), (block + 1) * step.block_size, 0
        for job in range(step.n_jobs):
            at, count = step.offsets[block][job], step.offsets[block + 1][job] - step.offsets[block][job]
            if count:
                for _ in range(count >> 1 if step.partition.ahead else 0):
                    prefetch(pairs, ahead)
                    ahead += 8
                into = skip(step.rows, at), skip(step.amounts, at * width)
                n_rows += round_(gradients, tree, step, block, step.jobs[job].built, into, True)
        return n_rows

    return Kernel(gather)
