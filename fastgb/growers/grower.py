"""Grow a run's trees, one at a time. `training/run.py` calls it.

Once the `Sampler` has readied the rows, a whole tree is one program, so that Python is not in the way: the
`SplitFinder` makes its splits, its leaves get their values, and those are added to the scores.
"""

from typing import NamedTuple

from fastgb.growers.ordered import Ordering, ordered_update_stages
from fastgb.growers.rows import Rows, TrainingRows
from fastgb.growers.scales import DIVERGED, set_scales
from fastgb.growers.settings import make_settings
from fastgb.growers.split_finder import SplitFinder
from fastgb.kernels.leaves import set_values, update_scores
from fastgb.kernels.partition import RowPartition, list_rows, route
from fastgb.params import Params
from fastgb.runtime.program import Call, Instruction, Program, Stage


class Grown(NamedTuple):
    """A finished tree."""

    nodes: bytes  # an array of NODE
    vectors: bytes = b""  # of a shared tree: its values in float64, [leaf][output]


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
        self.trees_a_round = rows.loss.n_outputs
        self._programs: dict[int, Program] = {}  # by width, made when a tree first has it

    def select_tree(self, round_: int, output: int) -> None:
        """Say which of a round's trees comes next."""
        self.tree.output = output
        self._select_statistics(output)

    def _select_statistics(self, number: int) -> None:
        """Show the tree one of the sets of target statistics, which are numbered in a circle."""
        n_sets = len(self.rows.features.by_target)
        if n_sets > 1:
            for rows in (self.rows, self.leaf_rows, *self.validation):
                rows.select_statistics(number % n_sets)

    def gradient_calls(self, is_first_output: bool) -> list[Call]:
        """For each block of `rows`: give the tree the derivatives that choose its splits."""
        return self.rows.gradient_calls(is_first_output)

    def setup_stages(self) -> list[Instruction]:
        """What must run after `TrainingRows.root_calls` and before `grow`: choose the tree's scales."""
        stages = self.rows.measurement_stages()
        if self.ordering:
            stages += self.leaf_rows.measurement_stages()
        scaling = set_scales, self.rows.gradients, self.leaf_rows.gradients, self.tree, self.settings
        return [*stages, Stage(1, scaling)]

    def grow(self, key: int) -> Grown:
        """Grow a tree, add it to all scores, and return it. `key` seeds the rounding and the ties."""
        scales = self.settings.scales
        scales.key = key
        width = scales.width
        if width == DIVERGED:
            raise ValueError("The gradients are no longer finite: the fit diverged. Lower learning_rate.")
        if width not in self._programs:
            splitting = self.split_finder.stages(width)
            self._programs[width] = Program(*splitting, *self._leaf_value_stages(), *self.update_stages())
        self.rows.threads.run(self._programs[width])
        return Grown(self.tree.nodes[: self.tree.n_nodes].tobytes())

    def _leaf_value_stages(self) -> list[Instruction]:
        leaves = self.settings.leaves
        setting = Stage(1, (set_values, self.rows.bins, self.rows.gradients, self.tree, leaves))
        return [*self.leaf_rows.leaf_sum_stages(leaves), *self._step_stages(), setting]

    def _step_stages(self) -> list[Instruction]:
        """Once the rows are in their leaves: find the steps that do not follow from the tree's own sums."""
        if self.rows.loss.leaves_are_quantiles:
            return self.leaf_rows.quantile_stages(self.settings.leaves)
        return []

    def update_stages(self) -> list[Stage]:
        """Add a finished tree to all scores, once `leaf_rows` are in their leaves."""
        stages = [self.leaf_rows.each_block(*self._member_update_calls())]
        if self.ordering:
            stages += ordered_update_stages(self.rows, self.ordering, self.settings.leaves)
        return stages + [self.following_stage(each) for each in self.validation]

    def following_stage(self, rows: Rows) -> Stage:
        """Pass any rows through a finished tree, and add its values to their scores."""
        partition = rows.partition(rows.members, is_passive=True)
        routing = route, rows.bins, self.tree, partition
        return rows.each_block((list_rows, partition), routing, *self._update_calls(rows, partition))

    def _member_update_calls(self) -> list[Call]:
        rows = self.leaf_rows
        return [call for partition in rows.partitions for call in self._update_calls(rows, partition)]

    def _update_calls(self, rows: Rows, partition: RowPartition) -> list[Call]:
        """For each block: add the tree to the scores of the rows in the partition's leaves."""
        return [(update_scores, self.tree, partition, rows.scores)]
