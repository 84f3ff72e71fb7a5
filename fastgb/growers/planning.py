"""Plan an expansion, on one thread: which histograms to build from rows, which to derive, and how.

Of two siblings the lighter is built, and the other is its parent's histogram less that. If the parent's was not kept,
both are built. A large node's rows are added up by the sweep, and a small one's are gathered first.
"""

from typing import Any

from fastgb.growers.splitting import free_slot
from fastgb.kernels.split_search import can_split
from fastgb.kernels.tree import NO_NODE, NO_SLOT, Tree
from fastgb.kernels.workspace import NOT_SWEPT, Workspace
from fastgb.runtime.compiler import inline, kernel

CACHED_WORDS = 2**14  # of partial histograms: so many stay in the second-level cache beside a block's rows


@inline
def _count_rows(tree: Tree, work: Workspace) -> None:
    """Of the nodes that came with the splits that were just routed."""
    ranges = work.partition.ranges
    tree.first_new = tree.n_nodes - 2 * (tree.n_splits - tree.n_routed) if tree.n_splits else 0
    for block in range(len(ranges)):
        for number in range(tree.first_new, tree.n_nodes):
            tree.nodes[number].local_count += ranges[block][number].count
    for number in range(tree.first_new, tree.n_nodes):
        tree.nodes[number].count = tree.nodes[number].local_count


@inline
def _add_build(tree: Tree, work: Workspace, built: int, derived: int, subtotal: int) -> None:
    histograms = work.histograms
    build = work.builds[work.n_builds]
    build.built = built
    build.derived = derived
    build.partial = NOT_SWEPT
    build.subtotal = subtotal
    if built != NO_NODE:
        node = tree.nodes[built]
        is_needed_again = tree.is_symmetric or node.depth + 1 < tree.max_depth
        if is_needed_again and histograms.n_free_slots and node.local_count >= histograms.least_rows_to_keep:
            histograms.n_free_slots -= 1
            node.slot = histograms.free_slots[histograms.n_free_slots]
        if node.local_count >= histograms.least_rows_to_sweep and work.n_swept < len(work.swept_builds):
            build.partial = work.n_swept
            work.swept_builds[work.n_swept] = work.n_builds
            work.n_swept += 1
            work.n_swept_rows += node.local_count
    work.n_builds += 1


@inline
def _plan_node(tree: Tree, work: Workspace, number: int, subtotal: int) -> None:
    """Add the builds for an opened node: its two children if it is split, and otherwise itself."""
    nodes = tree.nodes
    node = nodes[number]
    # Distributed rows are not counted yet, and the plan must be the same wherever they lie.
    knows_counts = len(work.histograms.combined) == 0
    lighter, heavier = NO_NODE, number
    if node.left:
        left, right = node.left, node.left + 1
        is_left_heavier = nodes[left].count > nodes[right].count if knows_counts else node.leans_left != 0
        lighter, heavier = (right, left) if is_left_heavier else (left, right)
        nodes[heavier].slot = node.slot
        node.slot = NO_SLOT

    if knows_counts and not can_split(nodes[heavier], tree, work):
        free_slot(nodes[heavier], work.histograms)
    elif nodes[heavier].slot != NO_SLOT:
        _add_build(tree, work, lighter, heavier, subtotal)
    else:
        for built in (min(lighter, heavier), max(lighter, heavier)):
            if built != NO_NODE and (not knows_counts or can_split(nodes[built], tree, work)):
                _add_build(tree, work, built, NO_NODE, subtotal)


@inline
def _is_gathered(build: Any) -> bool:
    return build.built != NO_NODE and build.partial == NOT_SWEPT


@inline
def _place_gathered_rows(tree: Tree, work: Workspace) -> None:
    """Set `gather_offsets`, so that the rows of each build that is not swept lie together, block after block."""
    ranges = work.partition.ranges
    n_blocks = len(ranges)
    n_rows = 0
    for number in range(work.n_builds):
        work.gather_offsets[0][number] = work.gather_offsets[n_blocks][number] = n_rows
        if _is_gathered(work.builds[number]):
            n_rows += tree.nodes[work.builds[number].built].local_count
    work.n_gather_tasks = n_blocks if n_rows else 0
    for block in range(work.n_gather_tasks):
        starts, ends = work.gather_offsets[block], work.gather_offsets[block + 1]
        for number in range(work.n_builds):
            ends[number] = starts[number]
            if _is_gathered(work.builds[number]):
                ends[number] += ranges[block][work.builds[number].built].count


@inline
def _count_tasks(tree: Tree, work: Workspace) -> None:
    n_panels = work.layout.n_panels
    last = work.layout.panels[n_panels - 1]
    work.n_bins = last.start + last.size
    # Unless all of a task's partial histograms stay in the cache, each panel's should serve several blocks in a row.
    n_partial_words = work.n_swept * (last.partial_start + last.partial_size) * work.scales.width
    if n_partial_words <= CACHED_WORDS * work.n_panel_shares or n_panels <= work.n_panel_shares:
        work.blocks_at_once = 1
    else:
        work.blocks_at_once = work.most_blocks_at_once
    work.n_sweep_tasks = work.n_panel_shares * work.n_block_shares if work.n_swept else 0
    work.n_collect_tasks = n_panels * work.n_builds
    work.n_scan_tasks = n_panels * (work.n_subtotals if tree.is_symmetric else work.n_builds)


@kernel
def plan(tree: Tree, work: Workspace) -> None:
    """Once the rows are routed: turn `tree.opened` into `work.builds`, and set the later stages' numbers of tasks."""
    _count_rows(tree, work)
    work.expansion += 1
    work.n_builds = work.n_swept = work.n_swept_rows = 0
    work.is_combined = False
    work.n_subtotals = max(1, min(len(work.depth_gains), tree.n_opened))
    for position in range(tree.n_opened):
        _plan_node(tree, work, tree.opened[position], position % work.n_subtotals)
    _place_gathered_rows(tree, work)
    _count_tasks(tree, work)
    tree.n_routed = tree.n_splits
    tree.n_opened = 0
