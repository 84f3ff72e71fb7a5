"""Find a tree's splits, from one output's derivatives. The `Grower` then gives its leaves their values.

`SplitFinder.stages` is the outline, and the methods after it are how a split is found.
"""

from fastgb.growers.allocation import make_refinement, make_workspace
from fastgb.growers.column_packing import lay_out
from fastgb.growers.depthwise import choose_depthwise
from fastgb.growers.exchange import combine_fine_histograms, combine_histograms, refuse_large_exchange
from fastgb.growers.leafwise import choose_leafwise
from fastgb.growers.panels import Panels
from fastgb.growers.planning import plan
from fastgb.growers.refining import keep_fine_sums, plan_refinement, refine_nodes, refine_symmetric_split
from fastgb.growers.rows import TrainingRows
from fastgb.growers.scales import SplitSettings
from fastgb.growers.splitting import finish_tree, start_tree, take_candidates
from fastgb.growers.symmetric import choose_symmetric, take_symmetric_split
from fastgb.kernels.bundles import write_bundles
from fastgb.kernels.fine_histograms import Refinement, build_fine, sweep_fine
from fastgb.kernels.histograms import gather
from fastgb.kernels.quantisation import quantise
from fastgb.kernels.split_search import scan_nodes
from fastgb.kernels.sweep import sweep
from fastgb.kernels.symmetric_search import best_of_depth, scan_depth
from fastgb.kernels.workspace import Variant, Workspace
from fastgb.params import Params
from fastgb.runtime.hashing import Purpose, random_key
from fastgb.runtime.program import Call, Instruction, Pause, Repeat, Stage

_CHOOSERS = {"depthwise": choose_depthwise, "leafwise": choose_leafwise, "symmetric": choose_symmetric}
ROUNDS_PER_GRID = 2  # to shift the grids takes a pass over all the codes; at 4 rounds, losses were 0.3% higher


class SplitFinder:
    """It makes the stages that split `rows.tree`, by the derivatives of `rows.tree.output`."""

    def __init__(self, params: Params, rows: TrainingRows, settings: SplitSettings) -> None:
        self.panels = Panels(params, rows)
        refuse_large_exchange(rows.all_rows, rows.tree, self.panels.packing.n_codes)
        self.workspaces: dict[int, Workspace] = {}  # by width
        self._params = params
        self._rows = rows
        self._settings = settings
        self._laid_out_for: tuple[int, int, int] | None = None

    def seed_layout(self, round_: int, output: int) -> None:
        """Seed the next tree's columns and grids, and note whether they differ from the last tree's."""
        packing = self.panels.packing
        seed = self._params.random_state
        if self.panels.draws_columns:
            packing.columns_key = random_key(seed, Purpose.COLUMNS, round_, output)
        if self.panels.is_coarse:
            packing.grids_key = random_key(seed, Purpose.GRIDS, round_ // ROUNDS_PER_GRID)
        wanted = packing.columns_key, packing.grids_key, self._rows.target
        packing.is_stale = wanted != self._laid_out_for
        packing.n_bundling_tasks = self._rows.n_blocks if packing.is_stale else 0
        self._laid_out_for = wanted

    def stages(self, width: int) -> list[Instruction]:
        """Once the rows lie in the root and the scales are set: all that makes the splits of a tree of this width."""
        rows = self._rows
        tree = rows.tree
        work = self.workspaces[width] = make_workspace(rows, self.panels, self._settings.scales, width)
        layout, packing = self.panels.layout, self.panels.packing
        stages = [Stage((packing, "is_stale"), (lay_out, rows.bins, tree, layout, packing))]
        if self.panels.room.n_bundles:
            stages.append(Stage((packing, "n_bundling_tasks"), (write_bundles, rows.bins, layout, rows.drawn)))
        expansion = [*self._histogram_stages(work, width), *self._choosing_stages(work, width)]
        return [
            *stages,
            rows.each_block((quantise(width), rows.gradients, tree, work)),
            Stage(1, (start_tree, tree, work.histograms)),
            *expansion,  # of the root
            Repeat((tree, "n_opened"), rows.routing_stage(), *expansion),
            Stage(1, (finish_tree, tree)),
        ]

    def _histogram_stages(self, work: Workspace, width: int) -> list[Stage | Pause]:
        """The first half of an expansion: ready the histograms of the opened nodes."""
        rows = self._rows
        stages = [Stage(1, (plan, rows.tree, work)), Stage((work, "n_gather_tasks"), (gather, work))]
        if len(work.swept_builds):  # or it need not even be compiled
            stages.append(Stage((work, "n_sweep_tasks"), (sweep(width), rows.bins, work)))
        return [*stages, *combine_histograms(rows.all_rows, rows.bins, rows.tree, work, width)]

    def _choosing_stages(self, work: Workspace, width: int) -> list[Stage | Pause]:
        """The second half: give each of those nodes its best split, and make the splits that the grower wants."""
        bins = self._rows.bins
        tree = self._rows.tree
        leaves = self._settings.leaves
        variant = Variant(
            width,
            has_l1=leaves.l1 > 0,
            is_monotone=len(tree.signs) > 0,
            seeks_distant_rows=leaves.huber_delta > 0,
            has_sets=self.panels.has_sets,
        )
        taking: Call
        if tree.is_symmetric:
            scanning = [
                Stage((work, "n_scan_tasks"), (scan_depth(variant), bins, tree, work)),
                Stage((work.layout, "n_panels"), (best_of_depth, bins, tree, work)),
            ]
            taking = take_symmetric_split(variant), bins, tree, work
        else:
            scanning = [Stage((work, "n_scan_tasks"), (scan_nodes(variant), bins, tree, work))]
            taking = take_candidates, tree, work
        choosing = _CHOOSERS[self._params.grow_policy], tree, work
        if not self.panels.is_coarse:
            return [*scanning, Stage(1, taking, choosing)]
        fine = make_refinement(self._rows, width)
        planning = plan_refinement, bins, tree, work, fine
        return [*scanning, Stage(1, planning, taking), *self._refining_stages(work, fine, variant), Stage(1, choosing)]

    def _refining_stages(self, work: Workspace, fine: Refinement, variant: Variant) -> list[Stage | Pause]:
        """Place the thresholds of the coarse search."""
        bins = self._rows.bins
        tree = self._rows.tree
        width = variant.width
        variant = variant._replace(has_sets=False)  # so that these kernels are compiled only once
        each_group = fine, "n_groups"
        sweeping = Stage((fine, "n_sweep_tasks"), (sweep_fine(width), bins, work, fine))
        building = build_fine(width), bins, work, fine
        summing: Call = refine_nodes(variant), bins, tree, work, fine
        finishing = []
        if tree.is_symmetric:
            summing = keep_fine_sums(width), bins, fine
            finishing = [Stage(1, (refine_symmetric_split(variant), bins, tree, work, fine))]
        combining = combine_fine_histograms(self._rows.all_rows, fine)
        if combining:
            return [sweeping, Stage(each_group, building), *combining, Stage(each_group, summing), *finishing]
        return [sweeping, Stage(each_group, building, summing), *finishing]
