"""A table's columns as bytes, in the layout that the kernels stream."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from fastgb.features.coding import Edges, Sources, code_rows, edges_from, sources_of
from fastgb.features.edges import Grid, find_cuts, sample_rows
from fastgb.kernels.layout import LANES, MAX_CODES, TILE, Bins, padded
from fastgb.runtime.compiler import kernel
from fastgb.runtime.program import Program, Stage
from fastgb.runtime.spans import skip
from fastgb.runtime.structs import Array, Bytes, Longs, Struct, address_of, aligned
from fastgb.runtime.team import Team
from fastgb.tables import Table

PADDING = -1
_VALUES_A_TASK = 2**17


@dataclass(frozen=True)
class Binned:
    """Columns are ordered by their number of bins, so that groups of few-valued ones are quick to scan."""

    codes: Array  # [group][tile][lane][row]
    features: Array  # [column] -> the feature that it holds, or PADDING
    edges: Array  # [column][edge]
    n_codes: Array
    has_missing: Array

    def take(self, rows: Array) -> "Binned":
        taken = np.zeros((len(self.codes), LANES, padded(len(rows))), np.uint8)
        places = rows + (rows & -TILE) * (LANES - 1)
        for group, lane in np.ndindex(len(self.codes), LANES):
            self.codes[group].ravel()[lane * TILE :].take(places, out=taken[group, lane, : len(rows)], mode="clip")
        tiled = taken.reshape(len(taken), LANES, padded(len(rows)) // TILE, TILE).swapaxes(1, 2)
        return replace(self, codes=np.ascontiguousarray(tiled))

    def recode(self, table: Table, team: Team) -> "Binned":
        """Other rows under the same edges."""
        other = replace(self, codes=_empty_codes(len(self.features), table.n_rows), has_missing=self.has_missing.copy())
        _fill(other, table, np.flatnonzero(self.features != PADDING), self.edges, team)
        return other


def join(parts: list[Binned]) -> Bins:
    """The parts side by side, uncopied. The caller keeps them alive."""
    return Bins(
        groups=np.array([address_of(group) for part in parts for group in part.codes], np.int64),
        group_size=parts[0].codes.shape[1] * LANES * TILE,
        n_codes=np.concatenate([part.n_codes for part in parts]),
        has_missing=np.concatenate([part.has_missing for part in parts]),
    )


class _Filling(Struct):
    sources: Sources
    columns: Longs
    edges: Edges
    known: Grid
    n_rows: int
    codes: Annotated[Array, np.uint8, 3]
    has_missing: Bytes
    has_new: Bytes


@kernel
def _fill_tile(job: _Filling, tile: int) -> None:
    count = min(TILE, job.n_rows - tile * TILE)
    for index in range(len(job.columns)):
        column = job.columns[index]
        out = skip(job.codes[column >> 3][tile], (column & 7) * TILE)
        any_missing, any_new = code_rows(
            job.sources[index], job.edges, column, tile * TILE, count, job.known[column], out
        )
        if any_missing and not job.has_missing[column]:  # looking first keeps the line shared
            job.has_missing[column] = 1
        if any_new and not job.has_new[column]:
            job.has_new[column] = 1


def _empty_codes(n_columns: int, n_rows: int) -> Array:
    return aligned((n_columns // LANES, padded(n_rows) // TILE, LANES, TILE), np.uint8)


def _fill(binned: Binned, table: Table, columns: Array, known: Array, team: Team) -> Array:
    """Code some columns, and return which held values that are not `known`."""
    n_groups, n_tiles = binned.codes.shape[:2]
    job = _Filling(
        sources=sources_of(table, binned.features[columns]),
        columns=columns,
        edges=edges_from(binned.edges),
        known=known,
        n_rows=table.n_rows,
        codes=binned.codes.reshape(n_groups, n_tiles, LANES * TILE),
        has_missing=binned.has_missing,
        has_new=np.zeros_like(binned.has_missing),
    )
    team.run(Program(Stage(n_tiles, (_fill_tile, job))))
    return job.has_new != 0


def bin_table(table: Table, features: Array, max_bins: int, team: Team) -> Binned:
    """Bin the columns of `table` that `features` lists."""
    rows = sample_rows(table.n_rows)
    picked = rows if len(rows) < table.n_rows else slice(None)

    def cut(chunk: Array) -> tuple[Array, ...]:
        cuts = find_cuts(np.stack([table.column(j)[picked] for j in chunk.tolist()]), max_bins)
        return cuts.edges, cuts.tops, cuts.n_bins, cuts.n_distinct

    chunks = np.array_split(features, min(len(features), -(-len(features) * len(rows) // _VALUES_A_TASK)))
    edges, tops, n_bins, n_distinct = map(np.concatenate, zip(*team.map(cut, chunks), strict=True))
    order = np.argsort(-n_bins, kind="stable")

    def arranged(values: Array, filler: float) -> Array:
        return np.concatenate([values[order], np.full((-len(order) % LANES, *values.shape[1:]), filler, values.dtype)])

    columns, n_codes = arranged(features, PADDING), arranged(n_bins + 1, 0)
    codes = _empty_codes(len(columns), table.n_rows)
    binned = Binned(codes, columns, arranged(edges, np.inf), n_codes, np.zeros(len(columns), np.uint8))
    has_new = _fill(binned, table, np.arange(len(order)), arranged(tops, np.inf), team)

    def cut_again(column: int) -> None:
        """The sample showed few values but missed some rare ones, which may well matter."""
        values = table.column(columns[column])
        known = np.append(np.nan, tops[order[column]])[codes[column >> 3, :, column & 7].ravel()[: len(values)]]
        missed = np.unique(values[known != values])
        cuts = find_cuts(np.concatenate([values[picked], missed])[None], max_bins)
        binned.edges[column], n_codes[column] = cuts.edges[0], cuts.n_bins[0] + 1

    incomplete = np.flatnonzero(has_new & (arranged(n_distinct, MAX_CODES) <= max_bins))
    if len(incomplete):
        team.map(cut_again, incomplete)
        _fill(binned, table, incomplete, binned.edges, team)
    return binned
