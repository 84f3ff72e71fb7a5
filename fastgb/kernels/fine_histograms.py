"""The coarse search's second step: a node's histogram on all the bins of just two columns.

One is the column that won on the grids, whose rows are added up here. The other is the one that its parent was split
on. The node has only a part of that column's range, perhaps less than one bin of the grid, so the grid would hide what
more there is to gain from it. It costs no adds, since its histogram is that part of the parent's.

Four nodes make a *fine group*, which is scanned as a column group is:

    lane     0         1           2         3           ...
           | winner  | inherited | winner  | inherited | ...
           |       node 0        |       node 1        |
"""

import functools
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np

from fastgb.kernels.bins import LANES, MAX_CODES, Bins
from fastgb.kernels.histogram_layout import NO_COLUMN
from fastgb.kernels.histograms import RunningSums, add_bins, add_up_codes, sum_type
from fastgb.kernels.partition import block_codes, rows_of
from fastgb.kernels.workspace import NOT_SWEPT, Workspace
from fastgb.runtime.compiler import Kernel, inline, routine
from fastgb.runtime.spans import as_span, clear, first_of, prefetch, skip
from fastgb.runtime.structs import Array, Ints, Longs, Struct
from fastgb.runtime.vectors import load, store

WINNER = 0
INHERITED = 1
NODES_PER_GROUP = 4
FINE_BINS = MAX_CODES * LANES  # the most that a fine group has

# A node's histogram on one column: the bins from `low` to `high` of one of `Refinement.histograms`, and perhaps bin 0.
FINE_COLUMN = np.dtype(
    [
        ("column", np.int32),  # or NO_COLUMN
        ("histogram", np.int32),
        ("low", np.int16),
        ("high", np.int16),
        ("has_missing", np.int16),
        ("partial", np.int16),  # of a winner, as in a build
    ]
)


class Refinement(Struct):
    """The fine histograms of one tree, and the plan of its present expansion. Their last axis is words."""

    columns: Annotated[Array, FINE_COLUMN, 2]  # [node][WINNER or INHERITED]
    histograms: Annotated[Array, np.int64, 2]  # in the order that the tree has needed them
    partials: Annotated[Array, np.int64, 3]  # [thread][swept node]: what it has added up, for even and for odd rows
    cleared_in: Annotated[Array, np.int64, 2]  # [thread][0]: the last expansion in which it used its partials
    group_sums: Annotated[Array, np.int64, 2]  # [thread], or in a symmetric tree [group]: a fine group's running sums
    least_rows_to_sweep: int
    nodes: Ints  # [4 * group + member]
    swept_nodes: Ints  # [partial]
    n_histograms: int = 0
    first_new: int = 0  # the histograms from here on came with this expansion
    n_nodes: int = 0
    n_groups: int = 0
    n_swept: int = 0
    n_sweep_tasks: int = 0


@inline
def members_of(fine: Refinement, group: int) -> Ints:
    """A fine group's nodes."""
    return skip(first_of(fine.nodes, min((group + 1) * NODES_PER_GROUP, fine.n_nodes)), group * NODES_PER_GROUP)


@functools.cache
def _block_adder(width: int) -> Callable[..., int]:
    def add_block(bins: Bins, work: Workspace, node: int, column: int, block: int, thread: int, out: Any) -> int:
        """Add a node's rows in a block to the two histograms `out` in turn, and return their number.

        Each add to a bin must wait for the last, which would be slow in a column that is mostly one value.
        """
        rows, count = rows_of(work.partition, block, node)
        if not count:
            return 0
        first_row = block * work.partition.block_size
        codes = block_codes(bins, column, first_row, work.partition.expanded_codes[thread])
        quantised = skip(work.quantised, first_row * width)
        ahead = work.partition.prefetch_distance
        even, odd = out
        for position in range(0, count - 7, 8):
            for offset in range(0, 8, 4):
                prefetch(codes, rows[position + offset] + ahead)
                prefetch(quantised, (rows[position + offset] + ahead) * width)
            for offset in range(0, 8, 2):
                _add_row(codes, quantised, rows[position + offset], even)
                _add_row(codes, quantised, rows[position + offset + 1], odd)
        for position in range(count & -8, count):
            _add_row(codes, quantised, rows[position], even)
        return count

    @inline
    def _add_row(codes: Array, quantised: Longs, row: int, out: Longs) -> None:
        word = codes[row] * width
        store(out, word, load(out, word, width) + load(quantised, row * width, width))

    return routine(add_block)


@functools.cache
def sweep_fine(width: int) -> Kernel:
    """The kernel that adds up the large nodes' winners in one pass, as `sweep.py` does their panels."""
    add_block = _block_adder(width)
    n_words = MAX_CODES * width

    def sweep_fine(bins: Bins, work: Workspace, fine: Refinement, block: int, thread: int) -> int:
        """Add a block to the thread's partial histograms. Return the number of adds."""
        if fine.cleared_in[thread][0] != work.expansion:
            fine.cleared_in[thread][0] = work.expansion
            for partial in range(fine.n_swept):
                clear(fine.partials[thread][partial], 2 * n_words)
        n_adds = 0
        for partial in range(fine.n_swept):
            node = fine.swept_nodes[partial]
            out = fine.partials[thread][partial]
            n_adds += add_block(
                bins, work, node, fine.columns[node][WINNER].column, block, thread, (out, skip(out, n_words))
            )
        return n_adds

    return Kernel(sweep_fine)


@functools.cache
def build_fine(width: int) -> Kernel:
    """The kernel that finishes the winners' histograms of this width."""
    add_block = _block_adder(width)
    n_words = MAX_CODES * width

    def build_fine(bins: Bins, work: Workspace, fine: Refinement, group: int, thread: int) -> int:
        """For each node of a fine group, add up its rows or merge what the sweep left. Return the number of adds."""
        nodes = members_of(fine, group)
        n_adds = 0
        for member in range(len(nodes)):
            winner = fine.columns[nodes[member]][WINNER]
            if winner.column == NO_COLUMN:
                continue
            out = fine.histograms[winner.histogram]
            clear(out, n_words)
            if winner.partial == NOT_SWEPT:
                for block in range(len(work.partition.order)):
                    n_adds += add_block(bins, work, nodes[member], winner.column, block, thread, (out, out))
                continue
            for adder in range(len(fine.partials)):
                if fine.cleared_in[adder][0] == work.expansion:
                    add_bins(fine.partials[adder][winner.partial], n_words, out)
                    add_bins(skip(fine.partials[adder][winner.partial], n_words), n_words, out)
        return n_adds

    return Kernel(build_fine)


@inline
def fine_column(fine: Refinement, nodes: Ints, lane: int) -> Any:
    """The record of a lane, in the fine group of these nodes."""
    return fine.columns[nodes[lane >> 1]][lane & 1]


@inline
def group_size(bins: Bins, fine: Refinement, nodes: Ints) -> int:
    """The bins of the fine group of these nodes."""
    n_codes = 0
    for lane in range(2 * len(nodes)):
        if fine_column(fine, nodes, lane).column != NO_COLUMN:
            n_codes = max(n_codes, bins.n_codes[fine_column(fine, nodes, lane).column])
    return LANES * n_codes


@functools.cache
def fine_sums(width: int) -> Callable[..., RunningSums]:
    """The function that follows `build_fine`."""
    integer = sum_type(width)

    def fine_sums(fine: Refinement, nodes: Ints, size: int, out: Longs) -> RunningSums:
        """Write the running sums of the fine group of these nodes to `out`, and return them."""
        clear(out, size * width)
        for lane in range(2 * len(nodes)):
            own = fine_column(fine, nodes, lane)
            if own.column == NO_COLUMN:
                continue
            histogram = fine.histograms[own.histogram]
            if own.has_missing:
                store(out, lane * width, load(histogram, 0, width))
            for code in range(own.low, own.high + 1):
                store(out, (code * LANES + lane) * width, load(histogram, code * width, width))
        sums = as_span(out, integer)
        add_up_codes(sums, size, sums, False, sums)
        return sums

    return inline(fine_sums)
