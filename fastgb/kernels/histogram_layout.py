"""Where each column's bins lie in a node's histogram. `lay_out` decides that anew for each tree that draws columns.

A *column group* is eight columns, one in each lane of a vector. Its bins are [code][lane], so the search for a split
handles all eight at once. A histogram is the column groups end to end:

    group 0                                      group 1
    | code 0        | code 1        | ...       | code 0        | ...
    | 8 columns     | 8 columns     |           | 8 columns     |

A column's *place* is 8 * its group + its lane. A *panel* is the column groups that one pass over a node's rows fills:

- a plain panel is one group of ordinary columns;
- a bundled panel is up to eight *bundles*, each of which packs several few-valued columns into one byte;
- a sparse panel is many columns that are mostly one value, of which only the other values are stored.

Sparse and bundled panels are fixed for a run (`growers/panels.py`). A tree packs the plain columns that it draws into
as few groups as it can.
"""

from typing import Annotated, Any

import numpy as np
from numba import uint32

from fastgb.kernels.bins import LANES, MAX_CODES, Bins
from fastgb.kernels.tree import Tree
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.hashing import scramble
from fastgb.runtime.structs import Array, Bytes, Floats, Ints, Longs, Struct
from fastgb.runtime.vectors import full

NO_COLUMN = -1

COLUMN_GROUP = np.dtype(
    [
        ("start", np.int64),  # its first bin in a histogram
        ("size", np.int64),  # in bins: 8 times the codes of its largest column
        ("panel", np.int32),
        ("n_columns", np.uint8),
        ("drawn", np.uint8),  # a bit for each lane that this tree may split on
        ("is_one_hot", np.uint8),  # all its columns are, or none
        ("has_missing", np.uint8),
    ]
)
PANEL = np.dtype(
    [
        ("first_group", np.int64),
        ("end_group", np.int64),
        ("start", np.int64),  # its bins in a histogram
        ("size", np.int64),
        ("partial_start", np.int64),  # the same in a thread's partial histogram, where bundles are not yet taken apart
        ("partial_size", np.int64),
        ("is_idle", np.int64),  # this tree drew none of its columns
        ("n_bundles", np.int64),  # 0 unless it is bundled
        ("least_rows_to_bundle", np.int64),  # for fewer it is quicker to add the columns than to take bundles apart
        ("row_starts", np.int64),  # 0 unless it is sparse: the address of where each row's entries start
        ("entry_bins", np.int64),  # the address of the bin that each entry adds to
        ("n_entries", np.int64),
    ]
)
# A bundle's code is a number whose digits are its members' codes, less their lowest. The first member is the top digit.
BUNDLE_MEMBER = np.dtype([("bundle", np.int32), ("lowest", np.int32), ("base", np.int32), ("digit_value", np.int32)])


class HistogramLayout(Struct):
    """The layout of the present tree, and what is needed to lay out the next."""

    columns: Ints  # [place], or NO_COLUMN
    addresses: Longs  # [place]: of the column's codes
    signs: Floats  # [place]: the column's monotone constraint
    bundle_members: Annotated[Array, BUNDLE_MEMBER]  # [place]
    groups: Annotated[Array, COLUMN_GROUP]
    panels: Annotated[Array, PANEL]
    bundle_addresses: Annotated[Array, np.int64, 2]  # [panel][bundle]: of its codes
    n_fixed_panels: int  # the sparse and bundled ones, which come first
    plain_columns: Ints  # the others' columns: one-hot ones last, and many codes before few
    most_codes: Longs  # [column]: for any class, since each has its own target statistics
    usable_columns: Ints  # to draw from, in the order of their features
    is_drawn: Bytes  # [column]
    n_drawn: int
    key: int = 0  # of the draw
    n_panels: int = 0


@inline
def _draw_columns(layout: HistogramLayout) -> None:
    """Draw exactly `n_drawn`: each is taken with the chance that those still wanted have among those still to come."""
    n_usable = len(layout.usable_columns)
    n_wanted = layout.n_drawn
    for position in range(n_usable):
        column = layout.usable_columns[position]
        random_word = scramble(full(position, uint32, 1), layout.key)[0]
        layout.is_drawn[column] = (random_word * (n_usable - position)) >> 32 < n_wanted
        if layout.is_drawn[column]:
            n_wanted -= 1


@inline
def _pack_plain_columns(bins: Bins, layout: HistogramLayout) -> None:
    """Put the drawn ones in panels of one group each, after the fixed panels."""
    layout.n_panels = layout.n_fixed_panels
    group = -1
    if layout.n_fixed_panels:
        group = layout.panels[layout.n_fixed_panels - 1].end_group - 1
    lane = LANES  # as if a group had just been filled
    for position in range(len(layout.plain_columns)):
        column = layout.plain_columns[position]
        if not layout.is_drawn[column]:
            continue
        if lane == LANES or bins.is_one_hot[column] != bins.is_one_hot[layout.columns[group * LANES]]:
            group += 1
            lane = 0
            panel = layout.panels[layout.n_panels]
            panel.first_group, panel.end_group = group, group + 1
            layout.n_panels += 1
            for place in range(group * LANES, (group + 1) * LANES):
                layout.columns[place] = NO_COLUMN
        layout.columns[group * LANES + lane] = column
        lane += 1


@inline
def _describe_group(bins: Bins, tree: Tree, layout: HistogramLayout, number: int) -> Any:
    """Fill in a column group's record from its columns, and return it."""
    group = layout.groups[number]
    group.size = group.n_columns = group.drawn = group.has_missing = 0
    for lane in range(LANES):
        place = number * LANES + lane
        column = layout.columns[place]
        if column == NO_COLUMN:
            continue
        layout.addresses[place] = bins.addresses[column]
        layout.signs[place] = tree.signs[column] if len(tree.signs) else 0.0
        group.size = max(group.size, LANES * layout.most_codes[column])
        group.n_columns += 1
        group.drawn |= layout.is_drawn[column] << lane
        group.has_missing |= bins.has_missing[column]
        group.is_one_hot = bins.is_one_hot[column]
    return group


@kernel
def lay_out(bins: Bins, tree: Tree, layout: HistogramLayout) -> None:
    """Draw the tree's columns, and give each group and panel its place in a histogram."""
    _draw_columns(layout)
    _pack_plain_columns(bins, layout)
    start = partial_start = 0
    for panel_number in range(layout.n_panels):
        panel = layout.panels[panel_number]
        panel.start = start
        panel.is_idle = True
        for group_number in range(panel.first_group, panel.end_group):
            group = _describe_group(bins, tree, layout, group_number)
            group.start = start
            group.panel = panel_number
            start += group.size
            if group.drawn:
                panel.is_idle = False
        panel.size = start - panel.start
        panel.partial_start = partial_start
        panel.partial_size = MAX_CODES * LANES if panel.n_bundles else panel.size
        partial_start += panel.partial_size
