"""One run: set up the rows, go round the loop, and hand back a model."""

import math
import time
from dataclasses import dataclass

import numpy as np

from fastgb.data.examples import Examples
from fastgb.encoding.encoder import Encoder
from fastgb.growers.allocation import make_tree
from fastgb.growers.grower import Grower
from fastgb.growers.ordered import Ordering
from fastgb.growers.rows import Rows, TrainingRows
from fastgb.growers.to_forest import to_forest
from fastgb.kernels.tree import Tree
from fastgb.model.model import Fit, Model
from fastgb.params import Params
from fastgb.runtime.hashing import Purpose, random_key
from fastgb.runtime.structs import Array
from fastgb.training.constraints import constrain, read_rules
from fastgb.training.continuing.first_scores import earlier_scores, find_stand_ins
from fastgb.training.problem import Problem, Round
from fastgb.training.progress import Progress
from fastgb.training.resuming.journal import Record, Replayer, sign
from fastgb.training.sampling import Sampler
from fastgb.training.stopping import Monitor

MOST_POOLED_BYTES = 2**30


@dataclass(frozen=True)
class RunResult:
    model: Model  # with only the new trees, and all the features that were derived
    params: Params
    history: dict[str, list[float]]
    stop_reason: str
    best_score: float  # lower is better
    problem: Problem  # that the model was fitted to

    @property
    def fit(self) -> Fit:
        return Fit(self.model, self.params, self.history, self.stop_reason)

    @property
    def was_cut_short(self) -> bool:
        return self.stop_reason in ("callback", "time_limit")


class Run:
    def __init__(self, params: Params, problem: Problem) -> None:
        self.params = params
        self.problem = problem
        self.is_member = problem.is_member
        examples, loss = problem.examples, problem.loss
        rules = read_rules(params, problem.dataset.schema)
        self.encoding = Encoder(problem.dataset, self.is_member, params, rules, problem.threads)
        self.encoding.derive(loss.statistic_targets(examples), examples.weights)
        tree = make_tree(params, examples.count())
        constrain(tree, rules, self.encoding.features, self.encoding.derived)
        self.start = problem.earlier.start if problem.earlier else np.array(loss.start(examples.take(self.is_member)))
        self.first_round = problem.earlier.forest.n_rounds if problem.earlier else 0
        first_scores = self._first_scores()
        rows, ordering = self._training_rows(tree, first_scores)
        sets = self._validation_rows(tree, first_scores)
        self.monitor = Monitor(sets, self._deciding_name(), params, self.first_round)
        self.grower = Grower(params, rows, list(sets.values()), ordering)
        if (
            examples.all_rows.is_distributed
            and (size := 8 * tree.max_leaves * int(rows.most_codes.sum())) > MOST_POOLED_BYTES
        ):
            raise ValueError(
                f"Workers would exchange up to {size / 1e9:.1f} GB of histograms a level, but the limit is "
                f"{MOST_POOLED_BYTES / 1e9:.1f}. Lower max_depth, max_leaves or max_bins."
            )
        self.trees: list[bytes] = []
        self._stored = Record("", [])
        if problem.journal:
            self._stored = problem.journal.open(sign(params, self.encoding.features, self.start))
        self._replayer = Replayer(self.grower, ordering) if self._stored.trees else None

    def _first_scores(self) -> Array:
        """[output][row] for all of the Dataset's rows, or a shape that broadcasts to that."""
        problem, learner = self.problem, self.encoding.learner
        if problem.earlier is None:
            return self._start_scores(problem.examples)
        stand_ins = find_stand_ins(problem.earlier, problem.dataset.levels, learner) if learner else {}
        table = problem.dataset.whole_table()
        return earlier_scores(problem.earlier, table, stand_ins, problem.examples.offset, problem.threads.n_threads).T

    def _start_scores(self, examples: Examples) -> Array:
        return self.start[:, None] + (0 if examples.offset is None else examples.offset)

    def _training_rows(self, tree: Tree, first_scores: Array) -> tuple[TrainingRows, Ordering | None]:
        problem, params = self.problem, self.params
        shared = self.encoding.features, problem.examples, problem.loss, tree, problem.threads
        rows = TrainingRows(*shared, is_member=self.is_member, is_sampled=params.subsample < 1)
        rows.start_from(first_scores)
        if params.boosting != "ordered":
            return rows, None
        order = problem.dataset.turns.order(problem.examples.members(self.is_member), params.random_state)
        valued = TrainingRows(*shared, is_member=self.is_member, is_passive=True)
        valued.start_from(first_scores)
        return rows, Ordering(order, valued)

    def _deciding_name(self) -> str | None:
        if self.problem.deciding_set is not None:
            return list(self.problem.named_eval_sets())[self.problem.deciding_set]
        return "holdout" if self.problem.holdout else None

    def _validation_rows(self, tree: Tree, first_scores: Array) -> dict[str, Rows]:
        problem, sets = self.problem, {}
        for name, (table, examples) in problem.named_eval_sets().items():
            rows = sets[name] = Rows(self.encoding.of_table(table), examples, problem.loss, tree, problem.threads)
            if problem.earlier:
                rows.start_from(
                    earlier_scores(problem.earlier, table, {}, examples.offset, problem.threads.n_threads).T
                )
            else:
                rows.start_from(self._start_scores(examples))
        if problem.holdout:
            held = problem.holdout.rows
            sets["holdout"] = Rows(
                self.encoding.of_own_rows(held), problem.examples.take(held), problem.loss, tree, problem.threads
            )
            sets["holdout"].start_from(np.broadcast_to(first_scores, (len(self.start), len(problem.examples)))[:, held])
        return sets

    def boost(self) -> RunResult:
        params, monitor, sampler = self.params, self.monitor, Sampler(self.params, self.grower)
        journal, n_outputs = self.problem.journal, self.problem.loss.n_outputs
        total = None if params.early_stopping_rounds else params.n_estimators
        with Progress(total, params.verbose, self._latest_scores) as progress:
            for round_ in range(self.first_round, self.first_round + params.n_estimators):
                is_new = len(self.trees) >= len(self._stored.trees)
                for output in range(n_outputs):
                    self.trees.append((self._grow if is_new else self._replay)(sampler, round_, output))
                monitor.evaluate(round_ + 1)
                if journal and is_new:
                    journal.add_round(self.trees[-n_outputs:], lambda: self._outcome().fit)
                progress.update(round_ + 1 - self.first_round)
                if stop_reason := self._reason_to_stop(round_ + 1):
                    break
        outcome = self._outcome(stop_reason)
        if journal:
            journal.close(len(self.trees), outcome.fit)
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
        if (
            self.monitor.history
            or self.is_member is not None
            or rows.all_rows.is_distributed
            or not isinstance(self.params.loss, str)
        ):
            return self.monitor.latest()
        return {rows.loss.name: rows.loss.evaluator(rows.targets, rows.examples, rows.threads)()}

    def _reason_to_stop(self, n_rounds: int) -> str | None:
        wishes = [
            each(Round(n_rounds, self.monitor.latest(), self.monitor.best_rounds)) for each in self.problem.callbacks
        ]
        if any(isinstance(wish, bool | np.bool_) and wish for wish in wishes):
            return "callback"
        if self.monitor.has_stalled(n_rounds):
            return "early_stopping"
        is_last = n_rounds == self.first_round + self.params.n_estimators
        return "time_limit" if not is_last and self._is_out_of_time() else None

    def _is_out_of_time(self) -> bool:
        """A run that is replayed ends where it did before."""
        problem, stored = self.problem, self._stored
        if problem.deadline == math.inf or len(self.trees) < len(stored.trees):
            return False
        was_stopped = stored.stop_reason == "time_limit" and len(self.trees) == len(stored.trees)
        return was_stopped or problem.examples.all_rows.max(time.monotonic() > problem.deadline)

    def _outcome(self, stop_reason: str | None = None) -> RunResult:
        problem, loss, monitor = self.problem, self.problem.loss, self.monitor
        forest = to_forest(self.trees[: (monitor.best_rounds - self.first_round) * loss.n_outputs], self.grower.rows)
        has_offset = problem.examples.offset is not None
        model = Model(
            problem.dataset.schema, self.encoding.derived, forest, self.start, loss.link, loss.classes, has_offset
        )
        return RunResult(
            model, self.params, monitor.history, stop_reason or "n_estimators", monitor.best_score, problem
        )
