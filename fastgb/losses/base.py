"""What a loss provides. Training asks it for start values, for derivatives every round, and for its mean.

To add a loss:

1. Subclass `Loss`, which lists what it must and may provide. `SquaredError` in `regression.py` is the shortest example,
   and `tweedie.py` has one with a link and a check of the labels.
2. Add its name to `LOSSES` in `params.py`, and the same name to `BUILDERS` in `choice.py`.
3. Run `make docs`, and add it to the tables of losses in `docs/training.md` and `docs/explaining.md`, and to the
   changelog.
4. Add its formulas to `FORMULAS` in `tests/losses/test_formulas.py`, and its name to `LOSSES` in `tests/mixed.py`,
   where `labels_for` makes the labels to test it on. The tests of Dask find it themselves.

If its hessian vanishes far from the label, as a robust loss's does, L2 and `min_child_weight` will outweigh such rows
and large labels will hardly be learnt. Follow `Huber`: give the curvature of the parabola that touches the loss from
above, let the loss's scale follow the labels', and set `linear_beyond`.

Prediction, SHAP, the model file and ONNX need no change, nor does `warmup.py` if the loss takes positive numbers as
labels. A parameter of its own, like `huber_delta`, is a field of `Params` and an entry in `LOSS_OF_SETTING` in
`training/settings.py`, and the loss keeps its value in `settings`. A new link is a record in `links.py`.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastgb.data.examples import Examples
from fastgb.kernels.bins import pad_rows, padded
from fastgb.losses.rowwise import Targets
from fastgb.losses.start import newton_start
from fastgb.runtime.arithmetic import power_of_two_above
from fastgb.runtime.compiler import Kernel
from fastgb.runtime.integers import ceil_div
from fastgb.runtime.program import Program, Stage
from fastgb.runtime.structs import Array, aligned
from fastgb.runtime.thread_pool import ThreadPool

MAX_LABEL = 1e100  # so that sums of squares stay finite
# The `max_step` of a loss on a log scale, where a hessian can all but vanish and a Newton step then overshoots.
MAX_LOG_STEP = 3.0


class StatisticTarget(NamedTuple):
    """A level's target statistic is its sum of `amounts` over its sum of `exposures`, both weighted."""

    amounts: Array  # [row]
    exposures: Array | None = None  # [row]; None is 1 for every row


class Loss:
    """A loss must provide `name`, `gradients` and `losses`. The rest has defaults.

    `gradients` and `losses` are each made from a formula for one row, by `rowwise.py`. A loss that has no such formula,
    as a ranking loss has not, overrides `differentiator` and `evaluator` in their place.

    Neither deals with weights or offsets: scores arrive with the offset added, and the caller applies the weights.
    For a mean, a range or a quantile of the rows, use `examples.mean`, `examples.bounds` and `regression.quantiles_of`.
    Unlike NumPy's, they give the same bits on any machine, and see the rows of all Dask workers.
    """

    name: str  # as in `params.LOSSES`
    gradients: Kernel | None = None  # (Targets, block): fills `derivatives`
    losses: Kernel  # (Targets, block): fills `losses`

    link = "identity"  # a key of `links.LINKS`: how scores become predictions
    settings: Sequence[float] = (0.0,)  # [output]: the number that its formulas receive, such as Huber's delta
    classes: Array | None = None  # the distinct labels in order, if they are classes
    max_step = math.inf  # limits the size of a leaf's Newton step
    # Derivatives are stored as float32, in these units. If their size follows that of the labels, set the units with
    # `unit_of`, or very large or very small labels will not fit.
    gradient_unit = 1.0
    hessian_unit = 1.0
    linear_beyond = 0.0  # of a robust loss: the size at which its gradient levels off. See kernels/huber.py.
    has_equal_hessians = False  # if all are 1, their sums can count rows
    leaves_are_quantiles = False  # of the residuals, at the alphas in `settings`, in place of Newton steps

    # Only a user's own loss changes these two.
    has_value = True  # whether `evaluator` works
    fingerprint: tuple[str, ...] = ()  # lets a checkpoint tell it from another loss of the same name

    @property
    def n_outputs(self) -> int:
        """The scores that a row has, and so the trees in a round, unless they share one."""
        return len(self.settings)

    def encode(self, labels: Array) -> Array:
        """The user's labels as the numbers that the formulas expect, or an error if they do not suit this loss.

        The methods below receive encoded labels. A constructor does not, so it calls this before it uses them.
        """
        if labels.dtype.kind not in "biuf":
            raise TypeError(f"The loss {self.name} needs numbers, but y holds {labels[0]!r}. Use loss='log_loss'.")
        size = max(float(labels.max(initial=0)), -float(labels.min(initial=0)))
        if size > MAX_LABEL:
            raise ValueError(f"y reaches a size of {size:g}, but the limit is {MAX_LABEL:g}. Rescale it.")
        return labels

    def start(self, examples: Examples) -> list[float]:
        """[output]: the best constant score, given the weights and on top of the offset.

        This searches for it with the `gradients` of one output. Override it where a formula gives it quicker.
        """
        kernel = self.gradients
        assert kernel is not None
        n_rows = len(examples)
        targets = self.targets(examples, padded(n_rows))

        def derivatives(score: float) -> tuple[Array, Array]:
            targets.scores[0, :n_rows] = score if examples.offset is None else score + examples.offset
            kernel(targets, 0)
            hessians, gradients = targets.derivatives[0, : 2 * n_rows].reshape(-1, 2).T.astype(np.float64)
            return gradients * self.gradient_unit, hessians * self.hessian_unit

        return [newton_start(derivatives, examples)]

    def statistic_targets(self, examples: Examples) -> Iterator[StatisticTarget]:
        """What the target statistics of categorical columns average: one thing, or one for each output."""
        yield StatisticTarget(examples.residuals())

    def targets(self, examples: Examples, block_size: int) -> Targets:
        """The arrays that the kernels work on, for these examples. The caller fills in the scores."""
        n_rows = padded(len(examples))
        return Targets(
            labels=pad_rows(examples.labels, np.float64),
            scores=aligned((self.n_outputs, n_rows), np.float64),
            derivatives=aligned((self.n_outputs, 2 * n_rows), np.float32),
            losses=aligned(n_rows, np.float64),
            settings=np.array(self.settings, np.float64),
            block_size=block_size,
            gradient_factor=1 / self.gradient_unit,
            hessian_factor=1 / self.hessian_unit,
        )

    def differentiator(
        self, targets: Targets, examples: Examples, is_member: Array | None, threads: ThreadPool
    ) -> Callable[[], None]:
        """For a loss with no `gradients` kernel: a function that fills `targets.derivatives` before each round.

        It must fill those of the rows that are trained on, which `is_member` marks. None marks all.
        """
        return lambda: None

    def evaluator(self, targets: Targets, examples: Examples, threads: ThreadPool) -> Callable[[], float]:
        """A function that gives the weighted mean loss of whatever `targets.scores` then holds."""
        program = Program(Stage(ceil_div(len(examples), targets.block_size), (self.losses, targets)))

        def evaluate() -> float:
            threads.run(program)
            return examples.mean(targets.losses[: len(examples)])

        return evaluate


def unit_of(size: float) -> float:
    """A power of two near `size`, to measure derivatives of that size in. Dividing by it loses no bit.

    A size of 0 counts as 1, since a start value, an offset or earlier trees can still give derivatives that are not 0.
    """
    return power_of_two_above(max(size or 1.0, 1 / MAX_LABEL))
