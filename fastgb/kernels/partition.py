"""Which rows are in which node.

Rows are cut into blocks that threads handle apart. Each block lists its rows node by node, in rising order, and a
split rearranges only the parent's stretch of that list.
"""

from typing import Annotated

import numpy as np
from numba import uint8, uint16

from fastgb.kernels.bins import Bins, RowNumbers, codes_at
from fastgb.kernels.tree import Tree
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.spans import copy, prefetch, skip
from fastgb.runtime.structs import Array, Bytes, Struct
from fastgb.runtime.vectors import Vector, compress, count_ones, counting, full, load, store, to_bits, with_lane

MIN_BLOCK, MAX_BLOCK = 8192, 32768
SLACK = 16  # lists are this much longer than their rows, for vectors that run past the end
STRETCH = np.dtype([("start", np.uint16), ("count", np.uint16)])
Listed = Annotated[Array, np.uint16]  # rows, counted from the start of their block


class RowPartition(Struct):
    members: Bytes  # a bit a row
    order: Annotated[Array, np.uint16, 2]  # [block][position]
    stretches: Annotated[Array, STRETCH, 2]  # [block][node]
    spare: Annotated[Array, np.uint16, 2]  # [thread][position]
    spare_codes: Annotated[Array, np.uint8, 2]  # [thread]: a block of a column that has only entries
    block_size: int
    ahead: int  # how many rows on to prefetch: a block, or none if the rows stay in cache anyway
    is_passive: bool  # these rows do not shape the tree, and pass through all of it once it stands
    is_undrawn: bool = False  # nor do they shape its values
    numbers: RowNumbers = np.empty(0, np.uint32)  # [row]: its number among all workers' rows; empty if those are all


@inline
def rows_of(partition: RowPartition, block: int, node: int) -> tuple[Listed, int]:
    stretch = partition.stretches[block][node]
    return skip(partition.order[block], stretch.start), 0 + stretch.count


@inline
def is_unbroken(order: Listed, count: int) -> bool:
    return count > 0 and order[count - 1] - order[0] == count - 1


@inline
def row_numbers(partition: RowPartition, rows: Vector) -> Vector:
    """What random draws hash, for eight rows."""
    for lane in range(8 if len(partition.numbers) else 0):
        rows = with_lane(rows, lane, partition.numbers[rows[lane]])
    return rows


@inline
def block_range(block_size: int, block: int, n_rows: int) -> tuple[int, int]:
    return block * block_size, min((block + 1) * block_size, n_rows)


@kernel
def list_rows(partition: RowPartition, block: int) -> int:
    """Put a block's members in the root."""
    order, count = partition.order[block], 0
    first, end = block_range(partition.block_size, block, 8 * len(partition.members))
    for byte in range(first >> 3, end >> 3):
        chosen = partition.members[byte]
        store(order, count, compress(counting(uint16, 8) + (8 * byte - first), chosen))
        count += count_ones(chosen)
    root = partition.stretches[block][0]
    root.start, root.count = 0, count
    return count


@inline
def _share_out(order: Listed, at: int, goes_left: int, n_left: int, spare: Listed) -> int:
    rows = load(order, at, 8)
    store(order, n_left, compress(rows, goes_left))
    store(spare, at - n_left, compress(rows, goes_left ^ 255))
    return n_left + count_ones(goes_left)


@inline
def _split_rows(codes: Bytes, low: int, high: int, order: Listed, count: int, ahead: int, spare: Listed) -> int:
    """Move the rows that go left to the front, and return their number. Prefetch the next block's codes."""
    n_left = 0
    if is_unbroken(order, count):
        run = skip(codes, order[0])
        for at in range(0, count - 7, 8):
            n_left = _share_out(order, at, to_bits(load(run, at, 8) - low <= high - low), n_left, spare)
    else:
        for at in range(0, count - 7, 8):
            for lane in range(0, 8, 4):
                prefetch(codes, order[at + lane] + ahead)
            found = full(0, uint8, 8)
            for lane in range(8):
                found = with_lane(found, lane, codes[order[at + lane]])
            n_left = _share_out(order, at, to_bits(found - low <= high - low), n_left, spare)
    for at in range(count & -8, count):
        row = order[at]
        order[n_left] = spare[at - n_left] = row
        n_left += (codes[row] - low) & 255 <= high - low
    copy(spare, skip(order, n_left), count - n_left)
    return n_left


@inline
def _spread_entries(bins: Bins, column: int, first: int, out: Bytes) -> Bytes:
    """Write out a block of a column."""
    for row in range(0, len(out), 64):
        store(out, row, full(bins.defaults[column], uint8, 64))
    entry, end = bins.entry_starts[column], bins.entry_starts[column + 1]
    high = end
    while entry < high:
        middle = (entry + high) >> 1
        entry, high = (middle + 1, high) if bins.entry_rows[middle] < first else (entry, middle)
    while entry < end and bins.entry_rows[entry] < first + len(out):
        out[bins.entry_rows[entry] - first] = bins.entry_codes[entry]
        entry += 1
    return out


@kernel
def route(bins: Bins, tree: Tree, partition: RowPartition, block: int, thread: int) -> int:
    """Pass a block's rows through the splits that they have yet to pass."""
    stretches, first, n_rows = partition.stretches[block], block * partition.block_size, 0
    for index in range(0 if partition.is_passive else tree.n_routed, tree.n_splits):
        parent = tree.splits[index]
        node = tree.nodes[parent]
        if node.left:
            order, count = rows_of(partition, block, parent)
            codes = skip(codes_at(bins, bins.addresses[node.column]), first)
            if count and not bins.addresses[node.column]:
                codes = _spread_entries(bins, node.column, first, partition.spare_codes[thread])
            n_left = _split_rows(codes, node.low, node.high, order, count, partition.ahead, partition.spare[thread])
            left, right, n_rows = stretches[node.left], stretches[node.left + 1], n_rows + count
            left.start, left.count = stretches[parent].start, n_left
            right.start, right.count = left.start + n_left, count - n_left
    return n_rows
