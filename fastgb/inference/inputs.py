"""From a table's columns to the lanes of bytes that packed trees compare, by way of derived features."""

from typing import Annotated, Any

import numpy as np
from numba import float64, int32, int64, uint8

from fastgb.features.coding import (
    ADDRESS,
    ITEM_SIZE,
    STRIDE,
    Edges,
    Sources,
    code_of,
    code_value,
    code_values,
    edges_from,
    read_column,
    sources_of,
)
from fastgb.features.derived import Derived
from fastgb.features.pairs import slot_of
from fastgb.inference.packing import TILE
from fastgb.kernels.layout import MAX_CODES
from fastgb.runtime.compiler import inline
from fastgb.runtime.spans import on_stack, skip, span_at
from fastgb.runtime.structs import Array, Bytes, Doubles, Ints, Longs, Struct, address_of
from fastgb.runtime.vectors import Vector, full, load, maximum, store, where
from fastgb.tables import Columns, Sparse

PAIR_KINDS = ("sum", "product", "ratio")
SUM, PRODUCT, RATIO, NUMBER, LEVEL = range(5)
# `first` and `second` are inputs. Of a LEVEL, they are its list of levels and where its codes start.
COLUMN = np.dtype([("kind", np.int64), ("first", np.int64), ("second", np.int64), ("factor", np.float64)])
JOIN = np.dtype([(name, np.int64) for name in ("first", "second", "keys", "n_keys", "slots", "n_slots")])


class Recipe(Struct):
    """How each column of codes is made. The lists of levels are those of the first inputs, then those of the joins."""

    inputs: Longs  # the user's columns that are read, the categorical ones first
    n_categorical: int
    n_numeric: int  # the first columns of codes are the user's own
    joins: Annotated[Array, JOIN]
    columns: Annotated[Array, COLUMN]
    edges: Edges
    level_codes: Bytes  # each LEVEL's code for an unseen level, then for each level


def recipe_for(derived: Derived, features: Array, edges: Array) -> Recipe:
    """The caller keeps `derived` alive, since the joins point into it."""
    n_columns, numeric = derived.n_columns, features[features < derived.n_columns]
    own = [derived.features[each - n_columns] for each in features[len(numeric) :].tolist()]
    pairs = [(each.source, each.detail) for each in own if each.kind in PAIR_KINDS]
    sources = {each.source for each in own if each.kind not in PAIR_KINDS}
    sources.update(*((each.first, each.second) for each in derived.combinations))
    categorical = sorted(source for source in sources if source < n_columns)
    numbers = np.union1d(numeric, np.array(pairs, np.int64))
    combined = range(n_columns, n_columns + len(derived.combinations))
    lists = {source: place for place, source in enumerate([*categorical, *combined])}

    columns, level_codes, n_codes = np.zeros(len(features), COLUMN), [np.empty(0, np.uint8)], 0
    columns["kind"], columns["first"][: len(numeric)] = NUMBER, len(categorical) + np.searchsorted(numbers, numeric)
    for column, each in enumerate(own, len(numeric)):
        if each.kind in PAIR_KINDS:
            parts = len(categorical) + np.searchsorted(numbers, (each.source, each.detail))
            columns[column] = PAIR_KINDS.index(each.kind), *parts, each.values[0]
        else:
            columns[column], values = (LEVEL, lists[each.source], n_codes, 0), np.roll(each.values, 1)
            level_codes.append(np.where(np.isnan(values), 0, edges[column].searchsorted(values) + 1).astype(np.uint8))
            n_codes += len(values)
    joins = [
        (lists[each.first], lists[each.second], *_place(each.keys), *_place(each.index.slots))
        for each in derived.combinations
    ]
    return Recipe(
        inputs=np.concatenate([np.array(categorical, np.int64), numbers]),
        n_categorical=len(categorical),
        n_numeric=len(numeric),
        joins=np.array(joins, JOIN),
        columns=columns,
        edges=edges_from(edges),
        level_codes=np.concatenate(level_codes),
    )


def _place(array: Array) -> tuple[int, int]:
    return address_of(array), len(array)


@inline
def _list_levels(recipe: Recipe, sources: Sources, first: int, count: int, room: int, levels: Ints) -> None:
    """Each list has `room` places."""
    for index in range(recipe.n_categorical):
        source = sources[index]
        for row in range(count):
            address = source[ADDRESS] + (first + row) * source[STRIDE]
            if source[ITEM_SIZE] == 8:
                levels[index * room + row] = span_at(address, float64, 1)[0]
            else:
                levels[index * room + row] = span_at(address, int32, 1)[0]
    for index in range(len(recipe.joins)):
        join, out = recipe.joins[index], skip(levels, (recipe.n_categorical + index) * room)
        keys, slots = span_at(join.keys, int64, join.n_keys), span_at(join.slots, int32, join.n_slots)
        high, low = skip(levels, join.first * room), skip(levels, join.second * room)
        for row in range(count):
            out[row] = slots[slot_of(high[row] << 32 | low[row], keys, slots)] - 1


@inline
def _paired(column: Any, first: Vector, second: Vector) -> Vector:
    """As `Feature.column` has it."""
    second = second * column.factor
    if column.kind == RATIO:
        return first / where(second == 0, np.nan, second)
    return first + second if column.kind == SUM else first * second


@inline
def _as_lanes(codes: Vector) -> tuple[Vector, Vector]:
    """Shifted by 128, since AVX2 compares only signed bytes."""
    return maximum(codes, 1) + 127, codes + 127


@inline
def code_tile(
    recipe: Recipe, sources: Sources, first: int, count: int, n_coded: int, levels: Ints, lanes: Bytes
) -> None:
    """Fill `lanes` as [lane][row]. The first `n_coded` columns have their codes in their first lane already."""
    values, others = on_stack(float64, TILE), on_stack(float64, TILE)
    _list_levels(recipe, sources, first, count, TILE, levels)
    for index in range(len(recipe.columns)):
        column, out = recipe.columns[index], skip(lanes, 2 * index * TILE)
        if column.kind == LEVEL:
            own, codes = skip(levels, column.first * TILE), skip(recipe.level_codes, column.second)
            for row in range(count):
                out[row] = codes[own[row] + 1]
        elif index >= n_coded:
            read_column(sources[column.first], first, count, values)
            if column.kind != NUMBER:
                read_column(sources[column.second], first, count, others)
                for row in range(0, count, 8):
                    store(values, row, _paired(column, load(values, row, 8), load(others, row, 8)))
            code_values(values, count, recipe.edges, index, out)
        low, high = _as_lanes(load(out, 0, TILE))
        store(out, 0, low)
        store(out, TILE, high)


@inline
def code_row(recipe: Recipe, sources: Sources, row: int, levels: Ints, lanes: Bytes) -> None:
    """One row of float64 columns, to a byte a lane."""
    _list_levels(recipe, sources, row, 1, 1, levels)
    for index in range(len(recipe.columns)):
        column = recipe.columns[index]
        if column.kind == LEVEL:
            code = recipe.level_codes[column.second + levels[column.first] + 1]
        else:
            value = _cell(sources[column.first], row)
            if column.kind != NUMBER:
                value = _paired(column, value, _cell(sources[column.second], row))
            code = code_value(value[0], recipe.edges, index)
        low, high = _as_lanes(full(code, uint8, 1))
        lanes[2 * index], lanes[2 * index + 1] = low[0], high[0]


@inline
def _cell(source: Longs, row: int) -> Vector:
    return load(span_at(source[ADDRESS] + row * source[STRIDE], float64, 1), 0, 1)


class SparseRows(Struct):
    starts: Longs
    features: Ints
    values: Doubles
    first_column: Ints  # [feature]: its first column of codes; the next feature's ends them


def split_sparse(recipe: Recipe, table: Sparse) -> tuple[SparseRows, Sources, list[Array]]:
    """Its rows, and the sources of the columns that pairs need. Those are made dense: the caller keeps them alive."""
    numeric, pairs = np.split(recipe.columns, [recipe.n_numeric])
    rows = SparseRows(
        starts=np.ascontiguousarray(table.matrix.indptr, np.int64),
        features=np.ascontiguousarray(table.matrix.indices, np.int32),
        values=np.ascontiguousarray(table.matrix.data, np.float64),
        first_column=recipe.inputs[numeric["first"]].searchsorted(np.arange(table.n_columns + 1)).astype(np.int32),
    )
    sources, parts = np.zeros((len(recipe.inputs), 3), np.int64), np.union1d(pairs["first"], pairs["second"])
    dense = [table.column(j) for j in recipe.inputs[parts].tolist()]
    if dense:
        sources[parts] = sources_of(Columns(dense), np.arange(len(dense)))
    return rows, sources, dense


@inline
def code_sparse(recipe: Recipe, rows: SparseRows, first: int, count: int, lanes: Bytes) -> None:
    """The codes of the user's own columns, for `code_tile` to finish."""
    edges = recipe.edges.exact
    for column in range(recipe.n_numeric):
        store(lanes, 2 * column * TILE, full(code_of(0.0, edges[column], 0, MAX_CODES), uint8, TILE))
    for row in range(count):
        for entry in range(rows.starts[first + row], rows.starts[first + row + 1]):
            feature = rows.features[entry]
            for column in range(rows.first_column[feature], rows.first_column[feature + 1]):
                lanes[2 * column * TILE + row] = code_of(rows.values[entry], edges[column], 0, MAX_CODES)
