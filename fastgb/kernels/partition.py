"""Which rows are in which node: LightGBM's data partition, but kept for each block of rows apart.

Threads then never share a list, and a row fits 16 bits. Each block lists its rows node by node, in rising order, and a
split rearranges only the parent's range of that list:

    order[block]   | 0 3 4 9 | 1 7 | 2 5 6 8 |
    ranges[block]    node 3    node 4  node 2
"""

from typing import Annotated

import numpy as np
from numba import uint8, uint16, uint32

from fastgb.kernels.bins import MAX_CODES, Bins, RowNumbers, codes_at
from fastgb.kernels.tree import ON_SET, Tree, left_codes
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.spans import as_span, copy, prefetch, skip
from fastgb.runtime.structs import Array, Bytes, Struct
from fastgb.runtime.vectors import (
    Vector,
    astype,
    compress,
    count_ones,
    counting,
    full,
    load,
    store,
    to_bits,
    to_mask,
    with_lane,
)

MIN_BLOCK = 8192  # rows: a block's derivatives and lists then stay in the cache from one kernel to the next
MAX_BLOCK = 32768  # its count of rows must fit 16 bits
SLACK = 16  # lists are this much longer than their rows, for vectors that reach past the end

NODE_RANGE = np.dtype([("start", np.uint16), ("count", np.uint16)])
BlockRows = Annotated[Array, np.uint16]  # rows, counted from the start of their block


class RowPartition(Struct):
    """Some of a table's rows, divided among the nodes of the present tree."""

    members: Bytes  # a bit for each row: whether it takes part
    order: Annotated[Array, np.uint16, 2]  # [block][position]
    ranges: Annotated[Array, NODE_RANGE, 2]  # [block][node]: its part of `order`
    right_rows: Annotated[Array, np.uint16, 2]  # [thread][position]: while a split is made
    marks: Annotated[Array, np.uint8, 2]  # [thread][code]: meanwhile, 1 if the split's set holds it
    expanded_codes: Annotated[Array, np.uint8, 2]  # [thread][row]: a block of a column that has only entries
    block_size: int
    prefetch_distance: int  # in rows: a block, or 0 if the rows stay in the cache anyway
    is_passive: bool  # these rows do not shape the tree, and pass through all of it once it stands
    is_undrawn: bool = False  # nor do they shape its values, since sampling left them out
    numbers: RowNumbers = np.empty(0, np.uint32)  # [row]: its number among all rows; empty if that is its own


@inline
def block_range(block_size: int, block: int, n_rows: int) -> tuple[int, int]:
    """A block's first row, and the one after its last."""
    return block * block_size, min((block + 1) * block_size, n_rows)


@inline
def rows_of(partition: RowPartition, block: int, node: int) -> tuple[BlockRows, int]:
    """A list that starts with a node's rows in a block, and how many those are."""
    own = partition.ranges[block][node]
    return skip(partition.order[block], own.start), 0 + own.count  # the sum is an int64


@inline
def are_consecutive(rows: BlockRows, count: int) -> bool:
    """Whether the first `count` rows have no gaps, so that vectors can be loaded where they lie."""
    return count > 0 and rows[count - 1] - rows[0] == count - 1


@inline
def row_numbers(partition: RowPartition, first: int) -> Vector:
    """What random draws hash, for the eight rows from `first` on."""
    if len(partition.numbers):
        return load(partition.numbers, first, 8)
    return counting(uint32, 8) + first


@kernel
def list_rows(partition: RowPartition, block: int) -> int:
    """Put a block's members in the root, and return their number."""
    order = partition.order[block]
    first, end = block_range(partition.block_size, block, 8 * len(partition.members))
    count = 0
    for byte in range(first >> 3, end >> 3):
        members = partition.members[byte]
        store(order, count, compress(counting(uint16, 8) + (8 * byte - first), members))
        count += count_ones(members)
    root = partition.ranges[block][0]
    root.start, root.count = 0, count
    return count


@inline
def _split_eight(rows: BlockRows, position: int, goes_left: int, n_left: int, right_rows: BlockRows) -> int:
    """Append eight rows to the left and right lists by the bits of `goes_left`. Return the new `n_left`."""
    eight = load(rows, position, 8)
    store(rows, n_left, compress(eight, goes_left))
    store(right_rows, position - n_left, compress(eight, goes_left ^ 255))
    return n_left + count_ones(goes_left)


@inline
def _split_rows(
    codes: Bytes, tree: Tree, node: int, rows: BlockRows, count: int, partition: RowPartition, thread: int
) -> int:
    """Move the rows that a node's split sends left to the front, and return their number.

    Bytes wrap around, so `code - low <= high - low` tests both ends at once.
    """
    prefetch_distance = partition.prefetch_distance
    right_rows = partition.right_rows[thread]
    marks = partition.marks[thread]
    low, high = tree.nodes[node].low, tree.nodes[node].high
    n_left = 0
    if low == ON_SET:
        in_set = as_span(left_codes(tree.nodes, node), uint32)
        for code in range(0, MAX_CODES, 32):
            store(marks, code, astype(to_mask(in_set[code >> 5], 32), uint8))
        for position in range(0, count - 7, 8):
            prefetch(codes, rows[position] + prefetch_distance)
            goes_left = 0
            for lane in range(7, -1, -1):
                goes_left = 2 * goes_left + marks[codes[rows[position + lane]]]
            n_left = _split_eight(rows, position, goes_left, n_left, right_rows)
    elif are_consecutive(rows, count):
        own_codes = skip(codes, rows[0])
        for position in range(0, count - 7, 8):
            goes_left = to_bits(load(own_codes, position, 8) - low <= high - low)
            n_left = _split_eight(rows, position, goes_left, n_left, right_rows)
    else:
        for position in range(0, count - 7, 8):
            for lane in range(0, 8, 4):
                prefetch(codes, rows[position + lane] + prefetch_distance)
            eight_codes = full(0, uint8, 8)
            for lane in range(8):
                eight_codes = with_lane(eight_codes, lane, codes[rows[position + lane]])
            goes_left = to_bits(eight_codes - low <= high - low)
            n_left = _split_eight(rows, position, goes_left, n_left, right_rows)
    for position in range(count & -8, count):
        # A branch would be mispredicted half the time. So the row goes in both lists, and one of them grows.
        row = rows[position]
        rows[n_left] = right_rows[position - n_left] = row
        if low == ON_SET:
            n_left += marks[codes[row]]
        else:
            n_left += (codes[row] - low) & 255 <= high - low
    copy(right_rows, skip(rows, n_left), count - n_left)
    return n_left


@inline
def block_codes(bins: Bins, column: int, first_row: int, out: Bytes) -> Bytes:
    """A column's codes from `first_row` on. If it has only entries, a block of them is written to `out`."""
    if bins.addresses[column]:
        return skip(codes_at(bins, bins.addresses[column]), first_row)
    for row in range(0, len(out), 64):
        store(out, row, full(bins.defaults[column], uint8, 64))
    entry = bins.entry_starts[column]
    end = bins.entry_starts[column + 1]
    limit = end
    while entry < limit:  # a binary search for the block's first entry
        middle = (entry + limit) >> 1
        if bins.entry_rows[middle] < first_row:
            entry = middle + 1
        else:
            limit = middle
    while entry < end and bins.entry_rows[entry] < first_row + len(out):
        out[bins.entry_rows[entry] - first_row] = bins.entry_codes[entry]
        entry += 1
    return out


@kernel
def route(bins: Bins, tree: Tree, partition: RowPartition, block: int, thread: int) -> int:
    """Pass a block's rows through the splits that they have yet to pass. Return the rows moved."""
    ranges = partition.ranges[block]
    first_row = block * partition.block_size
    first_split = 0 if partition.is_passive else tree.n_routed
    n_moved = 0
    for position in range(first_split, tree.n_splits):
        parent = tree.splits[position]
        node = tree.nodes[parent]
        if not node.left:  # a split that was tried and dropped
            continue
        rows, count = rows_of(partition, block, parent)
        n_left = 0
        if count:
            codes = block_codes(bins, node.column, first_row, partition.expanded_codes[thread])
            n_left = _split_rows(codes, tree, parent, rows, count, partition, thread)
        left, right = ranges[node.left], ranges[node.left + 1]
        left.start, left.count = ranges[parent].start, n_left
        right.start, right.count = left.start + n_left, count - n_left
        n_moved += count
    return n_moved
