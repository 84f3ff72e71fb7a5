"""The first part of an automatic fit: quick runs of four presets, which tell the best one and the best mix of them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastgb.params import Params
from fastgb.runtime.structs import Array
from fastgb.training.automatic.pair_search import find_pairs
from fastgb.training.automatic.presets import CLEAN, NOISY, Preset, from_preset
from fastgb.training.problem import Problem, Round
from fastgb.training.run import Run, RunResult
from fastgb.training.sharing import obstacle_to_sharing, shares_trees
from fastgb.training.validation import Scorer, cost_sign

# A quick run has a high rate, and a tenth of a full run's rounds at most. It only has to rank the presets.
QUICK_RATE = 0.25
SHARED_QUICK_RATE = 0.18  # at a higher one, large shared trees overfit and lose races that they should win
QUICK_PATIENCE = 15
MOST_QUICK_ROUNDS = 250
TREES_A_SHARED_ONE = 2  # separate trees that are about as much work as one that is shared
FEWEST_SEPARATE_ROUNDS = 25  # against shared trees; enough to show if each class has columns of its own
SHARE_OF_TIME = 0.05  # of a time limit, for each quick run
FAINT_NOISE = 0.1  # a table is also clean if no more of its loss is left
MARGIN = 0.015  # on noisy tables small symmetric trees gain more from a lower rate, so they win close races


@dataclass(frozen=True, eq=False)
class Entrant:
    """A preset, and how its quick run went."""

    params: Params  # for a full run
    result: RunResult
    scores: Array  # [output][validation row], at its best round


def _is_better(one: Entrant, other: Entrant, margin: float = 0.0) -> bool:
    """By a share of the other's cost, or for a score such as AUC of its distance from 1 if that is less."""
    cost = other.result.best_cost
    size = min(abs(cost), 1 + cost) if -1 < cost < 0 else abs(cost)
    return one.result.best_cost < cost - margin * size


def _quick_rounds(params: Params) -> int:
    return min(params.n_estimators // 10, MOST_QUICK_ROUNDS)


class Race:
    """Making one runs it, on a validated problem. It leaves its `entrants`, their `winner` and the table's `family`."""

    def __init__(self, given: Params, problem: Problem) -> None:
        self._given = given
        self._problem = problem.unwatched()
        if problem.deciding_set is not None:
            self._problem = replace(self._problem, eval_sets=[problem.deciding_rows()], deciding_set=0)
        self._scorer = Scorer(given.eval_metric, problem.loss, problem.deciding_examples())
        self._first_scores = np.empty(0)  # of the validation rows, before any tree
        self.entrants: list[Entrant] = []
        self.family = NOISY
        if given.multi_output is None and problem.loss.n_outputs > 1:
            self._settle_sharing()
        self.winner = self._enter(NOISY.plain)
        if not self.winner.result.was_cut_short:
            self._choose(small=self.winner)

    def _settle_sharing(self) -> None:
        """Set `multi_output` for all presets. Trees are shared, unless separate ones do better for like work."""
        separate = replace(self._given, multi_output="separate")
        if obstacle_to_sharing(self._given, self._problem.dataset.schema):
            self._given = separate
            return
        self._given = replace(self._given, multi_output="shared")
        shared = self._enter(NOISY.plain)
        n_trees = TREES_A_SHARED_ONE * _quick_rounds(shared.params)
        params = from_preset(separate, self._problem, NOISY.plain)
        n_rounds = min(max(n_trees // self._problem.loss.n_outputs, FEWEST_SEPARATE_ROUNDS), _quick_rounds(params))
        if _is_better(self._quick_run(params, n_rounds), shared, MARGIN):
            self._given = separate
            self.entrants = []

    def _choose(self, small: Entrant) -> None:
        """Tell the family, enter its other two presets, and settle the winner."""
        # A table is clean if large trees beat small ones, or if those leave hardly any loss.
        large = self._enter(CLEAN.plain)
        is_nearly_solved = 0 <= small.result.best_cost < FAINT_NOISE * self._cost(self._first_scores)
        if _is_better(large, small, MARGIN) or is_nearly_solved:
            self.family, self.winner = CLEAN, large
        plain = self.winner
        pairs = None
        if self._given.pair_features is None:
            pairs = find_pairs(plain.result.model, plain.params, self._hurried(), self.family)
        paired = self._enter(self.family.paired, pairs)
        leafwise = self._enter(self.family.leafwise, pairs if _is_better(paired, plain) else None)
        for entrant, margin in ((small, MARGIN), (paired, 0.0), (leafwise, MARGIN)):
            if _is_better(entrant, self.winner, margin):
                self.winner = entrant

    def _hurried(self) -> Problem:
        now = time.monotonic()
        return replace(self._problem, deadline=now + (self._problem.deadline - now) * SHARE_OF_TIME)

    def _enter(self, preset: Preset, pairs: list[tuple[Any, ...]] | None = None) -> Entrant:
        params = from_preset(self._given, self._problem, preset, pairs)
        for entrant in self.entrants:  # the user's settings may leave two presets alike
            if entrant.params == params:
                return entrant
        self.entrants.append(self._quick_run(params, _quick_rounds(params)))
        return self.entrants[-1]

    def _quick_run(self, params: Params, n_rounds: int) -> Entrant:
        def keep_best_scores(round_: Round) -> None:
            if round_.n_rounds == round_.best_rounds:
                best_scores[:] = validation.raw

        rate = SHARED_QUICK_RATE if shares_trees(params, self._problem.loss) else QUICK_RATE
        quick = replace(params, n_estimators=n_rounds, learning_rate=rate, early_stopping_rounds=QUICK_PATIENCE)
        run = Run(replace(quick, verbose=False), replace(self._hurried(), callbacks=[keep_best_scores]))
        (validation,) = run.rows.validation.values()
        self._first_scores = validation.raw.copy()
        best_scores = validation.raw.copy()
        return Entrant(params, run.boost(), best_scores)

    def _cost(self, scores: Array) -> float:
        return cost_sign(self._given) * next(iter(self._scorer(scores).values()))

    def cost_of(self, mix: Sequence[Entrant]) -> float:
        """How the average of these quick runs validates. Lower is better."""
        return self._cost(np.mean([each.scores for each in mix], axis=0))
