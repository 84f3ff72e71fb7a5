"""Score rows by the chosen metrics."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastgb.data.dataset import Dataset
from fastgb.data.examples import Examples, read_examples
from fastgb.inference.predictor import Predictor
from fastgb.kernels.bins import padded
from fastgb.losses.base import Loss, Targets
from fastgb.losses.choice import encode_examples, make_loss
from fastgb.losses.links import apply_link
from fastgb.metrics import catalogue
from fastgb.model.model import Fit
from fastgb.runtime.structs import Array
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.tables import Schema, Table


def read_labelled(schema: Schema, X: Any, y: Any = None, **row_arguments: Any) -> tuple[Table, Examples]:
    if isinstance(X, Dataset):
        Dataset.refuse_beside(y=y, **row_arguments)
        return X.read_as(schema), X.examples.take(X.is_member)
    examples, rows = read_examples(X, y, **row_arguments)
    if not len(examples):
        raise ValueError("There are no rows to score: an eval_set, or the table to evaluate, is empty.")
    return schema.read(X, rows), examples


def read_eval_sets(eval_set: Any, schema: Schema) -> list[tuple[Table, Examples]]:
    sets = [] if eval_set is None else eval_set if _is_several(eval_set) else [eval_set]
    for each in sets:
        if not isinstance(each, Dataset) and not (isinstance(each, tuple | list) and len(each) == 2):
            raise TypeError(
                f"eval_set must be (X, y), a Dataset or a list of those, but holds a {type(each).__name__} "
                "that is neither. To give a set weights, an offset or groups, make it a Dataset."
            )
    return [read_labelled(schema, *([each] if isinstance(each, Dataset) else each)) for each in sets]


def _is_several(eval_set: Any) -> bool:
    return isinstance(eval_set, list | tuple) and all(isinstance(each, tuple | Dataset) for each in eval_set)


def judge(
    eval_metric: Any, loss: Loss, targets: Targets, examples: Examples, threads: ThreadPool
) -> Callable[[], dict[str, float]]:
    """A function that gives each metric of the present scores, the deciding one first."""
    metrics: dict[str, Any] = {}
    for number, each in enumerate(catalogue.listed(eval_metric)):
        name = loss.name if each == "loss" else catalogue.name_of(each)
        metrics[f"{name}_{number}" if name in metrics else name] = each  # all lambdas have one name
    is_loss = {name: each in ("loss", loss.name) for name, each in metrics.items()}
    own = loss.evaluator(targets, examples, threads) if any(is_loss.values()) else float
    others = {
        name: catalogue.scorer(each, examples, loss.classes, loss.n_outputs)
        for name, each in metrics.items()
        if not is_loss[name]
    }

    def scores() -> dict[str, float]:
        predicted = apply_link(loss.link, targets.scores[:, : len(examples)]) if others else targets.scores
        return {name: own() if is_loss[name] else others[name](predicted) for name in metrics}

    return scores


def evaluate(fit: Fit, predictor: Predictor, table: Table, examples: Examples, n_jobs: int | None) -> dict[str, float]:
    params = fit.params
    if params.loss is None:
        raise ValueError("The model was fitted with a user's loss, which a file does not hold. Score its predictions.")
    loss = make_loss(params, examples, classes=fit.model.classes)
    examples = encode_examples(examples, loss, params.class_weight)
    return score_encoded(params.eval_metric, loss, predictor, table, examples, n_jobs)


def score_encoded(
    eval_metric: Any, loss: Loss, predictor: Predictor, table: Table, examples: Examples, n_jobs: int | None
) -> dict[str, float]:
    """Each metric of a model, on examples whose labels are as the loss encodes them."""
    targets = loss.targets(examples, padded(len(examples) or 1))
    targets.scores[:, : len(examples)] = raw_scores(predictor, table, examples, n_jobs)
    return judge(eval_metric, loss, targets, examples, ThreadPool(1))()


def raw_scores(predictor: Predictor, table: Table, examples: Examples, n_jobs: int | None) -> Array:
    """[output][row], with the offset."""
    if not len(examples):  # a worker may have none of the rows
        return np.empty((len(predictor.model.start), 0))
    return table.map(partial(predictor.predict, n_jobs=n_jobs), offset=predictor.model.checked(examples.offset)).T
