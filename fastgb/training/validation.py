"""Read labelled rows, and score them by the chosen metrics: during a run, and for `Booster.evaluate`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastgb.data.dataset import Dataset
from fastgb.data.examples import Examples, read_examples
from fastgb.inference.predictor import Predictor
from fastgb.kernels.bins import padded
from fastgb.losses.base import Loss
from fastgb.losses.choice import encode_examples, make_loss
from fastgb.losses.links import apply_link
from fastgb.losses.rowwise import Targets
from fastgb.metrics import catalogue
from fastgb.model.model import Fit
from fastgb.params import Params
from fastgb.runtime.structs import Array
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.tables import Schema, Table


def read_labelled(schema: Schema, X: Any, y: Any = None, **row_arguments: Any) -> tuple[Table, Examples]:
    """A user's table and labels, or a Dataset, under a model's schema."""
    if isinstance(X, Dataset):
        Dataset.refuse_beside(y=y, **row_arguments)
        return X.read_as(schema), X.examples.take(X.is_member)
    examples, rows = read_examples(X, y, **row_arguments)
    if not len(examples):
        raise ValueError("There are no rows to score: an eval_set, or the table to evaluate, is empty.")
    return schema.read(X, rows), examples


def read_eval_sets(eval_set: Any, schema: Schema) -> list[tuple[Table, Examples]]:
    """From the argument of `fit`: None, one set or several."""
    if eval_set is None:
        return []
    is_several = isinstance(eval_set, list | tuple) and all(isinstance(each, tuple | Dataset) for each in eval_set)
    sets = []
    listed = eval_set if is_several else [eval_set]
    for given in listed:
        if isinstance(given, Dataset):
            sets.append(read_labelled(schema, given))
        elif isinstance(given, tuple | list) and len(given) == 2:
            sets.append(read_labelled(schema, *given))
        else:
            raise TypeError(
                f"eval_set must be (X, y), a Dataset or a list of those, but holds a {type(given).__name__} "
                "that is neither. To give a set weights, an offset or groups, make it a Dataset."
            )
    return sets


def cost_sign(params: Params) -> int:
    """The deciding metric times this is a cost: lower is better."""
    return -1 if catalogue.is_higher_better(params.eval_metric) else 1


def _by_name(eval_metric: Any, loss: Loss) -> dict[str, Any]:
    metrics: dict[str, Any] = {}
    for number, metric in enumerate(catalogue.listed(eval_metric)):
        name = loss.name if metric == "loss" else catalogue.name_of(metric)
        if name in metrics:  # all lambdas have one name
            name = f"{name}_{number}"
        metrics[name] = metric
    return metrics


def metrics_of(
    eval_metric: Any, loss: Loss, targets: Targets, examples: Examples, threads: ThreadPool
) -> Callable[[], dict[str, float]]:
    """A function that gives each metric of the scores that `targets` then holds, the deciding one first."""
    metrics = _by_name(eval_metric, loss)
    of_predictions = {
        name: catalogue.scorer(metric, examples, loss.classes, loss.n_outputs)
        for name, metric in metrics.items()
        if metric not in ("loss", loss.name)
    }
    of_scores = {name: loss.evaluator(targets, examples, threads) for name in metrics if name not in of_predictions}

    def measure() -> dict[str, float]:
        values = {name: mean_loss() for name, mean_loss in of_scores.items()}
        if of_predictions:
            predictions = apply_link(loss.link, targets.scores[:, : len(examples)])
            values |= {name: scorer(predictions) for name, scorer in of_predictions.items()}
        return {name: values[name] for name in metrics}

    return measure


class Scorer:
    """The metrics of any raw scores for some examples, whose labels are as the loss encodes them."""

    def __init__(self, eval_metric: Any, loss: Loss, examples: Examples) -> None:
        self._n_rows = len(examples)
        self._targets = loss.targets(examples, padded(max(self._n_rows, 1)))  # as one block
        self._metrics = metrics_of(eval_metric, loss, self._targets, examples, ThreadPool(1))

    def __call__(self, raw: Array) -> dict[str, float]:
        """`raw` is [output][row], with the offset."""
        self._targets.scores[:, : self._n_rows] = raw
        return self._metrics()


def raw_scores(predictor: Predictor, table: Table, examples: Examples, n_jobs: int | None) -> Array:
    """A model's, as [output][row], with the offset."""
    if not len(examples):  # a share of distributed rows may be empty
        return np.empty((len(predictor.model.start), 0))
    offset = predictor.model.checked_offset(examples.offset)
    return table.map(partial(predictor.predict, n_jobs=n_jobs), offset=offset).T


def evaluate(fit: Fit, predictor: Predictor, table: Table, examples: Examples, n_jobs: int | None) -> dict[str, float]:
    """Each metric of a fitted model, on examples whose labels are as the user gave them."""
    params = fit.params
    if params.loss is None:
        raise ValueError("The model was fitted with a user's loss, which a file does not hold. Score its predictions.")
    loss = make_loss(params, examples, classes=fit.model.classes)
    examples = encode_examples(examples, loss, params.class_weight)
    return Scorer(params.eval_metric, loss, examples)(raw_scores(predictor, table, examples, n_jobs))
