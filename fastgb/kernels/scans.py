"""Finish a step's histograms, and find each group's best split: for each node, or for a whole level."""

import functools
from typing import Any

from numba import float32, int32, uint32

from fastgb.kernels.gains import Terms, gain_functions
from fastgb.kernels.histograms import ROW, Sums, add_up, is_idle, n_cells, running_sums
from fastgb.kernels.layout import LANES, Bins
from fastgb.kernels.nodes import Tree, may_follow
from fastgb.kernels.step import NOBODY, Step, Variant
from fastgb.runtime.compiler import Kernel, inline, kernel
from fastgb.runtime.hashing import scramble
from fastgb.runtime.spans import clear, skip
from fastgb.runtime.structs import Floats
from fastgb.runtime.vectors import Vector, astype, full, load, maximum, store, to_bits, where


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
    is_better, contenders = False, to_bits((gains > 0) & (gains >= out.gain)) & step.histograms.lanes[group]
    if contenders:
        ranks = scramble(astype(load(bins.features, group * LANES, LANES), uint32), key)
        for lane in range(LANES):
            column = group * LANES + lane
            if contenders >> lane & 1 and beats(gains[lane], ranks[lane], out) and may_follow(tree, node, column):
                out.gain, out.rank, out.column, out.high, is_better = (
                    gains[lane],
                    ranks[lane],
                    column,
                    found[lane] >> 1,
                    True,
                )
                out.low = out.high if bins.is_one_hot[group] else found[lane] & 1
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
    column, last = skip(sums, split.column & 7), split.high
    while last < n_codes - 1 and _is_empty(column, last + 1):
        last += 1
    if not column[0] and not column[LANES]:
        split.low = column[last * ROW] < column[(n_codes - 1) * ROW] - column[last * ROW]
    split.high = last if last == n_codes - 1 else (split.high + last) >> 1


@inline
def _has_missing(sums: Sums) -> bool:
    return to_bits(load(sums, 0, ROW) != 0) != 0


@functools.cache
def scan_nodes(variant: Variant) -> Kernel:
    node_sums, (node_terms, worth, middle) = running_sums(variant.width), gain_functions(variant)
    build = add_up(variant.width)

    @inline
    def scan_node(bins: Bins, tree: Tree, step: Step, index: int, group: int, sums: Sums, out: Any) -> None:
        size, node = n_cells(step.histograms, group), tree.nodes[index]
        terms = node_terms(tree, step, node, group, sums)
        best, found = terms.threshold, full(0, int32, LANES)
        is_one_hot = bins.is_one_hot[group]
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
            out.middle = middle(sums, out.high, out.low, terms)[out.column & 7]
            if not is_one_hot:
                _settle(sums, bins.n_codes[out.column], out)

    def scan_nodes(bins: Bins, tree: Tree, step: Step, task: int, thread: int) -> None:
        unit, job = task // step.n_jobs, task % step.n_jobs
        candidates, order = step.candidates[unit], step.jobs[job]
        candidates[2 * job].gain = candidates[2 * job + 1].gain = 0.0
        if is_idle(bins, step.histograms, unit):
            return
        build(bins, step, job, unit, thread)
        for group in range(bins.units[unit], bins.units[unit + 1]):
            both = node_sums(bins, tree, step, job, group, thread, True)
            for side in range(2):
                node = order.derived if side else order.built
                if node != NOBODY and can_split(tree.nodes[node], tree, step):
                    scan_node(bins, tree, step, node, group, both[side], candidates[2 * job + side])

    return Kernel(scan_nodes)


@inline
def n_chunks(step: Step) -> int:
    """Gains are reals, so they are summed in chunks that do not depend on the threads."""
    return min(len(step.level_gains), step.n_jobs)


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

    def scan_level(bins: Bins, tree: Tree, step: Step, task: int, thread: int) -> None:
        unit, chunk = task // n_chunks(step), task % n_chunks(step)
        if is_idle(bins, step.histograms, unit):
            return
        gains = step.level_gains[chunk]
        for job in range(chunk, step.n_jobs, n_chunks(step)):
            build(bins, step, job, unit, thread)
            for group in range(bins.units[unit], bins.units[unit + 1]):
                start, size = step.histograms.starts[group], n_cells(step.histograms, group)
                last_low, is_one_hot = _last_low(bins, group), bins.is_one_hot[group]
                for low in range(last_low + 1 if job == chunk else 0):
                    clear(skip(gains[low], start), size)
                both = node_sums(bins, tree, step, job, group, thread, True)
                for side in range(2):
                    node = step.jobs[job].derived if side else step.jobs[job].built
                    if node != NOBODY and can_split(tree.nodes[node], tree, step):
                        terms = node_terms(tree, step, tree.nodes[node], group, both[side])
                        if not is_one_hot:
                            add_gains(terms, size, both[side], 0, 0, skip(gains[0], start))
                        if last_low:
                            add_gains(terms, size, both[side], 1, is_one_hot, skip(gains[1], start))

    return Kernel(scan_level)


@inline
def _last_low(bins: Bins, group: int) -> int:
    """Sending missing values right needs trying only if there are any."""
    return 1 if bins.is_one_hot[group] or to_bits(load(bins.has_missing, group * LANES, LANES) != 0) else 0


@kernel
def best_of_level(bins: Bins, tree: Tree, step: Step, unit: int) -> None:
    step.candidates[unit][0].gain = 0.0
    for group in range(bins.units[unit], 0 if is_idle(bins, step.histograms, unit) else bins.units[unit + 1]):
        best, found = full(0, float32, LANES), full(0, int32, LANES)
        for low in range(_last_low(bins, group), -1, -1):
            for code in range(1, n_cells(step.histograms, group) // LANES):
                here = full(0, float32, LANES)
                for chunk in range(n_chunks(step)):
                    here += load(step.level_gains[chunk][low], step.histograms.starts[group] + code * LANES, LANES)
                best, found = maximum(here, best), where(here > best, 2 * code + low, found)
        best_lane(best, found, bins, tree, step, 0, group, step.scales.key + tree.level, step.candidates[unit][0])
