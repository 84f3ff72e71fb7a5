"""What a split gains, for eight columns at once.

With T the gradient sum after L1, and a and b the children's hessians plus L2 as shares of their sum S,

    gain * S = (T_left b - T_right a)^2 / (a b) + d (2 T + d) - L2 T^2 / (H + L2),    d = T_left + T_right - T.

Unlike the children's scores less the parent's, this does not cancel in float32.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numba import float32

from fastgb.kernels.histograms import ROW, Sums
from fastgb.kernels.layout import LANES
from fastgb.kernels.step import Scales, Variant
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


@inline
def _clip(values: Vector, limit: Vector) -> Vector:
    return minimum(maximum(values, -limit), limit)


@functools.cache
def gain_functions(variant: Variant) -> tuple[Callable[..., Terms], Callable[..., Vector]]:
    """`node_terms`, and `worth`: a split's gain is (worth - penalty) * share."""
    is_wide, has_l1 = variant.width == 2, variant.has_l1

    @inline
    def reals(hessian: Vector, gradient: Vector, count_bits: Vector) -> tuple[Vector, Vector]:
        if is_wide:
            return single(to_double(hessian >> count_bits)), single(to_double(gradient)) * WIDE_GRADIENT_UNIT
        return single(hessian), single(gradient)

    @inline
    def node_terms(sums: Sums, size: int, count: int, scales: Scales) -> Terms:
        hessian, gradient = load(sums, 2 * size - ROW, LANES), load(sums, 2 * size - LANES, LANES)
        count_bits, l1 = like(hessian, scales.count_bits), full(scales.l1, float32, LANES)
        real_hessian, real_gradient = reals(hessian, gradient, count_bits)
        clipped, share = _clip(real_gradient, l1), like(l1, 1) / (real_hessian + 2 * scales.l2)
        shrunk = real_gradient - clipped
        step = shrunk / (real_hessian + scales.l2)
        penalty = shrunk * step * scales.l2
        # A node whose rows all want the same value must not be split on the noise of rounding.
        rounding = step * step * scales.hessian_noise + (WIDE_GRADIENT_UNIT**2 if is_wide else 1.0)
        noise = rounding * (4 * count) + real_gradient * real_gradient * 1e-13
        threshold = maximum(penalty + like(l1, scales.least_gain) / share, noise)
        return Terms(
            hessian, gradient, share, share * scales.l2, l1, clipped, shrunk, penalty, threshold,
            like(hessian, scales.least_hessian << scales.count_bits), like(hessian, scales.least_count), count_bits,
        )  # fmt: skip

    @inline
    def worth(sums: Sums, code: int, low: int, terms: Terms) -> Vector:
        """Of sending the codes from `low` to `code` left; 0 where a child would break a minimum."""
        left_hessian, left_gradient = load(sums, code * ROW, LANES), load(sums, code * ROW + LANES, LANES)
        if low:
            left_hessian -= load(sums, (low - 1) * ROW, LANES)
            left_gradient -= load(sums, (low - 1) * ROW + LANES, LANES)
        right_hessian, right_gradient = terms.hessian - left_hessian, terms.gradient - left_gradient
        allowed = minimum(left_hessian, right_hessian) >= terms.least_hessian
        if is_wide:
            counted = (like(left_hessian, 1) << terms.count_bits) - 1
            allowed &= minimum(left_hessian & counted, right_hessian & counted) >= terms.least_count
        a, left_pull = reals(left_hessian, left_gradient, terms.count_bits)
        b, right_pull = reals(right_hessian, right_gradient, terms.count_bits)
        a, b = a * terms.share + terms.l2_share, b * terms.share + terms.l2_share
        if not has_l1:
            cross = left_pull * b - right_pull * a
            return where(allowed, cross * cross / (a * b), 0)
        left_clipped, right_clipped = _clip(left_pull, terms.l1), _clip(right_pull, terms.l1)
        cross = (left_pull - left_clipped) * b - (right_pull - right_clipped) * a
        change = terms.clipped - (left_clipped + right_clipped)
        return where(allowed, cross * cross / (a * b) + change * (terms.shrunk * 2 + change), 0)

    return node_terms, worth
