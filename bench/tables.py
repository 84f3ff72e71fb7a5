"""The tables that are measured on, their fixed splits, and the losses that judge a prediction."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from sklearn.metrics import root_mean_squared_error

from bench.options import Options

ROW_CAP = 100_000
N_FOLDS = 5
ENTRIES_A_ROW = 20
CLASSIFICATION = {
    "adult",
    "airline_3m",
    "amazon_access",
    "bank_marketing",
    "connect4",
    "covertype",
    "diabetes130",
    "fashion_mnist",
    "higgs_7k",
    "kdd99",
    "kick",
    "letter",
}
COUNTS = ("bike_sharing", "fremtpl2")
REGRESSION = {"ames", "california_housing", "cpu_act", "house_16h", "nyc_flights", "pol"}
REAL = CLASSIFICATION | REGRESSION | {*COUNTS, "lightgbm_rank"}


class Split(NamedTuple):
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray


def is_real(job: str) -> bool:
    return job.partition(":")[0] in REAL


def is_absent(job: str, options: Options) -> bool:
    name = job.partition(":")[0]
    return is_real(job) and not (options.data and (options.data / f"{name}.parquet").exists())


def signal(X: np.ndarray) -> np.ndarray:
    return (X[:, 0] + 1) * X[:, 1] + np.sin(2 * X[:, 2]) + 0.5 * X[:, 3] ** 2 + 0.3 * X[:, 4:12].sum(axis=1)


def synthetic(n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Normal float32 columns, and two classes whose odds depend on the first twelve."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_columns), dtype=np.float32)
    return X, (rng.logistic(size=n_rows) < signal(X)).astype(np.float32)


def sparse(n_rows: int, n_columns: int) -> tuple[csr_matrix, np.ndarray]:
    """A row has one entry in each of twenty bands of columns. As with words, a band's first columns are commonest."""
    rng = np.random.default_rng(0)
    shape, band = (n_rows, ENTRIES_A_ROW), n_columns // ENTRIES_A_ROW
    columns = (band * rng.random(shape) ** 3).astype(np.int32) + band * np.arange(ENTRIES_A_ROW, dtype=np.int32)
    values = 0.5 + rng.random(shape, np.float32)
    y = rng.logistic(size=n_rows) < (values * rng.standard_normal(n_columns)[columns]).sum(axis=1)
    starts = np.arange(0, values.size + 1, ENTRIES_A_ROW)
    return csr_matrix((values.ravel(), columns.ravel(), starts), (n_rows, n_columns)), y


def read(name: str, options: Options) -> pd.DataFrame:
    return pd.read_parquet(options.data / f"{name}.parquet")


def shuffled(name: str, options: Options, cap: int | None = ROW_CAP) -> tuple[pd.DataFrame, np.ndarray]:
    table = read(name, options)
    order = np.random.RandomState(0).permutation(len(table))[:cap]
    table = table.iloc[order[: options.rows(len(order))]].reset_index(drop=True)
    y = table.pop("target").to_numpy()
    return table, y


def folds(X: Any, y: np.ndarray) -> Iterator[Split]:
    """Every fifth row is a test row: five folds under 10,000 rows, else one. The recorded peer losses rest on this."""
    for fold in range(N_FOLDS if len(y) < 10_000 else 1):
        tested = np.arange(len(y)) % N_FOLDS == fold
        yield Split(X[~tested], y[~tested], X[tested], y[tested])


def categorical_columns(X: pd.DataFrame) -> list[str]:
    return list(X.select_dtypes("category"))


def as_numbers(X: pd.DataFrame) -> np.ndarray:
    codes = {name: X[name].cat.codes for name in categorical_columns(X)}
    return np.ascontiguousarray(X.assign(**codes), dtype=np.float32)


def read_only(X: np.ndarray) -> np.ndarray:
    """hessboost copies an array, on its own time, unless nothing can write to it."""
    X = X.copy()
    X.flags.writeable = False
    return X


def as_text(X: pd.DataFrame, dtype: Any) -> pd.DataFrame:
    """Levels as text, with a word for the missing ones, which CatBoost refuses."""
    texts = {name: X[name].astype("string").fillna("(missing)").astype(dtype) for name in categorical_columns(X)}
    return X.assign(**texts)


def loss_name(name: str) -> str:
    return "log_loss" if name in CLASSIFICATION else "squared_error"


def own_loss_name(name: str) -> str:
    """The same, but Poisson for counts."""
    return "poisson" if name in COUNTS else loss_name(name)


def class_loss(y: np.ndarray, predicted: np.ndarray) -> float:
    """`predicted` has a probability for each class, or only that of class 1."""
    predicted = predicted.astype(np.float64)
    if predicted.ndim == 1:
        predicted = np.column_stack([1 - predicted, predicted])
    of_label = predicted[np.arange(len(y)), y.astype(np.intp)] / predicted.sum(axis=1)
    return float(-np.log(np.maximum(of_label, np.finfo(np.float64).eps)).mean())


def model_loss(name: str, model: Any, split: Split) -> float:
    """The test log loss, or for a regression table the test RMSE."""
    if name in CLASSIFICATION:
        return class_loss(split.y_test, model.predict_proba(split.X_test))
    return root_mean_squared_error(split.y_test, model.predict(split.X_test))
