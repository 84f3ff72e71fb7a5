"""Add up the rows of all large nodes in one pass over the bins: the *sweep*.

A large node's rows are spread over the whole table, so building such nodes one by one would read the table once for
each. Here a task takes a range of blocks and of panels. It adds each block's rows of every large node to partial
histograms of its own thread, which `histograms.py` then merges. Small nodes are not worth that, and are built there.
"""

import functools

from numba import int64

from fastgb.kernels.accumulation import NodeRows
from fastgb.kernels.bins import LANES, Bins
from fastgb.kernels.histograms import add_to_panel, columns_of_panel
from fastgb.kernels.partition import rows_of
from fastgb.kernels.prefetching import PREFETCH_WORDS, PrefetchState, start_prefetching
from fastgb.kernels.workspace import Workspace
from fastgb.runtime.compiler import Kernel, inline
from fastgb.runtime.spans import address, clear, first_of, on_stack, skip


@inline
def _prefetch_block(work: Workspace, panel: int, block: int, with_derivatives: bool, out: PrefetchState) -> None:
    """Fetch a panel's codes in a block, and perhaps its derivatives, while the rows of another block are added."""
    size = work.partition.block_size
    width = work.scales.width
    addresses, n_columns = columns_of_panel(work, panel)
    for lane in range(LANES):
        out[lane] = addresses[lane if lane < n_columns else 0] + block * size
        if with_derivatives:  # a word takes eight bytes, so each further stream has an eighth of them
            out[LANES + lane] = address(work.quantised) + (LANES * block * width + lane) * size
        else:  # each column has two streams, one for each half
            out[LANES + lane] = out[lane] + (size >> 1)
    start_prefetching(out, size if with_derivatives else size >> 1, work.n_swept_rows // len(work.partition.order))


@functools.cache
def sweep(width: int) -> Kernel:
    """The sweep for histograms of this width."""
    add = add_to_panel(width)

    @inline
    def clear_partials(work: Workspace, panel_number: int, thread: int) -> None:
        """Only when a thread first comes to a panel in this expansion. Those that it never comes to are not merged."""
        histograms = work.histograms
        panel = work.layout.panels[panel_number]
        if histograms.cleared_in[thread][panel_number] != work.expansion:
            histograms.cleared_in[thread][panel_number] = work.expansion
            for partial in range(work.n_swept):
                own = skip(histograms.partials[thread][partial], panel.partial_start * width)
                clear(own, panel.partial_size * width)

    @inline
    def add_block(bins: Bins, work: Workspace, panel: int, block: int, ahead: PrefetchState, thread: int) -> int:
        """Add a block's rows to a panel of each partial histogram. Return the number of adds."""
        first_word = work.layout.panels[panel].partial_start * width
        first_row = block * work.partition.block_size
        quantised = skip(work.quantised, first_row * width)
        n_adds = 0
        for partial in range(work.n_swept):
            rows, count = rows_of(work.partition, block, work.builds[work.swept_builds[partial]].built)
            histogram = skip(work.histograms.partials[thread][partial], first_word)
            n_adds += add(bins, work, panel, NodeRows(first_row, first_of(rows, count), quantised), ahead, histogram)
        return n_adds

    def sweep(bins: Bins, work: Workspace, task: int, thread: int) -> int:
        """Add a task's blocks and panels to the thread's partial histograms. Return the number of adds.

        It takes a few blocks at once. The first panel fetches their derivatives, and the others find them cached.
        """
        panel_share = task // work.n_block_shares
        first_panel = panel_share * work.layout.n_panels // work.n_panel_shares
        end_panel = (panel_share + 1) * work.layout.n_panels // work.n_panel_shares
        block_share = task % work.n_block_shares
        first_block = block_share * len(work.partition.order) // work.n_block_shares
        end_block = (block_share + 1) * len(work.partition.order) // work.n_block_shares
        ahead = on_stack(int64, PREFETCH_WORDS)
        n_adds = 0
        for first in range(first_block, end_block, work.blocks_at_once):
            end = min(first + work.blocks_at_once, end_block)
            for panel in range(first_panel, end_panel):
                clear_partials(work, panel, thread)
                for block in range(first, end):
                    if work.prefetches:
                        next_panel, next_block = _next_visit(panel, block, first_panel, end_panel, first, end)
                        _prefetch_block(work, next_panel, next_block, next_panel == first_panel, ahead)
                    if not work.layout.panels[panel].is_idle:
                        n_adds += add_block(bins, work, panel, block, ahead, thread)
        return n_adds

    return Kernel(sweep)


@inline
def _next_visit(panel: int, block: int, first_panel: int, end_panel: int, first: int, end: int) -> tuple[int, int]:
    """The panel and block that a sweep comes to next, while it has the blocks from `first` to `end` at hand."""
    if block + 1 < end:
        return panel, block + 1
    if panel + 1 < end_panel:
        return panel + 1, first
    return first_panel, end
