"""Log loss: logistic with one score for two classes, and softmax with a score for each of more.

Labels are encoded as their positions among the sorted classes. Derivatives are worked out in float32.
"""

from collections.abc import Iterator

import numpy as np
from numba import float32, float64

from fastgb.data.examples import Examples
from fastgb.kernels.partition import block_range
from fastgb.losses.base import MAX_LOG_STEP, Loss, StatisticTarget
from fastgb.losses.links import ROWS, apply_link
from fastgb.losses.rowwise import Targets, gradient_kernel, loss_kernel
from fastgb.losses.start import newton_start
from fastgb.runtime.arithmetic import exact_log, exp32, exp64, log64, to_float32
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.spans import clear, copy, on_stack, skip
from fastgb.runtime.structs import Array, Doubles
from fastgb.runtime.vectors import Vector, interleave, like, load, maximum, store, where

MAX_CLASSES = 10_000
ONE_CLASS_START = -40.0  # log odds at which the only class has a probability of 1, to the last bit
ABSENT_CLASS_GAP = 20  # a class with no training rows starts this far below the commonest, and not at minus infinity
# Softmax takes so many rows of one class at a time. With fewer, the classes would evict each other from the cache.
_TILE = 256


@inline
def _logistic_derivatives(score: Vector, label: Vector, _: float) -> tuple[Vector, Vector]:
    """From the probability of the wrong class, which stays precise where 1 - p would round to 0."""
    sign = to_float32(label) * -2 + 1  # 1 for the first class, and -1 for the second
    wrong_score = to_float32(score) * sign
    odds = exp32(-abs(wrong_score))
    larger = like(odds, 1) / (odds + 1)
    smaller = odds * larger
    return where(wrong_score > 0, larger, smaller) * sign, smaller * larger


@inline
def _logistic(score: Vector, label: Vector, _: float) -> Vector:
    wrong_score = score * (label * -2 + 1)
    return maximum(wrong_score, 0) + log64(exp64(-abs(score)) + 1)


@inline
def _find_tops(scores: Array, first: int, tops: Doubles) -> None:
    """Set `tops[row]` to the largest of `scores[output][first + row]`."""
    copy(skip(scores[0], first), tops, _TILE)
    for output in range(1, len(scores)):
        for row in range(0, _TILE, ROWS):
            store(tops, row, maximum(load(tops, row, ROWS), load(scores[output], first + row, ROWS)))


@kernel
def softmax_gradients(targets: Targets, block: int) -> int:
    """Fill a block's `derivatives` for every class: the gradient p - y, and the hessian p (1 - p).

    All classes are first treated as wrong ones, and then each row's own class is put right.
    """
    scores = targets.scores
    tops = on_stack(float64, _TILE)
    true_odds = on_stack(float32, _TILE)
    wrong_odds = on_stack(float32, _TILE)
    normalisers = on_stack(float32, _TILE)
    labels = on_stack(float32, _TILE)
    start, end = block_range(targets.block_size, block, len(targets.labels))
    for first in range(start, end, _TILE):
        _find_tops(scores, first, tops)
        clear(wrong_odds, _TILE)
        for row in range(0, _TILE, ROWS):
            store(labels, row, to_float32(load(targets.labels, first + row, ROWS)))
        for output in range(len(scores)):
            kept = skip(targets.derivatives[output], 2 * first)  # holds the odds until the last loop
            for row in range(0, _TILE, ROWS):
                odds = exp32(to_float32(load(scores[output], first + row, ROWS) - load(tops, row, ROWS)))
                store(kept, 2 * row, odds)
                store(wrong_odds, row, load(wrong_odds, row, ROWS) + where(load(labels, row, ROWS) == output, 0, odds))
        for row in range(_TILE):
            vector_start = 2 * (first + (row & -ROWS))
            true_odds[row] = targets.derivatives[int(labels[row])][vector_start + row % ROWS]
        for row in range(0, _TILE, ROWS):
            all_odds = load(true_odds, row, ROWS) + load(wrong_odds, row, ROWS)
            store(normalisers, row, like(all_odds, 1) / all_odds)
        for output in range(len(scores)):
            out = skip(targets.derivatives[output], 2 * first)
            for row in range(0, _TILE, ROWS):
                normaliser = load(normalisers, row, ROWS)
                p = load(out, 2 * row, ROWS) * normaliser
                rest = maximum(-p + 1, load(true_odds, row, ROWS) * normaliser)  # stays above 0 where p rounds to 1
                store(out, 2 * row, interleave(p * rest, p))
        for row in range(_TILE):
            own = skip(targets.derivatives[int(labels[row])], 2 * (first + row))
            own_rest = wrong_odds[row] * normalisers[row]
            own[0] = own[1] * own_rest
            own[1] = -own_rest
    return (end - start) * len(scores)


@kernel
def softmax_losses(targets: Targets, block: int) -> int:
    """Fill a block's `losses` with minus the log of the true class's probability."""
    scores = targets.scores
    tops = on_stack(float64, _TILE)
    start, end = block_range(targets.block_size, block, len(targets.labels))
    for first in range(start, end, _TILE):
        _find_tops(scores, first, tops)
        out = skip(targets.losses, first)  # holds the sums of the odds at first
        clear(out, _TILE)
        for output in range(len(scores)):
            for row in range(0, _TILE, ROWS):
                odds = exp64(load(scores[output], first + row, ROWS) - load(tops, row, ROWS))
                store(out, row, load(out, row, ROWS) + odds)
        for row in range(0, _TILE, ROWS):
            store(out, row, log64(load(out, row, ROWS)))
        for row in range(_TILE):
            out[row] -= scores[int(targets.labels[first + row])][first + row] - tops[row]
    return (end - start) * len(scores)


def distinct(labels: Array) -> Array:
    """The distinct labels, sorted."""
    if labels.dtype == object:
        return np.array(sorted(set(labels.tolist())), object)
    if labels.dtype.kind in "biuf" and len(labels):
        ends = np.array([labels.min(), labels.max()])
        if ((labels == ends[0]) | (labels == ends[1])).all():  # far quicker than sorting
            return np.unique(ends)
    return np.unique(labels)


def class_numbers(labels: Array, classes: Array) -> Array:
    """Each label's position among the sorted classes, or -1."""
    if labels.dtype.kind in "biuf" and classes.dtype.kind in "biuf" and len(classes) <= 2:
        # Arithmetic on masks is quicker than a search. A label counts 1 for the first class and 2 for a second.
        for_last = (labels == classes[-1]) * np.int16(len(classes))
        for_first = (labels == classes[0]) * np.int16(len(classes) - 1)
        return for_last + for_first - 1
    if labels.dtype.kind == classes.dtype.kind != "O":
        numbers = np.searchsorted(classes[:-1], labels)
        return np.where(classes[numbers] == labels, numbers, -1)
    positions = {label: number for number, label in enumerate(classes.tolist())}
    return np.array([positions.get(label, -1) for label in labels.tolist()], np.int64)


class LogLoss(Loss):
    name = "log_loss"
    max_step = MAX_LOG_STEP
    classes: Array

    def __init__(self, classes: Array) -> None:
        if len(classes) > MAX_CLASSES:
            fault = f"y has {len(classes):,} classes, but the limit is {MAX_CLASSES:,}."
            raise ValueError(f"{fault} For numbers, use loss='squared_error'.")
        if classes.dtype.kind == "f" and len(classes) > 2 and (classes != np.round(classes)).any():
            fault = "Unknown label type: y is continuous, but log_loss needs classes."
            raise ValueError(f"{fault} Use loss='squared_error'.")
        self.classes = classes
        if len(classes) <= 2:
            self.link = "logit"
            self.gradients, self.losses = gradient_kernel(_logistic_derivatives), loss_kernel(_logistic)
        else:
            self.link = "softmax"
            self.settings = [0.0] * len(classes)
            self.gradients, self.losses = softmax_gradients, softmax_losses

    def encode(self, labels: Array) -> Array:
        numbers = class_numbers(labels, self.classes)
        if numbers.min(initial=0) < 0:
            unknown = distinct(labels[numbers < 0])[:5].tolist()
            fault = f"The classes {unknown} are not among the training labels."
            raise ValueError(f"{fault} Drop those rows or train on some.")
        return numbers

    def statistic_targets(self, examples: Examples) -> Iterator[StatisticTarget]:
        if examples.offset is not None:
            _, expected = apply_link("logit", examples.offset[None])
            yield StatisticTarget(examples.labels - expected)
        elif self.n_outputs == 1:
            yield StatisticTarget(examples.labels == 1)
        else:
            for number in range(self.n_outputs):
                yield StatisticTarget(examples.labels == number)

    def start(self, examples: Examples) -> list[float]:
        if len(self.classes) == 1:
            return [ONE_CLASS_START]
        if (offset := examples.offset) is not None:  # the best constant log odds then have no closed form

            def derivatives(score: float) -> tuple[Array, Array]:
                no, yes = apply_link("logit", offset[None] + score)
                return yes - examples.labels, no * yes

            return [newton_start(derivatives, examples)]
        totals = examples.weight_by(examples.labels, len(self.classes))
        log_of_absent = exact_log(max(totals)) - ABSENT_CLASS_GAP
        logs = [exact_log(total) if total else log_of_absent for total in totals]
        if len(logs) == 2:
            return [logs[1] - logs[0]]
        log_of_all = exact_log(sum(totals))
        return [log - log_of_all for log in logs]
