"""A task with its test rows, and the sides that compete on it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn import metrics

from bench import tables
from bench.entrants import QUANTILE, Entrant, Fitted, Task, ours_for, peers_for
from bench.equal_loss import Curve, Side

QUERY_SIZE = 50
EXACT = "fastgb exact"


def _ndcg_shortfall(y: np.ndarray, predicted: np.ndarray) -> float:
    return 1 - metrics.ndcg_score(2 ** y.reshape(-1, QUERY_SIZE) - 1, predicted.reshape(-1, QUERY_SIZE), k=10)


SCORES = {
    "log_loss": tables.class_loss,
    "squared_error": metrics.root_mean_squared_error,
    "quantile": partial(metrics.mean_pinball_loss, alpha=QUANTILE),
    "poisson": metrics.mean_poisson_deviance,
    "lambdarank": _ndcg_shortfall,
}


def curve_of(fitted: Fitted, loss: str, X: Any, y: np.ndarray) -> Curve:
    return Curve(lambda n_rounds: SCORES[loss](y, np.squeeze(fitted.predict_at(X, n_rounds))), fitted.n_rounds)


@dataclass(frozen=True)
class Case:
    task: Task
    X_test: Any
    y_test: np.ndarray

    @property
    def entrants(self) -> dict[str, Entrant]:
        """fastgb in each tree shape, with its usual search for splits and with the exact one, and the peers."""
        usual = {f"fastgb {shape}": each for shape, each in ours_for(self.task).items()}
        exact = {f"{EXACT} {shape}": each for shape, each in ours_for(self.task, split_search="exact").items()}
        return usual | exact | peers_for(self.task)

    @property
    def sides(self) -> dict[str, Side]:
        return {name: Side(each.shape, partial(self.fitter, name), self.curve) for name, each in self.entrants.items()}

    def fitter(self, name: str, n_rounds: int | None = None, **changes: Any) -> Callable[[], Fitted]:
        """The call that is timed. `changes` replace fields of the task."""
        entrant = self.entrants[name]
        task = replace(self.task, n_rounds=n_rounds or self.task.n_rounds, **changes)
        if task.is_binned:
            return partial(entrant.train, task, entrant.read(task))
        return partial(entrant.fit, task)

    def curve(self, fitted: Fitted) -> Curve:
        return curve_of(fitted, self.task.loss, self.X_test, self.y_test)

    def head(self, n_rows: int) -> Case:
        task = self.task
        if n_rows >= len(task.y):
            return self
        rows = {name: getattr(task, name) for name in ("X", "y", "weights", "queries")}
        return replace(self, task=replace(task, **{name: v[:n_rows] for name, v in rows.items() if v is not None}))
