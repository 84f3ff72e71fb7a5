"""Functions that give the same bits on every processor.

The last bits of the system's maths library and of LAPACK vary, so nothing that a model stores may come from them.
The `inline` functions here work on vectors, inside kernels, and the others are for Python.
"""

import decimal
import functools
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
_MANTISSA_BITS = 52  # of a float64
_EXPONENT_BIAS = 1023
_LOG_2 = math.log(2)
# These two add up to log(2). The first has so few bits that its product with an exponent is exact.
_LOG_2_HIGH = 0.693359375
_LOG_2_LOW = -2.1219444005469058e-4
_ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))  # of 2 * atanh, the highest power first


@inline
def to_int64(reals: Vector) -> Vector:
    """Round float64 lanes below 2**51 to int64. AVX2 has no instruction for this, nor for the way back."""
    return view(reals + _SHIFTER, int64) - _SHIFTER_BITS


@inline
def to_float64(longs: Vector) -> Vector:
    """int64 lanes below 2**51 as float64."""
    return view(longs + _SHIFTER_BITS, float64) - _SHIFTER


def _make_exp(real: Any, integer: Any, degree: int, limit: float) -> Callable[[Vector], Vector]:
    """`exp` for lanes of the type `real`, clipped to `[-limit, limit]` first. `integer` is a type of the same width.

    With `x = exponent * log(2) + rest`, the result is `2**exponent` times Taylor's series for `exp(rest)`.
    """
    limits = np.finfo(real.name)
    mantissa_bits, bias = limits.nmant, limits.maxexp - 1
    shifter = 1.5 * 2.0**mantissa_bits  # as `_SHIFTER`
    series = tuple(1 / math.factorial(power) for power in range(degree, -1, -1))

    def exp(x: Vector) -> Vector:
        x = minimum(maximum(x, -limit), limit)
        shifted = x * (1 / _LOG_2) + shifter
        exponent = shifted - shifter
        rest = x - exponent * _LOG_2_HIGH - exponent * _LOG_2_LOW
        square = rest * rest
        result = like(x, series[0])
        for term in range(1, degree, 2):  # two terms at a time, which halves the chain of dependent operations
            result = result * square + (rest * series[term] + series[term + 1])
        return result * view((view(shifted, integer) + bias) << mantissa_bits, real)

    return inline(exp)


# The limits keep results, and their products with small weights, clear of the slow subnormal numbers.
exp32 = _make_exp(float32, int32, degree=6, limit=50.0)
exp64 = _make_exp(float64, int64, degree=12, limit=700.0)


@inline
def log64(x: Vector) -> Vector:
    """The natural logarithm of positive, normal float64 lanes.

    With `x = near_one * 2**exponent`, it is `2 * atanh((near_one - 1) / (near_one + 1)) + exponent * log(2)`.
    """
    exponent = (view(x * 2**0.5, int64) >> _MANTISSA_BITS) - _EXPONENT_BIAS
    near_one = view(view(x, int64) - (exponent << _MANTISSA_BITS), float64)
    ratio = (near_one - 1) / (near_one + 1)
    result = like(x, 0)
    for coefficient in _ATANH_SERIES:
        result = result * (ratio * ratio) + coefficient
    return result * ratio + to_float64(exponent) * _LOG_2


@inline
def to_float32(values: Vector) -> Vector:
    return astype(values, float32)


@functools.lru_cache(maxsize=2**14)
def exact_log(value: float) -> float:
    """The float nearest to the natural logarithm. The last bit of `math.log` depends on the system's C library."""
    context = decimal.Context(prec=30, traps=[decimal.InvalidOperation])
    return float(context.ln(decimal.Decimal.from_float(float(value))))


@functools.cache
def gauss_legendre(n_points: int) -> tuple[Array, Array]:
    """The points and weights of the Gauss-Legendre rule on [-1, 1].

    NumPy's come from LAPACK, whose last bits vary. So they are rounded, and Newton's method finds the rest again.
    """
    points = np.polynomial.legendre.leggauss(n_points)[0].astype(np.float32).astype(np.float64)
    for _ in range(4):
        previous = np.ones(n_points)
        legendre = points  # Legendre's polynomial at the points, by its recurrence
        for degree in range(2, n_points + 1):
            previous, legendre = legendre, ((2 * degree - 1) * points * legendre - (degree - 1) * previous) / degree
        slope = n_points * (previous - points * legendre) / (1 - points * points)
        points = points - legendre / slope
    return points, 2 / ((1 - points * points) * slope * slope)


def power_of_two_above(value: float) -> float:
    """The least power of two that is greater than a positive value."""
    return math.ldexp(1.0, math.frexp(value)[1])
