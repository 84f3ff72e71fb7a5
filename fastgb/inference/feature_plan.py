"""How each column of codes is made from the user's columns."""

from typing import Annotated

import numpy as np

from fastgb.binning.coding import Edges, edges_from
from fastgb.model.derived import Derived
from fastgb.runtime.structs import Array, Bytes, Ints, Longs, Struct

NUMBER, LEVEL, SUM, PRODUCT, RATIO = range(5)
_PAIRINGS = {"sum": SUM, "product": PRODUCT, "ratio": RATIO}
# `first` and `second` are inputs. Of a LEVEL, they are its list of levels and where its codes start.
COLUMN = np.dtype([("kind", np.int64), ("first", np.int64), ("second", np.int64), ("factor", np.float64)])
JOIN = np.dtype([(name, np.int64) for name in ("first", "second", "first_key", "first_slot", "n_slots")])


class FeaturePlan(Struct):
    """The lists of levels are those of the first inputs, then those of the joins."""

    inputs: Longs  # the user's columns that are read, the categorical ones first
    n_categorical: int
    n_numeric: int  # the first columns of codes are the user's own
    joins: Annotated[Array, JOIN]
    keys: Longs  # the joins' hash tables, end to end
    slots: Ints
    columns: Annotated[Array, COLUMN]
    edges: Edges
    level_codes: Bytes  # each LEVEL's code for an unseen level, then for each level


def recipe_for(derived: Derived, features: Array, edges: Array) -> FeaturePlan:
    """For columns of codes with these features and edges."""
    n_columns, numeric = derived.n_columns, features[features < derived.n_columns]
    own = [derived.features[each - n_columns] for each in features[len(numeric) :].tolist()]
    pairs = [(each.source, each.detail) for each in own if each.is_pair]
    sources = {each.source for each in own if not each.is_pair}
    sources.update(*((each.first, each.second) for each in derived.combinations))
    categorical = sorted(source for source in sources if source < n_columns)
    numbers = np.union1d(numeric, np.array(pairs, np.int64))
    combined = range(n_columns, n_columns + len(derived.combinations))
    lists = {source: place for place, source in enumerate([*categorical, *combined])}

    columns, level_codes, n_codes = np.zeros(len(features), COLUMN), [np.empty(0, np.uint8)], 0
    columns["kind"], columns["first"][: len(numeric)] = NUMBER, len(categorical) + np.searchsorted(numbers, numeric)
    for column, each in enumerate(own, len(numeric)):
        if each.is_pair:
            parts = len(categorical) + np.searchsorted(numbers, (each.source, each.detail))
            columns[column] = _PAIRINGS[each.kind], *parts, each.values[0]
        else:
            columns[column], values = (LEVEL, lists[each.source], n_codes, 0), np.roll(each.values, 1)
            level_codes.append(np.where(np.isnan(values), 0, edges[column].searchsorted(values) + 1).astype(np.uint8))
            n_codes += len(values)
    joins, keys, slots = np.zeros(len(combined), JOIN), [np.empty(0, np.int64)], [np.empty(0, np.int32)]
    for join, pair in zip(joins, derived.combinations, strict=True):
        keys.append(pair.keys)
        slots.append(pair.index.slots)
        join["first"], join["second"], join["n_slots"] = lists[pair.first], lists[pair.second], len(slots[-1])
    joins["first_key"], joins["first_slot"] = (np.cumsum([*map(len, each)])[:-1] for each in (keys, slots))
    return FeaturePlan(
        inputs=np.concatenate([np.array(categorical, np.int64), numbers]),
        n_categorical=len(categorical),
        n_numeric=len(numeric),
        joins=joins,
        keys=np.concatenate(keys),
        slots=np.concatenate(slots),
        columns=columns,
        edges=edges_from(edges),
        level_codes=np.concatenate(level_codes),
    )
