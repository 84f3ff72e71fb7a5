"""The tables of the wide benchmark. A source is a function of the options; its variants are functions of a `Split`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bench import tables
from bench.case import QUERY_SIZE
from bench.options import Options
from bench.tables import Split

Source = Callable[[Options], Split]
TEST_ROWS, TEST_CELLS = 50_000, 20_000_000


def _cut(X: Any, y: np.ndarray, n_rows: int) -> Split:
    end = n_rows + TEST_ROWS
    return Split(X[:n_rows], y[:n_rows], X[n_rows:end], y[n_rows:end])


def synthetic(n_rows: int, n_columns: int, is_graded: bool = False, missing: float = 0.0) -> Source:
    """With two classes, or five grades of relevance."""

    def make(options: Options) -> Split:
        n_trained = options.rows(n_rows) // QUERY_SIZE * QUERY_SIZE
        X, y = tables.synthetic(n_trained + min(TEST_ROWS, TEST_CELLS // n_columns), n_columns)
        rng = np.random.default_rng(1)
        if is_graded:
            y = np.digitize(tables.signal(X) + rng.logistic(size=len(y)), [1, 2.5, 4, 6]).astype(np.float32)
        if missing:
            X[rng.random(X.shape, np.float32) < missing] = np.nan
        return _cut(tables.read_only(X), y, n_trained)

    return make


def sparse(n_rows: int, n_columns: int) -> Source:
    def make(options: Options) -> Split:
        X, y = tables.sparse(options.rows(n_rows) + TEST_ROWS, n_columns)
        return _cut(X, y.astype(np.float32), options.rows(n_rows))

    return make


def real(name: str, cap: int | None = None, positive: int | None = None, has_categories: bool = False) -> Source:
    """Four fifths of at most `cap` shuffled rows. With `positive`, that class stands against the rest."""

    def make(options: Options) -> Split:
        X, y = tables.shuffled(name, options, cap)
        if not has_categories:
            X = tables.read_only(tables.as_numbers(X))
        return _cut(X, (y if positive is None else y == positive).astype(np.float32), len(y) * 4 // 5)

    return make


def held_as(convert: Callable[[np.ndarray], Any], source: Source) -> Source:
    def make(options: Options) -> Split:
        split = source(options)
        return split._replace(X=convert(split.X), X_test=convert(split.X_test))

    return make


def float64(X: np.ndarray) -> np.ndarray:
    return X.astype(np.float64)


def pandas_frame(X: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(np.asfortranarray(X, np.float64)).add_prefix("x")


def polars_frame(X: np.ndarray) -> Any:
    import polars

    return polars.DataFrame({f"x{j}": float64(column) for j, column in enumerate(X.T)})
