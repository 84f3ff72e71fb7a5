"""A model's trees in the user's terms."""

from typing import Any

import numpy as np

from fastgb.model.forest import LEAF, Array
from fastgb.model.model import Model


def importances(model: Model) -> Array:
    """Each column's share of the gain of all splits."""
    forest = model.forest
    gains = np.bincount(forest.feature[forest.splits], forest.gain[forest.splits], model.schema.n_columns)
    return gains / (gains.sum() or 1.0)


def tree_frame(model: Model) -> Any:
    import pandas

    forest = model.forest
    is_leaf = forest.feature == LEAF

    def of_splits(values: Array, dtype: str) -> Any:
        return pandas.Series(values, dtype=dtype).mask(is_leaf)

    names = np.fromiter([*model.schema.names, None], object)
    return pandas.DataFrame(
        {
            "tree": forest.tree,
            "round": forest.round[forest.tree],
            "output": forest.output[forest.tree],
            "node": np.arange(len(is_leaf)) - forest.root[forest.tree],
            "depth": forest.depth,
            "is_leaf": is_leaf,
            "feature": pandas.Series(names[forest.feature], dtype=object),
            "threshold": of_splits(forest.threshold, "float64"),
            "missing_left": of_splits(forest.missing_left, "boolean"),
            "left": of_splits(forest.left, "Int64"),
            "right": of_splits(forest.left + 1, "Int64"),
            "gain": of_splits(forest.gain, "float64"),
            "value": forest.value,
            "cover": forest.cover,
            "count": forest.count,
        }
    )
