"""What a split gains, for the eight columns of a column group at once.

With T a gradient sum after L1 and H a hessian sum, the usual gain is the children's T^2 / (H + L2) less the parent's.
That difference cancels in float32. So let a and b be the children's H + L2 as shares of their sum S. Then

    gain * S = (T_left b - T_right a)^2 / (a b) + d (2 T + d) - L2 T^2 / (H + L2),    d = T_left + T_right - T.

The last term is the same for all splits of a node, and is called the *penalty*. The rest is a split's *worth*, which is
all that a scan needs to compare. Where a monotone bound holds a step back, its node loses its hessian times the square
of the difference.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from numba import float32

from fastgb.kernels.bins import LANES
from fastgb.kernels.histograms import SUMS_PER_CODE, RunningSums
from fastgb.kernels.workspace import WIDE, Scales, Variant, Workspace
from fastgb.runtime.arithmetic import to_float32, to_float64
from fastgb.runtime.compiler import inline
from fastgb.runtime.vectors import Vector, full, like, load, maximum, minimum, where

WIDE_GRADIENT_UNIT = 2.0**-20  # gains take wide gradients in these units, so that their squares fit float32
NOISE_MARGIN = 4  # a worth must be this many times the variance that quantising gives a node's sums
FLOAT32_NOISE = 1e-13  # of a squared gradient sum: a few times the square of float32's precision


class NodeLanes(NamedTuple):
    """What gains must know of each lane's node and column, as float32."""

    count: Vector
    lower: Vector
    upper: Vector
    signs: Vector


@inline
def in_all_lanes(work: Workspace, node: Any, group: int) -> NodeLanes:
    """One node, on a column group."""
    signs = load(work.layout.signs, group * LANES, LANES)
    return NodeLanes(like(signs, node.count), like(signs, node.lower), like(signs, node.upper), signs)


class Terms(NamedTuple):
    """What all the splits of a node share, in every lane."""

    hessian: Vector  # the node's integer sums
    gradient: Vector
    share: Vector  # 1 / S
    l2_share: Vector  # L2 / S
    l1: Vector
    clipped: Vector  # what L1 takes off the node's gradient
    shrunk: Vector  # T
    penalty: Vector
    least_worth: Vector  # a split's worth must exceed this
    min_hessian: Vector
    min_count: Vector
    count_bits: Vector
    signs: Vector  # each column's monotone constraint
    lower: Vector  # monotone bounds on a step, times S
    upper: Vector
    distant_gradient: Vector  # see huber.py; infinite in a node that is itself all distant rows
    distant_step: Vector  # times S


@inline
def gain_of(worth: Vector, terms: Terms) -> Vector:
    """The gain of splits of this worth, or 0 where that is too little."""
    return where(worth > terms.least_worth, (worth - terms.penalty) * terms.share, 0)


@inline
def _bounded(values: Vector, lower: Vector, upper: Vector) -> Vector:
    return minimum(maximum(values, lower), upper)


@inline
def _worth_of_distant_rows(gradient: Vector, a_or_b: Vector, terms: Terms) -> Vector:
    """What L2 hides of a child's worth, if the child is a node of distant rows."""
    without_l2 = maximum(a_or_b - terms.l2_share, a_or_b * 1e-6)
    is_distant = abs(gradient) > maximum(terms.distant_gradient, terms.distant_step * without_l2)
    return where(is_distant, gradient * gradient / without_l2 - gradient * gradient / a_or_b, 0)


@functools.cache
def real_sums(width: int) -> Callable[..., tuple[Vector, Vector]]:
    """The function that turns integer sums of this width into the float32 of gains."""

    def as_reals(hessian: Vector, gradient: Vector, count_bits: Vector) -> tuple[Vector, Vector]:
        if width == WIDE:
            return to_float32(to_float64(hessian >> count_bits)), to_float32(to_float64(gradient)) * WIDE_GRADIENT_UNIT
        return to_float32(hessian), to_float32(gradient)

    return inline(as_reals)


@functools.cache
def gain_functions(variant: Variant) -> tuple[Callable[..., Terms], Callable[..., Vector], Callable[..., Vector]]:
    """`node_terms`, `worth` and `middle` under these options."""
    is_wide = variant.width == WIDE
    has_l1, is_monotone, seeks_distant_rows = variant.has_l1, variant.is_monotone, variant.seeks_distant_rows
    as_reals = real_sums(variant.width)

    @inline
    def node_terms(scales: Scales, nodes: NodeLanes, sums: RunningSums, size: int) -> Terms:
        """From the running sums of a column group that has `size` bins."""
        last_code = 2 * size - SUMS_PER_CODE
        hessian = load(sums, last_code, LANES)
        gradient = load(sums, last_code + LANES, LANES)
        count_bits = like(hessian, scales.count_bits)
        real_hessian, real_gradient = as_reals(hessian, gradient, count_bits)
        l1 = full(scales.l1, float32, LANES)
        clipped = _bounded(real_gradient, -l1, l1)
        shrunk = real_gradient - clipped
        share = like(l1, 1) / (real_hessian + 2 * scales.l2)
        step = -shrunk / (real_hessian + scales.l2)
        penalty = -shrunk * step * scales.l2

        lower, upper = nodes.lower / share, nodes.upper / share
        if is_monotone:
            excess = step / share - _bounded(step / share, lower, upper)
            penalty = penalty - excess * excess * (real_hessian + scales.l2) * share

        # A node whose rows all want the same value must not be split on the noise of rounding.
        noise_per_row = step * step * scales.hessian_noise + (WIDE_GRADIENT_UNIT**2 if is_wide else 1.0)
        noise = noise_per_row * (nodes.count * NOISE_MARGIN) + real_gradient * real_gradient * FLOAT32_NOISE
        above_noise = minimum(penalty, 0) * 0.99999 + noise  # a negative penalty has rounding errors of its own
        least_worth = maximum(penalty + like(l1, scales.min_gain) / share, above_noise)

        distant_step = like(l1, scales.distant_step)
        is_distant = abs(shrunk) > distant_step * real_hessian
        return Terms(
            hessian,
            gradient,
            share,
            share * scales.l2,
            l1,
            clipped,
            shrunk,
            penalty,
            least_worth,
            like(hessian, scales.min_hessian << scales.count_bits),
            like(hessian, scales.min_count),
            count_bits,
            nodes.signs,
            lower,
            upper,
            where(is_distant, math.inf, like(l1, scales.distant_gradient)),
            distant_step / share,
        )

    @inline
    def children(sums: RunningSums, high: int, low: int, terms: Terms) -> tuple[Vector, Any, Vector]:
        """When the codes from `low` to `high` go left: whether the minimums hold; a, b, T_left and T_right; and d."""
        left_hessian = load(sums, high * SUMS_PER_CODE, LANES)
        left_gradient = load(sums, high * SUMS_PER_CODE + LANES, LANES)
        if low > 0:
            left_hessian -= load(sums, (low - 1) * SUMS_PER_CODE, LANES)
            left_gradient -= load(sums, (low - 1) * SUMS_PER_CODE + LANES, LANES)
        right_hessian, right_gradient = terms.hessian - left_hessian, terms.gradient - left_gradient
        is_allowed = minimum(left_hessian, right_hessian) >= terms.min_hessian
        if is_wide:
            count_mask = (like(left_hessian, 1) << terms.count_bits) - 1
            is_allowed &= minimum(left_hessian & count_mask, right_hessian & count_mask) >= terms.min_count
        a, left = as_reals(left_hessian, left_gradient, terms.count_bits)
        b, right = as_reals(right_hessian, right_gradient, terms.count_bits)
        a = a * terms.share + terms.l2_share
        b = b * terms.share + terms.l2_share
        if not has_l1:
            return is_allowed, (a, b, left, right), like(a, 0)
        left_clipped, right_clipped = _bounded(left, -terms.l1, terms.l1), _bounded(right, -terms.l1, terms.l1)
        d = terms.clipped - (left_clipped + right_clipped)
        return is_allowed, (a, b, left - left_clipped, right - right_clipped), d

    @inline
    def worth(sums: RunningSums, high: int, low: int, terms: Terms) -> Vector:
        """Of that split in each lane. It is below any `least_worth` where it would break a minimum or a constraint."""
        is_allowed, (a, b, left, right), d = children(sums, high, low, terms)
        cross = left * b - right * a
        value = cross * cross / (a * b)
        if has_l1:
            value += d * (terms.shrunk * 2 + d)
        if seeks_distant_rows:
            value += _worth_of_distant_rows(left, a, terms) + _worth_of_distant_rows(right, b, terms)
        if not is_monotone:
            return where(is_allowed, value, 0)
        left_step = _bounded(-left / a, terms.lower, terms.upper)
        right_step = _bounded(-right / b, terms.lower, terms.upper)
        left_excess, right_excess = -left / a - left_step, -right / b - right_step
        value -= left_excess * left_excess * a + right_excess * right_excess * b
        is_allowed &= ((right_step - left_step) * terms.signs >= 0) & (right_step != left_step)
        return where(is_allowed, value, -math.inf)

    @inline
    def middle(sums: RunningSums, high: int, low: int, terms: Terms) -> Vector:
        """Halfway between the steps of that split's children, which only monotone constraints need."""
        if not is_monotone:
            return terms.share
        a, b, left, right = children(sums, high, low, terms)[1]
        steps = _bounded(-left / a, terms.lower, terms.upper) + _bounded(-right / b, terms.lower, terms.upper)
        return steps * terms.share / 2

    return node_terms, worth, middle
