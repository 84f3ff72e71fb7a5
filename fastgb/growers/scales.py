"""Choose how each tree quantises its derivatives: as finely as can be, so that the sums over all rows just fit.

`kernels/gradients.py` has measured the derivatives. From that, `set_scales` picks the tree's width and scales, and
puts the settings, such as L2, in the same terms.
"""

import math

from numba import float32, float64, int32, int64

from fastgb.kernels.gains import WIDE_GRADIENT_UNIT
from fastgb.kernels.gradients import (
    FAINT_HESSIAN_SUM,
    GRADIENT_SUM,
    HESSIAN_SUM,
    PEAK_GRADIENT,
    PEAK_HESSIAN,
    Gradients,
)
from fastgb.kernels.leaves import Leaves
from fastgb.kernels.tree import Tree
from fastgb.kernels.workspace import NARROW, WIDE, Scales
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.structs import Struct
from fastgb.runtime.vectors import full, view

MAX_NARROW_ROWS = 100_000_000  # with more, 31 bits leave a row under 20 values
MAX_FAINT_SHARE = 0.1  # of the hessian, in rows whose gradient a narrow tree would round to noise
DIVERGED = 0  # in place of a width
_HUGE = 2.0**100  # as good as infinite, and safe in float32
_MARGIN = 1 - 1e-6  # for the rounding of float32 products


class SplitSettings(Struct):
    """The settings that choose splits, in the units of the stored derivatives. `leaves` has L1 and L2."""

    scales: Scales  # what `set_scales` makes of them
    leaves: Leaves
    min_count: int
    min_hessian: float
    min_gain: float
    gain_unit: float  # from a gain of stored derivatives to a real one
    hessians_count_rows: bool  # they are all 1
    hessian_bonus: float = 0.0  # see kernels/huber.py for these three
    distant_gradient: float = 0.0
    distant_step: float = 0.0


@inline
def _exponent(value: float) -> int:
    """Of the power of two above a positive number."""
    return (view(full(value, float64, 1), int64)[0] >> 52) - 1022


@inline
def _two_to(exponent: int) -> float:
    return view(full((exponent + 1023) << 52, int64, 1), float64)[0]


@inline
def _peak(gradients: Gradients, word: int) -> float:
    """The largest hessian or gradient, as a float64."""
    return 0.0 + view(full(gradients.measurement[word], int32, 1), float32)[0]


@inline
def _totals(gradients: Gradients, tree: Tree) -> tuple[float, float]:
    """Upper bounds on the sums of the hessians and of the gradients' sizes. Each row was rounded down."""
    scale = gradients.measuring_scales[tree.output]
    hessians = (gradients.measurement[HESSIAN_SUM] + gradients.n_rows) / scale.hessian
    sizes = (gradients.measurement[GRADIENT_SUM] + gradients.n_rows) / scale.gradient
    return hessians, sizes


@inline
def _measuring_scale(peak: float) -> float:
    """It brings the peak between 2**22 and 2**30. The choice is coarse so that it seldom changes."""
    return _two_to(min(30 + -_exponent(peak) // 8 * 8, 118))


@kernel
def check_measurement(gradients: Gradients, tree: Tree) -> None:
    """If the measuring scale did not suit the derivatives, set a better one, and `gradients.is_stale`."""
    peak_hessian, peak_gradient = _peak(gradients, PEAK_HESSIAN), _peak(gradients, PEAK_GRADIENT)
    hessian, gradient = _measuring_scale(peak_hessian), _measuring_scale(peak_gradient)
    narrow_resolution = _totals(gradients, tree)[1] * 2**-31.5
    faint_below = _two_to(max(_exponent(narrow_resolution), -120))
    scale = gradients.measuring_scales[tree.output]
    is_same = scale.hessian == hessian and scale.gradient == gradient and scale.faint_below == faint_below
    gradients.is_stale = not is_same and peak_hessian + peak_gradient < math.inf
    if gradients.is_stale:
        scale.hessian = hessian
        scale.gradient = gradient
        scale.faint_below = faint_below


@inline
def _leaf_scale(peak: float, total: float) -> float:
    """The finest at which each row converts exactly, and the sum fits an int64."""
    return _two_to(_exponent(min(2.0**49 / max(peak, 1 / _HUGE), 2.0**60 / total)))


@inline
def _needs_wide_sums(gradients: Gradients, settings: SplitSettings) -> bool:
    needs_counts = settings.min_count > 1 and not settings.hessians_count_rows
    all_hessians = gradients.measurement[HESSIAN_SUM] + gradients.n_rows
    has_faint_rows = gradients.measurement[FAINT_HESSIAN_SUM] > MAX_FAINT_SHARE * all_hessians
    return gradients.n_rows > MAX_NARROW_ROWS or needs_counts or has_faint_rows


@inline
def _scale_derivatives(gradients: Gradients, tree: Tree, settings: SplitSettings) -> None:
    """Set the width and the two scales, and the least that a child must have."""
    scales = settings.scales
    n_rows = gradients.n_rows
    scales.width = NARROW
    scales.count_bits = 0
    hessian_room = gradient_room = 1 << 31
    if _needs_wide_sums(gradients, settings):
        scales.width = WIDE
        scales.count_bits = _exponent(float(n_rows))
        hessian_room = 1 << min(50, 62 - scales.count_bits)
        gradient_room = 1 << 50

    total_hessian, total_gradient = _totals(gradients, tree)
    total_hessian += settings.hessian_bonus * n_rows
    scales.gradient = min((gradient_room - n_rows) * _MARGIN / total_gradient, _HUGE)  # each row may round up
    if settings.hessians_count_rows and scales.width == NARROW:
        scales.hessian = 1.0
        scales.hessian_noise = 0.0
        min_hessian = max(settings.min_hessian, float(settings.min_count))
    else:  # a power of two keeps round hessians exact, so that min_child_weight is met exactly
        scales.hessian = _two_to(_exponent(min((hessian_room - n_rows) * _MARGIN / total_hessian, _HUGE)) - 1)
        scales.hessian_noise = 1.0
        min_hessian = settings.min_hessian * scales.hessian
    scales.min_count = settings.min_count
    scales.min_hessian = max(1, math.ceil(min(min_hessian, hessian_room - 1.0)))


@kernel
def set_scales(gradients: Gradients, leaf_gradients: Gradients, tree: Tree, settings: SplitSettings) -> None:
    """Set `settings.scales` from the `gradients` that choose splits, and `settings.leaves` from those for values.

    They are the same but in ordered boosting. If any is not finite, the width becomes DIVERGED.
    """
    scales = settings.scales
    leaves = settings.leaves
    peak_hessian, peak_gradient = _peak(leaf_gradients, PEAK_HESSIAN), _peak(leaf_gradients, PEAK_GRADIENT)
    if not peak_hessian + peak_gradient + _peak(gradients, PEAK_HESSIAN) + _peak(gradients, PEAK_GRADIENT) < math.inf:
        scales.width = DIVERGED
        return
    total_hessian, total_gradient = _totals(leaf_gradients, tree)
    leaves.hessian_scale = _leaf_scale(peak_hessian, total_hessian)
    leaves.gradient_scale = _leaf_scale(peak_gradient, total_gradient)

    _scale_derivatives(gradients, tree, settings)
    hessian = scales.hessian
    gradient = scales.gradient * WIDE_GRADIENT_UNIT if scales.width == WIDE else scales.gradient  # as gains see it
    scales.hessian_bonus = settings.hessian_bonus * hessian
    scales.l1 = min(leaves.l1 * gradient, _HUGE)
    scales.l2 = min(leaves.l2 * hessian, _HUGE)
    scales.distant_gradient = min(settings.distant_gradient * gradient, _HUGE)
    scales.distant_step = min(settings.distant_step * gradient / hessian, _HUGE)
    scales.min_gain = min(settings.min_gain * gradient * gradient / hessian, _HUGE)
    leaves.gain_unit = settings.gain_unit * hessian / (gradient * gradient)
