"""A table's columns as bytes, in the layout that the kernels stream."""

from dataclasses import dataclass, replace
from typing import Annotated, Any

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
    is_one_hot: bool = False  # then a code is a level plus 1, and `features` holds the test for the first level

    def renumbered(self, features: list[int]) -> "Binned":
        """Feature k becomes `features[k]`."""
        return replace(self, features=np.append(features, PADDING)[self.features])

    def take(self, rows: Array) -> "Binned":
        taken = np.zeros((len(self.codes), LANES, padded(len(rows))), np.uint8)
        places = rows + (rows & -TILE) * (LANES - 1)
        for group, lane in np.ndindex(len(self.codes), LANES):
            self.codes[group].ravel()[lane * TILE :].take(places, out=taken[group, lane, : len(rows)], mode="clip")
        tiled = taken.reshape(len(taken), LANES, padded(len(rows)) // TILE, TILE).swapaxes(1, 2)
        return replace(self, codes=np.ascontiguousarray(tiled))

    def recode(self, table: Table, team: Team, sources: Array | None = None) -> "Binned":
        """Other rows under the same edges. `sources` are the table's columns, if they are not the features."""
        other = replace(self, codes=_empty_codes(len(self.features), table.n_rows), has_missing=self.has_missing.copy())
        columns = np.flatnonzero(self.features != PADDING)
        _fill(other, table, self.features[columns] if sources is None else sources, columns, self.edges, team)
        return other


def _pad_group(values: Any, filler: float) -> Array:
    values = np.asarray(values)
    return np.concatenate([values, np.full((-len(values) % LANES, *values.shape[1:]), filler, values.dtype)])


def one_hot_codes(levels: list[Array]) -> Array:
    codes = _empty_codes(len(levels) + LANES - 1, len(levels[0]))
    line = np.zeros(codes.shape[1] * TILE, np.uint8)
    for column, each in enumerate(levels):
        line[: len(each)] = each + 1
        codes[column >> 3, :, column & 7] = line.reshape(-1, TILE)
    return codes


def one_hot_bins(levels: list[Array], features: list[int], sizes: list[int]) -> Binned:
    n_codes = _pad_group(np.add(sizes, 1), 0)
    edges, has_missing = np.full((len(n_codes), MAX_CODES), 0.5), np.zeros(len(n_codes), np.uint8)
    return Binned(one_hot_codes(levels), _pad_group(features, PADDING), edges, n_codes, has_missing, True)


def join(parts: list[Binned]) -> Bins:
    """The parts side by side, uncopied. The caller keeps them alive."""
    return Bins(
        groups=np.array([address_of(group) for part in parts for group in part.codes], np.int64),
        group_size=parts[0].codes.shape[1] * LANES * TILE,
        n_codes=np.concatenate([part.n_codes for part in parts]),
        has_missing=np.concatenate([part.has_missing for part in parts]),
        is_one_hot=np.array([part.is_one_hot for part in parts for _ in part.codes], np.uint8),
    )


class _Filling(Struct):
    sources: Sources
    columns: Longs
    edges: Edges
    known: Grid
    n_rows: int
    codes: Annotated[Array, np.uint8, 3]
    has_missing: Bytes
    has_new: Annotated[Array, np.uint8, 2]  # [tile][column]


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
        job.has_new[tile][index] = any_new


def _empty_codes(n_columns: int, n_rows: int) -> Array:
    return aligned((n_columns // LANES, padded(n_rows) // TILE, LANES, TILE), np.uint8)


def _fill(binned: Binned, table: Table, sources: Array, columns: Array, known: Array, team: Team) -> Array:
    """Code some columns, and return which tiles of each held values that are not `known`."""
    n_groups, n_tiles = binned.codes.shape[:2]
    job = _Filling(
        sources=sources_of(table, sources),
        columns=columns,
        edges=edges_from(binned.edges),
        known=known,
        n_rows=table.n_rows,
        codes=binned.codes.reshape(n_groups, n_tiles, LANES * TILE),
        has_missing=binned.has_missing,
        has_new=np.empty((n_tiles, len(columns)), np.uint8),
    )
    team.run(Program(Stage(n_tiles, (_fill_tile, job))))
    return job.has_new


def bin_table(table: Table, features: Array, max_bins: int, team: Team, members: Array | None = None) -> Binned:
    """Bin the columns that `features` lists. Given `members`, edges suit those rows and the columns keep their order."""
    rows = sample_rows(table.n_rows) if members is None else members[sample_rows(len(members))]
    picked = rows if len(rows) < table.n_rows else slice(None)

    def cut(chunk: Array) -> tuple[Array, ...]:
        cuts = find_cuts(np.stack([table.column(j)[picked] for j in chunk.tolist()]), max_bins)
        return cuts.edges, cuts.tops, cuts.n_bins, cuts.n_distinct

    chunks = np.array_split(features, min(len(features), -(-len(features) * len(rows) // _VALUES_A_TASK)))
    edges, tops, n_bins, n_distinct = map(np.concatenate, zip(*team.map(cut, chunks), strict=True))
    order = np.argsort(-n_bins, kind="stable") if members is None else np.arange(len(n_bins))

    columns, n_codes = _pad_group(features[order], PADDING), _pad_group(n_bins[order] + 1, 0)
    codes = _empty_codes(len(columns), table.n_rows)
    binned = Binned(codes, columns, _pad_group(edges[order], np.inf), n_codes, np.zeros(len(columns), np.uint8))
    has_new = _fill(binned, table, features[order], np.arange(len(order)), tops[order], team)

    def cut_again(column: int) -> None:
        """The sample showed few values but missed some rare ones, which may well matter. Each value joins it once."""
        values = table.column(columns[column])
        suspects = (np.flatnonzero(has_new[:, column])[:, None] * TILE + np.arange(TILE)).ravel()
        distinct = np.unique(np.append(values[picked], values[suspects[suspects < len(values)]]))
        cuts = find_cuts(np.append(values[picked], distinct)[None], max_bins)
        binned.edges[column], n_codes[column] = cuts.edges[0], cuts.n_bins[0] + 1

    incomplete = np.flatnonzero(has_new.any(axis=0) & (n_distinct[order] <= max_bins))
    if len(incomplete) and members is None:
        team.map(cut_again, incomplete)
        _fill(binned, table, columns[incomplete], incomplete, binned.edges, team)
    return binned
