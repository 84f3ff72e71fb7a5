"""A model's trees in terms of the user's columns and levels, for `feature_importances_` and `trees_to_frame`."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fastgb.model.forest import LEAF, Array
from fastgb.model.model import Model


def importances(model: Model) -> Array:
    """Each column's share of the gain of all splits. The columns of a combination or pair share its gain equally."""
    forest = model.forest
    n_columns = model.schema.n_columns
    n_features = n_columns + len(model.derived.features)
    gains = np.bincount(forest.feature[forest.splits], forest.gain[forest.splits], n_features)
    gains = gains.astype(float)  # with no splits, NumPy gives integers
    for feature in range(n_columns, n_features):
        columns = model.derived.columns_behind(feature)
        gains[list(columns)] += gains[feature] / len(columns)
    return gains[:n_columns] / (gains[:n_columns].sum() or 1.0)


def _describe(model: Model, feature: int) -> tuple[Any, str | None, Any]:
    """A feature's column's name (or a tuple of names), its kind, and the level that it tests for or a pair's factor."""
    if feature == LEAF:
        return None, None, None
    columns = [model.schema.column(position) for position in model.derived.columns_behind(feature)]
    name = columns[0].name if len(columns) == 1 else tuple(column.name for column in columns)
    derived = model.derived.numbered(feature)
    if derived is None:
        return name, "value", None
    if derived.is_pair:
        return name, derived.kind, float(derived.values[0])
    if derived.kind == "other_than":
        return name, "level", columns[0].levels[derived.detail - 1] if derived.detail else None  # code 0 is null
    return name, derived.kind, None


def _left_levels(model: Model, feature: int, bits: Array) -> tuple[Any, ...]:
    """The levels in a set with these `bits[code]`, in their column's order. None stands for null, and is last."""
    derived = model.derived.features[feature - model.schema.n_columns]
    goes_left = bits[derived.values[:-1].astype(np.int64)]  # [code]
    levels = tuple(model.schema.column(derived.source).levels[goes_left[1:]])
    return (*levels, None) if goes_left[0] else levels


def tree_frame(model: Model) -> Any:
    """A data frame with a row for each node of the separated trees. What only a split has is missing in a leaf."""
    import pandas

    forest = model.forest.separated()
    is_leaf = forest.feature == LEAF
    features, feature_of_node = np.unique(forest.feature, return_inverse=True)
    descriptions = [_describe(model, feature) for feature in features.tolist()]

    def by_node(of_features: Iterable[Any]) -> Any:
        return pandas.Series(np.fromiter(of_features, object)[feature_of_node], dtype=object)

    def of_splits(values: Array, dtype: str) -> Any:
        return pandas.Series(values, dtype=dtype).mask(is_leaf)

    name = by_node(name for name, _, _ in descriptions)
    kind = by_node(kind for _, kind, _ in descriptions)
    level = by_node(level for _, _, level in descriptions)
    for node in np.flatnonzero(kind == "rank"):  # the last level of an ordered column that goes left, if any does
        levels = model.schema.column(model.derived.columns_behind(forest.feature[node])[0]).levels
        n_left = int(np.clip(forest.threshold[node], 0, len(levels)))
        level[node] = levels[n_left - 1] if n_left else None
    levels = level.to_numpy(copy=True)  # a Series would take a tuple for several cells
    for node in np.flatnonzero(kind == "set"):
        levels[node] = _left_levels(model, forest.feature[node], forest.set_bits(node))
    return pandas.DataFrame(
        {
            "tree": forest.tree,
            "round": forest.round[forest.tree],
            "output": forest.output[forest.tree],
            "node": np.arange(len(is_leaf)) - forest.root[forest.tree],
            "depth": forest.depth,
            "is_leaf": is_leaf,
            "feature": name,
            "kind": kind,
            "level": pandas.Series(levels, dtype=object),
            "threshold": of_splits(forest.threshold, "float64").mask(kind.isin(["level", "set"])),
            "missing_left": of_splits(forest.missing_left, "boolean").mask(~kind.isin(["value", "rank"])),
            "left": of_splits(forest.left, "Int64"),
            "right": of_splits(forest.left + 1, "Int64"),
            "gain": of_splits(forest.gain, "float64"),
            "value": forest.value,
            "cover": forest.cover,
            "count": forest.count,
        }
    )
