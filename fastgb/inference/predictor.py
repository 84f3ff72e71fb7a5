"""Predict a table or one row. Threads may share a predictor."""

import ctypes
import math
from collections import defaultdict
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastgb.inference.batch import Batch, Cells, predict_rows, tile_predictor
from fastgb.inference.inputs import code_tile, coding_of
from fastgb.inference.packing import MASK_THEN_WALK, TILE, Packed, pack
from fastgb.inference.recipe import Recipe, recipe_for
from fastgb.losses.links import LINKS, ROWS, Tiles, n_linked
from fastgb.model.model import Model
from fastgb.runtime.compiler import Kernel
from fastgb.runtime.program import Program, Stage
from fastgb.runtime.structs import Array, aligned
from fastgb.runtime.team import Team, threads_for
from fastgb.tables import Matrix, Sparse, Table, read_numbers
from fastgb.tables.quick import RowReader

# A unit of work is about a third of a nanosecond.
WORK_PER_THREAD = 700_000
BRIEF = 2000  # work in a row
DESK_CELLS = 2**16
FEWEST_FOR_TILE = 7  # rows
_DISCARDED = ctypes.byref(ctypes.c_int64())  # for a kernel's result, and for its exception


def _bound(kernel: Kernel, *words: int, is_brief: bool = False) -> Any:
    """A call with its arguments converted once and for all, which takes ctypes a third of the time.

    A brief one keeps the GIL, since getting it back from a busy thread takes milliseconds.
    """
    entry = (ctypes.PYFUNCTYPE if is_brief else ctypes.CFUNCTYPE)(ctypes.c_int32)(kernel.address)
    entry.argtypes = None  # type: ignore[assignment]
    return partial(entry, _DISCARDED, _DISCARDED, *map(ctypes.c_void_p.from_param, words))


class _Desk:
    """A batch set up once, for one thread at a time. Copying a few rows to it costs less than pointing at them."""

    def __init__(self, predictor: "Predictor", link: bool, most_rows: int) -> None:
        self.cells = np.zeros((most_rows, predictor.model.schema.n_columns))
        self._cells = Cells(values=self.cells)
        self.batch = batch = predictor.batch(Matrix(self.cells), link, 1, TILE if most_rows > ROWS else ROWS)
        self.offset = batch.offset = np.zeros(most_rows)
        self.coding, self.inputs, self.out = batch.coding, predictor.recipe.inputs.tolist(), batch.out
        self.row, self.answer = self.cells[0], self.out[0]
        if most_rows > ROWS:
            steps = (code_tile, self.coding.address), (tile_predictor(batch.packed.has_large), batch.address)
            self.calls = [_bound(*step, tile, 0) for tile in range(-(-most_rows // TILE)) for step in steps]
        else:
            self.calls = [
                _bound(predict_rows, batch.address, self._cells.address, is_brief=predictor.work_per_row < BRIEF)
            ]

    def predict(self, table: Table, offset: Array | None) -> Array:
        n_rows = self.coding.n_rows = table.n_rows
        self.batch.adds_offset = offset is not None
        if offset is not None:
            self.offset[:n_rows] = offset
        if type(table) is Matrix:
            self.cells[:n_rows] = table.values
        else:
            for j in self.inputs:
                self.cells[:n_rows, j] = table.column(j)
        for call in self.calls[: 2 * -(-n_rows // TILE)]:
            if call():
                raise IndexError("a kernel of prediction reached outside an array")
        return self.out[:n_rows].copy()


class Predictor:
    def __init__(self, model: Model) -> None:
        self.model = model
        # A thread takes a desk off its list and puts it back, so there is no lock for a forked process to inherit.
        self._desks: dict[tuple[bool, int], list[_Desk]] = defaultdict(list)
        self._row_desks: list[_Desk] = []
        self._desk_rows = min(DESK_CELLS // model.schema.n_columns, 16 * TILE)

    def __reduce__(self) -> tuple[type, tuple[Model]]:
        return Predictor, (self.model,)

    @cached_property
    def _parts(self) -> tuple[Packed, Recipe]:
        """Made on first use, since many a fitted model never predicts."""
        packed, features, edges = pack(self.model.forest, self.model.start)
        return packed, recipe_for(self.model.derived, features, edges)

    @property
    def packed(self) -> Packed:
        return self._parts[0]

    @property
    def recipe(self) -> Recipe:
        return self._parts[1]

    @cached_property
    def work_per_row(self) -> int:
        packed, recipe = self._parts
        steps = packed.trees["steps_left"][packed.trees["method"] == MASK_THEN_WALK].sum()
        return (
            3 * int(steps)
            + len(packed.trees)
            + len(packed.tests) // 24
            + 5 * (len(recipe.columns) + len(recipe.joins))
            + 8
        )

    @cached_property
    def _reader(self) -> RowReader:
        return RowReader(self.model.schema)

    def batch(self, table: Table, link: bool, n_threads: int, n_scores: int) -> Batch:
        """`n_scores` is the number of rows that pass through the link together."""
        model, (packed, recipe) = self.model, self._parts
        linking, n_outputs = LINKS[model.link] if link else None, len(model.start)
        tiles = Tiles(scores=aligned((n_threads, n_linked(model.link, n_outputs), n_scores), np.float64))
        return Batch(
            packed=packed,
            coding=coding_of(recipe, table, n_threads),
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
        if n_rows > self._desk_rows or (shares >= 2 and n_rows > TILE) or type(table) is Sparse:
            return self._predict_in_place(table, threads_for(min(shares, -(-n_rows // TILE)), n_jobs), link, offset)
        most_rows = FEWEST_FOR_TILE if n_rows < FEWEST_FOR_TILE else max(self._desk_rows, ROWS + 1)
        desks = self._desks[link, most_rows]
        try:
            desk = desks.pop()
        except IndexError:
            desk = _Desk(self, link, most_rows)
        answers = desk.predict(table, offset)
        desks.append(desk)
        return answers

    def _predict_in_place(self, table: Table, n_threads: int, link: bool, offset: Array | None) -> Array:
        batch = self.batch(table, link, n_threads, TILE)
        if offset is not None:
            batch.offset, batch.adds_offset = offset, True
        steps = (code_tile, batch.coding), (tile_predictor(batch.packed.has_large), batch)
        with Team(n_threads) as team:
            team.run(Program(Stage(-(-table.n_rows // TILE), *steps)))
        return batch.out

    def predict_one(self, row: Any, offset: Any) -> Any:
        try:
            desk = self._row_desks.pop()
        except IndexError:
            desk = _Desk(self, True, 1)
            desk.batch.adds_offset = self.model.has_offset
        try:
            self._reader.read(row, desk.row)
            if offset is not None or self.model.has_offset:
                desk.offset[0] = self._one_offset(offset)
            if desk.calls[0]():
                raise IndexError("a kernel of prediction reached outside an array")
            return desk.answer.item() if self._is_scalar else desk.answer.copy()
        finally:
            self._row_desks.append(desk)

    @cached_property
    def _is_scalar(self) -> bool:
        return self.model.classes is None and len(self.model.start) == 1

    def _one_offset(self, offset: Any) -> float:
        if offset is not None and not (isinstance(offset, float) and math.isfinite(offset)):
            offset = read_numbers(offset if np.ndim(offset) else np.reshape(offset, 1), 1, "offset")[0]
        self.model.checked(offset)
        return offset
