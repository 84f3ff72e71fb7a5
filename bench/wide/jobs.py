"""The jobs. Each departs in one or two ways from 100 depthwise trees of depth 6 on float32 values."""

from typing import Any

import numpy as np
import pandas as pd

from bench import tables
from bench.case import QUERY_SIZE, Case
from bench.entrants import QUANTILE, Task
from bench.options import Options
from bench.wide.data import Source, float64, held_as, pandas_frame, polars_frame, real, sparse, synthetic

PLAIN = synthetic(100_000, 28)


class Job:
    def __init__(
        self, title: str, source: Source = PLAIN, n_rounds: int = 100, shape: str = "depthwise", **settings: Any
    ) -> None:
        """`settings` are fields of a `Task`. A function among them receives the `Split`."""
        self.title = title
        self.source = source
        self.n_rounds = n_rounds
        self.shape = "leafwise" if "max_leaves" in settings else shape
        self.settings = settings


def _weights(split: tables.Split) -> np.ndarray:
    return np.random.default_rng(0).lognormal(-0.5, 1, len(split.y))


def _queries(split: tables.Split) -> np.ndarray:
    return np.arange(len(split.y)) // QUERY_SIZE


JOBS = {
    "500x10": Job("", synthetic(500, 10)),
    "10kx20": Job("", synthetic(10_000, 20)),
    "100kx28": Job(""),
    "1Mx28": Job("", synthetic(1_000_000, 28)),
    "10Mx10": Job("", synthetic(10_000_000, 10), 20),
    "500kx5": Job("", synthetic(500_000, 5)),
    "50kx400": Job("", synthetic(50_000, 400), 40),
    "10kx2000": Job("", synthetic(10_000, 2_000), 20),
    "missing": Job("80% missing", synthetic(200_000, 28, missing=0.8)),
    "sparse": Job("99% sparse, CSR", sparse(100_000, 2_000), 40),
    "depth14": Job("depth 14", synthetic(200_000, 28), 20, depth=14),
    "ranking": Job(
        "ranker", synthetic(100_000, 28, is_graded=True), loss="lambdarank", queries=_queries, as_estimator=True
    ),
    "constraints": Job(
        "monotone and interaction constraints",
        monotone=[0] * 4 + [1] * 8 + [0] * 16,
        interactions=[list(range(14)), list(range(14, 28))],
    ),
    "one_thread": Job("one thread", n_threads=1),
    "avx2": Job("fastgb without AVX-512"),
    # The tables are spread over the jobs by their shapes and labels: none has more than three.
    "higgs_7k": Job("", real("higgs_7k")),
    "diabetes130": Job("", real("diabetes130")),
    "airline_3m": Job("", real("airline_3m", 1_000_000)),
    "nyc_flights": Job("squared error", real("nyc_flights"), loss="squared_error"),
    "covertype": Job("one class", real("covertype", positive=1)),
    "kdd99": Job("one class", real("kdd99", positive=0), 50),
    "connect4": Job("3 classes", real("connect4"), n_classes=3),
    "covertype:classes": Job("7 classes", real("covertype", 125_000), 50, n_classes=7),
    "fashion_mnist": Job("10 classes", real("fashion_mnist", 12_500), 10, n_classes=10),
    "letter": Job("26 classes", real("letter"), 50, n_classes=26),
    "amazon_access": Job("categories, not combined", real("amazon_access", has_categories=True)),
    "airline_3m:categories": Job("categories, not combined", real("airline_3m", 500_000, has_categories=True)),
    "house_16h:float64": Job("squared error, float64", held_as(float64, real("house_16h")), loss="squared_error"),
    "pol:fortran": Job("squared error, Fortran order", held_as(np.asfortranarray, real("pol")), loss="squared_error"),
    "adult:pandas": Job("pandas, classifier", held_as(pandas_frame, real("adult")), as_estimator=True),
    "kick:polars": Job("polars", held_as(polars_frame, real("kick"))),
    "connect4:dataset": Job("one class, binned beforehand", real("connect4", positive=2), is_binned=True),
    "bank_marketing:depth4": Job("depth 4", real("bank_marketing"), depth=4),
    "nyc_flights:depth10": Job("squared error, depth 10", real("nyc_flights"), 50, loss="squared_error", depth=10),
    "kick:symmetric": Job("symmetric", real("kick"), shape="symmetric"),
    "adult:leaves31": Job("31 leaves", real("adult"), max_leaves=31),
    "covertype:leaves255": Job("one class, 255 leaves", real("covertype", 300_000, positive=1), max_leaves=255),
    "cpu_act:regressor": Job("regressor", real("cpu_act"), loss="squared_error", as_estimator=True),
    "california_housing:quantile": Job(f"{QUANTILE} quantile", real("california_housing"), loss="quantile"),
    "fremtpl2:poisson": Job("Poisson", real("fremtpl2"), loss="poisson"),
    "bike_sharing:weights": Job("Poisson, weights", real("bike_sharing"), loss="poisson", weights=_weights),
    "fashion_mnist:sampling": Job(
        "one class, half the rows and columns",
        real("fashion_mnist", 40_000, positive=0),
        40,
        subsample=0.5,
        colsample=0.5,
    ),
    "airline_3m:gradient_sampling": Job(
        "30% of rows, by gradient", real("airline_3m", 500_000), subsample=0.3, sampling="gradient"
    ),
    "bank_marketing:ordered": Job("ordered, symmetric", real("bank_marketing"), shape="symmetric", is_ordered=True),
    "nyc_flights:validation": Job(
        "squared error, a validation set", real("nyc_flights", 125_000), loss="squared_error", patience=100
    ),
    "kick:stopping": Job("early stopping", real("kick"), 300, patience=20),
    "diabetes130:one_thread": Job("one thread, 31 leaves", real("diabetes130"), n_threads=1, max_leaves=31),
}


def load(name: str, options: Options = Options()) -> Case:  # noqa: B008
    job = JOBS[name]
    split = job.source(options)
    X, y, X_test, y_test = split
    settings = {key: value(split) if callable(value) else value for key, value in job.settings.items()}
    if "patience" in settings:
        half = len(y_test) // 2
        settings["validation"] = X_test[:half], y_test[:half]
        X_test, y_test = X_test[half:], y_test[half:]
    if isinstance(X, pd.DataFrame):
        settings["categorical"] = tables.categorical_columns(X) or None
    return Case(Task(X, y, options.rounds(job.n_rounds), **settings), X_test, y_test)
