"""What a split gains, for eight columns at once.

With T the gradient sum after L1, and a and b the children's hessians plus L2 as shares of their sum S,

    gain * S = (T_left b - T_right a)^2 / (a b) + d (2 T + d) - L2 T^2 / (H + L2),    d = T_left + T_right - T.

Unlike the children's scores less the parent's, this does not cancel in float32. Where a monotone bound holds a
step back, its node loses its hessian times the square of the difference.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from numba import float32

from fastgb.kernels.bins import LANES
from fastgb.kernels.histograms import ROW, Sums
from fastgb.kernels.workspace import Step, Variant
from fastgb.runtime.arithmetic import single, to_double
from fastgb.runtime.compiler import inline
from fastgb.runtime.vectors import Vector, full, like, load, maximum, minimum, where

WIDE_GRADIENT_UNIT = 2.0**-20  # gains take wide gradients in these units, so that their squares fit float32


class Terms(NamedTuple):
    """What all the splits of a node share, in every lane."""

    hessian: Vector
    gradient: Vector
    share: Vector  # 1 / S
    l2_share: Vector
    l1: Vector
    clipped: Vector  # what L1 takes off the node's gradient
    shrunk: Vector  # T
    penalty: Vector
    threshold: Vector  # a split's worth must exceed this
    least_hessian: Vector
    least_count: Vector
    count_bits: Vector
    signs: Vector
    lower: Vector  # monotone bounds on a step, times S
    upper: Vector
    group_gradient: Vector  # infinite in a node that is itself a distant group
    group_step: Vector  # times S


@inline
def _bounded(steps: Vector, lower: Vector, upper: Vector) -> Vector:
    return minimum(maximum(steps, lower), upper)


@inline
def _worth_of_group(gradient: Vector, share: Vector, terms: Terms) -> Vector:
    """What L2 hides of a child's worth, if the child is a distant group. `share` is its a or b."""
    without_l2 = maximum(share - terms.l2_share, share * 1e-6)
    is_group = abs(gradient) > maximum(terms.group_gradient, terms.group_step * without_l2)
    return where(is_group, gradient * gradient / without_l2 - gradient * gradient / share, 0)


@functools.cache
def gain_functions(variant: Variant) -> tuple[Callable[..., Terms], Callable[..., Vector], Callable[..., Vector]]:
    """`node_terms`; `worth`, where a split's gain is (worth - penalty) * share; and `middle`."""
    is_wide, has_l1, is_monotone = variant.width == 2, variant.has_l1, variant.is_monotone
    seeks_groups = variant.seeks_groups

    @inline
    def reals(hessian: Vector, gradient: Vector, count_bits: Vector) -> tuple[Vector, Vector]:
        if is_wide:
            return single(to_double(hessian >> count_bits)), single(to_double(gradient)) * WIDE_GRADIENT_UNIT
        return single(hessian), single(gradient)

    @inline
    def node_terms(step: Step, node: Any, group: int, sums: Sums) -> Terms:
        end, scales = 2 * step.lanes.groups[group].size, step.scales
        hessian, gradient = load(sums, end - ROW, LANES), load(sums, end - LANES, LANES)
        count_bits, l1 = like(hessian, scales.count_bits), full(scales.l1, float32, LANES)
        real_hessian, real_gradient = reals(hessian, gradient, count_bits)
        clipped, share = _bounded(real_gradient, -l1, l1), like(l1, 1) / (real_hessian + 2 * scales.l2)
        shrunk = real_gradient - clipped
        newton = -shrunk / (real_hessian + scales.l2)
        penalty, signs = -shrunk * newton * scales.l2, like(l1, 0)
        lower, upper = like(l1, node.lower) / share, like(l1, node.upper) / share
        if is_monotone:
            excess = newton / share - _bounded(newton / share, lower, upper)
            penalty = penalty - excess * excess * (real_hessian + scales.l2) * share
            signs = load(step.lanes.signs, group * LANES, LANES)
        # A node whose rows all want the same value must not be split on the noise of rounding.
        rounding = newton * newton * scales.hessian_noise + (WIDE_GRADIENT_UNIT**2 if is_wide else 1.0)
        noise = rounding * (4 * node.count) + real_gradient * real_gradient * 1e-13
        threshold = maximum(penalty + like(l1, scales.least_gain) / share, minimum(penalty, 0) * 0.99999 + noise)
        least_hessian = like(hessian, scales.least_hessian << scales.count_bits)
        least_count = like(hessian, scales.least_count)
        group_step = like(l1, scales.group_step)
        is_group = abs(shrunk) > group_step * real_hessian
        group_gradient = where(is_group, math.inf, like(l1, scales.group_gradient))
        return Terms(
            hessian, gradient, share, share * scales.l2, l1, clipped, shrunk, penalty, threshold,
            least_hessian, least_count, count_bits, signs, lower, upper, group_gradient, group_step / share,
        )  # fmt: skip

    @inline
    def children(sums: Sums, code: int, low: int, terms: Terms) -> tuple[Vector, Any, Vector]:
        """When the codes from `low` to `code` go left: whether the minimums hold, a, b, each side's T, and d."""
        left_hessian, left_gradient = load(sums, code * ROW, LANES), load(sums, code * ROW + LANES, LANES)
        if low:
            left_hessian -= load(sums, (low - 1) * ROW, LANES)
            left_gradient -= load(sums, (low - 1) * ROW + LANES, LANES)
        right_hessian, right_gradient = terms.hessian - left_hessian, terms.gradient - left_gradient
        allowed = minimum(left_hessian, right_hessian) >= terms.least_hessian
        if is_wide:
            counted = (like(left_hessian, 1) << terms.count_bits) - 1
            allowed &= minimum(left_hessian & counted, right_hessian & counted) >= terms.least_count
        a, left = reals(left_hessian, left_gradient, terms.count_bits)
        b, right = reals(right_hessian, right_gradient, terms.count_bits)
        a, b = a * terms.share + terms.l2_share, b * terms.share + terms.l2_share
        if not has_l1:
            return allowed, (a, b, left, right), like(a, 0)
        left_clipped, right_clipped = _bounded(left, -terms.l1, terms.l1), _bounded(right, -terms.l1, terms.l1)
        return (
            allowed,
            (a, b, left - left_clipped, right - right_clipped),
            terms.clipped - (left_clipped + right_clipped),
        )

    @inline
    def worth(sums: Sums, code: int, low: int, terms: Terms) -> Vector:
        """Below any threshold where the split would break a minimum or a constraint."""
        allowed, sides, change = children(sums, code, low, terms)
        a, b, left, right = sides
        cross = left * b - right * a
        value = cross * cross / (a * b)
        if has_l1:
            value += change * (terms.shrunk * 2 + change)
        if seeks_groups:
            value += _worth_of_group(left, a, terms) + _worth_of_group(right, b, terms)
        if not is_monotone:
            return where(allowed, value, 0)
        left, right = -left / a, -right / b
        left_step, right_step = _bounded(left, terms.lower, terms.upper), _bounded(right, terms.lower, terms.upper)
        value -= (left - left_step) * (left - left_step) * a + (right - right_step) * (right - right_step) * b
        allowed &= ((right_step - left_step) * terms.signs >= 0) & (right_step != left_step)
        return where(allowed, value, -math.inf)

    @inline
    def middle(sums: Sums, code: int, low: int, terms: Terms) -> Vector:
        """Halfway between the children's steps."""
        if not is_monotone:
            return terms.share
        a, b, left, right = children(sums, code, low, terms)[1]
        steps = _bounded(-left / a, terms.lower, terms.upper) + _bounded(-right / b, terms.lower, terms.upper)
        return steps * terms.share / 2

    return node_terms, worth, middle
