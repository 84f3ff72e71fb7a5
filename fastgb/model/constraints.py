"""Whether a model's trees keep a constraint, by looking at them."""

from collections.abc import Iterator

import numpy as np

from fastgb.model.forest import Array, Forest
from fastgb.model.model import Model


def _by_depth(forest: Forest) -> Iterator[tuple[Array, Array]]:
    """From the roots down: the splits of each depth, and their left children."""
    depths = forest.depth[forest.splits]
    for depth in np.unique(depths):
        yield forest.splits[depths == depth], forest.lefts[depths == depth]


def broken_signs(model: Model, signs: dict[int, int]) -> list[int]:
    """The columns for which some split has a leaf on one side that is out of order with a leaf on the other."""
    forest, n_columns = model.forest, model.schema.n_columns
    lowest, highest = forest.value.copy(), forest.value.copy()
    for splits, lefts in reversed(list(_by_depth(forest))):
        lowest[splits] = np.minimum(lowest[lefts], lowest[lefts + 1])
        highest[splits] = np.maximum(highest[lefts], highest[lefts + 1])
    features, lefts = forest.feature[forest.splits], forest.lefts
    is_in_order = {1: highest[lefts] <= lowest[lefts + 1], -1: lowest[lefts] >= highest[lefts + 1]}
    broken = set()
    for feature in np.unique(features).tolist():
        follows_column = feature < n_columns or model.derived.features[feature - n_columns].kind == "rank"
        for column in signs.keys() & model.derived.columns_behind(feature):
            if not (follows_column and is_in_order[signs[column]][features == feature].all()):
                broken.add(column)
    return sorted(broken)


def keeps_to_sets(model: Model, sets: list[frozenset[int]]) -> bool:
    """Whether the columns on every path lie in one of the sets."""
    forest = model.forest
    used = np.unique(forest.feature[forest.splits])
    is_within = np.array([[each.issuperset(model.derived.columns_behind(j)) for each in sets] for j in used.tolist()])
    holds_path = np.ones((len(forest.feature), len(sets)), bool)
    for splits, lefts in _by_depth(forest):
        holds_path[lefts] = holds_path[splits] & is_within[np.searchsorted(used, forest.feature[splits])]
        holds_path[lefts + 1] = holds_path[lefts]
    return bool(holds_path.any(axis=1).all())
