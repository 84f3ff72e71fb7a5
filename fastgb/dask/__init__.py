"""Fit and predict on Dask arrays and data frames. It needs the `dask` extra."""

from dataclasses import replace
from time import monotonic
from typing import Any, Literal

import dask
import dask.array as da
import numpy as np
import pandas as pd
from distributed import Client, get_client

from fastgb.booster import Booster
from fastgb.dask.driver import drive
from fastgb.dask.partitions import cut, release, whole_rows
from fastgb.inference.predictor import Predictor
from fastgb.metrics import catalogue
from fastgb.model.model import Fit
from fastgb.params import Params

__all__ = ["fit", "predict", "predict_proba"]

MOST_ROUNDS, PATIENCE = 3000, 50


def _distributable(model: Booster) -> Params:
    if not isinstance(model, Booster):
        raise TypeError(f"model must be a Booster, but is {model!r}.")
    params = Params(**model.get_params())
    metrics = [each for each in catalogue.listed(params.eval_metric) if each not in catalogue.FROM_SUMS]
    refused = {
        "A user's loss": not isinstance(params.loss, str | None),
        "loss='lambdarank'": params.loss == "lambdarank",
        "boosting='ordered'": params.boosting == "ordered",
        **{f"eval_metric={catalogue.name_of(each)!r}": True for each in metrics},
    }
    if names := [name for name, is_refused in refused.items() if is_refused]:
        raise ValueError(f"{' and '.join(names)} cannot be distributed. Change that, or fit on one machine.")
    if params.n_estimators:
        return params
    if params.loss == "quantile" and params.calibrate is None:
        params = replace(params, calibrate=True)
    return replace(params, n_estimators=MOST_ROUNDS, early_stopping_rounds=params.early_stopping_rounds or PATIENCE)


def fit(
    model: Booster,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    time: Literal[False] | None = None,
    eval_set: Any = None,
    client: Client | None = None,
    **refused: Any,
) -> Booster:
    """Fit `model` where the partitions lie, and return it. `client` defaults to the current one.

    `eval_set` is `(X, y)`, `(X, y, sample_weight)` or a list of those. With `n_estimators` unset, early stopping picks
    the rounds, and the other settings take their ordinary values. `time=False` says to ignore a date column that
    the rows are in the order of.
    """
    if time is not None and time is not False:
        refused["time"] = time
    if refused:
        raise TypeError(f"fastgb.dask.fit does not take {', '.join(refused)}. Leave that out, or fit on one machine.")
    started = monotonic()
    params = _distributable(model).seeded()  # here, so that every worker and every attempt has the same seed
    sets = [] if eval_set is None else eval_set if isinstance(eval_set, list) else [eval_set]
    if not all(isinstance(each, tuple) and len(each) in (2, 3) for each in sets):
        raise TypeError("eval_set must be a tuple (X, y) or (X, y, sample_weight), or a list of those.")
    graphs = [cut(*each[:2], *(w for w in each[2:] if w is not None)) for each in [(X, y, sample_weight), *sets]]
    client = client or get_client()
    futures = client.compute([partition for graph in graphs for partition in graph])  # at once, so that they share work
    try:
        rest = iter(futures)
        fitted = drive(client, params, [[next(rest) for _ in graph] for graph in graphs], started, time)
    finally:
        release(futures)
    model._state = fitted, Predictor(fitted.model)
    return model


def _predict_piece(X: Any, fitted: Fit, method: str, names: Any, n_jobs: int) -> Any:
    model = Booster(n_jobs=n_jobs)
    model._state = fitted, Predictor(fitted.model)
    values = getattr(model, method)(X)
    if not isinstance(X, pd.DataFrame):
        return values
    return pd.Series(values, X.index, values.dtype) if names is None else pd.DataFrame(values, X.index, names)


def _map(model: Booster, X: Any, method: str) -> Any:
    if not isinstance(model, Booster):
        raise TypeError(f"model must be a fitted Booster, but is {model!r}.")
    X, fitted = whole_rows(X, "X"), model._fitted()[0]
    is_array, n_jobs = isinstance(X, da.Array), model.get_params()["n_jobs"] or 1
    empty = getattr(model, method)(np.empty((0, X.shape[1]), X.dtype) if is_array else X._meta)  # this checks X too
    names = None if empty.ndim == 1 else fitted.params.quantiles if fitted.model.classes is None else model.classes_
    rest = dask.delayed(fitted, traverse=False), method, None if names is None else pd.Index(names).tolist(), n_jobs
    if not is_array:
        return X.map_partitions(_predict_piece, *rest, meta=_predict_piece(X._meta, fitted, *rest[1:]))
    chunks = X.chunks[:1] + tuple((size,) for size in empty.shape[1:])
    return X.map_blocks(_predict_piece, *rest, meta=empty, chunks=chunks, drop_axis=[1] * (empty.ndim == 1))


def predict(model: Booster, X: Any) -> Any:
    """`model.predict` of each partition, lazily: a Dask array for an array, and a series or frame for a frame."""
    return _map(model, X, "predict")


def predict_proba(model: Booster, X: Any) -> Any:
    """The same for `model.predict_proba`. A frame's columns are the classes."""
    return _map(model, X, "predict_proba")
