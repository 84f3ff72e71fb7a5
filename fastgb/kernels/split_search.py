"""Finish a step's histograms, and find each group's best split: for each node, or for a whole level."""

import functools
from typing import Any

from numba import float32, int32, uint32

from fastgb.kernels.bins import LANES, Bins
from fastgb.kernels.gains import Terms, gain_functions
from fastgb.kernels.histograms import ROW, Sums, add_up, running_sums
from fastgb.kernels.tree import Tree, may_follow
from fastgb.kernels.workspace import NOBODY, Step, Variant
from fastgb.runtime.compiler import Kernel, inline, kernel
from fastgb.runtime.hashing import scramble
from fastgb.runtime.spans import clear, skip
from fastgb.runtime.structs import Floats
from fastgb.runtime.vectors import Vector, count_ones, full, load, maximum, store, to_bits, where


@inline
def beats(gain: float, rank: int, best: Any) -> bool:
    return gain > best.gain or (gain == best.gain > 0 and rank > best.rank)


@inline
def best_lane(
    gains: Vector, found: Vector, bins: Bins, tree: Tree, step: Step, node: int, group: int, key: int, out: Any
) -> bool:
    """Whether a lane beats the candidate in `out`. `found` holds 2 * high + low.

    Integer sums often tie exactly, and always taking the first column would overfit to it. So a hash ranks them.
    """
    own = step.lanes.groups[group]
    is_better, contenders = False, to_bits((gains > 0) & (gains >= out.gain)) & own.mask
    while contenders:
        lane = count_ones((contenders & -contenders) - 1)
        column, contenders = step.lanes.columns[group * LANES + lane], contenders & contenders - 1
        rank = scramble(full(bins.features[column], uint32, 1), key)[0]
        if beats(gains[lane], rank, out) and may_follow(tree, node, column):
            out.gain, out.rank, out.lane, out.high = gains[lane], rank, group * LANES + lane, found[lane] >> 1
            out.low, is_better = out.high if own.is_one_hot else found[lane] & 1, True
    return is_better


@inline
def can_split(node: Any, tree: Tree, step: Step) -> bool:
    return node.count >= 2 * step.scales.least_count and node.depth < tree.max_depth


@inline
def _is_empty(column: Sums, code: int) -> bool:
    at = code * ROW
    return column[at] == column[at - ROW] and column[at + LANES] == column[at + LANES - ROW]


@inline
def _settle(sums: Sums, n_codes: int, split: Any) -> None:
    """Decide what the node's rows leave open: where in an empty stretch to cut, and where missing values go."""
    column, last = skip(sums, split.lane & 7), split.high
    while last < n_codes - 1 and _is_empty(column, last + 1):
        last += 1
    if not column[0] and not column[LANES]:
        split.low = column[last * ROW] < column[(n_codes - 1) * ROW] - column[last * ROW]
    split.high = last if last == n_codes - 1 else (split.high + last) >> 1


@inline
def leans_left(sums: Sums, size: int, lane: int, split: Any) -> bool:
    left = sums[split.high * ROW + lane] - (sums[(split.low - 1) * ROW + lane] if split.low else 0)
    return left > sums[2 * size - ROW + lane] - left


@inline
def _has_missing(sums: Sums) -> bool:
    return to_bits(load(sums, 0, ROW) != 0) != 0


@functools.cache
def scan_nodes(variant: Variant) -> Kernel:
    node_sums, (node_terms, worth, middle) = running_sums(variant.width), gain_functions(variant)
    build = add_up(variant.width)

    @inline
    def scan_node(bins: Bins, tree: Tree, step: Step, index: int, group: int, sums: Sums, out: Any) -> None:
        size, node = step.lanes.groups[group].size, tree.nodes[index]
        terms = node_terms(step, node, group, sums)
        best, found = terms.threshold, full(0, int32, LANES)
        is_one_hot = step.lanes.groups[group].is_one_hot
        if is_one_hot or _has_missing(sums):
            for code in range(1, size // LANES):
                here = worth(sums, code, code if is_one_hot else 1, terms)
                best, found = maximum(here, best), where(here > best, 2 * code + 1, found)
        split = full(0, int32, LANES)
        for code in range(1, 0 if is_one_hot else size // LANES):
            here, split = worth(sums, code, 0, terms), split + 2
            best, found = maximum(here, best), where(here > best, split, found)
        gains = where(found > 0, (best - terms.penalty) * terms.share, 0)
        if best_lane(gains, found, bins, tree, step, index, group, step.scales.key + node.count, out):
            out.middle = middle(sums, out.high, out.low, terms)[out.lane & 7]
            if not is_one_hot:
                _settle(sums, bins.n_codes[step.lanes.columns[out.lane]], out)
            out.leans_left = leans_left(sums, size, out.lane & 7, out)

    def scan_nodes(bins: Bins, tree: Tree, step: Step, task: int, thread: int) -> int:
        number, job, n_bins = task // step.n_jobs, task % step.n_jobs, 0
        candidates, order, unit = step.candidates[number], step.jobs[job], step.lanes.units[number]
        candidates[2 * job].gain = candidates[2 * job + 1].gain = 0.0
        if unit.is_idle:
            return 0
        build(bins, step, job, number, thread)
        for group in range(unit.first, unit.end):
            both = node_sums(tree, step, job, step.lanes.groups[group], thread, True)
            for position in range(2 * job, 2 * job + 2):
                node = scanned_node(step, position)
                side = 1 if node == order.derived else 0
                if node != NOBODY and can_split(tree.nodes[node], tree, step):
                    scan_node(bins, tree, step, node, group, both[side], candidates[position])
                    n_bins += step.lanes.groups[group].size
        return n_bins

    return Kernel(scan_nodes)


@inline
def scanned_node(step: Step, position: int) -> int:
    """A step has two positions for each job, the left child's first. Either may hold NOBODY."""
    job = step.jobs[position >> 1]
    return max(job.built, job.derived) if position & 1 else min(job.built, job.derived)


@functools.cache
def scan_level(variant: Variant) -> Kernel:
    node_sums, (node_terms, worth, _) = running_sums(variant.width), gain_functions(variant)
    build = add_up(variant.width)

    @inline
    def add_gains(terms: Terms, size: int, sums: Sums, low: int, is_one_hot: int, out: Floats) -> None:
        for code in range(1, size // LANES):
            here = worth(sums, code, code if is_one_hot else low, terms)
            gains = where(here > terms.threshold, (here - terms.penalty) * terms.share, 0)
            store(out, code * LANES, load(out, code * LANES, LANES) + gains)

    def scan_level(bins: Bins, tree: Tree, step: Step, task: int, thread: int) -> int:
        """Gains are reals, so they are summed in chunks and in an order that depend on the tree alone."""
        number, chunk, n_bins = task // step.n_chunks, task % step.n_chunks, 0
        gains, unit = step.level_gains[chunk], step.lanes.units[number]
        for low in range(2 if unit.end > unit.first + 1 else 1 + _last_low(step.lanes.groups[unit.first])):
            clear(skip(gains[low], unit.start), unit.size)
        for job in range(0 if unit.is_idle else step.n_jobs):
            if step.jobs[job].chunk != chunk:
                continue
            build(bins, step, job, number, thread)
            for index in range(unit.first, unit.end):
                group = step.lanes.groups[index]
                both = node_sums(tree, step, job, group, thread, True)
                for position in range(2 * job, 2 * job + 2):
                    node = scanned_node(step, position)
                    side = 1 if node == step.jobs[job].derived else 0
                    if node != NOBODY and can_split(tree.nodes[node], tree, step):
                        terms, n_bins = node_terms(step, tree.nodes[node], index, both[side]), n_bins + group.size
                        if not group.is_one_hot:
                            add_gains(terms, group.size, both[side], 0, 0, skip(gains[0], group.start))
                        if _last_low(group):
                            add_gains(terms, group.size, both[side], 1, group.is_one_hot, skip(gains[1], group.start))
        return n_bins

    return Kernel(scan_level)


@inline
def _last_low(group: Any) -> int:
    """Sending missing values right needs trying only if there are any."""
    return group.is_one_hot | group.has_missing


@kernel
def best_of_level(bins: Bins, tree: Tree, step: Step, number: int) -> None:
    unit, out = step.lanes.units[number], step.candidates[number][0]
    out.gain = 0.0
    for index in range(unit.first, 0 if unit.is_idle else unit.end):
        best, found, group = full(0, float32, LANES), full(0, int32, LANES), step.lanes.groups[index]
        for low in range(_last_low(group), -1, -1):
            for code in range(1, group.size // LANES):
                here = full(0, float32, LANES)
                for chunk in range(step.n_chunks):
                    here += load(step.level_gains[chunk][low], group.start + code * LANES, LANES)
                best, found = maximum(here, best), where(here > best, 2 * code + low, found)
        best_lane(best, found, bins, tree, step, 0, index, step.scales.key + tree.level, out)
