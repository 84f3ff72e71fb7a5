"""Allocate a run's workspace, most of it never touched, and share its work among threads. No model depends on that."""

from typing import NamedTuple

import numpy as np

from fastgb.growers.panels import Panels
from fastgb.growers.rows import TrainingRows
from fastgb.kernels.bins import LANES, MAX_CODES
from fastgb.kernels.fine_histograms import FINE_BINS, FINE_COLUMN, NODES_PER_GROUP, Refinement
from fastgb.kernels.histogram_layout import BUNDLE_BINS
from fastgb.kernels.histograms import CACHED_ROWS
from fastgb.kernels.workspace import BUILD, CANDIDATE, MAX_SWEPT, Histograms, Scales, Workspace
from fastgb.runtime.integers import ceil_div
from fastgb.runtime.structs import aligned, scratch

KEPT_BYTES = 512 * 2**20  # past this, histograms are not kept, and both children are built from their rows
PARTIAL_BYTES = 256 * 2**20  # past this, fewer nodes are swept
CACHED_BYTES = 12 * 2**20  # of bins and derivatives: below this, prefetching them costs more than it saves
# Threads that add to the same panel each need partial histograms. Past these, clearing and merging outweighs the adds.
LEAST_ROWS_PER_ADDER = 2**13
MOST_ADDERS = 16
FINE_ROWS_PER_ADDER = 64  # to add so many scattered rows takes as long as to merge one more fine histogram
TASKS_PER_ADDER = 4  # at least, for idle threads to take over
SCAN_TASKS_TIMES_COLUMNS = 64  # a symmetric tree of fewer columns gets subtotals, so that threads have tasks


class _Sweeping(NamedTuple):
    """How the sweep is done. See `Workspace` for the first three."""

    n_panel_shares: int
    n_block_shares: int
    most_blocks_at_once: int
    least_rows: int  # of a node that is swept
    most_nodes: int  # in an expansion


def _mean_bins(panels: Panels) -> int:
    """Those that a column adds to, or a bundle."""
    dense = panels.layout.panels[: panels.layout.n_panels]
    n_columns = np.where(dense["n_bundles"], dense["n_bundles"], LANES * (dense["end_group"] - dense["first_group"]))
    return int(dense["partial_size"].sum() // n_columns.sum())


def _plan_sweeps(rows: TrainingRows, panels: Panels, width: int) -> _Sweeping:
    n_threads = rows.threads.n_threads
    n_drawn_panels = panels.layout.n_panels
    # Threads share out the rows while those are many, and then the panels too.
    most_adders = min(MOST_ADDERS, max(1, rows.n_rows // LEAST_ROWS_PER_ADDER))
    n_panel_shares = min(n_drawn_panels, ceil_div(n_threads, most_adders))
    n_adders = min(rows.n_blocks, ceil_div(n_threads, n_panel_shares))
    blocks_at_once = CACHED_ROWS // rows.block_size
    tasks_per_adder = max(ceil_div(rows.n_blocks, n_adders * blocks_at_once), TASKS_PER_ADDER)

    # To repay its partial histograms, each adder must fill them: several times if the table is cached, else in part.
    # It also needs a few rows in every block.
    n_fillings = 1 / 4 if rows.n_rows > 4 * CACHED_ROWS else 4
    least_rows = max(int(n_fillings * _mean_bins(panels) * n_adders), rows.n_rows // 1024, 1024)
    # A cached table gains nothing by one pass. It is swept only if it has too few panels to keep the threads busy.
    most_nodes = 0
    if rows.n_rows > CACHED_ROWS or (n_adders > 1 and n_drawn_panels < 4 * n_threads):
        bytes_per_node = 8 * panels.room.n_partial_bins * width * n_threads
        most_nodes = min(MAX_SWEPT, rows.tree.max_leaves, rows.n_members // least_rows, PARTIAL_BYTES // bytes_per_node)
    n_block_shares = min(rows.n_blocks, n_adders * tasks_per_adder)
    return _Sweeping(n_panel_shares, n_block_shares, blocks_at_once, least_rows, most_nodes)


def _make_histograms(rows: TrainingRows, panels: Panels, sweeping: _Sweeping, width: int) -> Histograms:
    n_threads = rows.threads.n_threads
    n_words = panels.room.n_bins * width
    n_partial_words = panels.room.n_partial_bins * width
    n_slots = min(len(rows.tree.splits), KEPT_BYTES // (8 * n_words))
    combined = aligned(rows.tree.max_leaves * n_words if rows.all_rows.is_distributed else 0, np.int64)
    keeps_all = rows.tree.is_symmetric or len(combined) > 0  # the plan for distributed rows cannot go by local counts
    return Histograms(
        kept=scratch((n_slots, n_words), np.int64),
        partials=scratch((n_threads, sweeping.most_nodes, n_partial_words), np.int64),
        cleared_in=aligned((n_threads, panels.room.n_panels + 8), np.int64),  # threads must not share a cache line
        current=scratch((n_threads, panels.room.n_panel_bins * width), np.int64),
        bundled=scratch((n_threads, BUNDLE_BINS * LANES * width), np.int64),
        combined=combined,
        free_slots=aligned(n_slots, np.int32),
        least_rows_to_keep=0 if keeps_all else _mean_bins(panels) // 2,
        least_rows_to_sweep=sweeping.least_rows,
    )


def make_workspace(rows: TrainingRows, panels: Panels, scales: Scales, width: int) -> Workspace:
    """For all the trees of a run that have this width."""
    tree = rows.tree
    n_drawn = panels.packing.n_drawn
    sweeping = _plan_sweeps(rows, panels, width)
    n_candidates = 2 if tree.is_symmetric else 2 * tree.max_leaves
    n_subtotals = ceil_div(SCAN_TASKS_TIMES_COLUMNS, max(LANES, n_drawn)) if tree.is_symmetric else 0
    return Workspace(
        scales=scales,
        layout=panels.layout,
        partition=rows.drawn,
        histograms=_make_histograms(rows, panels, sweeping, width),
        builds=aligned(tree.max_leaves, BUILD),
        quantised=scratch(rows.bins.n_rows * width, np.int64),
        swept_builds=aligned(sweeping.most_nodes, np.int32),
        n_panel_shares=sweeping.n_panel_shares,
        n_block_shares=sweeping.n_block_shares,
        most_blocks_at_once=sweeping.most_blocks_at_once,
        prefetches=rows.n_rows * (n_drawn + 8) > CACHED_BYTES,  # a row's derivatives take eight bytes
        gather_offsets=aligned((rows.n_blocks + 1, tree.max_leaves), np.uint32),
        gathered_rows=scratch(rows.n_members, np.uint32),
        level_orders=scratch((rows.threads.n_threads, panels.room.n_bins if panels.has_sets else 0), np.int32),
        ordered_sums=scratch((rows.threads.n_threads, MAX_CODES * LANES * width), np.int64),
        candidates=aligned((panels.room.n_panels, n_candidates), CANDIDATE),
        depth_gains=scratch((n_subtotals, 2, panels.room.n_bins), np.float32),
    )


def make_refinement(rows: TrainingRows, width: int) -> Refinement:
    """For the coarse search of all the trees of a run that have this width."""
    n_threads = rows.threads.n_threads
    tree = rows.tree
    n_histograms = len(tree.nodes)
    n_group_sums = n_threads
    if tree.is_symmetric:  # a node may wait, and then needs a histogram for each depth
        n_histograms = sum(min(2**depth, tree.max_leaves) for depth in range(tree.max_depth))
        n_group_sums = ceil_div(tree.max_leaves, NODES_PER_GROUP)
    n_swept = min(tree.max_leaves, 2 * MAX_SWEPT)
    return Refinement(
        columns=aligned((len(tree.nodes), 2), FINE_COLUMN),
        histograms=scratch((n_histograms, MAX_CODES * width), np.int64),
        partials=scratch((n_threads, n_swept, 2 * MAX_CODES * width), np.int64),
        cleared_in=aligned((n_threads, 8), np.int64),  # threads must not share a cache line
        group_sums=scratch((n_group_sums, FINE_BINS * width), np.int64),
        least_rows_to_sweep=max(2 * MAX_CODES, FINE_ROWS_PER_ADDER * min(n_threads, rows.n_blocks)),
        nodes=aligned(tree.max_leaves, np.int32),
        swept_nodes=aligned(n_swept, np.int32),
    )
