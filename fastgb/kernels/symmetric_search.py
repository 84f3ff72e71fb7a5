"""Find the one split that gains most over all nodes of a symmetric tree's present depth.

`scan_depth` adds up every split's gain over the nodes, and `best_of_depth` picks each panel's best. Gains are reals, so
the order of adding matters. The nodes are dealt into a few *subtotals* that depend on the tree alone, not on threads.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba import float32, int32

from fastgb.kernels.bins import LANES, Bins
from fastgb.kernels.gains import Terms, gain_functions, gain_of, in_all_lanes
from fastgb.kernels.histograms import RunningSums, build_panel, running_sums, sum_type
from fastgb.kernels.level_sets import level_sorter, may_split_on_set, sum_in_order
from fastgb.kernels.split_search import MISSING_LEFT, MISSING_RIGHT, can_split, scanned_node, take_best_lane
from fastgb.kernels.tree import NO_NODE, ON_SET, Tree
from fastgb.kernels.workspace import Variant, Workspace
from fastgb.runtime.compiler import Kernel, inline, kernel
from fastgb.runtime.spans import as_span, clear, skip
from fastgb.runtime.structs import Floats
from fastgb.runtime.vectors import Vector, full, load, maximum, store, to_bits, where


@inline
def _may_send_missing_right(group: Any) -> bool:
    """Whether that needs trying. One-hot splits are kept in the same place."""
    return (group.is_one_hot | group.has_missing) != 0


@functools.cache
def gain_adder(variant: Variant) -> Callable[..., None]:
    """`add_gains` under these options."""
    worth = gain_functions(variant)[1]

    def add_gains(terms: Terms, size: int, sums: RunningSums, low: int, is_one_hot: int, out: Floats) -> None:
        """Add the gain of each split of a column group to `out`, [code][lane]."""
        for code in range(1, size // LANES):
            gains = gain_of(worth(sums, code, code if is_one_hot else low, terms), terms)
            store(out, code * LANES, load(out, code * LANES, LANES) + gains)

    return inline(add_gains)


@functools.cache
def scan_depth(variant: Variant) -> Kernel:
    """The kernel that adds up gains under these options."""
    build = build_panel(variant.width)
    sums_of = running_sums(variant.width)
    node_terms = gain_functions(variant)[0]
    add_gains = gain_adder(variant)
    sort_levels = level_sorter(variant.width)
    integer = sum_type(variant.width)
    has_sets = variant.has_sets

    @inline
    def add_node(tree: Tree, work: Workspace, node: int, number: int, sums: Any, subtotal: int, thread: int) -> None:
        """Add a node's gains on a column group to a subtotal."""
        group = work.layout.groups[number]
        missing_left = skip(work.depth_gains[subtotal][MISSING_LEFT], group.start)
        missing_right = skip(work.depth_gains[subtotal][MISSING_RIGHT], group.start)
        terms = node_terms(work.scales, in_all_lanes(work, tree.nodes[node], number), sums, group.size)
        if not group.is_one_hot:
            add_gains(terms, group.size, sums, MISSING_LEFT, 0, missing_left)
        if _may_send_missing_right(group):
            add_gains(terms, group.size, sums, MISSING_RIGHT, group.is_one_hot, missing_right)
        if has_sets and to_bits(may_split_on_set(work, number, tree.nodes[0].count)):
            order = skip(work.level_orders[0], group.start)
            if not node:
                sort_levels(sums, group.size, tree.nodes[0].count, terms, order)
            ordered = as_span(work.ordered_sums[thread], integer)
            sum_in_order(group, sums, order, ordered)
            add_gains(terms, group.size, ordered, ON_SET, 0, missing_left)  # levels have no other use for that place

    def scan_depth(bins: Bins, tree: Tree, work: Workspace, task: int, thread: int) -> int:
        """Set one panel of one subtotal of `work.depth_gains`. Return the number of bins scanned."""
        panel_number, subtotal = task // work.n_subtotals, task % work.n_subtotals
        panel = work.layout.panels[panel_number]
        if panel.is_idle:
            return 0
        missing_left = work.depth_gains[subtotal][MISSING_LEFT]
        missing_right = work.depth_gains[subtotal][MISSING_RIGHT]
        clear(skip(missing_left, panel.start), panel.size)
        if panel.end_group > panel.first_group + 1 or _may_send_missing_right(work.layout.groups[panel.first_group]):
            clear(skip(missing_right, panel.start), panel.size)

        n_bins = 0
        for build_number in range(work.n_builds):
            if work.builds[build_number].subtotal != subtotal:
                continue
            build(bins, work, build_number, panel_number, thread)
            for group_number in range(panel.first_group, panel.end_group):
                group = work.layout.groups[group_number]
                built, derived = sums_of(tree, work, build_number, group, thread, True)
                for position in range(2 * build_number, 2 * build_number + 2):
                    node = scanned_node(work, position)
                    if node == NO_NODE or not can_split(tree.nodes[node], tree, work):
                        continue
                    sums = derived if node == work.builds[build_number].derived else built
                    add_node(tree, work, node, group_number, sums, subtotal, thread)
                    n_bins += group.size
        return n_bins

    return Kernel(scan_depth)


@inline
def _best_in_lanes(work: Workspace, group: Any, first_low: int, last_low: int) -> tuple[Vector, Vector]:
    """Add up a column group's subtotals. Return each lane's best gain, and that split as 2 * high + low."""
    best_gain = full(0, float32, LANES)
    best_split = full(0, int32, LANES)
    for low in range(first_low, last_low - 1, -1):
        for code in range(1, group.size // LANES):
            gain = full(0, float32, LANES)
            for subtotal in range(work.n_subtotals):
                gain += load(work.depth_gains[subtotal][low], group.start + code * LANES, LANES)
            best_split = where(gain > best_gain, 2 * code + low, best_split)
            best_gain = maximum(gain, best_gain)
    return best_gain, best_split


@kernel
def best_of_depth(bins: Bins, tree: Tree, work: Workspace, panel_number: int) -> None:
    """Make a panel's best split its first candidate."""
    panel = work.layout.panels[panel_number]
    out = work.candidates[panel_number][0]
    out.gain = 0.0
    if panel.is_idle:
        return
    key = work.scales.key + tree.depth
    for number in range(panel.first_group, panel.end_group):
        group = work.layout.groups[number]
        first_low = MISSING_RIGHT if _may_send_missing_right(group) else MISSING_LEFT
        gains, splits = _best_in_lanes(work, group, first_low, MISSING_RIGHT if group.is_one_hot else MISSING_LEFT)
        take_best_lane(gains, splits, bins, tree, work, 0, number, key, out)
        is_allowed = may_split_on_set(work, number, tree.nodes[0].count)
        if to_bits(is_allowed):
            gains, splits = _best_in_lanes(work, group, MISSING_LEFT, MISSING_LEFT)
            if take_best_lane(where(is_allowed, gains, 0), splits, bins, tree, work, 0, number, key, out):
                out.low = ON_SET
