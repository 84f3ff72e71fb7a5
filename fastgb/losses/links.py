"""Links: how a row's scores become its prediction. `LINKS` holds all that prediction, `formats/` and `plot/` know.

The kernels use `exp64`, since NumPy's `exp` gives other bits on other processors.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numba import float64

from fastgb.params import MAX_QUANTILES
from fastgb.runtime.arithmetic import exp64
from fastgb.runtime.compiler import Kernel, inline, kernel
from fastgb.runtime.integers import round_up
from fastgb.runtime.structs import Array, Struct
from fastgb.runtime.vectors import Vector, full, like, load, maximum, minimum, store, where

ROWS = 16  # in one vector of a loss's or a link's kernel


class Tiles(Struct):
    """Each thread's scores, which a link's kernel replaces with predictions."""

    scores: Annotated[Array, np.float64, 3]  # [thread][output][row]: `n_linked` outputs, and a multiple of ROWS rows


@inline
def top_score(scores: Array, row: int) -> Vector:
    """The largest over the outputs of `scores`, [output][row], for the vector of rows from `row` on."""
    top = load(scores[0], row, ROWS)
    for output in range(1, len(scores)):
        top = maximum(top, load(scores[output], row, ROWS))
    return top


@kernel
def log_link(tiles: Tiles, _: int, thread: int) -> None:
    """From the log of a value to the value."""
    scores = tiles.scores[thread][0]
    for row in range(0, len(scores), ROWS):
        store(scores, row, exp64(load(scores, row, ROWS)))


@kernel
def logistic_link(tiles: Tiles, _: int, thread: int) -> None:
    """From the second class's log odds, in output 0, to both probabilities. The smaller keeps all its digits."""
    scores = tiles.scores[thread]
    for row in range(0, len(scores[0]), ROWS):
        score = load(scores[0], row, ROWS)
        odds = exp64(-abs(score))
        larger = like(odds, 1) / (odds + 1)
        smaller = odds * larger
        store(scores[0], row, where(score > 0, smaller, larger))
        store(scores[1], row, where(score > 0, larger, smaller))


@kernel
def softmax_link(tiles: Tiles, _: int, thread: int) -> None:
    """From each class's score to its probability."""
    scores = tiles.scores[thread]
    for row in range(0, len(scores[0]), ROWS):
        top = top_score(scores, row)
        total = full(0, float64, ROWS)
        for output in range(len(scores)):
            odds = exp64(load(scores[output], row, ROWS) - top)
            store(scores[output], row, odds)
            total += odds
        for output in range(len(scores)):
            store(scores[output], row, load(scores[output], row, ROWS) / total)


@kernel
def sorted_link(tiles: Tiles, _: int, thread: int) -> None:
    """Sort each row's quantiles, by insertion. They then never cross, lose no more, and stay monotone."""
    scores = tiles.scores[thread]
    for row in range(0, len(scores[0]), ROWS):
        for last in range(1, len(scores)):
            for output in range(last, 0, -1):
                lower = load(scores[output - 1], row, ROWS)
                upper = load(scores[output], row, ROWS)
                store(scores[output - 1], row, minimum(lower, upper))
                store(scores[output], row, maximum(lower, upper))


def _logistic_in_onnx(graph: Any, scores: str, width: int) -> str:
    """A softmax beside a score of zero, since 1 - sigmoid would lose the digits of a small probability."""
    both = graph.apply("Softmax", graph.apply("Pad", scores, graph.constant([0, 1, 0, 0])))
    return graph.apply("Gather", both, graph.constant(np.arange(width)), axis=1)  # a model may have seen one class


def _sorted_in_onnx(graph: Any, scores: str, width: int) -> str:
    return graph.apply("TopK", scores, graph.constant([width]), n_outputs=2, largest=0)


def _suits_values(n_outputs: int, n_classes: int | None) -> bool:
    return n_classes is None and 0 < n_outputs <= MAX_QUANTILES


@dataclass(frozen=True)
class Link:
    kernel: Kernel | None  # (Tiles, task, thread); None if the scores are the predictions
    # The same as ONNX nodes: (a `formats.onnx_graph.Graph`, the scores, the predictions a row) gives the predictions.
    in_onnx: Callable[[Any, str, int], str]
    suits: Callable[[int, int | None], bool] = _suits_values  # whether a model can have this many outputs and classes
    score_name: str = "{}"  # what a score is, where {} is "prediction", a class or a quantile
    has_one_score_for_two_classes: bool = False  # it is the second's, and the first's is its negative

    @property
    def address(self) -> int:
        """That of its kernel, for another kernel to call, or 0 if it has none."""
        return 0 if self.kernel is None else self.kernel.address


LINKS = {
    "identity": Link(None, lambda graph, scores, width: scores),
    "log": Link(log_link, lambda graph, scores, width: graph.apply("Exp", scores), score_name="log of the {}"),
    "logit": Link(
        logistic_link,
        _logistic_in_onnx,
        suits=lambda n_outputs, n_classes: n_outputs == 1 and n_classes in (1, 2),
        score_name="log odds of {}",
        has_one_score_for_two_classes=True,
    ),
    "softmax": Link(
        softmax_link,
        lambda graph, scores, width: graph.apply("Softmax", scores),
        suits=lambda n_outputs, n_classes: n_outputs > 2 and n_classes == n_outputs,
        score_name="score of {}",
    ),
    "sorted": Link(sorted_link, _sorted_in_onnx),
}


def n_linked(link: str, n_outputs: int) -> int:
    """How many values a link makes of a row's `n_outputs` scores."""
    return 2 if LINKS[link].has_one_score_for_two_classes else n_outputs


def apply_link(link: str, raw: Array) -> Array:
    """The predictions for the scores `raw`, as a new array. Both are [output][row]."""
    n_outputs, n_rows = raw.shape
    tiles = Tiles(scores=np.zeros((1, n_linked(link, n_outputs), round_up(n_rows, ROWS))))
    tiles.scores[0, :n_outputs, :n_rows] = raw
    if (link_kernel := LINKS[link].kernel) is not None:
        link_kernel(tiles, 0, 0)
    return tiles.scores[0, :, :n_rows]


def exp(values: Array) -> Array:
    """`np.exp` of a flat array, with the same bits on any processor."""
    return apply_link("log", values[None])[0]
