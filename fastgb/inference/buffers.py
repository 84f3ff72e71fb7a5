"""A batch set up once, for one thread at a time. Copying a few rows to it costs less than pointing at them."""

import ctypes
from functools import partial

import numpy as np

from fastgb.inference.coding import code_tile
from fastgb.inference.packing import PREDICTION_TILE
from fastgb.inference.prediction import Batch, Cells, predict_rows, tile_predictor
from fastgb.losses.links import ROWS
from fastgb.runtime.compiler import Kernel, failure
from fastgb.runtime.structs import Array
from fastgb.tables import Matrix, Table

_DISCARDED = ctypes.byref(ctypes.c_int64())  # for a kernel's result


class BoundKernel:
    """A call with its arguments converted once and for all, which takes ctypes a third of the time.

    A brief one keeps the GIL, since getting it back from a busy thread takes milliseconds.
    """

    def __init__(self, kernel: Kernel, *words: int, is_brief: bool = False) -> None:
        self._address = kernel.address
        self._exception = ctypes.c_int64()
        entry = (ctypes.PYFUNCTYPE if is_brief else ctypes.CFUNCTYPE)(ctypes.c_int32)(kernel.address)
        entry.argtypes = None  # type: ignore[assignment]
        # It returns a status, which is 0 unless the kernel failed.
        self.run = partial(entry, _DISCARDED, ctypes.byref(self._exception), *map(ctypes.c_void_p.from_param, words))

    def error(self, status: int) -> Exception:
        return failure(self._address, status, self._exception.value)


class Buffers:
    def __init__(self, cells: Array, batch: Batch, is_brief: bool) -> None:
        """`batch` reads the rows of `cells`."""
        self.cells, self._cells, self.batch = cells, Cells(values=cells), batch
        self.offset = batch.offset = np.zeros(len(cells))
        self.coding, self.inputs, self.out = batch.coding, batch.coding.plan.inputs.tolist(), batch.out
        self.row, self.answer = cells[0], self.out[0]
        if len(cells) > ROWS:
            steps = (code_tile, self.coding.address), (tile_predictor(batch.packed.has_large), batch.address)
            self.calls = [
                BoundKernel(*step, tile, 0) for tile in range(-(-len(cells) // PREDICTION_TILE)) for step in steps
            ]
        else:
            self.calls = [BoundKernel(predict_rows, batch.address, self._cells.address, is_brief=is_brief)]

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
        for call in self.calls[: 2 * -(-n_rows // PREDICTION_TILE)]:
            if status := call.run():
                raise call.error(status)
        return self.out[:n_rows].copy()
