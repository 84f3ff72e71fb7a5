"""One run of boosting, under parameters that are all set. `Run.boost` is the round loop."""

import math
import time
from dataclasses import dataclass

import numpy as np

from fastgb.encoding.encoder import Encoder
from fastgb.growers.grower import Grower, Grown
from fastgb.growers.settings import make_tree
from fastgb.growers.shared import SharedGrower
from fastgb.growers.to_forest import to_forest
from fastgb.kernels.tree import Tree
from fastgb.model.model import Fit, Model
from fastgb.params import Params
from fastgb.runtime.hashing import Purpose, random_key
from fastgb.training.constraints import constrain, read_rules
from fastgb.training.problem import Problem, Round
from fastgb.training.progress import Progress
from fastgb.training.resuming.replay import Replayer
from fastgb.training.run_rows import RunRows
from fastgb.training.sampling import Sampler
from fastgb.training.sharing import check_sharing, shares_trees
from fastgb.training.stopping import Monitor


@dataclass(frozen=True)
class RunResult:
    """What a run gives, or several that were averaged."""

    model: Model  # with only the new trees, and all the features that were derived
    params: Params
    history: dict[str, list[float]]
    stop_reason: str
    best_cost: float  # the deciding metric at the round that was kept, signed so that lower is better
    problem: Problem  # that the model was fitted to

    @property
    def n_rounds(self) -> int:
        return self.model.forest.n_rounds

    @property
    def fit(self) -> Fit:
        return Fit(self.model, self.params, self.history, self.stop_reason)

    @property
    def was_cut_short(self) -> bool:
        """Whether the whole fit should end."""
        return self.stop_reason in ("callback", "time_limit")


def _encode(params: Params, problem: Problem) -> tuple[Encoder, Tree]:
    """The features that the run's trees may split on, and an empty tree that knows the constraints on them."""
    rules = read_rules(params, problem.dataset.schema)
    encoder = Encoder(problem.dataset, problem.is_member, params, rules, problem.threads)
    encoder.derive(problem.loss.statistic_targets(problem.examples), problem.examples.weights)
    if shares_trees(params, problem.loss):
        check_sharing(params, problem.dataset.schema)
        encoder.features = encoder.features.for_shared_trees()
    tree = make_tree(params, problem.examples.count())
    constrain(tree, rules, encoder.features, encoder.derived)
    return encoder, tree


class Run:
    """Making one sets up its rows. Rounds are numbered on from those of an earlier model."""

    def __init__(self, params: Params, problem: Problem) -> None:
        self._params = params
        self._problem = problem
        self._encoder, tree = _encode(params, problem)
        if problem.earlier:
            self._start = problem.earlier.start  # [output]
            self._first_round = problem.earlier.forest.n_rounds
        else:
            self._start = np.array(problem.loss.start(problem.examples.take(problem.is_member)))
            self._first_round = 0
        self._n_rounds = self._first_round
        self._trees: list[Grown] = []  # round by round, and output by output

        self.rows = RunRows(params, problem, self._encoder, tree, self._start)
        self._monitor = Monitor(self.rows.validation, problem.deciding_name(), params, self._first_round)
        validation = list(self.rows.validation.values())
        if shares_trees(params, problem.loss):
            self._grower: Grower = SharedGrower(params, self.rows.training, validation)
        else:
            self._grower = Grower(params, self.rows.training, validation, self.rows.ordering)
        self._sampler = Sampler(params, self._grower)
        self._recorded = problem.journal.open(params, self._encoder.features, self._start)

    def boost(self) -> RunResult:
        """Add rounds until there is a reason to stop."""
        params = self._params
        n_trees = self._grower.trees_a_round
        total = None if params.early_stopping_rounds else params.n_estimators
        with Progress(total, params.verbose, self._scores_to_show) as progress:
            stop_reason = self._replay_recorded_rounds(progress)
            while stop_reason is None:
                for output in range(n_trees):
                    key = random_key(params.random_state, Purpose.ROUNDING, self._n_rounds, output)
                    # Each of these two lines is one pass of the thread pool, in compiled code.
                    self._sampler.compute_gradients_and_sample(self._n_rounds, output)
                    self._trees.append(self._grower.grow(key))  # and update the scores
                self._evaluate(progress)
                self._problem.journal.add_round(self._trees[-n_trees:], lambda: self._result("checkpoint").fit)
                stop_reason = self._reason_to_stop()
        result = self._result(stop_reason)
        self._problem.journal.close(len(self._trees), result.fit)
        return result

    def _evaluate(self, progress: Progress) -> None:
        self._n_rounds += 1
        self._monitor.evaluate(self._n_rounds)
        progress.update(self._n_rounds - self._first_round)

    def _replay_recorded_rounds(self, progress: Progress) -> str | None:
        """After a crash, catch up with the trees in the journal. Return the reason to stop, if one comes."""
        recorded = self._recorded.trees
        if not recorded:
            return None
        replayer = Replayer(self._grower)
        stop_reason = None
        while stop_reason is None and len(self._trees) < len(recorded):
            for output in range(self._grower.trees_a_round):
                if self.rows.ordering:  # its update of the scores depends on the gradients
                    self._sampler.compute_gradients_and_sample(self._n_rounds, output)
                tree = recorded[len(self._trees)]
                replayer.replay(tree, self._n_rounds, output)
                self._trees.append(tree)
            self._evaluate(progress)
            stop_reason = self._reason_to_stop()
        return stop_reason

    def _reason_to_stop(self) -> str | None:
        monitor = self._monitor
        callbacks = self._problem.callbacks
        answers = [each(Round(self._n_rounds, monitor.latest(), monitor.best_rounds)) for each in callbacks]
        if any(isinstance(answer, bool | np.bool_) and answer for answer in answers):
            return "callback"
        if monitor.has_stalled(self._n_rounds):
            return "early_stopping"
        if self._n_rounds == self._first_round + self._params.n_estimators:
            return "n_estimators"
        return "time_limit" if self._is_out_of_time() else None

    def _is_out_of_time(self) -> bool:
        """A run that is replayed ends where it did before, whatever the clock says now."""
        n_recorded = len(self._recorded.trees)
        if self._problem.deadline == math.inf or len(self._trees) < n_recorded:
            return False
        if self._recorded.stop_reason == "time_limit" and len(self._trees) == n_recorded:
            return True
        return self._problem.examples.all_rows.any(time.monotonic() > self._problem.deadline)

    def _scores_to_show(self) -> dict[str, float]:
        """Without validation, the bar shows the training loss, which is too dear to compute every round."""
        rows = self._grower.leaf_rows
        # The bar asks at its own times, so it must not ask other processes, nor call a user's loss.
        is_plain = isinstance(self._params.loss, str) and not rows.all_rows.is_distributed
        if self._monitor.history or self._problem.is_member is not None or not is_plain:
            return self._monitor.latest()
        return {rows.loss.name: rows.loss.evaluator(rows.targets, rows.examples, rows.threads)()}

    def _result(self, stop_reason: str) -> RunResult:
        """With the trees up to the best round."""
        problem = self._problem
        loss = problem.loss
        n_trees = (self._monitor.best_rounds - self._first_round) * self._grower.trees_a_round
        forest = to_forest(self._trees[:n_trees], self._grower, self._first_round)
        has_offset = problem.examples.offset is not None
        derived = self._encoder.derived
        model = Model(problem.dataset.schema, derived, forest, self._start, loss.link, loss.classes, has_offset)
        return RunResult(model, self._params, self._monitor.history, stop_reason, self._monitor.best_cost, problem)
