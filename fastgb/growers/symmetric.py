"""Oblivious trees: all nodes of a level share one split.

A node that the split does not serve, because a child would break a minimum, stays whole and waits for the next level.
"""

import functools

from fastgb.growers.planning import best_candidate, keep_split, narrow_sets, open_node, release, split
from fastgb.kernels.bins import Bins
from fastgb.kernels.gains import gain_functions
from fastgb.kernels.histograms import add_up, kept_sums, running_sums, sum_type
from fastgb.kernels.split_search import can_split, leans_left, scanned_node
from fastgb.kernels.tree import NO_SLOT, Tree
from fastgb.kernels.workspace import NOBODY, Step, Variant
from fastgb.runtime.compiler import Kernel, inline
from fastgb.runtime.spans import as_span


@functools.cache
def choose_symmetric(variant: Variant) -> Kernel:
    rebuild, (node_terms, worth, middle) = running_sums(variant.width), gain_functions(variant)
    build = add_up(variant.width)
    width, integer = variant.width, sum_type(variant.width)

    @inline
    def own_gain(bins: Bins, tree: Tree, step: Step, position: int, index: int, lane: int) -> float:
        node, group = tree.nodes[scanned_node(step, position)], step.lanes.groups[index]
        if node.slot == NO_SLOT:
            build(bins, step, position >> 1, group.unit, 0)
            sums = rebuild(tree, step, position >> 1, group, 0, False)[0]
        else:
            sums = as_span(kept_sums(step.histograms, node.slot, group, width), integer)
        terms = node_terms(step, node, index, sums)
        here = worth(sums, node.high, node.low, terms)
        node.middle = middle(sums, node.high, node.low, terms)[lane]
        node.leans_left = leans_left(sums, group.size, lane, node)
        return ((here - terms.penalty) * terms.share)[lane] if here[lane] > terms.threshold[lane] else 0.0

    def choose_symmetric(bins: Bins, tree: Tree, step: Step) -> None:
        if not step.n_jobs:
            return
        shared = best_candidate(step, 0)
        if shared.gain <= 0:
            return
        column = step.lanes.columns[shared.lane]
        for position in range(2 * step.n_jobs):
            index = scanned_node(step, position)
            if index == NOBODY:
                continue
            node = tree.nodes[index]
            if not can_split(node, tree, step):
                release(node, step.histograms)
                continue
            node.column, node.low, node.high = column, shared.low, shared.high
            node.gain = own_gain(bins, tree, step, position, shared.lane >> 3, shared.lane & 7)
            if node.gain > 0:
                node.depth = tree.level
                split(tree, index)
                keep_split(tree, index)
            elif tree.level + 1 < tree.max_depth:
                open_node(tree, index)
        narrow_sets(tree, 0, column, 0)  # the root's sets stand for the whole tree
        tree.level += 1

    return Kernel(choose_symmetric)
