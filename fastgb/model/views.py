"""A model's trees in the user's terms."""

from typing import Any

import numpy as np

from fastgb.model.forest import LEAF, Array
from fastgb.model.model import Model


def importances(model: Model) -> Array:
    """Each column's share of the gain of all splits. The columns of a combination or pair share its gain equally."""
    forest, n_columns = model.forest, model.schema.n_columns
    gains = np.bincount(
        forest.feature[forest.splits], forest.gain[forest.splits], n_columns + len(model.derived.features)
    ).astype(float)  # with no splits, NumPy gives integers
    for feature in range(n_columns, len(gains)):
        columns = model.derived.columns_behind(feature)
        gains[list(columns)] += gains[feature] / len(columns)
    return gains[:n_columns] / (gains[:n_columns].sum() or 1.0)


def _describe(model: Model, feature: int) -> tuple[Any, str | None, Any]:
    """A feature's column name, or a tuple of them; its kind; and the level that it tests for, or a pair's factor."""
    if feature == LEAF:
        return None, None, None
    columns = [model.schema.column(j) for j in model.derived.columns_behind(feature)]
    name = columns[0].name if len(columns) == 1 else tuple(column.name for column in columns)
    if feature < model.schema.n_columns:
        return name, "value", None
    derived = model.derived.features[feature - model.schema.n_columns]
    if derived.kind == "other_than":
        return name, "level", columns[0].levels[derived.detail - 1] if derived.detail else None
    return name, derived.kind, float(derived.values[0]) if derived.is_pair else None


def tree_frame(model: Model) -> Any:
    import pandas

    forest = model.forest
    is_leaf = forest.feature == LEAF

    def of_splits(values: Array, dtype: str) -> Any:
        return pandas.Series(values, dtype=dtype).mask(is_leaf)

    used, position = np.unique(forest.feature, return_inverse=True)
    described = [_describe(model, feature) for feature in used.tolist()]
    name, kind, level = (
        pandas.Series(np.fromiter((each[part] for each in described), object)[position], dtype=object)
        for part in range(3)
    )
    for node in np.flatnonzero(kind == "rank"):  # the last level that goes left
        levels = model.schema.column(model.derived.columns_behind(forest.feature[node])[0]).levels
        n_left = int(np.clip(forest.threshold[node], 0, len(levels)))
        level[node] = levels[n_left - 1] if n_left else None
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
            "level": level,
            "threshold": of_splits(forest.threshold, "float64").mask(kind == "level"),
            "missing_left": of_splits(forest.missing_left, "boolean").mask(~kind.isin(["value", "rank"])),
            "left": of_splits(forest.left, "Int64"),
            "right": of_splits(forest.left + 1, "Int64"),
            "gain": of_splits(forest.gain, "float64"),
            "value": forest.value,
            "cover": forest.cover,
            "count": forest.count,
        }
    )
