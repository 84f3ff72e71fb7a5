"""The serial part of the step that all growers share: split these nodes, and add up their lighter children."""

import math
from typing import Any

from fastgb.kernels.nodes import NO_SLOT, Tree, bound_children
from fastgb.kernels.routing import Partition
from fastgb.kernels.scans import beats, can_split, n_chunks
from fastgb.kernels.step import NOBODY, Histograms, Step
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.spans import clear, copy, skip


@inline
def open_node(tree: Tree, index: int) -> None:
    tree.opened[tree.n_opened] = index
    tree.n_opened += 1


@inline
def _add_node(tree: Tree, depth: int) -> None:
    clear(skip(tree.nodes, tree.n_nodes), 1)
    node = tree.nodes[tree.n_nodes]
    node.depth, node.slot, node.lower, node.upper = depth, NO_SLOT, -math.inf, math.inf
    tree.n_nodes += 1


@kernel
def plant(tree: Tree, histograms: Histograms) -> None:
    tree.n_nodes = tree.n_splits = tree.n_routed = tree.n_opened = tree.n_queued = tree.level = 0
    tree.n_leaves = 1
    _add_node(tree, 0)
    for word in range(len(tree.node_sets[0]) if len(tree.node_sets) else 0):
        tree.node_sets[0][word] = -1
    open_node(tree, 0)
    histograms.n_free = len(histograms.pool)
    for slot in range(histograms.n_free):
        histograms.free[slot] = histograms.n_free - 1 - slot


@inline
def narrow_sets(tree: Tree, parent: int, column: int, child: int) -> None:
    for word in range(len(tree.node_sets[0]) if len(tree.node_sets) else 0):
        tree.node_sets[child][word] = tree.node_sets[parent][word] & tree.column_sets[column][word]


@inline
def split(tree: Tree, index: int) -> None:
    node = tree.nodes[index]
    node.left = tree.n_nodes
    for _ in range(2):
        narrow_sets(tree, index, node.column, tree.n_nodes)
        _add_node(tree, node.depth + 1)
    if len(tree.signs):
        bound_children(tree, node, node.middle)
    tree.splits[tree.n_splits] = index
    tree.n_splits += 1
    if node.depth + 1 < tree.max_depth:
        open_node(tree, index)


@inline
def keep_split(tree: Tree, index: int) -> None:
    tree.nodes[index].is_kept = True
    tree.n_leaves += 1


@inline
def release(node: Any, histograms: Histograms) -> None:
    if node.slot != NO_SLOT:
        histograms.free[histograms.n_free] = node.slot
        histograms.n_free += 1
        node.slot = NO_SLOT


@inline
def _add_job(tree: Tree, step: Step, built: int, derived: int) -> None:
    histograms, job = step.histograms, step.jobs[step.n_jobs]
    job.built, job.derived, job.partial = built, derived, NOBODY
    if built != NOBODY:
        node = tree.nodes[built]
        is_useful = tree.is_symmetric or node.depth + 1 < tree.max_depth
        if is_useful and histograms.n_free and node.count >= histograms.least_rows_to_keep:
            histograms.n_free -= 1
            node.slot = histograms.free[histograms.n_free]
        if node.count >= histograms.least_rows_to_sweep and step.n_swept < len(step.swept):
            job.partial, step.swept[step.n_swept] = step.n_swept, step.n_jobs
            step.n_swept += 1
    step.n_jobs += 1


@inline
def _count_rows(tree: Tree, partition: Partition) -> None:
    tree.first_new = tree.n_nodes - 2 * (tree.n_splits - tree.n_routed) if tree.n_splits else 0
    for block in range(len(partition.stretches)):
        for index in range(tree.first_new, tree.n_nodes):
            tree.nodes[index].count += partition.stretches[block][index].count


@inline
def _lay_out_rows(tree: Tree, partition: Partition, step: Step) -> None:
    """Each job's rows lie together, block after block."""
    offset = 0
    for job in range(step.n_jobs):
        step.offsets[0][job] = offset
        offset += tree.nodes[step.jobs[job].built].count if step.jobs[job].built != NOBODY else 0
    step.n_gathered, step.is_unbroken = offset, offset == step.n_rows and tree.n_nodes == 1
    for block in range(len(partition.stretches)):
        firsts, ends, stretches = step.offsets[block], step.offsets[block + 1], partition.stretches[block]
        for job in range(step.n_jobs):
            ends[job] = firsts[job] + (stretches[step.jobs[job].built].count if step.jobs[job].built != NOBODY else 0)


@kernel
def plan(tree: Tree, partition: Partition, step: Step) -> None:
    """Turn the opened nodes into jobs. Where a parent's histogram was not kept, both children are built."""
    _count_rows(tree, partition)
    nodes, step.n_jobs, step.n_swept = tree.nodes, 0, 0
    for position in range(tree.n_opened):
        index = tree.opened[position]
        node = nodes[index]
        lighter, heavier = NOBODY, index
        if node.left:
            lighter = node.left + (nodes[node.left + 1].count < nodes[node.left].count)
            heavier = 2 * node.left + 1 - lighter
            nodes[heavier].slot, node.slot = node.slot, NO_SLOT
        if not can_split(nodes[heavier], tree, step):
            release(nodes[heavier], step.histograms)
        elif nodes[heavier].slot != NO_SLOT:
            _add_job(tree, step, lighter, heavier)
        else:
            for built in (heavier, lighter):
                if built != NOBODY and can_split(nodes[built], tree, step):
                    _add_job(tree, step, built, NOBODY)
    _lay_out_rows(tree, partition, step)
    step.stamp += 1
    n_units = len(step.candidates)
    step.n_sweeps = n_units * step.n_shards * step.n_pieces if step.n_swept else 0
    step.n_scans = n_units * (n_chunks(step) if tree.is_symmetric else step.n_jobs)
    tree.n_routed, tree.n_opened = tree.n_splits, 0


@inline
def scanned_node(step: Step, position: int) -> int:
    """A step has two positions for each job. Either may hold NOBODY."""
    return step.jobs[position >> 1].derived if position & 1 else step.jobs[position >> 1].built


@inline
def best_candidate(step: Step, position: int) -> Any:
    best = step.candidates[0][position]
    for unit in range(1, len(step.candidates)):
        candidate = step.candidates[unit][position]
        best = candidate if beats(candidate.gain, candidate.rank, best) else best
    return best


@inline
def take_scanned(tree: Tree, step: Step) -> None:
    """Give each scanned node its best split. One that has none needs its histogram no more."""
    for position in range(2 * step.n_jobs):
        if scanned_node(step, position) != NOBODY:
            node = tree.nodes[scanned_node(step, position)]
            best = best_candidate(step, position)
            node.gain, node.middle = best.gain, best.middle
            node.column, node.low, node.high = best.column, best.low, best.high
            if node.gain <= 0:
                release(node, step.histograms)


@inline
def enqueue(tree: Tree, index: int, by_gain: bool) -> None:
    """Append a node to the queue, or keep the queue in order of gain, the best last."""
    queue, gain = tree.queue, tree.nodes[index].gain
    low, high = 0 if by_gain else tree.n_queued, tree.n_queued
    while low < high:
        middle = (low + high) >> 1
        if tree.nodes[queue[middle]].gain < gain:
            low = middle + 1
        else:
            high = middle
    copy(skip(queue, low), skip(queue, low + 1), tree.n_queued - low)
    queue[low] = index
    tree.n_queued += 1


@kernel
def list_leaves(tree: Tree) -> None:
    """Drop the splits that were only tried. Afterwards `is_kept` marks every node of the tree."""
    tree.n_leaves = 0
    tree.nodes[0].left *= tree.nodes[0].is_kept
    tree.nodes[0].is_kept = True
    for index in range(tree.n_nodes):
        node = tree.nodes[index]
        if not node.is_kept:
            node.left = 0
        elif node.left:
            for child in (tree.nodes[node.left], tree.nodes[node.left + 1]):
                child.left, child.is_kept = child.left * child.is_kept, True
        else:
            tree.leaves[tree.n_leaves] = index
            tree.n_leaves += 1
