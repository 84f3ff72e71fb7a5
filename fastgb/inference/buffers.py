"""A batch that is set up once, and then serves one small prediction after another.

Copying a few rows into it costs less than making the structs that would point at them. `predictor.py` keeps the
buffers, and lends each to one thread at a time. Every call from Python shows in the time of a row, so there are few.
"""

import ctypes
from functools import partial

import numpy as np

from fastgb.inference.planes import PREDICTION_TILE
from fastgb.inference.prediction import Batch, Cells, predict_rows, tile_calls
from fastgb.runtime.compiler import Kernel, failure
from fastgb.runtime.integers import ceil_div
from fastgb.runtime.structs import Array
from fastgb.tables import Matrix, Table

_DISCARDED = ctypes.byref(ctypes.c_int64())  # for a kernel's result


class BoundKernel:
    """A kernel's call with its arguments converted once and for all, which takes ctypes a third of the time.

    `run()` returns a status, which is 0 unless the kernel failed. A brief call keeps the GIL, since getting it back
    from a busy thread takes milliseconds.
    """

    def __init__(self, kernel: Kernel, *words: int, is_brief: bool = False) -> None:
        self._address = kernel.address
        self._exception = ctypes.c_int64()
        function_type = ctypes.PYFUNCTYPE if is_brief else ctypes.CFUNCTYPE
        entry = function_type(ctypes.c_int32)(kernel.address)
        entry.argtypes = None  # type: ignore[assignment]
        arguments = map(ctypes.c_void_p.from_param, words)
        self.run = partial(entry, _DISCARDED, ctypes.byref(self._exception), *arguments)

    def error(self, status: int) -> Exception:
        """What to raise for a status that is not 0."""
        return failure(self._address, status, self._exception.value)


class Buffers:
    """A `batch` that reads `cells[row][column]`, with the calls that predict it by tile or else row by row."""

    def __init__(self, cells: Array, batch: Batch, by_tile: bool, is_brief: bool) -> None:
        self.batch = batch
        self.offset = batch.offset = np.zeros(len(cells))
        self.first_row = cells[0]
        self.first_answer = batch.out[0]
        self._cells = Cells(values=cells)
        self._coding = batch.coding
        self._inputs = batch.coding.plan.inputs.tolist()

        self.calls: list[BoundKernel] = []
        if by_tile:
            for tile in range(ceil_div(len(cells), PREDICTION_TILE)):
                self.calls += [BoundKernel(kernel, struct.address, tile, 0) for kernel, struct in tile_calls(batch)]
        else:
            self.calls.append(BoundKernel(predict_rows, batch.address, self._cells.address, is_brief=is_brief))

    def predict(self, table: Table, offset: Array | None) -> Array:
        """[row][output], for a dense table that fits the cells."""
        n_rows = table.n_rows
        self._coding.n_rows = n_rows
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
