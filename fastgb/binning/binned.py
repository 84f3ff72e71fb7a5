"""Columns as codes, in the forms that the kernels read."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastgb.binning.memory import Folder, zeros
from fastgb.kernels.bins import BINNING_TILE, LANES, MAX_CODES, STAGGER, Bins, padded
from fastgb.runtime.structs import Array, address_of

PADDING = -1


class Entries(NamedTuple):
    """The codes that are not their column's default, column after column."""

    starts: Array
    rows: Array
    codes: Array


class SparsePanel(NamedTuple):
    """The same for a run of groups, row after row, as the cells of a histogram that they add to."""

    n_groups: int
    starts: Array
    cells: Array


@dataclass(frozen=True, kw_only=True)
class Binned:
    """Rows are routed by `codes`, or if there are none by `entries`. They are added up by `bands` if there are any."""

    features: Array  # [column] -> the feature that it holds, or PADDING
    n_codes: Array
    edges: Array  # column after column: the top of each bin, so infinity last
    has_missing: Array
    codes: Array | None = None  # [column][row], with room to spare after each
    entries: Entries | None = None
    panels: tuple[SparsePanel, ...] = ()
    defaults: Array | None = None
    is_one_hot: bool = False  # then a code is a level plus 1, and `features` holds the test for the first level

    @property
    def n_bins(self) -> Array:
        return np.maximum(self.n_codes - 1, 0)

    def column(self, column: int, tiles: slice = slice(None)) -> Array:
        assert self.codes is not None
        return self.codes[column, :-STAGGER].reshape(-1, BINNING_TILE)[tiles].ravel()

    def edges_of(self, column: int) -> Array:
        return self.edges[self.n_bins[:column].sum() :][: self.n_bins[column]]

    def renumbered(self, features: list[int]) -> Binned:
        """Feature k becomes `features[k]`."""
        return replace(self, features=np.append(features, PADDING)[self.features])

    def among(self, is_member: Array) -> Binned:
        """With `has_missing` true only of columns where a member is missing."""
        has_missing = self.has_missing.copy()
        for column in np.flatnonzero(has_missing).tolist():
            if self.entries:
                own = slice(*self.entries.starts[column : column + 2])
                has_missing[column] = is_member[self.entries.rows[own][self.entries.codes[own] == 0]].any()
            else:
                has_missing[column] = (is_member & (self.column(column)[: len(is_member)] == 0)).any()
        return replace(self, has_missing=has_missing)

    def take(self, rows: Array) -> Binned:
        """Some rows, in rising order, to be routed but not added up."""
        if self.entries:
            position = np.full(max(rows[-1], self.entries.rows.max(initial=0)) + 1, -1, np.int32)
            position[rows] = np.arange(len(rows))
            kept = np.flatnonzero(position[self.entries.rows] >= 0)
            starts = np.searchsorted(kept, self.entries.starts)
            return replace(
                self, entries=Entries(starts, position[self.entries.rows[kept]], self.entries.codes[kept]), panels=()
            )
        assert self.codes is not None
        codes = empty_codes(len(self.codes), len(rows))
        for column, out in zip(self.codes, codes, strict=True):
            column.take(rows, out=out[: len(rows)], mode="clip")
        return replace(self, codes=codes, panels=())


def ragged(edges: Array, n_bins: Array) -> Array:
    return edges[np.arange(MAX_CODES) < n_bins[:, None]]


def square(edges: Array, n_bins: Array) -> Array:
    """The inverse of `ragged`: [column][edge], padded with infinity."""
    out = np.full((len(n_bins), MAX_CODES), np.inf)
    out[np.arange(MAX_CODES) < n_bins[:, None]] = edges
    return out


def pad_group(values: Any, filler: float) -> Array:
    values = np.asarray(values)
    return np.concatenate([values, np.full(-len(values) % LANES, filler, values.dtype)])


def first_cells(n_codes: Array) -> Array:
    """Where each group starts in a histogram, then where the last ends."""
    return np.append(0, np.cumsum(n_codes.reshape(-1, LANES).max(axis=1) * LANES))


def empty_codes(n_columns: int, n_rows: int, folder: Folder = None) -> Array:
    return zeros((n_columns, padded(n_rows) + STAGGER), np.uint8, folder)


def one_hot_codes(levels: list[Array]) -> Array:
    codes = empty_codes(len(levels), len(levels[0]))
    for out, each in zip(codes, levels, strict=True):
        out[: len(each)] = each + 1
    return codes


def one_hot_bins(levels: list[Array], features: list[int], sizes: list[int]) -> Binned:
    n_codes = pad_group(np.add(sizes, 1), 0)
    return Binned(
        features=pad_group(features, PADDING),
        n_codes=n_codes,
        edges=np.full(sum(sizes), 0.5),
        has_missing=np.zeros(len(n_codes), np.uint8),
        codes=one_hot_codes(levels),
        is_one_hot=True,
    )


def _addresses(part: Binned) -> Array:
    addresses = np.zeros(len(part.features), np.int64)
    if part.codes is not None:
        addresses[: len(part.codes)] = address_of(part.codes) + part.codes.strides[0] * np.arange(len(part.codes))
    return addresses


def join(parts: list[Binned], n_rows: int) -> Bins:
    """The parts side by side, uncopied. Only the first may have `entries`. The caller keeps them alive."""
    entries = parts[0].entries or Entries(np.empty(0, np.int64), np.empty(0, np.int32), np.empty(0, np.uint8))
    return Bins(
        addresses=np.concatenate([_addresses(part) for part in parts]),
        n_rows=padded(n_rows),
        features=np.concatenate([part.features for part in parts]),
        n_codes=np.concatenate([part.n_codes for part in parts]),
        has_missing=np.concatenate([part.has_missing for part in parts]),
        is_one_hot=np.concatenate([np.full(len(part.features), part.is_one_hot, np.uint8) for part in parts]),
        defaults=np.concatenate([0 * part.has_missing if part.defaults is None else part.defaults for part in parts]),
        entry_starts=entries.starts,
        entry_rows=entries.rows,
        entry_codes=entries.codes,
    )
