"""The rows of one run, binned and with their first scores: those that it trains on, and those that it is scored on."""

import numpy as np

from fastgb.encoding.encoder import Encoder
from fastgb.growers.ordered import Ordering
from fastgb.growers.rows import Rows, TrainingRows
from fastgb.kernels.tree import Tree
from fastgb.params import Params
from fastgb.runtime.structs import Array
from fastgb.training.continuing.first_scores import earlier_scores, find_stand_ins
from fastgb.training.problem import Problem
from fastgb.training.sharing import shares_trees


class RunRows:
    """`start` is each output's first score. An earlier model's scores take its place, and an offset is added."""

    def __init__(self, params: Params, problem: Problem, encoder: Encoder, tree: Tree, start: Array) -> None:
        shared = problem.loss, tree, problem.threads
        scores = _dataset_scores(problem, encoder, start)
        training = encoder.features, problem.examples, *shared, problem.is_member
        is_shared = shares_trees(params, problem.loss)
        self.training = TrainingRows(*training, is_sampled=params.subsample < 1, is_projected=is_shared)
        self.training.start_from(scores)

        self.ordering = None
        if params.boosting == "ordered":
            if encoder.learner:  # the target statistics have an order already
                order = encoder.learner.order
            else:
                order = problem.dataset.turns.order(problem.examples.members(problem.is_member), params.random_state)
            self.ordering = Ordering(order, TrainingRows(*training, is_passive=True))
            self.ordering.leaf_rows.start_from(scores)

        self.validation: dict[str, Rows] = {}
        for name, (table, examples) in problem.named_eval_sets().items():
            rows = self.validation[name] = Rows(encoder.of_table(table), examples, *shared)
            if problem.earlier:
                rows.start_from(earlier_scores(problem.earlier, table, {}, examples.offset, problem.threads.n_threads))
            else:
                rows.start_from(_constant_scores(start, examples.offset))
        if problem.holdout:
            held = problem.holdout.rows
            rows = self.validation["holdout"] = Rows(encoder.of_own_rows(held), problem.examples.take(held), *shared)
            rows.start_from(np.broadcast_to(scores, (len(start), len(problem.examples)))[:, held])


def _constant_scores(start: Array, offset: Array | None) -> Array:
    return start[:, None] + (0 if offset is None else offset)


def _dataset_scores(problem: Problem, encoder: Encoder, start: Array) -> Array:
    """[output][row] for all of the Dataset's rows, or [output][1] if all are alike."""
    offset = problem.examples.offset
    if problem.earlier is None:
        return _constant_scores(start, offset)
    stand_ins = find_stand_ins(problem.earlier, problem.dataset.levels, encoder.learner) if encoder.learner else {}
    return earlier_scores(problem.earlier, problem.dataset.whole_table(), stand_ins, offset, problem.threads.n_threads)
