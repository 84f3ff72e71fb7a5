"""From a table's columns to the lanes of bytes that packed trees compare, by way of derived features."""

from typing import Annotated, Any

import numpy as np
from numba import float64, int32, uint8

from fastgb.binning.coding import (
    ADDRESS,
    ITEM_SIZE,
    STRIDE,
    Sources,
    code_of,
    code_value,
    code_values,
    read_column,
    sources_of,
)
from fastgb.inference.feature_plan import LEVEL, NUMBER, RATIO, SUM, FeaturePlan
from fastgb.inference.packing import PREDICTION_TILE
from fastgb.kernels.bins import MAX_CODES
from fastgb.kernels.combination_index import slot_of
from fastgb.runtime.compiler import inline, kernel
from fastgb.runtime.spans import on_stack, skip, span_at
from fastgb.runtime.structs import Array, Bytes, Doubles, Ints, Longs, Struct, aligned
from fastgb.runtime.vectors import Vector, full, load, maximum, store, where
from fastgb.tables import Matrix, Sparse, Table

TO_SIGNED = 127  # makes code 1 the lowest signed byte, and the missing code 0 the highest


class SparseRows(Struct):
    starts: Longs
    features: Ints
    values: Doubles
    first_column: Ints  # [feature]: its first column of codes; the next feature's ends them


_DENSE = SparseRows(
    starts=np.empty(0, np.int64), features=np.empty(0, np.int32), values=np.empty(0), first_column=np.empty(0, np.int32)
)


class Coding(Struct):
    """A table on its way to codes, a tile or a row at a time."""

    plan: FeaturePlan
    sources: Sources  # [input]
    sparse: SparseRows  # or empty
    n_rows: int
    levels: Annotated[Array, np.int32, 2]  # [thread][list][row]
    lanes: Annotated[Array, np.uint8, 2]  # [thread][lane][row]


def coding_of(plan: FeaturePlan, table: Table, n_threads: int) -> Coding:
    n_rows, sparse, inputs = table.n_rows, _DENSE, plan.inputs
    if isinstance(table, Sparse):
        numeric, pairs = np.split(plan.columns, [plan.n_numeric])
        sparse = SparseRows(
            starts=np.ascontiguousarray(table.matrix.indptr, np.int64),
            features=np.ascontiguousarray(table.matrix.indices, np.int32),
            values=np.ascontiguousarray(table.matrix.data, np.float64),
            first_column=inputs[numeric["first"]].searchsorted(np.arange(table.n_columns + 1)).astype(np.int32),
        )
        parts = np.union1d(pairs["first"], pairs["second"])  # only these are made dense, and read from their sources
        table = Matrix(table.matrix[:, inputs[parts]].toarray() if len(parts) else np.empty((n_rows, 0)))
        inputs = parts.searchsorted(np.arange(len(inputs)))
    coding = Coding(
        plan=plan,
        sources=sources_of(table, inputs),
        sparse=sparse,
        n_rows=n_rows,
        levels=np.empty((n_threads, (plan.n_categorical + len(plan.joins)) * PREDICTION_TILE), np.int32),
        lanes=aligned((n_threads, 2 * max(1, len(plan.columns)) * PREDICTION_TILE), np.uint8),
    )
    vars(coding)["table"] = table  # keeps the sources alive
    return coding


@inline
def _list_levels(plan: FeaturePlan, sources: Sources, first: int, count: int, room: int, levels: Ints) -> None:
    """Each list has `room` places."""
    for index in range(plan.n_categorical):
        source = sources[index]
        for row in range(count):
            address = source[ADDRESS] + (first + row) * source[STRIDE]
            if source[ITEM_SIZE] == 8:
                levels[index * room + row] = span_at(address, float64, 1)[0]
            else:
                levels[index * room + row] = span_at(address, int32, 1)[0]
    for index in range(len(plan.joins)):
        join, out = plan.joins[index], skip(levels, (plan.n_categorical + index) * room)
        keys, slots = skip(plan.keys, join.first_key), skip(plan.slots, join.first_slot)
        high, low = skip(levels, join.first * room), skip(levels, join.second * room)
        for row in range(count):
            out[row] = slots[slot_of(high[row] << 32 | low[row], keys, slots, join.n_slots)] - 1


@inline
def _paired(column: Any, first: Vector, second: Vector) -> Vector:
    """As `Feature.column` has it."""
    second = second * column.factor
    if column.kind == RATIO:
        return first / where(second == 0, np.nan, second)
    return first + second if column.kind == SUM else first * second


@inline
def _code_sparse(plan: FeaturePlan, rows: SparseRows, first: int, count: int, lanes: Bytes) -> None:
    edges = plan.edges.exact
    for column in range(plan.n_numeric):
        store(
            lanes, 2 * column * PREDICTION_TILE, full(code_of(0.0, edges[column], 0, MAX_CODES), uint8, PREDICTION_TILE)
        )
    for row in range(count):
        for entry in range(rows.starts[first + row], rows.starts[first + row + 1]):
            feature = rows.features[entry]
            for column in range(rows.first_column[feature], rows.first_column[feature + 1]):
                lanes[2 * column * PREDICTION_TILE + row] = code_of(rows.values[entry], edges[column], 0, MAX_CODES)


@kernel
def code_tile(coding: Coding, tile: int, thread: int) -> None:
    """A column's codes go to its first lane, and are then turned into both."""
    plan, sources, levels, lanes = coding.plan, coding.sources, coding.levels[thread], coding.lanes[thread]
    first, count, is_sparse = (
        tile * PREDICTION_TILE,
        min(PREDICTION_TILE, coding.n_rows - tile * PREDICTION_TILE),
        len(coding.sparse.starts) > 0,
    )
    values, others = on_stack(float64, PREDICTION_TILE), on_stack(float64, PREDICTION_TILE)
    if is_sparse:
        _code_sparse(plan, coding.sparse, first, count, lanes)
    _list_levels(plan, sources, first, count, PREDICTION_TILE, levels)
    for index in range(len(plan.columns)):
        column, out = plan.columns[index], skip(lanes, 2 * index * PREDICTION_TILE)
        if column.kind == LEVEL:
            own, codes = skip(levels, column.first * PREDICTION_TILE), skip(plan.level_codes, column.second)
            for row in range(count):
                out[row] = codes[own[row] + 1]
        elif column.kind != NUMBER or not is_sparse:
            read_column(sources[column.first], first, count, values)
            if column.kind != NUMBER:
                read_column(sources[column.second], first, count, others)
                for row in range(0, count, 8):
                    store(values, row, _paired(column, load(values, row, 8), load(others, row, 8)))
            code_values(values, count, plan.edges, index, out)
        for row in range(0, count, 64):
            both = load(out, row, 64)
            store(out, row, maximum(both, 1) + TO_SIGNED)
            store(out, PREDICTION_TILE + row, both + TO_SIGNED)


@inline
def code_row(coding: Coding, cells: Doubles, row: int) -> None:
    """One row, whose values are `cells`, to a byte a lane."""
    plan, sources, levels, lanes = coding.plan, coding.sources, coding.levels[0], coding.lanes[0]
    _list_levels(plan, sources, row, 1, 1, levels)
    for index in range(len(plan.columns)):
        column = plan.columns[index]
        if column.kind == LEVEL:
            code = plan.level_codes[column.second + levels[column.first] + 1]
        else:
            value = load(cells, plan.inputs[column.first], 1)
            if column.kind != NUMBER:
                value = _paired(column, value, load(cells, plan.inputs[column.second], 1))
            code = code_value(value[0], plan.edges, index)
        lanes[2 * index], lanes[2 * index + 1] = code + (code == 0) + TO_SIGNED, code + TO_SIGNED
