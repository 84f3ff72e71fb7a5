"""The kernels that `predictor.py` runs on a `Batch`: sum the trees (`scoring.py`), add the offset, apply the link."""

import functools
from typing import Annotated

import numpy as np
from numba import int8

from fastgb.inference.coding import Coding, code_row, code_tile
from fastgb.inference.packing import Packed
from fastgb.inference.planes import PREDICTION_TILE
from fastgb.inference.scoring import add_shared_to_row, add_shared_to_tile, score_row, tile_scorer
from fastgb.inference.set_planes import write_row_sets
from fastgb.losses.links import Tiles
from fastgb.runtime.atomics import call_kernel
from fastgb.runtime.compiler import Kernel, inline, kernel
from fastgb.runtime.spans import as_span, copy
from fastgb.runtime.structs import Array, Doubles, Struct


class Batch(Struct):
    """A table to predict, the model that predicts it, and room for the answers."""

    packed: Packed
    coding: Coding
    offset: Doubles = np.empty(0)  # [row], if `adds_offset`
    adds_offset: bool = False
    link: int  # the address of its kernel, or 0
    tiles: Tiles  # each thread's scores, which the link changes in place
    tiles_address: int  # the link's argument
    row_scores: Annotated[Array, np.float64, 3]  # [thread][row][output]: where shared trees are added; else empty
    out: Annotated[Array, np.float64, 2]  # [row][output]


class Cells(Struct):
    """The table that a batch's sources point into, so that a row can be read as one span."""

    values: Annotated[Array, np.float64, 2]  # [row][column]


@inline
def _write_answers(batch: Batch, first: int, count: int, thread: int) -> None:
    """Take a thread's scores through the offset and the link, to `count` rows of `out` from `first` on."""
    scores = batch.tiles.scores[thread]
    if batch.adds_offset:
        for output in range(len(batch.packed.start)):
            for row in range(count):
                scores[output][row] += batch.offset[first + row]
    if batch.link:
        call_kernel(batch.link, (batch.tiles_address, 0, thread))
    for output in range(len(batch.out[0])):
        for row in range(count):
            batch.out[first + row][output] = scores[output][row]


@functools.cache
def _tile_predictor(has_large: bool) -> Kernel:
    score_tile = tile_scorer(has_large)

    @kernel
    def predict_tile(batch: Batch, tile: int, thread: int) -> None:
        """Write a tile's rows of `out`, from the planes that `code_tile` has just made on this thread."""
        first = tile * PREDICTION_TILE
        count = min(PREDICTION_TILE, batch.coding.n_rows - first)
        planes = as_span(batch.coding.planes[thread], int8)
        for output in range(len(batch.packed.start)):
            score_tile(batch.packed, output, planes, count, batch.tiles.scores[thread][output])
        _write_answers(batch, first, count, thread)

    return predict_tile


@inline
def _start_rows(batch: Batch, count: int, thread: int) -> None:
    for row in range(count):
        copy(batch.packed.start, batch.row_scores[thread][row], len(batch.packed.start))


@inline
def _write_row_scores(batch: Batch, first: int, count: int, thread: int) -> None:
    """As `_write_answers`, from the thread's `row_scores`."""
    for output in range(len(batch.packed.start)):
        for row in range(count):
            batch.tiles.scores[thread][output][row] = batch.row_scores[thread][row][output]
    _write_answers(batch, first, count, thread)


@kernel
def predict_shared_tile(batch: Batch, tile: int, thread: int) -> None:
    """As `predict_tile`, for shared trees."""
    first = tile * PREDICTION_TILE
    count = min(PREDICTION_TILE, batch.coding.n_rows - first)
    _start_rows(batch, count, thread)
    add_shared_to_tile(batch.packed, as_span(batch.coding.planes[thread], int8), count, batch.row_scores[thread])
    _write_row_scores(batch, first, count, thread)


def tile_calls(batch: Batch) -> list[tuple[Kernel, Struct]]:
    """The kernels that predict one tile, in order, each with its struct. They also take the tile and the thread."""
    predict = predict_shared_tile if batch.row_scores.size else _tile_predictor(batch.packed.has_large)
    return [(code_tile, batch.coding), (predict, batch)]


@kernel
def predict_rows(batch: Batch, cells: Cells) -> None:
    """Write all of `out`, coding and scoring one row at a time. It is for rows too few to be worth a tile."""
    planes = as_span(batch.coding.planes[0], int8)
    for row in range(batch.coding.n_rows):
        code_row(batch.coding, cells.values[row], row)
        write_row_sets(batch.packed.sets, planes)
        for output in range(len(batch.packed.start)):
            batch.tiles.scores[0][output][row] = score_row(batch.packed, output, planes)
    _write_answers(batch, 0, batch.coding.n_rows, 0)


@kernel
def predict_shared_rows(batch: Batch, cells: Cells) -> None:
    """As `predict_rows`, for shared trees."""
    _start_rows(batch, batch.coding.n_rows, 0)
    for row in range(batch.coding.n_rows):
        code_row(batch.coding, cells.values[row], row)
        write_row_sets(batch.packed.sets, batch.coding.planes[0])
        add_shared_to_row(batch.packed, as_span(batch.coding.planes[0], int8), batch.row_scores[0][row])
    _write_row_scores(batch, 0, batch.coding.n_rows, 0)
