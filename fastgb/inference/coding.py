"""From a table's columns to the planes that packed trees compare (see `planes.py`), following a `FeaturePlan`.

Prediction and SHAP run `code_tile` on each tile before they use it. `code_row` does the same for a single row.
Combinations and pairs are worked out on the way, so no derived column is ever held for the whole table.
"""

from typing import Annotated, Any

import numpy as np
from numba import float64, uint8

from fastgb.binning.coding import code_by_search, code_value, code_values
from fastgb.binning.strided import COLUMNS_READ_TOGETHER, Sources, read_column, read_columns, read_levels, sources_of
from fastgb.inference.feature_plan import LEVEL, NUMBER, RATIO, SUM, FeaturePlan
from fastgb.inference.planes import PREDICTION_TILE, TO_SIGNED
from fastgb.kernels.bins import MAX_CODES
from fastgb.kernels.combination_index import slot_of
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.spans import on_stack, skip
from fastgb.runtime.structs import Array, Bytes, Doubles, Ints, Longs, Struct, aligned
from fastgb.runtime.vectors import Vector, full, load, maximum, store, where
from fastgb.tables import Matrix, Sparse, Table

_COLUMN_BYTES = 2 * PREDICTION_TILE  # its two planes in a tile
_HELD_VALUES = COLUMNS_READ_TOGETHER * PREDICTION_TILE


class _SparseRows(Struct):
    starts: Longs  # [row]: its first entry; the next row's ends them
    features: Ints  # [entry]
    values: Doubles  # [entry]
    first_column: Ints  # [feature]: its first column of codes; the next feature's ends them


_NOT_SPARSE = _SparseRows(
    starts=np.empty(0, np.int64), features=np.empty(0, np.int32), values=np.empty(0), first_column=np.empty(0, np.int32)
)


class Coding(Struct):
    """A table on its way to planes, with room for one tile on each thread."""

    plan: FeaturePlan
    sources: Sources  # [input]
    sparse: _SparseRows  # empty unless the table is sparse
    n_rows: int
    levels: Annotated[Array, np.int32, 2]  # [thread][level list][row]
    planes: Annotated[Array, np.uint8, 2]  # [thread][plane][row]


def coding_of(plan: FeaturePlan, table: Table, n_threads: int) -> Coding:
    """Set up the coding of a table that is in memory."""
    if isinstance(table, Sparse):
        feature_of_column = plan.inputs[plan.columns["first"][: plan.n_numeric]]
        sparse = _SparseRows(
            starts=np.ascontiguousarray(table.matrix.indptr, np.int64),
            features=np.ascontiguousarray(table.matrix.indices, np.int32),
            values=np.ascontiguousarray(table.matrix.data, np.float64),
            first_column=feature_of_column.searchsorted(np.arange(table.n_columns + 1)).astype(np.int32),
        )
        # Only the inputs of pairs are made dense. The source of any other input is never read.
        pairs = plan.columns[plan.n_numeric :]
        paired = np.union1d(pairs["first"], pairs["second"])
        table = Matrix(table.matrix[:, plan.inputs[paired]].toarray() if len(paired) else np.empty((table.n_rows, 0)))
        columns = paired.searchsorted(np.arange(len(plan.inputs)))
    else:
        sparse = _NOT_SPARSE
        columns = plan.inputs
    n_lists = plan.n_categorical + len(plan.combinations)
    coding = Coding(
        plan=plan,
        sources=sources_of(table, columns),
        sparse=sparse,
        n_rows=table.n_rows,
        levels=np.empty((n_threads, n_lists * PREDICTION_TILE), np.int32),
        planes=aligned((n_threads, max(1, plan.n_planes) * PREDICTION_TILE), np.uint8),
    )
    vars(coding)["table"] = table  # keeps the sources alive
    return coding


@inline
def _list_levels(plan: FeaturePlan, sources: Sources, first: int, count: int, list_size: int, levels: Ints) -> None:
    """Write `levels[level list][row]` for `count` rows from `first` on. An unseen level is -1."""
    for index in range(plan.n_categorical):
        read_levels(sources[index], first, count, skip(levels, index * list_size))
    for index in range(len(plan.combinations)):
        combination = plan.combinations[index]
        keys = skip(plan.keys, combination.first_key)
        slots = skip(plan.slots, combination.first_slot)
        first_levels = skip(levels, combination.first * list_size)
        second_levels = skip(levels, combination.second * list_size)
        out = skip(levels, (plan.n_categorical + index) * list_size)
        for row in range(count):
            key = first_levels[row] << 32 | second_levels[row]
            out[row] = slots[slot_of(key, keys, slots, combination.n_slots)] - 1


@inline
def _pair_values(column: Any, first: Vector, second: Vector) -> Vector:
    """A pair's values from those of its inputs, with the bits that `Feature.column` gives in training."""
    second = second * column.factor
    if column.kind == RATIO:
        return first / where(second == 0, np.nan, second)
    return first + second if column.kind == SUM else first * second


@inline
def _code_sparse(plan: FeaturePlan, rows: _SparseRows, first: int, count: int, planes: Bytes) -> None:
    """Write the codes of the NUMBER columns to their first planes: that of zero, and over it those of the entries."""
    edges = plan.edges.exact
    for column in range(plan.n_numeric):
        code_of_zero = code_by_search(0.0, edges[column], 0, MAX_CODES)
        store(planes, column * _COLUMN_BYTES, full(code_of_zero, uint8, PREDICTION_TILE))
    for row in range(count):
        for entry in range(rows.starts[first + row], rows.starts[first + row + 1]):
            feature = rows.features[entry]
            for column in range(rows.first_column[feature], rows.first_column[feature + 1]):
                planes[column * _COLUMN_BYTES + row] = code_by_search(rows.values[entry], edges[column], 0, MAX_CODES)


@kernel
def code_tile(coding: Coding, tile: int, thread: int) -> None:
    """Write `planes[thread]` for a tile's rows. A column's codes go to its first plane, and are then made into both."""
    plan = coding.plan
    levels = coding.levels[thread]
    planes = coding.planes[thread]
    first = tile * PREDICTION_TILE
    count = min(PREDICTION_TILE, coding.n_rows - first)
    values = on_stack(float64, PREDICTION_TILE)
    second_values = on_stack(float64, PREDICTION_TILE)
    held = on_stack(float64, _HELD_VALUES)
    first_held = end_held = 0  # the inputs that it holds

    is_sparse = len(coding.sparse.starts) > 0
    if is_sparse:
        _code_sparse(plan, coding.sparse, first, count, planes)
    _list_levels(plan, coding.sources, first, count, PREDICTION_TILE, levels)
    for index in range(len(plan.columns)):
        column = plan.columns[index]
        out = skip(planes, index * _COLUMN_BYTES)
        if column.kind == LEVEL:
            level_list = skip(levels, column.level_list * PREDICTION_TILE)
            level_codes = skip(plan.level_codes, column.first_code)
            for row in range(count):
                out[row] = level_codes[level_list[row] + 1]
        elif column.kind != NUMBER:
            read_column(coding.sources[column.first], first, count, values)
            read_column(coding.sources[column.second], first, count, second_values)
            for row in range(0, count, 8):
                store(values, row, _pair_values(column, load(values, row, 8), load(second_values, row, 8)))
            code_values(values, count, plan.edges, index, out)
        elif not is_sparse:
            if column.first >= end_held:
                first_held = column.first
                end_held = first_held + read_columns(coding.sources, first_held, first, count, held)
            code_values(skip(held, (column.first - first_held) * PREDICTION_TILE), count, plan.edges, index, out)
        for row in range(0, count, 64):
            codes = load(out, row, 64)
            store(out, row, maximum(codes, 1) + TO_SIGNED)
            store(out, PREDICTION_TILE + row, codes + TO_SIGNED)


@inline
def code_row(coding: Coding, cells: Doubles, row: int) -> None:
    """Write `planes[0]`, a byte a plane, for one row. `cells[the user's column]` are that row's values."""
    plan = coding.plan
    levels = coding.levels[0]
    planes = coding.planes[0]
    _list_levels(plan, coding.sources, row, 1, 1, levels)
    for index in range(len(plan.columns)):
        column = plan.columns[index]
        if column.kind == LEVEL:
            code = plan.level_codes[column.first_code + levels[column.level_list] + 1]
        else:
            value = load(cells, plan.inputs[column.first], 1)
            if column.kind != NUMBER:
                value = _pair_values(column, value, load(cells, plan.inputs[column.second], 1))
            code = code_value(value[0], plan.edges, index)
        planes[2 * index] = max(code, 1) + TO_SIGNED
        planes[2 * index + 1] = code + TO_SIGNED
