"""Sums, means and quantiles over all rows, with the same bits in any order of rows and on any number of workers.

Floats are rounded to fixed point, `value * 2**shift` as an int64, and integers add up alike in any order.
Losses, metrics and target statistics use these wherever the result goes into a model.
"""

import math
from collections.abc import Sequence

import numpy as np

from fastgb.runtime.all_rows import IN_ONE_PROCESS, AllRows
from fastgb.runtime.structs import Array

_SUM_BITS = 62  # of an int64, less the sign and one for rounding up
_MAX_SHIFT = 1000  # 2.0**shift must stay finite
_VALUES_AT_ONCE = 2**16  # keeps the temporary arrays small
_LEAST_INT64 = -(2**63)


def fixed_point_shifts(arrays: Sequence[Array], all_rows: AllRows) -> list[int | None]:
    """For each array, a shift at which any sum over all rows fits an int64, or None if some value is not finite."""
    sizes = np.array([len(values) for values in arrays])
    peaks = np.abs([max(float(values.max(initial=0)), -float(values.min(initial=0))) for values in arrays])
    all_rows.combine([sizes], [peaks.view(np.int64)])  # as bits, NaN is the largest
    return list(map(_shift_for, sizes.tolist(), peaks.tolist(), strict=True))


def _shift_for(size: int, peak: float) -> int | None:
    if not math.isfinite(peak):
        return None
    _, peak_bits = math.frexp(peak)
    return min(_SUM_BITS - size.bit_length() - peak_bits, _MAX_SHIFT)


def to_fixed_point(values: Array, shift: int | None) -> Array:
    """Finite values in fixed point, as int64."""
    assert shift is not None
    return np.rint(values * 2.0**shift).astype(np.int64)


def _local_sum(values: Array, shift: int | None) -> float:
    """In fixed point, unless there is no shift: the sum over all rows is then infinite or NaN in any order."""
    if shift is None:
        return float(values.sum())
    total = 0
    for first in range(0, len(values), _VALUES_AT_ONCE):
        total += int(to_fixed_point(values[first : first + _VALUES_AT_ONCE], shift).sum())
    return total


def exact_sums(arrays: Sequence[Array], all_rows: AllRows = IN_ONE_PROCESS) -> list[tuple[float, int]]:
    """Each array's sum and length over all rows."""
    shifts = fixed_point_shifts(arrays, all_rows)
    local = [(_local_sum(values, shift), len(values)) for values, shift in zip(arrays, shifts, strict=True)]
    totals = all_rows.sum(np.array(local, object))
    return [(math.ldexp(total, -(shift or 0)), size) for (total, size), shift in zip(totals, shifts, strict=True)]


def exact_sum(values: Array, all_rows: AllRows = IN_ONE_PROCESS) -> float:
    [(total, _)] = exact_sums([values], all_rows)
    return total


def exact_mean(values: Array, weights: Array | None, all_rows: AllRows = IN_ONE_PROCESS) -> float:
    if weights is None:
        [(total, size)] = exact_sums([values], all_rows)
        return total / size
    (total, _), (weight, _) = exact_sums([values * weights, weights], all_rows)
    return total / weight


def exact_quantiles(
    values: Array, alphas: Sequence[float], weights: Array | None, all_rows: AllRows = IN_ONE_PROCESS
) -> list[float]:
    """For each alpha, the least of the float64 values with that share of the weight at or below it.

    Each is found a byte at a time, from the highest, so workers exchange 256 counts a byte and no values.
    """
    if weights is None:
        ordered = np.sort(values)
        weight_of_first = None
    else:
        order = np.argsort(values)
        ordered = values[order]
        [weight_shift] = fixed_point_shifts([weights], all_rows)
        weight_of_first = np.append(0, to_fixed_point(weights[order], weight_shift).cumsum())  # [how many values]
    keys = _flip_negatives(ordered.view(np.int64))
    total = int(all_rows.sum(len(values) if weight_of_first is None else weight_of_first[-1]))
    wanted = np.array([[min(max(math.ceil(alpha * total), 1), total)] for alpha in alphas])

    found = np.full((len(alphas), 1), _LEAST_INT64)
    for shift in range(56, -1, -8):
        last_keys = found + (np.arange(256) << shift) + (2**shift - 1)  # [alpha][value of this byte]
        counts = np.searchsorted(keys, last_keys, "right")
        weight_below = all_rows.sum(counts if weight_of_first is None else weight_of_first[counts])
        found += (weight_below < wanted).sum(axis=1, keepdims=True) << shift
    return _flip_negatives(found).view(np.float64).ravel().tolist()


def _flip_negatives(words: Array) -> Array:
    """In place, from a float64's bits to an integer that sorts as the float does, or back. Both zeros become one."""
    return np.subtract(_LEAST_INT64, words, out=words, where=words < 0)
