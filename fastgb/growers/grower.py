"""Grow one tree at a time. The three orders of growth differ only in the kernel that chooses splits."""

from typing import NamedTuple

import numpy as np

from fastgb.growers.depthwise import choose_depthwise
from fastgb.growers.leafwise import choose_leafwise
from fastgb.growers.ordered import Ordering, ordered_update
from fastgb.growers.planning import list_leaves, plan, plant
from fastgb.growers.rows import Rows, TrainingRows
from fastgb.growers.scaling import MAX_FAINT_SHARE, Scaler, read_bounds
from fastgb.growers.symmetric import choose_symmetric
from fastgb.growers.workspace import leaf_sums, make_step
from fastgb.kernels.histograms import sweep
from fastgb.kernels.leaves import LeafSums, set_values
from fastgb.kernels.rounding import gather
from fastgb.kernels.scans import best_of_level, scan_level, scan_nodes
from fastgb.kernels.step import Scales, Step, Variant
from fastgb.params import Params
from fastgb.runtime.program import Program, Repeat, Stage
from fastgb.runtime.structs import Array, aligned


class _Programs(NamedTuple):
    step: Step
    start: Program
    finish: Program


class Grower:
    def __init__(self, params: Params, rows: TrainingRows, followers: list[Rows], ordering: Ordering | None) -> None:
        self.valued, self._ordering = ordering.valued if ordering else rows, ordering
        self.policy, self.rows = params.grow_policy, rows
        self.tree = tree = rows.tree
        self.scaler, self.scales = Scaler(params, rows), Scales()
        self.sums = LeafSums(
            sums=leaf_sums(tree, rows.team.n_threads),
            lean=aligned(tree.max_depth * tree.is_symmetric, np.float64),
            own_steps=aligned(tree.max_leaves * rows.loss.leaves_are_quantiles, np.float64),
            l1=self.scaler.l1,
            l2=self.scaler.l2,
            max_step=rows.loss.max_step,
            step_unit=self.scaler.step_unit,
            learning_rate=params.learning_rate,
        )
        self._followers = followers
        self._following = [follower.follow() for follower in followers]
        self._lanes = aligned(len(rows.bins.groups), np.uint8)
        self._programs: dict[int, _Programs] = {}
        self.usable = (rows.most_codes > 2) | (rows.bins.has_missing != 0)
        self.allow_columns(self.usable)

    def select(self, output: int) -> None:
        self.tree.output = output
        for rows in (self.rows, self.valued, *self._followers):
            rows.select(output)

    def allow_columns(self, is_allowed: Array) -> None:
        self._lanes[:] = np.packbits(is_allowed, bitorder="little")

    def _choosing(self, step: Step, width: int) -> list[Stage]:
        bins, tree, variant = (
            self.rows.bins,
            self.tree,
            Variant(width, self.scaler.l1 > 0, len(self.tree.signs) > 0),
        )
        if self.policy == "symmetric":
            return [
                Stage((step, "n_scans"), (scan_level(variant), bins, tree, step)),
                Stage(len(bins.bands), (best_of_level, bins, tree, step)),
                Stage(1, (choose_symmetric(variant), bins, tree, step)),
            ]
        choose = choose_leafwise if self.policy == "leafwise" else choose_depthwise
        return [Stage((step, "n_scans"), (scan_nodes(variant), bins, tree, step)), Stage(1, (choose, tree, step))]

    def _compose(self, width: int) -> _Programs:
        tree, rows, valued = self.tree, self.rows, self.valued
        step = make_step(tree, rows, self.scales, self._lanes, width)
        gathering = [
            Stage(1, (plan, tree, rows.drawn, step)),
            rows.each_block((gather(width), rows.gradients, tree, rows.drawn, step)),
        ]
        choosing = [
            Stage((step, "n_sweeps"), (sweep(width), rows.bins, step)),
            *self._choosing(step, width),
        ]
        next_step = [rows.route(), *gathering, *choosing]
        finish = Program(
            *choosing,
            Repeat((tree, "n_opened"), *next_step),
            Stage(1, (list_leaves, tree)),
            valued.sum_leaves(self.sums),
            *(valued.find_quantiles(self.sums) if rows.loss.leaves_are_quantiles else ()),
            Stage(1, (set_values, rows.bins, rows.gradients, tree, self.sums)),
            valued.update(),
            *(ordered_update(rows, self._ordering, self.sums) if self._ordering else ()),
            *self._following,
        )
        return _Programs(step, Program(Stage(1, (plant, tree, step.histograms)), *gathering), finish)

    def grow(self, key: int) -> bytes:
        """Once the rows are measured: grow a tree, add it to all scores, and return its nodes."""
        self.scales.key = key
        hessians, gradients = read_bounds(self.rows)
        fine = read_bounds(self.valued) if self._ordering else (hessians, gradients)
        self.sums.hessian_steps, self.sums.gradient_steps = (bound.fine_steps for bound in fine)
        for width in (2,) if self.scaler.needs_wide else (1, 2):
            self.scaler.set_scales(hessians, gradients, width, self.scales, self.sums)
            if width not in self._programs:
                self._programs[width] = self._compose(width)
            step, start, finish = self._programs[width]
            self.rows.team.run(start)
            if sum(step.faint.tolist()) <= MAX_FAINT_SHARE * hessians.total * self.scales.hessian:
                break
        self.rows.team.run(finish)
        return self.tree.nodes[: self.tree.n_nodes].tobytes()
