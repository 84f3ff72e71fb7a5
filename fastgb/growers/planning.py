"""The serial part of the step that all growers share: split these nodes, and add up their lighter children."""

import math
from typing import Any

from fastgb.kernels.split_search import beats, can_split, scanned_node
from fastgb.kernels.tree import NO_SLOT, Tree, bound_children
from fastgb.kernels.workspace import NOBODY, Histograms, Step
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.spans import clear, copy, skip

CACHED_WORDS = 2**14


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
def _add_job(tree: Tree, step: Step, built: int, derived: int, chunk: int) -> None:
    histograms, job = step.histograms, step.jobs[step.n_jobs]
    job.built, job.derived, job.partial, job.chunk = built, derived, NOBODY, chunk
    if built != NOBODY:
        node = tree.nodes[built]
        is_useful = tree.is_symmetric or node.depth + 1 < tree.max_depth
        if is_useful and histograms.n_free and node.own_count >= histograms.least_rows_to_keep:
            histograms.n_free -= 1
            node.slot = histograms.free[histograms.n_free]
        if node.own_count >= histograms.least_rows_to_sweep and step.n_swept < len(step.swept):
            job.partial, step.swept[step.n_swept] = step.n_swept, step.n_jobs
            step.n_swept += 1
    step.n_jobs += 1


@inline
def _count_rows(tree: Tree, step: Step) -> None:
    stretches = step.partition.stretches
    tree.first_new = tree.n_nodes - 2 * (tree.n_splits - tree.n_routed) if tree.n_splits else 0
    for block in range(len(stretches)):
        for index in range(tree.first_new, tree.n_nodes):
            tree.nodes[index].own_count += stretches[block][index].count
    for index in range(tree.first_new, tree.n_nodes):
        tree.nodes[index].count = tree.nodes[index].own_count


@inline
def _is_gathered(job: Any) -> bool:
    return job.built != NOBODY and job.partial == NOBODY


@inline
def _lay_out_rows(tree: Tree, step: Step) -> None:
    """The rows of each job that is not swept lie together, block after block."""
    jobs, stretches, offset = step.jobs, step.partition.stretches, 0
    for job in range(step.n_jobs):
        step.offsets[0][job] = step.offsets[len(stretches)][job] = offset
        offset += tree.nodes[jobs[job].built].own_count if _is_gathered(jobs[job]) else 0
    step.n_gathered, step.n_gathers = offset, len(stretches) if offset else 0
    for block in range(step.n_gathers):
        firsts, ends = step.offsets[block], step.offsets[block + 1]
        for job in range(step.n_jobs):
            ends[job] = firsts[job] + (stretches[block][jobs[job].built].count if _is_gathered(jobs[job]) else 0)


@inline
def _count_tasks(tree: Tree, step: Step) -> None:
    n_units, last = step.lanes.n_units, step.lanes.units[step.lanes.n_units - 1]
    # Unless all the partial histograms stay in the cache, each unit's should serve many blocks in a row.
    is_cached = step.n_swept * (last.raw_start + last.raw_size) * step.scales.width <= CACHED_WORDS * step.n_spans
    step.run, step.n_cells = 1 if is_cached or n_units <= step.n_spans else step.longest_run, last.start + last.size
    step.n_sweeps = step.n_spans * step.n_pieces if step.n_swept else 0
    step.n_parts = n_units * step.n_jobs
    step.n_scans = n_units * (step.n_chunks if tree.is_symmetric else step.n_jobs)


@inline
def _may_split(node: Any, tree: Tree, step: Step) -> bool:
    return len(step.histograms.pooled) > 0 or can_split(node, tree, step)


@kernel
def plan(tree: Tree, step: Step) -> None:
    """Turn the opened nodes into jobs. Where a parent's histogram was not kept, both children are built.

    Processes that pool their histograms must plan alike, so they cannot go by their counts of rows.
    """
    _count_rows(tree, step)
    nodes, step.n_jobs, step.n_swept, step.is_pooled = tree.nodes, 0, 0, False
    step.n_chunks = max(1, min(len(step.level_gains), tree.n_opened))
    for position in range(tree.n_opened):
        index = tree.opened[position]
        node, chunk = nodes[index], position % step.n_chunks
        lighter, heavier = NOBODY, index
        if node.left:
            has_more_left = nodes[node.left + 1].count < nodes[node.left].count
            lighter = node.left + (node.leans_left if len(step.histograms.pooled) else has_more_left)
            heavier = 2 * node.left + 1 - lighter
            nodes[heavier].slot, node.slot = node.slot, NO_SLOT
        if not _may_split(nodes[heavier], tree, step):
            release(nodes[heavier], step.histograms)
        elif nodes[heavier].slot != NO_SLOT:
            _add_job(tree, step, lighter, heavier, chunk)
        else:
            for built in (min(lighter, heavier), max(lighter, heavier)):
                if built != NOBODY and _may_split(nodes[built], tree, step):
                    _add_job(tree, step, built, NOBODY, chunk)
    _lay_out_rows(tree, step)
    _count_tasks(tree, step)
    step.stamp += 1
    tree.n_routed, tree.n_opened = tree.n_splits, 0


@inline
def best_candidate(step: Step, position: int) -> Any:
    best = step.candidates[0][position]
    for unit in range(1, step.lanes.n_units):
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
            if best.gain > 0:
                node.gain, node.middle, node.leans_left = best.gain, best.middle, best.leans_left
                node.column, node.low, node.high = step.lanes.columns[best.lane], best.low, best.high
            else:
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
