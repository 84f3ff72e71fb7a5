"""Quick runs in several styles, which tell the best style and the best mix of them."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from fastgb.metrics import is_higher_better
from fastgb.params import Params
from fastgb.runtime.structs import Array
from fastgb.training.pairing import find_pairs
from fastgb.training.run import Outcome, Round, Run, Task
from fastgb.training.styles import CLEAN, NOISY, styled
from fastgb.training.validation import judge

RATE, PATIENCE, MOST_ROUNDS = 0.25, 15, 250
SHARE_OF_TIME = 0.05  # of a time limit, for each run
MARGIN = 0.015  # on noisy tables small symmetric trees gain more from a lower rate, so they win close races


@dataclass(frozen=True, eq=False)
class Entrant:
    params: Params  # for a full run
    outcome: Outcome
    scores: Array  # of the validation rows, at its best round


def _is_better(one: Entrant, other: Entrant, margin: float = 0.0) -> bool:
    score = other.outcome.best_score
    room = 1 + score if -1 < score < 0 else abs(score)  # of a score such as AUC, whose best is 1
    return one.outcome.best_score < score - margin * min(abs(score), room)


class Race:
    def __init__(self, given: Params, task: Task, held: Array | None) -> None:
        self._task, self._held, self.entrants = replace(task, callbacks=()), held, list[Entrant]()
        self.winner = self._enter(styled(given, task, NOISY.plain))
        if self.winner.outcome.was_cut_short:
            return
        bold = self._enter(styled(given, task, CLEAN.plain))
        family, plain = (CLEAN, bold) if _is_better(bold, self.winner, MARGIN) else (NOISY, self.winner)
        pairs = None
        if given.pair_features is None:
            pairs = find_pairs(plain.outcome.model, plain.params, self._hurried(), held, family.n_pairs)
        paired = self._enter(styled(given, task, family.paired, pairs))
        leafwise = self._enter(styled(given, task, family.leafwise, pairs if _is_better(paired, plain) else None))
        self.winner = plain
        for each in (paired, leafwise):
            self.winner = each if _is_better(each, self.winner, MARGIN * (each is leafwise)) else self.winner

    def _hurried(self) -> Task:
        now = time.monotonic()
        return replace(self._task, deadline=now + (self._task.deadline - now) * SHARE_OF_TIME)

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
        run = Run(quick, replace(self._hurried(), callbacks=[keep_best]), self._held)
        self._rows = rows = run.grower._followers[-1]
        scores = rows.raw.copy()
        self.entrants.append(Entrant(params, run.boost(), scores))
        return self.entrants[-1]

    def best_mix(self, mixes: Iterable[tuple[Entrant, ...]]) -> tuple[Entrant, ...]:
        """The one whose mean scores validate best."""
        rows, metric = self._rows, self.winner.params.eval_metric
        evaluate = judge(metric, rows.loss, rows.targets, rows.examples, rows.team)

        def cost(mix: tuple[Entrant, ...]) -> float:
            rows.raw[:] = np.mean([each.scores for each in mix], axis=0)
            return next(iter(evaluate().values())) * (-1 if is_higher_better(metric) else 1)

        return min(mixes, key=cost)
