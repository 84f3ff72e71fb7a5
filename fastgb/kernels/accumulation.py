"""The innermost loops of training: `histogram[code of the row] += the row's derivatives`, for each kind of panel.

`rows` rise, and `quantised` holds their derivatives as [row][word]. A column group's histogram is [code][lane][word].
There are `width` words, so in a narrow tree one integer add updates both the hessian and the gradient.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba import int32, int64, uint32

from fastgb.kernels.bins import LANES, Bins, RowNumbers, codes_at
from fastgb.kernels.histogram_layout import HistogramLayout
from fastgb.kernels.prefetching import PrefetchState, prefetch_some
from fastgb.kernels.workspace import NARROW
from fastgb.runtime.compiler import inline, routine, unrolled
from fastgb.runtime.spans import as_span, clear, first_of, prefetch, skip, span_at
from fastgb.runtime.structs import Bytes, Longs
from fastgb.runtime.vectors import full, load, store

LEAST_CONSECUTIVE_ROWS = 64  # fewer do not repay the set-up of their own loop


@inline
def _eight_columns(bins: Bins, addresses: Longs) -> tuple[Bytes, ...]:
    """As a tuple they stay in registers."""
    return (
        codes_at(bins, addresses[0]),
        codes_at(bins, addresses[1]),
        codes_at(bins, addresses[2]),
        codes_at(bins, addresses[3]),
        codes_at(bins, addresses[4]),
        codes_at(bins, addresses[5]),
        codes_at(bins, addresses[6]),
        codes_at(bins, addresses[7]),
    )


@inline
def _add_four_rows(lane: int, columns: Any, row: int, quantised: tuple[int, ...], n_columns: int, out: Longs) -> None:
    """For one column. Loads limit the speed, and four consecutive rows have their codes in one word."""
    if lane < n_columns:
        codes = as_span(skip(columns[lane], row), uint32)[0]
        out[(codes & 255) * LANES + lane] += quantised[0]
        out[(codes >> 8 & 255) * LANES + lane] += quantised[1]
        out[(codes >> 16 & 255) * LANES + lane] += quantised[2]
        out[(codes >> 24) * LANES + lane] += quantised[3]


_add_four_rows_in_each_lane = unrolled(_add_four_rows, LANES)


@routine
def _add_consecutive_rows(
    bins: Bins, addresses: Longs, n_columns: int, first_row: int, quantised: Longs, ahead: PrefetchState, out: Longs
) -> None:
    """The rows from `first_row` on, as in the root. They are narrow, and their number is a multiple of four."""
    columns = _eight_columns(bins, addresses)
    n_done = 0
    while n_done < len(quantised):
        end = prefetch_some(ahead, n_done, len(quantised))
        for position in range(n_done, end, 4):
            four = quantised[position], quantised[position + 1], quantised[position + 2], quantised[position + 3]
            _add_four_rows_in_each_lane(columns, first_row + position, four, n_columns, out)
        n_done = end


@functools.cache
def _add_any_rows(width: int, has_eight_columns: bool) -> Callable[..., None]:
    @inline
    def add_row(lane: int, columns: Any, row: int, derivatives: Any, n_columns: int, out: Longs) -> None:
        if has_eight_columns or lane < n_columns:
            word = (columns[lane][row] * LANES + lane) * width
            store(out, word, load(out, word, width) + derivatives)

    add_row_in_each_lane = unrolled(add_row, LANES)

    def add_any_rows(
        bins: Bins, addresses: Longs, n_columns: int, rows: RowNumbers, quantised: Longs, ahead: PrefetchState, out: Any
    ) -> None:
        columns = _eight_columns(bins, addresses)
        n_done = 0
        while n_done < len(rows):
            end = prefetch_some(ahead, n_done, len(rows))
            for position in range(n_done, end):
                add_row_in_each_lane(columns, rows[position], load(quantised, position * width, width), n_columns, out)
            n_done = end

    return routine(add_any_rows)


@functools.cache
def add_columns(width: int) -> Callable[..., None]:
    """For a plain panel, or for a bundled one with its bundles as the columns."""
    add_to_eight = _add_any_rows(width, True)
    add_to_fewer = _add_any_rows(width, False)

    def add_columns(
        bins: Bins, addresses: Longs, n_columns: int, rows: RowNumbers, quantised: Longs, ahead: PrefetchState, out: Any
    ) -> None:
        """Add the rows to `out`, the histogram of up to eight columns that are given by their addresses."""
        count = len(rows)
        if width == NARROW and count >= LEAST_CONSECUTIVE_ROWS and rows[count - 1] - rows[0] == count - 1:
            n_in_fours = count & -4
            _add_consecutive_rows(bins, addresses, n_columns, rows[0], first_of(quantised, n_in_fours), ahead, out)
            rows = skip(rows, n_in_fours)
            quantised = skip(quantised, n_in_fours)
        if n_columns == LANES:
            add_to_eight(bins, addresses, n_columns, rows, quantised, ahead, out)
        else:
            add_to_fewer(bins, addresses, n_columns, rows, quantised, ahead, out)

    return routine(add_columns)


@functools.cache
def unbundle(width: int) -> Callable[..., None]:
    """For a bundled panel, once its rows are added."""
    words_per_code = LANES * width

    def unbundle(layout: HistogramLayout, panel: Any, bundled: Longs, out: Longs) -> None:
        """From the bundles' histogram, which this uses up, to their members' in `out`.

        A member's bin is the sum over all the other digits of the bundle's code. Members come top digit first, and
        each folds its digit away, which leaves less to add for the next.
        """
        for place in range(panel.first_group * LANES, panel.end_group * LANES):
            member = layout.bundle_members[place]
            group = layout.groups[place >> 3]
            bundle = skip(bundled, member.bundle * width)
            words_per_digit = member.digit_value * words_per_code
            first_word = (group.start - panel.start + member.lowest * LANES + (place & 7)) * width
            for digit in range(member.base):
                total = full(0, int64, width)
                for word in range(0, words_per_digit, words_per_code):
                    sums = load(bundle, digit * words_per_digit + word, width)
                    total += sums
                    if digit:
                        store(bundle, word, load(bundle, word, width) + sums)
                store(out, first_word + digit * words_per_code, total)

    return routine(unbundle)


@functools.cache
def add_entries(width: int) -> Callable[..., int]:
    """For a sparse panel."""

    def add_entries(
        bins: Bins, layout: HistogramLayout, panel: Any, rows: RowNumbers, quantised: Longs, out: Longs
    ) -> int:
        """Add each row to the bins of its entries, and return the number of adds.

        No entry adds to a column's default bin, so the first column's holds the sum of all the rows for now.
        """
        row_starts = span_at(panel.row_starts, int32, bins.n_rows + 1)
        entry_bins = span_at(panel.entry_bins, int32, panel.n_entries)
        total = full(0, int64, width)
        n_adds = 0
        for position in range(len(rows)):
            row = rows[position]
            derivatives = load(quantised, position * width, width)
            if position + 32 < len(rows):  # a row's start must arrive before its entries can be asked for
                prefetch(row_starts, rows[position + 32])
                prefetch(entry_bins, row_starts[rows[position + 16]])
            total += derivatives
            n_adds += row_starts[row + 1] - row_starts[row]
            for entry in range(row_starts[row], row_starts[row + 1]):
                word = entry_bins[entry] * width
                store(out, word, load(out, word, width) + derivatives)
        word = bins.defaults[layout.columns[panel.first_group * LANES]] * LANES * width
        store(out, word, load(out, word, width) + total)
        return n_adds

    return routine(add_entries)


@functools.cache
def fill_default_bins(width: int) -> Callable[..., None]:
    """For a sparse panel, once its rows are added."""
    words_per_code = LANES * width

    def fill_default_bins(bins: Bins, layout: HistogramLayout, panel: Any, histogram: Longs) -> None:
        """Each column's default bin gets what its other bins leave of the total, as in LightGBM's `FixHistogram`."""
        total_at = bins.defaults[layout.columns[panel.first_group * LANES]] * words_per_code
        total = load(histogram, total_at, width)
        clear(skip(histogram, total_at), width)
        for number in range(panel.first_group, panel.end_group):
            group = layout.groups[number]
            own = skip(histogram, (group.start - panel.start) * width)
            sums = full(0, int64, words_per_code)
            for word in range(0, group.size * width, words_per_code):
                sums += load(own, word, words_per_code)
            for lane in range(group.n_columns):
                default_at = bins.defaults[layout.columns[number * LANES + lane]] * words_per_code + lane * width
                for word in range(width):
                    own[default_at + word] = total[word] - sums[lane * width + word]

    return routine(fill_default_bins)
