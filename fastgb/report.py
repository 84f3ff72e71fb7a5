"""`classification_report`: how well predicted classes match the true ones. scikit-learn works out the scores."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import accuracy_score, confusion_matrix, precision_recall_fscore_support

from fastgb.losses.classification import distinct
from fastgb.runtime.structs import Array
from fastgb.tables import read_labels, refuse_misaligned

_COLUMNS = ["precision", "recall", "f_score", "support"]
_DIGITS = "{:.4f}".format


@dataclass(frozen=True, repr=False, eq=False)
class ClassificationReport:
    """The scores as data frames. It prints as tables, in a terminal or a notebook."""

    confusion: pd.DataFrame  # predicted classes in rows, true classes in columns
    accuracy: float
    per_class: pd.DataFrame
    averages: pd.DataFrame
    beta: float

    def _heading(self) -> str:
        return f"Accuracy {_DIGITS(self.accuracy)} on {self.per_class['support'].sum():,} rows"

    def _tables(self) -> dict[str, pd.DataFrame]:
        per_class = f"Per class (beta = {self.beta:g})"
        return {"Confusion matrix": self.confusion, per_class: self.per_class, "Averages": self.averages}

    def __repr__(self) -> str:
        tables = (f"{title}\n{table.to_string(float_format=_DIGITS)}" for title, table in self._tables().items())
        return "\n\n".join([self._heading(), *tables])

    def _repr_html_(self) -> str:
        # pandas escapes the labels; the classes stop a notebook from typesetting one such as "$5 to $9".
        tables = (f"<h4>{title}</h4>{table.to_html(float_format=_DIGITS)}" for title, table in self._tables().items())
        return f'<div class="tex2jax_ignore mathjax_ignore"><p>{self._heading()}</p>{"".join(tables)}</div>'


def _read(values: Any, name: str) -> Array:
    try:
        return read_labels(values, len(values))
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} cannot be read: {error}") from None


def _at_threshold(probabilities: Array, classes: Array, threshold: float) -> Array:
    """The second of two classes where its probability reaches the threshold, and the first elsewhere."""
    if len(classes) == 1 and classes[0] in (0, 1):  # the absent class is plain to see
        classes = np.array([0, 1], classes.dtype)
    if len(classes) != 2:
        raise ValueError(f"Probabilities need two classes, but y_true has {len(classes)}. Pass predicted labels.")
    if probabilities.dtype.kind not in "biuf" or probabilities.min() < 0 or probabilities.max() > 1:
        raise ValueError("y_pred holds neither labels nor probabilities from 0 to 1. Use predict or predict_proba.")
    return classes.take(probabilities >= threshold)


def _predicted_labels(y_pred: Any, classes: Array, threshold: float) -> Array:
    """`y_pred` holds labels, the second class's probabilities, or a column of probabilities for each of two."""
    shape = np.shape(y_pred)
    if len(shape) == 2 and shape[1] > 2:
        raise ValueError(f"Probabilities need two classes, but y_pred has {shape[1]} columns. Pass predicted labels.")
    if shape[1:] == (2,):
        return _at_threshold(_read(np.asarray(y_pred)[:, 1], "y_pred"), classes, threshold)
    values = _read(y_pred, "y_pred")
    if values.dtype.kind == "f" and not np.isin(values, classes).all():
        # Whole numbers are classes that y_true lacks, unless they are certain probabilities of two other classes.
        is_certain = len(classes) == 2 and np.isin(values, (0, 1)).all()
        if is_certain or (values != np.round(values)).any():
            return _at_threshold(values, classes, threshold)
    are_both_numbers = values.dtype.kind in "biuf" and classes.dtype.kind in "biuf"
    if values.dtype.kind != classes.dtype.kind and not are_both_numbers:
        found = f"y_true holds {classes[:3].tolist()}, but y_pred holds {values[:3].tolist()}"
        raise TypeError(f"{found}. Use one kind of label.")
    return values


def classification_report(y_true: Any, y_pred: Any, beta: float = 1, *, threshold: float = 0.5) -> ClassificationReport:
    """Compare labels with predicted labels or, for two classes, with probabilities.

    The later class in sorted order is predicted where its probability is at least `threshold`. The F-score weighs
    recall `beta` times as much as precision. A ratio over no rows counts as 0.
    """
    if not (isinstance(beta, Real) and 0 <= beta < math.inf):
        raise ValueError(f"beta must be a number from 0 up, but is {beta!r}.")
    if not (isinstance(threshold, Real) and 0 <= threshold <= 1):
        raise ValueError(f"threshold must be a number from 0 to 1, but is {threshold!r}.")
    labels = _read(y_true, "y_true")
    if not 0 < len(labels) == len(y_pred):
        raise ValueError(f"y_true has {len(labels)} rows and y_pred has {len(y_pred)}. Give both one value a row.")
    refuse_misaligned(y_true=y_true, y_pred=y_pred)
    both = np.concatenate([labels, _predicted_labels(y_pred, distinct(labels), threshold)])
    numbers, classes = pd.factorize(both, sort=True)
    true, predicted = np.split(numbers, 2)

    def scores(average: str | None) -> Any:
        return precision_recall_fscore_support(true, predicted, beta=beta, average=average, zero_division=0)

    confusion = confusion_matrix(true, predicted).T
    averages = {average: [*scores(average)[:3], len(true)] for average in ("macro", "weighted")}
    per_class = pd.DataFrame(dict(zip(_COLUMNS, scores(None), strict=True)), pd.Index(classes, name="class"))
    return ClassificationReport(
        confusion=pd.DataFrame(confusion, pd.Index(classes, name="predicted"), pd.Index(classes, name="true")),
        accuracy=float(accuracy_score(true, predicted)),
        per_class=per_class.astype({"support": int}),
        averages=pd.DataFrame.from_dict(averages, orient="index", columns=_COLUMNS),
        beta=beta,
    )
