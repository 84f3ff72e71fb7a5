"""One run: set up the rows, go round the loop, and hand back a model."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fastgb.features.dataset import Dataset
from fastgb.features.encoding import Encoding, Layers
from fastgb.features.examples import Examples
from fastgb.features.pooled import PooledEncoding
from fastgb.growers.grower import Grower
from fastgb.growers.harvest import harvest
from fastgb.growers.ordered import Ordering
from fastgb.growers.rows import Rows, TrainingRows
from fastgb.growers.workspace import make_tree
from fastgb.losses.base import Loss
from fastgb.model.model import Fit, Model
from fastgb.params import Params
from fastgb.runtime.hashing import Purpose, random_key
from fastgb.runtime.structs import Array
from fastgb.runtime.team import Team
from fastgb.tables import Table
from fastgb.training.constraints import constrain, read_rules
from fastgb.training.continuing import earlier_scores
from fastgb.training.holdout import pick_holdout
from fastgb.training.journal import Journal, Record, Replayer, sign
from fastgb.training.progress import Progress
from fastgb.training.sampling import Sampler
from fastgb.training.validation import Watcher, hold_by_hash

MOST_POOLED_BYTES = 2**30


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
    callbacks: Sequence[Callable[[Round], Any]]
    earlier: Model | None  # the model to go on from
    journal: Journal | None = None

    def held_rows(self, params: Params) -> Array | None:
        """The rows of the Dataset to validate on, if early stopping has no others."""
        if self.eval_sets or not params.early_stopping_rounds:
            return None
        is_member, is_classes = self.dataset.is_member, self.loss.classes is not None
        is_held = (hold_by_hash if self.examples.peers else pick_holdout)(
            self.examples.take(is_member), is_classes, params.validation_fraction, params.random_state
        )
        rows = np.flatnonzero(is_held) if is_member is None else np.flatnonzero(is_member)[is_held]
        return rows if self.examples.peers.total(len(rows)) else None


@dataclass(frozen=True)
class Outcome(Fit):
    """Its model has only the new trees, and all the features that were derived."""

    best_score: float  # lower is better

    @property
    def was_cut_short(self) -> bool:
        return self.stop_reason in ("callback", "time_limit")


class Run:
    def __init__(self, params: Params, task: Task, held: Array | None = None) -> None:
        """`held` lists rows of the Dataset to validate on, and not to train on."""
        self.params, self.task, self.is_member = params, task, task.dataset.is_member
        examples, loss = task.examples, task.loss
        if held is not None:
            self.is_member = np.ones(len(examples), bool) if self.is_member is None else self.is_member.copy()
            self.is_member[held] = False
        rules = read_rules(params, task.dataset.schema)
        encode = PooledEncoding if examples.peers else Encoding
        self.encoding = encoding = encode(task.dataset, self.is_member, params, rules, task.team)
        encoding.derive(loss.statistic_targets(examples), examples.weights)
        tree = make_tree(params, examples.count())
        constrain(tree, rules, encoding.layers, encoding.derived)
        self.start = task.earlier.start if task.earlier else np.array(loss.start(examples.take(self.is_member)))
        self.first_round = task.earlier.forest.n_rounds if task.earlier else 0
        shared = encoding.layers, examples, loss, tree, task.team
        rows, ordering = TrainingRows(*shared, is_member=self.is_member, is_sampled=params.subsample < 1), None
        rows.start_from(self._first_scores(examples, task.dataset.whole_table, encoding))
        if params.boosting == "ordered":
            ordering = Ordering(encoding.order, TrainingRows(*shared, is_member=self.is_member, is_passive=True))
            ordering.valued.start_from(rows.raw)
        sets = {}
        for name, layers, each, read in self._validation(held):
            sets[name] = Rows(layers, each, loss, tree, task.team)
            sets[name].start_from(self._first_scores(each, read))
        self.watcher = Watcher(sets, params, self.first_round)
        self.grower = Grower(params, rows, list(sets.values()), ordering)
        if examples.peers and (size := 8 * tree.max_leaves * int(rows.most_codes.sum())) > MOST_POOLED_BYTES:
            raise ValueError(
                f"Workers would exchange up to {size / 1e9:.1f} GB of histograms a level, but the limit is "
                f"{MOST_POOLED_BYTES / 1e9:.1f}. Lower max_depth, max_leaves or max_bins."
            )
        self.trees: list[bytes] = []
        self._stored = task.journal.open(sign(params, encoding.layers, self.start)) if task.journal else Record("", [])
        self._replayer = Replayer(self.grower, ordering) if self._stored.trees else None

    def _validation(self, held: Array | None) -> Iterator[tuple[str, Layers, Examples, Callable[[], Table]]]:
        task, encoding = self.task, self.encoding
        if held is not None:
            yield (
                "holdout",
                encoding.of_own_rows(held),
                task.examples.take(held),
                lambda: task.dataset.whole_table().take(held),
            )
        for number, (table, examples) in enumerate(task.eval_sets):
            name = f"valid{number}" if len(task.eval_sets) > 1 else "valid"
            yield name, encoding.of_table(table), examples, partial(table.take, slice(None))

    def _first_scores(self, examples: Examples, read: Callable[[], Table], encoding: Encoding | None = None) -> Array:
        earlier, n_threads = self.task.earlier, self.task.team.n_threads
        if earlier is None:
            return self.start[:, None] + (0 if examples.offset is None else examples.offset)
        return earlier_scores(earlier, read(), encoding, examples.offset, n_threads).T

    def boost(self) -> Outcome:
        params, watcher, sampler = self.params, self.watcher, Sampler(self.params, self.grower)
        journal, n_outputs = self.task.journal, self.task.loss.n_outputs
        total = None if params.early_stopping_rounds else params.n_estimators
        with Progress(total, params.verbose, self._latest_scores) as progress:
            for round_ in range(self.first_round, self.first_round + params.n_estimators):
                is_new = len(self.trees) >= len(self._stored.trees)
                for output in range(n_outputs):
                    self.trees.append((self._grow if is_new else self._replay)(sampler, round_, output))
                watcher.evaluate(round_ + 1)
                if journal and is_new:
                    journal.add_round(self.trees[-n_outputs:], self._outcome)
                progress.update(round_ + 1 - self.first_round)
                if stop_reason := self._reason_to_stop(round_ + 1):
                    break
        outcome = self._outcome(stop_reason)
        if journal:
            journal.close(len(self.trees), outcome)
        return outcome

    def _grow(self, sampler: Sampler, round_: int, output: int) -> bytes:
        sampler.prepare(round_, output)
        return self.grower.grow(random_key(self.params.random_state, Purpose.ROUNDING, round_, output))

    def _replay(self, sampler: Sampler, round_: int, output: int) -> bytes:
        assert self._replayer
        if self.params.boosting == "ordered":
            sampler.prepare(round_, output)
        return self._replayer.replay(self._stored.trees[len(self.trees)], output)

    def _latest_scores(self) -> dict[str, float]:
        """Without validation, the bar shows the training loss, which is too dear to compute every round."""
        rows = self.grower.valued
        if self.watcher.history or self.is_member is not None or rows.peers or not isinstance(self.params.loss, str):
            return self.watcher.latest()
        return {rows.loss.name: rows.loss.evaluator(rows.targets, rows.examples, rows.team)()}

    def _reason_to_stop(self, n_rounds: int) -> str | None:
        wishes = [
            each(Round(n_rounds, self.watcher.latest(), self.watcher.best_rounds)) for each in self.task.callbacks
        ]
        if any(isinstance(wish, bool | np.bool_) and wish for wish in wishes):
            return "callback"
        if self.watcher.has_stalled(n_rounds):
            return "early_stopping"
        is_last = n_rounds == self.first_round + self.params.n_estimators
        return "time_limit" if not is_last and self._is_out_of_time() else None

    def _is_out_of_time(self) -> bool:
        """A run that is replayed ends where it did before."""
        task, stored = self.task, self._stored
        if task.deadline == math.inf or len(self.trees) < len(stored.trees):
            return False
        was_stopped = stored.stop_reason == "time_limit" and len(self.trees) == len(stored.trees)
        return was_stopped or task.examples.peers.most(time.monotonic() > task.deadline)

    def _outcome(self, stop_reason: str | None = None) -> Outcome:
        task, loss, watcher = self.task, self.task.loss, self.watcher
        forest = harvest(self.trees[: (watcher.best_rounds - self.first_round) * loss.n_outputs], self.grower.rows)
        has_offset = task.examples.offset is not None
        model = Model(
            task.dataset.schema, self.encoding.derived, forest, self.start, loss.link, loss.classes, has_offset
        )
        return Outcome(model, self.params, watcher.history, stop_reason or "n_estimators", watcher.best_score)
