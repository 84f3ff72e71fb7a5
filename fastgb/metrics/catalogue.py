"""The metrics that `eval_metric` may name, and a user's own. `Loss.evaluator` works out the loss itself."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastgb.advice import advice_on_metric
from fastgb.data.examples import Examples
from fastgb.metrics import classification
from fastgb.metrics.ranking import Ranking
from fastgb.params import LOSSES
from fastgb.runtime.structs import Array

Scorer = Callable[[Array], float]  # of predictions, as [output][row]
# These take the probabilities, [class][row]. Higher is better.
OF_CLASSES: dict[str, Callable[[Array, Examples], float]] = {
    "auc": classification.auc,
    "average_precision": classification.average_precision,
    "accuracy": classification.accuracy,
    "f_score": classification.f_score,
}
# These take each row's prediction less its label. Lower is better.
OF_VALUES: dict[str, Callable[[Array, Examples], float]] = {
    "rmse": lambda errors, examples: math.sqrt(examples.mean(errors * errors)),
    "mae": lambda errors, examples: examples.mean(np.abs(errors)),
}
NAMES = "loss", *OF_CLASSES, *OF_VALUES, "ndcg", "ndcg@10", "coverage"
FROM_SUMS = "loss", "accuracy", "f_score", "coverage", *OF_VALUES, *LOSSES  # the others need all the rows in one place
_NDCG = re.compile(r"ndcg(?:@([1-9]\d*))?")  # with or without a number of top ranks


@dataclass(frozen=True)
class Metric:
    """A user's metric: `function(y, predicted)`, called with `sample_weight=` too if the rows have weights.

    `predicted` holds values, the second class's probabilities, or with more classes a column for each.
    """

    function: Callable[..., float]
    higher_is_better: bool
    name: str | None = None


def _check(metric: Any) -> None:
    if isinstance(metric, Metric):
        return
    if not isinstance(metric, str):
        raise TypeError(
            f"eval_metric holds {metric!r}, which does not say which way is better. "
            "Wrap a function as fastgb.Metric(function, higher_is_better=...)."
        )
    known = *NAMES, *LOSSES
    if metric not in known and not _NDCG.fullmatch(metric):
        message = f"eval_metric must be among {', '.join(NAMES)} or a Metric, but is {metric!r}."
        advice = advice_on_metric(metric, known)
        raise ValueError(f"{message} {advice}" if advice else message)


def listed(eval_metric: Any) -> list[Any]:
    """The metrics, checked, with the one that decides first. That is never coverage, of which more is not better."""
    metrics = list(eval_metric) if isinstance(eval_metric, list | tuple) else [eval_metric or "loss"]
    for metric in metrics:
        _check(metric)
    if metrics[0] != "coverage":
        return metrics
    others = [metric for metric in metrics if metric != "coverage"]
    return [*others, "coverage"] if others else ["loss", "coverage"]


def is_higher_better(eval_metric: Any) -> bool:
    """The direction of the first metric, which decides."""
    first = listed(eval_metric)[0]
    if isinstance(first, Metric):
        return first.higher_is_better
    return first in OF_CLASSES or bool(_NDCG.fullmatch(first))


def name_of(metric: str | Metric) -> str:
    return metric if isinstance(metric, str) else (metric.name or getattr(metric.function, "__name__", "metric"))


def worth_of_a_row(metric: str | Metric, examples: Examples) -> float:
    """The most that one row can change a metric that sees only the order or the choice of classes. 0 for others."""
    if not isinstance(metric, str) or metric not in OF_CLASSES:
        return 0.0
    if metric == "accuracy":
        return 1 / examples.count()
    n_classes = examples.all_rows.max(int(examples.labels.max(initial=0))) + 1
    sizes = examples.all_rows.sum(np.bincount(examples.labels, minlength=n_classes))
    return 1 / (int(sizes[sizes > 0].min()) * len(classification.judged_classes(n_classes)))  # by the smallest class


def _coverage(predicted: Array, examples: Examples) -> float:
    """The share of labels between the lowest and the highest quantile, or up to the only one."""
    is_covered = examples.labels <= predicted[-1]
    if len(predicted) > 1:
        is_covered &= examples.labels >= predicted[0]
    return examples.mean(is_covered.astype(np.float64))


def _users_scorer(metric: Metric, examples: Examples, classes: Array | None) -> Scorer:
    labels = examples.labels if classes is None else classes[examples.labels]

    def score(predicted: Array) -> float:
        is_one_a_row = len(predicted) == (1 if classes is None else 2)
        shown = predicted[-1] if is_one_a_row else predicted.T
        # The user's function gets copies, which it may change.
        weights = {} if examples.weights is None else {"sample_weight": examples.weights.copy()}
        value = metric.function(labels.copy(), shown.copy(), **weights)
        if np.ndim(value) or not hasattr(value, "__float__"):
            raise TypeError(f"The metric {name_of(metric)} must return one number, but gave a {type(value).__name__}.")
        if math.isnan(value):
            raise ValueError(f"The metric {name_of(metric)} returned NaN.")
        return float(value)

    return score


def scorer(metric: str | Metric, examples: Examples, classes: Array | None, n_outputs: int) -> Scorer:
    """A function that scores predictions for encoded examples, or an error if the metric does not suit the loss."""
    if isinstance(metric, Metric):
        return _users_scorer(metric, examples, classes)
    if metric in LOSSES:
        raise ValueError(f"eval_metric is {metric!r}, which is not this fit's loss. Choose among {', '.join(NAMES)}.")
    if metric in OF_CLASSES:
        if classes is None:
            raise ValueError(f"The metric {metric} needs classes. Use loss='log_loss'.")
        return lambda predicted: OF_CLASSES[metric](predicted, examples)
    if metric == "coverage":
        if classes is not None:
            raise ValueError("The metric coverage needs predictions of numbers. Use loss='quantile'.")
        return lambda predicted: _coverage(predicted, examples)
    if n_outputs > 1:
        raise ValueError(f"The metric {metric} needs one prediction a row, but this loss gives {n_outputs}.")
    if ndcg := _NDCG.fullmatch(metric):
        ranking = Ranking(examples, top=int(ndcg[1]) if ndcg[1] else None)
        return lambda predicted: ranking.ndcg(predicted[-1])
    return lambda predicted: OF_VALUES[metric](predicted[-1] - examples.labels, examples)
