"""Routing and prediction from `trees_to_frame()`, for a model fitted on an array."""

import numpy as np


def _goes_left(node, values):
    if node.kind not in ("level", "set"):
        return np.where(np.isnan(values), node.missing_left, values <= node.threshold)
    levels = node.level if node.kind == "set" else (node.level,)
    return np.where(np.isnan(values), None in levels, np.isin(values, np.array(levels, float)))


def route(tree, X):
    """Each node of one tree's frame, with the rows that reach it."""
    reached = {0: np.arange(len(X))}
    for node in tree.itertuples():
        rows = reached[node.node]
        if not node.is_leaf:
            goes_left = _goes_left(node, X[rows, node.feature].astype(np.float64))
            reached[node.left], reached[node.right] = rows[goes_left], rows[~goes_left]
        yield node, rows


def predict_raw(model, X):
    start = model.predict_raw(X[:1], n_rounds=0).ravel()
    scores = np.tile(start, (len(X), 1))
    for _, tree in model.trees_to_frame().groupby("tree"):
        for node, rows in route(tree, X):
            if node.is_leaf:
                scores[rows, node.output] += node.value
    return scores[:, 0] if len(start) == 1 else scores
