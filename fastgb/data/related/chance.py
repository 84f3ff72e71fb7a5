"""How likely two rows are to be equal, if the columns were independent."""

import numpy as np

from fastgb.binning.binned import PADDING, Binned
from fastgb.data.examples import Examples
from fastgb.runtime.structs import Array

SAMPLE_BITS = 14  # of the number of rows in which bins and levels are counted
CONTINUOUS_BINS = 100  # a column of so many fractional values does not repeat one by chance
_NEVER = -1e6  # the log of no chance; finite, so that it can be subtracted
_LEAST = -500.0  # any smaller chance is raised to this, since only a continuous column gives none at all


def _firsts(part: Binned) -> Array:
    """Where each column's codes start, if those of all columns lie end to end."""
    return (np.cumsum(part.n_codes) - part.n_codes)[part.features != PADDING]


def _cells_of_entries(part: Binned, rows: Array) -> tuple[Array, Array, Array]:
    """For each entry of the rows: its row among them, the place of its code, and that of its column's default."""
    entries, firsts = part.take(rows).entries, _firsts(part)
    assert entries is not None
    assert part.defaults is not None
    columns = np.repeat(np.arange(len(part.features)), np.diff(entries.starts))
    return entries.rows, firsts[columns] + entries.codes, firsts[columns] + part.defaults[columns]


def _default_cells(part: Binned) -> Array:
    assert part.defaults is not None
    return _firsts(part) + part.defaults[part.features != PADDING]


def _count_codes(part: Binned, rows: Array) -> Array:
    """For each code of each column, end to end."""
    if part.entries is None:
        assert part.codes is not None
        sizes = part.n_codes[: len(part.codes)]
        return np.concatenate(
            [np.bincount(codes[rows], minlength=size) for codes, size in zip(part.codes, sizes, strict=True)]
        )
    _, cells, defaults = _cells_of_entries(part, rows)
    counts = np.bincount(cells, minlength=part.n_codes.sum()) - np.bincount(defaults, minlength=part.n_codes.sum())
    counts[_default_cells(part)] += len(rows)
    return counts


def _rule_out_continuous(part: Binned, logs: Array) -> Array:
    """Return which columns are continuous. Their missing and common values keep their chance."""
    is_continuous = np.zeros(len(_firsts(part)), bool)
    firsts, edge_ends = _firsts(part), np.cumsum(part.n_bins)
    for column in np.flatnonzero(part.n_bins >= CONTINUOUS_BINS).tolist():
        n_bins = part.n_bins[column]
        edges = part.edges[edge_ends[column] - n_bins : edge_ends[column]]
        if np.count_nonzero(edges[np.isfinite(edges)] % 0.5) > n_bins / 2:  # edges lie midway between values
            own = logs[firsts[column] + 1 :][:n_bins]
            own[own < np.log(4 / n_bins)] = _NEVER
            is_continuous[column] = True
    return is_continuous


class Chances:
    """From the shares of bins and levels in a sample of the members."""

    def __init__(self, parts: list[Binned], levels: list[Array], examples: Examples, is_member: Array | None) -> None:
        all_rows = examples.all_rows
        sample = examples.sample(SAMPLE_BITS, is_member)
        n_rows = all_rows.sum(len(sample))
        self._parts = parts
        self._levels = levels
        sizes = [all_rows.max(int(codes.max())) + 1 for codes in levels]
        of_levels = [
            all_rows.sum(np.bincount(codes[sample], minlength=size)) for codes, size in zip(levels, sizes, strict=True)
        ]
        of_parts = [all_rows.sum(_count_codes(part, sample)) for part in parts]
        self._level_logs = [np.log((counts + 1) / (n_rows + 1)) for counts in of_levels]
        self._part_logs = [np.log((counts + 1) / (n_rows + 1)) for counts in of_parts]
        is_continuous = np.concatenate(
            [np.zeros(len(levels), bool), *map(_rule_out_continuous, parts, self._part_logs, strict=True)]
        )
        squares = [np.sum(counts**2, keepdims=True) for counts in of_levels]
        squares += [np.add.reduceat(counts**2, _firsts(part)) for part, counts in zip(parts, of_parts, strict=True)]
        by_column = np.concatenate(squares) / n_rows**2
        self.in_all_columns = float(np.prod(by_column))  # the chance that two rows share all their bins and levels
        self.in_finest_column = float(by_column[~is_continuous].min(initial=1))  # of those that could be a key

    def of(self, rows: Array) -> Array:
        """The chance that a new row equals each of these rising `rows`. It is 0 for one with a continuous value."""
        total = np.zeros(len(rows))
        for codes, logs in zip(self._levels, self._level_logs, strict=True):
            total += logs[codes[rows]]
        for part, logs in zip(self._parts, self._part_logs, strict=True):
            if part.entries is None:
                assert part.codes is not None
                for codes, first in zip(part.codes, _firsts(part), strict=True):
                    total += logs[first:][codes[rows]]
            else:  # as if each row had every column's default, and then corrected for its entries
                own_rows, cells, defaults = _cells_of_entries(part, rows)
                total += logs[_default_cells(part)].sum() + np.bincount(
                    own_rows, logs[cells] - logs[defaults], len(rows)
                )
        return np.where(total < _NEVER / 2, 0.0, np.exp(np.maximum(total, _LEAST)))
