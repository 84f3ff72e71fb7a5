"""How each column of codes is made from the user's columns. The predictor plans it once, and `coding.py` follows it.

The *inputs* are the user's columns that must be read. Each categorical input gives a *level list*, a level for each
row, and each combination gives one more from two earlier lists. A column of codes is then one of three things:
a numeric input, a pair of numeric inputs, or a function of one level list, whose codes are worked out here.
"""

from typing import Annotated

import numpy as np

from fastgb.binning.coding import Edges, edges_from
from fastgb.model.derived import Derived, Feature
from fastgb.runtime.structs import Array, Bytes, Ints, Longs, Struct

NUMBER, LEVEL, SUM, PRODUCT, RATIO = range(5)
_KIND_OF_PAIR = {"sum": SUM, "product": PRODUCT, "ratio": RATIO}
_COLUMN = np.dtype(
    [
        ("kind", np.int32),
        ("first", np.int32),  # the input of a NUMBER, or the first of a pair
        ("second", np.int32),  # the second input of a pair
        ("level_list", np.int32),  # of a LEVEL
        ("first_code", np.int64),  # of a LEVEL, in `level_codes`
        ("factor", np.float64),  # on the second input of a pair
    ]
)
# `first` and `second` are level lists. The others say where its hash table is in `keys` and `slots`.
_COMBINATION = np.dtype([(name, np.int64) for name in ("first", "second", "first_key", "first_slot", "n_slots")])


class FeaturePlan(Struct):
    """The level lists are those of the categorical inputs, then those of the combinations."""

    inputs: Longs  # [input]: the user's column; the categorical ones come first
    n_categorical: int
    combinations: Annotated[Array, _COMBINATION]
    keys: Longs  # the combinations' hash tables, end to end
    slots: Ints
    columns: Annotated[Array, _COLUMN]
    n_numeric: int  # so many columns, the first, are of the kind NUMBER
    edges: Edges
    level_codes: Bytes  # for each LEVEL in turn: the code of an unseen level, then that of each level
    n_planes: int  # to make room for in a tile


def _plan_derived_columns(
    features: list[Feature], edges: Array, input_of: dict[int, int], list_of: dict[int, int]
) -> tuple[Array, Array]:
    """A `_COLUMN` for each of the derived `features`, whose edges are `edges[column]`, and their `level_codes`."""
    columns = np.zeros(len(features), _COLUMN)
    level_codes = [np.empty(0, np.uint8)]
    n_codes = 0
    for column, feature, column_edges in zip(columns, features, edges, strict=True):
        if feature.is_pair:
            column["kind"] = _KIND_OF_PAIR[feature.kind]
            column["first"], column["second"] = input_of[feature.source], input_of[feature.detail]
            column["factor"] = feature.values[0]
        else:
            column["kind"] = LEVEL
            column["level_list"] = list_of[feature.source]
            column["first_code"] = n_codes
            values = np.roll(feature.values, 1)  # an unseen level, -1, moves from last to first
            if feature.kind != "set":  # whose values are its codes
                values = np.where(np.isnan(values), 0, column_edges.searchsorted(values) + 1)
            level_codes.append(values.astype(np.uint8))
            n_codes += len(feature.values)
    return columns, np.concatenate(level_codes)


def _plan_combinations(derived: Derived, list_of: dict[int, int]) -> tuple[Array, Array, Array]:
    """The plan's `combinations`, `keys` and `slots`."""
    records = np.zeros(len(derived.combinations), _COMBINATION)
    keys, slots = [np.empty(0, np.int64)], [np.empty(0, np.int32)]
    for record, combination in zip(records, derived.combinations, strict=True):
        record["first"], record["second"] = list_of[combination.first], list_of[combination.second]
        record["n_slots"] = len(combination.index.slots)
        keys.append(combination.keys)
        slots.append(combination.index.slots)
    records["first_key"] = np.cumsum([*map(len, keys)])[:-1]
    records["first_slot"] = np.cumsum([*map(len, slots)])[:-1]
    return records, np.concatenate(keys), np.concatenate(slots)


def _inputs_of(derived: Derived, numeric: Array, features: list[Feature]) -> tuple[list[int], Array]:
    """The categorical and the numeric columns that must be read for the `numeric` and the derived `features`."""
    sources = {feature.source for feature in features if not feature.is_pair}
    for combination in derived.combinations:
        sources.update((combination.first, combination.second))
    categorical = sorted(source for source in sources if source < derived.n_columns)
    paired = [(feature.source, feature.detail) for feature in features if feature.is_pair]
    return categorical, np.union1d(numeric, np.array(paired, np.int64))


def plan_features(derived: Derived, features: Array, edges: Array, n_planes: int) -> FeaturePlan:
    """The plan for columns of codes with these `features[column]`, which never fall, and `edges[column][edge]`."""
    n_columns = derived.n_columns
    numeric = features[features < n_columns]
    n_numeric = len(numeric)
    derived_features = [derived.features[feature - n_columns] for feature in features[n_numeric:].tolist()]

    categorical_inputs, numeric_inputs = _inputs_of(derived, numeric, derived_features)
    inputs = np.concatenate([np.array(categorical_inputs, np.int64), numeric_inputs])
    input_of = {column: place for place, column in enumerate(inputs.tolist())}
    combined = range(n_columns, n_columns + len(derived.combinations))
    list_of = {source: place for place, source in enumerate([*categorical_inputs, *combined])}

    columns = np.zeros(len(features), _COLUMN)
    columns["kind"][:n_numeric] = NUMBER
    columns["first"][:n_numeric] = len(categorical_inputs) + np.searchsorted(numeric_inputs, numeric)
    columns[n_numeric:], level_codes = _plan_derived_columns(derived_features, edges[n_numeric:], input_of, list_of)
    combinations, keys, slots = _plan_combinations(derived, list_of)
    return FeaturePlan(
        inputs=inputs,
        n_categorical=len(categorical_inputs),
        combinations=combinations,
        keys=keys,
        slots=slots,
        columns=columns,
        n_numeric=n_numeric,
        edges=edges_from(edges),
        level_codes=level_codes,
        n_planes=n_planes,
    )
