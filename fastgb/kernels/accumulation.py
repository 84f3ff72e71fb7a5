"""The innermost loops: add rows' amounts into the cells of one unit.

A cell is one word (hessian low, gradient high), or two when wide, and a group's cells are [code][lane].
"""

import functools
from collections.abc import Callable
from typing import Any

from numba import int32, int64, uint8, uint32

from fastgb.kernels.bins import LANES, Bins, RowNumbers, codes_at
from fastgb.kernels.histogram_layout import Lanes
from fastgb.runtime.compiler import inline, routine, unrolled
from fastgb.runtime.spans import as_span, clear, first_of, prefetch, skip, span_at
from fastgb.runtime.structs import Bytes, Longs
from fastgb.runtime.vectors import full, load, store

# Adding is bound by stores, so memory can be fetched meanwhile for nothing. *Wishes* are the addresses of 16 streams,
# then how far along them it has fetched, how far it should, and the rows to add between one line of each and the next.
N_STREAMS, FETCHED, WANTED, INTERVAL, WISHES = 16, 16, 17, 18, 19


@inline
def wish(wishes: Longs, wanted: int, n_rows: int) -> None:
    """To be fetched while `n_rows` are added."""
    wishes[FETCHED], wishes[WANTED] = 0, wanted
    wishes[INTERVAL] = max(8, 64 * n_rows // wanted & -4)


@inline
def _fetch_ahead(wishes: Longs, first: int, end: int) -> int:
    """Return the row at which to call again."""
    if wishes[FETCHED] >= wishes[WANTED]:
        return end
    for stream in range(N_STREAMS):
        prefetch(span_at(wishes[stream], uint8, 0), wishes[FETCHED])
    wishes[FETCHED] += 64
    return min(first + wishes[INTERVAL], end)


@inline
def _eight_columns(bins: Bins, at: Longs) -> tuple[Bytes, ...]:
    """As a tuple they stay in registers."""
    a, b, c, d = codes_at(bins, at[0]), codes_at(bins, at[1]), codes_at(bins, at[2]), codes_at(bins, at[3])
    return a, b, c, d, codes_at(bins, at[4]), codes_at(bins, at[5]), codes_at(bins, at[6]), codes_at(bins, at[7])


@inline
def _add_four_rows(lane: int, columns: Any, row: int, amounts: tuple[int, ...], n_lanes: int, out: Longs) -> None:
    """Loads limit the speed, and four rows side by side have their codes in one word."""
    if lane < n_lanes:
        word = as_span(skip(columns[lane], row), uint32)[0]
        out[(word & 255) * LANES + lane] += amounts[0]
        out[(word >> 8 & 255) * LANES + lane] += amounts[1]
        out[(word >> 16 & 255) * LANES + lane] += amounts[2]
        out[(word >> 24) * LANES + lane] += amounts[3]


_add_four_rows_to_all = unrolled(_add_four_rows, LANES)


@routine
def _add_unbroken(bins: Bins, at: Longs, n_lanes: int, first: int, amounts: Longs, wishes: Longs, out: Longs) -> None:
    columns, done = _eight_columns(bins, at), 0
    while done < len(amounts):
        pause = _fetch_ahead(wishes, done, len(amounts))
        for row in range(done, pause, 4):
            four = amounts[row], amounts[row + 1], amounts[row + 2], amounts[row + 3]
            _add_four_rows_to_all(columns, first + row, four, n_lanes, out)
        done = pause


@functools.cache
def _add_listed(width: int, is_full: bool) -> Callable[..., None]:
    @inline
    def add(lane: int, columns: Any, row: int, amount: Any, n_lanes: int, out: Longs) -> None:
        if is_full or lane < n_lanes:
            cell = (columns[lane][row] * LANES + lane) * width
            store(out, cell, load(out, cell, width) + amount)

    add_to_all = unrolled(add, LANES)

    def add_listed(bins: Bins, at: Longs, n: int, rows: RowNumbers, amounts: Longs, wishes: Longs, out: Longs) -> None:
        columns, done = _eight_columns(bins, at), 0
        while done < len(rows):
            pause = _fetch_ahead(wishes, done, len(rows))
            for index in range(done, pause):
                add_to_all(columns, rows[index], load(amounts, index * width, width), n, out)
            done = pause

    return routine(add_listed)


@functools.cache
def add_columns(width: int) -> Callable[..., None]:
    """For up to eight columns, given by their addresses. `rows` rise."""
    add_eight, add_fewer = _add_listed(width, True), _add_listed(width, False)

    def add_columns(bins: Bins, at: Longs, n: int, rows: RowNumbers, amounts: Longs, wishes: Longs, out: Longs) -> None:
        count = len(rows)
        if width == 1 and count >= 64 and rows[count - 1] - rows[0] == count - 1:
            _add_unbroken(bins, at, n, rows[0], first_of(amounts, count & -4), wishes, out)
            rows, amounts = skip(rows, count & -4), skip(amounts, count & -4)
        if n == LANES:
            add_eight(bins, at, n, rows, amounts, wishes, out)
        else:
            add_fewer(bins, at, n, rows, amounts, wishes, out)

    return routine(add_columns)


@functools.cache
def unbundle(width: int) -> Callable[..., None]:
    words = LANES * width

    def unbundle(lanes: Lanes, unit: Any, raw: Longs, out: Longs) -> None:
        """A member's sums are those over all other digits. Folding each digit away leaves less for the next."""
        for lane in range(unit.first * LANES, unit.end * LANES):
            member, group = lanes.members[lane], lanes.groups[lane >> 3]
            own, run = skip(raw, member.bundle * width), member.weight * words
            cell = (group.start - unit.start + member.lowest * LANES + (lane & 7)) * width
            for digit in range(member.base):
                total = full(0, int64, width)
                for at in range(0, run, words):
                    amount = load(own, digit * run + at, width)
                    total += amount
                    if digit:
                        store(own, at, load(own, at, width) + amount)
                store(out, cell + digit * words, total)

    return routine(unbundle)


@functools.cache
def band_functions(width: int) -> tuple[Callable[..., int], Callable[..., None]]:
    words = LANES * width

    @routine
    def add_entries(bins: Bins, lanes: Lanes, unit: Any, rows: RowNumbers, amounts: Longs, out: Longs) -> int:
        """No entry adds to a default cell, so the first column's holds the sum of all the rows for now."""
        starts, cells = span_at(unit.row_starts, int32, bins.n_rows + 1), span_at(unit.cells, int32, unit.n_entries)
        total, n_adds = full(0, int64, width), 0
        for at in range(len(rows)):
            row, amount = rows[at], load(amounts, at * width, width)
            if at + 32 < len(rows):
                prefetch(starts, rows[at + 32])
                prefetch(cells, starts[rows[at + 16]])
            total, n_adds = total + amount, n_adds + starts[row + 1] - starts[row]
            for entry in range(starts[row], starts[row + 1]):
                store(out, cells[entry] * width, load(out, cells[entry] * width, width) + amount)
        cell = bins.defaults[lanes.columns[unit.first * LANES]] * words
        store(out, cell, load(out, cell, width) + total)
        return n_adds

    @routine
    def restore_defaults(bins: Bins, lanes: Lanes, unit: Any, raw: Longs) -> None:
        cell = bins.defaults[lanes.columns[unit.first * LANES]] * words
        total = load(raw, cell, width)
        clear(skip(raw, cell), width)
        for index in range(unit.first, unit.end):
            group, sums = lanes.groups[index], full(0, int64, words)
            own = skip(raw, (group.start - unit.start) * width)
            for at in range(0, group.size * width, words):
                sums += load(own, at, words)
            for lane in range(group.n_lanes):
                cell = bins.defaults[lanes.columns[index * LANES + lane]] * words + lane * width
                for word in range(width):
                    own[cell + word] = total[word] - sums[lane * width + word]

    return add_entries, restore_defaults
