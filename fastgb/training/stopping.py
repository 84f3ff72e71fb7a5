"""Early stopping: keep the round of least *cost*, a metric signed so that lower is better, and say when to stop."""

import math
from collections.abc import Callable

from fastgb.growers.rows import Rows
from fastgb.metrics import catalogue
from fastgb.params import Params
from fastgb.training.validation import cost_sign, metrics_of

CLEAR_GAIN = 0.1  # of the loss: worth giving up one row's worth of a metric that is blind to probabilities


class BestRound:
    """The round with the best first metric. The loss breaks ties, since AUC or accuracy may peak at useless scores."""

    def __init__(self, rows: Rows, params: Params) -> None:
        metric = catalogue.listed(params.eval_metric)[0]
        self._sign = cost_sign(params)
        self._slack = catalogue.worth_of_a_row(metric, rows.examples)  # a cost this close to the best is a tie
        self._mean_loss: Callable[[], float] = lambda: 0.0
        if metric not in ("loss", rows.loss.name) and rows.loss.has_value:
            self._mean_loss = rows.loss.evaluator(rows.targets, rows.examples, rows.threads)
        self.cost = math.inf  # the least so far
        self._loss = math.inf  # that of the round that is kept
        self._won_by_loss = False

    def is_beaten_by(self, score: float) -> bool:
        """Whether the present round, with this first metric, is the new best. If so, it is remembered."""
        cost = self._sign * score
        if not cost <= self.cost + self._slack:  # NaN too
            return False
        loss = self._mean_loss()
        if cost < self.cost:
            self.cost = cost
            self._won_by_loss = False
        else:
            gives_up_metric = cost != self.cost and not self._won_by_loss
            needed_gain = CLEAR_GAIN * abs(self._loss) if gives_up_metric else 0
            if not loss < self._loss - needed_gain:
                return False
            self._won_by_loss = True
        self._loss = loss
        return True


class Monitor:
    """It records every metric on every set. The one named `deciding` picks the best round, if there is a patience."""

    def __init__(self, sets: dict[str, Rows], deciding: str | None, params: Params, first_round: int) -> None:
        self._metrics = {
            name: metrics_of(params.eval_metric, rows.loss, rows.targets, rows.examples, rows.threads)
            for name, rows in sets.items()
        }
        self._deciding = deciding
        self._patience = params.early_stopping_rounds
        self._best = BestRound(sets[deciding], params) if deciding and self._patience else None
        self._first_round = first_round
        self.history: dict[str, list[float]] = {}
        self.best_rounds = first_round  # without early stopping, all so far

    @property
    def best_cost(self) -> float:
        return self._best.cost if self._best else math.inf

    def evaluate(self, n_rounds: int) -> None:
        """Call it after each round, with the number of rounds so far."""
        is_best = True
        for name, metrics in self._metrics.items():
            scores = metrics()
            for metric, score in scores.items():
                self.history.setdefault(f"{name}_{metric}", []).append(score)
            if self._best and name == self._deciding:
                is_best = self._best.is_beaten_by(next(iter(scores.values())))
        if is_best or self.best_rounds == self._first_round:  # a run keeps one round at least
            self.best_rounds = n_rounds

    def has_stalled(self, n_rounds: int) -> bool:
        return self._best is not None and n_rounds - self.best_rounds >= self._patience

    def latest(self) -> dict[str, float]:
        """The last row of the history."""
        return {name: scores[-1] for name, scores in self.history.items()}
