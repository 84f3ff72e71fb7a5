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
    while 0.3 * distances[-1] < regular:
        distances.append(distances[-1] + max(1, int(0.3 * distances[-1])))
    return np.array(distances)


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


def band(codes, defaults, first_cells):
    """Row after row, where each row's cells start, and the cells of its codes that are not the default."""
    rows, columns = np.nonzero(codes != defaults)
    return np.searchsorted(rows, np.arange(len(codes) + 1)), first_cells[columns] + 8 * codes[rows, columns].astype(int)
