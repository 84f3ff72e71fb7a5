"""A loss that the user writes in NumPy. It has no kernels: Python calls it every round, and checks what it returns."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fastgb.data.examples import Examples
from fastgb.losses.base import MAX_LOG_STEP, Loss, StatisticTarget, unit_of
from fastgb.losses.classification import LogLoss
from fastgb.losses.links import exp
from fastgb.losses.rowwise import Targets
from fastgb.losses.start import Derivatives, newton_start
from fastgb.runtime.exact_sums import exact_mean
from fastgb.runtime.structs import Array
from fastgb.runtime.thread_pool import ThreadPool


def _per_row(values: Any, n_rows: int, what: str) -> Array:
    """What the user's function returned, as a finite number for each row."""
    values = np.asarray(values, np.float64)
    if values.shape not in ((), (n_rows,)):
        raise ValueError(f"The loss gave {what} of shape {values.shape} for {n_rows} rows. Give one a row.")
    if count := np.count_nonzero(~np.isfinite(values)):
        raise ValueError(f"The loss gave NaN or infinite {what} for {count} row(s).")
    return np.broadcast_to(values, n_rows)


class CustomLoss(Loss):
    """`definition` has `gradients(y, raw)`, and may have `loss(y, raw)` and `link`. A bare function is `gradients`."""

    name = "loss"

    def __init__(self, definition: Any, examples: Examples, find_classes: Callable[[], Array]) -> None:
        self._gradients = getattr(definition, "gradients", definition)
        self._loss = getattr(definition, "loss", None)
        self.has_value = self._loss is not None
        self.link = getattr(definition, "link", "identity")
        if self.link not in ("identity", "log", "logit"):
            raise ValueError(f"A loss's link must be 'identity', 'log' or 'logit', but is {self.link!r}.")
        if self.link != "identity":
            self.max_step = MAX_LOG_STEP
        self._logistic: LogLoss | None = None  # it encodes the labels and gives the target statistics
        if self.link == "logit":
            self._logistic = LogLoss(find_classes())
            self.classes = self._logistic.classes
            if len(self.classes) != 2:
                raise ValueError(f"A loss with the logit link needs two classes, but y has {len(self.classes)}.")
        self._measure_derivatives(replace(examples, labels=self.encode(examples.labels)))

    def _measure_derivatives(self, examples: Examples) -> None:
        """Set the units and the fingerprint. A derivative may vanish at 0 or at the start, so both are tried."""
        derivatives = self._at_constant(examples)
        largest_gradient = largest_hessian = 0.0
        for score in 0.0, newton_start(derivatives, examples):
            gradients, hessians = map(np.abs, derivatives(score))
            largest_gradient = max(largest_gradient, float(gradients.max()))
            largest_hessian = max(largest_hessian, float(hessians.max()))
            self.fingerprint += (f"{gradients.mean():.6g}", f"{hessians.mean():.6g}")
        self.gradient_unit, self.hessian_unit = unit_of(largest_gradient), unit_of(largest_hessian)

    def _derivatives(self, labels: Array, raw: Array) -> tuple[Array, Array]:
        """The gradients and the hessians, [row]. The user's function gets copies, which it may change."""
        returned = self._gradients(labels.copy(), raw.copy())
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise TypeError("A loss's gradients(y, raw) must return a pair: the gradients and the hessians.")
        gradients = _per_row(returned[0], len(raw), "gradients")
        hessians = _per_row(returned[1], len(raw), "hessians")
        if count := np.count_nonzero(hessians < 0):
            raise ValueError(f"The loss gave negative hessians for {count} row(s). Clip them at 0, or use a bound.")
        return gradients, hessians

    def _at_constant(self, examples: Examples) -> Derivatives:
        """The derivatives as a function of one score for all rows."""
        labels = examples.labels.astype(np.float64)
        offset = np.zeros(len(labels)) if examples.offset is None else examples.offset
        return lambda score: self._derivatives(labels, offset + score)

    def encode(self, labels: Array) -> Array:
        return self._logistic.encode(labels) if self._logistic else super().encode(labels)

    def start(self, examples: Examples) -> list[float]:
        return [newton_start(self._at_constant(examples), examples)]

    def statistic_targets(self, examples: Examples) -> Iterator[StatisticTarget]:
        if self.link == "log" and examples.offset is not None:
            return iter([StatisticTarget(examples.labels, exp(examples.offset))])
        return self._logistic.statistic_targets(examples) if self._logistic else super().statistic_targets(examples)

    def differentiator(
        self, targets: Targets, examples: Examples, is_member: Array | None, threads: ThreadPool
    ) -> Callable[[], None]:
        n_rows = len(examples)

        def differentiate() -> None:
            gradients, hessians = self._derivatives(targets.labels[:n_rows], targets.scores[0, :n_rows])
            if not hessians.any() and gradients.any():
                fault = "The loss gave hessians that are all 0, so no tree could split."
                raise ValueError(f"{fault} Return 1 in their place.")
            targets.derivatives[0, : 2 * n_rows : 2] = hessians * targets.hessian_factor
            targets.derivatives[0, 1 : 2 * n_rows : 2] = gradients * targets.gradient_factor

        return differentiate

    def evaluator(self, targets: Targets, examples: Examples, threads: ThreadPool) -> Callable[[], float]:
        loss = self._loss
        n_rows = len(examples)
        if loss is None:
            raise ValueError("Validation needs a score. Give the loss a method loss(y, raw), or set eval_metric.")

        def evaluate() -> float:
            losses = loss(targets.labels[:n_rows].copy(), targets.scores[0, :n_rows].copy())
            return exact_mean(_per_row(losses, n_rows, "losses"), examples.weights)

        return evaluate
