"""A batch that is set up once, and then serves one small prediction after another.

Copying a few rows into it costs less than making the structs that would point at them. `predictor.py` keeps the
buffers, and lends each to one thread at a time. Every call from Python shows in the time of a row, so there are few.
"""

import numpy as np

from fastgb.inference.planes import PREDICTION_TILE
from fastgb.inference.prediction import Batch, Cells, predict_rows, predict_shared_rows, tile_calls
from fastgb.runtime.compiler import BoundKernel
from fastgb.runtime.integers import ceil_div
from fastgb.runtime.structs import Array
from fastgb.tables import Matrix, Table


class Buffers:
    """A `batch` that reads `cells[row][column]`, with the calls that predict it by tile or else row by row."""

    def __init__(self, cells: Array, batch: Batch, by_tile: bool, is_brief: bool) -> None:
        self.batch = batch
        self.offset = batch.offset = np.zeros(len(cells))
        self.first_row = cells[0]
        self.first_answer = batch.out[0]
        self._cells = Cells(values=cells)
        self._inputs = batch.coding.plan.inputs.tolist()

        self.calls: list[BoundKernel] = []
        if by_tile:
            for tile in range(ceil_div(len(cells), PREDICTION_TILE)):
                self.calls += [BoundKernel(kernel, struct.address, tile, 0) for kernel, struct in tile_calls(batch)]
        else:
            predict = predict_shared_rows if batch.row_scores.size else predict_rows
            self.calls.append(BoundKernel(predict, batch.address, self._cells.address, is_brief=is_brief))

    def predict(self, table: Table, offset: Array | None) -> Array:
        """[row][output], for a dense table that fits the cells."""
        n_rows = table.n_rows
        self.batch.coding.n_rows = n_rows
        self.batch.adds_offset = offset is not None
        if offset is not None:
            self.offset[:n_rows] = offset
        cells = self._cells.values
        if type(table) is Matrix:
            cells[:n_rows] = table.values
        else:
            for column in self._inputs:
                cells[:n_rows, column] = table.column(column)
        n_tiles = (n_rows + PREDICTION_TILE - 1) // PREDICTION_TILE  # `ceil_div` would be one more call
        for call in self.calls[: 2 * n_tiles]:  # a tile takes two
            if status := call.run():
                raise call.error(status)
        return self.batch.out[:n_rows].copy()
