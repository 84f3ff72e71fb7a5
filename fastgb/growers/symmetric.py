"""Symmetric growth, as in CatBoost's oblivious trees: all nodes of a depth share one split.

A node that the split does not serve, because a child would break a minimum, stays whole and waits for the next depth.
"""

import functools
from collections.abc import Callable
from typing import Any

from fastgb.growers.splitting import best_candidate, free_slot, keep_split, narrow_sets, open_node, split
from fastgb.kernels.bins import Bins
from fastgb.kernels.gains import Terms, gain_functions, gain_of, in_all_lanes
from fastgb.kernels.histograms import RunningSums, build_panel, kept_sums, running_sums, sum_type
from fastgb.kernels.level_sets import sum_in_order, write_set
from fastgb.kernels.split_search import can_split, leans_left, scanned_node
from fastgb.kernels.tree import NO_NODE, NO_SLOT, ON_SET, Tree, left_codes
from fastgb.kernels.workspace import Variant, Workspace
from fastgb.runtime.compiler import Kernel, inline, kernel
from fastgb.runtime.spans import as_span, skip


@functools.cache
def split_rater(variant: Variant) -> Callable[..., None]:
    """`rate_split` under these options."""
    _, worth, middle = gain_functions(variant)

    def rate_split(sums: RunningSums, size: int, lane: int, terms: Terms, node: Any) -> None:
        """Set a node's own gain from the split that it was given, on a lane of a column group."""
        node.gain = gain_of(worth(sums, node.high, node.low, terms), terms)[lane]
        node.middle = middle(sums, node.high, node.low, terms)[lane]
        node.leans_left = leans_left(sums, size, lane, node)

    return inline(rate_split)


@functools.cache
def take_symmetric_split(variant: Variant) -> Kernel:
    """The kernel that stands in for `take_candidates` under these options."""
    width = variant.width
    integer = sum_type(width)
    build = build_panel(width)
    sums_of = running_sums(width)
    node_terms = gain_functions(variant)[0]
    rate_split = split_rater(variant)

    def take_symmetric_split(bins: Bins, tree: Tree, work: Workspace) -> None:
        """Give each scanned node the depth's best split, if there is one."""
        best = best_candidate(work, 0)
        if not work.n_builds or best.gain <= 0:
            return
        group = work.layout.groups[best.place >> 3]
        for position in range(2 * work.n_builds):
            number = scanned_node(work, position)
            if number == NO_NODE or not can_split(tree.nodes[number], tree, work):
                continue
            node = tree.nodes[number]
            node.column = work.layout.columns[best.place]
            node.low, node.high = best.low, best.high
            if node.slot == NO_SLOT:  # there was no room to keep its histogram
                build(bins, work, position >> 1, group.panel, 0)
                sums = sums_of(tree, work, position >> 1, group, 0, False)[0]
            else:
                sums = as_span(kept_sums(work.histograms, node.slot, group, width), integer)
            terms = node_terms(work.scales, in_all_lanes(work, node, best.place >> 3), sums, group.size)
            if best.low == ON_SET:
                order = skip(work.level_orders[0], group.start)
                write_set(order, group.size, best.place & 7, best.high, left_codes(tree.nodes, number))
                ordered = as_span(work.ordered_sums[0], integer)
                sum_in_order(group, sums, order, ordered)
                sums = ordered
            rate_split(sums, group.size, best.place & 7, terms, node)

    return Kernel(take_symmetric_split)


@kernel
def choose_symmetric(tree: Tree, work: Workspace) -> None:
    """Make the depth's split in each scanned node that gains by it, and open the others again."""
    first_split = tree.n_splits
    for position in range(2 * work.n_builds):
        number = scanned_node(work, position)
        if number == NO_NODE:
            continue
        node = tree.nodes[number]
        if not can_split(node, tree, work):
            free_slot(node, work.histograms)
        elif node.gain > 0:
            node.depth = tree.depth
            split(tree, number)
            keep_split(tree, number)
        elif tree.depth + 1 < tree.max_depth:
            open_node(tree, number)
    if tree.n_splits == first_split:
        tree.n_opened = 0
    else:
        narrow_sets(tree, 0, tree.nodes[tree.splits[first_split]].column, 0)  # the root's sets stand for the whole tree
        tree.depth += 1
