"""What `python -m fastgb profile` does."""

import ast
from typing import Any

import numpy as np
import pandas as pd

from fastgb.booster import Booster
from fastgb.profiling import profile

DEFAULT_SETTINGS = {"n_estimators": 100, "verbose": False}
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
    if min(n_rows, n_columns) < 1 or n_classes < 0 or n_classes == 1:
        raise ValueError("--rows and --columns must be at least 1, and --classes 0 or at least 2.")
    generator = np.random.default_rng(0)
    X = generator.standard_normal((n_rows, n_columns), np.float32)
    y = X[:, 0] * X[:, -1] + np.sin(2 * X[:, :12]).sum(axis=1) + generator.logistic(size=n_rows)
    return X, np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes)) if n_classes else y


def _parquet(path: str, target: str) -> tuple[Any, Any]:
    table = pd.read_parquet(path)
    if target not in table:
        raise ValueError(f"{path} has no column {target!r}. Name the labels' column with --target.")
    return table, table.pop(target)


def run(
    settings: list[str], rows: int, columns: int, classes: int, parquet: str | None, target: str, trace: str | None
) -> None:
    params = DEFAULT_SETTINGS | ({"loss": "log_loss"} if classes and not parquet else {})
    params |= dict(map(_read_setting, settings))
    model = Booster(**params)
    X, y = _parquet(parquet, target) if parquet else _synthetic(rows, columns, classes)
    frame = profile(model, X, y, trace=trace)
    if "compiling" in frame.index:  # a first fit also imports, and meets cold caches
        frame = profile(model, X, y, trace=trace)
    print(f"{X.shape[0]:,} x {X.shape[1]:,}, {model.n_rounds_:,} rounds, {frame['seconds'].sum():.3f} s\n")
    cells = {
        name: ["" if pd.isna(value) else format(value, spec) for value in frame[name]] for name, spec in FORMATS.items()
    }
    print(pd.DataFrame(cells, frame.index.tolist()).to_string())
