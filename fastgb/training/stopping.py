"""Follow the validation scores round by round, keep the best round, and say when to stop."""

import math
from collections.abc import Callable

import numpy as np

from fastgb.data.dataset import Dataset
from fastgb.data.examples import Examples
from fastgb.data.related.equal import may_be_among
from fastgb.data.related.hashes import hash_values, with_values
from fastgb.growers.rows import Rows
from fastgb.metrics import catalogue
from fastgb.params import Params
from fastgb.runtime.all_rows import AllRows
from fastgb.runtime.hashing import random_words
from fastgb.runtime.structs import Array
from fastgb.tables import Streamed, Table
from fastgb.training.validation import judge

CLEAR_GAIN = 0.1  # of the loss: worth giving up one row's worth of a metric that is blind to probabilities


def _are_same_rows(first: Array, second: Array, all_rows: AllRows) -> bool:
    """From their hashes, in any order."""
    return all_rows.sum(int(first.sum()) - int(second.sum())) % 2**64 == 0


def _hash_labels(examples: Examples, other: Examples) -> Array:
    """With the weights and the offset if both have them: next month's counts differ in nothing else."""
    hashes = hash_values(examples.labels)
    for own, others in (examples.weights, other.weights), (examples.offset, other.offset):
        if own is not None and others is not None:
            hashes = with_values(hashes, own)
    return hashes


def _repeats_training_rows(dataset: Dataset, table: Table, examples: Examples) -> bool:
    """Whether a set is the training rows in any order, or some of them. The cheap tests come first."""
    members = slice(None) if dataset.is_member is None else dataset.is_member
    n_training, n_rows = dataset.examples.count(dataset.is_member), examples.count()

    def whole_rows() -> tuple[Array, Array]:
        training = dataset.examples.take(dataset.is_member)
        return (
            random_words(dataset.row_hashes()[members] + _hash_labels(training, examples), 0),
            random_words(dataset.hashes_of(table) + _hash_labels(examples, training), 0),
        )

    if n_rows == n_training:
        labels = hash_values(dataset.examples.labels[members]), hash_values(examples.labels)
        return _are_same_rows(*labels, examples.all_rows) and _are_same_rows(*whole_rows(), examples.all_rows)
    if n_rows > n_training or dataset.is_streamed or isinstance(table, Streamed):  # hashing would cost those a pass
        return False
    training = dataset.row_hashes()[members]
    first_rows = dataset.hashes_of(table.take(slice(64)))
    if not np.isin(first_rows, training[may_be_among(training, first_rows)]).all():
        return False
    training, own = whole_rows()
    distinct = np.unique(training)
    if 2 * len(distinct) <= n_training:  # in a table of few cells, new rows equal old ones by chance
        return False
    return bool(np.isin(own, distinct).all())


def deciding_set(dataset: Dataset, eval_sets: list[tuple[Table, Examples]]) -> int | None:
    """The last one that is not the training rows, whose loss only ever falls."""
    for number in reversed(range(len(eval_sets))):
        if not _repeats_training_rows(dataset, *eval_sets[number]):
            return number
    return None


class BestRound:
    """The round with the best first metric. The loss breaks ties, since AUC or accuracy may peak at useless scores."""

    def __init__(self, rows: Rows, params: Params) -> None:
        first = catalogue.listed(params.eval_metric)[0]
        self._sign = -1 if catalogue.is_higher_better(params.eval_metric) else 1
        self._slack = catalogue.worth_of_a_row(first, rows.examples)
        self._mean_loss: Callable[[], float] = lambda: 0.0
        if first not in ("loss", rows.loss.name) and rows.loss.has_value:
            self._mean_loss = rows.loss.evaluator(rows.targets, rows.examples, rows.threads)
        self.cost = math.inf  # the best value of the metric so far, signed so that lower is better
        self._loss = math.inf  # that of the round that is kept
        self._is_by_loss = False  # whether that round won by its loss

    def is_beaten_by(self, score: float) -> bool:
        """Whether the present round, with this first metric, is the new best."""
        cost = self._sign * score
        if not cost <= self.cost + self._slack:
            return False
        loss = self._mean_loss()
        if cost < self.cost:
            self.cost = cost
            self._is_by_loss = False
        elif loss < self._loss - (0 if self._is_by_loss or cost == self.cost else CLEAR_GAIN * abs(self._loss)):
            self._is_by_loss = True
        else:
            return False
        self._loss = loss
        return True


class Monitor:
    """It records every metric on every set. The one named `deciding` picks the best round, if there is a patience."""

    def __init__(self, sets: dict[str, Rows], deciding: str | None, params: Params, first_round: int) -> None:
        self._judges = {
            name: judge(params.eval_metric, rows.loss, rows.targets, rows.examples, rows.threads)
            for name, rows in sets.items()
        }
        self._deciding = deciding
        self._patience = params.early_stopping_rounds
        self._best = BestRound(sets[deciding], params) if deciding and self._patience else None
        self._first_round = first_round
        self.history: dict[str, list[float]] = {}
        self.best_rounds = first_round

    @property
    def best_score(self) -> float:
        """Lower is better."""
        return self._best.cost if self._best else math.inf

    def evaluate(self, n_rounds: int) -> None:
        is_best = True
        for name, judge_ in self._judges.items():
            scores = judge_()
            for metric, score in scores.items():
                self.history.setdefault(f"{name}_{metric}", []).append(score)
            if self._best and name == self._deciding:
                is_best = self._best.is_beaten_by(next(iter(scores.values())))
        if is_best or self.best_rounds == self._first_round:
            self.best_rounds = n_rounds

    def has_stalled(self, n_rounds: int) -> bool:
        return self._best is not None and n_rounds - self.best_rounds >= self._patience

    def latest(self) -> dict[str, float]:
        return {name: scores[-1] for name, scores in self.history.items()}
