"""Explain a table by the kernels of `summing.py`, a `TreeSet` at a time, which keeps tasks short and tables small."""

import math
import os
import sys
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from fastgb.inference.coding import code_tile, coding_of
from fastgb.inference.feature_plan import FeaturePlan
from fastgb.inference.packing import Packed
from fastgb.inference.planes import PREDICTION_TILE
from fastgb.inference.shap.paths import Paths, for_output, paths_of
from fastgb.inference.shap.summing import MAX_TESTS, NO_TABLE, PATTERN_TESTS, Sums, TreeSet, explain_tile, fill_table
from fastgb.inference.shap.walking import WALK_ROWS, slots_for
from fastgb.model.model import Model
from fastgb.runtime.integers import ceil_div
from fastgb.runtime.program import Program, Stage
from fastgb.runtime.structs import CACHE_LINE, Array, aligned
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.runtime.threads import threads_for
from fastgb.tables import Table

# A unit of work is one split at one point of the rule, for one row: under a nanosecond.
WORK_A_TREE_SET = 250_000  # for each row; every set codes the rows again
_WORK_A_THREAD = 400_000  # less would not repay starting it
_TABLE_VALUES_A_UNIT = 4  # a table counts towards the work of its set, whose tables thus fit the caches
_MOST_PATTERNS_A_SPLIT = 32  # a tree with more gets no table
_FEWEST_ROWS_A_PATTERN = 2  # a pattern costs as much to walk as a row, so fewer rows would not repay a table


def _room_for(n_rows: int, n_outputs: int, n_columns: int) -> Array:
    """Zeros, or a ValueError. Unix hands out more memory than it has, and kills its user; Windows refuses at once."""
    shape = n_rows, n_outputs, n_columns
    n_bytes = 8 * math.prod(shape)
    if sys.platform == "win32" or n_bytes <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        with suppress(MemoryError):
            return np.zeros(shape)
    raise ValueError(
        f"{n_rows:,} rows of {n_outputs * n_columns:,} SHAP values each need {n_bytes / 1e9:,.0f} GB, "
        "more than this machine has. Explain a sample of the rows, or a slice at a time."
    )


class Explainer:
    """A model's trees, arranged for SHAP. It holds no state between calls, so threads may share it."""

    def __init__(self, model: Model, packed: Packed, plan: FeaturePlan) -> None:
        self._plan = plan
        self._set_planes = packed.sets
        self._start = model.start
        forest = self._forest = model.forest
        players: dict[tuple[int, ...], int] = {}  # by its columns: features of the same columns are one player
        player_of_feature = np.zeros(model.schema.n_columns + len(model.derived.features), np.int64)
        for feature in np.unique(forest.feature[forest.splits]).tolist():
            columns = tuple(sorted(set(model.derived.columns_behind(feature))))
            player_of_feature[feature] = players.setdefault(columns, len(players))
        self._column_starts = np.cumsum([0, *map(len, players)])
        self._columns = np.array([column for player in players for column in player], np.int64)
        tests = packed.nodes & 0xFFFFFFFF  # the low half of each node
        self._paths, nodes = paths_of(forest, tests, player_of_feature)
        self._shared_nodes = nodes if forest.is_shared else None
        trees = self._paths.trees

        # These are by tree. A table's size is 0 if the tree can have none.
        self._work = trees["n_splits"] * (trees["n_points"] + 1)
        self._n_patterns = np.maximum(WALK_ROWS, 1 << np.minimum(trees["n_tests"], MAX_TESTS))
        has_few_patterns = self._n_patterns <= _MOST_PATTERNS_A_SPLIT * trees["n_splits"]
        may_have_table = has_few_patterns & (trees["n_tests"] <= MAX_TESTS)
        self._table_sizes = np.where(may_have_table, self._n_patterns * trees["n_players"], 0)

        # The sets depend on the model alone, so a row's sums do not depend on its batch.
        order = np.argsort(trees["output"], kind="stable")
        costs = np.maximum(self._work, self._table_sizes // _TABLE_VALUES_A_UNIT)
        set_numbers = np.cumsum(costs[order]) // WORK_A_TREE_SET
        self._trees_by_set = np.split(order, np.flatnonzero(np.diff(set_numbers)) + 1)
        self._sets_without_tables = self._tree_sets(np.zeros(len(trees), np.int64))

    def _tree_sets(self, table_sizes: Array) -> list[TreeSet]:
        """The sets, with a table for each tree whose `table_sizes[tree]` is not 0."""
        tree_sets = []
        for trees in self._trees_by_set:
            sizes = table_sizes[trees]
            has_table = sizes > 0
            n_tasks = np.where(has_table, ceil_div(self._n_patterns[trees], PREDICTION_TILE), 0)
            places = np.repeat(np.arange(len(trees)), n_tasks)
            task_in_tree = np.arange(len(places)) - np.searchsorted(places, places)
            starts = np.where(has_table, np.cumsum(sizes) - sizes, NO_TABLE)
            tasks = np.column_stack([places, PREDICTION_TILE * task_in_tree])
            tree_sets.append(TreeSet(trees=trees, table_starts=starts, table_tasks=tasks))
        return tree_sets

    def explain(self, table: Table, n_jobs: int | None) -> Array:
        """SHAP values as [row][output][column], with the base value after the last column."""
        out = _room_for(table.n_rows, len(self._start), table.n_columns + 1)
        n_tiles = ceil_div(table.n_rows, PREDICTION_TILE)
        n_threads = threads_for(min(n_tiles, table.n_rows * self._work.sum() / _WORK_A_THREAD), n_jobs)

        repays_table = table.n_rows >= _FEWEST_ROWS_A_PATTERN * self._n_patterns
        table_sizes = np.where(repays_table, self._table_sizes, 0)
        tree_sets, room_for_tables = self._sets_without_tables, 0
        if table_sizes.any():
            tree_sets = self._tree_sets(table_sizes)
            room_for_tables = max(table_sizes[trees].sum() for trees in self._trees_by_set)
        n_players = len(self._column_starts) - 1
        sums = Sums(
            coding=coding_of(self._plan, table, n_threads),
            set_planes=self._set_planes,
            pattern_tests=PATTERN_TESTS,
            tables=np.empty(room_for_tables),
            slots=slots_for(self._paths, n_threads),
            tree_values=aligned((n_threads, self._paths.trees["n_players"].max(initial=1) * WALK_ROWS), np.float64),
            totals=aligned((n_threads, max(1, n_players) * PREDICTION_TILE), np.float64),
            has_total=aligned((n_threads, n_players + CACHE_LINE), np.uint8),  # so that threads share no line
            column_starts=self._column_starts,
            columns=self._columns,
            out=out,
        )

        base_values = self._start.copy()
        with ThreadPool(n_threads) as threads:
            for paths in self._all_paths():
                base_values += np.bincount(paths.trees["output"], paths.trees["mean"], len(base_values))
                threads.run(_program(paths, sums, tree_sets, n_tiles))
        out[:, :, -1] = base_values
        return out

    def _all_paths(self) -> Iterable[Paths]:
        """Shared trees are explained once for each output."""
        if self._shared_nodes is None:
            return [self._paths]
        return (for_output(self._paths, self._shared_nodes, self._forest, each) for each in range(len(self._start)))


def _program(paths: Paths, sums: Sums, tree_sets: list[TreeSet], n_tiles: int) -> Program:
    stages = []
    for tree_set in tree_sets:
        if len(tree_set.table_tasks):
            stages.append(Stage(len(tree_set.table_tasks), (fill_table, paths, sums, tree_set)))
        stages.append(Stage(n_tiles, (code_tile, sums.coding), (explain_tile, paths, sums, tree_set)))
    return Program(*stages)
