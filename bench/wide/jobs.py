"""The jobs. Each departs in one or two ways from 100 depthwise trees of depth 6 on 100,000 x 28 float32 values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics

from bench import tables
from bench.entrants import QUANTILE, Entrant, Fitted, Task, ours, peers_for
from bench.options import Options
from bench.wide.data import QUERY_SIZE, Source, float64, held_as, pandas_frame, polars_frame, real, sparse, synthetic

OURS = "fastgb"
PLAIN = synthetic(100_000, 28)


class Job:
    def __init__(self, title: str, source: Source = PLAIN, n_rounds: int = 100, **settings: Any) -> None:
        """`settings` are fields of a `Task`, and `shape`. A function among them receives the `Split`."""
        self.title, self.source, self.n_rounds, self.settings = title, source, n_rounds, settings


def _weights(split: tables.Split) -> np.ndarray:
    return np.random.default_rng(0).lognormal(-0.5, 1, len(split.y))


def _queries(split: tables.Split) -> np.ndarray:
    return np.arange(len(split.y)) // QUERY_SIZE


def _validation(split: tables.Split) -> tuple[np.ndarray, np.ndarray]:
    return split.X_test[: len(split.y) // 4], split.y_test[: len(split.y) // 4]


JOBS = {
    "500x10": Job("", synthetic(500, 10)),
    "10kx20": Job("", synthetic(10_000, 20)),
    "100kx28": Job(""),
    "1Mx28": Job("", synthetic(1_000_000, 28)),
    "10Mx10": Job("", synthetic(10_000_000, 10), 20),
    "500kx5": Job("", synthetic(500_000, 5)),
    "50kx400": Job("", synthetic(50_000, 400), 40),
    "10kx2000": Job("", synthetic(10_000, 2_000), 20),
    "float64": Job("float64", held_as(float64, PLAIN)),
    "fortran": Job("Fortran order", held_as(np.asfortranarray, PLAIN)),
    "pandas": Job("pandas, classifier", held_as(pandas_frame, PLAIN), as_estimator=True),
    "polars": Job("polars", held_as(polars_frame, PLAIN)),
    "dataset": Job("binned beforehand", is_binned=True),
    "covertype": Job("one class", real("covertype", positive=1)),
    "kdd99": Job("one class", real("kdd99", positive=0), 50),
    "connect4": Job("3 classes", real("connect4"), n_classes=3),
    "missing": Job("80% missing", synthetic(200_000, 28, missing=0.8)),
    "sparse": Job("99% sparse, CSR", sparse(100_000, 2_000), 40),
    "depth4": Job("depth 4", depth=4),
    "depth10": Job("depth 10", synthetic(200_000, 28), 50, depth=10),
    "depth14": Job("depth 14", synthetic(200_000, 28), 20, depth=14),
    "symmetric": Job("symmetric", shape="symmetric"),
    "leaves31": Job("31 leaves", max_leaves=31, shape="leafwise"),
    "leaves255": Job("255 leaves", synthetic(300_000, 28), 500, max_leaves=255, shape="leafwise", learning_rate=0.02),
    "covertype:classes": Job("7 classes", real("covertype", 125_000), 50, n_classes=7),
    "fashion_mnist": Job("10 classes", real("fashion_mnist", 12_500), 10, n_classes=10),
    "letter": Job("26 classes", real("letter"), 50, n_classes=26),
    "squared": Job("regressor", synthetic(100_000, 28, "squared_error"), loss="squared_error", as_estimator=True),
    "quantile": Job(f"{QUANTILE} quantile", synthetic(100_000, 28, "quantile"), loss="quantile"),
    "poisson": Job("Poisson", synthetic(100_000, 28, "poisson"), loss="poisson"),
    "ranking": Job(
        "ranker", synthetic(100_000, 28, "lambdarank"), loss="lambdarank", queries=_queries, as_estimator=True
    ),
    "weights": Job("weights", weights=_weights),
    "sampling": Job("half the rows and columns", synthetic(300_000, 28), subsample=0.5, colsample=0.5),
    "gradient_sampling": Job("30% of rows, by gradient", synthetic(300_000, 28), subsample=0.3, sampling="gradient"),
    "constraints": Job(
        "monotone and interaction constraints",
        monotone=[0] * 4 + [1] * 8 + [0] * 16,
        interactions=[list(range(14)), list(range(14, 28))],
    ),
    "amazon_access": Job("categories, not combined", real("amazon_access", has_categories=True)),
    "airline_3m:categories": Job("categories, not combined", real("airline_3m", 500_000, has_categories=True)),
    "ordered": Job("ordered, symmetric", synthetic(30_000, 28), is_ordered=True, shape="symmetric"),
    "validation": Job("a validation set", validation=_validation, patience=100),
    "one_thread": Job("one thread", n_threads=1),
    "one_thread:leaves": Job("one thread, 31 leaves", n_threads=1, max_leaves=31, shape="leafwise"),
    "avx2": Job("fastgb without AVX-512"),
}


def _ndcg_shortfall(y: np.ndarray, predicted: np.ndarray) -> float:
    return 1 - metrics.ndcg_score(2 ** y.reshape(-1, QUERY_SIZE) - 1, predicted.reshape(-1, QUERY_SIZE), k=10)


SCORES = {
    "log_loss": tables.class_loss,
    "squared_error": metrics.root_mean_squared_error,
    "quantile": partial(metrics.mean_pinball_loss, alpha=QUANTILE),
    "poisson": metrics.mean_poisson_deviance,
    "lambdarank": _ndcg_shortfall,
}


@dataclass(frozen=True)
class Case:
    """A job with its data."""

    task: Task
    shape: str
    X_test: Any
    y_test: np.ndarray

    @property
    def peers(self) -> dict[str, Entrant]:
        return peers_for(self.task)

    def fitter(self, name: str, **changes: Any) -> Callable[[], Fitted]:
        """The call that is timed. `changes` replace fields of the task."""
        entrant, task = ours(self.shape) if name == OURS else self.peers[name], replace(self.task, **changes)
        return partial(entrant.train, task, entrant.read(task)) if task.is_binned else partial(entrant.fit, task)

    def loss(self, fitted: Fitted) -> float:
        return SCORES[self.task.loss](self.y_test, np.squeeze(fitted.predict(self.X_test)))

    def head(self, n_rows: int) -> Case:
        task = self.task
        if n_rows >= len(task.y):
            return self
        rows = {name: getattr(task, name) for name in ("X", "y", "weights", "queries")}
        return replace(self, task=replace(task, **{name: v[:n_rows] for name, v in rows.items() if v is not None}))


def load(name: str, options: Options = Options()) -> Case:  # noqa: B008
    job = JOBS[name]
    split = job.source(options)
    settings = {key: value(split) if callable(value) else value for key, value in job.settings.items()}
    shape = settings.pop("shape", "depthwise")
    categorical = tables.categorical_columns(split.X) if isinstance(split.X, pd.DataFrame) else []
    task = Task(split.X, split.y, options.rounds(job.n_rounds), categorical=categorical or None, **settings)
    return Case(task, shape, split.X_test, split.y_test)
