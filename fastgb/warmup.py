"""Compile ahead of time every kernel that a job can reach, by running a tiny job of each kind."""

import time
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fastgb.binning.table import FEWEST_ROWS_FOR_BANDS
from fastgb.booster import Booster
from fastgb.kernels.histograms import CACHED_ROWS, collect

N_ROWS, N_COLUMNS = 2048, 8  # enough work for a second thread


@dataclass(frozen=True)
class Job:
    params: dict[str, Any] = field(default_factory=dict)
    labels: str = "two classes"
    inputs: tuple[str, ...] = ()  # keywords of `fit`
    table: str = "numbers"


JOBS = (
    # An exact count of rows beside unequal hessians needs wide sums.
    *(
        Job({"grow_policy": policy, "min_samples_leaf": least, "reg_alpha": l1, "monotone_constraints": signs})
        for policy, least, l1, signs in product(
            ("depthwise", "symmetric", "leafwise"), (1, 2), (0.0, 0.1), (None, {0: 1})
        )
    ),
    *(
        Job({"loss": loss}, "amounts", ("eval_set",))
        for loss in ("squared_error", "absolute_error", "huber", "poisson", "gamma", "tweedie")
    ),
    Job({"loss": "quantile", "quantiles": [0.1, 0.9]}, "amounts", ("eval_set",)),
    Job({"loss": "lambdarank"}, "three classes", ("groups",)),
    Job({"loss": "log_loss"}, "two classes", ("eval_set",)),
    Job({"loss": "log_loss"}, "three classes", ("eval_set",)),
    Job(inputs=("sample_weight",)),
    Job({"subsample": 0.5, "sampling": "uniform"}),
    Job({"subsample": 0.5, "sampling": "gradient"}),
    Job({"boosting": "ordered"}),
    *(Job({"n_jobs": 2, "min_samples_leaf": least}, table="long") for least in (1, 2)),
    Job({"max_leaves": 300}, "noise"),  # too many leaves for a byte to number
    Job({"categorical_features": range(N_COLUMNS)}, table="levels"),
    Job({"early_stopping_rounds": 1}, table="sparse"),
    Job(table="mostly zeros"),
)


def run() -> None:
    """Fill the compile cache, so that no later job on this kind of processor waits for the compiler."""
    started, generator = time.perf_counter(), np.random.default_rng(0)
    numbers = generator.normal(size=(N_ROWS, N_COLUMNS))
    signal = numbers[:, 0] * numbers[:, 1]  # an interaction, so that pairs of levels are worth combining
    tables = {"numbers": numbers, "levels": np.rint(2 * numbers), "sparse": csr_array(numbers * (numbers > 2))}
    tables["mostly zeros"] = np.tile(numbers * (numbers > 2), (FEWEST_ROWS_FOR_BANDS // N_ROWS + 1, 8))
    tables["long"] = np.tile(np.sign(numbers), (CACHED_ROWS // N_ROWS + 1, 1))  # swept, and in bundles
    labels = {"amounts": np.exp(signal), "two classes": signal > 0, "three classes": np.digitize(signal, (-1, 1))}
    labels["noise"] = generator.normal(size=N_ROWS)
    for job in JOBS:
        X = tables[job.table]
        y = np.resize(labels[job.labels], X.shape[0])
        inputs: dict[str, Any] = {
            "sample_weight": np.linspace(1, 2, N_ROWS),
            "groups": np.arange(N_ROWS) // 16,
            "eval_set": (X, y),
        }
        model = Booster(**{"n_estimators": 2, "n_jobs": 1} | job.params)
        model.fit(X, y, **{name: inputs[name] for name in job.inputs}).predict(X)
        model.predict_one(X[:1])
        model.shap_values(X[:N_ROWS])
        if hasattr(model, "classes_"):
            model.predict_proba(X)
    for width in (1, 2):
        _ = collect(width).address  # only a fit on Dask reaches it
    print(f"The kernels are ready, after {time.perf_counter() - started:.1f} s.")
