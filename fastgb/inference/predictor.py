"""Predict or explain a table, or predict one row. Threads may share a predictor."""

import math
from collections import defaultdict
from functools import cached_property
from typing import Any

import numpy as np

from fastgb.data.dataset import Dataset
from fastgb.inference.buffers import Buffers
from fastgb.inference.coding import code_tile, coding_of
from fastgb.inference.feature_plan import FeaturePlan, recipe_for
from fastgb.inference.packing import MASK_THEN_WALK, PREDICTION_TILE, Packed, pack
from fastgb.inference.prediction import Batch, tile_predictor
from fastgb.inference.shap.explainer import Explainer
from fastgb.losses.links import LINKS, ROWS, Tiles, n_linked
from fastgb.model.model import Model
from fastgb.runtime.program import Program, Stage
from fastgb.runtime.structs import Array, aligned
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.runtime.threads import threads_for
from fastgb.tables import Matrix, Sparse, Table, read_offset
from fastgb.tables.one_row import RowReader, read_table

# A unit of work is about a third of a nanosecond.
WORK_PER_THREAD = 700_000
BRIEF = 2000  # work in a row
DESK_CELLS = 2**16
FEWEST_FOR_TILE = 7  # rows


class Predictor:
    def __init__(self, model: Model) -> None:
        self.model = model
        # A thread takes a desk off its list and puts it back, so there is no lock for a forked process to inherit.
        self._desks: dict[tuple[bool, int], list[Buffers]] = defaultdict(list)
        self._row_desks: list[Buffers] = []
        self._desk_rows = min(DESK_CELLS // model.schema.n_columns, 16 * PREDICTION_TILE)

    def __reduce__(self) -> tuple[type, tuple[Model]]:
        return Predictor, (self.model,)

    @cached_property
    def _parts(self) -> tuple[Packed, FeaturePlan]:
        """Made on first use, since many a fitted model never predicts."""
        packed, features, edges = pack(self.model.forest, self.model.start)
        return packed, recipe_for(self.model.derived, features, edges)

    @property
    def packed(self) -> Packed:
        return self._parts[0]

    @property
    def plan(self) -> FeaturePlan:
        return self._parts[1]

    @cached_property
    def work_per_row(self) -> int:
        packed, plan = self._parts
        steps = packed.trees["steps_left"][packed.trees["method"] == MASK_THEN_WALK].sum()
        coding = 5 * (len(plan.columns) + len(plan.joins))
        return 3 * int(steps) + len(packed.trees) + len(packed.tests) // 24 + coding + 8

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.model, *self._parts)

    @cached_property
    def _reader(self) -> RowReader:
        return RowReader(self.model.schema)

    def read(self, X: Any) -> Table:
        """A user's table or a `Dataset`, under the model's schema."""
        return X.read_as(self.model.schema) if isinstance(X, Dataset) else read_table(self.model.schema, X)

    def explain(self, table: Table, n_jobs: int | None) -> Array:
        """SHAP values: [row][output][column], then the base value."""
        return self._explainer.explain(table, n_jobs)

    def _desk(self, link: bool, most_rows: int) -> Buffers:
        cells = np.zeros((most_rows, self.model.schema.n_columns))
        batch = self.batch(Matrix(cells), link, 1, PREDICTION_TILE if most_rows > ROWS else ROWS)
        return Buffers(cells, batch, self.work_per_row < BRIEF)

    def batch(self, table: Table, link: bool, n_threads: int, n_scores: int) -> Batch:
        """`n_scores` is the number of rows that pass through the link together."""
        model, (packed, plan) = self.model, self._parts
        linking, n_outputs = LINKS[model.link] if link else None, len(model.start)
        tiles = Tiles(scores=aligned((n_threads, n_linked(model.link, n_outputs), n_scores), np.float64))
        return Batch(
            packed=packed,
            coding=coding_of(plan, table, n_threads),
            offset=np.empty(0),
            adds_offset=False,
            link=linking.address if linking else 0,
            tiles_address=tiles.address,
            tiles=tiles,
            out=np.empty((table.n_rows, len(model.classes) if link and model.classes is not None else n_outputs)),
        )

    def predict(self, table: Table, n_jobs: int | None, link: bool = False, offset: Array | None = None) -> Array:
        """[row][output]: the scores, or with `link` the values or each class's probability."""
        n_rows = table.n_rows
        shares = n_rows * self.work_per_row / WORK_PER_THREAD
        if n_rows > self._desk_rows or (shares >= 2 and n_rows > PREDICTION_TILE) or type(table) is Sparse:
            return self._predict_in_place(
                table, threads_for(min(shares, -(-n_rows // PREDICTION_TILE)), n_jobs), link, offset
            )
        most_rows = FEWEST_FOR_TILE if n_rows < FEWEST_FOR_TILE else max(self._desk_rows, ROWS + 1)
        desks = self._desks[link, most_rows]
        try:
            desk = desks.pop()
        except IndexError:
            desk = self._desk(link, most_rows)
        answers = desk.predict(table, offset)
        desks.append(desk)
        return answers

    def _predict_in_place(self, table: Table, n_threads: int, link: bool, offset: Array | None) -> Array:
        batch = self.batch(table, link, n_threads, PREDICTION_TILE)
        if offset is not None:
            batch.offset, batch.adds_offset = offset, True
        steps = (code_tile, batch.coding), (tile_predictor(batch.packed.has_large), batch)
        with ThreadPool(n_threads) as threads:
            threads.run(Program(Stage(-(-table.n_rows // PREDICTION_TILE), *steps)))
        return batch.out

    def predict_one(self, row: Any, offset: Any) -> Any:
        try:
            desk = self._row_desks.pop()
        except IndexError:
            desk = self._desk(True, 1)
            desk.batch.adds_offset = self.model.has_offset
        try:
            self._reader.read(row, desk.row)
            if offset is not None or self.model.has_offset:
                desk.offset[0] = self._one_offset(offset)
            if status := desk.calls[0].run():
                raise desk.calls[0].error(status)
            return desk.answer.item() if self._is_scalar else desk.answer.copy()
        finally:
            self._row_desks.append(desk)

    @cached_property
    def _is_scalar(self) -> bool:
        return self.model.classes is None and len(self.model.start) == 1

    def _one_offset(self, offset: Any) -> float:
        if offset is not None and not (isinstance(offset, float) and math.isfinite(offset)):
            offset = read_offset(offset, 1)[0]
        self.model.checked(offset)
        return offset
