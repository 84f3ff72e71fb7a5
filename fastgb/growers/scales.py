"""Choose each tree's integer steps, so that sums over all rows just fit, and put the settings in those steps."""

import math

from numba import float32, float64, int32, int64

from fastgb.kernels.gains import WIDE_GRADIENT_UNIT
from fastgb.kernels.gradients import FAINT_STEPS, GRADIENT_STEPS, HESSIAN_STEPS, PEAK_GRADIENT, PEAK_HESSIAN, Gradients
from fastgb.kernels.leaves import LeafSums
from fastgb.kernels.tree import Tree
from fastgb.kernels.workspace import Scales
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.structs import Struct
from fastgb.runtime.vectors import full, view

MAX_NARROW_ROWS = 100_000_000
MAX_FAINT_SHARE = 0.1  # of the hessian, in rows whose gradient is under one narrow step
DIVERGED = 0  # in place of a width
_HUGE = 2.0**100  # as good as infinite, and safe in float32


class Scaler(Struct):
    """The settings, in the units of the stored gradients and hessians."""

    scales: Scales
    sums: LeafSums
    least_count: int
    least_hessian: float
    least_gain: float
    gain_unit: float
    hessians_count_rows: bool
    hessian_bonus: float = 0.0  # added to every row's hessian in choosing splits
    group_gradient: float = 0.0
    group_step: float = 0.0


@inline
def _exponent(value: float) -> int:
    """Of the power of two above a positive number."""
    return (view(full(value, float64, 1), int64)[0] >> 52) - 1022


@inline
def _two_to(exponent: int) -> float:
    return view(full((exponent + 1023) << 52, int64, 1), float64)[0]


@inline
def _peaks(gradients: Gradients) -> tuple[float, float]:
    hessian, gradient = full(gradients.merged[PEAK_HESSIAN], int32, 1), full(gradients.merged[PEAK_GRADIENT], int32, 1)
    return 0.0 + view(hessian, float32)[0], 0.0 + view(gradient, float32)[0]


@inline
def _totals(gradients: Gradients, tree: Tree) -> tuple[float, float]:
    merged, ruler, n_rows = gradients.merged, gradients.rulers[tree.output], gradients.n_rows
    return (merged[HESSIAN_STEPS] + n_rows) / ruler.hessian, (merged[GRADIENT_STEPS] + n_rows) / ruler.gradient


@inline
def _measuring_steps(peak: float) -> float:
    """A peak counts 2**22 to 2**30 steps. The ladder is coarse so that the steps seldom change."""
    return _two_to(min(30 + -_exponent(peak) // 8 * 8, 118))


@kernel
def check_ruler(gradients: Gradients, tree: Tree) -> None:
    ruler, (hessian, gradient) = gradients.rulers[tree.output], _peaks(gradients)
    steps = _measuring_steps(hessian), _measuring_steps(gradient)
    faint = _two_to(max(_exponent(_totals(gradients, tree)[1] * 2**-31.5), -120))
    is_same = ruler.hessian == steps[0] and ruler.gradient == steps[1] and ruler.faint == faint
    gradients.is_stale = not is_same and hessian + gradient < math.inf
    if gradients.is_stale:
        ruler.hessian, ruler.gradient, ruler.faint = steps[0], steps[1], faint


@inline
def _fine_steps(peak: float, total: float) -> float:
    return _two_to(_exponent(min(2.0**49 / max(peak, 1 / _HUGE), 2.0**60 / total)))


@kernel
def set_scales(gradients: Gradients, fine: Gradients, tree: Tree, scaler: Scaler) -> None:
    """`fine` are the gradients that give the leaves their values."""
    scales, sums, n_rows = scaler.scales, scaler.sums, gradients.n_rows
    peaks, totals = _peaks(fine), _totals(fine, tree)
    if not peaks[0] + peaks[1] + _peaks(gradients)[0] + _peaks(gradients)[1] < math.inf:
        scales.width = DIVERGED
        return
    sums.hessian_steps, sums.gradient_steps = _fine_steps(peaks[0], totals[0]), _fine_steps(peaks[1], totals[1])
    is_wide = n_rows > MAX_NARROW_ROWS or (scaler.least_count > 1 and not scaler.hessians_count_rows)
    is_wide |= gradients.merged[FAINT_STEPS] > MAX_FAINT_SHARE * (gradients.merged[HESSIAN_STEPS] + n_rows)
    scales.width, scales.count_bits = (2, _exponent(float(n_rows))) if is_wide else (1, 0)
    rooms = (1 << min(50, 62 - scales.count_bits), 1 << 50) if is_wide else (1 << 31, 1 << 31)
    totals, margin = _totals(gradients, tree), 1 - 1e-6
    gradient = min((rooms[1] - n_rows) * margin / totals[1], _HUGE)  # each row may round up
    total_hessian = totals[0] + scaler.hessian_bonus * n_rows
    # A power of two keeps round hessians exact, so that min_child_weight is met exactly.
    hessian = _two_to(_exponent(min((rooms[0] - n_rows) * margin / total_hessian, _HUGE)) - 1)
    least_hessian, is_counted = scaler.least_hessian * hessian, scaler.hessians_count_rows and not is_wide
    if is_counted:
        hessian, least_hessian = 1.0, max(scaler.least_hessian, float(scaler.least_count))
    scales.hessian, scales.gradient, scales.hessian_noise = hessian, gradient, 0.0 if is_counted else 1.0
    scales.hessian_bonus = scaler.hessian_bonus * hessian
    scales.least_count, scales.least_hessian = scaler.least_count, max(1, math.ceil(min(least_hessian, rooms[0] - 1.0)))
    gradient *= WIDE_GRADIENT_UNIT if is_wide else 1.0
    scales.l1, scales.l2 = min(sums.l1 * gradient, _HUGE), min(sums.l2 * hessian, _HUGE)
    scales.group_gradient = min(scaler.group_gradient * gradient, _HUGE)
    scales.group_step = min(scaler.group_step * gradient / hessian, _HUGE)
    scales.least_gain = min(scaler.least_gain * gradient * gradient / hessian, _HUGE)
    sums.gain_unit = scaler.gain_unit * hessian / (gradient * gradient)
