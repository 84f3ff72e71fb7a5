"""A seeded table with every kind of column, labels for every loss, and the forms that a model travels in."""

import pickle
from importlib import import_module

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.testing import assert_array_equal

from fastgb import Booster

SIZES = ["S", "M", "L", "XL", "XXL", "huge"]
LIBRARIES = {
    "pandas": lambda frame: frame,
    "polars": lambda frame: import_module("polars").from_pandas(frame),  # it does not load under Wine
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
}
LOSSES = {
    "two classes": {"loss": "log_loss"},
    "three classes": {"loss": "log_loss"},
    "quantiles": {"loss": "quantile", "quantiles": [0.2, 0.5, 0.9]},
    **{
        name: {"loss": name}
        for name in ("squared_error", "absolute_error", "huber", "poisson", "gamma", "tweedie", "lambdarank")
    },
}
QUANTILE_LOSSES = ("quantiles", "absolute_error")
# Given outright, so that no test depends on what fastgb would choose.
LEVELS = {"one_hot_max_size": 4, "max_combination_size": 2}


def text(codes, prefix="v"):
    return np.array([f"{prefix}{code:03}" for code in codes], object)


def make_frame(n_rows, seed=0):
    """A frame and a noisy signal of size about 1. Every seed has the same effects."""
    effects, generator = np.random.default_rng(1234).normal(size=(30, 6)), np.random.default_rng(seed)
    city, shop, colour, size, day = (generator.integers(0, n, n_rows) for n in (30, 6, 3, 6, 60))
    x = generator.normal(size=n_rows)
    frame = pd.DataFrame(
        {
            "x": x,
            "city": np.where(city == 0, None, text(city, "city")),
            "shop": text(shop, "shop"),
            "colour": np.array(["red", "nan", None])[colour],
            "when": np.datetime64("2024-01-01", "us") + day.astype("m8[D]"),
            "size": pd.Categorical.from_codes(size, SIZES, ordered=True),
        }
    )
    signal = np.sin(2 * x) + effects[city, 0] + effects[city % 6, shop] + (colour == 1) + (day > 30) + np.cos(size)
    return frame, (signal - 0.8 + generator.normal(0, 0.3, n_rows)) / 2


def make_level_table(n_rows, sizes, missing=0.05, seed=0):
    """A matrix of columns with so many levels each and a last one of numbers, and a signal that all of them move."""
    effects, generator = np.random.default_rng(1234).normal(size=(256, len(sizes))), np.random.default_rng(seed)
    codes = generator.integers(sizes, size=(n_rows, len(sizes)))
    is_missing = generator.random(codes.shape) < missing
    parts = effects[np.where(is_missing, -1, codes), np.arange(len(sizes))]
    x = generator.normal(size=n_rows)
    signal = parts.sum(axis=1) + parts[:, 1] * parts[:, -1] + x + generator.normal(0, 0.3, n_rows)
    return np.column_stack([np.where(is_missing, np.nan, codes), x]), signal


def labels_for(task, signal):
    """The arguments of `fit` that follow X."""
    if task in ("two classes", "three classes"):
        return {"y": np.digitize(signal, [0] if task == "two classes" else [-0.4, 0.4])}
    if task == "lambdarank":
        return {"y": np.digitize(signal, [-0.4, 0.4, 1]), "groups": np.arange(len(signal)) // 10}
    if task in ("poisson", "tweedie"):
        return {"y": np.floor(np.exp(signal))}
    return {"y": np.exp(signal) if task == "gamma" else signal}


def answers(model, X, **keywords):
    return (model.predict_proba if hasattr(model, "classes_") else model.predict)(X, **keywords)


def copies(model, folder):
    model.save(folder / "model.fastgb")
    return Booster.load(folder / "model.fastgb"), pickle.loads(pickle.dumps(model))


def assert_travels(model, X, folder, **keywords):
    for copy in copies(model, folder):
        assert_array_equal(answers(copy, X, **keywords), answers(model, X, **keywords))
        pd.testing.assert_frame_equal(copy.trees_to_frame(), model.trees_to_frame(), check_exact=True)


def splits_of(model):
    frame = model.trees_to_frame()
    return frame[~frame.is_leaf]
