"""One run: set up the rows, go round the loop, and hand back a model."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastgb.features.dataset import Dataset
from fastgb.features.encoding import Encoding, Layers
from fastgb.features.examples import Examples
from fastgb.growers.grower import Grower
from fastgb.growers.harvest import harvest
from fastgb.growers.rows import Rows, TrainingRows
from fastgb.growers.workspace import make_tree
from fastgb.losses.base import Loss
from fastgb.model.model import Fit, Model
from fastgb.params import Params
from fastgb.runtime.hashing import Purpose, random_key
from fastgb.runtime.structs import Array
from fastgb.runtime.team import Team
from fastgb.tables import Table
from fastgb.training.progress import Progress
from fastgb.training.sampling import Sampler
from fastgb.training.settings import MAX_AUTOMATIC_ROUNDS
from fastgb.training.validation import Watcher


@dataclass(frozen=True)
class Round:
    """What a callback receives after each round. A callback that returns True stops the fit."""

    n_rounds: int
    scores: dict[str, float]  # this round's row of `history_`
    best_rounds: int


@dataclass(frozen=True)
class Task:
    """What the runs of one fit share. All its labels are as the loss encodes them."""

    dataset: Dataset
    examples: Examples
    loss: Loss
    eval_sets: list[tuple[Table, Examples]]
    team: Team
    deadline: float
    callbacks: Sequence[Callable[[Round], Any]] = field(default=())


class Run:
    def __init__(self, params: Params, task: Task, held: Array | None = None) -> None:
        """`held` lists rows of the Dataset to validate on, and not to train on."""
        self.params, self.task, self.is_member = params, task, task.dataset.is_member
        examples, loss = task.examples, task.loss
        if held is not None:
            self.is_member = np.ones(len(examples), bool) if self.is_member is None else self.is_member.copy()
            self.is_member[held] = False
        self.encoding = Encoding(
            task.dataset, self.is_member, loss.statistic_targets(examples), examples.weights, params, task.team
        )
        self.start = np.array(loss.start(examples.take(self.is_member)))
        shared = loss, make_tree(params, len(examples)), task.team
        self.rows = TrainingRows(
            self.encoding.layers, examples, *shared, is_member=self.is_member, is_sampled=params.subsample < 1
        )
        sets = {name: Rows(layers, each, *shared) for name, (layers, each) in self._validation(held).items()}
        for rows in (self.rows, *sets.values()):
            rows.raw[:] = self.start[:, None]
        self.watcher = Watcher(sets, params.early_stopping_rounds)
        self.grower = Grower(params, self.rows, list(sets.values()))
        self.trees: list[bytes] = []

    def _validation(self, held: Array | None) -> dict[str, tuple[Layers, Examples]]:
        if held is not None:
            return {"holdout": (self.encoding.of_own_rows(held), self.task.examples.take(held))}
        sets = [(self.encoding.of_table(table), examples) for table, examples in self.task.eval_sets]
        return {f"valid{number if len(sets) > 1 else ''}": each for number, each in enumerate(sets)}

    def boost(self) -> Fit:
        params, watcher, sampler = self.params, self.watcher, Sampler(self.params, self.grower)
        total = None if params.n_estimators == MAX_AUTOMATIC_ROUNDS else params.n_estimators
        stop_reason = None
        with Progress(total, params.verbose, self._latest_losses) as progress:
            for round_ in range(params.n_estimators):
                for output in range(self.task.loss.n_outputs):
                    sampler.prepare(round_, output)
                    key = random_key(params.random_state, Purpose.ROUNDING, round_, output)
                    self.trees.append(self.grower.grow(key))
                watcher.evaluate(round_ + 1)
                progress.update(round_ + 1)
                if stop_reason := self._reason_to_stop(round_ + 1):
                    break
        return Fit(self._model(watcher.best_rounds), params, watcher.history, stop_reason or "n_estimators")

    def _latest_losses(self) -> dict[str, float]:
        return self.watcher.latest() or {self.task.loss.name: self.rows.mean_loss(self.is_member)}

    def _reason_to_stop(self, n_rounds: int) -> str | None:
        wishes = [
            each(Round(n_rounds, self.watcher.latest(), self.watcher.best_rounds)) for each in self.task.callbacks
        ]
        if any(isinstance(wish, bool | np.bool_) and wish for wish in wishes):
            return "callback"
        if self.watcher.has_stalled(n_rounds):
            return "early_stopping"
        return "time_limit" if n_rounds < self.params.n_estimators and time.monotonic() > self.task.deadline else None

    def _model(self, n_rounds: int) -> Model:
        loss = self.task.loss
        forest = harvest(self.trees[: n_rounds * loss.n_outputs], self.rows, 0)
        return Model(
            self.task.dataset.schema, self.encoding.derived, forest, self.start, loss.link, loss.classes
        ).pruned()
