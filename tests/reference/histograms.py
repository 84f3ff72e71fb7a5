import numpy as np


def hashes(count, key):
    word = np.arange(count, dtype=np.uint32) * np.uint32(0x9E3779B1) ^ np.uint32(key)
    word = (word ^ word >> 16) * np.uint32(0x21F0AAAD)
    word = (word ^ word >> 15) * np.uint32(0x735A2D97)
    return word ^ word >> 15


def draw_columns(n_columns, n_wanted, key):
    """Selection sampling, which makes every set of that size as likely."""
    drawn = []
    for column, luck in enumerate(hashes(n_columns, key) / 2**32):
        if luck < (n_wanted - len(drawn)) / (n_columns - column):
            drawn.append(column)
    return drawn


def noise(n_rows, key):
    """[row][hessian, gradient]: the two halves of a hash of the row's number, as shares of 1."""
    word = hashes(n_rows, key)
    return np.column_stack([word & 0xFFFF, word >> 16]) / 2**16


def round_at_random(exact, key):
    """Round up as often as the fraction says."""
    return np.floor(exact + noise(len(exact), key).astype(exact.dtype)).astype(np.int64)


def running_sums(codes, amounts, n_codes):
    """[code][hessian, gradient]: the sums over the rows with that code or a lower one."""
    histogram = np.zeros((n_codes, 2), np.int64)
    np.add.at(histogram, codes, amounts)
    return histogram.cumsum(axis=0)


def grids(codes, key):
    """[column][code]: the coarse bin of each code. A column of up to four bins keeps them."""
    on_grid = np.tile(np.arange(257), (codes.shape[1], 1))
    for column, luck in enumerate(hashes(codes.shape[1], key) / 2**32):
        n_values, has_missing = codes[:, column].max(), (codes[:, column] == 0).any()
        if n_values + has_missing > 4:
            spacing = int(np.ceil(n_values / (3 - has_missing)))
            on_grid[column, 1:] = 1 + (np.arange(256) + int(luck * spacing)) // spacing
    return on_grid
