"""The edits to a growing tree that all growers share. A grower's own kernel only decides which nodes to split.

By then the scanned nodes have their best splits. It calls `split` to give a node children, and `keep_split` to make
that final. `split` opens the children, so the next expansion scans them.
"""

import math
from typing import Any

from fastgb.kernels.split_search import beats, scanned_node
from fastgb.kernels.tree import NO_NODE, NO_SLOT, ON_SET, SET_BYTES, Tree, bound_children, left_codes
from fastgb.kernels.workspace import Histograms, Workspace
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.spans import clear, copy, skip


@inline
def open_node(tree: Tree, number: int) -> None:
    """Have the next expansion scan a leaf, or the children of a split node."""
    tree.opened[tree.n_opened] = number
    tree.n_opened += 1


@inline
def _add_node(tree: Tree, depth: int, column: int) -> None:
    clear(skip(tree.nodes, tree.n_nodes), 1)
    node = tree.nodes[tree.n_nodes]
    node.depth = depth
    node.column = column
    node.slot = NO_SLOT
    node.lower, node.upper = -math.inf, math.inf
    tree.n_nodes += 1


@kernel
def start_tree(tree: Tree, histograms: Histograms) -> None:
    """Make the tree an open root, and free all slots for histograms."""
    tree.n_nodes = tree.n_splits = tree.n_routed = tree.n_opened = tree.n_queued = tree.depth = 0
    tree.n_leaves = 1
    _add_node(tree, 0, 0)
    if len(tree.node_sets):
        for word in range(len(tree.node_sets[0])):
            tree.node_sets[0][word] = -1  # all sets hold an empty path
    open_node(tree, 0)
    histograms.n_free_slots = len(histograms.kept)
    for position in range(histograms.n_free_slots):
        histograms.free_slots[position] = histograms.n_free_slots - 1 - position  # the first slots are used first


@inline
def narrow_sets(tree: Tree, parent: int, column: int, child: int) -> None:
    """Leave a child the interaction sets of its parent that also hold the column."""
    if len(tree.node_sets):
        for word in range(len(tree.node_sets[0])):
            tree.node_sets[child][word] = tree.node_sets[parent][word] & tree.column_sets[column][word]


@inline
def split(tree: Tree, number: int) -> None:
    """Give a node two children by its best split, and open them unless they are at the greatest depth."""
    node = tree.nodes[number]
    node.left = tree.n_nodes
    for _ in range(2):
        narrow_sets(tree, number, node.column, tree.n_nodes)
        _add_node(tree, node.depth + 1, node.column)
    if len(tree.signs):
        bound_children(tree, node, node.middle)
    tree.splits[tree.n_splits] = number
    tree.n_splits += 1
    if node.depth + 1 < tree.max_depth:
        open_node(tree, number)


@inline
def keep_split(tree: Tree, number: int) -> None:
    """Make a split part of the tree. Without this it was only tried."""
    tree.nodes[number].is_kept = True
    tree.n_leaves += 1


@inline
def free_slot(node: Any, histograms: Histograms) -> None:
    """Give up a node's kept histogram, if it has one."""
    if node.slot != NO_SLOT:
        histograms.free_slots[histograms.n_free_slots] = node.slot
        histograms.n_free_slots += 1
        node.slot = NO_SLOT


@inline
def best_candidate(work: Workspace, position: int) -> Any:
    """The best split over all panels, for the node at a position of `work.candidates`."""
    best = work.candidates[0][position]
    for panel in range(1, work.layout.n_panels):
        candidate = work.candidates[panel][position]
        if beats(candidate.gain, candidate.rank, best):
            best = candidate
    return best


@kernel
def take_candidates(tree: Tree, work: Workspace) -> None:
    """Give each scanned node its best split, if it has one."""
    for position in range(2 * work.n_builds):
        number = scanned_node(work, position)
        if number == NO_NODE:
            continue
        node = tree.nodes[number]
        best = best_candidate(work, position)
        if best.gain > 0:
            node.gain = best.gain
            node.column = work.layout.columns[best.place]
            node.low, node.high = best.low, best.high
            node.middle = best.middle
            node.leans_left = best.leans_left
            if best.low == ON_SET:
                panel = work.layout.groups[best.place >> 3].panel
                copy(left_codes(work.candidates[panel], position), left_codes(tree.nodes, number), SET_BYTES)


@inline
def free_idle_slots(tree: Tree, work: Workspace) -> None:
    """A new node that found no split needs its histogram no more."""
    for number in range(tree.first_new, tree.n_nodes):
        if tree.nodes[number].gain <= 0:
            free_slot(tree.nodes[number], work.histograms)


@inline
def enqueue(tree: Tree, number: int, by_gain: bool) -> None:
    """Append a node to the queue, or keep the queue in order of gain, the best last."""
    queue = tree.queue
    gain = tree.nodes[number].gain
    position = 0 if by_gain else tree.n_queued
    limit = tree.n_queued
    while position < limit:
        middle = (position + limit) >> 1
        if tree.nodes[queue[middle]].gain < gain:
            position = middle + 1
        else:
            limit = middle
    copy(skip(queue, position), skip(queue, position + 1), tree.n_queued - position)
    queue[position] = number
    tree.n_queued += 1


@inline
def _keep_node(node: Any) -> None:
    """Until now `is_kept` spoke of the node's split. From now on it speaks of the node."""
    if not node.is_kept:
        node.left = 0
    node.is_kept = True


@kernel
def finish_tree(tree: Tree) -> None:
    """Drop the splits that were only tried, and list the leaves. Afterwards `is_kept` marks every node of the tree."""
    tree.n_leaves = 0
    _keep_node(tree.nodes[0])
    for number in range(tree.n_nodes):
        node = tree.nodes[number]
        if not node.is_kept:
            node.left = 0
        elif node.left:
            _keep_node(tree.nodes[node.left])
            _keep_node(tree.nodes[node.left + 1])
        else:
            tree.leaves[tree.n_leaves] = number
            tree.n_leaves += 1
