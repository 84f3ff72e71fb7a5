"""Add rows into histograms.

A large node is *swept*: threads add shards of its rows into partial histograms, block by block, so that all such
nodes share one pass over the bins. A small node is added up by the task that scans it, in the first-level cache.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba import int32, int64, uint32

from fastgb.kernels.layout import LANES, TILE, Bins, Places, group_codes, place_of, row_at
from fastgb.kernels.nodes import NO_SLOT, Tree
from fastgb.kernels.step import NOBODY, Histograms, Step
from fastgb.runtime.compiler import Kernel, inline, routine, unrolled
from fastgb.runtime.spans import as_span, clear, prefetch, skip, span_at
from fastgb.runtime.structs import Array, Bytes, Longs
from fastgb.runtime.vectors import count_ones, evens, full, load, odds, store

ROW = 2 * LANES
Sums = Array  # running sums over a group's codes: [code][8 hessians, 8 gradients]
CACHED_BYTES = 2**19


def sum_type(width: int) -> Any:
    return int64 if width == 2 else int32


@inline
def n_cells(histograms: Histograms, group: int) -> int:
    return histograms.starts[group + 1] - histograms.starts[group]


@inline
def _add_four_rows(lane: int, codes: Bytes, amounts: tuple[int, int, int, int], lanes: int, out: Longs) -> None:
    """Loads limit the speed, and four rows side by side have their codes in one word."""
    if lanes >> lane & 1:
        word = as_span(skip(codes, lane * TILE), uint32)[0]
        out[(word & 255) * LANES + lane] += amounts[0]
        out[(word >> 8 & 255) * LANES + lane] += amounts[1]
        out[(word >> 16 & 255) * LANES + lane] += amounts[2]
        out[(word >> 24) * LANES + lane] += amounts[3]


_add_four_rows_to_all = unrolled(_add_four_rows, LANES)


@routine
def _add_unbroken(codes: Bytes, amounts: Longs, first: int, end: int, lanes: int, out: Longs) -> None:
    for row in range(first, end, 4):
        prefetch(codes, LANES * (row + 2 * TILE))
        four = amounts[row], amounts[row + 1], amounts[row + 2], amounts[row + 3]
        _add_four_rows_to_all(skip(codes, place_of(row)), four, lanes, out)


@functools.cache
def _add_listed(width: int, lanes: int | None) -> Callable[..., None]:
    """For the `lanes` whose bits are set. Those not known until it runs cost a branch each."""
    fixed = lanes or 0

    def add_listed(codes: Bytes, places: Places, amounts: Longs, count: int, some: int, ahead: Any, out: Longs) -> None:
        for at in range(count):
            row, amount = skip(codes, places[at]), load(amounts, at * width, width)
            prefetch(codes, ahead[0] + at * ahead[1])
            for lane in range(LANES):
                if (fixed or some) >> lane & 1:
                    cell = (row[lane * TILE] * LANES + lane) * width
                    store(out, cell, load(out, cell, width) + amount)

    return routine(add_listed)


@inline
def _lowest(lanes: int) -> tuple[int, int]:
    """The number of the lowest bit that is set, and the other bits."""
    return count_ones((lanes & -lanes) - 1), lanes & lanes - 1


@functools.cache
def _add_to_four(width: int) -> Callable[..., None]:
    """For up to four lanes, without a branch. Adding to a lane that the tree may not use does no harm."""

    @inline
    def add(codes: Bytes, place: int, amount: Any, out: Longs) -> None:
        store(out, codes[place] * LANES * width, load(out, codes[place] * LANES * width, width) + amount)

    def add_to_four(
        codes: Bytes, places: Places, amounts: Longs, count: int, lanes: int, ahead: Any, out: Longs
    ) -> None:
        while count_ones(lanes) < 4:
            lanes |= lanes + 1
        a, lanes = _lowest(lanes)
        b, lanes = _lowest(lanes)
        c, lanes = _lowest(lanes)
        d, lanes = _lowest(lanes)
        for at in range(count):
            place, amount = places[at], load(amounts, at * width, width)
            prefetch(codes, ahead[0] + at * ahead[1])
            add(skip(codes, a * TILE), place, amount, skip(out, a * width))
            add(skip(codes, b * TILE), place, amount, skip(out, b * width))
            add(skip(codes, c * TILE), place, amount, skip(out, c * width))
            add(skip(codes, d * TILE), place, amount, skip(out, d * width))

    return routine(add_to_four)


@inline
def unit_cells(bins: Bins, histograms: Histograms, unit: int) -> tuple[int, int]:
    """A unit's first cell, and how many it has."""
    start = histograms.starts[bins.units[unit]]
    return start, histograms.starts[bins.units[unit + 1]] - start


@inline
def is_idle(bins: Bins, histograms: Histograms, unit: int) -> bool:
    return not bins.bands[unit][0] and not histograms.lanes[bins.units[unit]]


@functools.cache
def _band_functions(width: int) -> tuple[Callable[..., None], Callable[..., None]]:
    words = LANES * width

    @routine
    def add_entries(bins: Bins, step: Step, unit: int, first: int, end: int, out: Longs) -> None:
        """No entry adds to a default cell, so the first column's holds the sum of all the rows for now."""
        band, places, amounts, is_unbroken = bins.bands[unit], step.places, step.amounts, step.is_unbroken
        starts, cells = span_at(band[0], int32, step.n_rows + 1), span_at(band[1], int32, band[2])
        total = full(0, int64, width)
        for at in range(first, end):
            row, amount = at if is_unbroken else row_at(places[at]), load(amounts, at * width, width)
            if at + 32 < end and not is_unbroken:
                prefetch(starts, row_at(places[at + 32]))
                prefetch(cells, starts[row_at(places[at + 16])])
            total += amount
            for entry in range(starts[row], starts[row + 1]):
                store(out, cells[entry] * width, load(out, cells[entry] * width, width) + amount)
        cell = bins.defaults[bins.units[unit] * LANES] * words
        store(out, cell, load(out, cell, width) + total)

    @inline
    def restore_defaults(bins: Bins, histograms: Histograms, unit: int, raw: Longs) -> None:
        cell = bins.defaults[bins.units[unit] * LANES] * words
        total = load(raw, cell, width)
        store(raw, cell, full(0, int64, width))
        for group in range(bins.units[unit], bins.units[unit + 1]):
            own, sums = (
                skip(raw, (histograms.starts[group] - histograms.starts[bins.units[unit]]) * width),
                full(0, int64, words),
            )
            for at in range(0, n_cells(histograms, group) * width, words):
                sums += load(own, at, words)
            for lane in range(LANES):
                for word in range(width):
                    own[bins.defaults[group * LANES + lane] * words + lane * width + word] = (
                        total[word] - sums[lane * width + word]
                    )

    return add_entries, restore_defaults


@functools.cache
def _add_rows(width: int) -> Callable[..., None]:
    add_entries = _band_functions(width)[0]
    add_eight, add_four, add_some = _add_listed(width, 255), _add_to_four(width), _add_listed(width, None)

    def add_rows(bins: Bins, step: Step, unit: int, first: int, end: int, ahead: int, pace: int, out: Longs) -> None:
        """Meanwhile prefetch the group's bins from `ahead` on, `pace` bytes for each row."""
        if bins.bands[unit][0]:
            add_entries(bins, step, unit, first, end, out)
            return
        codes, lanes = group_codes(bins, bins.units[unit]), step.histograms.lanes[bins.units[unit]]
        if width == 1 and step.is_unbroken:
            _add_unbroken(codes, step.amounts, first, end & -4, lanes, out)
            first = end & -4
        places, amounts = skip(step.places, first), skip(step.amounts, first * width)
        if lanes == 255:
            add_eight(codes, places, amounts, end - first, lanes, (ahead, pace), out)
        elif count_ones(lanes) <= 4:
            add_four(codes, places, amounts, end - first, lanes, (ahead, pace), out)
        else:
            add_some(codes, places, amounts, end - first, lanes, (ahead, pace), out)

    return inline(add_rows)


@functools.cache
def sweep(width: int) -> Kernel:
    add_rows = _add_rows(width)

    def sweep(bins: Bins, step: Step, task: int, thread: int) -> None:
        """Tasks run through a shard's pieces, then its units. So a thread mostly keeps to its own rows."""
        histograms, n_blocks, n_units = step.histograms, len(step.offsets) - 1, len(bins.bands)
        unit, n_pieces = task // step.n_pieces % n_units, step.n_pieces * step.n_shards
        piece = task // (step.n_pieces * n_units) * step.n_pieces + task % step.n_pieces
        if is_idle(bins, histograms, unit):
            return
        partials, (start, size) = histograms.partials[thread], unit_cells(bins, histograms, unit)
        if histograms.stamps[thread][unit] != step.stamp:
            histograms.stamps[thread][unit] = step.stamp
            for partial in range(step.n_swept):
                clear(skip(partials[partial], start * width), size * width)
        block_bytes = step.block_size * LANES
        for block in range(piece * n_blocks // n_pieces, (piece + 1) * n_blocks // n_pieces):
            firsts, ends, n_rows = step.offsets[block], step.offsets[block + 1], 1
            for partial in range(step.n_swept):
                n_rows += ends[step.swept[partial]] - firsts[step.swept[partial]]
            ahead, pace = (block + 1) * block_bytes, min(block_bytes // n_rows + 1, 64)
            for partial in range(step.n_swept):
                first, end = firsts[step.swept[partial]], ends[step.swept[partial]]
                add_rows(bins, step, unit, first, end, ahead, pace, skip(partials[partial], start * width))
                ahead += (end - first) * pace

    return Kernel(sweep)


@inline
def kept_sums(histograms: Histograms, slot: int, group: int, width: int) -> Longs:
    return skip(histograms.pool[slot], histograms.starts[group] * width)


@functools.cache
def add_up(width: int) -> Callable[..., None]:
    add_rows, restore_defaults, words = _add_rows(width), _band_functions(width)[1], LANES * width

    def add_up(bins: Bins, step: Step, job: int, unit: int, thread: int) -> None:
        """Leave a unit of the built node's histogram in the thread's spare."""
        histograms, order, raw = step.histograms, step.jobs[job], step.histograms.spare[thread]
        if order.built == NOBODY:
            return
        start, size = unit_cells(bins, histograms, unit)
        clear(raw, size * width)
        if order.partial == NOBODY:
            # A thread takes one group's jobs in a row, so together they can fetch a next group that fits the cache.
            first, end = step.offsets[0][job], step.offsets[len(step.offsets) - 1][job]
            pace = min(bins.group_size // step.n_gathered + 1, 64) if bins.group_size <= CACHED_BYTES else 0
            add_rows(bins, step, unit, first, end, bins.group_size + first * pace, pace, raw)
        else:
            for adder in range(len(histograms.partials)):
                partial = skip(histograms.partials[adder][order.partial], start * width)
                for at in range(0, size * width if histograms.stamps[adder][unit] == step.stamp else 0, words):
                    store(raw, at, load(raw, at, words) + load(partial, at, words))
        if bins.bands[unit][0]:
            restore_defaults(bins, histograms, unit, raw)

    return inline(add_up)


@functools.cache
def running_sums(width: int) -> Callable[..., tuple[Sums, Sums]]:
    integer = sum_type(width)

    def running_sums(bins: Bins, tree: Tree, step: Step, job: int, group: int, thread: int, derive: bool) -> Any:
        """After `add_up`: the sums of a job's two nodes. With `derive`, the parent's become the derived node's."""
        histograms, order, size = step.histograms, step.jobs[job], n_cells(step.histograms, group)
        offset = histograms.starts[group] - histograms.starts[bins.units[bins.unit_of[group]]]
        cells = built = derived = as_span(skip(histograms.spare[thread], offset * width), integer)
        if order.derived != NOBODY:
            derived = as_span(kept_sums(histograms, tree.nodes[order.derived].slot, group, width), integer)
        if order.built == NOBODY:
            return built, derived
        if tree.nodes[order.built].slot != NO_SLOT:
            built = as_span(kept_sums(histograms, tree.nodes[order.built].slot, group, width), integer)
        running, derive = full(0, integer, ROW), derive and order.derived != NOBODY
        for at in range(0, 2 * size, ROW):
            running += load(cells, at, ROW)
            hessians, gradients = evens(running), odds(running)
            store(built, at, hessians)
            store(built, at + LANES, gradients)
            if derive:
                store(derived, at, load(derived, at, LANES) - hessians)
                store(derived, at + LANES, load(derived, at + LANES, LANES) - gradients)
        return built, derived

    return inline(running_sums)
