"""Columns as codes. A `Binned` is one *part* of a fit's columns, all stored alike.

`table.py` makes the parts of the numeric columns, and the encoder those of derived features. The growers `join` them
into the `Bins` that kernels read. A part is padded to whole column groups, and holds its codes in up to two forms:

    codes      [column][row]: a byte a cell
    entries    column after column, the (row, code) of each cell whose code is not the column's default
    panels     those same cells row after row, as (column, code)

Rows are routed by `codes`, or by `entries` if there are none. Histograms are built from `panels` if there are any.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastgb.binning.memory import Folder, zeros
from fastgb.kernels.bins import LANES, MAX_CODES, STAGGER, Bins, padded
from fastgb.runtime.integers import round_up
from fastgb.runtime.structs import Array, address_of

PADDING = -1  # the feature of a column that only fills up a column group


class Entries(NamedTuple):
    """The codes that are not their column's default, column after column."""

    starts: Array  # [column]: its first entry; the next column's ends them
    rows: Array  # [entry]
    codes: Array  # [entry]


class SparsePanel(NamedTuple):
    """The entries of the next `n_groups` column groups, row after row."""

    n_groups: int
    starts: Array  # [row]: its first entry; the next row's ends them
    entries: Array  # uint32: 256 times the column, counted from the panel's first, plus the code


@dataclass(frozen=True, kw_only=True, eq=False)
class Binned:
    features: Array  # [column]: the feature that it holds, or PADDING
    n_codes: Array  # [column]: its bins and the missing code; 0 for padding
    edges: Array  # column after column: the top of each bin, so infinity last
    has_missing: Array  # [column]
    codes: Array | None = None  # [column][row], with room to spare after each
    entries: Entries | None = None
    panels: tuple[SparsePanel, ...] = ()
    defaults: Array | None = None  # [column]: the code that entries and panels leave out
    is_one_hot: bool = False  # then a code is a level plus 1, and `features` holds the test for the first level

    @property
    def n_bins(self) -> Array:
        return np.maximum(self.n_codes - 1, 0)

    def column(self, column: int) -> Array:
        """A column's codes, with the rows that pad the last tile."""
        assert self.codes is not None
        return self.codes[column, :-STAGGER]

    def edges_of(self, column: int) -> Array:
        first = self.n_bins[:column].sum()
        return self.edges[first : first + self.n_bins[column]]

    def renumbered(self, features: list[int]) -> Binned:
        """The same part, with feature k now called `features[k]`."""
        return replace(self, features=np.append(features, PADDING)[self.features])

    def among(self, is_member: Array) -> Binned:
        """The same part, with `has_missing` true only of columns where a row of `is_member[row]` is missing."""
        has_missing = self.has_missing.copy()
        for column in np.flatnonzero(has_missing).tolist():
            if self.entries:
                starts, rows, codes = self.entries
                first, end = starts[column : column + 2]
                missing_rows = rows[first:end][codes[first:end] == 0]
                has_missing[column] = is_member[missing_rows].any()
            else:
                is_missing = self.column(column)[: len(is_member)] == 0
                has_missing[column] = (is_member & is_missing).any()
        return replace(self, has_missing=has_missing)

    def take(self, rows: Array) -> Binned:
        """Some rising rows; without entries, they may repeat. With no panels, they can be routed but not added up."""
        if self.entries:
            starts, old_rows, entry_codes = self.entries
            new_row = np.full(max(rows[-1], old_rows.max(initial=0)) + 1, -1, np.int32)
            new_row[rows] = np.arange(len(rows))
            kept = np.flatnonzero(new_row[old_rows] >= 0)
            entries = Entries(np.searchsorted(kept, starts), new_row[old_rows[kept]], entry_codes[kept])
            return replace(self, entries=entries, panels=())
        assert self.codes is not None
        codes = empty_codes(len(self.codes), len(rows))
        for column, out in zip(self.codes, codes, strict=True):
            column.take(rows, out=out[: len(rows)], mode="clip")  # the default mode would copy through a buffer
        return replace(self, codes=codes, panels=())


def ragged_edges(edges: Array, n_bins: Array) -> Array:
    """From `edges[column][edge]`, padded with infinity to MAX_CODES, to the form of `Binned.edges`."""
    return edges[np.arange(MAX_CODES) < n_bins[:, None]]


def padded_edges(edges: Array, n_bins: Array) -> Array:
    """The inverse of `ragged_edges`."""
    out = np.full((len(n_bins), MAX_CODES), np.inf)
    out[np.arange(MAX_CODES) < n_bins[:, None]] = edges
    return out


def pad_columns(values: Any, filler: float) -> Array:
    """`values[column]`, filled up to whole column groups."""
    values = np.asarray(values)
    n_fillers = round_up(len(values), LANES) - len(values)
    return np.concatenate([values, np.full(n_fillers, filler, values.dtype)])


def empty_codes(n_columns: int, n_rows: int, folder: Folder = None) -> Array:
    return zeros((n_columns, padded(n_rows) + STAGGER), np.uint8, folder)


def new_part(features: Any, n_bins: Array, edges: Array, **fields: Any) -> Binned:
    """A part from `features[column]` and `n_bins[column]` that are not padded yet, and ragged `edges`."""
    return Binned(features=pad_columns(features, PADDING), n_codes=pad_columns(n_bins + 1, 0), edges=edges, **fields)


def one_hot_codes(levels: list[Array]) -> Array:
    """The `Binned.codes` of categorical columns, from `levels[column][row]`."""
    codes = empty_codes(len(levels), len(levels[0]))
    for out, column in zip(codes, levels, strict=True):
        out[: len(column)] = column + 1
    return codes


def one_hot_bins(levels: list[Array], features: list[int], sizes: list[int]) -> Binned:
    """A part with a bin for each level. For each column come its levels by row, its first test and its size."""
    edges = np.full(sum(sizes), 0.5)  # a level's test is a feature that is 0 or 1
    has_missing = np.zeros(round_up(len(sizes), LANES), np.uint8)
    codes = one_hot_codes(levels)
    return new_part(features, np.array(sizes), edges, has_missing=has_missing, codes=codes, is_one_hot=True)


def _addresses(part: Binned) -> Array:
    """[column]: where its codes lie, or 0 if it has none."""
    addresses = np.zeros(len(part.features), np.int64)
    if part.codes is not None:
        addresses[: len(part.codes)] = address_of(part.codes) + part.codes.strides[0] * np.arange(len(part.codes))
    return addresses


def join(parts: list[Binned], n_rows: int) -> Bins:
    """The parts side by side, uncopied. Only the first may have `entries`. The caller keeps them alive."""
    entries = parts[0].entries or Entries(np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, np.uint8))
    defaults = [np.zeros_like(part.has_missing) if part.defaults is None else part.defaults for part in parts]
    return Bins(
        addresses=np.concatenate([_addresses(part) for part in parts]),
        n_rows=padded(n_rows),
        features=np.concatenate([part.features for part in parts]),
        n_codes=np.concatenate([part.n_codes for part in parts]),
        has_missing=np.concatenate([part.has_missing for part in parts]),
        is_one_hot=np.concatenate([np.full(len(part.features), part.is_one_hot, np.uint8) for part in parts]),
        defaults=np.concatenate(defaults),
        entry_starts=entries.starts,
        entry_rows=entries.rows,
        entry_codes=entries.codes,
    )
