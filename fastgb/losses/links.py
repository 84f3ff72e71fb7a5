"""From scores to values or probabilities, in place. NumPy's exp would give other bits on other processors."""

from typing import Annotated

import numpy as np
from numba import float64

from fastgb.runtime.arithmetic import exp64
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.structs import Array, Struct
from fastgb.runtime.vectors import Vector, full, like, load, maximum, minimum, store, where

ROWS = 16  # in a vector


class Tiles(Struct):
    scores: Annotated[Array, np.float64, 3]  # [thread][output][row]


@inline
def top_score(scores: Array, row: int) -> Vector:
    top = load(scores[0], row, ROWS)
    for output in range(1, len(scores)):
        top = maximum(top, load(scores[output], row, ROWS))
    return top


@kernel
def logistic_link(tiles: Tiles, _: int, thread: int) -> None:
    scores = tiles.scores[thread]
    for row in range(0, len(scores[0]), ROWS):
        score = load(scores[0], row, ROWS)
        odds = exp64(-abs(score))
        larger = like(odds, 1) / (odds + 1)
        store(scores[0], row, where(score > 0, odds * larger, larger))
        store(scores[1], row, where(score > 0, larger, odds * larger))


@kernel
def softmax_link(tiles: Tiles, _: int, thread: int) -> None:
    scores = tiles.scores[thread]
    for row in range(0, len(scores[0]), ROWS):
        top, total = top_score(scores, row), full(0, float64, ROWS)
        for output in range(len(scores)):
            odds = exp64(load(scores[output], row, ROWS) - top)
            store(scores[output], row, odds)
            total += odds
        for output in range(len(scores)):
            store(scores[output], row, load(scores[output], row, ROWS) / total)


@kernel
def log_link(tiles: Tiles, _: int, thread: int) -> None:
    scores = tiles.scores[thread][0]
    for row in range(0, len(scores), ROWS):
        store(scores, row, exp64(load(scores, row, ROWS)))


@kernel
def sorted_link(tiles: Tiles, _: int, thread: int) -> None:
    """Sorting a row's quantiles keeps them from crossing, never raises their loss, and keeps them monotone."""
    scores = tiles.scores[thread]
    for row in range(0, len(scores[0]), ROWS):
        for last in range(1, len(scores)):
            for output in range(last, 0, -1):
                lower, upper = load(scores[output - 1], row, ROWS), load(scores[output], row, ROWS)
                store(scores[output - 1], row, minimum(lower, upper))
                store(scores[output], row, maximum(lower, upper))


LINKS = {"identity": None, "logit": logistic_link, "softmax": softmax_link, "log": log_link, "sorted": sorted_link}


def n_linked(link: str, n_outputs: int) -> int:
    return 2 if link == "logit" else n_outputs


def apply_link(link: str, raw: Array) -> Array:
    """Both are [output][row]."""
    n_outputs, n_rows = raw.shape
    tiles = Tiles(scores=np.zeros((1, n_linked(link, n_outputs), -(-n_rows // ROWS) * ROWS)))
    tiles.scores[0, :n_outputs, :n_rows] = raw
    if linking := LINKS[link]:
        linking(tiles, 0, 0)
    return tiles.scores[0, :, :n_rows]


def exp(values: Array) -> Array:
    return apply_link("log", values[None])[0]
