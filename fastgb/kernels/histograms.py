"""Finish a node's histogram, one panel at a time, and turn it into the running sums that the search for splits reads.

The task that scans a panel of a node calls `build_panel` first, so the histogram is still in the first-level cache. A
small node's is added up from its gathered rows, and a large one's merged from what the sweep left.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba import int32, int64, uint32

from fastgb.kernels.accumulation import NodeRows, add_columns, add_entries, fill_default_bins
from fastgb.kernels.bins import LANES, Bins
from fastgb.kernels.bundles import unbundle
from fastgb.kernels.partition import rows_of
from fastgb.kernels.prefetching import PREFETCH_WORDS, PrefetchState
from fastgb.kernels.tree import NO_NODE, NO_SLOT, Tree
from fastgb.kernels.workspace import NOT_SWEPT, WIDE, Histograms, Workspace
from fastgb.runtime.compiler import Kernel, inline, kernel
from fastgb.runtime.spans import as_span, clear, copy, first_of, on_stack, skip
from fastgb.runtime.structs import Array, Longs
from fastgb.runtime.vectors import astype, evens, like, load, odds, store

# A column group's sums over all codes up to each one: [code][8 hessians, then 8 gradients].
# So they are what goes left in each split, and the last code's are the node's totals.
RunningSums = Array
SUMS_PER_CODE = 2 * LANES
CACHED_ROWS = 2**16  # a column group of so many stays in the second-level cache


def sum_type(width: int) -> Any:
    """The integer type of one running sum."""
    return int64 if width == WIDE else int32


@inline
def columns_of_panel(work: Workspace, number: int) -> tuple[Longs, int]:
    """The addresses of the codes that a panel adds, and how many there are. A sparse panel has none."""
    layout = work.layout
    panel = layout.panels[number]
    if panel.n_bundles:
        return skip(layout.bundle_addresses, panel.first_bundle), panel.n_bundles
    return skip(layout.addresses, panel.first_group * LANES), 0 if panel.row_starts else panel.n_columns


@functools.cache
def add_to_panel(width: int) -> Callable[..., int]:
    """The function that adds rows to a panel of any kind, and returns the number of adds."""
    add_plain = add_columns(width, is_bundled=False)
    add_bundled = add_columns(width, is_bundled=True)
    add_sparse = add_entries(width)

    def add_to_panel(bins: Bins, work: Workspace, number: int, node: NodeRows, ahead: PrefetchState, out: Longs) -> int:
        panel = work.layout.panels[number]
        if panel.row_starts:
            return add_sparse(bins, work.layout, panel, node, out)
        addresses, n_columns = columns_of_panel(work, number)
        if panel.n_bundles:
            add_bundled(bins, addresses, n_columns, node, ahead, out)
        else:
            add_plain(bins, addresses, n_columns, node, ahead, out)
        return n_columns * len(node.rows)

    return inline(add_to_panel)


@kernel
def gather(work: Workspace, block: int) -> int:
    """Copy a block's rows of each build that is not swept to `work.gathered_rows`. Return their number."""
    first_row = block * work.partition.block_size
    n_rows = 0
    for build in range(work.n_builds):
        offset = work.gather_offsets[block][build]
        count = work.gather_offsets[block + 1][build] - offset
        if not count:
            continue
        rows = rows_of(work.partition, block, work.builds[build].built)[0]
        out = skip(work.gathered_rows, offset)
        for position in range(0, count - 7, 8):
            store(out, position, astype(load(rows, position, 8), uint32) + first_row)
        for position in range(count & -8, count):  # another thread may be writing right behind them
            out[position] = rows[position] + first_row
        n_rows += count
    return n_rows


@inline
def add_bins(histogram: Longs, n_words: int, out: Longs) -> None:
    """Add one histogram to another."""
    for word in range(0, n_words, LANES):
        store(out, word, load(out, word, LANES) + load(histogram, word, LANES))


@functools.cache
def build_panel(width: int) -> Callable[..., int]:
    """The function that finishes one panel of one build."""
    add = add_to_panel(width)
    take_apart = unbundle(width)
    fill_defaults = fill_default_bins(width)

    @inline
    def merge_partials(work: Workspace, partial: int, panel_number: int, out: Longs) -> None:
        histograms = work.histograms
        panel = work.layout.panels[panel_number]
        for thread in range(len(histograms.partials)):
            if histograms.cleared_in[thread][panel_number] == work.expansion:
                own = skip(histograms.partials[thread][partial], panel.partial_start * width)
                add_bins(own, panel.partial_size * width, out)

    def build_panel(bins: Bins, work: Workspace, build_number: int, panel_number: int, thread: int) -> int:
        """Leave the built node's histogram of a panel in `histograms.current[thread]`. Return the number of adds."""
        layout = work.layout
        build = work.builds[build_number]
        panel = layout.panels[panel_number]
        out = work.histograms.current[thread]
        if build.built == NO_NODE:
            return 0
        if work.is_combined:
            first_word = (build_number * work.n_bins + panel.start) * width
            copy(skip(work.histograms.combined, first_word), out, panel.size * width)
            return 0

        added = out
        if panel.n_bundles:
            clear(out, panel.size * width)
            added = work.histograms.bundled[thread]
        clear(added, panel.partial_size * width)
        n_adds = 0
        if build.partial == NOT_SWEPT:
            first = work.gather_offsets[0][build_number]
            end = work.gather_offsets[len(work.gather_offsets) - 1][build_number]
            node = NodeRows(0, skip(first_of(work.gathered_rows, end), first), work.quantised)
            n_adds = add(bins, work, panel_number, node, on_stack(int64, PREFETCH_WORDS), added)
        else:
            merge_partials(work, build.partial, panel_number, added)
        if panel.n_bundles:
            take_apart(layout, panel, added, out)
        if panel.row_starts:
            fill_defaults(bins, layout, panel, out)
        return n_adds

    return inline(build_panel)


@functools.cache
def collect(width: int) -> Kernel:
    """The kernel that readies histograms to be combined over distributed rows."""
    build = build_panel(width)

    def collect(bins: Bins, work: Workspace, task: int, thread: int) -> int:
        """Build one panel of one build from the local rows, into `histograms.combined`. Return the number of adds."""
        panel_number, build_number = task // work.n_builds, task % work.n_builds
        panel = work.layout.panels[panel_number]
        n_adds = build(bins, work, build_number, panel_number, thread)
        out = skip(work.histograms.combined, (build_number * work.n_bins + panel.start) * width)
        copy(work.histograms.current[thread], out, panel.size * width)
        return n_adds

    return Kernel(collect)


@inline
def kept_sums(histograms: Histograms, slot: int, group: Any, width: int) -> Longs:
    """The words of a column group's running sums in a slot."""
    return skip(histograms.kept[slot], group.start * width)


@inline
def add_up_codes(histogram: Array, size: int, out: RunningSums, subtracts: bool, derived: RunningSums) -> None:
    """Write the running sums of a column group's `size` bins, and perhaps take them off `derived`. `out` may be it."""
    running = like(load(histogram, 0, SUMS_PER_CODE), 0)
    for at in range(0, 2 * size, SUMS_PER_CODE):
        running += load(histogram, at, SUMS_PER_CODE)
        hessians, gradients = evens(running), odds(running)
        store(out, at, hessians)
        store(out, at + LANES, gradients)
        if subtracts:
            store(derived, at, load(derived, at, LANES) - hessians)
            store(derived, at + LANES, load(derived, at + LANES, LANES) - gradients)


@functools.cache
def running_sums(width: int) -> Callable[..., tuple[RunningSums, RunningSums]]:
    """The function that follows `build_panel`, for each of the panel's column groups."""
    integer = sum_type(width)

    def running_sums(tree: Tree, work: Workspace, build_number: int, group: Any, thread: int, subtracts: bool) -> Any:
        """The running sums of the built node, and those of the derived one.

        The derived node has its parent's slot. With `subtracts`, the built node's sums are taken off those there.
        The built node's go to its own slot, or if it has none take the place of its histogram.
        """
        histograms = work.histograms
        build = work.builds[build_number]
        first_bin = group.start - work.layout.panels[group.panel].start
        histogram = as_span(skip(histograms.current[thread], first_bin * width), integer)
        built = derived = histogram
        if build.derived != NO_NODE:
            derived = as_span(kept_sums(histograms, tree.nodes[build.derived].slot, group, width), integer)
        if build.built == NO_NODE:
            return built, derived
        if tree.nodes[build.built].slot != NO_SLOT:
            built = as_span(kept_sums(histograms, tree.nodes[build.built].slot, group, width), integer)
        add_up_codes(histogram, group.size, built, subtracts and build.derived != NO_NODE, derived)
        return built, derived

    return inline(running_sums)
