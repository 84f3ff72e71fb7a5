"""Share a fit's columns out among bands, bundles and plain lanes. That changes its speed, but never its model."""

from typing import Annotated

import numpy as np

from fastgb.binning.binned import PADDING
from fastgb.growers.rows import TrainingRows
from fastgb.kernels.bins import LANES, MAX_CODES, STAGGER, Bins, codes_at
from fastgb.kernels.histogram_layout import GROUP, MEMBER, NO_COLUMN, UNIT, Lanes, arrange
from fastgb.kernels.partition import block_range
from fastgb.runtime.compiler import kernel
from fastgb.runtime.program import Program
from fastgb.runtime.structs import Array, Struct, address_of, aligned
from fastgb.runtime.vectors import load, store

FEWEST_ROWS_TO_BUNDLE = 2000
UNBUNDLING_COST = 700  # of one bundle, in adds
PASS_COST = 3  # of one more pass over the rows, in adds a row
Bundle = list[int]


class _Bundling(Struct):
    members: Annotated[Array, np.int64, 2]  # column, bundle, lowest code, weight
    codes: Annotated[Array, np.uint8, 2]
    block_size: int


@kernel
def _bundle_codes(bins: Bins, job: _Bundling, block: int) -> int:
    first, end = block_range(job.block_size, block, bins.n_rows)
    for number in range(len(job.members)):
        member = job.members[number]
        codes, out = codes_at(bins, bins.addresses[member[0]]), job.codes[member[1]]
        lowest, weight = member[2], member[3]
        for row in range(first, end, 32):
            store(out, row, load(out, row, 32) + (load(codes, row, 32) - lowest) * weight)
    return (end - first) * len(job.members)


def _find_bundles(columns: list[int], bases: Array, may_fill: bool) -> list[Bundle]:
    """`columns` have falling numbers of codes. Each bundle takes the largest that is left, then the smallest."""
    bundles, first, end = [], 0, len(columns)
    while first < end:
        bundle, size, first = [columns[first]], int(bases[columns[first]]), first + 1
        while first < end and size * bases[columns[end - 1]] <= MAX_CODES:
            bundle, size, end = [*bundle, columns[end - 1]], size * int(bases[columns[end - 1]]), end - 1
        bundles.append(bundle)
    shared, alone = [each for each in bundles if len(each) > 1], [each for each in bundles if len(each) == 1]
    shared += alone[::-1][: -len(shared) % LANES * may_fill]  # these ride along in lanes that would be empty
    n_plain = len(columns) - sum(map(len, shared))
    more_passes = -(-len(shared) // LANES) + -(-n_plain // LANES) - -(-len(columns) // LANES)
    return shared if len(columns) - n_plain - len(shared) > PASS_COST * max(more_passes, 0) else []


class Arrangement:
    """It owns the bundles' codes."""

    def __init__(self, rows: TrainingRows, colsample: float) -> None:
        bins, self._rows = rows.bins, rows
        self._lowest = 1 - bins.has_missing.astype(np.int64)
        self._bases = rows.most_codes - self._lowest
        is_usable = (rows.most_codes > 2) | (bins.has_missing != 0)
        is_usable[0] |= not is_usable.any()  # a tree needs something to scan
        usable = np.flatnonzero(is_usable)[np.argsort(bins.features[is_usable])].astype(np.int32)
        n_groups = len(is_usable) // LANES + len(is_usable) // (2 * LANES) + 4
        self.lanes = Lanes(
            columns=np.full(n_groups * LANES, NO_COLUMN, np.int32),
            addresses=aligned(n_groups * LANES, np.int64),
            signs=aligned(n_groups * LANES, np.float32),
            members=aligned(n_groups * LANES, MEMBER),
            groups=aligned(n_groups, GROUP),
            units=aligned(n_groups, UNIT),
            bundles=aligned((n_groups, LANES), np.int64),
            n_fixed=0,
            plain=usable,
            most_codes=rows.most_codes,
            usable=usable,
            is_drawn=aligned(len(is_usable), np.uint8),
            n_drawn=len(usable),
        )
        is_plain = is_usable & ~self._add_bands()
        order = np.lexsort((-rows.most_codes, bins.is_one_hot))
        is_shared = np.arange(len(order)) < rows.n_shared_columns
        self._codes: list[Array] = []
        for kind in (0, 1) if rows.gradients.n_rows >= FEWEST_ROWS_TO_BUNDLE else ():
            columns = order[(is_plain & is_shared & (bins.is_one_hot == kind))[order]].tolist()
            bundles = _find_bundles(columns, self._bases, colsample == 1)
            for first in range(0, len(bundles), LANES):
                is_plain[self._add_bundles(bundles[first : first + LANES])] = False
        self.lanes.plain = order[is_plain[order]].astype(np.int32)
        arrange(bins, rows.tree, self.lanes)  # with every column, so no tree needs more memory
        self.units = self.lanes.units[: self.lanes.n_units].copy()
        self.lanes.n_drawn = max(1, round(colsample * len(usable)))

    def _add_unit(self, columns: Array) -> tuple[np.void, slice]:
        lanes = self.lanes
        unit, first = lanes.units[lanes.n_fixed], lanes.units["end"].max()
        own = slice(first * LANES, first * LANES + len(columns))
        lanes.columns[own], unit["first"], unit["end"] = columns, first, first - (-len(columns) // LANES)
        lanes.n_fixed += 1
        return unit, own

    def _add_bands(self) -> Array:
        """Return which columns are in them."""
        features, start = self._rows.bins.features, 0
        is_banded = np.zeros(len(features), bool)
        for part in self._rows.features.fixed:
            first, start = start, start + len(part.features)
            for band in part.panels:
                columns, first = np.arange(first, first + band.n_groups * LANES), first + band.n_groups * LANES
                unit = self._add_unit(columns[features[columns] != PADDING])[0]
                unit["row_starts"], unit["cells"] = address_of(band.starts), address_of(band.cells)
                unit["n_entries"], is_banded[columns] = len(band.cells), True
        return is_banded

    def _add_bundles(self, bundles: list[Bundle]) -> Array:
        rows, lanes = self._rows, self.lanes
        columns, numbers = np.concatenate(bundles), np.repeat(np.arange(len(bundles)), list(map(len, bundles)))
        weights = np.concatenate([np.cumprod([1, *self._bases[each[:0:-1]]])[::-1] for each in bundles])
        codes = aligned((len(bundles), rows.bins.n_rows + STAGGER), np.uint8)
        members = np.column_stack([columns, numbers, self._lowest[columns], weights])
        job = _Bundling(members=members, codes=codes, block_size=rows.block_size)
        rows.threads.run(Program(rows.each_block((_bundle_codes, rows.bins, job))))
        self._codes.append(codes)
        lanes.bundles[lanes.n_fixed, : len(bundles)] = [address_of(each) for each in codes]
        unit, own = self._add_unit(columns)
        unit["n_bundles"] = len(bundles)
        unit["least_bundled"] = UNBUNDLING_COST * (len(bundles) + 1) // max(len(columns) - len(bundles), 1)
        lanes.members[own] = np.rec.fromarrays([numbers, self._lowest[columns], self._bases[columns], weights])
        return columns
