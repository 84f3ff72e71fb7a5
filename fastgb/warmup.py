"""`python -m fastgb warmup`: compile every kernel ahead of time, by running a tiny fit of each kind.

A kernel that none of `CASES` reaches needs a case of its own. A new loss on numbers gets one by itself.
"""

import time
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from fastgb.binning.table import FEWEST_ROWS_FOR_PANELS
from fastgb.booster import Booster
from fastgb.kernels.histograms import CACHED_ROWS, collect
from fastgb.params import LOSSES
from fastgb.runtime.structs import Array

N_ROWS = 2048  # enough work for a second thread
N_COLUMNS = 8


@dataclass(frozen=True)
class Case:
    """One fit. `labels` and `table` name those that `run` makes."""

    params: dict[str, Any] = field(default_factory=dict)
    labels: str = "two classes"
    inputs: tuple[str, ...] = ()  # keywords of `fit`
    table: str = "numbers"


# Each variant of the kernels that grow a tree. An exact count of rows beside unequal hessians needs wide sums.
_GROWTH: dict[str, tuple[Any, ...]] = {
    "grow_policy": ("depthwise", "symmetric", "leafwise"),
    "min_samples_leaf": (1, 2),
    "reg_alpha": (0.0, 0.1),
    "monotone_constraints": (None, {0: 1}),
}
_LOSSES_ON_AMOUNTS = [loss for loss in LOSSES if loss not in ("log_loss", "quantile", "lambdarank")]
# Each also has a variant for sets of levels.
_TABLES: dict[str, dict[str, Any]] = {"numbers": {}, "few levels": {"categorical_features": [1]}}
CASES = (
    *(
        Case(dict(zip(_GROWTH, values, strict=True)) | params, table=table)
        for values in product(*_GROWTH.values())
        for table, params in _TABLES.items()
    ),
    *(Case({"loss": loss}, "amounts", ("eval_set",)) for loss in _LOSSES_ON_AMOUNTS),
    Case({"loss": "quantile", "quantiles": [0.1, 0.9]}, "amounts", ("eval_set",)),
    Case({"loss": "lambdarank"}, "three classes", ("groups",)),
    Case({"loss": "log_loss"}, "two classes", ("eval_set",)),
    Case({"loss": "log_loss"}, "three classes", ("eval_set",)),
    Case({"loss": "log_loss", "multi_output": "shared"}, "three classes"),
    Case({"loss": "quantile", "quantiles": [0.1, 0.9], "multi_output": "shared"}, "amounts"),
    Case(inputs=("sample_weight",)),
    Case({"subsample": 0.5, "sampling": "uniform"}),
    Case({"subsample": 0.5, "sampling": "gradient"}),
    Case({"boosting": "ordered"}),
    *(Case({"n_jobs": 2, "min_samples_leaf": least}, table="long") for least in (1, 2)),
    Case({"max_leaves": 300}, "noise"),  # too many leaves for a byte to number
    Case({"categorical_features": range(N_COLUMNS)}, table="levels"),
    Case({"early_stopping_rounds": 1}, table="sparse"),
    Case(table="mostly zeros"),
)


def run() -> None:
    """Fill the compile cache, so that no later job on this kind of processor waits for the compiler."""
    started = time.perf_counter()
    generator = np.random.default_rng(0)
    numbers = generator.normal(size=(N_ROWS, N_COLUMNS))
    mostly_zeros = np.where(numbers > 2, numbers, 0)
    tables: dict[str, Any] = {
        "numbers": numbers,
        "levels": np.rint(2 * numbers),
        "few levels": np.column_stack([numbers[:, 0], np.rint(numbers[:, 1])]),
        "sparse": csr_array(mostly_zeros),
        "mostly zeros": np.tile(mostly_zeros, (FEWEST_ROWS_FOR_PANELS // N_ROWS + 1, 8)),  # in sparse panels
        "long": np.tile(np.sign(numbers), (CACHED_ROWS // N_ROWS + 1, 1)),  # swept, and in bundles
    }
    signal = numbers[:, 0] * numbers[:, 1]  # an interaction, so that levels are worth combining
    labels = {
        "amounts": np.exp(signal),
        "two classes": signal > 0,
        "three classes": np.digitize(signal, (-1, 1)),
        "noise": generator.normal(size=N_ROWS),
    }
    for case in CASES:
        X = tables[case.table]
        _fit_and_predict(case, X, np.resize(labels[case.labels], X.shape[0]))
    for width in (1, 2):
        _ = collect(width).address  # only a fit on Dask reaches it
    print(f"The kernels are ready, after {time.perf_counter() - started:.1f} s.")


def _fit_and_predict(case: Case, X: Any, y: Array) -> None:
    groups = np.arange(N_ROWS) // 16
    inputs: dict[str, Any] = {"sample_weight": np.linspace(1, 2, N_ROWS), "groups": groups, "eval_set": (X, y)}
    # The coarse search needs all the kernels that the exact one does.
    model = Booster(**{"n_estimators": 2, "n_jobs": 1, "split_search": "coarse"} | case.params)
    model.fit(X, y, **{name: inputs[name] for name in case.inputs})
    model.predict(X)
    model.predict_one(X[:1])
    model.shap_values(X[:N_ROWS])
    if hasattr(model, "classes_"):
        model.predict_proba(X)
