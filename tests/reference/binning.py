import numpy as np


def edges(column, max_bins):
    """For a column with few values, or with no repeated ones."""
    values = np.unique(column[~np.isnan(column)]).astype(np.float64)
    if len(values) <= max_bins:
        return (values[:-1] + values[1:]) / 2
    tail = tail_distances(len(values) / max_bins) if max_bins >= 128 else np.array([0])
    middle = np.array_split(np.arange(tail[-1], len(values) - tail[-1]), max_bins - 2 * (len(tail) - 1))
    starts = np.unique([*tail, *(each[0] for each in middle), *(len(values) - tail)])[1:-1]
    return (values[starts - 1] + values[starts]) / 2


def tail_distances(regular):
    """The rows between a column's end and each edge of its tail, from 0, where regular bins hold `regular` rows."""
    distances = [0]
    while 0.2 * distances[-1] < regular:
        distances.append(distances[-1] + max(1, int(0.2 * distances[-1])))
    return np.array(distances)


def joined(column):
    """The least and greatest of each set of values that differ only by rounding. For up to 2,000 finite values."""
    values = np.unique(column).astype(np.float64)
    lower, upper = values[(len(values) + 1) // 4], values[-1 - (len(values) + 1) // 4]
    noise = min(1e-4, 2**-20 * (upper - lower))
    gaps, limits = np.diff(values), np.minimum(noise, 2**-16 * np.abs(values[:-1]))
    if np.sum(gaps <= limits) <= np.sum((gaps > limits) & (gaps <= 32 * limits)):
        noise = 0
    typical = max(abs(lower), abs(upper))
    dust = dust_under(values, 2**-20 * typical)
    if dust == 0 or not is_single(dust):
        dust = dust_under(values, max(2**-36 * typical, 2**-44 * values[-1] if values[-1] < 9 else 0))
    sets = [[values[0]]]
    for value in values[1:]:
        if max(abs(sets[-1][0]), abs(value)) <= dust or are_alike(sets[-1][0], value, noise):
            sets[-1].append(value)
        else:
            sets.append([value])
    return np.array([each[0] for each in sets]), np.array([each[-1] for each in sets])


def is_single(value):
    return float(np.float32(value)) == value


def are_alike(low, high, noise):
    gap, size = high - low, min(abs(low), abs(high))
    if size >= 2**24:
        return gap <= 2**-51 * size and gap < 1
    is_cast = np.float32(low) == np.float32(high) and any(is_single(each) and each % 0.125 for each in (low, high))
    return is_cast or gap <= 2**-40 * size or gap <= min(2**-16 * size, noise)


def dust_under(values, limit):
    sizes = np.abs(values[values != 0])
    dust, rest = sizes[sizes < min(limit, 1e-4)], sizes[sizes >= min(limit, 1e-4)]
    is_dust = len(dust) and dust.max() <= 2**40 * dust.min() and (rest >= 2**12 * dust.max()).all()
    return dust.max() if is_dust else 0


def codes(column, edges):
    """0 for a missing value, else 1 plus the number of edges below it."""
    return np.where(np.isnan(column), 0, 1 + np.searchsorted(edges, column.astype(np.float64)))


def ranks(X):
    """The codes of a table in which every value has a bin to itself."""
    return np.column_stack([codes(column, np.unique(column[~np.isnan(column)])) for column in X.T])


def tops_of_equal_shares(column, max_bins):
    """For a column with repeated values, none of which could fill a bin: each bin takes its share of what is left."""
    rest, tops = np.sort(column), []
    while len(rest):
        tops.append(rest[-(-len(rest) // (max_bins - len(tops))) - 1])
        rest = rest[rest > tops[-1]]
    return np.array(tops)


def sparse_panel(codes, defaults):
    """Row after row, where its entries start, and the columns and codes of its cells that are not the default."""
    rows, columns = np.nonzero(codes != defaults)
    return np.searchsorted(rows, np.arange(len(codes) + 1)), 256 * columns + codes[rows, columns]
