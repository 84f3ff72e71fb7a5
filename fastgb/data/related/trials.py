"""Deal the trials of a table of counts into batches, which are then as independent as rows usually are."""

from typing import NamedTuple

import numpy as np

from fastgb.kernels.bins import MAX_ROWS
from fastgb.runtime.hashing import Purpose, random_key, random_words
from fastgb.runtime.structs import Array

# A cell's first batch learns nothing from the others, so more is better; but each is a row to train on.
FEWEST_BATCHES, MOST_BATCHES = 4, 32
SMALL_TABLE = 2**18  # rows, which a table may grow to for the sake of more batches


class Dealt(NamedTuple):
    """One entry for each batch that has any of a row's trials, row after row."""

    rows: Array
    batches: Array
    trials: Array


def count_batches(n_rows: int) -> int:
    """A power of two."""
    wanted = min(max(SMALL_TABLE // n_rows, FEWEST_BATCHES), MOST_BATCHES, max(MAX_ROWS // n_rows, 1))
    return 1 << wanted.bit_length() - 1


def _heads(n_tosses: Array, coins: Array) -> Array:
    """A binomial draw from 64 random bits. Past 64 tosses, the 64 are stretched to the right variance."""
    n_coins = np.minimum(n_tosses, 64)
    heads = np.bitwise_count(coins >> (64 - n_coins).astype(np.uint64))
    return np.rint(n_tosses / 2 + (heads - n_coins / 2) * np.sqrt(n_tosses / n_coins)).astype(np.int64)


def deal(trials: Array, numbers: Array, n_batches: int) -> Dealt:
    """Each trial goes to a batch at random, by halving the counts again and again. `numbers` seed each row's draws."""
    rows = np.arange(len(trials))
    batches = np.zeros(len(trials), np.int64)
    for halving in range(n_batches.bit_length() - 1):
        coins = random_words(numbers[rows] * np.int64(n_batches) + batches, random_key(Purpose.TRIALS, halving))
        heads = _heads(trials, coins)
        halves = np.column_stack([heads, trials - heads]).ravel()
        kept = np.flatnonzero(halves)
        rows = rows[kept // 2]
        batches = 2 * batches[kept // 2] + kept % 2
        trials = halves[kept]
    return Dealt(rows, batches, trials)
