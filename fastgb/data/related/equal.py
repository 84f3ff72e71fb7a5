"""Find the rows that share a hash, wherever they lie. Workers exchange one range of hashes at a time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastgb.runtime.all_rows import AllRows
from fastgb.runtime.structs import Array

ROWS_A_RANGE = 2**20  # trades memory for passes over the hashes
MOST_RANGES = 64
SAMPLED_ROWS = 2**13  # with an equal: enough to judge a table by, in about a millisecond
_LAST_HASH = 2**64 - 1


class Repeated(NamedTuple):
    """Some of the rows that have an equal, with all of those equals, and what the whole table is like."""

    rows: Array  # of this process; a few without an equal may be among them
    share: float  # of all rows, those that have an equal
    rows_per_hash: float
    chance: float  # that two rows are equal


def _ranges(hashes: Array, all_rows: AllRows, most_ranges: int) -> Iterator[Array]:
    """The rows of each range."""
    n_ranges = min(-(-all_rows.sum(len(hashes)) // ROWS_A_RANGE), most_ranges)
    if n_ranges <= 1:
        yield np.arange(len(hashes))
        return
    width = _LAST_HASH // n_ranges + 1
    for number in range(n_ranges):
        yield np.flatnonzero(hashes - np.uint64(number * width) < np.uint64(width))


def _second_occurrences(hashes: Array, all_rows: AllRows) -> tuple[Array, int]:
    """Rising, each hash once for every row that has it after the first; and the number of rows."""
    ordered = np.sort(all_rows.concatenate(hashes))
    return ordered[1:][ordered[1:] == ordered[:-1]], len(ordered)


def may_be_among(hashes: Array, wanted: Array) -> Array:
    """Like `np.isin` and far quicker, but also true for one other hash in some tens."""
    last = np.uint64((32 << len(wanted).bit_length()) - 1)
    is_wanted = np.zeros(int(last) + 1, bool)
    is_wanted[(wanted & last).view(np.int64)] = True
    return is_wanted[(hashes & last).view(np.int64)]


def sample_repeated(hashes: Array, all_rows: AllRows) -> Repeated | None:
    """None if no two rows are equal. Sampling by hash takes each set of equal rows whole, or not at all."""
    rows = next(_ranges(hashes, all_rows, _LAST_HASH))
    screened = hashes if len(rows) == len(hashes) else hashes[rows]
    seconds, n_rows = _second_occurrences(screened, all_rows)
    if not len(seconds):
        return None
    sizes = 1 + np.diff(np.flatnonzero(seconds[1:] != seconds[:-1]), prepend=-1, append=len(seconds) - 1)
    wanted = seconds[:SAMPLED_ROWS]
    rows = rows[screened <= wanted[-1]]
    rows = rows[may_be_among(hashes[rows], wanted)]
    return Repeated(
        rows=rows,
        share=int(sizes.sum()) / n_rows,
        rows_per_hash=n_rows / (n_rows - len(seconds)),
        chance=int(np.sum(sizes * (sizes - 1))) / n_rows / all_rows.sum(len(hashes)),
    )


def repeated_rows(hashes: Array, all_rows: AllRows) -> Array:
    """All rows that have an equal, and a few others."""
    is_repeated = np.zeros(len(hashes), bool)
    for rows in _ranges(hashes, all_rows, MOST_RANGES):
        is_repeated[rows] = may_be_among(hashes[rows], _second_occurrences(hashes[rows], all_rows)[0])
    return np.flatnonzero(is_repeated)


def first_equals(hashes: Array, numbers: Array, most_rows: Array, all_rows: AllRows) -> Array:
    """For each row, the number of the first row with its hash. After `most_rows[row]` equal rows, a new set starts."""
    firsts = np.empty(len(hashes), np.int64)
    for rows in _ranges(hashes, all_rows, MOST_RANGES):
        all_hashes = all_rows.concatenate(hashes[rows])
        all_numbers = all_rows.concatenate(numbers[rows])
        order = np.lexsort((all_numbers, all_hashes))
        ordered = all_hashes[order]
        places = np.empty(len(order), np.int64)
        places[order] = np.arange(len(order))
        own = places[all_rows.own_part(len(rows))]
        set_starts = np.searchsorted(ordered, ordered)[own]
        firsts[rows] = all_numbers[order[own - (own - set_starts) % most_rows[rows]]]
    return firsts
