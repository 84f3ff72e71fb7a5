"""Share a run's columns out among sparse, bundled and plain panels. That changes its speed, but never its model.

`kernels/histogram_layout.py` says what those are. Binning has chosen the sparse ones, and bundles are found here.
Unlike LightGBM's bundles, their columns need not be exclusive: a bundle's code holds every member's, as a digit.
"""

from typing import Annotated

import numpy as np

from fastgb.binning.binned import PADDING
from fastgb.growers.rows import TrainingRows
from fastgb.kernels.bins import LANES, MAX_CODES, STAGGER, Bins, codes_at
from fastgb.kernels.histogram_layout import BUNDLE_MEMBER, COLUMN_GROUP, NO_COLUMN, PANEL, HistogramLayout, lay_out
from fastgb.kernels.partition import block_range
from fastgb.runtime.compiler import kernel
from fastgb.runtime.integers import ceil_div
from fastgb.runtime.program import Program
from fastgb.runtime.structs import Array, Longs, Struct, address_of, aligned
from fastgb.runtime.vectors import load, store

FEWEST_ROWS_TO_BUNDLE = 2000  # with fewer, hardly a node has the rows to repay taking bundles apart
UNBUNDLING_COST = 700  # of one bundle in one node, in adds
PASS_COST = 3  # of one more pass over the rows, in adds a row

Bundle = list[int]  # its columns, the top digit first


class _Bundling(Struct):
    columns: Longs  # [member]
    members: Annotated[Array, BUNDLE_MEMBER]
    codes: Annotated[Array, np.uint8, 2]  # [bundle][row], zeros at first
    block_size: int


@kernel
def _bundle_codes(bins: Bins, bundling: _Bundling, block: int) -> int:
    """Write a block of the bundles' codes. Return the number of cells read."""
    first, end = block_range(bundling.block_size, block, bins.n_rows)
    for number in range(len(bundling.members)):
        member = bundling.members[number]
        codes = codes_at(bins, bins.addresses[bundling.columns[number]])
        out = bundling.codes[member.bundle]
        lowest, digit_value = member.lowest, member.digit_value
        for row in range(first, end, 32):
            store(out, row, load(out, row, 32) + (load(codes, row, 32) - lowest) * digit_value)
    return (end - first) * len(bundling.members)


def _fill_bundles(columns: list[int], bases: Array) -> list[Bundle]:
    """`columns` have falling numbers of codes. Each bundle takes the largest that is left, then the smallest."""
    bundles = []
    first, end = 0, len(columns)
    while first < end:
        bundle = [columns[first]]
        n_codes = int(bases[columns[first]])
        first += 1
        while first < end and n_codes * bases[columns[end - 1]] <= MAX_CODES:
            end -= 1
            bundle.append(columns[end])
            n_codes *= int(bases[columns[end]])
        bundles.append(bundle)
    return bundles


def _find_bundles(columns: list[int], bases: Array, draws_all_columns: bool) -> list[Bundle]:
    """Those worth making, which is none if they save fewer adds than their passes over the rows cost."""
    filled = _fill_bundles(columns, bases)
    bundles = [each for each in filled if len(each) > 1]
    if draws_all_columns:  # then lone columns may as well ride along in the last panel's empty lanes
        lone = [each for each in reversed(filled) if len(each) == 1]
        bundles += lone[: -len(bundles) % LANES]
    n_bundled = sum(map(len, bundles))
    n_passes = ceil_div(len(bundles), LANES) + ceil_div(len(columns) - n_bundled, LANES)
    more_passes = max(n_passes - ceil_div(len(columns), LANES), 0)
    return bundles if n_bundled - len(bundles) > PASS_COST * more_passes else []


def _empty_layout(rows: TrainingRows, is_usable: Array) -> HistogramLayout:
    n_columns = len(is_usable)
    usable = np.flatnonzero(is_usable)[np.argsort(rows.bins.features[is_usable])].astype(np.int32)
    n_groups = n_columns // LANES + n_columns // (2 * LANES) + 4  # any panel may end in a group that is not full
    return HistogramLayout(
        columns=np.full(n_groups * LANES, NO_COLUMN, np.int32),
        addresses=aligned(n_groups * LANES, np.int64),
        signs=aligned(n_groups * LANES, np.float32),
        bundle_members=aligned(n_groups * LANES, BUNDLE_MEMBER),
        groups=aligned(n_groups, COLUMN_GROUP),
        panels=aligned(n_groups, PANEL),
        bundle_addresses=aligned((n_groups, LANES), np.int64),
        n_fixed_panels=0,
        plain_columns=usable,
        most_codes=rows.most_codes,
        usable_columns=usable,
        is_drawn=aligned(n_columns, np.uint8),
        n_drawn=len(usable),
    )


class Panels:
    """A run's `layout`, and the bundles' codes that it points at.

    `largest` are the panels of a tree that draws every column, so no tree needs more memory than they do.
    """

    def __init__(self, rows: TrainingRows, colsample: float) -> None:
        self._rows = rows
        self._lowest = 1 - rows.bins.has_missing.astype(np.int64)  # [column]: its lowest code
        self._bases = rows.most_codes - self._lowest  # [column]: the codes that it uses
        self._bundle_codes: list[Array] = []
        is_usable = (rows.most_codes > 2) | (rows.bins.has_missing != 0)  # it has two bins, or one and missing values
        if not is_usable.any():
            is_usable[0] = True  # a tree needs something to scan
        self.layout = _empty_layout(rows, is_usable)

        plain = np.lexsort((-rows.most_codes, rows.bins.is_one_hot))
        plain = plain[is_usable[plain] & ~self._add_sparse_panels()[plain]]
        if rows.gradients.n_rows >= FEWEST_ROWS_TO_BUNDLE:
            plain = plain[~self._add_bundled_panels(plain, colsample == 1)[plain]]
        self.layout.plain_columns = plain.astype(np.int32)

        lay_out(rows.bins, rows.tree, self.layout)
        self.largest = self.layout.panels[: self.layout.n_panels].copy()
        self.layout.n_drawn = max(1, round(colsample * self.layout.n_drawn))

    def _add_panel(self, columns: Array) -> tuple[np.void, slice]:
        """A fixed panel's record, and its columns' places."""
        layout = self.layout
        first_group = layout.panels["end_group"].max()
        panel = layout.panels[layout.n_fixed_panels]
        panel["first_group"], panel["end_group"] = first_group, first_group + ceil_div(len(columns), LANES)
        places = slice(first_group * LANES, first_group * LANES + len(columns))
        layout.columns[places] = columns
        layout.n_fixed_panels += 1
        return panel, places

    def _add_sparse_panels(self) -> Array:
        """Return a mask of the columns that are in them."""
        features = self._rows.bins.features
        is_sparse = np.zeros(len(features), bool)
        part_start = 0
        for part in self._rows.features.fixed:
            first = part_start
            for sparse in part.panels:
                columns = np.arange(first, first + sparse.n_groups * LANES)
                panel, _ = self._add_panel(columns[features[columns] != PADDING])
                panel["row_starts"] = address_of(sparse.starts)
                panel["entry_bins"] = address_of(sparse.bins)
                panel["n_entries"] = len(sparse.bins)
                is_sparse[columns] = True
                first += len(columns)
            part_start += len(part.features)
        return is_sparse

    def _add_bundled_panels(self, columns: Array, draws_all_columns: bool) -> Array:
        """From these columns, which have falling numbers of codes. Return a mask of those that are in them."""
        features = self._rows.features
        if len(features.by_target) > 1:  # the last columns then differ from class to class
            columns = columns[columns < sum(len(part.features) for part in features.fixed)]
        is_bundled = np.zeros(len(self._bases), bool)
        for is_one_hot in (0, 1):
            alike = columns[self._rows.bins.is_one_hot[columns] == is_one_hot]
            bundles = _find_bundles(alike.tolist(), self._bases, draws_all_columns)
            for first in range(0, len(bundles), LANES):
                is_bundled[self._add_bundled_panel(bundles[first : first + LANES])] = True
        return is_bundled

    def _add_bundled_panel(self, bundles: list[Bundle]) -> Array:
        """Return its columns."""
        rows = self._rows
        columns = np.concatenate(bundles, dtype=np.int64)
        members = np.zeros(len(columns), BUNDLE_MEMBER)
        members["bundle"] = np.repeat(np.arange(len(bundles)), list(map(len, bundles)))
        members["lowest"] = self._lowest[columns]
        members["base"] = self._bases[columns]
        bases = [self._bases[each] for each in bundles]  # a digit counts for the product of the bases after it
        members["digit_value"] = np.concatenate([each.prod() // np.cumprod(each) for each in bases])

        codes = aligned((len(bundles), rows.bins.n_rows + STAGGER), np.uint8)
        bundling = _Bundling(columns=columns, members=members, codes=codes, block_size=rows.block_size)
        rows.threads.run(Program(rows.each_block((_bundle_codes, rows.bins, bundling))))
        self._bundle_codes.append(codes)

        self.layout.bundle_addresses[self.layout.n_fixed_panels, : len(bundles)] = list(map(address_of, codes))
        panel, places = self._add_panel(columns)
        adds_saved = max(len(columns) - len(bundles), 1)  # for each row
        panel["n_bundles"] = len(bundles)
        panel["least_rows_to_bundle"] = UNBUNDLING_COST * (len(bundles) + 1) // adds_saved
        self.layout.bundle_members[places] = members
        return columns
