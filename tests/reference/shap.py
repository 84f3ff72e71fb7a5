"""Shapley values by their definition, from the value of every coalition."""

from math import comb

import numpy as np

from fastgb.booster import fit_of


def coalition_values(forest, tree, goes_left, is_present):
    """[coalition][row]: a tree's expected value, where the splits of absent players follow the cover."""

    def expected(node):
        if forest.feature[node] < 0:
            return forest.value[node]
        left = forest.root[tree] + forest.left[node]
        share = forest.cover[left] / (forest.cover[left] + forest.cover[left + 1])
        chance = np.where(is_present(forest.feature[node])[:, None], goes_left(node), share)
        return chance * expected(left) + (1 - chance) * expected(left + 1)

    return expected(forest.root[tree])


def shap_values(model, table, feature_values):
    """[row][output][column], then the base value. `feature_values(feature)` gives a feature's value in each row."""
    forest = model.forest.separated()
    out = np.zeros((table.n_rows, len(model.start), table.n_columns + 1))
    out[:, :, -1] = model.start

    def player_of(feature):
        return frozenset(model.derived.columns_behind(int(feature)))

    def goes_left(node):
        values = feature_values(int(forest.feature[node]))
        if forest.left_set[node] >= 0:
            places = values.astype(int)
            return forest.sets[forest.left_set[node], places // 8] >> places % 8 & 1 == 1
        return np.where(np.isnan(values), forest.missing_left[node], values <= forest.threshold[node])

    for tree, output in enumerate(forest.output):  # a player that a tree ignores changes nobody's value in it
        players = list({player_of(each): None for each in forest.feature[forest.tree == tree] if each >= 0})
        coalitions = np.arange(2 ** len(players))
        members = {player: coalitions >> bit & 1 == 1 for bit, player in enumerate(players)}
        worth = coalition_values(forest, tree, goes_left, lambda feature, m=members: m[player_of(feature)])
        worth = np.broadcast_to(worth, (len(coalitions), table.n_rows))
        out[:, output, -1] += worth[0]
        for bit, player in enumerate(players):
            without = coalitions[~members[player]]
            weights = np.array([1 / (len(players) * comb(len(players) - 1, int(each).bit_count())) for each in without])
            value = weights @ (worth[without | 1 << bit] - worth[without])
            out[:, output, list(player)] += value[:, None] / len(player)
    return out


def by_enumeration(booster, X):
    """What `booster.shap_values(X)` should give."""
    model = fit_of(booster).model
    table = model.schema.read(X)
    levels = model.derived.levels(table)

    def feature_values(feature):
        if feature < table.n_columns:
            return table.column(feature).astype(np.float64)
        return model.derived.features[feature - table.n_columns].column(table, levels)

    out = shap_values(model, table, feature_values)
    return out[:, 0] if out.shape[1] == 1 else out
