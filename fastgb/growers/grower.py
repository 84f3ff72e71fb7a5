"""Grow a run's trees, one at a time. `training/run.py` calls it.

Once the `Sampler` has readied the rows, a whole tree is one program, so that Python is not in the way.
`Grower._program` is its outline, and `Grower._expansion_stages` is how a split is found. The three orders of growth
differ only in the kernel that chooses.
"""

from fastgb.growers.allocation import make_workspace
from fastgb.growers.depthwise import choose_depthwise
from fastgb.growers.exchange import combine_histograms, refuse_large_exchange
from fastgb.growers.leafwise import choose_leafwise
from fastgb.growers.ordered import Ordering, ordered_update_stages
from fastgb.growers.panels import Panels
from fastgb.growers.planning import plan
from fastgb.growers.rows import Rows, TrainingRows
from fastgb.growers.scales import DIVERGED, set_scales
from fastgb.growers.settings import make_settings
from fastgb.growers.splitting import finish_tree, start_tree
from fastgb.growers.symmetric import choose_symmetric
from fastgb.kernels.histogram_layout import lay_out
from fastgb.kernels.leaves import set_values
from fastgb.kernels.quantisation import gather
from fastgb.kernels.split_search import scan_nodes
from fastgb.kernels.sweep import sweep
from fastgb.kernels.symmetric_search import best_of_depth, scan_depth
from fastgb.kernels.workspace import Variant, Workspace
from fastgb.params import Params
from fastgb.runtime.program import Call, Instruction, Pause, Program, Repeat, Stage


class Grower:
    """It grows trees on `rows`, and keeps their scores and those of the validation rows up to date."""

    def __init__(self, params: Params, rows: TrainingRows, validation: list[Rows], ordering: Ordering | None) -> None:
        refuse_large_exchange(rows.all_rows, rows.tree, rows.most_codes)
        self.rows = rows
        self.leaf_rows = ordering.leaf_rows if ordering else rows  # whose derivatives give the leaves their values
        self.validation = validation
        self.ordering = ordering
        self.tree = rows.tree
        self.settings = make_settings(params, rows)
        self.panels = Panels(rows, params.colsample)
        self.workspaces: dict[int, Workspace] = {}  # by width, made when a tree first has it
        self._policy = params.grow_policy
        self._has_columns_by_class = len(rows.features.by_target) > 1
        self._programs: dict[int, Program] = {}  # likewise
        self._validation_stages = [each.following_stage() for each in validation]

    def select_output(self, output: int) -> None:
        """Say which class or quantile the next tree is for."""
        self.tree.output = output
        if self._has_columns_by_class:
            for rows in (self.rows, self.leaf_rows, *self.validation):
                rows.select_output(output)

    def setup_stages(self) -> list[Instruction]:
        """What must run after `TrainingRows.root_calls` and before `grow`: choose the tree's scales and columns."""
        layout = self.panels.layout
        stages = self.rows.measurement_stages()
        if self.ordering:
            stages += self.leaf_rows.measurement_stages()
        calls: list[Call] = [(set_scales, self.rows.gradients, self.leaf_rows.gradients, self.tree, self.settings)]
        if layout.n_drawn < len(layout.usable_columns) or self._has_columns_by_class:
            calls.append((lay_out, self.rows.bins, self.tree, layout))
        return [*stages, Stage(1, *calls)]

    def grow(self, key: int) -> bytes:
        """Grow a tree, add it to all scores, and return its array of NODE. `key` seeds the rounding and the ties."""
        scales = self.settings.scales
        scales.key = key
        width = scales.width
        if width == DIVERGED:
            raise ValueError("The gradients are no longer finite: the fit diverged. Lower learning_rate.")
        if width not in self._programs:
            self.workspaces[width] = make_workspace(self.rows, self.panels, scales, width)
            self._programs[width] = self._program(self.workspaces[width], width)
        self.rows.threads.run(self._programs[width])
        return self.tree.nodes[: self.tree.n_nodes].tobytes()

    def _program(self, work: Workspace, width: int) -> Program:
        expansion = self._expansion_stages(work, width)
        return Program(
            Stage(1, (start_tree, self.tree, work.histograms)),
            *expansion,  # of the root
            Repeat((self.tree, "n_opened"), self.rows.routing_stage(), *expansion),
            Stage(1, (finish_tree, self.tree)),
            *self._leaf_value_stages(),
            *self.update_stages(),
        )

    def _expansion_stages(self, work: Workspace, width: int) -> list[Stage | Pause]:
        """Find the best split of each opened node, and make those that the order of growth wants."""
        rows = self.rows
        tree = self.tree
        stages: list[Stage | Pause] = [
            Stage(1, (plan, tree, work)),
            Stage((work, "n_gather_tasks"), (gather(width), rows.gradients, tree, work)),
        ]
        if len(work.swept_builds):  # or it need not even be compiled
            stages.append(Stage((work, "n_sweep_tasks"), (sweep(width), rows.bins, rows.gradients, tree, work)))
        stages += combine_histograms(rows.all_rows, rows.bins, tree, work, width)
        return stages + self._choosing_stages(work, width)

    def _choosing_stages(self, work: Workspace, width: int) -> list[Stage | Pause]:
        bins = self.rows.bins
        tree = self.tree
        variant = Variant(
            width,
            has_l1=self.settings.leaves.l1 > 0,
            is_monotone=len(tree.signs) > 0,
            seeks_distant_rows=self.settings.leaves.huber_delta > 0,
        )
        if self._policy == "symmetric":
            return [
                Stage((work, "n_scan_tasks"), (scan_depth(variant), bins, tree, work)),
                Stage((work.layout, "n_panels"), (best_of_depth, bins, tree, work)),
                Stage(1, (choose_symmetric(variant), bins, tree, work)),
            ]
        choose = choose_leafwise if self._policy == "leafwise" else choose_depthwise
        return [Stage((work, "n_scan_tasks"), (scan_nodes(variant), bins, tree, work)), Stage(1, (choose, tree, work))]

    def _leaf_value_stages(self) -> list[Instruction]:
        leaves = self.settings.leaves
        stages = self.leaf_rows.leaf_sum_stages(leaves)
        if self.rows.loss.leaves_are_quantiles:
            stages += self.leaf_rows.quantile_stages(leaves)
        return [*stages, Stage(1, (set_values, self.rows.bins, self.rows.gradients, self.tree, leaves))]

    def update_stages(self) -> list[Stage]:
        """Add a finished tree to all scores, once `leaf_rows` are in their leaves."""
        stages = [self.leaf_rows.update_stage()]
        if self.ordering:
            stages += ordered_update_stages(self.rows, self.ordering, self.settings.leaves)
        return stages + self._validation_stages
