"""Deal the trials of a table of counts into *portions*, which are then as independent as rows usually are.

`data/divided_counts.py` makes a Dataset of them.
"""

from typing import NamedTuple

import numpy as np

from fastgb.kernels.bins import MAX_ROWS
from fastgb.runtime.hashing import Purpose, random_key, random_words
from fastgb.runtime.structs import Array

# A cell's first portion learns nothing from the others, so more is better; but each is a row to train on.
FEWEST_PORTIONS = 4
MOST_PORTIONS = 32
SMALL_TABLE = 2**18  # rows, which a table may grow to for the sake of more portions
_WORD_BITS = 64


class Dealt(NamedTuple):
    """One entry for each portion that has any of a row's trials, row after row."""

    rows: Array
    portions: Array
    trials: Array  # how many of the row's trials the portion has


def count_portions(n_rows: int) -> int:
    """How many portions to deal a table of so many rows into. It is a power of two."""
    wanted = min(max(SMALL_TABLE // n_rows, FEWEST_PORTIONS), MOST_PORTIONS)
    n_portions = min(wanted, max(MAX_ROWS // n_rows, 1))
    return 1 << (n_portions.bit_length() - 1)


def deal(trials: Array, numbers: Array, n_portions: int) -> Dealt:
    """Send each of the `trials` [row] to a random portion, by halving the counts again and again.

    `numbers` [row] seed the draws.
    """
    rows = np.arange(len(trials))
    portions = np.zeros(len(trials), np.int64)
    for halving in range(n_portions.bit_length() - 1):
        coins = random_words(numbers[rows] * np.int64(n_portions) + portions, random_key(Purpose.TRIALS, halving))
        heads = _count_heads(trials, coins)
        halves = np.column_stack([heads, trials - heads]).ravel()
        kept = np.flatnonzero(halves)
        parents, sides = np.divmod(kept, 2)
        rows = rows[parents]
        portions = 2 * portions[parents] + sides
        trials = halves[kept]
    return Dealt(rows, portions, trials)


def _count_heads(n_tosses: Array, coins: Array) -> Array:
    """A binomial draw from each word of random bits. With more tosses than bits, it is scaled to the right variance."""
    n_coins = np.minimum(n_tosses, _WORD_BITS)
    heads = np.bitwise_count(coins >> (_WORD_BITS - n_coins).astype(np.uint64))
    excess = (heads - n_coins / 2) * np.sqrt(n_tosses / n_coins)
    return np.rint(n_tosses / 2 + excess).astype(np.int64)
