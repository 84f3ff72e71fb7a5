"""Code the rows of a table under given edges, a byte a cell. `dense.py` chooses the edges, and uses the codes.

A task reads one tile of some columns (`strided.py`) and codes it (`coding.py`). On the way it notes which columns
have missing values, and in *watched* columns it marks the cells whose values the sample did not show.
"""

from typing import Annotated

import numpy as np
from numba import float64, uint8

from fastgb.binning.binned import Binned, empty_codes, new_part, ragged_edges
from fastgb.binning.coding import Edges, code_values, edges_from
from fastgb.binning.memory import Folder
from fastgb.binning.strided import COLUMNS_READ_TOGETHER, Sources, read_columns, sources_of
from fastgb.kernels.bins import BINNING_TILE, LANES, MAX_CODES
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.integers import ceil_div, round_up
from fastgb.runtime.program import Program, Stage
from fastgb.runtime.spans import copy, on_stack, skip
from fastgb.runtime.structs import Array, Bytes, Doubles, Longs, Struct
from fastgb.runtime.thread_pool import ThreadPool
from fastgb.runtime.vectors import load, to_bits, with_lane
from fastgb.tables import Columns, Sparse, Table

COLUMNS_A_TASK = 64  # fewer would share a short, wide table out better, and make more tasks
_WORD_BITS = 64
_HELD_VALUES = COLUMNS_READ_TOGETHER * BINNING_TILE


class _Filling(Struct):
    # A batch's cells, and where they belong among all columns and rows
    sources: Sources
    first_column: int
    first_row: int
    n_rows: int
    # As in `Filler`
    edges: Edges
    is_watched: Bytes
    value_of_code: Annotated[Array, np.float64, 2]
    codes: Annotated[Array, np.uint8, 2]
    has_missing: Bytes
    is_rare: Annotated[Array, np.int64, 3]  # [source][tile of the batch][word]: a bit for each of the batch's rows


@inline
def _mark_rare(values: Doubles, codes: Bytes, count: int, value_of_code: Doubles, words: Longs) -> None:
    """Set a bit of `words` for each value that is neither missing nor the one that its code stands for."""
    for first in range(0, count, _WORD_BITS):
        word = 0
        for row in range(first, first + _WORD_BITS, 4):
            found = load(values, row, 4)
            expected = found
            for lane in range(4):
                expected = with_lane(expected, lane, value_of_code[codes[row + lane]])
            word |= (to_bits(found == found) ^ to_bits(found == expected)) << (row - first)
        last_bit = min(count - first, _WORD_BITS) - 1
        word &= ~(-2 << last_bit)  # drop the bits after it
        if word:  # pages that are never written cost nothing
            words[first // _WORD_BITS] = word


@kernel
def _fill_tile(filling: _Filling, task: int) -> int:
    """Write `codes`, `has_missing` and `is_rare` for some sources in one tile. Return the number of cells.

    Tiles are those of the whole table, so a batch may have only the end of its first one.
    """
    tasks_a_tile = ceil_div(len(filling.sources), COLUMNS_A_TASK)
    first_source = task % tasks_a_tile * COLUMNS_A_TASK
    end_source = min(first_source + COLUMNS_A_TASK, len(filling.sources))
    tile_of_batch = task // tasks_a_tile
    tile = filling.first_row // BINNING_TILE + tile_of_batch
    first = max(tile * BINNING_TILE, filling.first_row)
    count = min((tile + 1) * BINNING_TILE, filling.first_row + filling.n_rows) - first

    held = on_stack(float64, _HELD_VALUES)
    first_held = end_held = 0
    codes = on_stack(uint8, BINNING_TILE)
    for source in range(first_source, end_source):
        column = filling.first_column + source
        if source >= end_held:
            first_held = source
            end_held = source + read_columns(filling.sources, source, first - filling.first_row, count, held)
        values = skip(held, (source - first_held) * BINNING_TILE)
        code_values(values, count, filling.edges, column, codes)
        copy(codes, skip(filling.codes[column], first), count)
        missing_bits = 0
        for row in range(0, count, _WORD_BITS):
            n_past_end = max(0, row + _WORD_BITS - count)
            missing_bits |= to_bits(load(codes, row, _WORD_BITS) == 0) << n_past_end
        if missing_bits and not filling.has_missing[column]:  # looking first keeps the cache line shared
            filling.has_missing[column] = 1
        if filling.is_watched[column]:
            _mark_rare(values, codes, count, filling.value_of_code[column], filling.is_rare[source][tile_of_batch])
    return count * (end_source - first_source)


def _marked_rows(words: Array, first_row: int) -> Array:
    """The rows, within a batch that starts at `first_row`, whose bits are set in one source's `is_rare`."""
    marked = np.flatnonzero(words)
    if not len(marked):
        return marked
    bits = np.flatnonzero(np.unpackbits(words[marked].view(np.uint8), bitorder="little"))
    rows = marked[bits // _WORD_BITS] * _WORD_BITS + bits % _WORD_BITS
    rows[rows >= BINNING_TILE] -= first_row % BINNING_TILE  # the batch's first tile is so many rows short
    return rows


class Filler:
    """The codes of `n_rows` rows, filled a batch at a time and in any order.

    Column k is read from the table's column `table_columns[k]`, and coded under `edges[k]`, padded with infinity.
    """

    def __init__(self, table_columns: Array, edges: Array, n_rows: int, folder: Folder) -> None:
        n_columns = len(table_columns)
        self._table_columns = table_columns
        self._is_watched = np.zeros(n_columns, bool)
        self._value_of_code = np.empty((0, MAX_CODES))  # [column][code], if any column is watched
        self.edges = edges_from(edges)
        self.codes = empty_codes(n_columns, n_rows, folder)
        self.has_missing = np.zeros(round_up(n_columns, LANES), np.uint8)
        self.rare_cells: dict[int, list[tuple[Array, Array]]] = {}  # by column: their rows and values in each batch

    def watch(self, is_watched: Array, distinct: Array) -> None:
        """Collect `rare_cells` where `is_watched[column]`. There, each of `distinct[column]` has a code to itself."""
        self._is_watched = is_watched
        self._value_of_code = np.roll(distinct, 1, axis=1)
        self._value_of_code[:, 0] = np.nan

    def fill(self, batch: Table, first_row: int, threads: ThreadPool) -> None:
        """Code a table that is in memory, as the rows from `first_row` on."""
        if not isinstance(batch, Sparse):
            self._fill(batch, self._table_columns, 0, first_row, threads)
            return
        for first in range(0, len(self._table_columns), LANES):  # only a few columns are dense at a time
            dense = Columns(batch.columns(self._table_columns[first : first + LANES]))
            self._fill(dense, np.arange(dense.n_columns), first, first_row, threads)

    def part(self, edges: Array, n_bins: Array) -> Binned:
        """The codes as a part, given their final `edges[column][edge]` and `n_bins[column]`."""
        edges = ragged_edges(edges, n_bins)
        return new_part(self._table_columns, n_bins, edges, has_missing=self.has_missing, codes=self.codes)

    def _fill(self, batch: Table, columns: Array, first_column: int, first_row: int, threads: ThreadPool) -> None:
        """Code the batch's `columns`, as the columns from `first_column` on."""
        n_tiles = ceil_div(first_row % BINNING_TILE + batch.n_rows, BINNING_TILE)
        n_watched_tiles = n_tiles if self._is_watched.any() else 0
        filling = _Filling(
            sources=sources_of(batch, columns),
            first_column=first_column,
            first_row=first_row,
            n_rows=batch.n_rows,
            edges=self.edges,
            is_watched=self._is_watched.view(np.uint8),
            value_of_code=self._value_of_code,
            codes=self.codes,
            has_missing=self.has_missing,
            is_rare=np.zeros((len(columns), n_watched_tiles, BINNING_TILE // _WORD_BITS), np.int64),
        )
        n_tasks = n_tiles * ceil_div(len(columns), COLUMNS_A_TASK)
        threads.run(Program(Stage(n_tasks, (_fill_tile, filling))))

        for source in np.flatnonzero(self._is_watched[first_column : first_column + len(columns)]).tolist():
            rows = _marked_rows(filling.is_rare[source].ravel(), first_row)
            if len(rows):
                cells = rows + first_row, batch.column(columns[source])[rows]
                self.rare_cells.setdefault(first_column + source, []).append(cells)
