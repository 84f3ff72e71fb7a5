"""A loss that the user writes in NumPy."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from fastgb.data.examples import Examples
from fastgb.losses.base import Loss, Target, Targets, unit_of
from fastgb.losses.classification import LogLoss
from fastgb.losses.links import exp
from fastgb.losses.start import newton_start
from fastgb.runtime.arithmetic import exact_mean
from fastgb.runtime.structs import Array
from fastgb.runtime.thread_pool import ThreadPool


def _per_row(values: Any, n_rows: int, what: str) -> Array:
    values = np.asarray(values, np.float64)
    if values.shape not in ((), (n_rows,)):
        raise ValueError(f"The loss gave {what} of shape {values.shape} for {n_rows} rows. Give one a row.")
    if count := np.count_nonzero(~np.isfinite(values)):
        raise ValueError(f"The loss gave NaN or infinite {what} for {count} row(s).")
    return np.broadcast_to(values, n_rows)


class CustomLoss(Loss):
    """`definition` has `gradients(y, raw)`, and may have `loss(y, raw)` and `link`. A function is `gradients`."""

    name = "loss"

    def __init__(self, definition: Any, examples: Examples, classes: Callable[[], Array]) -> None:
        self._gradients, self._loss = getattr(definition, "gradients", definition), getattr(definition, "loss", None)
        self.has_value = self._loss is not None
        self.link = getattr(definition, "link", "identity")
        if self.link not in ("identity", "log", "logit"):
            raise ValueError(f"A loss's link must be 'identity', 'log' or 'logit', but is {self.link!r}.")
        self._logistic = LogLoss(classes()) if self.link == "logit" else None
        if self._logistic:
            self.classes = self._logistic.classes
            if len(self.classes) != 2:
                raise ValueError(f"A loss with the logit link needs two classes, but y has {len(self.classes)}.")
        if self.link != "identity":
            self.max_step = 3.0
        # A derivative may all but vanish at a score of 0, or at the start, so both are measured.
        derivatives = self._at_constant(replace(examples, labels=self.encode(examples.labels)))
        scores = 0.0, newton_start(derivatives, examples.weights)
        probes = [derivatives(score) for score in scores]
        sizes = np.max([[np.abs(each).max() for each in both] for both in probes], axis=0)
        self.fingerprint = tuple(f"{np.abs(each).mean():.6g}" for both in probes for each in both)
        self.gradient_unit, self.hessian_unit = map(unit_of, sizes.tolist())

    def _derivatives(self, labels: Array, raw: Array) -> tuple[Array, Array]:
        """The user's function gets copies, which it may change."""
        both = self._gradients(labels.copy(), raw.copy())
        if not isinstance(both, tuple | list) or len(both) != 2:
            raise TypeError("A loss's gradients(y, raw) must return a pair: the gradients and the hessians.")
        gradients, hessians = _per_row(both[0], len(raw), "gradients"), _per_row(both[1], len(raw), "hessians")
        if count := np.count_nonzero(hessians < 0):
            raise ValueError(f"The loss gave negative hessians for {count} row(s). Clip them at 0, or use a bound.")
        return gradients, hessians

    def _at_constant(self, examples: Examples) -> Callable[[float], tuple[Array, Array]]:
        labels = examples.labels.astype(np.float64)
        offset = np.zeros(len(labels)) if examples.offset is None else examples.offset
        return lambda score: self._derivatives(labels, offset + score)

    def encode(self, labels: Array) -> Array:
        return self._logistic.encode(labels) if self._logistic else super().encode(labels)

    def start(self, examples: Examples) -> list[float]:
        return [newton_start(self._at_constant(examples), examples.weights)]

    def statistic_targets(self, examples: Examples) -> Iterator[Target]:
        if self.link == "log" and examples.offset is not None:
            return iter([Target(examples.labels, exp(examples.offset))])
        return self._logistic.statistic_targets(examples) if self._logistic else super().statistic_targets(examples)

    def differentiator(
        self, targets: Targets, examples: Examples, is_member: Array | None, threads: ThreadPool
    ) -> Callable[[], None]:
        n_rows = len(examples)

        def differentiate() -> None:
            gradients, hessians = self._derivatives(targets.labels[:n_rows], targets.scores[0, :n_rows])
            if not hessians.any() and gradients.any():
                raise ValueError(
                    "The loss gave hessians that are all 0, so no tree could split. Return 1 in their place."
                )
            targets.derivatives[0, : 2 * n_rows : 2] = hessians * targets.hessian_factor
            targets.derivatives[0, 1 : 2 * n_rows : 2] = gradients * targets.gradient_factor

        return differentiate

    def evaluator(self, targets: Targets, examples: Examples, threads: ThreadPool) -> Callable[[], float]:
        loss, n_rows = self._loss, len(examples)
        if loss is None:
            raise ValueError("Validation needs a score. Give the loss a method loss(y, raw), or set eval_metric.")

        def evaluate() -> float:
            losses = loss(targets.labels[:n_rows].copy(), targets.scores[0, :n_rows].copy())
            return exact_mean(_per_row(losses, n_rows, "losses"), examples.weights)

        return evaluate
