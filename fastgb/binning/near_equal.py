"""Join the values of a column that differ only by rounding, so that no split can come to rely on the difference.

Joining two real values loses for good what told them apart, so each rule asks for a sign of rounding besides a small
gap. The rules see the sorted distinct values alone, and not their counts or their type, so that every way of storing
a table gives the same bins. `edges.py` calls `join_near_equal` before it shares out the bins.

Rounding leaves *noise*, as between 0.1 + 0.2 and 0.3, and *dust* in place of a zero, as in sin(pi).
"""

from numba import float32

from fastgb.binning.coding import search_sorted
from fastgb.runtime.compiler import inline, routine
from fastgb.runtime.structs import Doubles, Longs

# Gaps as shares of the values' own size. Wider ones would catch longer chains of arithmetic, and join real values.
LAST_BITS = 2.0**-51  # under a microsecond in an epoch time
SURE_NOISE = 2.0**-40  # far under the seventh decimal of a longitude
LIKELY_NOISE = 2.0**-16  # only in a column that shows such noise
LARGE = 2.0**24  # from here on values may be clocks or ids, whose size says nothing of their precision

# Likely noise is also under both of these.
NOISE_OF_SPREAD = 2.0**-20  # float32's errors, but not a town's coordinates
MOST_NOISE = 1e-4  # under a millisecond or a cent
CLEARANCE = 32  # noise leaves the gaps up to this many times wider nearly empty, and chance does not
GAPS_COUNTED = 1024  # enough to tell the two apart, at a small part of the cost of a pass

# The sizes of dust, as shares of a typical value.
SINGLE_DUST = 2.0**-20  # if it is a float32 value
DOUBLE_DUST = 2.0**-36
FINEST_DUST = 2.0**-44  # of the greatest value, for a column whose distinct values are mostly dust
LEAST_SENTINEL = 9  # a greatest value from here on may be a code for "unknown", which says nothing of the scale
DUST_CLEARANCE = 2.0**12  # the next value is this many times larger
DUST_RANGE = 2.0**40  # float32's dust to float64's; p-values range further


@inline
def _are_alike(low: float, high: float, noise: float) -> bool:
    """Whether two values differ only by rounding, in a column with this much `noise`. Whole numbers never do."""
    gap = high - low
    size = min(abs(low), abs(high))
    if size >= LARGE:
        return gap <= LAST_BITS * size and gap < 1
    if gap <= max(SURE_NOISE * size, min(LIKELY_NOISE * size, noise)):
        return True
    # One may be the other as a float32. But eighths, such as 52.5, are float32 values with no rounding at all.
    single = float32(low)
    if single != float32(high) or 8 * single == int(8 * single):
        return False
    return low == single or high == single


@inline
def _noise_shown(values: Doubles, n_values: int, spread: float) -> float:
    """The widest gap that is noise in this column, or 0 if its small gaps look like those of a continuous one."""
    noise = min(MOST_NOISE, NOISE_OF_SPREAD * spread)
    spacing = (n_values // GAPS_COUNTED) | 1  # odd, since values that come in twos have every other gap small
    n_within = n_near = 0
    for place in range(0, n_values - 1, spacing):
        gap = values[place + 1] - values[place]
        limit = min(noise, LIKELY_NOISE * abs(values[place]))
        if gap <= limit:
            n_within += 1
        elif gap <= CLEARANCE * limit:
            n_near += 1
    return noise if n_within > n_near else 0.0


@routine
def _dust_under(values: Doubles, n_values: int, limit: float) -> float:
    """The greatest size under `limit`, if those sizes are much alike and stand well clear of the others. Or else 0."""
    limit = min(limit, MOST_NOISE)
    least, greatest = limit, 0.0
    for place in range(search_sorted(values, 0, n_values, -limit), search_sorted(values, 0, n_values, limit)):
        if values[place] != 0:
            greatest = max(greatest, abs(values[place]))
            least = min(least, abs(values[place]))
    clear = DUST_CLEARANCE * greatest
    for place in range(search_sorted(values, 0, n_values, -clear), search_sorted(values, 0, n_values, clear)):
        if abs(values[place]) > greatest:
            return 0.0
    return greatest if greatest <= DUST_RANGE * least else 0.0


@inline
def _dust_shown(values: Doubles, n_values: int, typical: float) -> float:
    """The size up to which this column's values stand for zero."""
    dust = _dust_under(values, n_values, SINGLE_DUST * typical)
    if dust > 0 and float32(dust) == dust:
        return dust
    limit = DOUBLE_DUST * typical
    if values[n_values - 1] < LEAST_SENTINEL:
        limit = max(limit, FINEST_DUST * values[n_values - 1])
    return _dust_under(values, n_values, limit)


@inline
def join_near_equal(n_values: int, lows: Doubles, highs: Doubles, ends: Longs) -> int:
    """Join sorted distinct values in place, and return how many are left.

    Value k comes as `lows[k]`, and has the rows from `ends[k]` up to `ends[k + 1]`. A joined value leaves with its
    least form in `lows` and its greatest in `highs`.
    """
    if n_values < 2:
        return n_values
    quarter = (n_values + 1) // 4  # the scale comes from quartiles, since sentinels and infinities lie at the ends
    lower, upper = lows[quarter], lows[n_values - 1 - quarter]
    noise = _noise_shown(lows, n_values, upper - lower)
    dust = _dust_shown(lows, n_values, max(abs(lower), abs(upper)))
    last = 0  # the joined value that is open
    highs[0] = lows[0]
    for place in range(1, n_values):
        value = lows[place]
        is_dust = max(abs(lows[last]), abs(value)) <= dust
        if not is_dust and not _are_alike(lows[last], value, noise):  # to the least, so that joins do not chain
            last += 1
            lows[last] = value
        highs[last] = value
        ends[last + 1] = ends[place + 1]
    return last + 1
