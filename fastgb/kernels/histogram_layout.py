"""Which column each lane of a tree's histograms holds.

A *group* is eight lanes, scanned together. A *unit* is the groups that one pass over the rows adds up: a band of mostly
constant columns, up to eight bundles of few-valued ones, or one group of plain columns. Each tree packs the plain
columns that it draws into as few groups as it can.
"""

from typing import Annotated, Any

import numpy as np
from numba import uint32

from fastgb.kernels.bins import LANES, Bins
from fastgb.kernels.tree import Tree
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.hashing import scramble
from fastgb.runtime.structs import Array, Bytes, Floats, Ints, Longs, Struct
from fastgb.runtime.vectors import full

NO_COLUMN = -1
GROUP = np.dtype(
    [
        ("start", np.int64),  # its first cell in a histogram
        ("size", np.int64),  # in cells
        ("unit", np.int32),
        ("n_lanes", np.uint8),
        ("mask", np.uint8),  # a bit for each lane that this tree may split on
        ("is_one_hot", np.uint8),
        ("has_missing", np.uint8),
    ]
)
UNIT = np.dtype(
    [
        ("first", np.int64),  # its groups
        ("end", np.int64),
        ("start", np.int64),  # its cells, as for a group
        ("size", np.int64),
        ("raw_start", np.int64),  # the same in a partial histogram, where bundles are not yet taken apart
        ("raw_size", np.int64),
        ("is_idle", np.int64),
        ("n_bundles", np.int64),
        ("least_bundled", np.int64),  # for fewer rows it is quicker to add the columns than to take bundles apart
        ("row_starts", np.int64),  # a band's addresses; else 0
        ("cells", np.int64),
        ("n_entries", np.int64),
    ]
)
# A bundle's code is a number whose digits are its members' codes, less their lowest. The first member is the top digit.
MEMBER = np.dtype([("bundle", np.int32), ("lowest", np.int32), ("base", np.int32), ("weight", np.int32)])


class Lanes(Struct):
    columns: Ints  # [lane]
    addresses: Longs
    signs: Floats
    members: Annotated[Array, MEMBER]
    groups: Annotated[Array, GROUP]
    units: Annotated[Array, UNIT]
    bundles: Annotated[Array, np.int64, 2]  # [unit]: their addresses
    n_fixed: int  # the bands and bundles come first, and are the same for all trees
    plain: Ints  # the other columns: ordered before one-hot, and many codes before few
    most_codes: Longs  # [column]
    usable: Ints  # the columns to draw from, in the order of their features
    is_drawn: Bytes  # [column]
    n_drawn: int
    key: int = 0
    n_units: int = 0


@inline
def _draw(lanes: Lanes) -> None:
    """Each column is taken with the chance that the places left have among the columns left."""
    wanted = lanes.n_drawn
    for at in range(len(lanes.usable)):
        luck = scramble(full(at, uint32, 1), lanes.key)[0]
        lanes.is_drawn[lanes.usable[at]] = luck * (len(lanes.usable) - at) >> 32 < wanted
        wanted -= lanes.is_drawn[lanes.usable[at]]


@inline
def _pack_plain(bins: Bins, lanes: Lanes) -> None:
    lanes.n_units = lanes.n_fixed
    lane = LANES * lanes.units[lanes.n_fixed - 1].end if lanes.n_fixed else 0
    for at in range(len(lanes.plain)):
        column = lanes.plain[at]
        if not lanes.is_drawn[column]:
            continue
        while lane & 7 and bins.is_one_hot[column] != bins.is_one_hot[lanes.columns[lane & -8]]:
            lane += 1
        if not lane & 7:
            unit = lanes.units[lanes.n_units]
            unit.first, unit.end, lanes.n_units = lane >> 3, (lane >> 3) + 1, lanes.n_units + 1
            for other in range(lane, lane + LANES):
                lanes.columns[other] = NO_COLUMN
        lanes.columns[lane], lane = column, lane + 1


@inline
def _describe_group(bins: Bins, tree: Tree, lanes: Lanes, index: int) -> Any:
    group = lanes.groups[index]
    group.size = group.n_lanes = group.mask = group.has_missing = 0
    for lane in range(index * LANES, (index + 1) * LANES):
        column = lanes.columns[lane]
        if column != NO_COLUMN:
            lanes.addresses[lane] = bins.addresses[column]
            lanes.signs[lane] = tree.signs[column] if len(tree.signs) else 0.0
            group.size, group.n_lanes = max(group.size, LANES * lanes.most_codes[column]), group.n_lanes + 1
            group.mask |= lanes.is_drawn[column] << (lane & 7)
            group.has_missing |= bins.has_missing[column]
            group.is_one_hot = bins.is_one_hot[column]
    return group


@kernel
def arrange(bins: Bins, tree: Tree, lanes: Lanes) -> None:
    _draw(lanes)
    _pack_plain(bins, lanes)
    start, raw_start = 0, 0
    for number in range(lanes.n_units):
        unit = lanes.units[number]
        unit.start, unit.raw_start, unit.is_idle = start, raw_start, True
        for index in range(unit.first, unit.end):
            group = _describe_group(bins, tree, lanes, index)
            group.start, group.unit, start = start, number, start + group.size
            unit.is_idle &= not group.mask
        unit.size = start - unit.start
        unit.raw_size = 256 * LANES if unit.n_bundles else unit.size
        raw_start += unit.raw_size
