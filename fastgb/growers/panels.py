"""Set up what a run's histograms are laid out from, and the memory that any layout of them needs.

`kernels/histogram_layout.py` says what panels are. Binning chose the sparse ones, and `column_packing.py` the rest.
"""

from typing import NamedTuple

import numpy as np

from fastgb.binning.binned import PADDING
from fastgb.growers.column_packing import Packing, lay_out
from fastgb.growers.grid_choice import choose_spacings
from fastgb.growers.rows import TrainingRows
from fastgb.kernels.bins import LANES, MAX_CODES, STAGGER
from fastgb.kernels.grids import COARSE_BINS, GRID
from fastgb.kernels.histogram_layout import (
    BUNDLE_BINS,
    BUNDLE_MEMBER,
    COLUMN_GROUP,
    NO_COLUMN,
    NO_SET,
    PANEL,
    HistogramLayout,
)
from fastgb.kernels.level_sets import FEWEST_LEVELS, LEAST_ROWS, LEAST_ROWS_PER_LEVEL
from fastgb.params import Params
from fastgb.runtime.integers import ceil_div
from fastgb.runtime.structs import Array, address_of, aligned, scratch

FEWEST_ROWS_TO_BUNDLE = 2000  # with fewer, hardly a node has the rows to repay taking bundles apart


class Room(NamedTuple):
    """The most that a tree's layout has."""

    n_panels: int
    n_bundles: int
    n_bins: int
    n_partial_bins: int
    n_panel_bins: int  # in one panel, with the total of a sparse one


def _empty_layout(spacings: Array) -> HistogramLayout:
    n_columns = len(spacings)
    # Any panel may end in a group that is not full. A full bundled panel has 16 columns or more, and a sparse one is
    # counted with its padding.
    n_groups = n_columns // LANES + n_columns // (2 * LANES) + 6
    return HistogramLayout(
        columns=np.full(n_groups * LANES, NO_COLUMN, np.int32),
        addresses=aligned(n_groups * LANES, np.int64),
        grids=aligned(n_groups * LANES, GRID),
        first_bins=aligned(n_groups * LANES, np.int32),
        signs=aligned(n_groups * LANES, np.float32),
        least_rows_for_set=aligned(n_groups * LANES, np.int32),
        bundle_members=aligned(n_groups * LANES, BUNDLE_MEMBER),
        groups=aligned(n_groups, COLUMN_GROUP),
        panels=aligned(n_groups, PANEL),
        bundle_addresses=aligned(0, np.int64),
        spacings=spacings,
    )


def _add_sparse_panels(rows: TrainingRows, layout: HistogramLayout) -> Array:
    """Return a mask of the columns that are in them."""
    features = rows.bins.features
    is_sparse = np.zeros(len(features), bool)
    part_start = first_group = 0
    for part in rows.features.fixed:
        first = part_start
        for sparse in part.panels:
            columns = np.arange(first, first + sparse.n_groups * LANES)
            places = slice(first_group * LANES, (first_group + sparse.n_groups) * LANES)
            layout.columns[places] = np.where(features[columns] == PADDING, NO_COLUMN, columns)
            panel = layout.panels[layout.n_panels]
            panel["first_group"], panel["end_group"] = first_group, first_group + sparse.n_groups
            panel["row_starts"] = address_of(sparse.starts)
            panel["entries"] = address_of(sparse.entries)
            panel["n_entries"] = len(sparse.entries)
            layout.n_panels += 1
            is_sparse[columns] = True
            first += len(columns)
            first_group += sparse.n_groups
        part_start += len(part.features)
    return is_sparse


class Panels:
    """A run's `layout`, the `packing` that renews it, and the `room` that it needs."""

    def __init__(self, params: Params, rows: TrainingRows) -> None:
        bins = rows.bins
        has_missing = bins.has_missing.astype(np.int64)
        spacings = choose_spacings(params, rows.most_codes, has_missing, bins.is_one_hot)
        self.is_coarse = bool((spacings > 1).any())
        self.layout = _empty_layout(spacings)
        is_sparse = _add_sparse_panels(rows, self.layout)

        is_usable = rows.most_codes + has_missing > 2  # it has two bins, or one and missing values
        if not is_usable.any():
            is_usable[0] = True  # a tree needs something to scan
        usable = np.flatnonzero(is_usable)
        dense = np.flatnonzero(is_usable & ~is_sparse)
        n_codes = np.where(spacings > 1, COARSE_BINS + 1 - has_missing, rows.most_codes)
        n_levels = rows.most_codes - 2  # of a categorical column, which also has null
        has_sets = (bins.is_one_hot != 0) & (n_levels >= FEWEST_LEVELS) & params.level_sets
        least_rows = LEAST_ROWS + LEAST_ROWS_PER_LEVEL * n_levels
        self.has_sets = bool(has_sets.any())
        self.packing = Packing(
            usable_columns=usable[np.argsort(bins.features[usable])].astype(np.int32),
            dense_columns=dense[np.argsort(-(n_codes + has_missing)[dense], kind="stable")].astype(np.int32),
            n_codes=n_codes,
            least_rows_for_set=np.where(has_sets, least_rows, NO_SET).astype(np.int32),
            is_drawn=aligned(len(spacings), np.uint8),
            waiting=aligned(len(dense), np.int32),
            n_sparse_panels=self.layout.n_panels,
            n_drawn=max(1, round(params.colsample * len(usable))),
            bundles_exact_columns=self.is_coarse or rows.gradients.n_rows >= FEWEST_ROWS_TO_BUNDLE,
        )
        self.draws_columns = self.packing.n_drawn < len(usable)
        lay_out(bins, rows.tree, self.layout, self.packing)
        self.room = self._room_for_any_draw() if self.draws_columns else self._room_of(self.layout.n_panels)

        self._bundle_codes = scratch((self.room.n_bundles, bins.n_rows + STAGGER), np.uint8)
        offsets = self._bundle_codes.strides[0] * np.arange(self.room.n_bundles + LANES)
        self.layout.bundle_addresses = address_of(self._bundle_codes) + offsets

    def _room_of(self, n_panels: int) -> Room:
        """That of the first panels of the present layout."""
        panels = self.layout.panels[:n_panels]
        n_bundles, n_bins, n_partial_bins = (int(panels[name].sum()) for name in ("n_bundles", "size", "partial_size"))
        return Room(n_panels, n_bundles, n_bins, n_partial_bins, int(panels["size"].max(initial=0)) + LANES)

    def _room_for_any_draw(self) -> Room:
        """Upper bounds. Of each kind of column, only the last bundle has one member and the last panels are short."""
        packing = self.packing
        sparse = self._room_of(packing.n_sparse_panels)
        n_codes = np.sort(packing.n_codes[packing.dense_columns])[::-1]
        n_columns = min(packing.n_drawn, len(n_codes))
        n_bundles = min(n_columns, int(np.count_nonzero(n_codes <= MAX_CODES // 2 + 1))) // 2 + 2
        n_short_panels = ceil_div(n_bundles, LANES) + 3
        n_groups = n_columns // LANES + n_short_panels
        n_bins = LANES * int(n_codes[:n_groups].sum())  # a group is as long as one of its columns
        return Room(
            n_panels=sparse.n_panels + n_groups,
            n_bundles=n_bundles,
            n_bins=sparse.n_bins + n_bins,
            n_partial_bins=sparse.n_partial_bins + n_bins + n_bundles * BUNDLE_BINS,
            n_panel_bins=max(sparse.n_panel_bins, LANES * int(n_codes[:LANES].sum())),
        )
