"""Find each node's best split in each panel, for depthwise and leafwise trees.

A task finishes one panel of one build's histograms, and scans each of its column groups: it goes up the codes once, and
keeps the best split so far of each of the eight columns in a vector. The grower then takes the best over the panels.
`symmetric_search.py` does the same for a whole depth of a symmetric tree.
"""

import functools
from collections.abc import Callable
from typing import Any

from numba import int32

from fastgb.kernels.bins import LANES, Bins
from fastgb.kernels.gains import Terms, gain_functions, gain_of, in_all_lanes
from fastgb.kernels.histograms import SUMS_PER_CODE, RunningSums, build_panel, running_sums, sum_type
from fastgb.kernels.level_sets import level_sorter, may_split_on_set, sum_in_order, write_set
from fastgb.kernels.tree import NO_NODE, ON_SET, Tree, left_codes, may_split_on
from fastgb.kernels.workspace import Variant, Workspace
from fastgb.runtime.compiler import Kernel, inline
from fastgb.runtime.hashing import scramble_one
from fastgb.runtime.spans import as_span, skip
from fastgb.runtime.vectors import Vector, count_ones, full, load, maximum, to_bits, where

MISSING_LEFT = 0  # as a split's `low`: missing values have the code 0, and the codes from `low` to `high` go left
MISSING_RIGHT = 1


@inline
def scanned_node(work: Workspace, position: int) -> int:
    """The node at a position of `candidates`: 2 * build for the left one, and one more for the right. Or NO_NODE."""
    build = work.builds[position >> 1]
    return max(build.built, build.derived) if position & 1 else min(build.built, build.derived)


@inline
def can_split(node: Any, tree: Tree, work: Workspace) -> bool:
    """Whether a node is large and shallow enough to be worth scanning."""
    return node.count >= 2 * work.scales.min_count and node.depth < tree.max_depth


@inline
def beats(gain: float, rank: int, best: Any) -> bool:
    """Whether a split is better than the candidate `best`."""
    return gain > best.gain or (gain == best.gain > 0 and rank > best.rank)


@inline
def take_best_lane(
    gains: Vector, splits: Vector, bins: Bins, tree: Tree, work: Workspace, node: int, group: int, key: int, out: Any
) -> bool:
    """Put a column group's best split in the candidate `out` if it beats that, and say whether it did.

    Each lane of `gains` and `splits` has its column's best split, the latter as 2 * high + low.
    Integer sums often tie exactly, and always taking the first column would overfit to it. So a hash ranks them.
    """
    is_one_hot = work.layout.groups[group].is_one_hot
    contenders = to_bits((gains > 0) & (gains >= out.gain)) & work.layout.groups[group].drawn
    has_won = False
    while contenders:
        lowest_bit = contenders & -contenders
        contenders -= lowest_bit
        lane = count_ones(lowest_bit - 1)
        column = work.layout.columns[group * LANES + lane]
        rank = scramble_one(bins.features[column], key)
        if beats(gains[lane], rank, out) and may_split_on(tree, node, column):
            out.gain = gains[lane]
            out.rank = rank
            out.place = group * LANES + lane
            out.high = splits[lane] >> 1
            out.low = out.high if is_one_hot else splits[lane] & 1
            has_won = True
    return has_won


@inline
def _is_empty(column_sums: RunningSums, code: int) -> bool:
    at = code * SUMS_PER_CODE
    before = at - SUMS_PER_CODE
    return column_sums[at] == column_sums[before] and column_sums[at + LANES] == column_sums[before + LANES]


@inline
def _settle_open_choices(column_sums: RunningSums, n_codes: int, split: Any) -> None:
    """Decide what the node's rows leave open. Cut in the middle of empty bins; send missing values the heavier way."""
    last_empty = split.high
    while last_empty < n_codes - 1 and _is_empty(column_sums, last_empty + 1):
        last_empty += 1
    if not column_sums[0] and not column_sums[LANES]:  # the node has no missing values
        left = column_sums[last_empty * SUMS_PER_CODE]
        right = column_sums[(n_codes - 1) * SUMS_PER_CODE] - left
        split.low = MISSING_RIGHT if left < right else MISSING_LEFT
    if last_empty == n_codes - 1:  # only missing values go right
        split.high = last_empty
    else:
        split.high = (split.high + last_empty) >> 1


@inline
def leans_left(sums: RunningSums, group_size: int, lane: int, split: Any) -> bool:
    """Whether a split sends more than half of the hessian left."""
    left = sums[split.high * SUMS_PER_CODE + lane]
    if split.low > 0:
        left -= sums[(split.low - 1) * SUMS_PER_CODE + lane]
    total = sums[2 * group_size - SUMS_PER_CODE + lane]
    return left > total - left


@functools.cache
def scan_functions(variant: Variant) -> tuple[Callable[..., tuple[Vector, Vector]], Callable[..., None]]:
    """`scan_lanes` and `finish_split` under these options."""
    _, worth, middle = gain_functions(variant)

    @inline
    def scan_lanes(sums: RunningSums, size: int, is_one_hot: int, terms: Terms) -> tuple[Vector, Vector]:
        """Try every split of a column group. Return each lane's best gain, and that split as 2 * high + low."""
        best_worth = terms.least_worth
        best_split = full(0, int32, LANES)  # 0 for none

        has_missing = to_bits(load(sums, 0, SUMS_PER_CODE) != 0) != 0
        if is_one_hot or has_missing:  # one code goes left, or the codes up to one without the missing values
            for code in range(1, size // LANES):
                here = worth(sums, code, code if is_one_hot else MISSING_RIGHT, terms)
                best_split = where(here > best_worth, 2 * code + MISSING_RIGHT, best_split)
                best_worth = maximum(here, best_worth)
        if not is_one_hot:  # the codes up to one go left, with the missing values
            split = full(MISSING_LEFT, int32, LANES)
            for code in range(1, size // LANES):
                here = worth(sums, code, MISSING_LEFT, terms)
                split += 2
                best_split = where(here > best_worth, split, best_split)
                best_worth = maximum(here, best_worth)
        return gain_of(best_worth, terms), best_split

    @inline
    def finish_split(bins: Bins, column: int, sums: RunningSums, size: int, lane: int, terms: Terms, out: Any) -> None:
        """Complete the candidate or node `out`, which has got a lane's best split."""
        out.middle = middle(sums, out.high, out.low, terms)[lane]
        if not bins.is_one_hot[column]:
            _settle_open_choices(skip(sums, lane), min(bins.n_codes[column], size // LANES), out)
        out.leans_left = leans_left(sums, size, lane, out)

    return scan_lanes, finish_split


@functools.cache
def scan_nodes(variant: Variant) -> Kernel:
    """The kernel that finds splits under these options."""
    build = build_panel(variant.width)
    sums_of = running_sums(variant.width)
    node_terms = gain_functions(variant)[0]
    scan_lanes, finish_split = scan_functions(variant)
    sort_levels = level_sorter(variant.width)
    integer = sum_type(variant.width)
    has_sets = variant.has_sets

    @inline
    def scan_group(bins: Bins, tree: Tree, work: Workspace, position: int, group: int, sums: Any, thread: int) -> None:
        """Try every split of a node on a column group, and make the best its panel's candidate if it beats that."""
        node = scanned_node(work, position)
        size = work.layout.groups[group].size
        candidates = work.candidates[work.layout.groups[group].panel]
        out = candidates[position]
        n_rows = tree.nodes[node].count
        key = work.scales.key + n_rows
        terms = node_terms(work.scales, in_all_lanes(work, tree.nodes[node], group), sums, size)
        gains, splits = scan_lanes(sums, size, work.layout.groups[group].is_one_hot, terms)
        if take_best_lane(gains, splits, bins, tree, work, node, group, key, out):
            finish_split(bins, work.layout.columns[out.place], sums, size, out.place & 7, terms, out)
        if not has_sets:
            return
        is_allowed = may_split_on_set(work, group, n_rows)
        if to_bits(is_allowed):
            order = work.level_orders[thread]
            ordered = as_span(work.ordered_sums[thread], integer)
            sort_levels(sums, size, n_rows, terms, order)
            sum_in_order(work.layout.groups[group], sums, order, ordered)
            gains, splits = scan_lanes(ordered, size, False, terms)
            if take_best_lane(where(is_allowed, gains, 0), splits, bins, tree, work, node, group, key, out):
                out.low = ON_SET
                finish_split(bins, work.layout.columns[out.place], ordered, size, out.place & 7, terms, out)
                write_set(order, size, out.place & 7, out.high, left_codes(candidates, position))

    def scan_nodes(bins: Bins, tree: Tree, work: Workspace, task: int, thread: int) -> int:
        """Set the two `work.candidates` of one panel and one build. Return the number of bins scanned."""
        panel_number, build_number = task // work.n_builds, task % work.n_builds
        panel = work.layout.panels[panel_number]
        candidates = work.candidates[panel_number]
        candidates[2 * build_number].gain = candidates[2 * build_number + 1].gain = 0.0
        if panel.is_idle:
            return 0
        build(bins, work, build_number, panel_number, thread)
        n_bins = 0
        for group in range(panel.first_group, panel.end_group):
            built, derived = sums_of(tree, work, build_number, work.layout.groups[group], thread, True)
            for position in range(2 * build_number, 2 * build_number + 2):
                node = scanned_node(work, position)
                if node != NO_NODE and can_split(tree.nodes[node], tree, work):
                    sums = derived if node == work.builds[build_number].derived else built
                    scan_group(bins, tree, work, position, group, sums, thread)
                    n_bins += work.layout.groups[group].size
        return n_bins

    return Kernel(scan_nodes)
