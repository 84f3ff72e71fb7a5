"""The innermost loops of training: `histogram[code of the row] += the row's derivatives`, for each kind of panel.

A bin has `width` words, so in a narrow tree one integer add updates both the hessian and the gradient.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from numba import int32, int64, uint32

from fastgb.kernels.bins import LANES, Bins, codes_at
from fastgb.kernels.grids import code_on_grid
from fastgb.kernels.histogram_layout import BUNDLE_BINS, HistogramLayout
from fastgb.kernels.partition import are_consecutive
from fastgb.kernels.prefetching import PrefetchState, prefetch_some
from fastgb.kernels.workspace import NARROW
from fastgb.runtime.compiler import inline, routine, unrolled
from fastgb.runtime.spans import as_span, first_of, prefetch, skip, span_at
from fastgb.runtime.structs import Array, Bytes, Longs
from fastgb.runtime.vectors import full, load, store

LEAST_CONSECUTIVE_ROWS = 64  # fewer do not repay the set-up of their own loop


class NodeRows(NamedTuple):
    """Some of a node's rows, on their way into its histogram."""

    first_row: int  # the next two count from this
    rows: Array  # rising
    quantised: Longs  # [row][word]


@inline
def _eight_columns(bins: Bins, addresses: Longs, first_row: int) -> tuple[Bytes, ...]:
    """As a tuple they stay in registers."""
    return (
        skip(codes_at(bins, addresses[0]), first_row),
        skip(codes_at(bins, addresses[1]), first_row),
        skip(codes_at(bins, addresses[2]), first_row),
        skip(codes_at(bins, addresses[3]), first_row),
        skip(codes_at(bins, addresses[4]), first_row),
        skip(codes_at(bins, addresses[5]), first_row),
        skip(codes_at(bins, addresses[6]), first_row),
        skip(codes_at(bins, addresses[7]), first_row),
    )


@functools.cache
def add_columns(width: int, is_bundled: bool) -> Callable[..., None]:
    """For a plain panel, whose histogram is [code][lane][word], or a bundled one with its bundles as the columns."""
    code_stride, lane_stride = (1, BUNDLE_BINS) if is_bundled else (LANES, 1)

    @inline
    def add_four_rows(lane: int, columns: Any, row: int, four: tuple[int, ...], n_columns: int, out: Longs) -> None:
        """For one column. Loads limit the speed, and four consecutive rows have their codes in one word."""
        if lane < n_columns:
            codes = as_span(skip(columns[lane], row), uint32)[0]
            own = skip(out, lane * lane_stride)
            own[(codes & 255) * code_stride] += four[0]
            own[(codes >> 8 & 255) * code_stride] += four[1]
            own[(codes >> 16 & 255) * code_stride] += four[2]
            own[(codes >> 24) * code_stride] += four[3]

    add_four_rows_in_each_lane = unrolled(add_four_rows, LANES)

    @inline
    def add_row(lane: int, columns: Any, row: int, derivatives: Any, n_columns: int, out: Longs) -> None:
        if lane < n_columns:
            own = skip(out, lane * lane_stride * width)
            word = columns[lane][row] * code_stride * width
            store(own, word, load(own, word, width) + derivatives)

    add_row_in_each_lane = unrolled(add_row, LANES)

    @inline
    def add_rows(last_lane: int, columns: Any, n_columns: int, rows: Array, quantised: Longs, out: Longs) -> None:
        """Each number of columns gets a loop of its own, with no test in it."""
        if n_columns == last_lane + 1:
            for position in range(len(rows)):
                row = rows[position]
                add_row_in_each_lane(columns, row, load(quantised, row * width, width), last_lane + 1, out)

    add_rows_of_any_columns = unrolled(add_rows, LANES)

    def add_columns(
        bins: Bins, addresses: Longs, n_columns: int, node: NodeRows, ahead: PrefetchState, out: Longs
    ) -> None:
        """Add the rows to `out`, the histogram of up to eight columns that are given by their addresses."""
        columns = _eight_columns(bins, addresses, node.first_row)
        rows = node.rows
        quantised = node.quantised
        n_done = 0
        if width == NARROW and len(rows) >= LEAST_CONSECUTIVE_ROWS and are_consecutive(rows, len(rows)):
            while n_done < len(rows) & -4:
                end = prefetch_some(ahead, n_done, len(rows) & -4)
                for row in range(rows[0] + n_done, rows[0] + end, 4):
                    four = quantised[row], quantised[row + 1], quantised[row + 2], quantised[row + 3]
                    add_four_rows_in_each_lane(columns, row, four, n_columns, out)
                n_done = end
        while n_done < len(rows):
            end = prefetch_some(ahead, n_done, len(rows))
            add_rows_of_any_columns(columns, n_columns, skip(first_of(rows, end), n_done), quantised, out)
            n_done = end

    return routine(add_columns)


@inline
def _default_bin(bins: Bins, layout: HistogramLayout, place: int) -> int:
    """In its panel."""
    return layout.first_bins[place] + LANES * code_on_grid(bins.defaults[layout.columns[place]], layout.grids[place])


@functools.cache
def add_entries(width: int) -> Callable[..., int]:
    """For a sparse panel."""

    def add_entries(bins: Bins, layout: HistogramLayout, panel: Any, node: NodeRows, out: Longs) -> int:
        """Add each row to the bins of its entries, and the rows' total to the bin after the panel's last.

        Return the number of adds.
        """
        row_starts = skip(span_at(panel.row_starts, int32, bins.n_rows + 1), node.first_row)
        entries = span_at(panel.entries, uint32, panel.n_entries)
        grids = skip(layout.grids, panel.first_group * LANES)
        first_bins = skip(layout.first_bins, panel.first_group * LANES)
        rows = node.rows
        total = full(0, int64, width)
        n_adds = 0
        for position in range(len(rows)):
            row = rows[position]
            derivatives = load(node.quantised, row * width, width)
            if position + 32 < len(rows):  # a row's start must arrive before its entries can be asked for
                prefetch(row_starts, rows[position + 32])
                prefetch(entries, row_starts[rows[position + 16]])
            total += derivatives
            n_adds += row_starts[row + 1] - row_starts[row]
            for entry in range(row_starts[row], row_starts[row + 1]):
                column, code = entries[entry] >> 8, entries[entry] & 255
                word = (first_bins[column] + LANES * code_on_grid(code, grids[column])) * width
                store(out, word, load(out, word, width) + derivatives)
        word = panel.size * width
        store(out, word, load(out, word, width) + total)
        return n_adds

    return routine(add_entries)


@functools.cache
def fill_default_bins(width: int) -> Callable[..., None]:
    """For a sparse panel, once its rows are added."""
    words_per_code = LANES * width

    def fill_default_bins(bins: Bins, layout: HistogramLayout, panel: Any, histogram: Longs) -> None:
        """Each column's default bin gets what its entries leave of the total, as in LightGBM's `FixHistogram`."""
        total = load(histogram, panel.size * width, width)
        for number in range(panel.first_group, panel.end_group):
            group = layout.groups[number]
            own = skip(histogram, (group.start - panel.start) * width)
            sums = full(0, int64, words_per_code)
            for word in range(0, group.size * width, words_per_code):
                sums += load(own, word, words_per_code)
            for lane in range(group.n_columns):
                default_at = _default_bin(bins, layout, number * LANES + lane) * width
                for word in range(width):
                    histogram[default_at + word] += total[word] - sums[lane * width + word]

    return routine(fill_default_bins)
