"""Grow one tree at a time. The three orders of growth differ only in the kernel that chooses splits."""

from fastgb.growers.allocation import make_scaler, make_step
from fastgb.growers.depthwise import choose_depthwise
from fastgb.growers.leafwise import choose_leafwise
from fastgb.growers.ordered import Ordering, ordered_update
from fastgb.growers.panels import Arrangement
from fastgb.growers.planning import list_leaves, plan, plant
from fastgb.growers.rows import Rows, TrainingRows
from fastgb.growers.scales import DIVERGED, set_scales
from fastgb.growers.symmetric import choose_symmetric
from fastgb.kernels.histogram_layout import arrange
from fastgb.kernels.histograms import collect, sweep
from fastgb.kernels.leaves import set_values
from fastgb.kernels.quantisation import gather
from fastgb.kernels.split_search import best_of_level, scan_level, scan_nodes
from fastgb.kernels.workspace import Step, Variant
from fastgb.params import Params
from fastgb.runtime.program import Call, Part, Pause, Program, Repeat, Stage


class Grower:
    def __init__(self, params: Params, rows: TrainingRows, followers: list[Rows], ordering: Ordering | None) -> None:
        self.valued, self._ordering = ordering.valued if ordering else rows, ordering
        self.policy, self.rows, self.tree, self.followers = params.grow_policy, rows, rows.tree, followers
        self.scaler, self._arrangement = make_scaler(params, rows), Arrangement(rows, params.colsample)
        self.scales, self.lanes = self.scaler.scales, self._arrangement.lanes
        self._following = [follower.follow() for follower in followers]
        self._programs: dict[int, Program] = {}
        self.steps: dict[int, Step] = {}

    def select(self, output: int) -> None:
        self.tree.output = output
        for rows in (self.rows, self.valued, *self.followers) if len(self.rows.features.by_target) > 1 else ():
            rows.select(output)

    def scaling(self) -> list[Part]:
        """Once the rows are measured: the stages that choose the tree's width, steps and columns."""
        rows, lanes = self.rows, self.lanes
        checking = [*rows.check_ruler(), *(self.valued.check_ruler() if self._ordering else ())]
        calls: list[Call] = [(set_scales, rows.gradients, self.valued.gradients, self.tree, self.scaler)]
        is_same = lanes.n_drawn >= len(lanes.usable) and len(rows.features.by_target) == 1
        return [*checking, Stage(1, *calls, *([] if is_same else [(arrange, rows.bins, self.tree, lanes)]))]

    def _pooling(self, step: Step, width: int) -> list[Stage | Pause]:
        all_rows, tree = self.rows.all_rows, self.tree
        if not all_rows.is_distributed:
            return []

        def pool() -> None:
            histograms = step.histograms.pooled[: step.n_jobs * step.n_cells * width]
            all_rows.combine([histograms, tree.nodes["count"][tree.first_new : tree.n_nodes]])
            step.is_pooled = True

        return [Stage((step, "n_parts"), (collect(width), self.rows.bins, step)), Pause(pool)]

    def _choosing(self, step: Step, width: int) -> list[Stage]:
        bins, tree = self.rows.bins, self.tree
        variant = Variant(width, self.scaler.sums.l1 > 0, len(tree.signs) > 0, self.scaler.sums.huber_delta > 0)
        if self.policy == "symmetric":
            return [
                Stage((step, "n_scans"), (scan_level(variant), bins, tree, step)),
                Stage((self.lanes, "n_units"), (best_of_level, bins, tree, step)),
                Stage(1, (choose_symmetric(variant), bins, tree, step)),
            ]
        choose = choose_leafwise if self.policy == "leafwise" else choose_depthwise
        return [Stage((step, "n_scans"), (scan_nodes(variant), bins, tree, step)), Stage(1, (choose, tree, step))]

    def _compose(self, width: int) -> Program:
        tree, rows, valued, sums = self.tree, self.rows, self.valued, self.scaler.sums
        step = self.steps[width] = make_step(rows, self._arrangement, self.scales, width)
        sweeping = []
        if len(step.swept):
            sweeping.append(Stage((step, "n_sweeps"), (sweep(width), rows.bins, rows.gradients, tree, step)))
        splitting: list[Stage | Pause] = [
            Stage(1, (plan, tree, step)),
            Stage((step, "n_gathers"), (gather(width), rows.gradients, tree, step)),
            *sweeping,
            *self._pooling(step, width),
            *self._choosing(step, width),
        ]
        return Program(
            Stage(1, (plant, tree, step.histograms)),
            *splitting,
            Repeat((tree, "n_opened"), rows.route(), *splitting),
            Stage(1, (list_leaves, tree)),
            *valued.sum_leaves(sums),
            *(valued.find_quantiles(sums) if rows.loss.leaves_are_quantiles else ()),
            Stage(1, (set_values, rows.bins, rows.gradients, tree, sums)),
            valued.update(),
            *(ordered_update(rows, self._ordering, sums) if self._ordering else ()),
            *self._following,
        )

    def grow(self, key: int) -> bytes:
        """After `scaling`: grow a tree, add it to all scores, and return its nodes."""
        self.scales.key, width = key, self.scales.width
        if width == DIVERGED:
            raise ValueError("The gradients are no longer finite: the fit diverged. Lower learning_rate.")
        if width not in self._programs:
            self._programs[width] = self._compose(width)
        self.rows.threads.run(self._programs[width])
        return self.tree.nodes[: self.tree.n_nodes].tobytes()
