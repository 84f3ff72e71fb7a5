"""Quick runs in several styles, which tell the best style and the best mix of them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastgb.metrics import is_higher_better
from fastgb.params import Params
from fastgb.runtime.structs import Array
from fastgb.training.automatic.pair_search import find_pairs
from fastgb.training.automatic.presets import CLEAN, NOISY, from_preset
from fastgb.training.problem import Problem, Round
from fastgb.training.run import Run, RunResult
from fastgb.training.validation import judge

RATE, PATIENCE, MOST_ROUNDS = 0.25, 15, 250
SHARE_OF_TIME = 0.05  # of a time limit, for each run
FAINT_NOISE = 0.1  # a table is also clean if no more of its loss is left
MARGIN = 0.015  # on noisy tables small symmetric trees gain more from a lower rate, so they win close races


@dataclass(frozen=True, eq=False)
class Entrant:
    params: Params  # for a full run
    outcome: RunResult
    scores: Array  # of the validation rows, at its best round


def _is_better(one: Entrant, other: Entrant, margin: float = 0.0) -> bool:
    score = other.outcome.best_score
    room = 1 + score if -1 < score < 0 else abs(score)  # of a score such as AUC, whose best is 1
    return one.outcome.best_score < score - margin * min(abs(score), room)


class Race:
    def __init__(self, given: Params, problem: Problem) -> None:
        """The problem must be validated."""
        self._problem = problem.unwatched()
        if problem.deciding_set is not None:
            self._problem = replace(self._problem, eval_sets=[problem.judging_rows()], deciding_set=0)
        self.entrants: list[Entrant] = []
        self.winner = small = self._enter(from_preset(given, problem, NOISY.plain))
        self.family = NOISY
        if small.outcome.was_cut_short:
            return
        large = self._enter(from_preset(given, problem, CLEAN.plain))
        if _is_better(large, small, MARGIN) or 0 <= small.outcome.best_score < FAINT_NOISE * self._cost(self._start):
            self.family, self.winner = CLEAN, large
        plain, pairs = self.winner, None
        if given.pair_features is None:
            pairs = find_pairs(plain.outcome.model, plain.params, self._hurried(), self.family)
        paired = self._enter(from_preset(given, problem, self.family.paired, pairs))
        leafwise = self._enter(
            from_preset(given, problem, self.family.leafwise, pairs if _is_better(paired, plain) else None)
        )
        for each, margin in ((small, MARGIN), (paired, 0.0), (leafwise, MARGIN)):
            if _is_better(each, self.winner, margin):
                self.winner = each

    def _hurried(self) -> Problem:
        now = time.monotonic()
        return replace(self._problem, deadline=now + (self._problem.deadline - now) * SHARE_OF_TIME)

    def _enter(self, params: Params) -> Entrant:
        for each in self.entrants:  # the user's settings may leave two styles alike
            if each.params == params:
                return each

        def keep_best(round_: Round) -> None:
            if round_.n_rounds == round_.best_rounds:
                scores[:] = rows.raw

        n_rounds = min(params.n_estimators // 10, MOST_ROUNDS)
        quick = replace(
            params, n_estimators=n_rounds, learning_rate=RATE, early_stopping_rounds=PATIENCE, verbose=False
        )
        run = Run(quick, replace(self._hurried(), callbacks=[keep_best]))
        self._rows = rows = run.grower.followers[-1]
        self._start, scores = rows.raw.copy(), rows.raw.copy()
        self._judge = judge(params.eval_metric, rows.loss, rows.targets, rows.examples, rows.threads)
        self.entrants.append(Entrant(params, run.boost(), scores))
        return self.entrants[-1]

    def _cost(self, scores: Array) -> float:
        self._rows.raw[:] = scores
        return next(iter(self._judge().values())) * (-1 if is_higher_better(self.winner.params.eval_metric) else 1)

    def cost_of(self, mix: Sequence[Entrant], scale: float = 1.0) -> float:
        """How the mean of these runs' trees validates, if scaled. Lower is better."""
        return self._cost(self._start + scale * (np.mean([each.scores for each in mix], axis=0) - self._start))
