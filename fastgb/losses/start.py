"""The best constant score for a loss that is known only by its derivatives. `Loss.start` uses it by default.

A convex loss's mean gradient never falls as the score rises, so its sign alone brackets the root and then finds it.
The hessians may be anything: they only offer short cuts, which are kept up while they work.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastgb.data.examples import Examples
from fastgb.runtime.structs import Array

Derivatives = Callable[[float], tuple[Array, Array]]  # from a score to each row's gradient and hessian

# How far from 0 to look for a bracket. Short at first, since under a log link a long leap overflows.
DISTANCES = 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 128.0, 2048.0, 1e6, 1e13, 1e30, 1e101
# Shares of the gradients' mean size, under which their mean counts as 0.
AT_ROOT = 1e-14
FLOAT32_ROUNDING = 1e-7
NEWTON_SHRINKAGE = 4  # a probe must shrink the gradient this many times, or the next one halves the bracket


class Probe(NamedTuple):
    """Means over the rows at one score."""

    score: float
    gradient: float  # NaN if the loss fails there
    hessian: float
    size: float  # of the gradients

    def cancels(self, tolerance: float) -> bool:
        return abs(self.gradient) < tolerance * self.size

    def is_on_side_of(self, other: Probe) -> bool:
        """Whether both lie strictly on one side of the root."""
        return bool(np.sign(self.gradient) == np.sign(other.gradient))


def _probe(derivatives: Derivatives, examples: Examples, score: float) -> Probe:
    gradients, hessians = derivatives(score)
    size = examples.mean(np.abs(gradients))
    return Probe(score, examples.mean(gradients), examples.mean(hessians), size)


def _try_probe(derivatives: Derivatives, examples: Examples, score: float) -> Probe:
    """A score far past the root may overflow, which is the search's fault and not the loss's."""
    try:
        with np.errstate(all="ignore"):
            return _probe(derivatives, examples, score)
    except ValueError, ArithmeticError:
        return Probe(score, math.nan, math.nan, math.nan)


def _halfway(near: float, far: float) -> float:
    """The float with as many floats on either side, so that 63 halvings close any bracket at any scale."""
    bits = np.abs([near, far]).view(np.int64)
    middle = bits[0] + (bits[1] - bits[0]) // 2
    return math.copysign(middle.view(np.float64), far)


def _newton_score(best: Probe, near: float, far: float) -> float | None:
    """Where Newton's step leads, if that is inside the bracket."""
    if best.hessian <= 0:
        return None
    score = best.score - best.gradient / best.hessian
    if score == best.score:  # the next float may close the bracket
        score = math.nextafter(score, far if score == near else near)
    return score if min(near, far) < score < max(near, far) else None


def _best_of(near: Probe, far: Probe) -> Probe:
    return far if abs(far.gradient) <= abs(near.gradient) else near


def _close_in(derivatives: Derivatives, examples: Examples, near: Probe, far: Probe) -> float:
    """The root in a bracket. `near` is short of the root, as seen from 0, and `far` is not."""
    best = _best_of(near, far)
    trusts_hessians = True
    while not best.cancels(AT_ROOT) and math.nextafter(near.score, far.score) != far.score:
        score = _newton_score(best, near.score, far.score) if trusts_hessians else None
        if score is None:
            score = _halfway(near.score, far.score)
        probe = _try_probe(derivatives, examples, score)
        trusts_hessians = abs(probe.gradient) < abs(best.gradient) / NEWTON_SHRINKAGE
        if probe.is_on_side_of(near):
            near = probe
        else:
            far = probe
        best = _best_of(near, far)
    if math.isnan(far.gradient) and not best.cancels(AT_ROOT):  # the loss failed before its gradient turned
        return 0.0
    return best.score


def newton_start(derivatives: Derivatives, examples: Examples) -> float:
    """The constant score at which the weighted gradients cancel or change sign, or 0 if there is none.

    It takes about 15 calls if the hessians are right, and about 80 if they are of no use.
    """
    near = _probe(derivatives, examples, 0.0)
    # A loss that ignores a common shift, as a ranking loss does, leaves only rounding here, perhaps of float32.
    if near.gradient == 0 or near.cancels(FLOAT32_ROUNDING):
        return 0.0
    for distance in DISTANCES:
        far = _try_probe(derivatives, examples, math.copysign(distance, -near.gradient))
        if not far.is_on_side_of(near):
            return _close_in(derivatives, examples, near, far)
        near = far
    return 0.0
