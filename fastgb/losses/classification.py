"""Log loss: one score for two classes, and one for each of more."""

from collections.abc import Iterator

import numpy as np
from numba import float32, float64

from fastgb.data.examples import Examples
from fastgb.kernels.partition import block_range
from fastgb.losses.base import Loss, Target, Targets, gradient_kernel, loss_kernel
from fastgb.losses.links import ROWS, apply_link, top_score
from fastgb.losses.start import newton_start
from fastgb.runtime.arithmetic import exact_log, exp32, exp64, log64, single
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.structs import Array
from fastgb.runtime.vectors import Vector, full, interleave, like, load, maximum, store, where

MAX_CLASSES = 10_000


@inline
def _logistic_derivatives(score: Vector, label: Vector, _: float) -> tuple[Vector, Vector]:
    """From the probability of the wrong class, which stays precise where 1 - p would round to 0."""
    sign = single(label) * -2 + 1
    wrong = single(score) * sign
    odds = exp32(-abs(wrong))
    larger = like(odds, 1) / (odds + 1)
    return where(wrong > 0, larger, odds * larger) * sign, odds * larger * larger


@inline
def _logistic(score: Vector, label: Vector, _: float) -> Vector:
    return maximum(score * (label * -2 + 1), 0) + log64(exp64(-abs(score)) + 1)


@kernel
def softmax_gradients(targets: Targets, block: int) -> int:
    scores, derivatives = targets.scores, targets.derivatives
    first, end = block_range(targets.block_size, block, len(targets.labels))
    for row in range(first, end, ROWS):
        top, label = top_score(scores, row), single(load(targets.labels, row, ROWS))
        own, others = full(0, float32, ROWS), full(0, float32, ROWS)
        for output in range(len(scores)):
            odds = exp32(single(load(scores[output], row, ROWS) - top))
            store(derivatives[output], 2 * row, odds)
            own, others = where(label == output, odds, own), others + where(label == output, 0, odds)
        share = like(own, 1) / (own + others)
        for output in range(len(scores)):
            p = load(derivatives[output], 2 * row, ROWS) * share
            rest = where(label == output, others * share, maximum(-p + 1, own * share))
            store(derivatives[output], 2 * row, interleave(p * rest, where(label == output, -rest, p)))
    return (end - first) * len(scores)


@kernel
def softmax_losses(targets: Targets, block: int) -> int:
    first, end = block_range(targets.block_size, block, len(targets.labels))
    for row in range(first, end, ROWS):
        top, label = top_score(targets.scores, row), load(targets.labels, row, ROWS)
        own, odds = full(0, float64, ROWS), full(0, float64, ROWS)
        for output in range(len(targets.scores)):
            score = load(targets.scores[output], row, ROWS) - top
            own, odds = where(label == output, score, own), odds + exp64(score)
        store(targets.losses, row, log64(odds) - own)
    return (end - first) * len(targets.scores)


def distinct(labels: Array) -> Array:
    if labels.dtype.kind in "biuf" and len(labels):
        ends = np.array([labels.min(), labels.max()])
        labels = ends if ((labels == ends[0]) | (labels == ends[1])).all() else labels  # far quicker than sorting
    return np.array(sorted(set(labels.tolist())), object) if labels.dtype == object else np.unique(labels)


def class_numbers(labels: Array, classes: Array) -> Array:
    """Each label's position among the classes, or -1."""
    if labels.dtype.kind in "biuf" and classes.dtype.kind in "biuf" and len(classes) <= 2:
        return (
            (labels == classes[-1]) * np.int16(len(classes)) + (labels == classes[0]) * np.int16(len(classes) - 1) - 1
        )
    if labels.dtype.kind == classes.dtype.kind != "O":
        numbers = np.searchsorted(classes[:-1], labels)
        return np.where(classes[numbers] == labels, numbers, -1)
    positions = {label: number for number, label in enumerate(classes.tolist())}
    return np.array([positions.get(label, -1) for label in labels.tolist()], np.int64)


class LogLoss(Loss):
    name, max_step = "log_loss", 3.0
    classes: Array

    def __init__(self, classes: Array) -> None:
        if len(classes) > MAX_CLASSES:
            raise ValueError(
                f"y has {len(classes):,} classes, but the limit is {MAX_CLASSES:,}. "
                "For numbers, use loss='squared_error'."
            )
        if classes.dtype.kind == "f" and len(classes) > 2 and (classes != np.round(classes)).any():
            raise ValueError(
                "Unknown label type: y is continuous, but log_loss needs classes. Use loss='squared_error'."
            )
        self.classes = classes
        if len(classes) <= 2:
            self.link = "logit"
            self.gradients, self.losses = gradient_kernel(_logistic_derivatives), loss_kernel(_logistic)
        else:
            self.link, self.settings = "softmax", [0.0] * len(classes)
            self.gradients, self.losses = softmax_gradients, softmax_losses

    def encode(self, labels: Array) -> Array:
        numbers = class_numbers(labels, self.classes)
        if numbers.min(initial=0) < 0:
            unknown = distinct(labels[numbers < 0])[:5].tolist()
            raise ValueError(
                f"The classes {unknown} are not among the training labels. Drop those rows or train on some."
            )
        return numbers

    def statistic_targets(self, examples: Examples) -> Iterator[Target]:
        if examples.offset is not None:
            return iter([Target(examples.labels - apply_link("logit", examples.offset[None])[1])])
        return (Target(examples.labels == number) for number in (range(self.n_outputs) if self.n_outputs > 1 else [1]))

    def start(self, examples: Examples) -> list[float]:
        labels, weights = examples.labels, examples.weights
        if len(self.classes) == 1:
            return [-40.0]
        if (offset := examples.offset) is not None:

            def derivatives(score: float) -> tuple[Array, Array]:
                no, yes = apply_link("logit", offset[None] + score)
                return yes - labels, no * yes

            return [newton_start(derivatives, weights)]
        amounts = examples.weight_by(labels, len(self.classes))
        logs = [exact_log(amount) if amount else exact_log(max(amounts)) - 20 for amount in amounts]
        return [logs[1] - logs[0]] if len(logs) == 2 else [each - exact_log(sum(amounts)) for each in logs]
