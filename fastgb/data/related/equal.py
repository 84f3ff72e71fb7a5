"""Find the rows that share a hash, for `repeats.py`. One range of hashes is sorted at a time, to save memory."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastgb.runtime.all_rows import AllRows
from fastgb.runtime.integers import ceil_div
from fastgb.runtime.structs import Array

ROWS_A_RANGE = 2**20  # trades memory for passes over the hashes
MOST_RANGES = 64  # a limit on those passes
SAMPLED_ROWS = 2**13  # with an equal: enough to judge a table by, in about a millisecond
_SLOTS_A_HASH = 32  # at least, in `may_be_among`; trades memory for false alarms
_LAST_HASH = 2**64 - 1


class Repeated(NamedTuple):
    """Some of the rows that have an equal, with all of those equals, and what the whole table is like."""

    rows: Array  # local ones; a few without an equal may be among them
    share: float  # of all rows, those that have an equal
    rows_per_hash: float
    chance: float  # that two rows are equal


def may_be_among(hashes: Array, wanted: Array) -> Array:
    """Like `np.isin` and far quicker, but also true for one other hash in some tens: only the low bits are compared."""
    n_slots = _SLOTS_A_HASH << len(wanted).bit_length()
    low_bits = np.uint64(n_slots - 1)
    is_wanted = np.zeros(n_slots, bool)
    is_wanted[(wanted & low_bits).view(np.int64)] = True
    return is_wanted[(hashes & low_bits).view(np.int64)]


def sample_repeated(hashes: Array, all_rows: AllRows) -> Repeated | None:
    """Judge the first range of the `hashes` [row]; None if no two rows there are equal.

    Sampling by hash takes each set of equal rows whole, or not at all.
    """
    n_rows = all_rows.sum(len(hashes))
    rows = next(_rows_by_range(hashes, ceil_div(n_rows, ROWS_A_RANGE)))
    in_range = hashes if len(rows) == len(hashes) else hashes[rows]
    repeats, n_in_range = _repeats(in_range, all_rows)
    if not len(repeats):
        return None
    last_repeats = np.flatnonzero(repeats[1:] != repeats[:-1])  # of each set but the last
    set_sizes = 1 + np.diff(last_repeats, prepend=-1, append=len(repeats) - 1)
    wanted = repeats[:SAMPLED_ROWS]
    rows = rows[in_range <= wanted[-1]]
    return Repeated(
        rows=rows[may_be_among(hashes[rows], wanted)],
        share=int(set_sizes.sum()) / n_in_range,
        rows_per_hash=n_in_range / (n_in_range - len(repeats)),
        chance=int(np.sum(set_sizes * (set_sizes - 1))) / n_in_range / n_rows,
    )


def repeated_rows(hashes: Array, all_rows: AllRows) -> Array:
    """Every local row that has an equal, and a few others."""
    is_repeated = np.zeros(len(hashes), bool)
    for rows in _rows_by_range(hashes, _count_ranges(hashes, all_rows)):
        repeats, _ = _repeats(hashes[rows], all_rows)
        is_repeated[rows] = may_be_among(hashes[rows], repeats)
    return np.flatnonzero(is_repeated)


def first_equals(hashes: Array, numbers: Array, most_rows: Array, all_rows: AllRows) -> Array:
    """[row]: the number of the first row with its hash. After `most_rows` [row] equal rows, a new set starts."""
    firsts = np.empty(len(hashes), np.int64)
    for rows in _rows_by_range(hashes, _count_ranges(hashes, all_rows)):
        all_hashes = all_rows.concatenate(hashes[rows])
        all_numbers = all_rows.concatenate(numbers[rows])
        order = np.lexsort((all_numbers, all_hashes))
        all_ranks = np.empty(len(order), np.int64)
        all_ranks[order] = np.arange(len(order))
        ranks = all_ranks[all_rows.local_slice(len(rows))]
        ordered = all_hashes[order]
        n_earlier_equals = ranks - np.searchsorted(ordered, ordered)[ranks]
        n_earlier_in_set = n_earlier_equals % most_rows[rows]
        firsts[rows] = all_numbers[order[ranks - n_earlier_in_set]]
    return firsts


def _count_ranges(hashes: Array, all_rows: AllRows) -> int:
    return min(ceil_div(all_rows.sum(len(hashes)), ROWS_A_RANGE), MOST_RANGES)


def _rows_by_range(hashes: Array, n_ranges: int) -> Iterator[Array]:
    """The rows whose hash lies in each of `n_ranges` equally wide ranges."""
    if n_ranges <= 1:
        yield np.arange(len(hashes))
        return
    width = _LAST_HASH // n_ranges + 1
    for number in range(n_ranges):
        yield np.flatnonzero(hashes - np.uint64(number * width) < np.uint64(width))  # lower hashes wrap round


def _repeats(hashes: Array, all_rows: AllRows) -> tuple[Array, int]:
    """Among all rows: each hash once for every row that has it after the first, rising; and the number of rows."""
    ordered = np.sort(all_rows.concatenate(hashes))
    return ordered[1:][ordered[1:] == ordered[:-1]], len(ordered)
