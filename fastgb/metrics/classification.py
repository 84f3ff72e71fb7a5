"""Scores of class probabilities, [class][row], against class numbers."""

from collections.abc import Callable

import numpy as np

from fastgb.data.examples import Examples
from fastgb.runtime.arithmetic import exact_sum
from fastgb.runtime.structs import Array


def _judged_classes(probabilities: Array) -> range:
    """The second of two classes, or each of more against the rest."""
    return range(len(probabilities)) if len(probabilities) > 2 else range(1, 2)


def _area(probabilities: Array, examples: Examples, under: Callable[[Array, Array], float]) -> float:
    """`under` receives the weight of the positives and of the negatives at or above each threshold, from none on."""
    areas = []
    for number in _judged_classes(probabilities):
        order = np.argsort(-probabilities[number], kind="stable" if examples.weights is not None else None)
        ends = np.flatnonzero(np.diff(probabilities[number][order], append=-1))
        weights, is_positive = (
            1 if examples.weights is None else examples.weights[order],
            examples.labels[order] == number,
        )
        positives, negatives = (np.append(0, np.cumsum(each * weights)[ends]) for each in (is_positive, ~is_positive))
        if positives[-1] and negatives[-1]:
            areas.append(under(positives / positives[-1], negatives / positives[-1]))
    if not areas:
        raise ValueError("This metric needs two classes among the validation rows. Validate on more, or on the loss.")
    return sum(areas) / len(areas)


def auc(probabilities: Array, examples: Examples) -> float:
    return _area(
        probabilities,
        examples,
        lambda hits, misses: exact_sum(np.diff(misses) * (hits[1:] + hits[:-1])) / (2 * misses[-1]),
    )


def average_precision(probabilities: Array, examples: Examples) -> float:
    return _area(
        probabilities, examples, lambda hits, misses: exact_sum(np.diff(hits) * hits[1:] / (hits + misses)[1:])
    )


def accuracy(probabilities: Array, examples: Examples) -> float:
    return examples.mean((probabilities.argmax(axis=0) == examples.labels).astype(np.float64))


def f_score(probabilities: Array, examples: Examples) -> float:
    labels, guesses = examples.labels, probabilities.argmax(axis=0)
    actual, guessed, right = (
        np.array(examples.weight_by(each, len(probabilities)))
        for each in (labels, guesses, np.where(labels == guesses, labels, -1))
    )
    judged = [number for number in _judged_classes(probabilities) if actual[number] + guessed[number]]
    return float(np.mean(2 * right[judged] / (actual + guessed)[judged])) if judged else 0.0
