"""Arithmetic that gives the same bits on every processor and in any order of rows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import float32, float64, int32, int64

from fastgb.runtime.compiler import inline
from fastgb.runtime.structs import Array
from fastgb.runtime.vectors import Vector, astype, like, maximum, minimum, view

# Adding this to a float64 rounds it to a whole number and leaves that number in the low bits.
_SHIFTER = 1.5 * 2**52
_SHIFTER_BITS = 0x4338 << 48
_LOG_2, _LOG_2_HIGH, _LOG_2_LOW = math.log(2), 0.693359375, -2.1219444005469058e-4
_ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))


@inline
def to_long(reals: Vector) -> Vector:
    """Round float64 lanes below 2**51. AVX2 has no instruction for this, nor for the way back."""
    return view(reals + _SHIFTER, int64) - _SHIFTER_BITS


@inline
def to_double(longs: Vector) -> Vector:
    return view(longs + _SHIFTER_BITS, float64) - _SHIFTER


def _exponential(real: Any, integer: Any, degree: int, limit: float) -> Callable[[Vector], Vector]:
    facts = np.finfo(real.name)
    mantissa, bias, shifter = facts.nmant, facts.maxexp - 1, 1.5 * 2.0**facts.nmant
    series = tuple(1 / math.factorial(power) for power in range(degree, -1, -1))

    def exp(x: Vector) -> Vector:
        x = minimum(maximum(x, -limit), limit)
        shifted = x * (1 / _LOG_2) + shifter
        octave = shifted - shifter
        rest = x - octave * _LOG_2_HIGH - octave * _LOG_2_LOW
        square, result = rest * rest, like(x, series[0])
        for power in range(1, degree, 2):  # two terms at a time, which halves the chain of dependent steps
            result = result * square + (rest * series[power] + series[power + 1])
        return result * view((view(shifted, integer) + bias) << mantissa, real)

    return inline(exp)


# The limits keep results, and their products with small weights, clear of the slow subnormal numbers.
exp32, exp64 = _exponential(float32, int32, 6, 50.0), _exponential(float64, int64, 12, 700.0)


@inline
def log64(x: Vector) -> Vector:
    """For positive, normal float64 lanes."""
    octave = (view(x * 2**0.5, int64) >> 52) - 1023
    near_one = view(view(x, int64) - (octave << 52), float64)
    ratio, result = (near_one - 1) / (near_one + 1), like(x, 0)
    for coefficient in _ATANH_SERIES:
        result = result * (ratio * ratio) + coefficient
    return result * ratio + to_double(octave) * _LOG_2


@inline
def single(values: Vector) -> Vector:
    return astype(values, float32)


def power_of_two_above(value: float) -> float:
    return math.ldexp(1.0, math.frexp(value)[1])


def exact_sum(values: Array) -> float:
    """A sum in fixed point, so that the order of the values cannot matter."""
    peak = max(float(values.max(initial=0)), -float(values.min(initial=0)))
    if not math.isfinite(peak):
        return float(values.sum())
    shift = min(62 - len(values).bit_length() - math.frexp(peak)[1], 1000)
    steps = sum(
        int(np.rint(values[first : first + 65536] * 2.0**shift).astype(np.int64).sum())
        for first in range(0, len(values), 65536)
    )
    return math.ldexp(steps, -shift)


def exact_mean(values: Array, weights: Array | None) -> float:
    return exact_sum(values) / len(values) if weights is None else exact_sum(values * weights) / exact_sum(weights)
