"""What the runs of one fit share: its rows, its loss, and the rows that judge it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from fastgb.data.dataset import Dataset
from fastgb.data.divided_counts import Divided
from fastgb.data.examples import Examples
from fastgb.data.related.turns import Holdout
from fastgb.losses.base import Loss
from fastgb.losses.choice import encode_examples
from fastgb.model.model import Model
from fastgb.params import Params
from fastgb.runtime.structs import Array
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.tables import Table
from fastgb.training.resuming.journal import Journal, NoJournal


@dataclass(frozen=True)
class Round:
    """What a callback receives after each round. A callback that returns True stops the fit."""

    n_rounds: int
    scores: dict[str, float]  # this round's row of `history_`
    best_rounds: int


@dataclass(frozen=True)
class Problem:
    """All that a run needs besides its parameters. The labels in it are as the loss encodes them."""

    dataset: Dataset
    examples: Examples  # the Dataset's
    loss: Loss
    threads: ThreadPool
    deadline: float  # on the clock of `time.monotonic`
    earlier: Model | None  # the model to go on from
    eval_sets: Sequence[tuple[Table, Examples]] = ()
    deciding_set: int | None = None  # which of those early stopping follows
    holdout: Holdout | None = None  # what it follows if none of them
    callbacks: Sequence[Callable[[Round], Any]] = ()
    journal: Journal = field(default_factory=NoJournal)

    @property
    def is_member(self) -> Array | None:
        """A mask of the Dataset's rows to train on, unless those are all."""
        return self.dataset.is_member if self.holdout is None else self.holdout.is_training

    @property
    def is_validated(self) -> bool:
        return self.deciding_set is not None or self.holdout is not None

    def named_eval_sets(self) -> dict[str, tuple[Table, Examples]]:
        """By their names in the history."""
        if len(self.eval_sets) == 1:
            return {"valid": self.eval_sets[0]}
        return {f"valid{number}": each for number, each in enumerate(self.eval_sets)}

    def deciding_name(self) -> str | None:
        """The name in the history of the rows that early stopping follows."""
        if self.deciding_set is not None:
            return list(self.named_eval_sets())[self.deciding_set]
        return "holdout" if self.holdout else None

    def deciding_rows(self) -> tuple[Table, Examples]:
        """The rows that early stopping follows. The problem must be validated."""
        if self.deciding_set is not None:
            return self.eval_sets[self.deciding_set]
        assert self.holdout is not None
        return self.dataset.whole_table().take(self.holdout.rows), self.deciding_examples()

    def deciding_examples(self) -> Examples:
        """The same without their table, which may be dear to read."""
        if self.deciding_set is not None:
            return self.eval_sets[self.deciding_set][1]
        assert self.holdout is not None
        return self.examples.take(self.holdout.rows)

    def unwatched(self) -> Problem:
        """The same training rows, with no eval set and no callback."""
        return replace(self, eval_sets=(), deciding_set=None, callbacks=())

    def divided(self, params: Params) -> Problem:
        """For a table of counts, the same with each row's trials divided among several rows. Else it stays as it is."""
        if not self.dataset.turns.can_be_divided:
            return self
        dataset = Divided(self.dataset, self.dataset.turns)
        examples = encode_examples(dataset.examples, self.loss, params.class_weight)
        return replace(self, dataset=dataset, examples=examples)

    def validated(self, params: Params) -> Problem:
        """With a holdout, if early stopping has nothing else to follow and there are rows to spare."""
        if self.is_validated or not params.early_stopping_rounds:
            return self
        problem = self.divided(params)
        members = problem.examples.members(problem.dataset.is_member)
        classes = None if self.loss.classes is None else problem.examples.labels
        holdout = problem.dataset.turns.hold_out(members, classes, params.validation_fraction, params.random_state)
        return replace(problem, holdout=holdout)
