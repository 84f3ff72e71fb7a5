"""Bin columns a byte a cell."""

from dataclasses import replace
from typing import Annotated, NamedTuple

import numpy as np
from numba import float64

from fastgb.features.binned import PADDING, Binned, empty_codes, pad_group, ragged, square
from fastgb.features.coding import Edges, Sources, code_values, edges_from, read_column, sources_of
from fastgb.features.edges import VALUES_A_TASK, Grid, bins_for_rare_values, find_cuts, sample_rows
from fastgb.kernels.layout import LANES, TILE
from fastgb.runtime.compiler import kernel
from fastgb.runtime.program import Program, Stage
from fastgb.runtime.spans import on_stack, skip
from fastgb.runtime.structs import Array, Bytes, Longs, Struct
from fastgb.runtime.team import Team
from fastgb.runtime.vectors import load, to_bits
from fastgb.tables import Columns, Sparse, Table


class _Filling(Struct):
    sources: Sources
    columns: Longs
    edges: Edges
    known: Grid
    n_rows: int
    codes: Annotated[Array, np.uint8, 3]
    has_missing: Bytes
    has_new: Annotated[Array, np.uint8, 2]  # [tile][index into `columns`]


@kernel
def _fill_tile(job: _Filling, tile: int) -> None:
    first, count = tile * TILE, min(TILE, job.n_rows - tile * TILE)
    values = on_stack(float64, TILE)
    for index in range(len(job.columns)):
        column = job.columns[index]
        out = skip(job.codes[column >> 3][tile], (column & 7) * TILE)
        read_column(job.sources[index], first, count, values)
        code_values(values, count, job.edges, index, out)
        known, any_missing, any_new = job.known[index], False, False
        for row in range(0, count, 64):
            any_missing |= to_bits(load(out, row, 64) == 0) << max(0, row + 64 - count) != 0
        for row in range(count):
            if out[row] and known[out[row] - 1] != values[row]:
                any_new = True
                break
        if any_missing and not job.has_missing[column]:  # looking first keeps the line shared
            job.has_missing[column] = 1
        job.has_new[tile][index] = any_new


def _fill(
    binned: Binned, columns: Array, table: Table, sources: Array, edges: Array, known: Array, team: Team
) -> Array:
    """Code `columns` from the table's `sources`. Return which tiles of each held values that are not `known`."""
    if isinstance(table, Sparse):
        found = []
        for first in range(0, len(columns), LANES):
            some = slice(first, first + LANES)
            dense = Columns([table.column(j) for j in sources[some]])
            found.append(
                _fill(binned, columns[some], dense, np.arange(dense.n_columns), edges[some], known[some], team)
            )
        return np.hstack(found)
    assert binned.codes is not None
    n_groups, n_tiles = binned.codes.shape[:2]
    job = _Filling(
        sources=sources_of(table, sources),
        columns=columns,
        edges=edges_from(edges),
        known=known,
        n_rows=table.n_rows,
        codes=binned.codes.reshape(n_groups, n_tiles, LANES * TILE),
        has_missing=binned.has_missing,
        has_new=np.empty((n_tiles, len(columns)), np.uint8),
    )
    team.run(Program(Stage(n_tiles, (_fill_tile, job))))
    return job.has_new


def recode(binned: Binned, table: Table, team: Team, sources: Array | None = None) -> Binned:
    """Other rows under the same edges. `sources` are the table's columns, if they are not the features."""
    columns, codes = np.flatnonzero(binned.features != PADDING), empty_codes(len(binned.features), table.n_rows)
    other = replace(binned, codes=codes, entries=None, bands=(), has_missing=binned.has_missing.copy())
    edges = square(binned.edges, binned.n_bins[columns])
    _fill(other, columns, table, binned.features[columns] if sources is None else sources, edges, edges, team)
    return other


class Sampled(NamedTuple):
    """What a sample of rows says of each column."""

    features: Array
    edges: Array
    tops: Array
    n_bins: Array
    n_distinct: Array
    commonest: Array  # the share of the commonest value

    def take(self, columns: Array) -> "Sampled":
        return Sampled(*(each[columns] for each in self))


def _sampled_rows(table: Table) -> Array | slice:
    rows = sample_rows(table.n_rows)
    return rows if len(rows) < table.n_rows else slice(None)


def sample_columns(table: Table, features: Array, max_bins: int | Array, team: Team) -> Sampled:
    rows, most_bins = _sampled_rows(table), np.broadcast_to(max_bins, table.n_columns)

    def cut(chunk: Array) -> tuple[Array, ...]:
        cuts = find_cuts(np.stack([table.column(j)[rows] for j in chunk.tolist()]), most_bins[chunk])
        return cuts.edges, cuts.tops, cuts.n_bins, cuts.n_distinct, cuts.commonest

    n_values = len(features) * (table.n_rows if isinstance(rows, slice) else len(rows))
    chunks = np.array_split(features, min(len(features), -(-n_values // VALUES_A_TASK)))
    return Sampled(features, *map(np.concatenate, zip(*team.map(cut, chunks), strict=True)))


def bin_columns(table: Table, sampled: Sampled, max_bins: int, team: Team) -> Binned:
    """A column that showed at most `max_bins` values in the sample is cut again if it has others."""
    features, edges, tops, n_bins, n_distinct, _ = sampled
    binned = Binned(
        features=pad_group(features, PADDING),
        n_codes=n_bins,
        edges=edges,
        has_missing=pad_group(np.zeros(len(features), np.uint8), 0),
        codes=empty_codes(len(features), table.n_rows),
    )
    has_new = _fill(binned, np.arange(len(features)), table, features, edges, tops, team)
    incomplete = np.flatnonzero(has_new.any(axis=0) & (n_distinct <= max_bins) & (max_bins > 0))
    if len(incomplete):
        rows, most_bins = _sampled_rows(table), bins_for_rare_values(n_distinct, max_bins, table.n_columns)

        def cut_again(column: int) -> None:
            """Rare values may well matter. Each value of the column joins the sample once."""
            values = table.column(features[column])
            suspects = (np.flatnonzero(has_new[:, column])[:, None] * TILE + np.arange(TILE)).ravel()
            distinct = np.unique(np.append(values[rows], values[suspects[suspects < len(values)]]))
            cuts = find_cuts(np.append(values[rows], distinct)[None], most_bins[column])
            edges[column], n_bins[column] = cuts.edges[0], cuts.n_bins[0]

        team.map(cut_again, incomplete)
        _fill(binned, incomplete, table, features[incomplete], edges[incomplete], edges[incomplete], team)
    return replace(binned, n_codes=pad_group(n_bins + 1, 0), edges=ragged(edges, n_bins))


def bin_arrays(arrays: list[Array], samples: list[Array], max_bins: int | Array, team: Team) -> Binned:
    """Derived columns, in their order, at the edges of `samples`."""
    sampled = sample_columns(Columns(samples), np.arange(len(arrays)), max_bins, team)
    return bin_columns(Columns(arrays), sampled, 0, team)
