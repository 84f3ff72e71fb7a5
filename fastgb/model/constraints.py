"""Monotone and interaction constraints, and whether a model's trees keep them, as a continued fit must know."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fastgb.model.model import Model


class Rules(NamedTuple):
    """The monotone and interaction constraints, by the positions of the user's columns."""

    signs: dict[int, int]  # 1 if scores must rise with the column, or -1
    sets: list[frozenset[int]]  # a path through a tree keeps to the columns of one

    def allows(self, columns: Iterable[int]) -> bool:
        """Whether one path, or one feature, may use all these columns."""
        return not self.sets or any(allowed.issuperset(columns) for allowed in self.sets)


def broken_signs(model: Model, signs: dict[int, int]) -> list[int]:
    """The columns of `Rules.signs` for which some split has a leaf on one side out of order with one on the other."""
    forest = model.forest.separated()
    lowest, highest = forest.value.copy(), forest.value.copy()  # [node]: among the leaves under it
    for splits, lefts in reversed(list(forest.splits_by_depth())):
        lowest[splits] = np.minimum(lowest[lefts], lowest[lefts + 1])
        highest[splits] = np.maximum(highest[lefts], highest[lefts + 1])
    lefts = forest.lefts
    keeps_sign = {1: highest[lefts] <= lowest[lefts + 1], -1: lowest[lefts] >= highest[lefts + 1]}  # [split]
    features = forest.feature[forest.splits]
    broken = set()
    for feature in forest.used_features():
        derived = model.derived.numbered(feature)
        rises_with_column = derived is None or derived.kind == "rank"
        for column in signs.keys() & model.derived.columns_behind(feature):
            if not (rises_with_column and keeps_sign[signs[column]][features == feature].all()):
                broken.add(column)
    return sorted(broken)


def keeps_to_sets(model: Model, sets: list[frozenset[int]]) -> bool:
    """Whether the columns on every path lie in one of the sets."""
    forest = model.forest
    used = forest.used_features()
    behind = [model.derived.columns_behind(feature) for feature in used]
    holds_feature = np.array([[allowed.issuperset(columns) for allowed in sets] for columns in behind])  # [used][set]
    holds_path = np.ones((len(forest.feature), len(sets)), bool)  # [node][set]
    for splits, lefts in forest.splits_by_depth():
        holds_path[lefts] = holds_path[splits] & holds_feature[np.searchsorted(used, forest.feature[splits])]
        holds_path[lefts + 1] = holds_path[lefts]
    return bool(holds_path.any(axis=1).all())
