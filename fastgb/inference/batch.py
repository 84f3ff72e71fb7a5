"""The kernels that take rows all the way from a table to the answers."""

from typing import Annotated

import numpy as np
from numba import int8

from fastgb.features.coding import Sources
from fastgb.inference.inputs import Recipe, SparseRows, code_row, code_sparse, code_tile
from fastgb.inference.packing import TILE, Packed
from fastgb.inference.scoring import score_row, score_tile
from fastgb.losses.links import ROWS, Tiles
from fastgb.runtime.atomics import call_at
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.spans import as_span
from fastgb.runtime.structs import Array, Doubles, Struct


class Batch(Struct):
    packed: Packed
    recipe: Recipe
    sources: Sources  # [input]
    n_rows: int
    n_coded: int  # columns of codes that an earlier kernel makes
    offset: Doubles  # or empty
    adds_offset: bool
    link: int  # the address of its kernel, or 0
    tiles_address: int
    levels: Annotated[Array, np.int32, 2]  # [thread][list][row]
    lanes: Annotated[Array, np.uint8, 2]  # [thread][lane][row]
    tiles: Tiles
    out: Annotated[Array, np.float64, 2]  # [row][output]


@inline
def _finish(batch: Batch, first: int, count: int, thread: int) -> None:
    scores = batch.tiles.scores[thread]
    for output in range(len(batch.packed.start) if batch.adds_offset else 0):
        for row in range(count):
            scores[output][row] += batch.offset[first + row]
    if batch.link:
        call_at(batch.link, (0, batch.tiles_address, 0, thread))
    for output in range(len(batch.out[0])):
        for row in range(count):
            batch.out[first + row][output] = scores[output][row]


@kernel
def code_sparse_tile(batch: Batch, rows: SparseRows, tile: int, thread: int) -> None:
    code_sparse(batch.recipe, rows, tile * TILE, min(TILE, batch.n_rows - tile * TILE), batch.lanes[thread])


@kernel
def predict_tile(batch: Batch, tile: int, thread: int) -> None:
    first, count, lanes = tile * TILE, min(TILE, batch.n_rows - tile * TILE), batch.lanes[thread]
    code_tile(batch.recipe, batch.sources, first, count, batch.n_coded, batch.levels[thread], lanes)
    for output in range(len(batch.packed.start)):
        score_tile(batch.packed, output, as_span(lanes, int8), count, batch.tiles.scores[thread][output])
    _finish(batch, first, count, thread)


@kernel
def predict_rows(batch: Batch) -> None:
    """One by one, for rows too few to be worth a tile."""
    lanes = batch.lanes[0]
    for row in range(min(batch.n_rows, ROWS)):
        code_row(batch.recipe, batch.sources, row, batch.levels[0], lanes)
        for output in range(len(batch.packed.start)):
            batch.tiles.scores[0][output][row] = score_row(batch.packed, output, as_span(lanes, int8))
    _finish(batch, 0, batch.n_rows, 0)
