"""Fit and predict on Dask arrays and data frames, with the `dask` extra. `driver.py` runs a fit on the workers."""

from dataclasses import replace
from itertools import islice
from time import monotonic
from typing import Any, Literal

import dask
import dask.array as da
import numpy as np
import pandas as pd
from distributed import Client, get_client

from fastgb.booster import Booster, fit_of, set_fit
from fastgb.dask.driver import drive
from fastgb.dask.partitions import cut, release, whole_rows
from fastgb.metrics import catalogue
from fastgb.model.model import Fit
from fastgb.params import Params
from fastgb.training.round_limits import as_one_stopped_run

__all__ = ["fit", "predict", "predict_proba"]


def _refuse_undistributable(params: Params) -> None:
    """Workers share only sums, so whatever needs all the rows in one place is refused."""
    refused = []
    if not isinstance(params.loss, str | None):
        refused.append("A user's loss")
    elif params.loss == "lambdarank":
        refused.append("loss='lambdarank'")
    if params.boosting == "ordered":
        refused.append("boosting='ordered'")
    for metric in catalogue.listed(params.eval_metric):
        if metric not in catalogue.FROM_SUMS:
            refused.append(f"eval_metric={catalogue.name_of(metric)!r}")
    if refused:
        names = " and ".join(dict.fromkeys(refused))
        raise ValueError(f"{names} cannot be distributed. Change that, or fit on one machine.")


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
    if not isinstance(model, Booster):
        raise TypeError(f"model must be a Booster, but is {model!r}.")
    params = Params(**model.get_params())
    _refuse_undistributable(params)
    if params.loss == "quantile" and params.calibrate is None and not params.n_estimators:
        params = replace(params, calibrate=True)
    params = as_one_stopped_run(params).seeded()  # here, so that every worker and every attempt has the same seed

    if not isinstance(eval_set, list):
        eval_set = [] if eval_set is None else [eval_set]
    if not all(isinstance(rows, tuple) and len(rows) in (2, 3) for rows in eval_set):
        raise TypeError("eval_set must be a tuple (X, y) or (X, y, sample_weight), or a list of those.")
    lazy_sets = [cut(*rows) for rows in [(X, y, sample_weight), *eval_set]]  # [set][partition]
    client = client or get_client()
    # All are computed at once, so that they share work.
    futures = client.compute([partition for partitions in lazy_sets for partition in partitions])
    try:
        remaining = iter(futures)
        computed_sets = [list(islice(remaining, len(partitions))) for partitions in lazy_sets]
        fitted = drive(client, params, computed_sets, started, time)
    finally:
        release(futures)
    set_fit(model, fitted)
    return model


def _predict_partition(X: Any, fitted: Fit, method: str, names: list[Any] | None, n_jobs: int) -> Any:
    """What a worker runs. A frame gives a frame with columns of these `names`, or without them a series."""
    model = Booster(n_jobs=n_jobs)
    set_fit(model, fitted)
    values = getattr(model, method)(X)
    if not isinstance(X, pd.DataFrame):
        return values
    if names is None:
        return pd.Series(values, X.index, values.dtype)
    return pd.DataFrame(values, X.index, names)


def _map(model: Booster, X: Any, method: str) -> Any:
    """Apply a method of the model to each partition, lazily."""
    if not isinstance(model, Booster):
        raise TypeError(f"model must be a fitted Booster, but is {model!r}.")
    X = whole_rows(X, "X")
    fitted = fit_of(model)
    is_array = isinstance(X, da.Array)
    no_rows = np.empty((0, X.shape[1]), X.dtype) if is_array else X._meta
    no_answers = getattr(model, method)(no_rows)  # this checks X too
    is_flat = no_answers.ndim == 1
    outputs = fitted.params.quantiles if fitted.model.classes is None else fitted.model.classes
    names = None if is_flat else pd.Index(outputs).tolist()
    n_jobs = model.get_params()["n_jobs"] or 1
    arguments = dask.delayed(fitted, traverse=False), method, names, n_jobs
    if not is_array:
        meta = _predict_partition(no_rows, fitted, method, names, n_jobs)
        return X.map_partitions(_predict_partition, *arguments, meta=meta)
    if is_flat:
        return X.map_blocks(_predict_partition, *arguments, meta=no_answers, chunks=X.chunks[:1], drop_axis=[1])
    return X.map_blocks(_predict_partition, *arguments, meta=no_answers, chunks=(X.chunks[0], no_answers.shape[1:]))


def predict(model: Booster, X: Any) -> Any:
    """`model.predict` of each partition, lazily: a Dask array for an array, and a series or frame for a frame."""
    return _map(model, X, "predict")


def predict_proba(model: Booster, X: Any) -> Any:
    """The same for `model.predict_proba`. A frame's columns are the classes."""
    return _map(model, X, "predict_proba")
