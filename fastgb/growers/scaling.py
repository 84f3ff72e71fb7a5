"""Choose each tree's integer steps, so that sums over all rows just fit, and put the settings in those steps."""

import math
import struct
from typing import NamedTuple

from fastgb.growers.rows import TrainingRows
from fastgb.kernels.gains import WIDE_GRADIENT_UNIT
from fastgb.kernels.leaves import LeafSums
from fastgb.kernels.step import Scales
from fastgb.params import Params
from fastgb.runtime.arithmetic import power_of_two_above

MAX_NARROW_ROWS = 100_000_000
MAX_FAINT_SHARE = 0.1  # of the hessian, in rows whose gradient is under one narrow step
_HUGE = 2.0**100  # as good as infinite, and safe in float32


class Bound(NamedTuple):
    """Limits on the sizes of all rows' hessians, or gradients."""

    peak: float
    total: float

    @property
    def fine_steps(self) -> float:
        return power_of_two_above(min(2.0**49 / max(self.peak, 1 / _HUGE), 2.0**60 / self.total))


def _measuring_steps(peak: float) -> float:
    """A peak counts 2**22 to 2**30 steps. The ladder is coarse so that the steps seldom change."""
    return 2.0 ** min(30 + -math.frexp(peak)[1] // 8 * 8, 118)


def read_bounds(rows: TrainingRows) -> tuple[Bound, Bound]:
    """What `measure` found for the hessians and the gradients."""
    gradients = rows.gradients
    peaks = struct.unpack("2f", struct.pack("2i", *gradients.bounds.max(axis=0).tolist()[:2]))
    if not math.isfinite(sum(peaks)):
        raise ValueError("The gradients are no longer finite: the fit diverged. Lower learning_rate.")
    steps = _measuring_steps(peaks[0]), _measuring_steps(peaks[1])
    if steps != (gradients.hessian_steps, gradients.gradient_steps):
        gradients.hessian_steps, gradients.gradient_steps = steps
        rows.team.run(rows.measure_again)
    _, _, hessian, gradient, *_ = gradients.bounds.sum(axis=0).tolist()
    return Bound(peaks[0], (hessian + rows.n_members) / steps[0]), Bound(
        peaks[1], (gradient + rows.n_members) / steps[1]
    )


class Scaler:
    def __init__(self, params: Params, rows: TrainingRows) -> None:
        self.n_rows, self.least_count = rows.n_members, params.min_samples_leaf
        is_reweighted = rows.examples.weights is not None or (
            rows.undrawn is not None and params.sampling == "gradient"
        )
        self.hessians_count_rows = rows.loss.has_equal_hessians and not is_reweighted
        self.needs_wide = self.n_rows > MAX_NARROW_ROWS or (self.least_count > 1 and not self.hessians_count_rows)
        # The stored gradients and hessians are in units that keep them within float32.
        hessian_unit = rows.loss.hessian_unit * rows.weight_unit
        gradient_unit = rows.loss.gradient_unit * rows.weight_unit
        self.step_unit = gradient_unit / hessian_unit
        self.gain_unit = gradient_unit * self.step_unit
        self.l1, self.l2 = params.reg_alpha / gradient_unit, params.reg_lambda / hessian_unit
        self.least_hessian, self.least_gain = (
            params.min_child_weight / hessian_unit,
            params.min_split_gain / self.gain_unit,
        )

    def set_scales(self, hessians: Bound, gradients: Bound, width: int, scales: Scales, sums: LeafSums) -> None:
        count_bits = self.n_rows.bit_length() if width == 2 else 0
        rooms = (2 ** min(50, 62 - count_bits), 2**50) if width == 2 else (2**31, 2**31)
        hessian_room, gradient_room = ((room - self.n_rows) * (1 - 1e-6) for room in rooms)  # each row may round up
        gradient = min(gradient_room / gradients.total, _HUGE)
        # A power of two keeps round hessians exact, so that min_child_weight is met exactly.
        hessian = power_of_two_above(min(hessian_room / hessians.total, _HUGE)) / 2
        least_hessian, is_counted = self.least_hessian * hessian, self.hessians_count_rows and width == 1
        if is_counted:
            hessian, least_hessian = 1.0, max(self.least_hessian, self.least_count)
        scales.hessian, scales.gradient, scales.hessian_noise = hessian, gradient, 0.0 if is_counted else 1.0
        scales.count_bits, scales.least_count = count_bits, self.least_count
        scales.least_hessian = max(1, math.ceil(min(least_hessian, rooms[0] - 1)))
        gradient *= WIDE_GRADIENT_UNIT if width == 2 else 1
        scales.l1, scales.l2 = min(self.l1 * gradient, _HUGE), min(self.l2 * hessian, _HUGE)
        scales.least_gain = min(self.least_gain * gradient**2 / hessian, _HUGE)
        sums.gain_unit = self.gain_unit * hessian / gradient**2
