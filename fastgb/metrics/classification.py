"""Scores of class probabilities, [class][row], against class numbers. `catalogue.py` lists them.

All are weighted, and with more than two classes all but accuracy are plain means over the classes.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from fastgb.data.examples import Examples
from fastgb.runtime.exact_sums import exact_sum
from fastgb.runtime.structs import Array


def judged_classes(n_classes: int) -> range:
    """The second of two classes, or each of more against the rest."""
    return range(n_classes) if n_classes > 2 else range(1, 2)


def _hits_and_misses(probability: Array, is_positive: Array, weights: Array | None) -> tuple[Array, Array]:
    """[threshold]: the weight of the positives, and of the negatives, at or above it. The first admits none."""
    # Weights are added in this order, so with them it must be the same on every machine.
    order = np.argsort(-probability, kind=None if weights is None else "stable")
    ends_of_ties = np.flatnonzero(np.diff(probability[order], append=-1))
    sorted_weights = 1 if weights is None else weights[order]
    is_hit = is_positive[order]
    hits = np.cumsum(is_hit * sorted_weights)[ends_of_ties]
    misses = np.cumsum(~is_hit * sorted_weights)[ends_of_ties]
    return np.append(0, hits), np.append(0, misses)


def _mean_area(probabilities: Array, examples: Examples, area_under: Callable[[Array, Array], float]) -> float:
    """`area_under` receives a class's hits and misses, both divided by the weight of its positives."""
    areas = []
    for number in judged_classes(len(probabilities)):
        hits, misses = _hits_and_misses(probabilities[number], examples.labels == number, examples.weights)
        if hits[-1] and misses[-1]:
            areas.append(area_under(hits / hits[-1], misses / hits[-1]))
    if not areas:
        raise ValueError("This metric needs two classes among the validation rows. Validate on more, or on the loss.")
    return sum(areas) / len(areas)


def _area_under_roc(hits: Array, misses: Array) -> float:
    return exact_sum(np.diff(misses) * (hits[1:] + hits[:-1])) / (2 * misses[-1])


def _area_under_precision(hits: Array, misses: Array) -> float:
    return exact_sum(np.diff(hits) * hits[1:] / (hits + misses)[1:])


auc = partial(_mean_area, area_under=_area_under_roc)
average_precision = partial(_mean_area, area_under=_area_under_precision)


def accuracy(probabilities: Array, examples: Examples) -> float:
    return examples.mean((probabilities.argmax(axis=0) == examples.labels).astype(np.float64))


def f_score(probabilities: Array, examples: Examples) -> float:
    """F1, leaving out the classes that neither occur nor are predicted."""
    n_classes = len(probabilities)
    labels = examples.labels
    guesses = probabilities.argmax(axis=0)
    actual = np.array(examples.weight_by(labels, n_classes))
    guessed = np.array(examples.weight_by(guesses, n_classes))
    right = np.array(examples.weight_by(np.where(labels == guesses, labels, -1), n_classes))
    judged = [number for number in judged_classes(n_classes) if actual[number] + guessed[number]]
    return float(np.mean(2 * right[judged] / (actual + guessed)[judged])) if judged else 0.0
