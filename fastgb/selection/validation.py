"""Cross-validation: a model for each of the `Folds`, its scores, and its predictions in the user's order of rows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from fastgb.runtime.structs import Array
from fastgb.selection.folds import Folds
from fastgb.selection.models import AnyModel, params_of, remake


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """What `cross_validate` found."""

    scores: pd.DataFrame  # a row for each fold and a column for each metric
    models: list[AnyModel] = field(repr=False)
    out_of_fold: Array = field(repr=False)  # values or probabilities; NaN for a row that no fold tests


def cross_validate(
    model: AnyModel,
    X: Any,
    y: Any = None,
    *,
    cv: Any = 5,
    sample_weight: Any = None,
    offset: Any = None,
    groups: Any = None,
    time: Any = None,
) -> CrossValidation:
    """Fit a copy of `model` on each fold's training rows, and score it on the test rows with its `eval_metric`.

    `cv` is a number of folds, a scikit-learn splitter or a list of `(train, test)` positions. A number gives folds
    that keep related rows together: they go forward in time, keep `groups` whole, or else are shuffled and stratified.
    """
    params = params_of(model).seeded()
    folds = Folds(params, X, cv, y=y, sample_weight=sample_weight, offset=offset, groups=groups, time=time)
    models, scores, predictions = [], [], []  # each by fold
    for train, test in folds.views(params):
        fitted = remake(model, {"random_state": params.random_state}).fit(train)
        models.append(fitted)
        scores.append(fitted.evaluate(test))
        predictions.append(fitted.predict_proba(test) if hasattr(fitted, "classes_") else fitted.predict(test))

    # A row's prediction is the mean over the folds that test it.
    tested = folds.kept[np.concatenate([split.test for split in folds.splits])]
    sums = np.zeros((folds.n_rows, *predictions[0].shape[1:]))
    np.add.at(sums, tested, np.concatenate(predictions))
    counts = np.bincount(tested, minlength=folds.n_rows)
    out_of_fold = (sums.T / np.where(counts > 0, counts, np.nan)).T
    return CrossValidation(pd.DataFrame(scores).rename_axis("fold"), models, out_of_fold)
