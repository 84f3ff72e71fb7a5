"""Predict or explain a table, or predict one row. The Booster holds a predictor, and threads may share it.

There are three ways to predict, all with the same bits:

    a few rows         are copied into `Buffers`, and scored one by one
    a small batch      is copied into `Buffers`, and scored by tile on the caller's thread
    any other table    is read where it lies, and scored by tile on a thread pool
"""

import math
from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np

from fastgb.data.dataset import Dataset
from fastgb.inference.buffers import Buffers
from fastgb.inference.coding import coding_of
from fastgb.inference.feature_plan import FeaturePlan, plan_features
from fastgb.inference.packing import MASK_THEN_WALK, VECTOR_LANES, Packed, pack
from fastgb.inference.planes import PREDICTION_TILE, splits_as_tests
from fastgb.inference.prediction import Batch, tile_calls
from fastgb.inference.shap.explainer import Explainer
from fastgb.losses.links import LINKS, ROWS, Tiles, n_linked
from fastgb.model.model import Model
from fastgb.runtime.integers import ceil_div, round_up
from fastgb.runtime.program import Program, Stage
from fastgb.runtime.structs import Array, aligned
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.runtime.threads import threads_for
from fastgb.tables import Matrix, Sparse, Table, read_offset
from fastgb.tables.one_row import RowReader, read_table

# A unit of work is about a third of a nanosecond, and each tree costs a row one.
_WORK_A_ROW = 8
_WORK_A_COLUMN = 5  # to code it, or to look up a combination
_WORK_A_MOVE = 3  # of a walk
_MASKS_A_UNIT = 24
_OUTPUTS_A_UNIT = 2  # of a shared tree
_WORK_A_THREAD = 700_000  # less would not repay starting it
_BRIEF_WORK = 2000  # in a row; with less, a call that goes row by row keeps the GIL

# Larger buffers would spare more batches the setting up, but each row is copied and the memory is kept.
_MOST_BUFFERED_CELLS = 2**16
_MOST_BUFFERED_ROWS = 16 * PREDICTION_TILE
_FEWEST_ROWS_FOR_TILE = 7  # a tile's splits cost as much for one row as for a whole vector of them


class Predictor:
    """A model, with what makes it quick to use. All of that is made on first use, since many a model never predicts."""

    def __init__(self, model: Model) -> None:
        self.model = model
        # A thread takes buffers off a list and puts them back, so there is no lock for a forked process to inherit.
        self._batch_buffers: dict[tuple[bool, bool], list[Buffers]] = defaultdict(list)  # by `link` and `by_tile`
        self._row_buffers: list[Buffers] = []
        self._answer_is_scalar = model.classes is None and len(model.start) == 1
        self._buffered_rows = min(_MOST_BUFFERED_CELLS // model.schema.n_columns, _MOST_BUFFERED_ROWS)

    def __reduce__(self) -> tuple[type, tuple[Model]]:
        return Predictor, (self.model,)

    @cached_property
    def _packed_and_plan(self) -> tuple[Packed, FeaturePlan]:
        tests, features, edges = splits_as_tests(self.model.forest)
        packed = pack(self.model, tests, len(features))
        return packed, plan_features(self.model.derived, features, edges, packed.sets.n_tile_planes)

    @property
    def packed(self) -> Packed:
        return self._packed_and_plan[0]

    @cached_property
    def _work_per_row(self) -> int:
        packed, plan = self._packed_and_plan
        trees = packed.trees
        n_moves = int(trees["depth_after_masks"][trees["method"] == MASK_THEN_WALK].sum())
        coding = _WORK_A_COLUMN * (len(plan.columns) + len(plan.combinations))
        scoring = len(trees) + len(packed.masks) // _MASKS_A_UNIT + _WORK_A_MOVE * n_moves
        if self.model.forest.is_shared:
            scoring += len(trees) * ceil_div(len(packed.start), _OUTPUTS_A_UNIT)
        return _WORK_A_ROW + coding + scoring

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.model, *self._packed_and_plan)

    @cached_property
    def _row_reader(self) -> RowReader:
        return RowReader(self.model.schema)

    def read(self, X: Any) -> Table:
        """A user's table or a `Dataset`, under the model's schema."""
        return X.read_as(self.model.schema) if isinstance(X, Dataset) else read_table(self.model.schema, X)

    def explain(self, table: Table, n_jobs: int | None) -> Array:
        """SHAP values as [row][output][column], with the base value after the last column."""
        return self._explainer.explain(table, n_jobs)

    def predict(self, table: Table, n_jobs: int | None, link: bool = False, offset: Array | None = None) -> Array:
        """[row][output] for a table in memory: the scores, or with `link` the values or each class's probability."""
        n_rows = table.n_rows
        useful_threads = n_rows * self._work_per_row / _WORK_A_THREAD
        wants_threads = useful_threads >= 2 and n_rows > PREDICTION_TILE
        if wants_threads or n_rows > self._buffered_rows or type(table) is Sparse:
            return self._predict_in_place(table, useful_threads, n_jobs, link, offset)
        by_tile = n_rows >= _FEWEST_ROWS_FOR_TILE
        idle = self._batch_buffers[link, by_tile]
        try:
            buffers = idle.pop()
        except IndexError:
            buffers = self._new_buffers(self._buffered_rows if by_tile else _FEWEST_ROWS_FOR_TILE, link, by_tile)
        answers = buffers.predict(table, offset)
        idle.append(buffers)
        return answers

    def predict_one(self, row: Any, offset: Any) -> Any:
        """A user's row, through the link: a float, or an array of the outputs' values or the classes' probabilities."""
        try:
            buffers = self._row_buffers.pop()
        except IndexError:
            buffers = self._new_buffers(1, link=True, by_tile=False)
            buffers.batch.adds_offset = self.model.has_offset
        try:
            self._row_reader.read(row, buffers.first_row)
            if offset is not None or self.model.has_offset:
                is_ready = offset is None or (isinstance(offset, float) and math.isfinite(offset))
                if not is_ready:
                    offset = read_offset(offset, 1)[0]
                self.model.checked_offset(offset)
                buffers.offset[0] = offset
            call = buffers.calls[0]
            if status := call.run():
                raise call.error(status)
            return buffers.first_answer.item() if self._answer_is_scalar else buffers.first_answer.copy()
        finally:
            self._row_buffers.append(buffers)

    def _predict_in_place(
        self, table: Table, useful_threads: float, n_jobs: int | None, link: bool, offset: Array | None
    ) -> Array:
        n_tiles = ceil_div(table.n_rows, PREDICTION_TILE)
        n_threads = threads_for(min(useful_threads, n_tiles), n_jobs)
        batch = self._new_batch(table, link, n_threads, PREDICTION_TILE)
        if offset is not None:
            batch.offset = offset
            batch.adds_offset = True
        with ThreadPool(n_threads) as threads:
            threads.run(Program(Stage(n_tiles, *tile_calls(batch))))
        return batch.out

    def _new_buffers(self, n_rows: int, link: bool, by_tile: bool) -> Buffers:
        cells = np.zeros((n_rows, self.model.schema.n_columns))
        batch = self._new_batch(Matrix(cells), link, 1, PREDICTION_TILE if by_tile else ROWS)
        return Buffers(cells, batch, by_tile, is_brief=self._work_per_row < _BRIEF_WORK)

    def _new_batch(self, table: Table, link: bool, n_threads: int, n_rows_linked: int) -> Batch:
        """`n_rows_linked` rows pass through the link together, a multiple of the `ROWS` in its vectors."""
        model = self.model
        packed, plan = self._packed_and_plan
        n_outputs = len(model.start)
        n_answers = len(model.classes) if link and model.classes is not None else n_outputs
        tiles = Tiles(scores=aligned((n_threads, n_linked(model.link, n_outputs), n_rows_linked), np.float64))
        row_length = round_up(n_outputs, VECTOR_LANES) if model.forest.is_shared else 0
        return Batch(
            packed=packed,
            coding=coding_of(plan, table, n_threads),
            link=LINKS[model.link].address if link else 0,
            tiles=tiles,
            tiles_address=tiles.address,
            row_scores=aligned((n_threads, n_rows_linked, row_length), np.float64),
            out=np.empty((table.n_rows, n_answers)),
        )
