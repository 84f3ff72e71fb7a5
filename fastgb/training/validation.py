"""Score rows by the chosen metrics, and say when a fit should stop."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from fastgb.features.dataset import Dataset
from fastgb.features.examples import Examples, read_examples
from fastgb.growers.rows import Rows
from fastgb.inference.predictor import Predictor
from fastgb.kernels.layout import padded
from fastgb.losses.base import Loss, Targets
from fastgb.losses.choice import encode_examples, make_loss
from fastgb.losses.links import apply_link
from fastgb.metrics import catalogue
from fastgb.model.model import Fit
from fastgb.params import Params
from fastgb.runtime.hashing import Purpose, random_key, random_words
from fastgb.runtime.structs import Array
from fastgb.runtime.team import Team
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


def hold_by_hash(examples: Examples, is_classes: bool, fraction: float, seed: int) -> Array:
    """A holdout that each worker can pick among its own rows. It never takes all of a class."""
    assert examples.numbers is not None
    is_held = random_words(examples.numbers, random_key(seed, Purpose.HOLDOUT)) < fraction * 2.0**64
    strata = examples.labels if is_classes else np.zeros(len(examples), np.int16)
    n_left = np.bincount(strata[~is_held], minlength=examples.peers.most(int(strata.max())) + 1)
    return is_held & (examples.peers.total(n_left) > 0)[strata]


def judge(
    eval_metric: Any, loss: Loss, targets: Targets, examples: Examples, team: Team
) -> Callable[[], dict[str, float]]:
    """A function that gives each metric of the present scores, the deciding one first."""
    metrics: dict[str, Any] = {}
    for number, each in enumerate(catalogue.listed(eval_metric)):
        name = loss.name if each == "loss" else catalogue.name_of(each)
        metrics[f"{name}_{number}" if name in metrics else name] = each  # all lambdas have one name
    is_loss = {name: each in ("loss", loss.name) for name, each in metrics.items()}
    own = loss.evaluator(targets, examples, team) if any(is_loss.values()) else float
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
    targets = loss.targets(examples, padded(len(examples)))
    predict = partial(predictor.predict, n_jobs=n_jobs)
    targets.scores[:, : len(examples)] = table.map(predict, offset=fit.model.checked(examples.offset)).T
    return judge(params.eval_metric, loss, targets, examples, Team(1))()


class Watcher:
    """The first metric on the last set decides."""

    def __init__(self, sets: dict[str, Rows], params: Params, first_round: int) -> None:
        self._judges = {
            name: judge(params.eval_metric, rows.loss, rows.targets, rows.examples, rows.team)
            for name, rows in sets.items()
        }
        self._patience = params.early_stopping_rounds if sets else None
        self._sign = -1 if catalogue.is_higher_better(params.eval_metric) else 1
        self.best_score, self._first_round = math.inf, first_round
        self.history: dict[str, list[float]] = {}
        self.best_rounds = first_round

    def evaluate(self, n_rounds: int) -> None:
        deciding = math.inf
        for name, judge_ in self._judges.items():
            scores = judge_()
            deciding = self._sign * next(iter(scores.values()))
            for metric, score in scores.items():
                self.history.setdefault(f"{name}_{metric}", []).append(score)
        if deciding < self.best_score or not self._patience or self.best_rounds == self._first_round:
            self.best_score, self.best_rounds = deciding, n_rounds

    def has_stalled(self, n_rounds: int) -> bool:
        return self._patience is not None and n_rounds - self.best_rounds >= self._patience

    def latest(self) -> dict[str, float]:
        return {name: scores[-1] for name, scores in self.history.items()}
