"""The kernels that turn coded rows into answers: scores, offset, link."""

import functools
from typing import Annotated

import numpy as np
from numba import int8

from fastgb.inference.coding import Coding, code_row
from fastgb.inference.packing import PREDICTION_TILE, Packed
from fastgb.inference.scoring import score_row, tile_scorer
from fastgb.losses.links import Tiles
from fastgb.runtime.atomics import call_kernel
from fastgb.runtime.compiler import Kernel, inline, kernel
from fastgb.runtime.spans import as_span
from fastgb.runtime.structs import Array, Doubles, Struct


class Batch(Struct):
    packed: Packed
    coding: Coding
    offset: Doubles  # or empty
    adds_offset: bool
    link: int  # the address of its kernel, or 0
    tiles_address: int
    tiles: Tiles
    out: Annotated[Array, np.float64, 2]  # [row][output]


class Cells(Struct):
    values: Annotated[Array, np.float64, 2]  # the table that a batch's sources point into


@inline
def _finish(batch: Batch, first: int, count: int, thread: int) -> None:
    scores = batch.tiles.scores[thread]
    for output in range(len(batch.packed.start) if batch.adds_offset else 0):
        for row in range(count):
            scores[output][row] += batch.offset[first + row]
    if batch.link:
        call_kernel(batch.link, (batch.tiles_address, 0, thread))
    for output in range(len(batch.out[0])):
        for row in range(count):
            batch.out[first + row][output] = scores[output][row]


@functools.cache
def tile_predictor(has_large: bool) -> Kernel:
    score_tile = tile_scorer(has_large)

    @kernel
    def predict_tile(batch: Batch, tile: int, thread: int) -> None:
        """It follows `code_tile`."""
        first, count, lanes = (
            tile * PREDICTION_TILE,
            min(PREDICTION_TILE, batch.coding.n_rows - tile * PREDICTION_TILE),
            batch.coding.lanes[thread],
        )
        for output in range(len(batch.packed.start)):
            score_tile(batch.packed, output, as_span(lanes, int8), count, batch.tiles.scores[thread][output])
        _finish(batch, first, count, thread)

    return predict_tile


@kernel
def predict_rows(batch: Batch, cells: Cells) -> None:
    """One by one, for rows too few to be worth a tile."""
    lanes = batch.coding.lanes[0]
    for row in range(batch.coding.n_rows):
        code_row(batch.coding, cells.values[row], row)
        for output in range(len(batch.packed.start)):
            batch.tiles.scores[0][output][row] = score_row(batch.packed, output, as_span(lanes, int8))
    _finish(batch, 0, batch.coding.n_rows, 0)
