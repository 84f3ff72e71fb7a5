"""From a tile's scores to probabilities. NumPy's exp would give other bits on other processors."""

from numba import float64

from fastgb.inference.scoring import Batch, rows_in
from fastgb.losses.base import ROWS
from fastgb.losses.classification import top_score
from fastgb.runtime.arithmetic import exp64
from fastgb.runtime.compiler import kernel
from fastgb.runtime.vectors import full, like, load, store, where


@kernel
def logistic_link(batch: Batch, tile: int, thread: int) -> None:
    scores = batch.scores[thread]
    for row in range(0, rows_in(batch, tile), ROWS):
        score = load(scores[0], row, ROWS)
        odds = exp64(-abs(score))
        larger = like(odds, 1) / (odds + 1)
        store(scores[0], row, where(score > 0, odds * larger, larger))
        store(scores[1], row, where(score > 0, larger, odds * larger))


@kernel
def softmax_link(batch: Batch, tile: int, thread: int) -> None:
    scores = batch.scores[thread]
    for row in range(0, rows_in(batch, tile), ROWS):
        top, total = top_score(scores, row), full(0, float64, ROWS)
        for output in range(len(scores)):
            odds = exp64(load(scores[output], row, ROWS) - top)
            store(scores[output], row, odds)
            total += odds
        for output in range(len(scores)):
            store(scores[output], row, load(scores[output], row, ROWS) / total)


LINK_KERNELS = {"logit": logistic_link, "softmax": softmax_link}
