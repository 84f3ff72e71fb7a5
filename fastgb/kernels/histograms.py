"""Finish a node's histogram, one panel at a time, and turn it into the running sums that the search for splits reads.

The task that scans a panel of a node calls `build_panel` first, so the histogram is still in the first-level cache. A
small node's is added up from its gathered rows, and a large one's merged from what the sweep left.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba import int32, int64

from fastgb.kernels.accumulation import add_columns, add_entries, fill_default_bins, unbundle
from fastgb.kernels.bins import LANES, Bins, RowNumbers
from fastgb.kernels.prefetching import PREFETCH_WORDS, PrefetchState
from fastgb.kernels.tree import NO_NODE, NO_SLOT, Tree
from fastgb.kernels.workspace import NOT_SWEPT, WIDE, Histograms, Workspace
from fastgb.runtime.compiler import Kernel, inline
from fastgb.runtime.spans import as_span, clear, copy, first_of, on_stack, skip
from fastgb.runtime.structs import Array, Longs
from fastgb.runtime.vectors import evens, full, load, odds, store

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
        return layout.bundle_addresses[number], panel.n_bundles
    n_columns = 0 if panel.row_starts else layout.groups[panel.first_group].n_columns
    return skip(layout.addresses, panel.first_group * LANES), n_columns


@functools.cache
def add_to_panel(width: int) -> Callable[..., int]:
    """The function that adds rows to a panel of any kind, and returns the number of adds."""
    add_dense = add_columns(width)
    add_sparse = add_entries(width)

    def add_to_panel(
        bins: Bins, work: Workspace, panel: int, rows: RowNumbers, quantised: Longs, ahead: PrefetchState, out: Longs
    ) -> int:
        if work.layout.panels[panel].row_starts:
            return add_sparse(bins, work.layout, work.layout.panels[panel], rows, quantised, out)
        addresses, n_columns = columns_of_panel(work, panel)
        add_dense(bins, addresses, n_columns, rows, quantised, ahead, out)
        return n_columns * len(rows)

    return inline(add_to_panel)


@functools.cache
def build_panel(width: int) -> Callable[..., int]:
    """The function that finishes one panel of one build."""
    add = add_to_panel(width)
    add_dense = add_columns(width)
    take_apart = unbundle(width)
    fill_defaults = fill_default_bins(width)
    words_per_code = LANES * width

    @inline
    def merge_partials(work: Workspace, partial: int, panel_number: int, out: Longs) -> None:
        histograms = work.histograms
        panel = work.layout.panels[panel_number]
        for thread in range(len(histograms.partials)):
            if histograms.cleared_in[thread][panel_number] == work.expansion:
                own = skip(histograms.partials[thread][partial], panel.partial_start * width)
                for word in range(0, panel.partial_size * width, words_per_code):
                    store(out, word, load(out, word, words_per_code) + load(own, word, words_per_code))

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

        clear(out, panel.size * width)
        first = work.gather_offsets[0][build_number]
        end = work.gather_offsets[len(work.gather_offsets) - 1][build_number]
        rows = skip(first_of(work.gathered_rows, end), first)
        quantised = skip(work.gathered_quantised, first * width)
        no_prefetching = on_stack(int64, PREFETCH_WORDS)
        n_adds = 0
        if panel.n_bundles and build.partial == NOT_SWEPT and len(rows) < panel.least_rows_to_bundle:
            for group_number in range(panel.first_group, panel.end_group):
                group = layout.groups[group_number]
                addresses = skip(layout.addresses, group_number * LANES)
                own = skip(out, (group.start - panel.start) * width)
                add_dense(bins, addresses, group.n_columns, rows, quantised, no_prefetching, own)
                n_adds += group.n_columns * len(rows)
            return n_adds

        added = out
        if panel.n_bundles:
            added = work.histograms.bundled[thread]
            clear(added, panel.partial_size * width)
        if build.partial == NOT_SWEPT:
            n_adds = add(bins, work, panel_number, rows, quantised, no_prefetching, added)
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
        subtracts = subtracts and build.derived != NO_NODE
        running = full(0, integer, SUMS_PER_CODE)
        for at in range(0, 2 * group.size, SUMS_PER_CODE):
            running += load(histogram, at, SUMS_PER_CODE)
            hessians, gradients = evens(running), odds(running)
            store(built, at, hessians)
            store(built, at + LANES, gradients)
            if subtracts:
                store(derived, at, load(derived, at, LANES) - hessians)
                store(derived, at + LANES, load(derived, at + LANES, LANES) - gradients)
        return built, derived

    return inline(running_sums)
