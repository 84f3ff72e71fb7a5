"""Pack columns into bundles, and take a bundle's histogram apart into its members'.

A bundled panel's rows are added to a histogram of [bundle][code][word], with BUNDLE_BINS codes for each bundle.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba import int8, int64, uint8, uint16

from fastgb.kernels.bins import LANES, Bins, codes_at
from fastgb.kernels.grids import last_code
from fastgb.kernels.histogram_layout import BUNDLE_BINS, HistogramLayout
from fastgb.kernels.partition import RowPartition, block_range
from fastgb.kernels.workspace import WIDE
from fastgb.runtime.compiler import inline, kernel, routine
from fastgb.runtime.spans import skip
from fastgb.runtime.structs import Longs
from fastgb.runtime.vectors import Vector, evens, full, load, maximum, odds, store, total, view, where


@inline
def _times(codes: Vector, factor: int) -> Vector:
    """Processors multiply no bytes. But these do not overflow, so two may share a lane."""
    return view(view(codes, uint16) * factor, uint8)


@inline
def _minus_one_if(mask: Vector) -> Vector:
    return where(mask, full(255, uint8, 32), 0)


@inline
def _add_digit(bins: Bins, layout: HistogramLayout, panel: Any, place: int, first: int, end: int) -> None:
    """Append a member's digit to its bundle's codes, in some rows."""
    member = layout.bundle_members[place]
    codes = codes_at(bins, layout.addresses[place])
    out = codes_at(bins, layout.bundle_addresses[panel.first_bundle + member.bundle])
    is_top_digit = place == panel.first_group * LANES or layout.bundle_members[place - 1].bundle != member.bundle
    factor = 0 if is_top_digit else member.base
    lowest = member.lowest
    spacing = layout.spacings[layout.columns[place]]
    if spacing == 1:
        for row in range(first, end, 32):
            # Rows that are not trained on may be missing where no other is.
            store(out, row, _times(load(out, row, 32), factor) + (maximum(load(codes, row, 32), lowest) - lowest))
        return
    # The digit is the number of the grid's three thresholds that lie below the code. A true lane counts as -1.
    grid = layout.grids[place]
    one, two = last_code(lowest, spacing, grid) - 128, last_code(lowest + 1, spacing, grid) - 128
    three = last_code(lowest + 2, spacing, grid) - 128
    for row in range(first, end, 32):
        signed = view(load(codes, row, 32) - 128, int8)
        minus_digit = _minus_one_if(signed > one) + _minus_one_if(signed > two) + _minus_one_if(signed > three)
        store(out, row, _times(load(out, row, 32), factor) - minus_digit)


@kernel
def write_bundles(bins: Bins, layout: HistogramLayout, partition: RowPartition, block: int) -> int:
    """Write a block of the bundles' codes. Return the number of rows."""
    first, end = block_range(partition.block_size, block, bins.n_rows)
    for number in range(layout.n_panels):
        panel = layout.panels[number]
        if panel.n_bundles:
            for place in range(panel.first_group * LANES, panel.first_group * LANES + panel.n_columns):
                _add_digit(bins, layout, panel, place, first, end)
    return end - first


@functools.cache
def unbundle(width: int) -> Callable[..., None]:
    """For a bundled panel, once its rows are added."""
    four_bins = 4 * width

    @inline
    def fold(bins: Longs, n_words: int, is_first: bool, onto: Longs, out: Longs) -> None:
        """Write the sum of some bins to `out`, and add them `onto` the first ones unless they are those."""
        sums = full(0, int64, four_bins)
        for word in range(0, n_words - four_bins + 1, four_bins):
            four = load(bins, word, four_bins)
            sums += four
            if not is_first:
                store(onto, word, load(onto, word, four_bins) + four)
        if width == WIDE:
            out[0], out[1] = total(evens(sums)), total(odds(sums))
        else:
            out[0] = total(sums)
        for word in range(n_words & -four_bins, n_words):
            out[word & (width - 1)] += bins[word]
            if not is_first:
                onto[word] += bins[word]

    def unbundle(layout: HistogramLayout, panel: Any, bundled: Longs, out: Longs) -> None:
        """From the bundles' histogram, which this uses up, to their members' in `out`.

        A member's bin is the sum over all the other digits of the bundle's code. Members come top digit first, and
        each folds its digit away, which leaves less to add for the next.
        """
        for place in range(panel.first_group * LANES, panel.first_group * LANES + panel.n_columns):
            member = layout.bundle_members[place]
            bundle = skip(bundled, member.bundle * BUNDLE_BINS * width)
            words_per_digit = member.digit_value * width
            own = skip(out, (layout.first_bins[place] + member.lowest * LANES) * width)
            for digit in range(member.base):
                bins = skip(bundle, digit * words_per_digit)
                fold(bins, words_per_digit, digit == 0, bundle, skip(own, digit * LANES * width))

    return routine(unbundle)
