"""Grow a run's trees, one at a time. `training/run.py` calls it.

Once the `Sampler` has readied the rows, a whole tree is one program, so that Python is not in the way: the
`SplitFinder` makes its splits, its leaves get their values, and those are added to the scores.
"""

from fastgb.growers.ordered import Ordering, ordered_update_stages
from fastgb.growers.rows import Rows, TrainingRows
from fastgb.growers.scales import DIVERGED, set_scales
from fastgb.growers.settings import make_settings
from fastgb.growers.split_finder import SplitFinder
from fastgb.kernels.leaves import set_values
from fastgb.params import Params
from fastgb.runtime.program import Instruction, Program, Stage


class Grower:
    """It grows trees on `rows`, and keeps their scores and those of the validation rows up to date."""

    def __init__(self, params: Params, rows: TrainingRows, validation: list[Rows], ordering: Ordering | None) -> None:
        self.rows = rows
        self.leaf_rows = ordering.leaf_rows if ordering else rows  # whose derivatives give the leaves their values
        self.validation = validation
        self.ordering = ordering
        self.tree = rows.tree
        self.settings = make_settings(params, rows)
        self.split_finder = SplitFinder(params, rows, self.settings)
        self._has_columns_by_class = len(rows.features.by_target) > 1
        self._programs: dict[int, Program] = {}  # by width, made when a tree first has it
        self._validation_stages = [each.following_stage() for each in validation]

    def select_output(self, output: int) -> None:
        """Say which class or quantile the next tree is for."""
        self.tree.output = output
        if self._has_columns_by_class:
            for rows in (self.rows, self.leaf_rows, *self.validation):
                rows.select_output(output)

    def setup_stages(self) -> list[Instruction]:
        """What must run after `TrainingRows.root_calls` and before `grow`: choose the tree's scales."""
        stages = self.rows.measurement_stages()
        if self.ordering:
            stages += self.leaf_rows.measurement_stages()
        scaling = set_scales, self.rows.gradients, self.leaf_rows.gradients, self.tree, self.settings
        return [*stages, Stage(1, scaling)]

    def grow(self, key: int) -> bytes:
        """Grow a tree, add it to all scores, and return its array of NODE. `key` seeds the rounding and the ties."""
        scales = self.settings.scales
        scales.key = key
        width = scales.width
        if width == DIVERGED:
            raise ValueError("The gradients are no longer finite: the fit diverged. Lower learning_rate.")
        if width not in self._programs:
            splitting = self.split_finder.stages(width)
            self._programs[width] = Program(*splitting, *self._leaf_value_stages(), *self.update_stages())
        self.rows.threads.run(self._programs[width])
        return self.tree.nodes[: self.tree.n_nodes].tobytes()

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
