"""Explain a table, a group of trees at a time, which keeps tasks short and tables of patterns small."""

import math
import os
import sys
from contextlib import suppress

import numpy as np

from fastgb.inference.coding import code_tile, coding_of
from fastgb.inference.feature_plan import FeaturePlan
from fastgb.inference.packing import PREDICTION_TILE, Packed
from fastgb.inference.shap.paths import paths_of
from fastgb.inference.shap.summing import MAX_TESTS, NO_TABLE, PATTERN_TESTS, Group, Sums, explain_tile, fill_table
from fastgb.inference.shap.walking import BLOCK, slots_for
from fastgb.model.model import Model
from fastgb.runtime.program import Program, Stage
from fastgb.runtime.structs import CACHE_LINE, Array, aligned
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.runtime.threads import threads_for
from fastgb.tables import Table

# A step is one split at one point of the rule, for one row: under a nanosecond.
STEPS_PER_GROUP = 250_000  # for each row
STEPS_PER_THREAD = 400_000
CELLS_PER_STEP = 4  # a table counts towards its group, whose tables thus fit the caches
PATTERNS_PER_SPLIT = 32  # a tree with more gets no table


def _players(model: Model) -> tuple[Array, list[tuple[int, ...]]]:
    """Each feature's player, and each player's columns. Features of the same columns are one player."""
    forest, numbers = model.forest, dict[tuple[int, ...], int]()
    player_of = np.zeros(model.schema.n_columns + len(model.derived.features), np.int64)
    for feature in np.unique(forest.feature[forest.splits]).tolist():
        columns = tuple(sorted(set(model.derived.columns_behind(feature))))
        player_of[feature] = numbers.setdefault(columns, len(numbers))
    return player_of, list(numbers)


def _room_for(shape: tuple[int, int, int]) -> Array:
    """Unix hands out more memory than it has, and kills the process that uses it. Windows refuses at once."""
    size = 8 * math.prod(shape)
    if sys.platform == "win32" or size <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        with suppress(MemoryError):
            return np.zeros(shape)
    raise ValueError(
        f"{shape[0]:,} rows of {shape[1] * shape[2]:,} SHAP values each need {size / 1e9:,.0f} GB, "
        "more than this machine has. Explain a sample of the rows, or a slice at a time."
    )


class Explainer:
    """It holds no state between calls, so threads may share it."""

    def __init__(self, model: Model, packed: Packed, plan: FeaturePlan) -> None:
        self._recipe = plan
        player_of, players = _players(model)
        self._column_starts = np.cumsum([0, *map(len, players)])
        self._columns = np.array([column for player in players for column in player], np.int64)
        self._paths = paths_of(model.forest, packed.nodes & 0xFFFFFFFF, player_of)
        trees = self._paths.trees
        self._base = model.start + np.bincount(trees["output"], trees["mean"], len(model.start))
        self._steps = trees["n_splits"] * (trees["n_points"] + 1)
        self._n_patterns = np.maximum(BLOCK, 1 << np.minimum(trees["n_tests"], MAX_TESTS))
        is_small = (trees["n_tests"] <= MAX_TESTS) & (self._n_patterns <= PATTERNS_PER_SPLIT * trees["n_splits"])
        self._n_cells = is_small * self._n_patterns * trees["n_players"]
        # The groups depend on the model alone, so a row's sums do not depend on its batch.
        order = np.argsort(trees["output"], kind="stable")
        costs = np.maximum(self._steps, self._n_cells // CELLS_PER_STEP)[order]
        self._groups = np.split(order, np.flatnonzero(np.diff(np.cumsum(costs) // STEPS_PER_GROUP)) + 1)
        self._without_tables = [self._group(each, np.zeros(len(each), np.int64)) for each in self._groups]

    def _group(self, trees: Array, n_cells: Array) -> Group:
        n_pieces = (n_cells > 0) * -(-self._n_patterns[trees] // PREDICTION_TILE)
        places = np.repeat(np.arange(len(trees)), n_pieces)
        firsts = PREDICTION_TILE * (np.arange(len(places)) - np.searchsorted(places, places))
        starts = np.where(n_cells, np.cumsum(n_cells) - n_cells, NO_TABLE)
        return Group(trees=trees, table_starts=starts, pieces=np.column_stack([places, firsts]))

    def explain(self, table: Table, n_jobs: int | None) -> Array:
        paths, n_tiles = self._paths, -(-table.n_rows // PREDICTION_TILE)
        out = _room_for((table.n_rows, len(self._base), table.n_columns + 1))
        out[:, :, -1] = self._base
        groups, most_cells = self._without_tables, 0
        if (n_cells := self._n_cells * (2 * self._n_patterns <= table.n_rows)).any():
            groups = [self._group(each, n_cells[each]) for each in self._groups]
            most_cells = max(n_cells[each].sum() for each in self._groups)
        n_threads = threads_for(min(n_tiles, table.n_rows * self._steps.sum() / STEPS_PER_THREAD), n_jobs)
        coding, n_players = coding_of(self._recipe, table, n_threads), len(self._column_starts) - 1
        sums = Sums(
            coding=coding,
            pattern_tests=PATTERN_TESTS,
            tables=np.empty(most_cells),
            slots=slots_for(paths, n_threads),
            of_tree=aligned((n_threads, paths.trees["n_players"].max(initial=1) * BLOCK), np.float64),
            totals=aligned((n_threads, max(1, n_players) * PREDICTION_TILE), np.float64),
            has_total=aligned((n_threads, n_players + CACHE_LINE), np.uint8),
            column_starts=self._column_starts,
            columns=self._columns,
            out=out,
        )
        stages = []
        for group in groups:
            if len(group.pieces):
                stages.append(Stage(len(group.pieces), (fill_table, paths, sums, group)))
            stages.append(Stage(n_tiles, (code_tile, coding), (explain_tile, paths, sums, group)))
        with ThreadPool(n_threads) as threads:
            threads.run(Program(*stages))
        return out
