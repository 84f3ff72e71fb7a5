"""Place the thresholds of the coarse search. `kernels/fine_histograms.py` says on which columns, and adds them up.

`plan_refinement` lists the nodes before they get their splits from the grids. Afterwards `refine_nodes` or
`refine_symmetric_split` replaces each split that was found on a grid, and any other that it can better.
"""

import functools
from typing import Any

from numba import float32

from fastgb.growers.splitting import best_candidate
from fastgb.growers.symmetric import split_rater
from fastgb.kernels.bins import LANES, Bins
from fastgb.kernels.fine_histograms import (
    FINE_BINS,
    INHERITED,
    NODES_PER_GROUP,
    WINNER,
    Refinement,
    fine_column,
    fine_sums,
    group_size,
    members_of,
)
from fastgb.kernels.gains import NodeLanes, gain_functions
from fastgb.kernels.histogram_layout import NO_COLUMN
from fastgb.kernels.histograms import sum_type
from fastgb.kernels.split_search import MISSING_LEFT, MISSING_RIGHT, can_split, scan_functions, scanned_node
from fastgb.kernels.symmetric_search import gain_adder
from fastgb.kernels.tree import NO_NODE, Tree
from fastgb.kernels.workspace import NOT_SWEPT, Variant, Workspace
from fastgb.runtime.compiler import Kernel, inline, kernel
from fastgb.runtime.integers import ceil_div
from fastgb.runtime.spans import as_span, on_stack, skip
from fastgb.runtime.structs import Ints
from fastgb.runtime.vectors import full, with_lane


@inline
def _is_coarse(work: Workspace, column: int) -> bool:
    return work.layout.spacings[column] > 1


@inline
def _inherit_column(tree: Tree, fine: Refinement, number: int) -> None:
    """Give a node its part of its parent's fine histogram, on the column that the parent was split on.

    A node of a symmetric tree that the last split did not serve stands in for its own parent.
    """
    parent_number = number
    if number >= tree.first_new:
        parent_number = tree.splits[(number - 1) >> 1]  # each split has added the next two nodes
    parent = tree.nodes[parent_number]
    whole = fine.columns[parent_number][WINNER]
    if whole.column != parent.column:
        whole = fine.columns[parent_number][INHERITED]
    part = fine.columns[number][INHERITED]
    part.column = whole.column
    part.histogram = whole.histogram
    part.low, part.high = whole.low, whole.high
    part.has_missing = whole.has_missing
    if number == parent.left:
        part.high = min(part.high, parent.high)
        part.has_missing &= parent.low == MISSING_LEFT
    elif number != parent_number:
        part.low = max(part.low, parent.high + 1)
        part.has_missing &= parent.low == MISSING_RIGHT


@inline
def _plan_winner(bins: Bins, tree: Tree, fine: Refinement, number: int, column: int) -> None:
    """Have a node's rows added up on a column."""
    winner = fine.columns[number][WINNER]
    winner.column = column
    winner.histogram = fine.n_histograms
    fine.n_histograms += 1
    winner.low, winner.high = 1, bins.n_codes[column] - 1
    winner.has_missing = True
    winner.partial = NOT_SWEPT
    if tree.nodes[number].local_count >= fine.least_rows_to_sweep and fine.n_swept < len(fine.swept_nodes):
        winner.partial = fine.n_swept
        fine.swept_nodes[fine.n_swept] = number
        fine.n_swept += 1


@kernel
def plan_refinement(bins: Bins, tree: Tree, work: Workspace, fine: Refinement) -> None:
    """List the scanned nodes whose best column or parent's column is coarse, and set the numbers of tasks."""
    if not tree.n_splits:
        fine.n_histograms = 0
    fine.first_new = fine.n_histograms
    fine.n_nodes = fine.n_swept = 0
    for position in range(2 * work.n_builds):
        number = scanned_node(work, position)
        if number == NO_NODE or not can_split(tree.nodes[number], tree, work):
            continue
        winner, inherited = fine.columns[number][WINNER], fine.columns[number][INHERITED]
        if tree.n_splits and _is_coarse(work, tree.nodes[number].column):
            _inherit_column(tree, fine, number)
        else:
            inherited.column = NO_COLUMN
        winner.column = NO_COLUMN
        best = best_candidate(work, 0 if tree.is_symmetric else position)
        if best.gain > 0:
            column = work.layout.columns[best.place]
            if _is_coarse(work, column) and column != inherited.column:
                _plan_winner(bins, tree, fine, number, column)
        if winner.column != NO_COLUMN or inherited.column != NO_COLUMN:
            fine.nodes[fine.n_nodes] = number
            fine.n_nodes += 1
    fine.n_groups = ceil_div(fine.n_nodes, NODES_PER_GROUP)
    fine.n_sweep_tasks = len(work.partition.order) if fine.n_swept else 0


@inline
def _in_own_lanes(tree: Tree, fine: Refinement, nodes: Ints) -> NodeLanes:
    """For the fine group of these nodes. A lane without a column has no rows, and so allows no split."""
    count = lower = upper = signs = full(0, float32, LANES)
    for lane in range(2 * len(nodes)):
        node = tree.nodes[nodes[lane >> 1]]
        column = fine_column(fine, nodes, lane).column
        count = with_lane(count, lane, node.count)
        if len(tree.signs) and column != NO_COLUMN:
            lower = with_lane(lower, lane, node.lower)
            upper = with_lane(upper, lane, node.upper)
            signs = with_lane(signs, lane, tree.signs[column])
    return NodeLanes(count, lower, upper, signs)


@functools.cache
def refine_nodes(variant: Variant) -> Kernel:
    """The kernel for depthwise and leafwise trees, under these options."""
    sums_of = fine_sums(variant.width)
    node_terms = gain_functions(variant)[0]
    scan_lanes, finish_split = scan_functions(variant)

    def refine_nodes(bins: Bins, tree: Tree, work: Workspace, fine: Refinement, group: int, thread: int) -> int:
        """Give the nodes of a fine group their best splits. Return the number of bins scanned."""
        nodes = members_of(fine, group)
        size = group_size(bins, fine, nodes)
        sums = sums_of(fine, nodes, size, fine.group_sums[thread])
        terms = node_terms(work.scales, _in_own_lanes(tree, fine, nodes), sums, size)
        gains, splits = scan_lanes(sums, size, False, terms)
        for member in range(len(nodes)):
            node = tree.nodes[nodes[member]]
            lane = 2 * member + (INHERITED if gains[2 * member + INHERITED] > gains[2 * member + WINNER] else WINNER)
            if _is_coarse(work, node.column):
                node.gain = 0.0
            if gains[lane] > node.gain:
                node.gain = gains[lane]
                node.column = fine_column(fine, nodes, lane).column
                node.low, node.high = splits[lane] & 1, splits[lane] >> 1
                finish_split(bins, node.column, sums, size, lane, terms, node)
        return size

    return Kernel(refine_nodes)


@functools.cache
def keep_fine_sums(width: int) -> Kernel:
    """The kernel that readies a symmetric tree's fine groups for `refine_symmetric_split`."""
    sums_of = fine_sums(width)

    def keep_fine_sums(bins: Bins, fine: Refinement, group: int) -> None:
        nodes = members_of(fine, group)
        sums_of(fine, nodes, group_size(bins, fine, nodes), fine.group_sums[group])

    return Kernel(keep_fine_sums)


@inline
def _best_symmetric_split(gains: Any, n_codes: int, first_low: int, least_gain: float) -> tuple[int, int, int]:
    """The side (0 or 1), low and high of the best split in `gains`, [low][code][lane]. High is 0 if none is enough."""
    best_side = best_low = best_high = 0
    for side in range(2):
        for low in range(first_low, -1, -1):
            for code in range(1, n_codes):
                four = skip(gains, low * FINE_BINS + code * LANES + side)
                gain = (four[0] + four[2]) + (four[4] + four[6])
                if gain > least_gain:
                    least_gain = gain
                    best_side, best_low, best_high = side, low, code
    return best_side, best_low, best_high


@functools.cache
def refine_symmetric_split(variant: Variant) -> Kernel:
    """The kernel for symmetric trees, whose nodes all have the same two columns, under these options."""
    integer = sum_type(variant.width)
    node_terms = gain_functions(variant)[0]
    add_gains = gain_adder(variant)
    rate_split = split_rater(variant)
    n_gains = 2 * FINE_BINS

    def refine_symmetric_split(bins: Bins, tree: Tree, work: Workspace, fine: Refinement) -> None:
        """Give all the nodes the split that gains most over them."""
        if not fine.n_nodes:
            return
        columns = fine.columns[fine.nodes[0]]
        size = group_size(bins, fine, members_of(fine, 0))
        first_low = MISSING_LEFT
        for side in range(2):
            if columns[side].column != NO_COLUMN and bins.has_missing[columns[side].column]:
                first_low = MISSING_RIGHT
        gains = on_stack(float32, n_gains)
        for group in range(fine.n_groups):
            sums = as_span(fine.group_sums[group], integer)
            terms = node_terms(work.scales, _in_own_lanes(tree, fine, members_of(fine, group)), sums, size)
            for low in range(first_low + 1):
                add_gains(terms, size, sums, low, False, skip(gains, low * FINE_BINS))

        least_gain = 0.0
        if not _is_coarse(work, tree.nodes[fine.nodes[0]].column):
            least_gain = best_candidate(work, 0).gain
        side, low, high = _best_symmetric_split(gains, size // LANES, first_low, least_gain)
        if not high:
            return
        for group in range(fine.n_groups):
            nodes = members_of(fine, group)
            sums = as_span(fine.group_sums[group], integer)
            terms = node_terms(work.scales, _in_own_lanes(tree, fine, nodes), sums, size)
            for member in range(len(nodes)):
                node = tree.nodes[nodes[member]]
                node.column = columns[side].column
                node.low, node.high = low, high
                rate_split(sums, size, 2 * member + side, terms, node)

    return Kernel(refine_symmetric_split)
