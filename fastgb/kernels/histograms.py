"""Build the histograms of a step's jobs.

A large node is *swept*: threads add shards of its rows into partial histograms, block by block, so that all such
nodes share one pass over the bins. A small node is added up by the task that scans it, in the first-level cache.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba import int32, int64

from fastgb.kernels.accumulation import WISHES, add_columns, band_functions, unbundle, wish
from fastgb.kernels.bins import LANES, Bins, RowNumbers
from fastgb.kernels.gradients import Gradients
from fastgb.kernels.quantisation import round_rows
from fastgb.kernels.tree import NO_SLOT, Tree
from fastgb.kernels.workspace import MAX_RUN, MAX_SWEPT, NOBODY, Histograms, Step
from fastgb.runtime.compiler import Kernel, inline
from fastgb.runtime.spans import address, as_span, clear, copy, first_of, on_stack, skip
from fastgb.runtime.structs import Array, Longs
from fastgb.runtime.vectors import evens, full, load, odds, store

ROW = 2 * LANES
Sums = Array  # running sums over a group's codes: [code][8 hessians, 8 gradients]
CACHED_ROWS = 2**16  # a group of so many stays in the second-level cache
_RUN_ENDS = MAX_RUN * MAX_SWEPT + 1


def sum_type(width: int) -> Any:
    return int64 if width == 2 else int32


@inline
def _sources(step: Step, number: int) -> tuple[Longs, int]:
    """The addresses of the bytes that a unit adds, and how many there are."""
    lanes, unit = step.lanes, step.lanes.units[number]
    if unit.n_bundles:
        return lanes.bundles[number], unit.n_bundles
    return skip(lanes.addresses, unit.first * LANES), 0 if unit.row_starts else lanes.groups[unit.first].n_lanes


@functools.cache
def _add_unit(width: int) -> Callable[..., int]:
    add_some, add_entries = add_columns(width), band_functions(width)[0]

    def add_unit(bins: Bins, step: Step, unit: int, rows: RowNumbers, amounts: Longs, wishes: Longs, raw: Longs) -> int:
        if step.lanes.units[unit].row_starts:
            return add_entries(bins, step.lanes, step.lanes.units[unit], rows, amounts, raw)
        sources, count = _sources(step, unit)
        add_some(bins, sources, count, rows, amounts, wishes, raw)
        return count * len(rows)

    return inline(add_unit)


@functools.cache
def sweep(width: int) -> Kernel:
    """Blocks are taken in runs. The first unit gathers a run's rows, and the others find them in the cache."""
    add_unit, round_ = _add_unit(width), round_rows(width)

    @inline
    def begin(step: Step, unit: int, thread: int) -> None:
        histograms, own = step.histograms, step.lanes.units[unit]
        if histograms.stamps[thread][unit] != step.stamp:
            histograms.stamps[thread][unit] = step.stamp
            for partial in range(step.n_swept):
                clear(skip(histograms.partials[thread][partial], own.raw_start * width), own.raw_size * width)

    @inline
    def look_ahead(step: Step, unit: int, block: int, pairs: int, n_rows: int, wishes: Longs) -> None:
        """Wish for a block of a unit, and for its gradients if their address is given."""
        size, (sources, count) = step.block_size, _sources(step, unit)
        for lane in range(LANES):
            wishes[lane] = sources[lane if lane < count else 0] + block * size
            wishes[LANES + lane] = pairs + (LANES * block + lane) * size if pairs else wishes[lane] + (size >> 1)
        wish(wishes, size if pairs else size >> 1, n_rows)

    def sweep(bins: Bins, gradients: Gradients, tree: Tree, step: Step, task: int, thread: int) -> int:
        partition, n_swept, n_units, n_adds = step.partition, step.n_swept, step.lanes.n_units, 0
        n_blocks, n_pieces = len(partition.order), step.n_pieces
        span, piece = task // n_pieces, task % n_pieces
        first_unit, end_unit = span * n_units // step.n_spans, (span + 1) * n_units // step.n_spans
        rows, amounts = step.own_rows[thread], step.own_amounts[thread]
        ends, wishes, pairs = (
            on_stack(int32, _RUN_ENDS),
            on_stack(int64, WISHES),
            address(gradients.derivatives[tree.output]),
        )
        end_block = (piece + 1) * n_blocks // n_pieces
        for first in range(piece * n_blocks // n_pieces, end_block, step.run):
            end = min(first + step.run, end_block)
            for unit in range(first_unit, end_unit):
                begin(step, unit, thread)
                for block in range(first, end):
                    own = skip(ends, (block - first) * n_swept)
                    for partial in range(n_swept if unit == first_unit else 0):
                        at, node = own[partial], step.jobs[step.swept[partial]].built
                        into = skip(rows, at), skip(amounts, at * width)
                        own[partial + 1] = at + round_(gradients, tree, step, block, node, into, False)
                    if step.looks_ahead:
                        following, next_block = unit, block + 1
                        if next_block == end:
                            following, next_block = (unit + 1, first) if unit + 1 < end_unit else (first_unit, end)
                        wanted = pairs if following == first_unit else 0
                        look_ahead(step, following, next_block, wanted, own[n_swept] - own[0], wishes)
                    for partial in range(0 if step.lanes.units[unit].is_idle else n_swept):
                        at, start = own[partial], step.lanes.units[unit].raw_start * width
                        listed = skip(first_of(rows, own[partial + 1]), at)
                        raw = step.histograms.partials[thread][partial]
                        n_adds += add_unit(
                            bins, step, unit, listed, skip(amounts, at * width), wishes, skip(raw, start)
                        )
        return n_adds

    return Kernel(sweep)


@inline
def kept_sums(histograms: Histograms, slot: int, group: Any, width: int) -> Longs:
    return skip(histograms.pool[slot], group.start * width)


@functools.cache
def add_up(width: int) -> Callable[..., int]:
    add_unit, add_some, take_apart = _add_unit(width), add_columns(width), unbundle(width)
    restore_defaults, words = band_functions(width)[1], LANES * width

    @inline
    def merge(step: Step, partial: int, number: int, raw: Longs) -> None:
        histograms, unit = step.histograms, step.lanes.units[number]
        for adder in range(len(histograms.partials)):
            own = skip(histograms.partials[adder][partial], unit.raw_start * width)
            for at in range(0, unit.raw_size * width if histograms.stamps[adder][number] == step.stamp else 0, words):
                store(raw, at, load(raw, at, words) + load(own, at, words))

    def add_up(bins: Bins, step: Step, job: int, number: int, thread: int) -> int:
        """Leave a unit of the built node's histogram in the thread's spare. Return the number of adds."""
        lanes, order, unit = step.lanes, step.jobs[job], step.lanes.units[number]
        out, n_adds = step.histograms.spare[thread], 0
        if order.built == NOBODY:
            return 0
        if step.is_pooled:
            copy(skip(step.histograms.pooled, (job * step.n_cells + unit.start) * width), out, unit.size * width)
            return 0
        clear(out, unit.size * width)
        first, end = step.offsets[0][job], step.offsets[len(step.offsets) - 1][job]
        rows, amounts = skip(first_of(step.rows, end), first), skip(step.amounts, first * width)
        wishes = on_stack(int64, WISHES)
        if unit.n_bundles and order.partial == NOBODY and end - first < unit.least_bundled:
            for index in range(unit.first, unit.end):
                group, sources = lanes.groups[index], skip(lanes.addresses, index * LANES)
                own = skip(out, (group.start - unit.start) * width)
                add_some(bins, sources, group.n_lanes, rows, amounts, wishes, own)
                n_adds += group.n_lanes * len(rows)
            return n_adds
        raw = step.histograms.bundled[thread] if unit.n_bundles else out
        clear(raw, unit.raw_size * width if unit.n_bundles else 0)
        if order.partial == NOBODY:
            n_adds = add_unit(bins, step, number, rows, amounts, wishes, raw)
        else:
            merge(step, order.partial, number, raw)
        if unit.n_bundles:
            take_apart(lanes, unit, raw, out)
        if unit.row_starts:
            restore_defaults(bins, lanes, unit, out)
        return n_adds

    return inline(add_up)


@functools.cache
def collect(width: int) -> Kernel:
    build = add_up(width)

    def collect(bins: Bins, step: Step, task: int, thread: int) -> int:
        """Put this process's histograms side by side, to be pooled with the others'."""
        number, job, histograms = task // step.n_jobs, task % step.n_jobs, step.histograms
        unit, n_adds = step.lanes.units[number], build(bins, step, job, number, thread)
        out = skip(histograms.pooled, (job * step.n_cells + unit.start) * width)
        copy(histograms.spare[thread], out, unit.size * width)
        return n_adds

    return Kernel(collect)


@functools.cache
def running_sums(width: int) -> Callable[..., tuple[Sums, Sums]]:
    integer = sum_type(width)

    def running_sums(tree: Tree, step: Step, job: int, group: Any, thread: int, derive: bool) -> Any:
        """After `add_up`: the sums of a job's two nodes. With `derive`, the parent's become the derived node's."""
        histograms, order = step.histograms, step.jobs[job]
        offset = group.start - step.lanes.units[group.unit].start
        cells = built = derived = as_span(skip(histograms.spare[thread], offset * width), integer)
        if order.derived != NOBODY:
            derived = as_span(kept_sums(histograms, tree.nodes[order.derived].slot, group, width), integer)
        if order.built == NOBODY:
            return built, derived
        if tree.nodes[order.built].slot != NO_SLOT:
            built = as_span(kept_sums(histograms, tree.nodes[order.built].slot, group, width), integer)
        running, derive = full(0, integer, ROW), derive and order.derived != NOBODY
        for at in range(0, 2 * group.size, ROW):
            running += load(cells, at, ROW)
            hessians, gradients = evens(running), odds(running)
            store(built, at, hessians)
            store(built, at + LANES, gradients)
            if derive:
                store(derived, at, load(derived, at, LANES) - hessians)
                store(derived, at + LANES, load(derived, at + LANES, LANES) - gradients)
        return built, derived

    return inline(running_sums)
