"""The rows of one run, binned and with their first scores: those that it trains on, and those that it is scored on."""

import numpy as np

from fastgb.data.examples import Examples
from fastgb.encoding.encoder import Encoder
from fastgb.growers.ordered import Ordering
from fastgb.growers.rows import Rows, TrainingRows
from fastgb.kernels.tree import Tree
from fastgb.params import Params
from fastgb.runtime.structs import Array
from fastgb.tables import Table
from fastgb.training.continuing.first_scores import StandIn, earlier_scores, find_stand_ins
from fastgb.training.problem import Problem


class RunRows:
    """`start` is each output's first score. An earlier model's scores take its place, and an offset is added."""

    def __init__(self, params: Params, problem: Problem, encoder: Encoder, tree: Tree, start: Array) -> None:
        self._params = params
        self._problem = problem
        self._encoder = encoder
        self._tree = tree
        self._start = start
        scores = self._dataset_scores()
        self.training = self._training_rows(scores, is_sampled=params.subsample < 1)
        self.ordering = self._ordering(scores) if params.boosting == "ordered" else None
        self.validation = {name: self._eval_rows(*each) for name, each in problem.named_eval_sets().items()}
        if problem.holdout:
            self.validation["holdout"] = self._held_rows(problem.holdout.rows, scores)

    def _dataset_scores(self) -> Array:
        """[output][row] for all of the Dataset's rows, or [output][1] if all are alike."""
        problem = self._problem
        if problem.earlier is None:
            return self._constant_scores(problem.examples)
        stand_ins = {}
        if self._encoder.learner:
            stand_ins = find_stand_ins(problem.earlier, problem.dataset.levels, self._encoder.learner)
        return self._earlier_scores(problem.dataset.whole_table(), problem.examples, stand_ins)

    def _constant_scores(self, examples: Examples) -> Array:
        return self._start[:, None] + (0 if examples.offset is None else examples.offset)

    def _earlier_scores(self, table: Table, examples: Examples, stand_ins: dict[int, StandIn]) -> Array:
        problem = self._problem
        assert problem.earlier is not None
        return earlier_scores(problem.earlier, table, stand_ins, examples.offset, problem.threads.n_threads).T

    def _training_rows(self, scores: Array, is_sampled: bool = False, is_passive: bool = False) -> TrainingRows:
        problem = self._problem
        rows = TrainingRows(
            self._encoder.features,
            problem.examples,
            problem.loss,
            self._tree,
            problem.threads,
            problem.is_member,
            is_sampled,
            is_passive,
        )
        rows.start_from(scores)
        return rows

    def _ordering(self, scores: Array) -> Ordering:
        """In the order of the target statistics, if there are any."""
        problem = self._problem
        if self._encoder.learner:
            order = self._encoder.learner.order
        else:
            members = problem.examples.members(problem.is_member)
            order = problem.dataset.turns.order(members, self._params.random_state)
        return Ordering(order, self._training_rows(scores, is_passive=True))

    def _eval_rows(self, table: Table, examples: Examples) -> Rows:
        problem = self._problem
        rows = Rows(self._encoder.of_table(table), examples, problem.loss, self._tree, problem.threads)
        if problem.earlier:
            rows.start_from(self._earlier_scores(table, examples, {}))
        else:
            rows.start_from(self._constant_scores(examples))
        return rows

    def _held_rows(self, held: Array, dataset_scores: Array) -> Rows:
        problem = self._problem
        rows = Rows(
            self._encoder.of_own_rows(held), problem.examples.take(held), problem.loss, self._tree, problem.threads
        )
        rows.start_from(np.broadcast_to(dataset_scores, (len(self._start), len(problem.examples)))[:, held])
        return rows
