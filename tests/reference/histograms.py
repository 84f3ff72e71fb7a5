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
