"""Lay out a tree's histograms: draw its columns, shift their grids, and pack them into as few adds a row as can be.

Unlike LightGBM's bundles, ours need not hold exclusive columns: a bundle's code has every member's, as a digit.
How columns are packed changes a tree's speed, but never its splits.
"""

from typing import Any

from numba import int32

from fastgb.kernels.bins import LANES, MAX_CODES, Bins
from fastgb.kernels.grids import set_grid
from fastgb.kernels.histogram_layout import BUNDLE_BINS, NO_COLUMN, NO_SET, HistogramLayout
from fastgb.kernels.tree import Tree
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.hashing import scramble_one
from fastgb.runtime.spans import clear, skip
from fastgb.runtime.structs import Bytes, Ints, Longs, Struct
from fastgb.runtime.vectors import full, store


class Packing(Struct):
    """What `lay_out` works from."""

    usable_columns: Ints  # to draw from, in the order of their features
    dense_columns: Ints  # those that are in no sparse panel, many codes before few
    n_codes: Longs  # [column]: on its grid, and for any class, since each has its own target statistics
    least_rows_for_set: Ints  # [column], as in the layout
    is_drawn: Bytes  # [column]
    waiting: Ints  # room for a list of dense columns
    n_sparse_panels: int
    n_drawn: int
    bundles_exact_columns: bool  # those on a coarse grid are always bundled, since that is where they get its codes
    columns_key: int = 0
    grids_key: int = 0
    is_stale: bool = True  # the next tree needs a new layout
    n_bundling_tasks: int = 0  # and new codes for its bundles
    n_bundles: int = 0


@inline
def _draw_columns(packing: Packing) -> None:
    """Draw exactly `n_drawn`: each is taken with the chance that those still wanted have among those still to come."""
    n_usable = len(packing.usable_columns)
    n_wanted = packing.n_drawn
    for position in range(n_usable):
        column = packing.usable_columns[position]
        packing.is_drawn[column] = (
            scramble_one(position, packing.columns_key) * (n_usable - position)
        ) >> 32 < n_wanted
        if packing.is_drawn[column]:
            n_wanted -= 1


@inline
def _last_panel(layout: HistogramLayout) -> Any:
    return layout.panels[layout.n_panels - 1]


@inline
def _open_panel(layout: HistogramLayout, packing: Packing) -> None:
    clear(skip(layout.panels, layout.n_panels), 1)
    panel = layout.panels[layout.n_panels]
    if layout.n_panels:
        panel.first_group = panel.end_group = _last_panel(layout).end_group
    panel.first_bundle = packing.n_bundles
    layout.n_panels += 1


@inline
def _add_column(layout: HistogramLayout, column: int) -> int:
    """Give a column the next place in the last panel, and return that."""
    panel = _last_panel(layout)
    place = panel.first_group * LANES + panel.n_columns
    if place == panel.end_group * LANES:
        store(layout.columns, place, full(NO_COLUMN, int32, LANES))
        panel.end_group += 1
    layout.columns[place] = column
    panel.n_columns += 1
    return place


@inline
def _base(bins: Bins, packing: Packing, column: int) -> int:
    """The number of codes that a column uses."""
    return packing.n_codes[column] - 1 + bins.has_missing[column]


@inline
def _add_bundle(bins: Bins, layout: HistogramLayout, packing: Packing, first: int, end: int) -> int:
    """Bundle the first of `waiting[first:end]` with as many of the last as fit. Return the new `end`."""
    n_codes = _base(bins, packing, packing.waiting[first])
    first_place = last_place = _add_column(layout, packing.waiting[first])
    while first + 1 < end and n_codes * _base(bins, packing, packing.waiting[end - 1]) <= MAX_CODES:
        end -= 1
        n_codes *= _base(bins, packing, packing.waiting[end])
        last_place = _add_column(layout, packing.waiting[end])
    panel = _last_panel(layout)
    digit_value = 1
    for place in range(last_place, first_place - 1, -1):
        member = layout.bundle_members[place]
        member.bundle = panel.n_bundles
        member.lowest = 1 - bins.has_missing[layout.columns[place]]
        member.base = _base(bins, packing, layout.columns[place])
        member.digit_value = digit_value
        digit_value *= member.base
    panel.n_bundles += 1
    packing.n_bundles += 1
    return end


@inline
def _pack_dense_columns(bins: Bins, layout: HistogramLayout, packing: Packing, is_one_hot: int) -> None:
    """The drawn ones of one kind. Those too large to share a byte with the smallest go into plain panels."""
    waiting = packing.waiting
    end = 0
    for position in range(len(packing.dense_columns)):
        column = packing.dense_columns[position]
        if packing.is_drawn[column] and bins.is_one_hot[column] == is_one_hot:
            waiting[end] = column
            end += 1

    first_panel = layout.n_panels
    n_plain = first = 0  # the plain ones are moved to the front, where the list is used up
    while first < end:
        column = waiting[first]
        n_with_smallest = _base(bins, packing, column) * _base(bins, packing, waiting[end - 1])
        has_partner = first + 1 < end and n_with_smallest <= MAX_CODES
        if layout.spacings[column] > 1 or (has_partner and packing.bundles_exact_columns):
            if layout.n_panels == first_panel or _last_panel(layout).n_bundles == LANES:
                _open_panel(layout, packing)
            end = _add_bundle(bins, layout, packing, first, end)
        else:
            waiting[n_plain] = column
            n_plain += 1
        first += 1
    for position in range(n_plain):
        if position % LANES == 0:
            _open_panel(layout, packing)
        _add_column(layout, waiting[position])


@inline
def _describe_group(bins: Bins, tree: Tree, layout: HistogramLayout, packing: Packing, number: int) -> None:
    """Fill in the rest of a column group's record from its columns, and those of its places."""
    group = layout.groups[number]
    group.size = group.n_columns = group.drawn = group.has_missing = 0
    for lane in range(LANES):
        place = number * LANES + lane
        column = layout.columns[place]
        layout.least_rows_for_set[place] = NO_SET if column == NO_COLUMN else packing.least_rows_for_set[column]
        if column == NO_COLUMN:
            continue
        layout.addresses[place] = bins.addresses[column]
        set_grid(layout.grids[place], layout.spacings[column], scramble_one(bins.features[column], packing.grids_key))
        layout.first_bins[place] = group.start - layout.panels[group.panel].start + lane
        layout.signs[place] = tree.signs[column] if len(tree.signs) else 0.0
        group.size = max(group.size, LANES * packing.n_codes[column])
        group.n_columns += 1
        group.drawn |= packing.is_drawn[column] << lane
        group.has_missing |= bins.has_missing[column]
        group.is_one_hot = bins.is_one_hot[column]


@kernel
def lay_out(bins: Bins, tree: Tree, layout: HistogramLayout, packing: Packing) -> None:
    """Set the layout of the next tree."""
    _draw_columns(packing)
    layout.n_panels = packing.n_sparse_panels
    packing.n_bundles = 0
    for is_one_hot in range(2):
        _pack_dense_columns(bins, layout, packing, is_one_hot)
    start = partial_start = 0
    for panel_number in range(layout.n_panels):
        panel = layout.panels[panel_number]
        panel.start = start
        panel.is_idle = True
        for group_number in range(panel.first_group, panel.end_group):
            group = layout.groups[group_number]
            group.start = start
            group.panel = panel_number
            _describe_group(bins, tree, layout, packing, group_number)
            start += group.size
            if group.drawn:
                panel.is_idle = False
        panel.size = start - panel.start
        panel.partial_start = partial_start
        panel.partial_size = panel.size
        if panel.n_bundles:
            panel.partial_size = panel.n_bundles * BUNDLE_BINS
        if panel.row_starts:
            panel.partial_size += LANES  # for the total of its rows
        partial_start += panel.partial_size
