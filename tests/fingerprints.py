"""Digests of a few fits, which must be the same on every system, processor and Numba: `python -m tests.fingerprints`.

The tables use only arithmetic that IEEE 754 fixes, since NumPy's `sin` and `exp` differ from machine to machine.
"""

import hashlib
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from fastgb import Booster

N_ROWS = 20_001


def _jobs():
    """By name: settings, a table, labels and more arguments of `fit`."""
    generator = np.random.default_rng(0)
    X = generator.random((N_ROWS, 9))
    X[:, 5:] = np.floor(X[:, 5:] * 5)
    shops = generator.integers(0, 200, N_ROWS)
    y = 3 * X[:, 0] + 2 * X[:, 1] * X[:, 2] + X[:, 5] / 4 + shops % 7 / 5 + generator.random(N_ROWS)
    X[generator.random(X.shape) < 0.05] = np.nan
    frame = pd.DataFrame(X, columns=list("abcdefghi")).assign(shop=[f"shop {each}" for each in shops])
    grades = np.digitize(y, [3, 4, 5])
    weights = {"sample_weight": 0.5 + generator.random(N_ROWS)}
    short = {"n_estimators": 5, "early_stopping_rounds": 5}
    return {
        "depthwise": (short | {"grow_policy": "depthwise"}, X.astype(np.float32), y, weights),
        "symmetric": (short | {"grow_policy": "symmetric", "subsample": 0.5, "sampling": "gradient"}, X, y > 4, {}),
        "leafwise": (short | {"loss": "log_loss", "max_leaves": 20, "min_samples_leaf": 3}, X, grades, weights),
        "tweedie": (short | {"loss": "tweedie"}, frame, y, {"offset": generator.random(N_ROWS)}),
        "quantiles": (short | {"loss": "quantile", "quantiles": [0.1, 0.9]}, X, y, {}),
        "shared": (short | {"loss": "log_loss", "multi_output": "shared"}, frame, grades, weights),
        "ranking": (short | {"loss": "lambdarank"}, X, grades, {"groups": np.arange(N_ROWS) // 20}),
        "no settings": ({}, frame[:2000], y[:2000] > 4, {}),
    }


def fingerprints():
    """A line for each job, from its model file, its predictions and its SHAP values."""
    lines = []
    for name, (settings, X, y, arguments) in _jobs().items():
        model = Booster(**settings, n_jobs=2).fit(X, y, **arguments)
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder, "model"))
            digest = hashlib.sha256(Path(folder, "model").read_bytes())
        predict = model.predict_proba if hasattr(model, "classes_") else model.predict
        digest.update(predict(X, offset=arguments.get("offset")).tobytes())
        explained = hashlib.sha256(model.shap_values(X[:100]).tobytes())
        lines.append(f"{name}: {digest.hexdigest()[:16]}, SHAP {explained.hexdigest()[:16]}")
    return lines


if __name__ == "__main__":
    print(*fingerprints(), sep="\n")
