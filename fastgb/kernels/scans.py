"""Finish a step's histograms, and find each group's best split: for each node, or for a whole level."""

import functools
from typing import Any

from numba import float32, int32, int64, uint32

from fastgb.kernels.gains import gain_functions
from fastgb.kernels.histograms import n_cells, running_sums, subtract
from fastgb.kernels.layout import LANES, Bins
from fastgb.kernels.nodes import Tree
from fastgb.kernels.step import NOBODY, Step
from fastgb.runtime.compiler import Kernel, inline, kernel
from fastgb.runtime.hashing import scramble
from fastgb.runtime.spans import clear, skip
from fastgb.runtime.structs import Longs
from fastgb.runtime.vectors import Vector, full, load, maximum, store, to_bits, where


@inline
def beats(gain: float, column: int, best: Any, key: int) -> bool:
    """Integer sums often tie exactly. Always taking the first column would overfit to it."""
    if gain != best.gain or gain <= 0:
        return gain > best.gain
    return scramble(full(column, uint32, 1), key)[0] > scramble(full(best.column, uint32, 1), key)[0]


@inline
def best_lane(gains: Vector, found: Vector, step: Step, group: int, key: int, out: Any) -> None:
    """`found` holds 2 * high + low."""
    out.gain = 0.0
    for index in range(step.histograms.n_lanes[group]):
        lane = step.histograms.lanes[group * LANES + index]
        if beats(gains[lane], group * LANES + lane, out, key):
            out.gain, out.column = gains[lane], group * LANES + lane
            out.low, out.high = found[lane] & 1, found[lane] >> 1


@inline
def can_split(node: Any, tree: Tree, step: Step) -> bool:
    return node.count >= 2 * step.scales.least_count and node.depth < tree.max_depth


@inline
def _settle(sums: Longs, width: int, n_codes: int, split: Any) -> None:
    """Decide what the node's rows leave open: where in an empty stretch to cut, and where missing values go."""
    column, stride, last = skip(sums, (split.column & 7) * width), LANES * width, split.high
    while last < n_codes - 1 and column[(last + 1) * stride] == column[last * stride]:
        last += 1
    if not column[0]:
        hessians = 0xFFFFFFFF if width == 1 else -1
        left = column[last * stride] & hessians
        split.low = left < (column[(n_codes - 1) * stride] & hessians) - left
    split.high = last if last == n_codes - 1 else (split.high + last) >> 1


def _node_sums(width: int) -> Any:
    sums_of = running_sums(width)

    def node_sums(bins: Bins, tree: Tree, step: Step, job: int, group: int, thread: int) -> tuple[Longs, Longs]:
        """The running sums of a job's built and derived nodes."""
        histograms, order = step.histograms, step.jobs[job]
        built = derived = histograms.spare[thread]
        if order.built != NOBODY:
            built = sums_of(bins, tree, step, job, group, thread)
        if order.derived != NOBODY:
            derived = skip(histograms.pool[tree.nodes[order.derived].slot], histograms.starts[group] * width)
            if order.built != NOBODY:
                subtract(built, n_cells(histograms, group) * width, derived)
        return built, derived

    return inline(node_sums)


@functools.cache
def scan_nodes(width: int) -> Kernel:
    node_sums, (node_terms, worth), words = _node_sums(width), gain_functions(width), LANES * width

    @inline
    def scan_node(bins: Bins, step: Step, node: Any, group: int, sums: Longs, out: Any) -> None:
        size, has_l1 = n_cells(step.histograms, group) * width, step.scales.l1 > 0
        terms, missing = node_terms(sums, size, node.count, step.scales), load(sums, 0, words)
        best, found = terms.threshold, full(0, int32, LANES)
        for low in range(1, -1 if to_bits(missing != 0) else 0, -1):
            split, excluded = full(low, int32, LANES), missing if low else full(0, int64, words)
            for at in range(words, size, words):
                split += 2
                here = worth(load(sums, at, words) - excluded, terms, has_l1)
                best, found = maximum(here, best), where(here > best, split, found)
        gains = where(found > 0, (best - terms.penalty) * terms.share, 0)
        best_lane(gains, found, step, group, step.scales.key + node.count, out)
        if out.gain > 0:
            _settle(sums, width, bins.n_codes[out.column], out)

    def scan_nodes(bins: Bins, tree: Tree, step: Step, task: int, thread: int) -> None:
        group, job = task // step.n_jobs, task % step.n_jobs
        candidates, order = step.candidates[group], step.jobs[job]
        candidates[2 * job].gain = candidates[2 * job + 1].gain = 0.0
        if step.histograms.n_lanes[group]:
            both = node_sums(bins, tree, step, job, group, thread)
            for side in range(2):
                node = order.derived if side else order.built
                if node != NOBODY and can_split(tree.nodes[node], tree, step):
                    scan_node(bins, step, tree.nodes[node], group, both[side], candidates[2 * job + side])

    return Kernel(scan_nodes)


@inline
def n_chunks(step: Step) -> int:
    """Gains are reals, so they are summed in chunks that do not depend on the threads."""
    return min(len(step.level_gains), step.n_jobs)


@functools.cache
def scan_level(width: int) -> Kernel:
    node_sums, (node_terms, worth), words = _node_sums(width), gain_functions(width), LANES * width

    @inline
    def add_gains(step: Step, node: Any, size: int, sums: Longs, low: int, out: Any) -> None:
        terms, has_l1 = node_terms(sums, size * width, node.count, step.scales), step.scales.l1 > 0
        excluded = load(sums, 0, words) if low else full(0, int64, words)
        for at in range(LANES, size, LANES):
            here = worth(load(sums, at * width, words) - excluded, terms, has_l1)
            store(
                out, at, load(out, at, LANES) + where(here > terms.threshold, (here - terms.penalty) * terms.share, 0)
            )

    def scan_level(bins: Bins, tree: Tree, step: Step, task: int, thread: int) -> None:
        group, chunk = task // n_chunks(step), task % n_chunks(step)
        if not step.histograms.n_lanes[group]:
            return
        start, size, gains = step.histograms.starts[group], n_cells(step.histograms, group), step.level_gains[chunk]
        first_low = _first_low(bins, group)
        for low in range(first_low, 2):
            clear(skip(gains[low], start), size)
        for job in range(chunk, step.n_jobs, n_chunks(step)):
            both = node_sums(bins, tree, step, job, group, thread)
            for side in range(2):
                node = step.jobs[job].derived if side else step.jobs[job].built
                if node != NOBODY and can_split(tree.nodes[node], tree, step):
                    for low in range(first_low, 2):
                        add_gains(step, tree.nodes[node], size, both[side], low, skip(gains[low], start))

    return Kernel(scan_level)


@inline
def _first_low(bins: Bins, group: int) -> int:
    """Sending missing values left needs trying only if there are any."""
    return 0 if to_bits(load(bins.has_missing, group * LANES, LANES) != 0) else 1


@kernel
def best_of_level(bins: Bins, tree: Tree, step: Step, group: int) -> None:
    best, found = full(0, float32, LANES), full(0, int32, LANES)
    if step.histograms.n_lanes[group]:
        for low in range(1, _first_low(bins, group) - 1, -1):
            for code in range(1, n_cells(step.histograms, group) // LANES):
                here = full(0, float32, LANES)
                for chunk in range(n_chunks(step)):
                    here += load(step.level_gains[chunk][low], step.histograms.starts[group] + code * LANES, LANES)
                best, found = maximum(here, best), where(here > best, 2 * code + low, found)
    best_lane(best, found, step, group, step.scales.key + tree.level, step.candidates[group][0])
