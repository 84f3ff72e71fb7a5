import numpy as np


def edges(column, max_bins):
    """For a column with few values, or with no repeated ones."""
    values = np.unique(column[~np.isnan(column)]).astype(np.float64)
    if len(values) <= max_bins:
        return (values[:-1] + values[1:]) / 2
    bins = np.array_split(values, max_bins)
    return np.array([(bins[at][-1] + bins[at + 1][0]) / 2 for at in range(max_bins - 1)])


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
