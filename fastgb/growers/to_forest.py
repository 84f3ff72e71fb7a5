"""From the nodes that growers leave to a model's trees."""

import itertools

import numpy as np

from fastgb.growers.rows import TrainingRows
from fastgb.kernels.tree import NODE
from fastgb.model.forest import LEAF, Forest


def to_forest(grown: list[bytes], rows: TrainingRows) -> Forest:
    """`grown` holds each round's trees, output by output."""
    nodes, binned, n_outputs = np.frombuffer(b"".join(grown), NODE), rows.features, rows.loss.n_outputs
    tried = np.array([len(tree) // NODE.itemsize for tree in grown], np.int64)
    roots, kept = np.cumsum(tried) - tried, np.flatnonzero(nodes["is_kept"])
    number, root = np.cumsum(nodes["is_kept"]), np.repeat(roots, tried)[kept]
    if not np.isfinite(nodes["value"][kept]).all():
        raise ValueError("The leaf values are no longer finite: the fit diverged. Lower learning_rate.")
    left, column, high = nodes["left"][kept], nodes["column"][kept], nodes["high"][kept]
    rounds, outputs = np.divmod(np.arange(len(grown)), n_outputs)
    parts = [*binned.fixed, *itertools.chain(*binned.by_target)]
    features, edges = np.concatenate([part.features for part in parts]), np.concatenate([part.edges for part in parts])
    n_bins = np.concatenate([part.n_bins for part in parts])
    n_own = sum(len(part.features) for part in binned.by_target[0])  # the last columns differ by class
    column += np.repeat(outputs % len(binned.by_target), tried)[kept] * n_own * (column >= len(rows.most_codes) - n_own)
    is_one_hot = np.concatenate([np.full(len(part.features), part.is_one_hot) for part in parts])[column]
    return Forest.of(
        size=number[roots + tried - 1] - number[roots] + 1,
        output=outputs,
        round=rounds,
        feature=np.where(left, features[column] + is_one_hot * (high - 1), LEAF),
        threshold=np.where(left, edges[(np.cumsum(n_bins) - n_bins)[column] + high - 1], 0),
        missing_left=(left != 0) & (nodes["low"][kept] == 0),
        left=number[root + left] - number[root],
        depth=nodes["depth"][kept],
        value=nodes["value"][kept],
        gain=np.where(left, nodes["gain"][kept], 0),
        cover=nodes["cover"][kept] * rows.weight_unit,
        count=nodes["count"][kept],
    )
