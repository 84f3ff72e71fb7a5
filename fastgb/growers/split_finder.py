"""Find a tree's splits, from one output's derivatives. The `Grower` then gives its leaves their values.

`SplitFinder.stages` is the outline, and `_expansion_stages` is how one split is found. The three orders of growth
differ only in the kernel that chooses.
"""

from fastgb.growers.allocation import make_workspace
from fastgb.growers.depthwise import choose_depthwise
from fastgb.growers.exchange import combine_histograms, refuse_large_exchange
from fastgb.growers.leafwise import choose_leafwise
from fastgb.growers.panels import Panels
from fastgb.growers.planning import plan
from fastgb.growers.rows import TrainingRows
from fastgb.growers.scales import SplitSettings
from fastgb.growers.splitting import finish_tree, start_tree
from fastgb.growers.symmetric import choose_symmetric
from fastgb.kernels.histogram_layout import lay_out
from fastgb.kernels.quantisation import gather
from fastgb.kernels.split_search import scan_nodes
from fastgb.kernels.sweep import sweep
from fastgb.kernels.symmetric_search import best_of_depth, scan_depth
from fastgb.kernels.workspace import Variant, Workspace
from fastgb.params import Params
from fastgb.runtime.hashing import Purpose, random_key
from fastgb.runtime.program import Instruction, Pause, Repeat, Stage


class SplitFinder:
    """It makes the stages that split `rows.tree`, by the derivatives of `rows.tree.output`."""

    def __init__(self, params: Params, rows: TrainingRows, settings: SplitSettings) -> None:
        refuse_large_exchange(rows.all_rows, rows.tree, rows.most_codes)
        self.panels = Panels(rows, params.colsample)
        self.workspaces: dict[int, Workspace] = {}  # by width
        self._params = params
        self._rows = rows
        self._settings = settings

    def select_tree(self, round_: int, output: int) -> None:
        """Seed the next tree's draw of columns."""
        if self._params.colsample < 1:
            self.panels.layout.key = random_key(self._params.random_state, Purpose.COLUMNS, round_, output)

    def stages(self, width: int) -> list[Instruction]:
        """Once the rows lie in the root and the scales are set: all that makes the splits of a tree of this width."""
        rows = self._rows
        tree = rows.tree
        layout = self.panels.layout
        work = self.workspaces[width] = make_workspace(rows, self.panels, self._settings.scales, width)
        stages: list[Instruction] = []
        if layout.n_drawn < len(layout.usable_columns) or len(rows.features.by_target) > 1:
            stages.append(Stage(1, (lay_out, rows.bins, tree, layout)))
        expansion = self._expansion_stages(work, width)
        return [
            *stages,
            Stage(1, (start_tree, tree, work.histograms)),
            *expansion,  # of the root
            Repeat((tree, "n_opened"), rows.routing_stage(), *expansion),
            Stage(1, (finish_tree, tree)),
        ]

    def _expansion_stages(self, work: Workspace, width: int) -> list[Stage | Pause]:
        """Find the best split of each opened node, and make those that the order of growth wants."""
        rows = self._rows
        tree = rows.tree
        stages: list[Stage | Pause] = [
            Stage(1, (plan, tree, work)),
            Stage((work, "n_gather_tasks"), (gather(width), rows.gradients, tree, work)),
        ]
        if len(work.swept_builds):  # or it need not even be compiled
            stages.append(Stage((work, "n_sweep_tasks"), (sweep(width), rows.bins, rows.gradients, tree, work)))
        stages += combine_histograms(rows.all_rows, rows.bins, tree, work, width)
        return stages + self._choosing_stages(work, width)

    def _choosing_stages(self, work: Workspace, width: int) -> list[Stage | Pause]:
        bins = self._rows.bins
        tree = self._rows.tree
        leaves = self._settings.leaves
        variant = Variant(
            width, has_l1=leaves.l1 > 0, is_monotone=len(tree.signs) > 0, seeks_distant_rows=leaves.huber_delta > 0
        )
        policy = self._params.grow_policy
        if policy == "symmetric":
            return [
                Stage((work, "n_scan_tasks"), (scan_depth(variant), bins, tree, work)),
                Stage((work.layout, "n_panels"), (best_of_depth, bins, tree, work)),
                Stage(1, (choose_symmetric(variant), bins, tree, work)),
            ]
        choose = choose_leafwise if policy == "leafwise" else choose_depthwise
        return [Stage((work, "n_scan_tasks"), (scan_nodes(variant), bins, tree, work)), Stage(1, (choose, tree, work))]
