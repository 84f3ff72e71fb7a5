"""What `python -m fastgb profile` does: make or read a table, profile a fit on it, and print the frame."""

import ast
from typing import Any

import numpy as np
import pandas as pd

from fastgb.booster import Booster
from fastgb.profiling import profile

FORMATS = {
    "calls": ",.0f", "seconds": ".4f", "share": ".1%", "work": ",.0f", "unit": "",
    "rate": ".2e", "limit": ".2e", "share_of_limit": ".0%", "idle": ".4f",
}  # fmt: skip


def _read_setting(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ValueError(f"A setting is written NAME=VALUE, such as max_depth=8, but one is {text!r}.")
    try:
        return name, ast.literal_eval(value)
    except ValueError, SyntaxError:
        return name, value  # a word needs no quotes


def _synthetic(n_rows: int, n_columns: int, n_classes: int) -> tuple[Any, Any]:
    """Normal columns, and a label with an interaction, curves and noise. With no classes it is a number."""
    if min(n_rows, n_columns) < 1 or n_classes < 0 or n_classes == 1:
        raise ValueError("--rows and --columns must be at least 1, and --classes 0 or at least 2.")
    generator = np.random.default_rng(0)
    X = generator.standard_normal((n_rows, n_columns), np.float32)
    y = X[:, 0] * X[:, -1] + np.sin(2 * X[:, :12]).sum(axis=1) + generator.logistic(size=n_rows)
    if n_classes:
        y = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    return X, y


def run(
    settings: list[str], rows: int, columns: int, classes: int, parquet: str | None, target: str, trace: str | None
) -> None:
    """`settings` are parameters, each as NAME=VALUE. The other arguments are the command's options."""
    params: dict[str, Any] = {"n_estimators": 100, "verbose": False}
    if classes and not parquet:
        params["loss"] = "log_loss"
    model = Booster(**params | dict(map(_read_setting, settings)))
    if parquet:
        X = pd.read_parquet(parquet)
        if target not in X:
            raise ValueError(f"{parquet} has no column {target!r}. Name the labels' column with --target.")
        y = X.pop(target)
    else:
        X, y = _synthetic(rows, columns, classes)
    frame = profile(model, X, y, trace=trace)
    if "compiling" in frame.index:  # a first fit also imports, and meets cold caches
        frame = profile(model, X, y, trace=trace)
    print(f"{X.shape[0]:,} x {X.shape[1]:,}, {model.n_rounds_:,} rounds, {frame['seconds'].sum():.3f} s\n")
    texts = {}
    for name, spec in FORMATS.items():
        texts[name] = ["" if pd.isna(value) else format(value, spec) for value in frame[name]]
    print(pd.DataFrame(texts, frame.index.tolist()).to_string())
