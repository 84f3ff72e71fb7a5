"""How likely two rows are to be equal, if the columns were independent. `evidence.py` compares that with what it sees.

A code's chance is its share of a sample of the rows. For a part of the numeric columns, the counts and the chances lie
in one array, column after column; a code's index there is its *place*.
"""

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
    """The chances of equal rows, from the shares of bins and levels in a sample of the members."""

    def __init__(self, parts: list[Binned], levels: list[Array], examples: Examples, is_member: Array | None) -> None:
        """`parts` hold the numeric columns, and `levels` the codes [row] of each categorical one."""
        self._parts = parts
        self._levels = levels
        all_rows = examples.all_rows
        sample = examples.sample(SAMPLE_BITS, is_member)
        n_sampled = all_rows.sum(len(sample))

        # Each code counts one more row, so that a code that the sample lacks still has a chance.
        self._level_logs = []  # [categorical column][code]: the log of its chance
        self._part_logs = []  # [part][place]: the same
        squares = []  # to be joined into [column]: the sum of the squares of its codes' counts
        is_continuous = [np.zeros(len(levels), bool)]  # to be joined likewise
        for codes in levels:
            n_codes = all_rows.max(int(codes.max())) + 1
            counts = all_rows.sum(np.bincount(codes[sample], minlength=n_codes))
            self._level_logs.append(np.log((counts + 1) / (n_sampled + 1)))
            squares.append(np.sum(counts**2, keepdims=True))
        for part in parts:
            counts = all_rows.sum(_count_codes(part, sample))
            logs = np.log((counts + 1) / (n_sampled + 1))
            is_continuous.append(_rule_out_continuous(part, logs))
            self._part_logs.append(logs)
            squares.append(np.add.reduceat(counts**2, _first_places(part)))

        by_column = np.concatenate(squares) / n_sampled**2
        self.in_all_columns = float(np.prod(by_column))  # that two rows share all their codes
        # The least that they share the code of one column that could be a key, which a continuous one cannot.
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
                entry_rows, places, default_places = _entries_of(part, rows)
                corrections = np.bincount(entry_rows, logs[places] - logs[default_places], len(rows))
                total += logs[_default_places(part)].sum() + corrections
        is_impossible = total < _LOG_NEVER / 2
        return np.where(is_impossible, 0.0, np.exp(np.maximum(total, _LOG_LEAST)))


def _entries_of(part: Binned, rows: Array) -> tuple[Array, Array, Array]:
    """For each entry of some `rows` of a sparse part: its row among those, its place, and its column's default's."""
    entries = part.take(rows).entries
    assert entries is not None
    columns = np.repeat(np.arange(len(part.features)), np.diff(entries.starts))
    return entries.rows, _first_places(part)[columns] + entries.codes, _default_places(part)[columns]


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
    _, places, default_places = _entries_of(part, rows)
    by_place = np.bincount(places, minlength=part.n_codes.sum())
    by_place[_default_places(part)] += len(rows)
    return by_place - np.bincount(default_places, minlength=len(by_place))


def _rule_out_continuous(part: Binned, logs: Array) -> Array:
    """Which columns are continuous. Their values lose their chance in `logs` [place], unless missing or common."""
    first_places = _first_places(part)
    is_continuous = np.zeros(len(first_places), bool)
    for column in np.flatnonzero(part.n_bins >= CONTINUOUS_BINS).tolist():
        edges = part.edges_of(column)
        n_bins = len(edges)
        # Edges lie midway between values, so those of whole numbers are multiples of a half.
        n_fractional = np.count_nonzero(edges[np.isfinite(edges)] % 0.5)
        if n_fractional > n_bins / 2:
            first_bin = first_places[column] + 1  # after the code for missing values
            bin_logs = logs[first_bin : first_bin + n_bins]
            bin_logs[bin_logs < np.log(COMMON_BIN / n_bins)] = _LOG_NEVER
            is_continuous[column] = True
    return is_continuous
