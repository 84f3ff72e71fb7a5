"""Arithmetic that gives the same bits on every processor and in any order of rows."""

import decimal
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import float32, float64, int32, int64

from fastgb.runtime.all_rows import IN_ONE_PROCESS, AllRows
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


@functools.lru_cache(maxsize=2**14)
def exact_log(value: float) -> float:
    """The float nearest to the natural logarithm. The last bit of `math.log` depends on the system's C library."""
    return float(
        decimal.Context(prec=30, traps=[decimal.InvalidOperation]).ln(decimal.Decimal.from_float(float(value)))
    )


@functools.cache
def gauss_legendre(n_points: int) -> tuple[Array, Array]:
    """The points and weights of the Gauss-Legendre rule on [-1, 1].

    NumPy's come from LAPACK, whose last bits vary. So they are rounded, and Newton's method finds the rest again.
    """
    points = np.polynomial.legendre.leggauss(n_points)[0].astype(np.float32).astype(np.float64)
    for _ in range(4):
        previous, legendre = np.ones(n_points), points
        for degree in range(2, n_points + 1):
            previous, legendre = legendre, ((2 * degree - 1) * points * legendre - (degree - 1) * previous) / degree
        slope = n_points * (previous - points * legendre) / (1 - points * points)
        points = points - legendre / slope
    return points, 2 / ((1 - points * points) * slope * slope)


def power_of_two_above(value: float) -> float:
    return math.ldexp(1.0, math.frexp(value)[1])


def fixed_points(arrays: Sequence[Array], all_rows: AllRows) -> list[int | None]:
    """For each array, the shift at which any sum of all the processes' values fits an int64, if they are finite."""
    peaks = [max(float(each.max(initial=0)), -float(each.min(initial=0))) for each in arrays]
    sizes, bits = np.array([len(each) for each in arrays]), np.abs(peaks).view(np.int64)  # as bits, NaN is the largest
    all_rows.combine([sizes], [bits])
    return [
        min(62 - size.bit_length() - math.frexp(peak)[1], 1000) if math.isfinite(peak) else None
        for size, peak in zip(sizes.tolist(), bits.view(np.float64).tolist(), strict=True)
    ]


def in_steps(values: Array, shift: int | None) -> Array:
    assert shift is not None
    return np.rint(values * 2.0**shift).astype(np.int64)


def exact_sums(arrays: Sequence[Array], all_rows: AllRows = IN_ONE_PROCESS) -> list[tuple[float, int]]:
    """Each array's sum and length over all processes. In fixed point, the order of the values cannot matter."""

    def add_up(values: Array, shift: int | None) -> float:
        if shift is None:
            return float(values.sum())
        return sum(int(in_steps(values[first : first + 65536], shift).sum()) for first in range(0, len(values), 65536))

    shifts = fixed_points(arrays, all_rows)
    own = [(add_up(values, shift), len(values)) for values, shift in zip(arrays, shifts, strict=True)]
    totals = all_rows.sum(np.array(own, object))
    return [(math.ldexp(steps, -(shift or 0)), size) for (steps, size), shift in zip(totals, shifts, strict=True)]


def exact_sum(values: Array, all_rows: AllRows = IN_ONE_PROCESS) -> float:
    return exact_sums([values], all_rows)[0][0]


def exact_mean(values: Array, weights: Array | None, all_rows: AllRows = IN_ONE_PROCESS) -> float:
    (total, size), *weight = exact_sums([values] if weights is None else [values * weights, weights], all_rows)
    return total / (weight[0][0] if weight else size)


def exact_quantiles(
    values: Array, levels: Sequence[float], weights: Array | None, all_rows: AllRows = IN_ONE_PROCESS
) -> list[float]:
    """For each level, the least value with that share of the weight at or below it. It is found a byte at a time."""
    if weights is None:
        ordered, below = np.sort(values), None
    else:
        order = np.argsort(values)
        ordered, below = (
            values[order],
            np.append(0, in_steps(weights[order], *fixed_points([weights], all_rows)).cumsum()),
        )
    keys, total = _flip(ordered.view(np.int64)), int(all_rows.sum(len(values) if below is None else below[-1]))
    wanted = np.array([[min(max(math.ceil(level * total), 1), total)] for level in levels])
    found = np.full((len(levels), 1), -(2**63))
    for shift in range(56, -1, -8):
        counts = np.searchsorted(keys, found + (np.arange(256) << shift) + (2**shift - 1), "right")
        is_short = all_rows.sum(counts if below is None else below[counts]) < wanted
        found += is_short.sum(axis=1, keepdims=True) << shift
    return _flip(found).view(np.float64).ravel().tolist()


def _flip(words: Array) -> Array:
    """In place, between a float64's bits and an integer in the same order. Both zeros become one."""
    return np.subtract(-(2**63), words, out=words, where=words < 0)
