"""Add rows into histograms.

A large node is *swept*: threads add shards of its rows into partial histograms, block by block, so that all such
nodes share one pass over the bins. A small node is added up by the task that scans it, in the first-level cache.
"""

import functools
from collections.abc import Callable

from numba import int64

from fastgb.kernels.layout import LANES, MAX_CODES, TILE, Bins, group_codes
from fastgb.kernels.nodes import NO_SLOT, Tree
from fastgb.kernels.step import NOBODY, Histograms, Step
from fastgb.runtime.compiler import Kernel, inline
from fastgb.runtime.spans import clear, prefetch, skip
from fastgb.runtime.structs import Longs
from fastgb.runtime.vectors import full, load, store

SPARE_WORDS = 2 * MAX_CODES * LANES  # one group's wide histogram


@inline
def n_cells(histograms: Histograms, group: int) -> int:
    return histograms.starts[group + 1] - histograms.starts[group]


@functools.cache
def _add_rows(width: int) -> Callable[..., None]:
    def add_rows(bins: Bins, step: Step, group: int, first: int, end: int, ahead: int, pace: int, out: Longs) -> None:
        """Meanwhile prefetch the group's bins from `ahead` on, `pace` bytes for each row."""
        codes, places, amounts = group_codes(bins, group), step.places, step.amounts
        if step.histograms.n_lanes[group] > 4:
            for at in range(first, end):
                row, amount = skip(codes, places[at]), load(amounts, at * width, width)
                prefetch(codes, ahead)
                ahead += pace
                for lane in range(LANES):
                    cell = (row[lane * TILE] * LANES + lane) * width
                    store(out, cell, load(out, cell, width) + amount)
        else:
            lanes = load(step.histograms.lanes, group * LANES, 4)
            for at in range(first, end):
                row, amount = skip(codes, places[at]), load(amounts, at * width, width)
                prefetch(codes, ahead)
                ahead += pace
                for index in range(4):
                    column, cell = skip(out, lanes[index] * width), row[lanes[index] * TILE] * LANES * width
                    store(column, cell, load(column, cell, width) + amount)

    return inline(add_rows)


@functools.cache
def sweep(width: int) -> Kernel:
    add_rows = _add_rows(width)

    def sweep(bins: Bins, step: Step, task: int) -> None:
        histograms, n_blocks = step.histograms, len(step.offsets) - 1
        n_shards, n_groups = len(histograms.partials), len(histograms.n_lanes)
        shard, group = task // n_groups, task % n_groups
        if not histograms.n_lanes[group]:
            return
        partials, start = histograms.partials[shard], histograms.starts[group] * width
        for partial in range(step.n_swept):
            clear(skip(partials[partial], start), n_cells(histograms, group) * width)
        block_bytes = step.block_size * LANES
        for block in range(shard * n_blocks // n_shards, (shard + 1) * n_blocks // n_shards):
            firsts, ends, n_rows = step.offsets[block], step.offsets[block + 1], 1
            for partial in range(step.n_swept):
                n_rows += ends[step.swept[partial]] - firsts[step.swept[partial]]
            ahead, pace = (block + 1) * block_bytes, min(block_bytes // n_rows + 1, 64)
            for partial in range(step.n_swept):
                first, end = firsts[step.swept[partial]], ends[step.swept[partial]]
                add_rows(bins, step, group, first, end, ahead, pace, skip(partials[partial], start))
                ahead += (end - first) * pace

    return Kernel(sweep)


@functools.cache
def running_sums(width: int) -> Callable[..., Longs]:
    add_rows, words = _add_rows(width), LANES * width

    def running_sums(bins: Bins, tree: Tree, step: Step, job: int, group: int, thread: int) -> Longs:
        """The built node's sums up to each code, in its slot if it has one."""
        histograms, order = step.histograms, step.jobs[job]
        start, size = histograms.starts[group] * width, n_cells(histograms, group) * width
        raw, slot = histograms.spare[thread], tree.nodes[order.built].slot
        out = skip(raw, SPARE_WORDS) if slot == NO_SLOT else skip(histograms.pool[slot], start)
        if order.partial == NOBODY:
            add_rows(bins, step, group, step.offsets[0][job], step.offsets[len(step.offsets) - 1][job], 0, 0, raw)
        else:
            for shard in range(len(histograms.partials)):
                partial = skip(histograms.partials[shard][order.partial], start)
                for at in range(0, size, words):
                    store(raw, at, load(raw, at, words) + load(partial, at, words))
        running = full(0, int64, words)
        for at in range(0, size, words):
            running += load(raw, at, words)
            store(out, at, running)
            store(raw, at, full(0, int64, words))
        return out

    return inline(running_sums)


@inline
def subtract(built: Longs, size: int, parent: Longs) -> None:
    """Turn the parent's sums into the sibling's."""
    for at in range(0, size, LANES):
        store(parent, at, load(parent, at, LANES) - load(built, at, LANES))
