"""Symmetric growth, as in CatBoost's oblivious trees: all nodes of a depth share one split.

A node that the split does not serve, because a child would break a minimum, stays whole and waits for the next depth.
"""

import functools

from fastgb.growers.splitting import best_candidate, free_slot, keep_split, narrow_sets, open_node, split
from fastgb.kernels.bins import Bins
from fastgb.kernels.gains import gain_functions
from fastgb.kernels.histograms import build_panel, kept_sums, running_sums, sum_type
from fastgb.kernels.split_search import can_split, leans_left, scanned_node
from fastgb.kernels.tree import NO_NODE, NO_SLOT, Tree
from fastgb.kernels.workspace import Variant, Workspace
from fastgb.runtime.compiler import Kernel, inline
from fastgb.runtime.spans import as_span


@functools.cache
def choose_symmetric(variant: Variant) -> Kernel:
    """The kernel that makes the shared split under these options."""
    width = variant.width
    integer = sum_type(width)
    build = build_panel(width)
    sums_of = running_sums(width)
    node_terms, worth, middle = gain_functions(variant)

    @inline
    def rate_split(bins: Bins, tree: Tree, work: Workspace, position: int, place: int) -> None:
        """Set a scanned node's own gain from the split that it was given, on the column at `place`."""
        node = tree.nodes[scanned_node(work, position)]
        group = work.layout.groups[place >> 3]
        lane = place & 7
        if node.slot == NO_SLOT:  # there was no room to keep its histogram
            build(bins, work, position >> 1, group.panel, 0)
            sums = sums_of(tree, work, position >> 1, group, 0, False)[0]
        else:
            sums = as_span(kept_sums(work.histograms, node.slot, group, width), integer)
        terms = node_terms(work, node, place >> 3, sums)
        here = worth(sums, node.high, node.low, terms)
        node.gain = ((here - terms.penalty) * terms.share)[lane] if here[lane] > terms.least_worth[lane] else 0.0
        node.middle = middle(sums, node.high, node.low, terms)[lane]
        node.leans_left = leans_left(sums, group.size, lane, node)

    def choose_symmetric(bins: Bins, tree: Tree, work: Workspace) -> None:
        """Make the depth's best split in each scanned node that gains by it, and open the others again."""
        if not work.n_builds:
            return
        shared = best_candidate(work, 0)
        if shared.gain <= 0:
            return
        column = work.layout.columns[shared.place]
        for position in range(2 * work.n_builds):
            number = scanned_node(work, position)
            if number == NO_NODE:
                continue
            node = tree.nodes[number]
            if not can_split(node, tree, work):
                free_slot(node, work.histograms)
                continue
            node.column = column
            node.low, node.high = shared.low, shared.high
            rate_split(bins, tree, work, position, shared.place)
            if node.gain > 0:
                node.depth = tree.depth
                split(tree, number)
                keep_split(tree, number)
            elif tree.depth + 1 < tree.max_depth:
                open_node(tree, number)
        narrow_sets(tree, 0, column, 0)  # the root's sets stand for the whole tree
        tree.depth += 1

    return Kernel(choose_symmetric)
