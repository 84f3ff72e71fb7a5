"""How likely two rows are to be equal, if the columns were independent. `evidence.py` compares that with what it sees.

A code's chance is its share of a sample of the rows. For a part of the numeric columns, the counts and the chances lie
in one array, column after column; a code's index there is its *place*.
"""

from typing import NamedTuple

import numpy as np

from fastgb.binning.binned import PADDING, Binned
from fastgb.data.examples import Examples
from fastgb.runtime.structs import Array

SAMPLE_BITS = 14  # of the number of rows in which codes are counted; trades time against the shares of rare codes
CONTINUOUS_BINS = 100  # a column of so many fractional values does not repeat one by chance
COMMON_BIN = 4  # times the average share: such a bin of a continuous column holds one common value
_LOG_NEVER = -1e6  # the log of no chance; finite, so that it can be subtracted
_LOG_LEAST = -500.0  # any smaller chance is raised to this, since only a continuous column gives none at all


class Chances:
    """The chances of equal rows, from the shares of bins and levels in a sample of the members.

    `in_all_columns` is the chance that two rows share all their codes. `in_finest_column` is the least chance that they
    share the code of one column, among the columns that could be a key: those that are not continuous.
    """

    def __init__(self, parts: list[Binned], levels: list[Array], examples: Examples, is_member: Array | None) -> None:
        """`parts` hold the numeric columns, and `levels` the codes [row] of each categorical one."""
        self._parts = parts
        self._levels = levels
        all_rows = examples.all_rows
        sample = examples.sample(SAMPLE_BITS, is_member)
        n_sampled = all_rows.sum(len(sample))

        self._level_logs = []  # [categorical column][code]: the log of its chance
        self._part_logs = []  # [part][place]: the same
        squares = []  # to be joined into [column]: the sum of the squares of its codes' counts
        is_continuous = [np.zeros(len(levels), bool)]  # to be joined likewise
        for codes in levels:
            n_codes = all_rows.max(int(codes.max())) + 1
            counts = all_rows.sum(np.bincount(codes[sample], minlength=n_codes))
            self._level_logs.append(_log_shares(counts, n_sampled))
            squares.append(np.sum(counts**2, keepdims=True))
        for part in parts:
            counts = all_rows.sum(_count_codes(part, sample))
            logs = _log_shares(counts, n_sampled)
            is_continuous.append(_rule_out_continuous(part, logs))
            self._part_logs.append(logs)
            squares.append(np.add.reduceat(counts**2, _first_places(part)))

        by_column = np.concatenate(squares) / n_sampled**2
        self.in_all_columns = float(np.prod(by_column))
        self.in_finest_column = float(by_column[~np.concatenate(is_continuous)].min(initial=1))

    def of(self, rows: Array) -> Array:
        """The chance that a new row equals each of these rising `rows`. It is 0 for one with a continuous value."""
        total = np.zeros(len(rows))
        for codes, logs in zip(self._levels, self._level_logs, strict=True):
            total += logs[codes[rows]]
        for part, logs in zip(self._parts, self._part_logs, strict=True):
            if part.entries is None:
                assert part.codes is not None
                for codes, first in zip(part.codes, _first_places(part), strict=True):
                    total += logs[first:][codes[rows]]
            else:  # as if each row had every column's default, and then corrected for its entries
                entries = _entries_of(part, rows)
                corrections = np.bincount(entries.rows, logs[entries.places] - logs[entries.default_places], len(rows))
                total += logs[_default_places(part)].sum() + corrections
        is_impossible = total < _LOG_NEVER / 2
        return np.where(is_impossible, 0.0, np.exp(np.maximum(total, _LOG_LEAST)))


class _PlacedEntries(NamedTuple):
    """The entries of some rows of a sparse part. Each array is [entry]."""

    rows: Array  # counted among those rows
    places: Array
    default_places: Array  # that of the default code of the entry's column


def _entries_of(part: Binned, rows: Array) -> _PlacedEntries:
    entries = part.take(rows).entries
    assert entries is not None
    assert part.defaults is not None
    columns = np.repeat(np.arange(len(part.features)), np.diff(entries.starts))
    firsts = _first_places(part)[columns]
    return _PlacedEntries(entries.rows, firsts + entries.codes, firsts + part.defaults[columns])


def _first_places(part: Binned) -> Array:
    """[column]: the place of its code 0."""
    return (np.cumsum(part.n_codes) - part.n_codes)[part.features != PADDING]


def _default_places(part: Binned) -> Array:
    """[column]: the place of the code of the rows that have no entry."""
    assert part.defaults is not None
    return _first_places(part) + part.defaults[part.features != PADDING]


def _count_codes(part: Binned, rows: Array) -> Array:
    """[place]: how many of the `rows` have that code."""
    if part.entries is None:
        assert part.codes is not None
        counts = [np.bincount(codes[rows], minlength=part.n_codes[column]) for column, codes in enumerate(part.codes)]
        return np.concatenate(counts)
    entries = _entries_of(part, rows)
    n_places = part.n_codes.sum()
    by_place = np.bincount(entries.places, minlength=n_places)
    by_place[_default_places(part)] += len(rows)
    return by_place - np.bincount(entries.default_places, minlength=n_places)


def _log_shares(counts: Array, n_sampled: int) -> Array:
    """With one more row for each code, so that a code that the sample lacks still has a chance."""
    return np.log((counts + 1) / (n_sampled + 1))


def _rule_out_continuous(part: Binned, logs: Array) -> Array:
    """Take away the chances in `logs` [place] of continuous values, and return which columns are continuous.

    Their missing and common values keep their chance.
    """
    first_places = _first_places(part)
    edge_ends = np.cumsum(part.n_bins)
    is_continuous = np.zeros(len(first_places), bool)
    for column in np.flatnonzero(part.n_bins >= CONTINUOUS_BINS).tolist():
        n_bins = part.n_bins[column]
        edges = part.edges[edge_ends[column] - n_bins : edge_ends[column]]
        # Edges lie midway between values, so those of whole numbers are multiples of a half.
        n_fractional = np.count_nonzero(edges[np.isfinite(edges)] % 0.5)
        if n_fractional > n_bins / 2:
            first_bin = first_places[column] + 1  # after the code for missing values
            bin_logs = logs[first_bin : first_bin + n_bins]
            bin_logs[bin_logs < np.log(COMMON_BIN / n_bins)] = _LOG_NEVER
            is_continuous[column] = True
    return is_continuous
